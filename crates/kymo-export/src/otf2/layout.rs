//! An archive's processes and tracks, as OTF2 numbers them.
//!
//! Scalasca takes location group N for rank N, wants as many groups as ranks, and refuses any location that is no CPU
//! thread. So in an MPI job the groups are the ranks, and every other process (a *lodger*) joins some rank's group.

use indexmap::IndexSet;
use kymo_analysis::trace::{Process, ProcessId, Trace, TrackId};
use kymo_analysis::{Rank, ThreadNumber};
use rustc_hash::FxHashMap;

use crate::timeline::title;

pub struct Group<'a> {
    pub name: String,
    pub host: &'a str,
    /// The id of its first location, which stands for the rank.
    pub first_location: u64,
}

pub struct Location {
    pub name: String,
    pub group: u32,
    /// `None` for a first thread that was not recorded or selected.
    pub track: Option<TrackId>,
    /// On each process's first location: that process, whose counters go here.
    pub counters_of: Option<ProcessId>,
    /// How many events have been written.
    pub events: u64,
}

/// Where a process is, for its marks.
#[derive(Clone, Copy)]
pub enum Place {
    Group(u32),
    Location(u64),
}

pub struct Layout<'a> {
    pub groups: Vec<Group<'a>>,
    /// Group after group.
    pub locations: Vec<Location>,
    /// The world and rank of each group, in an MPI job.
    pub ranks: IndexSet<(u32, u32)>,
    /// By process.
    pub places: Vec<Place>,
}

/// The processes of one group.
#[derive(Clone, Default)]
struct Members {
    /// `None` for a rank that was not recorded or selected, which communicators still name.
    owner: Option<ProcessId>,
    other_processes: Vec<ProcessId>,
}

fn members_of_groups(processes: &[Process], ranks: &IndexSet<(u32, u32)>) -> Vec<Members> {
    let all = (0..).map(ProcessId).zip(processes);
    if ranks.is_empty() {
        return all.map(|(id, _)| Members { owner: Some(id), other_processes: Vec::new() }).collect();
    }
    let (mut groups, mut other_processes) = (vec![Members::default(); ranks.len()], Vec::new());
    // The first group on each host, and on each host for each rank.
    let mut neighbours: FxHashMap<(&str, Option<Rank>), usize> = FxHashMap::default();
    for (id, process) in all {
        let group = process.world.zip(process.rank).and_then(|(world, rank)| ranks.get_index_of(&(world, rank.0)));
        match group.filter(|&group| groups[group].owner.is_none()) {
            Some(group) => {
                groups[group].owner = Some(id);
                for rank in [process.rank, None] {
                    neighbours.entry((&process.host, rank)).or_insert(group);
                }
            }
            None => other_processes.push((id, process)),
        }
    }
    for (id, process) in other_processes {
        let nearest = [process.rank, None].into_iter().find_map(|rank| neighbours.get(&(&*process.host, rank)));
        groups[nearest.copied().unwrap_or(0)].other_processes.push(id);
    }
    groups
}

impl<'a> Layout<'a> {
    /// `worlds` gives the number and size of each `MPI_COMM_WORLD`.
    pub fn new(trace: &'a Trace, worlds: impl Iterator<Item = (u32, u32)>) -> Self {
        let ranks = IndexSet::from_iter(worlds.flat_map(|(world, size)| (0..size).map(move |rank| (world, rank))));
        let processes = trace.processes();
        let members = members_of_groups(processes, &ranks);
        let places = vec![Place::Group(0); processes.len()];
        let mut layout = Self { groups: Vec::new(), locations: Vec::new(), ranks, places };
        for (group, Members { owner, other_processes }) in (0..).zip(members) {
            let first_location = layout.locations.len() as u64;
            let (name, host) = match owner {
                Some(id) => {
                    layout.places[id.index()] = Place::Group(group);
                    layout.add_process(trace, group, id, "");
                    (title(&processes[id.index()]), processes[id.index()].host.as_str())
                }
                None => {
                    layout.add_location(group, "thread 0".into(), None, None);
                    (format!("rank {}: [left out]", layout.ranks[group as usize].1), "[unknown]")
                }
            };
            layout.groups.push(Group { name, host, first_location });
            for id in other_processes {
                let Process { name, pid, host, .. } = &processes[id.index()];
                layout.places[id.index()] = Place::Location(layout.locations.len() as u64);
                layout.add_process(trace, group, id, &format!(" of {name} (pid {pid} on {host})"));
            }
        }
        layout
    }

    fn add_process(&mut self, trace: &Trace, group: u32, process: ProcessId, suffix: &str) {
        let first = trace.tracks().partition_point(|track| track.process < process);
        let tracks = (first as u32..).map(TrackId).zip(&trace.tracks()[first..]);
        let mut tracks = tracks.take_while(|(_, track)| track.process == process).peekable();
        let first_thread = tracks.next_if(|(_, track)| track.thread == Some(ThreadNumber::MAIN)).map(|(id, _)| id);
        self.add_location(group, format!("thread 0{suffix}"), first_thread, Some(process));
        for (id, track) in tracks {
            self.add_location(group, format!("{}{suffix}", track.name), Some(id), None);
        }
    }

    fn add_location(&mut self, group: u32, name: String, track: Option<TrackId>, counters_of: Option<ProcessId>) {
        self.locations.push(Location { name, group, track, counters_of, events: 0 });
    }
}
