//! Sorts processes into MPI jobs. An experiment may hold several, and their messages must never meet.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_format::read::Rank;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{Process, ProcessIndex};

/// Few enough members that a shard's work stays in the cache.
const MEMBERS_A_SHARD: usize = 24;
/// Enough to keep many cores busy, and few enough that each can keep a place for every other in its outbox.
const SHARDS: Range<usize> = 64..1024;

/// The recorded processes of one `MPI_COMM_WORLD`, by rank.
#[derive(Clone)]
pub struct World<'a> {
    pub size: u32,
    pub members: Vec<&'a Process>,
    /// The members' ranks, copied here so that they lie close together in memory.
    ranks: Vec<Rank>,
}

impl<'a> World<'a> {
    pub fn alone(process: &'a Process) -> Self {
        Self { size: 1, members: vec![process], ranks: vec![Rank(0)] }
    }

    #[inline]
    pub fn rank(&self, member: usize) -> Rank {
        self.ranks[member]
    }

    /// The members lie in this many shards, each of which one core works on at a time.
    pub fn shards(&self) -> usize {
        (self.members.len() / MEMBERS_A_SHARD).clamp(SHARDS.start, SHARDS.end).min(self.members.len())
    }

    pub fn shard_of(&self, member: usize) -> usize {
        member * self.shards() / self.members.len()
    }
}

/// A [`World`], as the job keeps it.
#[derive(Serialize, Deserialize)]
pub struct WorldRanks {
    size: u32,
    members: Vec<ProcessIndex>,
    ranks: Vec<Rank>,
}

impl From<World<'_>> for WorldRanks {
    fn from(World { size, members, ranks }: World) -> Self {
        Self { size, members: members.iter().map(|process| process.index).collect(), ranks }
    }
}

impl WorldRanks {
    pub fn among<'a>(&self, processes: &'a [Process]) -> World<'a> {
        let members = self.members.iter().map(|process| &processes[process.0]).collect();
        World { size: self.size, members, ranks: self.ranks.clone() }
    }
}

/// Leaves out the processes whose MPI did not tell its rank.
pub fn worlds(processes: &[Process]) -> Vec<World<'_>> {
    let mut by_kind: BTreeMap<(bool, u32, Option<&str>), Vec<&Process>> = BTreeMap::new();
    for process in processes {
        if let Some(start) = process.recorded.mpi.start
            && let (Some(_), Some(size)) = (start.rank, start.ranks)
        {
            by_kind.entry((start.is_spawned, size, process.later_world.as_deref())).or_default().push(process);
        }
    }
    let mut worlds = Vec::new();
    for ((_, size, _), processes) in by_kind {
        let mut jobs: Vec<Vec<&Process>> = Vec::new();
        for part in concurrent_ranks(processes) {
            // Hosts whose clocks are far apart seem to have run at different times.
            match jobs.iter_mut().find(|job| job.len() < size as usize && could_be_one(job, &part)) {
                Some(job) => job.extend(part),
                None => jobs.push(part),
            }
        }
        for mut members in jobs.into_iter().flat_map(untangled) {
            members.sort_by_key(|process| process.rank);
            worlds.push(World {
                size,
                ranks: members.iter().map(|process| process.rank.unwrap_or_default()).collect(),
                members,
            });
        }
    }
    worlds
}

fn init_s(process: &Process) -> f64 {
    process.recorded.timeline.seconds(process.recorded.mpi.start.map_or(0, |start| start.tick))
}

/// Groups the processes whose lives overlap.
fn concurrent_ranks(mut processes: Vec<&Process>) -> Vec<Vec<&Process>> {
    processes.sort_by(|a, b| a.start_s.total_cmp(&b.start_s));
    let (mut groups, mut end_s) = (Vec::<Vec<&Process>>::new(), f64::MIN);
    for process in processes {
        match groups.last_mut().filter(|_| process.start_s < end_s) {
            Some(group) => group.push(process),
            None => groups.push(vec![process]),
        }
        end_s = end_s.max(process.end_s).max(init_s(process));
    }
    groups
}

fn could_be_one(job: &[&Process], part: &[&Process]) -> bool {
    let ranks: FxHashSet<_> = job.iter().map(|process| process.rank).collect();
    let hosts: FxHashSet<_> = job.iter().map(|process| &process.recorded.identity.host).collect();
    part.iter().all(|process| !ranks.contains(&process.rank) && !hosts.contains(&process.recorded.identity.host))
}

/// Splits a group in which a rank repeats: by turn if the jobs followed one another, else by who started each process.
fn untangled(processes: Vec<&Process>) -> Vec<Vec<&Process>> {
    let mut by_rank: FxHashMap<Option<Rank>, Vec<&Process>> = FxHashMap::default();
    processes.iter().for_each(|process| by_rank.entry(process.rank).or_default().push(process));
    let turns = by_rank.values().map(Vec::len).max().unwrap_or(0);
    let takes_turns = |same: &Vec<&Process>| {
        same.len() == turns && same.is_sorted_by(|earlier, later| earlier.end_s <= init_s(later))
    };
    if by_rank.values().all(takes_turns) {
        return (0..turns).map(|turn| by_rank.values().map(|same| same[turn]).collect()).collect();
    }
    let mut by_parent: BTreeMap<_, Vec<&Process>> = BTreeMap::new();
    for process in processes {
        let identity = &process.recorded.identity;
        by_parent.entry((&identity.host, identity.parent_pid)).or_default().push(process);
    }
    let apart = |family: Vec<_>| {
        let ranks: FxHashSet<_> = family.iter().map(|process: &&Process| process.rank).collect();
        if ranks.len() == family.len() { vec![family] } else { family.into_iter().map(|only| vec![only]).collect() }
    };
    by_parent.into_values().flat_map(apart).collect()
}
