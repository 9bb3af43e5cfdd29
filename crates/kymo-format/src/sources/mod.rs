//! The registry: each source's module, and every number that tells one kind of thing from another.
//!
//! A new source writes a module beside this file, with its records and any facts of its own, and edits no other file of
//! this crate. Two kinds with one number do not compile. A number that a release has used never changes its meaning.

#[macro_use]
mod numbering;

#[cfg(feature = "std")]
pub mod armnn;
pub mod calls;
pub mod counters;
pub mod device;
pub mod heap;
pub mod io;
pub mod mpi;
pub mod openmp;

use core::convert::identity;

use self::heap::HeapSnapshots;
use crate::chunk::Kind;
use crate::common_facts::*;
use crate::field::Field;
use crate::sample;
use crate::wire::{Malformed, Reader, Writer};

kinds! { Kind, Kind, Kind;
    /// Only in version 1, whose reader turns them into `FACTS` and `SAMPLES`.
    VERSION_1 = 1..=2,
    /// See [`calls`].
    CALLS = 3,
    /// See [`crate::counts`].
    COUNTS = 4,
    /// See [`mpi`].
    MPI = 5,
    /// See [`openmp`].
    OPENMP = 6,
    /// See [`counters`].
    COUNTERS = 7,
    /// See [`crate::fact`]. These belong to no thread stream, so `thread` and `sequence` are 0.
    FACTS = 8,
    /// See [`sample`].
    SAMPLES = 9,
    /// See [`device`].
    DEVICE = 10,
    /// See [`crate::settings`].
    SETTINGS = 11,
    /// The list of a rank file's members. A stream ends where one of these begins.
    CONTENTS = 12,
    /// In an index: copies of a stream's facts.
    INDEXED_FACTS = 13,
    /// In an index: where a stream's other chunks are.
    INDEXED_CHUNKS = 14,
    /// See `armnn`.
    ARMNN_SPANS = 16,
}

impl Kind {
    /// How many samples or events a chunk holds, to report if it is lost. `None` for a kind that has neither, and for
    /// counts, which only [`Name::ids_of_events`] can tell. Safe in a signal handler.
    pub fn count_records(self, records: &[u8]) -> Option<u64> {
        Some(match self {
            Self::CALLS => calls::count(records),
            Self::MPI => mpi::count(records),
            Self::OPENMP => openmp::count(records),
            Self::COUNTERS => counters::count(records),
            Self::SAMPLES => sample::count(records),
            Self::DEVICE => device::count(records),
            _ => return None,
        })
    }
}

fact_tags! {
    Start<'a> = 1,
    ClockPair = 2,
    Usage = 3,
    ThreadUsage = 4,
    Module<'a> = 5,
    Exit = 6,
    Exec<'a> = 7,
    ChildEnd = 8,
    Lost = 9,
    Notice = 10,
    Name<'a> = 11,
    Mark<'a> = 12,
    Pause = 13,
    GeneratedCode<'a> = 14,
    GeneratedLines<'a> = 15,
    Inventory = 16,
    Metric<'a> = 17,
    MpiStart = 20,
    MpiFinalize = 21,
    MpiGroup<'a> = 22,
    MpiCommunicator = 23,
    Affinity<'a> = 30,
    VectorUnit = 35,
    Counter<'a> = 40,
    Acknowledgement<'a> = 41,
    CaptureRefused<'a> = 42,
    HeapSnapshots<'a> = 69,
    Asleep<'a> = 70,
    ThreadEnd = 71,
    OpenMpThread = 72,
    Cost = 80,
    ThreadCost = 81,
}

