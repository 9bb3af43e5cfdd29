//! The places where the program calls MPI.

use indexmap::IndexSet;
use kymo_format::mpi::{Class, Operation};
use kymo_format::stack::Frame;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::cluster::Cluster;
use crate::code::Code;
use crate::job::{Job, Process};
use crate::location::Location;

/// The same in every process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SiteId(u32);

impl SiteId {
    /// Stands for a site whose definition was lost.
    pub const UNKNOWN: Self = Self(0);

    /// Its place among [`Sites::all`].
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a call's class says about waiting in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Manner {
    /// It returns without needing any other rank.
    Local,
    /// No member leaves before all have come.
    Barrier,
    /// Like a barrier, if it moves any data.
    Exchange,
    Finalize,
    Other,
}

impl Manner {
    fn of(class: Class) -> Self {
        match class.operation {
            _ if class.makes_request() => Self::Local,
            Operation::Init | Operation::Local | Operation::BufferedSend => Self::Local,
            Operation::Barrier => Self::Barrier,
            Operation::Finalize => Self::Finalize,
            _ if class.needs_all_members() => Self::Exchange,
            _ => Self::Other,
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub call: String,
    pub caller: Option<Location>,
    pub class: Class,
}

impl Site {
    pub fn manner(&self) -> Manner {
        Manner::of(self.class)
    }
}

pub struct Sites {
    all: IndexSet<Site, FxBuildHasher>,
    /// For each process that is held here, by its own ids.
    by_process: Vec<FxHashMap<u32, SiteId>>,
}

impl Sites {
    pub fn new(job: &Job, code: &Code, cluster: &Cluster) -> Self {
        let mut sites = Self { all: IndexSet::default(), by_process: vec![FxHashMap::default(); job.processes.len()] };
        // The first process holds all of the job, so it numbers the sites.
        let numbered = cluster.broadcast(|| {
            sites.all.insert(Site { call: "[unknown]".to_owned(), caller: None, class: Class::default() });
            job.held().for_each(|process| sites.add(process, code));
            Vec::from_iter(sites.all.drain(..))
        });
        sites.all.extend(numbered);
        if !cluster.is_first() {
            job.held().for_each(|process| sites.add(process, code));
        }
        sites
    }

    fn add(&mut self, process: &Process, code: &Code) {
        let names = process.recorded.names.by_id.iter().filter_map(|(&id, name)| Some((id, name, name.class?)));
        let ids = names.map(|(id, name, class)| {
            let caller = code.locations(process.recorded.modules.instruction(name.frame)).last().copied();
            let caller = caller.filter(|_| name.frame != Frame::default());
            let site = Site { call: name.text.clone(), caller, class };
            (id, SiteId(self.all.insert_full(site).0 as u32))
        });
        self.by_process[process.index.0] = ids.collect();
    }

    #[inline]
    pub fn id(&self, process: &Process, own_id: u32) -> SiteId {
        self.by_process[process.index.0].get(&own_id).copied().unwrap_or(SiteId::UNKNOWN)
    }

    #[inline]
    pub fn get(&self, id: SiteId) -> &Site {
        &self.all[id.0 as usize]
    }

    /// In the order of their ids.
    pub fn all(&self) -> impl Iterator<Item = &Site> {
        self.all.iter()
    }

    pub fn ids(&self) -> impl Iterator<Item = SiteId> + use<> {
        (0..self.all.len() as u32).map(SiteId)
    }

    /// The `call` and `site` columns.
    pub fn columns(&self, id: SiteId, code: &Code) -> (&str, Option<String>) {
        let site = self.get(id);
        (&site.call, site.caller.map(|caller| code.site(caller)))
    }
}
