//! What spans are called. A label is the same in every process.

use kymo_format::mpi;
use kymo_job::mpi::{SiteId, Sites};
use kymo_job::{Code, Process, ProcessIndex, SourceSite};
use kymo_profile::calls::{Catalog, RegionId, RegionKind};
use rustc_hash::FxHashMap;

use super::LabelId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SpanKind {
    Function,
    Fort,
    /// A span that the program or one of its libraries named, with its `kind` in the `regions` table.
    Named(&'static str),
    Mpi,
    /// A thread's time in a team, or a part of it that changed too fast to record.
    OpenMp,
    OpenMpWait,
    /// What the host asks of an accelerator, or what the accelerator does on one of its streams.
    Device,
    /// The host waits for an accelerator.
    DeviceWait,
    /// A time that has fewer records than usual, on a track of its own.
    Sparse,
}

impl SpanKind {
    /// The first three are the kinds of the `regions` table.
    pub fn name(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Fort => "fort",
            Self::Named(kind) => kind,
            Self::Mpi => "mpi",
            Self::OpenMp => "openmp",
            Self::OpenMpWait => "openmp_wait",
            Self::Device => "device",
            Self::DeviceWait => "device_wait",
            Self::Sparse => "sparse",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub kind: SpanKind,
    pub name: String,
    pub mpi_class: Option<mpi::Class>,
    /// As in the `mpi`, `openmp` and `device` tables.
    pub site: Option<String>,
    /// The site's source file.
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Label {
    pub fn new(kind: SpanKind, name: &str, site: Option<SourceSite>) -> Self {
        let (site, file, line) = site.map_or((None, None, None), |site| (Some(site.text), site.file, site.line));
        Self { kind, name: name.to_owned(), mpi_class: None, site, file, line }
    }
}

pub struct Labels {
    /// The regions come first, in the catalog's order, and then MPI's sites in theirs.
    pub all: Vec<Label>,
    first_site: u32,
    /// The id of the first label of each list that a source has given.
    lists: FxHashMap<Vec<Label>, LabelId>,
    /// The id of each name's first label, by the name's process and its id there.
    by_name: FxHashMap<(ProcessIndex, u32), LabelId>,
}

impl Labels {
    pub fn new(catalog: &Catalog, sites: &Sites, code: &Code) -> Self {
        let kind = |kind| match kind {
            RegionKind::Function => SpanKind::Function,
            RegionKind::Fort => SpanKind::Fort,
            RegionKind::Named(kind) => SpanKind::Named(kind),
        };
        let regions = catalog.regions().map(|region| Label::new(kind(region.kind), region.name, None));
        let calls = sites.all().map(|site| Label {
            mpi_class: Some(site.class),
            ..Label::new(SpanKind::Mpi, &site.call, site.caller.map(|caller| code.source_site(caller)))
        });
        let (first_site, (lists, by_name)) = (regions.len() as u32, <_>::default());
        Self { all: regions.chain(calls).collect(), first_site, lists, by_name }
    }

    /// Gives a new list's labels consecutive ids. Returns the id of the first, also for a list added before.
    pub fn add(&mut self, list: Vec<Label>) -> LabelId {
        *self.lists.entry(list).or_insert_with_key(|list| {
            self.all.extend_from_slice(list);
            LabelId((self.all.len() - list.len()) as u32)
        })
    }

    pub fn add_name(&mut self, process: &Process, id: u32, list: Vec<Label>) {
        let first = self.add(list);
        self.by_name.insert((process.index, id), first);
    }

    #[inline(always)]
    pub fn region(region: RegionId) -> LabelId {
        LabelId(region.index() as u32)
    }

    #[inline(always)]
    pub fn mpi(&self, site: SiteId) -> LabelId {
        LabelId(self.first_site + site.index() as u32)
    }

    /// The first label of one of a process's names. `None` if its definition was lost.
    pub fn of_name(&self, process: &Process, id: u32) -> Option<LabelId> {
        self.by_name.get(&(process.index, id)).copied()
    }

    /// The first label of one of [`Source::stand_in_labels`](crate::source::Source::stand_in_labels).
    pub fn stand_in(&self, list: &[Label]) -> LabelId {
        self.lists[list]
    }
}