kinds! { Name<'_>, u32, identity;
    /// An instrumented function, which starts at `frame`.
    FUNCTION = 1,
    /// A region of the program's own, called `text`.
    REGION = 2,
    /// A Flang function called `text`, which starts at `line` of `file`.
    FORT_FUNCTION = 3,
    /// `line` of `file`, in the Flang function called `text`.
    FORT_LINE = 4,
    /// A basic block: `frame` is the last byte of its call to the coverage hook. Only counted.
    BLOCK = 5,
    /// Owns the ids of [`calls::Sum`], for the calls of the region `line` that were timed and have no records. Their
    /// caller's id, or 0, is the address of `frame`.
    SUMMED_CALLS = 6,

    /// What a named frame of a stack shows: `text`.
    FRAME = 8,
    /// The code of an interpreted frame: the Python function called `text`, in `file`.
    PYTHON_CODE = 9,

    /// Only counted: the ended threads that have no facts or chunks of their own.
    SUMMED_THREADS = 12,
    /// Only counted: their CPU time, in nanoseconds.
    SUMMED_THREADS_CPU_NS = 13,

    // What was repaired. These are only counted, and `text` is a region's name where there is one.

    /// An end or exit that matched nothing open, and was ignored.
    UNMATCHED_END = 16,
    /// A region that ended while a newer one was open. Both keep their own times.
    OVERLAP = 17,
    /// A function that `longjmp` or an exception left without its exit hook, and that was closed when this was seen.
    MISSED_EXIT = 18,
    /// A null or empty name, or a negative length, which was replaced.
    BAD_NAME = 19,
    /// A name that was cut to [`Self::MAX_TEXT_BYTES`].
    LONG_NAME = 20,
    /// A negative size, which counts as 0.
    BAD_SIZE = 21,
    /// A Flang line entry outside any Flang function, which was ignored.
    LINE_OUTSIDE_FUNCTION = 22,

    /// The MPI function whose C name is `text`, called at `frame`, which is all zeros where the caller is unknown.
    MPI_SITE = 32,
    // These are only counted; see `mpi::Counter`.
    MPI_TICKS = 33,
    MPI_BYTES = 34,
    MPI_FAILED_POLLS = 35,
    MPI_FAILED_POLL_TICKS = 36,
    MPI_MESSAGES = 37,
    MPI_MESSAGE_BYTES = 38,

    /// A parallel region, as reached by one `stack`. `frame` is where the outlined body starts, else a function that
    /// opened it by a tail call, else 0. If the stack is a worker's, `line` is the region that it joined.
    OPENMP_REGION = 48,
    /// The same, opened inside another region.
    OPENMP_NESTED_REGION = 49,
    /// The call that waits, or a task's body or the call that made it: `frame`.
    OPENMP_SITE = 50,
    /// This plus an [`openmp::Measure`] is that measure of the region `line`.
    OPENMP_FIRST_MEASURE = 56..=67,

    /// Where blocks were allocated; see [`heap`]. `frame` is all zeros where that is unknown.
    HEAP_SITE = 72,
    /// The live and peak bytes of all sites together.
    HEAP_PROCESS = 73,
    /// The file whose path is `text`; see [`io`].
    IO_FILE = 74,

    /// One run of a whole Arm NN network; see `armnn`.
    ARMNN_INFERENCE = 88,
    /// The Arm NN layer called `text`.
    ARMNN_LAYER = 89,

    /// The program's call at `frame`. Where the runtime may be linked into the program, `stack` has its callers.
    DEVICE_CALL_SITE = 96,
    /// `line` of `file`, in the function called `text`, as the runtime gave them.
    DEVICE_SOURCE_SITE = 97,
    /// `text` is a [`device::Operation`].
    DEVICE_OPERATION = 98,
    /// Only counted: `line` is one of [`device::gap`], and `text` its detail.
    DEVICE_GAP = 99,
}

impl Name<'_> {
    /// For a kind of name that goes on the stack of open regions: its `kind` in the `regions` table.
    pub const fn region_kind(kind: u32) -> Option<&'static str> {
        Some(match kind {
            Self::FUNCTION => "function",
            Self::REGION => "user",
            Self::FORT_FUNCTION => "fort",
            _ => return None,
        })
    }

    /// How many ids it owns, from its own on. The further ones are only counted.
    pub fn ids(&self) -> u32 {
        match self.kind {
            Self::SUMMED_CALLS => calls::SUMS as u32,
            Self::HEAP_SITE | Self::HEAP_PROCESS => heap::MEASURES as u32,
            Self::IO_FILE => io::MEASURES as u32,
            Self::DEVICE_OPERATION => device::MEASURES as u32,
            _ => 1,
        }
    }

    /// Those of its ids whose counts are numbers of events, and not of bytes or ticks. Safe in a signal handler.
    pub fn ids_of_events(&self) -> impl Iterator<Item = u32> + use<> {
        const TEAMS_OPENED: u32 = Name::OPENMP_FIRST_MEASURE + openmp::Measure::Calls as u32;
        let offsets: &[usize] = match self.kind {
            Self::FUNCTION..=Self::SUMMED_CALLS | Self::MPI_SITE | Self::MPI_FAILED_POLLS | TEAMS_OPENED => &[0],
            Self::HEAP_SITE | Self::DEVICE_OPERATION => &[0],
            Self::IO_FILE => &io::CALL_INDICES,
            kind if Self::region_kind(kind).is_some() => &[0],
            _ => &[],
        };
        let id = self.id;
        offsets.iter().map(move |&offset| id + offset as u32)
    }
}

