//! The constants of each family.

use core::ffi::CStr;

/// A communicator, request or the like: a pointer, or an `int` with its top half cleared.
pub type Handle = u64;

/// The same in every family.
pub const UNDEFINED: i32 = -32766;

/// What `mpi.h` says in one family of libraries. A field that is named after an MPI constant holds that constant's
/// value.
pub struct Abi {
    pub handle_bytes: usize,
    pub handles: Handles,
    pub any_source: i32,
    pub any_tag: i32,
    pub proc_null: i32,
    pub root: i32,
    pub in_place: usize,
    /// Also `MPI_STATUSES_IGNORE`.
    pub status_ignore: usize,
    pub cartesian: i32,
    pub graph: i32,
    pub thread_funneled: i32,
    /// The bits of an error code that are its class. Without a mask, only `MPI_Error_class` can tell the class.
    pub class_mask: Option<i32>,
    /// `MPI_ERR_TRUNCATE`. The next two are `MPI_ERR_IN_STATUS` and `MPI_ERR_PENDING`.
    pub truncated: i32,
    pub in_status: i32,
    pub pending: i32,
    /// Whether the family is known to fill in the status of `MPI_Isendrecv`. MPICH leaves an earlier request's there.
    pub has_isendrecv_status: bool,
    pub status_bytes: usize,
    pub(crate) status_layout: StatusLayout,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StatusLayout {
    /// Source, tag, error, whether cancelled, and a 64-bit size.
    OpenMpi,
    /// The size's low half, its high half above a bit for whether cancelled, then source, tag and error.
    Mpich,
    /// Source, tag and error. The rest is each library's own.
    Standard,
}

pub enum Handles {
    /// Each is the address of an object that the library exports.
    Objects(Predefined<&'static CStr>),
    Numbers(Predefined<Handle>),
}

/// The handles that a library defines, or the names of their objects.
#[derive(Clone, Copy)]
pub struct Predefined<T = Handle> {
    pub world: T,
    pub self_communicator: T,
    pub null_communicator: T,
    pub no_op: T,
    pub null_info: T,
    pub byte: T,
    /// The one request that the library returns for any operation that completes immediately. It may have others.
    pub completed_request: Option<T>,
}

pub static OPEN_MPI: Abi = Abi {
    handle_bytes: 8,
    handles: Handles::Objects(Predefined {
        world: c"ompi_mpi_comm_world",
        self_communicator: c"ompi_mpi_comm_self",
        null_communicator: c"ompi_mpi_comm_null",
        no_op: c"ompi_mpi_op_no_op",
        null_info: c"ompi_mpi_info_null",
        byte: c"ompi_mpi_byte",
        completed_request: Some(c"ompi_request_empty"),
    }),
    any_source: -1,
    any_tag: -1,
    proc_null: -2,
    root: -4,
    in_place: 1,
    status_ignore: 0,
    cartesian: 1,
    graph: 2,
    thread_funneled: 1,
    class_mask: Some(-1),
    truncated: 15,
    in_status: 18,
    pending: 19,
    has_isendrecv_status: true,
    status_bytes: 24,
    status_layout: StatusLayout::OpenMpi,
};

pub static MPICH: Abi = Abi {
    handle_bytes: 4,
    handles: Handles::Numbers(Predefined {
        world: 0x4400_0000,
        self_communicator: 0x4400_0001,
        null_communicator: 0x0400_0000,
        no_op: 0x5800_000e,
        null_info: 0x1c00_0000,
        byte: 0x4c00_010d,
        completed_request: None,
    }),
    any_source: -2,
    any_tag: -1,
    proc_null: -1,
    root: -3,
    in_place: usize::MAX,
    status_ignore: 1,
    cartesian: 2,
    graph: 1,
    thread_funneled: 1,
    class_mask: Some(0x7f),
    truncated: 14,
    in_status: 17,
    pending: 18,
    has_isendrecv_status: false,
    status_bytes: 20,
    status_layout: StatusLayout::Mpich,
};

/// Version 1 of the standard ABI.
pub static STANDARD: Abi = Abi {
    handle_bytes: 8,
    handles: Handles::Numbers(Predefined {
        world: 0x101,
        self_communicator: 0x102,
        null_communicator: 0x100,
        no_op: 0x3d,
        null_info: 0x130,
        byte: 0x247,
        completed_request: None,
    }),
    any_source: -1,
    any_tag: -2,
    proc_null: -3,
    root: -4,
    in_place: 1,
    status_ignore: 0,
    cartesian: 211,
    graph: 212,
    thread_funneled: 1024,
    class_mask: None,
    truncated: 15,
    in_status: 19,
    pending: 18,
    has_isendrecv_status: false,
    status_bytes: 32,
    status_layout: StatusLayout::Standard,
};

impl Abi {
    /// MPICH's built-in requests, like Open MPI's `completed_request`, stand for any operation that completed
    /// immediately.
    #[inline(always)]
    pub fn is_built_in_request(&self, handle: Handle) -> bool {
        const KIND_SHIFT: u32 = 30;
        const BUILT_IN: Handle = 1;
        self.handle_bytes == 4 && handle >> KIND_SHIFT == BUILT_IN
    }
}
