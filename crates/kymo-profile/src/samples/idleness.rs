//! Tells the sleeps that are there by design, which would outweigh all others in a sum over threads.

use std::collections::{BTreeMap, BTreeSet};

use kymo_format::situation::SleepKind;
use kymo_job::{Code, Instruction, Location, Node, PathTree, Process, Thread, ThreadNumber, WORKING_SHARE};
use kymo_symbols::libraries::Library;

use super::{Idleness, State, Weight, locks};

/// A thread that is on a core for less of its life is resting, however idle the others are.
const RESTING_SHARE: f64 = 0.002;
/// One that waits for other threads, and works for less of its life, is a pool's.
const POOL_SHARE: f64 = 0.25;
/// So many resting threads in one place are a pool too, whatever they sleep in.
const LEAST_POOL: usize = 4;
/// The least part of a process's life for which such a thread must have been there.
const POOL_LIFE_SHARE: f64 = 0.5;
/// Of the first thread's time.
const LEAST_HELD_UP_SHARE: f64 = 0.1;
const MPI_STARTS_AND_ENDS: [&str; 4] = ["MPI_Init", "MPI_Init_thread", "MPI_Session_init", "MPI_Finalize"];

/// For one process.
pub struct SleepJudge<'a> {
    process: &'a Process,
    raw: &'a PathTree<Instruction>,
    code: &'a Code,
}

/// The threads that do next to nothing. The first is never one.
pub fn resting_threads(threads: &[Thread]) -> BTreeSet<ThreadNumber> {
    let most_s = threads.iter().map(|thread| thread.cpu_s).fold(0.0, f64::max);
    let is_resting = |it: &&Thread| it.cpu_s < most_s * WORKING_SHARE || busy_share(it) < RESTING_SHARE;
    threads.iter().filter(is_resting).map(|it| it.number).filter(|&number| number != ThreadNumber::MAIN).collect()
}

/// How long a process's first thread waited for its others, if their computing explains too little of that.
pub fn held_up_s<'a>(weights: impl Iterator<Item = &'a Weight>) -> Option<f64> {
    let (mut first_ns, mut waited_ns, mut computed_ns) = (0.0, 0.0, 0.0);
    for weight in weights.filter(|weight| weight.state != State::Event) {
        let (is_first, nanoseconds) = (weight.thread == ThreadNumber::MAIN, weight.amount as f64);
        first_ns += if is_first { nanoseconds } else { 0.0 };
        match weight.state {
            State::Asleep(SleepKind::Thread) if is_first && weight.idleness == Idleness::No => waited_ns += nanoseconds,
            State::User | State::Kernel if !is_first => computed_ns += nanoseconds,
            _ => {}
        }
    }
    (waited_ns - computed_ns > LEAST_HELD_UP_SHARE * first_ns).then_some(waited_ns / 1e9)
}

fn busy_share(thread: &Thread) -> f64 {
    thread.span_s.map_or(1.0, |(first_s, last_s)| thread.cpu_s / (last_s - first_s).max(f64::MIN_POSITIVE))
}

impl<'a> SleepJudge<'a> {
    pub fn new(process: &'a Process, raw: &'a PathTree<Instruction>, code: &'a Code) -> Self {
        Self { process, raw, code }
    }

    /// `weights` have raw stacks, each with whether it reached its root.
    pub fn judge(&self, weights: &mut [(Weight, bool, Node)]) {
        let is_judged = |it: &Weight| matches!(it.state, State::Asleep(_)) && it.thread != ThreadNumber::MAIN;
        if !weights.iter().any(|(weight, ..)| is_judged(weight)) {
            return;
        }
        let threads = self.process.threads();
        let (resting, shares) =
            (resting_threads(&threads), BTreeMap::from_iter(threads.iter().map(|it| (it.number, busy_share(it)))));
        // Where the program waits for sleepers, they are no pool.
        let may_have_pool = held_up_s(weights.iter().map(|(weight, ..)| weight)).is_none();
        let least_life_s = POOL_LIFE_SHARE * (self.process.end_s - self.process.start_s);
        let lasts = |it: &&Thread| it.span_s.is_none_or(|(first_s, last_s)| last_s - first_s >= least_life_s);
        let lasting = threads.iter().filter(lasts).map(|thread| thread.number);
        let in_pool = BTreeSet::from_iter(lasting.filter(|thread| may_have_pool && resting.contains(thread)));
        let mut resting_at: BTreeMap<Node, BTreeSet<ThreadNumber>> = BTreeMap::new();
        for (weight, ..) in weights.iter().filter(|(it, ..)| is_judged(it) && in_pool.contains(&it.thread)) {
            resting_at.entry(weight.stack).or_default().insert(weight.thread);
        }
        for (weight, reached_root, _) in weights.iter_mut().filter(|(weight, ..)| is_judged(weight)) {
            let frames = || self.raw.upwards(weight.stack).flat_map(|at| self.code.locations(at));
            let modules = || frames().filter_map(|at| self.code.function(at.function).module.as_deref());
            let names = || frames().map(|&at| self.code.name(at));
            let (State::Asleep(kind), is_resting) = (weight.state, resting.contains(&weight.thread)) else { continue };
            // The C library alone is on the stack of any thread as it starts and ends.
            let is_parallel = |module| matches!(Library::of(module), Some(Library::OpenMp | Library::Mpi));
            let is_runtimes_own =
                *reached_root && modules().all(|module| Library::of(module).is_some()) && modules().any(is_parallel);
            let is_idle = if is_runtimes_own || is_resting && modules().all(|module| module.contains(".so")) {
                true
            } else if names().any(|name| locks::kind_of_function(name).is_some() || name.contains("barrier_wait")) {
                false
            } else if matches!(kind, SleepKind::Thread | SleepKind::ThreadOrTime) {
                let is_in_team = modules().any(|module| Library::of(module) == Some(Library::OpenMp));
                !is_in_team && (is_resting || shares.get(&weight.thread).is_some_and(|&share| share < POOL_SHARE))
            } else {
                let is_pool = resting_at.get(&weight.stack).is_some_and(|threads| threads.len() >= LEAST_POOL);
                is_resting && (kind == SleepKind::Event || is_pool)
            };
            weight.idleness = if is_idle { Idleness::Idle } else { Idleness::No };
        }
    }
}

/// For a sleep whose stack has been named. `kymo` is the stack of all sleeps in kymo's own code.
pub fn judge_by_name(weight: &mut Weight, tree: &PathTree<Location>, code: &Code, kymo: Node) {
    if tree.upwards(weight.stack).any(|at| MPI_STARTS_AND_ENDS.contains(&code.name(at))) {
        weight.idleness = Idleness::StartingMpi;
    }
    // The program's frames above a sleep of kymo's own, as for a page of its files, have no part in it.
    if tree.upwards(weight.stack).next() == tree.upwards(kymo).next() {
        weight.stack = kymo;
        weight.idleness = if weight.idleness == Idleness::Idle { Idleness::No } else { weight.idleness };
    }
}
