//! What a thread can be doing.

use kymo_format::stack::Frame;
use kymo_job::mpi::{SiteId, Sites};
use kymo_job::{BinaryId, Code, Instruction, Job, Location, Process, TailCallers, ThreadNumber};
use kymo_profile::{BLOCKED, KYMO, PAUSED, SYSTEM, UNSAMPLED, is_openmp_work, is_programs_own};
use kymo_symbols::libraries::Library;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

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
    /// With whether it is an entry point that does a job.
    OpenMp(bool),
    Mpi,
}

/// What a stack shows.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    pub activity: Activity,
    /// Whether it ends in the OpenMP runtime, waiting for other threads.
    pub is_in_openmp_wait: bool,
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
            let role = match instruction {
                Instruction::At(binary, _) => match *libraries.entry(binary).or_insert_with(|| library(binary, job)) {
                    Some(Library::Mpi) => Role::Mpi,
                    Some(Library::OpenMp) => Role::OpenMp(is_openmp_work(code.name(code.locations(instruction)[0]))),
                    None if own.is_some() => Role::Program,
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
        let only = |activity| Seen { activity, is_in_openmp_wait: false };
        if stack.last().is_some_and(|&leaf| process.recorded.modules.instruction(leaf) == Instruction::Runtime) {
            return only(Activity::Kymo);
        }
        // The last is where the stack entered the OpenMP runtime, if it has not left again.
        let (mut own, mut leaf, mut is_openmp_work) = (None, None, None);
        for at in self.tail_callers.restore(stack.iter().map(|&frame| process.recorded.modules.instruction(frame))) {
            match self.instructions.get(&at) {
                Some((Role::Mpi, _)) => return only(Activity::OtherMpi),
                Some(&(Role::Program, activity)) => (own, is_openmp_work) = (Some(activity), None),
                Some(&(Role::OpenMp(is_work), activity)) => {
                    (leaf, is_openmp_work) = (Some(activity), is_openmp_work.or(Some(is_work)));
                }
                Some(&(Role::Language, activity)) => leaf = Some(activity),
                None => {}
            }
        }
        let activity = own.or(leaf).or_else(|| Some(self.instructions.get(&Instruction::Unknown)?.1));
        Seen { activity: activity.unwrap_or(Activity::Unsampled), is_in_openmp_wait: is_openmp_work == Some(false) }
    }
}

fn library(binary: BinaryId, job: &Job) -> Option<Library> {
    Library::of(&job.binaries.get(binary).path.file_name().unwrap_or_default().to_string_lossy())
}
