//! The backends, and the counters that every stream knows without a definition.

use crate::common_facts::Counter;

/// Where counters come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub enum Backend {
    Process = 1,
    Perf,
    Mpi,
    User,
    Armnn,
}

impl Backend {
    pub const ALL: [Self; 5] = [Self::Process, Self::Perf, Self::Mpi, Self::User, Self::Armnn];

    pub fn name(self) -> &'static str {
        match self {
            Self::Process => "process",
            Self::Perf => "perf",
            Self::Mpi => "mpi",
            Self::User => "user",
            Self::Armnn => "armnn",
        }
    }

    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|&backend| backend as u32 == number)
    }

    pub fn from_name(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|backend| backend.name().as_bytes().eq_ignore_ascii_case(name))
    }

    /// Whether the program names its counters, so that they cannot be known before it runs.
    pub fn is_open(self) -> bool {
        matches!(self, Self::User | Self::Armnn)
    }
}

macro_rules! built_in {
    ($($id:literal $constant:ident: $backend:ident $name:literal $unit:literal $accumulates:literal $description:literal;)*) => {
        $(pub const $constant: u32 = $id;)*

        pub const BUILT_IN: &[Counter<'static>] = &[$(Counter {
            id: $id,
            backend: Backend::$backend as u32,
            accumulates: $accumulates,
            name: $name.as_bytes(),
            unit: $unit.as_bytes(),
            description: $description.as_bytes(),
            unavailable: &[],
        },)*];
    };
}

built_in! {
    1 CPU_TIME: Process "process.cpu_time" "s" true "CPU time of all threads, user and system";
    2 SYSTEM_TIME: Process "process.system_time" "s" true "CPU time in the kernel";
    3 RSS: Process "process.rss" "bytes" false "Resident memory";
    4 MINOR_FAULTS: Process "process.minor_faults" "faults" true "Page faults served from memory";
    5 MAJOR_FAULTS: Process "process.major_faults" "faults" true "Page faults that waited for storage";
    6 VOLUNTARY_SWITCHES: Process "process.voluntary_switches" "switches" true "Context switches to wait for something";
    7 INVOLUNTARY_SWITCHES: Process "process.involuntary_switches" "switches" true "Context switches by preemption";
    8 READ_BYTES: Process "process.read_bytes" "bytes" true "Bytes read from files, pipes and terminals";
    9 WRITTEN_BYTES: Process "process.written_bytes" "bytes" true "Bytes written to files, pipes and terminals";
    16 CYCLES: Perf "perf.cycles" "cycles" true "Processor cycles in user mode";
    17 INSTRUCTIONS: Perf "perf.instructions" "instructions" true "Instructions retired in user mode";
    18 CACHE_MISSES: Perf "perf.cache_misses" "misses" true "Last-level cache misses in user mode";
    19 BRANCH_MISSES: Perf "perf.branch_misses" "misses" true "Mispredicted branches in user mode";
    20 TASK_CLOCK: Perf "perf.task_clock" "s" true "Time on a core";
    21 PAGE_FAULTS: Perf "perf.page_faults" "faults" true "Page faults in user mode";
    32 MPI_CALLS: Mpi "mpi.calls" "calls" true "MPI calls";
    33 MPI_BYTES: Mpi "mpi.bytes" "bytes" true "Bytes sent and received through MPI";
}

/// What the kernel calls a counter of the `perf` backend.
pub struct PerfEvent {
    pub id: u32,
    /// Its `type`: 0 for the processor's events, and 1 for the kernel's own.
    pub kind: u32,
    pub config: u64,
}

pub const PERF_EVENTS: [PerfEvent; 6] = [
    PerfEvent { id: CYCLES, kind: 0, config: 0 },
    PerfEvent { id: INSTRUCTIONS, kind: 0, config: 1 },
    PerfEvent { id: CACHE_MISSES, kind: 0, config: 3 },
    PerfEvent { id: BRANCH_MISSES, kind: 0, config: 5 },
    PerfEvent { id: TASK_CLOCK, kind: 1, config: 1 },
    PerfEvent { id: PAGE_FAULTS, kind: 1, config: 2 },
];

/// Why a perf event did not open, from Linux's error number.
pub fn perf_refusal(errno: i32) -> &'static str {
    match errno {
        2 | 19 | 95 => "this processor, or this virtual machine, has no such counter",
        1 | 13 => "perf events are not permitted here; see `kymo doctor`",
        38 => "this kernel has no perf events",
        23 | 24 => "the program's threads need more descriptors than `ulimit -n` allows",
        11 => "threads were made faster than events could be opened; select it from the start",
        _ => "the kernel refused the perf event",
    }
}
