//! OTF2's numbers for kinds of things, and which of them fits a span.

use kymo_analysis::trace::{Label, SpanKind};
use kymo_format::mpi::{Class, Form, Operation};

pub const UNDEFINED: u32 = u32::MAX;
pub const UNKNOWN_REALTIME: u64 = u64::MAX;
pub const PROCESS: u8 = 1;
pub const CPU_THREAD: u8 = 1;
pub const NO_ROOT: u32 = u32::MAX;

pub mod scope {
    pub const LOCATION: u8 = 1;
    pub const GROUP: u8 = 2;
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
    pub const CPU_RECORDER: u8 = 2;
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
const COLLECTIVES: [(Operation, u8); 17] = [
    (Operation::Barrier, role::BARRIER),
    (Operation::Bcast, role::ONE_TO_ALL),
    (Operation::Gather, role::ALL_TO_ONE),
    (Operation::Gatherv, role::ALL_TO_ONE),
    (Operation::Scatter, role::ONE_TO_ALL),
    (Operation::Scatterv, role::ONE_TO_ALL),
    (Operation::Allgather, role::ALL_TO_ALL),
    (Operation::Allgatherv, role::ALL_TO_ALL),
    (Operation::Alltoall, role::ALL_TO_ALL),
    (Operation::Alltoallv, role::ALL_TO_ALL),
    (Operation::Alltoallw, role::ALL_TO_ALL),
    (Operation::Allreduce, role::ALL_TO_ALL),
    (Operation::Reduce, role::ALL_TO_ONE),
    (Operation::ReduceScatter, role::ALL_TO_ALL),
    (Operation::Scan, role::OTHER_COLLECTIVE),
    (Operation::Exscan, role::OTHER_COLLECTIVE),
    (Operation::ReduceScatterBlock, role::ALL_TO_ALL),
];

fn collective(class: Class) -> Option<usize> {
    COLLECTIVES.iter().position(|&(operation, _)| operation == class.operation && class.form != Form::Persistent)
}

/// `None` where OTF2 has no such collective: for neighbours, windows, files and persistent requests. It has one for
/// making a communicator, on which Scalasca aborts.
pub fn operation(class: Class) -> Option<u8> {
    collective(class).map(|number| number as u8)
}

pub fn has_root(operation: u8) -> bool {
    matches!(COLLECTIVES.get(usize::from(operation)), Some((_, role::ONE_TO_ALL | role::ALL_TO_ONE)))
}

pub fn role_and_paradigm(label: &Label) -> (u8, u8) {
    match label.kind {
        SpanKind::Function | SpanKind::Fort => (role::FUNCTION, paradigm::COMPILER),
        SpanKind::Mpi => (label.mpi_class.map_or(role::FUNCTION, mpi_role), paradigm::MPI),
        SpanKind::OpenMp | SpanKind::OpenMpWait => (openmp_role(&label.name), paradigm::OPENMP),
        SpanKind::Device | SpanKind::DeviceWait => (role::CODE, paradigm::OPENACC),
        _ => (role::CODE, paradigm::USER),
    }
}

fn mpi_role(class: Class) -> u8 {
    use Operation::{BufferedSend, File, OneSided, Probe, Receive, ReceiveProbed, Send, SendReceive};
    match class.operation {
        Send | BufferedSend | Receive | SendReceive | Probe | ReceiveProbed => role::POINT_TO_POINT,
        File => role::FILE_IO,
        OneSided => role::RMA,
        _ => collective(class).map_or(role::FUNCTION, |number| COLLECTIVES[number].1),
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
