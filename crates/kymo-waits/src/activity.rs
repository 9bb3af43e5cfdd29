//! What a thread can be doing.

use kymo_format::stack::Frame;
use kymo_job::mpi::{SiteId, Sites};
use kymo_job::{BinaryId, Code, Instruction, Job, Location, Process, TailCallers, ThreadNumber};
use kymo_profile::{BLOCKED, KYMO, PAUSED, SYSTEM, UNSAMPLED, is_openmp_work, is_programs_own};
use kymo_symbols::libraries::Library;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// Parts of the names of functions that take or release a lock.
const LOCK_CALLS: [&str; 3] = ["pthread_mutex_", "pthread_rwlock_", "pthread_spin_"];
const OPENMP_LOCK_CALLS: [&str; 6] =
    ["GOMP_critical_", "GOMP_atomic_", "__kmpc_critical", "__kmpc_end_critical", "omp_set_lock", "omp_unset_lock"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Activity {
    Code(Line),
    /// In MPI, and not waiting.
    Call(SiteId),
    /// In an MPI call that was not recorded.
    OtherMpi,
    /// In kymo's hooks and wrappers.
    Kymo,
    /// These three have no stack.
    Blocked,
    Preempted,
    System,
    Paused,
    /// Too brief for the samples to tell.
    Unsampled,
}

/// A sampled line of the program. Time in its language's libraries belongs to the line that called them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    /// An index into [`Activities`].
    index: u32,
    /// The number, plus one, of the awaited thread that ran it. 0 for the thread's own work.
    other_thread: u16,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    User,
    Kernel,
    Asleep,
}

impl State {
    /// As the metrics are called.
    pub fn name(self) -> &'static str {
        ["user", "system", "blocked"][self as usize]
    }
}

impl Activity {
    /// False for a sample in MPI or in kymo.
    #[inline]
    pub(crate) fn is_work(self) -> bool {
        !matches!(self, Self::OtherMpi | Self::Kymo)
    }

    pub fn state(self) -> State {
        match self {
            Self::Code(line) => line.state,
            Self::System => State::Kernel,
            Self::Blocked => State::Asleep,
            _ => State::User,
        }
    }

    /// The thread that did it, for an activity of `own`.
    pub fn thread(self, own: ThreadNumber) -> ThreadNumber {
        match self {
            Self::Code(Line { other_thread: number @ 1.., .. }) => ThreadNumber(u32::from(number) - 1),
            _ => own,
        }
    }

    /// For a line: its place among [`Activities::all_locations`].
    #[inline]
    pub(crate) fn line_index(self) -> Option<usize> {
        if let Self::Code(line) = self { Some(line.index as usize) } else { None }
    }

    /// The same for all threads and states.
    pub fn line_alone(self) -> Self {
        self.in_state(State::User).on_thread(ThreadNumber::ANY)
    }

    pub(crate) fn in_state(self, state: State) -> Self {
        if let Self::Code(line) = self { Self::Code(Line { state, ..line }) } else { self }
    }

    /// As the activity of a thread that waits for this one. With too high a number, it is the waiting thread's own.
    pub fn on_thread(self, thread: ThreadNumber) -> Self {
        let other_thread = u16::try_from(thread.0.saturating_add(1)).unwrap_or(0);
        if let Self::Code(line) = self { Self::Code(Line { other_thread, ..line }) } else { self }
    }
}

/// The sampled lines of a job, numbered alike by every process of a cluster.
pub struct Activities {
    /// Sorted, and indexed by [`Line`].
    locations: Vec<Location>,
    instructions: FxHashMap<Instruction, (Role, Activity)>,
    tail_callers: TailCallers,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Program,
    Language,
    /// Takes or releases a lock, in the C library.
    Lock,
    Yield,
    /// With whether it is an entry point that does a job.
    OpenMp(bool),
    OpenMpLock,
    Mpi,
}

/// What a stack shows.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    pub activity: Activity,
    pub setting: Setting,
    /// Whether it ends in the OpenMP runtime, waiting for other threads.
    pub is_in_openmp_wait: bool,
    /// Whether it ends in `sched_yield`, as the idle threads of some pools do.
    pub is_yielding: bool,
    /// False where `activity` is a line of a library, for lack of any other.
    pub has_own_line: bool,
}

/// What is known of a sample beside its line.
#[derive(Clone, Copy, Default)]
pub(crate) struct Setting {
    /// A bit for each of a `FunctionMarks`' functions that is on the stack.
    pub functions: u32,
    pub is_in_team: bool,
    /// In a call that the line made of its language's libraries.
    pub is_in_library: bool,
    pub is_in_lock_call: bool,
    /// For another thread, or for a child process.
    pub is_waiting: bool,
}

