//! OTF2's numbers for kinds of things, and which of them fits a span.

use kymo_analysis::trace::{Label, SpanKind};

pub const UNDEFINED: u32 = u32::MAX;
pub const UNKNOWN_REALTIME: u64 = u64::MAX;
pub const PROCESS: u8 = 1;
pub const PROCESS_SCOPE: u8 = 2;

pub mod location {
    pub const THREAD: u8 = 1;
    pub const STREAM: u8 = 2;
    pub const METRIC: u8 = 3;
}

pub mod group {
    pub const RANK_LOCATIONS: u8 = 4;
    pub const RANKS: u8 = 5;
}

pub mod metric {
    pub const OTHER: u8 = 0;
    pub const ACCUMULATED_SINCE_START: u8 = 0;
    pub const ABSOLUTE_POINT: u8 = 0x11;
    pub const DECIMAL: u8 = 1;
    pub const ASYNCHRONOUS: u8 = 2;
    pub const ABSTRACT_RECORDER: u8 = 1;
}

pub mod root {
    pub const NONE: u32 = u32::MAX;
    /// These two are for the root's side of an intercommunicator.
    pub const SELF: u32 = u32::MAX - 1;
    pub const THIS_GROUP: u32 = u32::MAX - 2;
}

pub mod paradigm {
    pub const USER: u8 = 1;
    pub const COMPILER: u8 = 2;
    pub const OPENMP: u8 = 3;
    pub const MPI: u8 = 4;
    pub const OPENACC: u8 = 18;
}

pub mod role {
    pub const FUNCTION: u8 = 1;
    pub const CODE: u8 = 4;
    pub const PARALLEL: u8 = 5;
    pub const CRITICAL: u8 = 12;
    pub const BARRIER: u8 = 15;
    pub const IMPLICIT_BARRIER: u8 = 16;
    pub const ORDERED: u8 = 18;
    pub const TASK_WAIT: u8 = 22;
    pub const ONE_TO_ALL: u8 = 23;
    pub const ALL_TO_ONE: u8 = 24;
    pub const ALL_TO_ALL: u8 = 25;
    pub const OTHER_COLLECTIVE: u8 = 26;
    pub const FILE_IO: u8 = 27;
    pub const POINT_TO_POINT: u8 = 28;
    pub const RMA: u8 = 29;
    pub const ARTIFICIAL: u8 = 31;
}

/// In the order of OTF2's numbers for them.
const COLLECTIVES: [(&str, u8); 17] = [
    ("barrier", role::BARRIER),
    ("bcast", role::ONE_TO_ALL),
    ("gather", role::ALL_TO_ONE),
    ("gatherv", role::ALL_TO_ONE),
    ("scatter", role::ONE_TO_ALL),
    ("scatterv", role::ONE_TO_ALL),
    ("allgather", role::ALL_TO_ALL),
    ("allgatherv", role::ALL_TO_ALL),
    ("alltoall", role::ALL_TO_ALL),
    ("alltoallv", role::ALL_TO_ALL),
    ("alltoallw", role::ALL_TO_ALL),
    ("allreduce", role::ALL_TO_ALL),
    ("reduce", role::ALL_TO_ONE),
    ("reduce_scatter", role::ALL_TO_ALL),
    ("scan", role::OTHER_COLLECTIVE),
    ("exscan", role::OTHER_COLLECTIVE),
    ("reduce_scatter_block", role::ALL_TO_ALL),
];
const CREATE_HANDLE: u8 = 17;
const CREATING_PREFIXES: [&str; 5] = ["comm_", "cart_", "graph_", "dist_graph_", "intercomm_"];

/// Without the prefix, and the suffix of a form for large counts.
fn stem(call: &str) -> String {
    call.trim_start_matches("MPI_").trim_end_matches("_c").to_ascii_lowercase()
}

fn collective(stem: &str) -> Option<usize> {
    COLLECTIVES.iter().position(|(name, _)| *name == stem || stem.strip_prefix('i') == Some(name))
}

/// `None` where OTF2 has no such collective: for neighbours, windows, files and persistent requests.
pub fn operation(call: &str) -> Option<u8> {
    let stem = stem(call);
    let creates = CREATING_PREFIXES.iter().any(|prefix| stem.starts_with(prefix));
    collective(&stem).map(|number| number as u8).or(creates.then_some(CREATE_HANDLE))
}

pub fn has_root(operation: u8) -> bool {
    matches!(COLLECTIVES.get(usize::from(operation)), Some((_, role::ONE_TO_ALL | role::ALL_TO_ONE)))
}

pub fn role_and_paradigm(label: &Label) -> (u8, u8) {
    match label.kind {
        SpanKind::Function | SpanKind::Fort => (role::FUNCTION, paradigm::COMPILER),
        SpanKind::Mpi => (mpi_role(&stem(&label.name)), paradigm::MPI),
        SpanKind::OpenMp | SpanKind::OpenMpWait => (openmp_role(&label.name), paradigm::OPENMP),
        SpanKind::Device | SpanKind::DeviceWait => (role::CODE, paradigm::OPENACC),
        _ => (role::CODE, paradigm::USER),
    }
}

fn mpi_role(stem: &str) -> u8 {
    let has = |parts: &[&str]| parts.iter().any(|part| stem.contains(part));
    match collective(stem) {
        Some(number) => COLLECTIVES[number].1,
        None if stem.starts_with("file_") => role::FILE_IO,
        None if has(&["send", "recv", "probe"]) => role::POINT_TO_POINT,
        None if has(&["win_", "accumulate", "fetch", "swap"]) || matches!(stem, "put" | "get" | "rput" | "rget") => {
            role::RMA
        }
        None => role::FUNCTION,
    }
}

fn openmp_role(name: &str) -> u8 {
    match name.trim_start_matches("omp ") {
        "parallel" | "worker" => role::PARALLEL,
        "barrier" => role::BARRIER,
        "fork or join" => role::IMPLICIT_BARRIER,
        "taskwait" => role::TASK_WAIT,
        "critical" => role::CRITICAL,
        "ordered" => role::ORDERED,
        _ => role::CODE,
    }
}
