//! What the events refer to. Each definition comes after those that it names.

use indexmap::IndexSet;
use kymo_analysis::counters::Counter;
use kymo_analysis::trace::Trace;
use kymo_format::mpi::WORLD_ID;
use rustc_hash::FxHashMap;

use super::events::{Referred, Region};
use super::ffi::{DOUBLE, Definitions};
use super::layout::{Group, Layout};
use super::vocabulary::{self, CPU_THREAD, PROCESS, UNDEFINED, UNKNOWN_REALTIME, group, metric, paradigm, role};

pub struct Definer<'a> {
    out: Definitions<'a>,
    strings: IndexSet<String>,
}

impl<'a> Definer<'a> {
    pub fn new(out: Definitions<'a>, length: u64) -> Self {
        out.clock(1_000_000_000, 0, length, UNKNOWN_REALTIME);
        Self { out, strings: IndexSet::new() }
    }

    fn string(&mut self, text: &str) -> u32 {
        let (id, is_new) = self.strings.insert_full(text.to_owned());
        if is_new {
            self.out.string(id as u32, text);
        }
        id as u32
    }

    pub fn places(&mut self, layout: &Layout) {
        let (machine, node) = (self.string("machine"), self.string("node"));
        self.out.node(0, machine, machine, UNDEFINED);
        let hosts: IndexSet<&str> = layout.groups.iter().map(|group| group.host).collect();
        for (id, host) in (1..).zip(&hosts) {
            let name = self.string(host);
            self.out.node(id, name, node, 0);
        }
        for (id, Group { name, host, .. }) in (0..).zip(&layout.groups) {
            let (name, host) = (self.string(name), hosts.get_index_of(host).map_or(0, |index| index as u32 + 1));
            self.out.location_group(id, name, PROCESS, host, UNDEFINED);
        }
        for (id, location) in (0..).zip(&layout.locations) {
            let name = self.string(&location.name);
            self.out.location(id, name, CPU_THREAD, location.events, location.group);
        }
    }

    pub fn regions(&mut self, trace: &Trace, referred: &Referred) {
        for (id, region) in (0..).zip(&referred.regions) {
            let (name, site, file, line, (role, paradigm)) = match *region {
                Region::Program(name) => (name.to_owned(), None, None, None, (role::ARTIFICIAL, paradigm::USER)),
                Region::Labelled(label) => {
                    let label = &trace.labels()[label.index()];
                    let (kind, site) = (vocabulary::role_and_paradigm(label), label.site.as_deref());
                    // Tools know MPI's calls by their exact names.
                    let name = site.filter(|_| kind.1 != paradigm::MPI).map(|site| format!("{} @{site}", label.name));
                    // Scalasca replays only the calls whose file is "MPI". One-sided calls have no events to replay.
                    let is_replayed = kind.1 == paradigm::MPI && kind.0 != role::RMA && label.name.starts_with("MPI_");
                    let (file, line) =
                        if is_replayed { (Some("MPI"), None) } else { (label.file.as_deref(), label.line) };
                    (name.unwrap_or_else(|| label.name.clone()), site, file, line, kind)
                }
            };
            let [name, description, file] =
                [&name, site.unwrap_or(""), file.unwrap_or("")].map(|text| self.string(text));
            let line = line.unwrap_or(0);
            self.out.region(id, name, name, description, role, paradigm, 0, file, line, line);
        }
    }

    /// Group 0 lists the location of each rank, world after world. The other groups hold indices into that list.
    pub fn communicators(&mut self, layout: &Layout, referred: &Referred) {
        if layout.ranks.is_empty() {
            return;
        }
        let nameless = self.string("");
        let locations: Vec<u64> = layout.groups.iter().map(|group| group.first_location).collect();
        self.out.group(0, nameless, group::RANK_LOCATIONS, paradigm::MPI, &locations);
        let mut groups: FxHashMap<(u32, [&[u32]; 2]), u32> = FxHashMap::default();
        for (id, (&(world, own_id), communicator)) in (0..).zip(&referred.communicators.all) {
            let name =
                self.string(&if own_id == WORLD_ID { "MPI_COMM_WORLD".to_owned() } else { format!("Comm {id}") });
            let (sides, next) = ([communicator.members, communicator.remote], groups.len() as u32 + 1);
            let group = *groups.entry((world, sides)).or_insert_with(|| {
                let places = sides.into_iter().flatten().filter_map(|&rank| layout.ranks.get_index_of(&(world, rank)));
                let places: Vec<u64> = places.map(|place| place as u64).collect();
                self.out.group(next, nameless, group::RANKS, paradigm::MPI, &places);
                next
            });
            self.out.communicator(id, name, group, UNDEFINED, 0);
        }
    }

    pub fn metrics<'c>(&mut self, counters: impl Iterator<Item = &'c Counter>) {
        for (id, counter) in (0..).zip(counters) {
            let [name, description, unit] =
                [&counter.name, &counter.description, &counter.unit].map(|it| self.string(it));
            let mode = if counter.accumulates { metric::ACCUMULATED_SINCE_START } else { metric::ABSOLUTE_POINT };
            self.out.metric_member(id, name, description, metric::OTHER, mode, DOUBLE, metric::DECIMAL, 0, unit);
            self.out.metric_class(id, metric::ASYNCHRONOUS, metric::CPU_RECORDER);
        }
    }
}
