//! The job's samples, by metric and by call stack as the user thinks of it.
//!
//! | Modules | Job |
//! |---|---|
//! | `merging` | Puts all processes' stacks in one tree, and has each named once. |
//! | `naming`, and those that it uses | Turn instructions into the stack that is shown. |
//! | `idleness` | Tells sleeps that are there by design. |
//! | `remainders` | Finds the time that no sample has placed. |
//! | `stacks` | Sums one metric by stack. |
//! | `raw_stacks` | Gives the samples by instruction. |
//! | `locks` | Joins waits for locks to what their holders did. |

mod frame;
mod idleness;
mod locks;
mod merging;
mod mpi_calls;
mod naming;
mod openmp_frames;
mod own_code;
mod program_site;
mod raw_stacks;
mod remainders;
mod runtime_libraries;
mod scaffolding;
mod single_stack;
mod stacks;

use std::collections::BTreeMap;

use kymo_format::situation::SleepKind;
use kymo_job::{
    Code, FunctionId, Instruction, Leaf, Location, Metric, Node, PathTree, Process, ThreadNumber, WORKING_SHARE,
};
pub use locks::{Lock, LockWaits};
pub use merging::MergedStacks;
pub use mpi_calls::{MpiCalls, is_mpi_call};
use naming::InOpenMp;
pub use openmp_frames::{
    is_in_runtime as is_in_openmp_runtime, is_working as is_openmp_work, join as join_openmp_stacks,
};
pub use own_code::KYMO;
pub use program_site::{is_programs_own, is_standard_function, program_site};
pub use raw_stacks::RawSamples;
pub use remainders::{BLOCKED, PAUSED, PREEMPTED, SYSTEM, UNSAMPLED};
use rustc_hash::{FxHashMap, FxHashSet};
pub use single_stack::StackNamer;
pub use stacks::{Amount, OwnAndTotal, Stacks};

/// A job has millions of these, so it is kept short.
#[derive(Clone, Copy)]
struct Weight {
    /// An index into the job's processes.
    process: u32,
    thread: ThreadNumber,
    stack: Node,
    /// Nanoseconds, or events.
    amount: u64,
    state: State,
    in_openmp: InOpenMp,
    idleness: Idleness,
}

#[derive(Clone, Copy, PartialEq)]
enum Idleness {
    No,
    /// It is part of the run's length, and no fault.
    StartingMpi,
    /// A library's helper, or a parked pool.
    Idle,
}

/// What a weight is a sample of.
#[derive(Clone, Copy, PartialEq)]
enum State {
    User,
    Kernel,
    Asleep(SleepKind),
    /// The one that is selected.
    Event,
}

#[derive(Default)]
pub struct Profile {
    pub tree: PathTree<Location>,
    /// By process.
    weights: Vec<Weight>,
    /// For each of `weights`, its stack in `raw`. Few passes need it, so it lies apart.
    raw_stacks: Vec<Node>,
    locks: Vec<locks::LockWeight>,
    metric: Metric,
    /// With `--internals`.
    shows_idle_time: bool,
    is_of_one_region: bool,
    /// The indices of the processes whose sampling was off.
    unsampled: FxHashSet<usize>,
    /// `None` in a cluster's other processes, which have no stacks.
    rows: Option<remainders::Rows>,
    /// The location of [`KYMO`].
    kymo: Option<Location>,
    /// What it takes to name a single sample: the trees of [`MergedStacks`], and what each of their stacks became.
    raw: PathTree<Instruction>,
    openers: PathTree<Node>,
    named: FxHashMap<(Node, bool, Node), (Node, InOpenMp)>,
}

/// Where one thread slept, for something other than the program's own threads and processes.
pub struct Sleep {
    pub thread: ThreadNumber,
    /// Root first.
    pub stack: Vec<Location>,
    pub seconds: f64,
}

impl Profile {
    /// The named stack of a selected sample, whose raw one is in `tree`.
    pub fn find(&self, process: &Process, tree: &PathTree<Instruction>, leaf: Leaf) -> Option<Node> {
        let paths = process.recorded.openmp.outwards(leaf.region).map(|it| it.path(&process.recorded.modules));
        let openers: Vec<Node> = paths.map(|path| self.raw.find(path)).collect::<Option<_>>()?;
        let (stack, openers) = (self.raw.find(tree.path(leaf.stack))?, self.openers.find(openers.into_iter().rev())?);
        self.named.get(&(stack, leaf.reached_root, openers)).map(|&(stack, _)| stack)
    }

