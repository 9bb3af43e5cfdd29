//! Numbers the jobs of an experiment, each of which has ranks of its own, by their start.
//!
//! A job is an `MPI_COMM_WORLD`, with the scripts that its ranks ran under and the children that they started. Ranks
//! that never initialised MPI fill the gaps of the first job of their size, and else make a job of their own.

use std::collections::BTreeMap;

use kymo_format::read::Rank;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Process;
use super::worlds::worlds;
use crate::job::ProcessIndex;

/// Ranks of the same job have the same spawn or restart, and the same size.
type Kind<'a> = (Option<&'a str>, Option<u32>);

/// With numbers in the order in which the jobs were found.
#[derive(Default)]
struct Jobs<'a> {
    ranks: Vec<FxHashSet<Rank>>,
    by_kind: FxHashMap<Kind<'a>, Vec<usize>>,
    /// By kind and rank: how many of the first jobs in `by_kind` are known to have that rank already.
    passed: FxHashMap<(Kind<'a>, Rank), usize>,
    /// Of the first job of a spawn or restart. It stands in where a launcher tells no size.
    first_size: FxHashMap<Option<&'a str>, Option<u32>>,
}

impl<'a> Jobs<'a> {
    fn add(&mut self, kind: Kind<'a>, ranks: FxHashSet<Rank>) -> usize {
        self.first_size.entry(kind.0).or_insert(kind.1);
        self.by_kind.entry(kind).or_default().push(self.ranks.len());
        self.ranks.push(ranks);
        self.ranks.len() - 1
    }

    fn place_without_mpi(&mut self, process: &'a Process, rank: Rank) -> usize {
        let world = process.later_world.as_deref();
        let kind = (world, process.recorded.identity.ranks.or(self.first_size.get(&world).copied().flatten()));
        let passed = self.passed.entry((kind, rank)).or_default();
        while let Some(&job) = self.by_kind.get(&kind).and_then(|jobs| jobs.get(*passed)) {
            *passed += 1;
            if self.ranks[job].insert(rank) {
                return job;
            }
        }
        self.add(kind, [rank].into_iter().collect())
    }
}

/// `processes` are in the order of their start.
pub fn number_jobs(processes: &mut [Process]) {
    let found = find_jobs(processes);
    let mut numbers: FxHashMap<usize, u32> = FxHashMap::default();
    for (process, job) in processes.iter_mut().zip(found) {
        let next = numbers.len() as u32;
        process.job = job.map(|job| *numbers.entry(job).or_insert(next));
    }
    if numbers.len() > 1 {
        processes.iter_mut().for_each(|process| process.shown_job = process.job);
    }
}

/// One for each process.
fn find_jobs(processes: &[Process]) -> Vec<Option<usize>> {
    let (mut jobs, mut found) = (Jobs::default(), vec![None; processes.len()]);
    let mut worlds = worlds(processes);
    worlds.sort_by_key(|world| world.members.iter().map(|member| member.index).min());
    // For each family: the job of each of its MPI processes, which the family's later processes belong to as well.
    let mut families: FxHashMap<Option<usize>, BTreeMap<ProcessIndex, usize>> = FxHashMap::default();
    for world in worlds {
        let kind = (world.members.first().and_then(|member| member.later_world.as_deref()), Some(world.size));
        let job = jobs.add(kind, world.members.iter().filter_map(|member| member.rank).collect());
        for member in world.members {
            families.entry(member.family).or_default().insert(member.index, job);
        }
    }
    for process in processes {
        let Some(rank) = process.rank else { continue };
        let family = families.entry(process.family).or_default();
        let known = family.range(..=process.index).next_back().or(family.first_key_value()).map(|(_, &job)| job);
        found[process.index.0] =
            known.or_else(|| Some(*family.entry(process.index).or_insert(jobs.place_without_mpi(process, rank))));
    }
    found
}