impl Activities {
    pub fn new(job: &Job, code: &Code) -> Self {
        let own_location = |at| code.locations(at).iter().copied().rfind(|&it| is_programs_own(code, it));
        let shown = Vec::from_iter(code.innermost_locations().map(|(at, innermost)| (at, own_location(at), innermost)));
        let mut locations = Vec::from_iter(shown.iter().map(|&(_, own, innermost)| own.unwrap_or(innermost)));
        locations.sort_unstable();
        locations.dedup();
        let mut libraries = FxHashMap::default();
        let describe = |(instruction, own, innermost): (Instruction, Option<Location>, Location)| {
            let name = code.name(code.locations(instruction)[0]);
            let has_part = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
            let role = match instruction {
                Instruction::At(binary, _) => match *libraries.entry(binary).or_insert_with(|| library(binary, job)) {
                    Some(Library::Mpi) => Role::Mpi,
                    Some(Library::OpenMp) if has_part(&OPENMP_LOCK_CALLS) => Role::OpenMpLock,
                    Some(Library::OpenMp) => Role::OpenMp(is_openmp_work(name)),
                    None if own.is_some() => Role::Program,
                    _ if has_part(&LOCK_CALLS) => Role::Lock,
                    _ if has_part(&["sched_yield"]) => Role::Yield,
                    _ => Role::Language,
                },
                Instruction::Generated => Role::Program,
                _ => Role::Language,
            };
            let index = locations.partition_point(|&other| other < own.unwrap_or(innermost)) as u32;
            (instruction, (role, Activity::Code(Line { index, other_thread: 0, state: State::User })))
        };
        Self {
            instructions: shown.into_iter().map(describe).collect(),
            locations,
            tail_callers: code.tail_callers.clone(),
        }
    }

    pub fn location(&self, activity: Activity) -> Option<Location> {
        if let Activity::Code(line) = activity { Some(self.locations[line.index as usize]) } else { None }
    }

    pub(crate) fn all_locations(&self) -> &[Location] {
        &self.locations
    }

    /// `stack`, root first, with the functions that left it by a tail call.
    pub(crate) fn instructions(&self, stack: &[Frame], process: &Process) -> impl Iterator<Item = Instruction> {
        self.tail_callers.restore(stack.iter().map(|&frame| process.recorded.modules.instruction(frame)))
    }

    /// The function, and its site.
    pub fn names(&self, activity: Activity, sites: &Sites, code: &Code) -> (String, String) {
        let same = |name: &str| (name.to_owned(), name.to_owned());
        match activity {
            Activity::Code(line) => {
                let location = self.locations[line.index as usize];
                (code.name(location).to_owned(), code.site(location))
            }
            Activity::Call(site) => {
                let (call, caller) = sites.columns(site, code);
                (call.to_owned(), caller.unwrap_or_else(|| call.to_owned()))
            }
            Activity::OtherMpi => same("[other MPI]"),
            Activity::Kymo => same(KYMO),
            Activity::Blocked => same(BLOCKED),
            Activity::Preempted => (BLOCKED.to_owned(), "[waiting for a core]".to_owned()),
            Activity::System => same(SYSTEM),
            Activity::Paused => same(PAUSED),
            Activity::Unsampled => same(UNSAMPLED),
        }
    }

    /// `stack` is root first.
    pub(crate) fn of_stack(&self, stack: &[Frame], process: &Process) -> Seen {
        let only = |activity| Seen {
            activity,
            setting: <_>::default(),
            is_in_openmp_wait: false,
            is_yielding: false,
            has_own_line: false,
        };
        if stack.last().is_some_and(|&leaf| process.recorded.modules.instruction(leaf) == Instruction::Runtime) {
            return only(Activity::Kymo);
        }
        let (mut own, mut leaf, mut is_in_team) = (None, None, false);
        // These tell of the frames beneath the program's last. The first is from where they entered the OpenMP runtime.
        let (mut is_openmp_work, mut is_in_library, mut is_in_lock_call, mut is_yielding) = (None, false, false, false);
        for &(role, activity) in self.instructions(stack, process).filter_map(|at| self.instructions.get(&at)) {
            match role {
                Role::Mpi => return only(Activity::OtherMpi),
                Role::Program => {
                    (own, is_openmp_work, is_in_lock_call, is_yielding) = (Some(activity), None, false, false);
                }
                Role::OpenMp(_) | Role::OpenMpLock => {
                    is_openmp_work.get_or_insert(role == Role::OpenMp(true));
                    is_in_team = true;
                }
                Role::Language | Role::Lock | Role::Yield => {}
            }
            is_in_lock_call |= matches!(role, Role::Lock | Role::OpenMpLock);
            is_yielding |= role == Role::Yield;
            (leaf, is_in_library) = (Some(activity), role != Role::Program);
        }
        let activity = own.or(leaf).or_else(|| Some(self.instructions.get(&Instruction::Unknown)?.1));
        Seen {
            activity: activity.unwrap_or(Activity::Unsampled),
            setting: Setting { is_in_team, is_in_library, is_in_lock_call, ..Setting::default() },
            is_in_openmp_wait: is_openmp_work == Some(false),
            is_yielding,
            has_own_line: own.is_some(),
        }
    }
}

fn library(binary: BinaryId, job: &Job) -> Option<Library> {
    Library::of(&job.binaries.get(binary).path.file_name().unwrap_or_default().to_string_lossy())
}