    fn weights_of(&self, process: &Process) -> &[Weight] {
        &self.weights[self.weight_indices(process)]
    }

    fn weight_indices(&self, process: &Process) -> std::ops::Range<usize> {
        let before = |index: usize| self.weights.partition_point(|weight| (weight.process as usize) < index);
        before(process.index.0)..before(process.index.0 + 1)
    }

    fn ends_in_kymo(&self, weight: &Weight) -> bool {
        self.tree.upwards(weight.stack).next() == self.kymo
    }

    /// The first thread's seconds outside OpenMP and MPI, by the program's function where it slept, else by the innermost.
    pub fn serial_functions(&self, process: &Process, code: &Code) -> Vec<(FunctionId, f64)> {
        let mut seconds: BTreeMap<FunctionId, f64> = BTreeMap::new();
        let is_serial = |it: &&Weight| it.thread == ThreadNumber::MAIN && it.in_openmp == InOpenMp::No;
        for weight in self.weights_of(process).iter().filter(is_serial).filter(|it| !self.ends_in_kymo(it)) {
            let stack = self.tree.path(weight.stack);
            let location = match weight.state {
                _ if stack.iter().any(|&at| is_mpi_call(code, at)) => None,
                State::User | State::Kernel => stack.last().copied(),
                State::Asleep(_) => program_site(code, &stack),
                State::Event => None,
            };
            if let Some(location) = location {
                *seconds.entry(location.function).or_default() += weight.amount as f64 / 1e9;
            }
        }
        seconds.into_iter().collect()
    }

    /// Each thread's sampled seconds in kymo's own code, in user mode.
    pub fn kymo_s(&self, process: &Process) -> BTreeMap<ThreadNumber, f64> {
        let mut by_thread = BTreeMap::new();
        for weight in self.weights_of(process).iter().filter(|it| it.state == State::User && self.ends_in_kymo(it)) {
            *by_thread.entry(weight.thread).or_default() += weight.amount as f64 / 1e9;
        }
        by_thread
    }

    /// Outside MPI, which has tables of its own.
    pub fn sleeps(&self, process: &Process, code: &Code) -> impl Iterator<Item = Sleep> {
        let is_wanted = |weight: &&Weight| {
            weight.idleness == Idleness::No
                && matches!(weight.state, State::Asleep(kind) if !matches!(kind, SleepKind::Thread | SleepKind::Child))
                && !self.tree.upwards(weight.stack).any(|at| is_mpi_call(code, at))
        };
        let sleep = |&Weight { thread, stack, amount, .. }: &Weight| Sleep {
            thread,
            stack: self.tree.path(stack),
            seconds: amount as f64 / 1e9,
        };
        self.weights_of(process).iter().filter(is_wanted).map(sleep)
    }

    /// How long the first thread waited for the others, if their computing explains too little of that.
    pub fn held_up_s(&self, process: &Process) -> Option<f64> {
        idleness::held_up_s(self.weights_of(process).iter())
    }

    /// The threads that work, and the others but the first that spend much time in sleeps that are not idle.
    pub fn active_threads(&self, process: &Process) -> usize {
        let mut asleep_s: BTreeMap<ThreadNumber, f64> = BTreeMap::new();
        for weight in self.weights_of(process).iter().filter(|it| it.thread != ThreadNumber::MAIN) {
            if matches!(weight.state, State::Asleep(_)) && weight.idleness == Idleness::No {
                *asleep_s.entry(weight.thread).or_default() += weight.amount as f64 / 1e9;
            }
        }
        let working = process.working_threads();
        working.iter().for_each(|thread| _ = asleep_s.remove(&thread.number));
        let least_s = WORKING_SHARE * (process.end_s - process.start_s);
        working.len() + asleep_s.values().filter(|&&seconds| seconds >= least_s).count()
    }

    /// Whether an OpenMP runtime was seen to run the program's code.
    pub fn has_openmp_bodies(&self, process: &Process) -> bool {
        self.weights_of(process).iter().any(|weight| weight.in_openmp == InOpenMp::Body)
    }

    /// The locations on any sampled stack, with repeats.
    pub fn locations(&self) -> impl Iterator<Item = Location> {
        self.tree.steps().filter(|&location| self.rows.is_none_or(|rows| !rows.has(&self.tree, location)))
    }
}