kinds! { Notice, u32, identity;
    /// Slots are in private memory and copied to the stream each second.
    MAPPING_REFUSED = 1,
    /// The same, because reserving a slot took too long.
    MAPPING_SLOW = 2,
    /// Sampling stays on the CPU-time timer.
    PERF_REFUSED = 3,
    /// A thread has no sampling signal at all.
    TIMER_REFUSED = 4,
    /// A thread's sampling stopped while it held one of the program's own signals of the same number blocked.
    SIGNAL_HELD = 5,
    /// The live file was cut, overwritten or lost while it was mapped, and the slots went to private memory.
    MAPPING_LOST = 6,
    /// There was no helper thread.
    HELPER_REFUSED = 7,

    /// The MPI library is of no known family, so its calls are only timed.
    MPI_UNKNOWN_ABI = 8,
    /// A communicator was made in a way that kymo does not follow, so calls on it are only timed.
    MPI_UNKNOWN_COMMUNICATOR = 9,
    /// Some messages have no ordinal: there were too many channels, or a wildcard receive was never completed.
    MPI_UNORDERED = 10,
    /// A callback communicated from within another MPI call. Its messages took their ordinals, and are not recorded.
    MPI_IN_CALLBACK = 11,
    /// For part of the time, calls were recorded only in windows.
    MPI_THINNED = 12,

    /// The kernel is too old for its time to be sampled without interrupting system calls.
    KERNEL_TOO_OLD = 13,
    /// Kernel time stopped being sampled, since the program uses calls that this would interrupt.
    KERNEL_UNSAFE = 14,
    /// A thread's perf event for one of the settings' events did not open.
    EVENT_REFUSED = 15,

    /// The runtime takes one OMPT tool, and it was left to the program's own.
    OPENMP_OTHER_TOOL = 16,
    /// Some kinds of task ran unseen, so they are not counted and may pass for idle time.
    OPENMP_TOO_MANY_TASK_BODIES = 17,
    /// Some regions have only the innermost frames of their stacks.
    OPENMP_TOO_MANY_STACKS = 18,

    /// Marks had left the control file before the image read it.
    MARKS_MISSED = 24,
    /// The image could not share the control file with its host, and opened it by itself.
    RELAY_REFUSED = 25,
    /// The program made more counters than there is room for, and the later ones count nothing.
    TOO_MANY_COUNTERS = 26,
    /// Some periodic captures were left out, to stay within the size limit.
    COUNTERS_THINNED = 27,

    /// The heap is not recorded: the program's `malloc` comes before kymo's.
    HEAP_OWN_MALLOC = 28,
    /// The heap is not recorded: a sanitizer keeps it.
    HEAP_SANITIZER = 29,
    /// The allocator has an `operator new` of its own, which is not seen.
    HEAP_OWN_NEW = 30,
    /// Some blocks could not be remembered, so they are in no peak or leak.
    HEAP_NO_MEMORY = 31,

    /// There was no Arm NN server for the launch.
    ARMNN_NO_SERVER = 32,
    /// None of the launch's processes connected to it.
    ARMNN_NO_PEER = 33,
    /// It died, or could not write.
    ARMNN_INCOMPLETE = 34,
    ARMNN_MALFORMED = 35,
    /// Part of the timeline never arrived.
    ARMNN_GAP = 36,
    /// The timeline had more labels or live entities than the server keeps.
    ARMNN_OVERFLOW = 37,
    /// A time lay outside its connection's life.
    ARMNN_OTHER_CLOCK = 38,
    /// The process was still connected after its launch had ended.
    ARMNN_OUTLIVED = 39,
}

kinds! { Mark<'_>, u32, identity;
    /// The program asked for it, or a signal that the user named.
    USER = 0,
    /// Recording was paused, resumed or stopped.
    CONTROL = 1,
    /// Taken on a timer.
    PERIODIC = 2,
}

kinds! { CaptureRefused<'_>, u32, identity;
    UNKNOWN_COUNTER = 1,
    UNKNOWN_BACKEND = 2,
    TOO_MANY_NAMES = 3,
    SHORT_PERIOD = 4,
}

/// An option of a launch that is on or off, by its bit in [`Settings`](crate::settings::Settings).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flag(pub(crate) u32);
const _: () = assert!(Flag::LAST_NUMBER < u32::BITS, "the settings need another word of flags");

kinds! { Flag, Flag, Flag;
    /// Record only the launched process, through its execs.
    NO_FOLLOW = 0,
    NO_ARCHIVE = 1,
    /// Sample from the CPU-time timer even where perf events work.
    TIMER_ONLY = 2,
    START_PAUSED = 3,
    /// Lists of excluded functions may exist; see `filters`.
    HAS_FILTERS = 4,
    /// The launch may be elected to print the summary, and so may those of the workers that it spawns.
    SUMMARY = 5,
    HEAP = 8,
    IO = 9,
    /// CUPTI may be loaded.
    CUDA = 10,
    /// The rate of sampling falls as the run lengthens.
    AUTO_RATE = 11,
}

/// `libkymo_NAME.so` leads the C library's names to the runtime's functions `__kymo_NAME_*`. It is built from this list,
/// and preloaded ahead of the runtime only where its flag is on.
pub const WRAPPER_LIBRARIES: &[(Flag, &str)] = &[(Flag::HEAP, heap::LIBRARY), (Flag::IO, "libkymo_io.so")];
