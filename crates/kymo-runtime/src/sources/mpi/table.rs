//! Every wrapped function: its name after `MPI_`, its class, its arguments' roles, and what is done around it.
//!
//! Local queries such as `MPI_Comm_rank`, `MPI_Initialized` and `MPI_Wtime` are left alone: they never wait, the
//! Fortran layers call them for their own ends, and they are what programs look for to learn whether MPI is there.

use kymo_format::mpi::{Class, Form, Operation, Pattern};

use super::function::Role::*;
use super::function::{MpiFunction, Wrapper};
use super::intercept::{intercept, intercept_hot};
use super::kinds::Action::{self, *};
use super::kinds::{Access, Completion, Shape, Start};
use crate::arch::CallFrame;
use crate::os::resolve::RealFunction;

macro_rules! wrapper {
    ($name:expr, $is_profiling:literal, $intercept:path) => {
        const _: () = {
            static WRAPPER: Wrapper =
                Wrapper { function: FUNCTION, is_profiling: $is_profiling, real: RealFunction::new() };
            #[cfg_attr(not(test), unsafe(export_name = $name))]
            #[unsafe(naked)]
            unsafe extern "C" fn stub() {
                jump_with_context!($intercept, WRAPPER)
            }
        };
    };
}

macro_rules! function {
    ($name:ident $suffix:literal {$form:ident $operation:ident} ($($role:ident)*) $action:expr $(, $way_in:ident)?) => {{
        const FUNCTION: MpiFunction = MpiFunction::new(
            concat!("PMPI_", stringify!($name), $suffix, "\0"),
            Class { form: Form::$form, operation: Operation::$operation },
            $action,
            &[$($role),*],
            !$suffix.is_empty(),
        );
        #[inline(never)]
        #[allow(dead_code, reason = "only the hot functions use it")]
        unsafe extern "C" fn own_copy(wrapper: &'static Wrapper, frame: *const CallFrame) -> i32 {
            // SAFETY: only this function's wrappers jump here, with their frames.
            unsafe { intercept_hot(wrapper, frame, &FUNCTION) }
        }
        wrappers!($name $suffix $($way_in)?, own_copy);
        &FUNCTION
    }};
}

macro_rules! wrappers {
    ($name:ident $suffix:literal hot, $way_in:path) => {
        wrapper!(concat!("MPI_", stringify!($name), $suffix), false, $way_in);
        wrapper!(concat!("PMPI_", stringify!($name), $suffix), true, $way_in);
    };
    ($name:ident $suffix:literal, $unused:path) => {
        wrappers!($name $suffix hot, intercept);
    };
}

/// A `large` function has a `_c` twin. A collective has a nonblocking and a persistent form, each with its twin. A name
/// with `:hot` gets its own copy of the code; see [`intercept_hot`].
macro_rules! functions {
    (
        plain { $([$($plain:ident $(:$plain_way:ident)?)+] $plain_class:tt $plain_roles:tt => $plain_action:expr;)* }
        large { $([$($large:ident $(:$large_way:ident)?)+] $large_class:tt $large_roles:tt => $large_action:expr;)* }
        collective {$(
            $blocking:ident $(:$way:ident)? $nonblocking:ident $persistent:ident {$operation:ident} ($($role:ident)*)
                => $shape:ident;
        )*}
    ) => {
        #[allow(dead_code, reason = "the wrappers are exported from within; only tests read the list")]
        pub static ALL: &[&MpiFunction] = &[
            $($(function!($plain "" $plain_class $plain_roles $plain_action $(, $plain_way)?),)+)*
            $($(
                function!($large "" $large_class $large_roles $large_action $(, $large_way)?),
                function!($large "_c" $large_class $large_roles $large_action),
            )+)*
            $(
                function!($blocking "" {Blocking $operation} ($($role)*) now(Shape::$shape) $(, $way)?),
                function!($blocking "_c" {Blocking $operation} ($($role)*) now(Shape::$shape)),
                function!($nonblocking "" {Nonblocking $operation} ($($role)* Request) now(Shape::$shape)),
                function!($nonblocking "_c" {Nonblocking $operation} ($($role)* Request) now(Shape::$shape)),
                function!($persistent "" {Persistent $operation} ($($role)* X Request) later(Shape::$shape)),
                function!($persistent "_c" {Persistent $operation} ($($role)* X Request) later(Shape::$shape)),
            )*
        ];
    };
}

const fn now(shape: Shape) -> Action {
    Collective(shape, Start::Now)
}

const fn later(shape: Shape) -> Action {
    Collective(shape, Start::Later)
}

const STANDARD: Action = Exchange { is_synchronous: false, start: Start::Now };
const SYNCHRONOUS: Action = Exchange { is_synchronous: true, start: Start::Now };
const STANDARD_LATER: Action = Exchange { is_synchronous: false, start: Start::Later };
const SYNCHRONOUS_LATER: Action = Exchange { is_synchronous: true, start: Start::Later };
const TOGETHER: Action = now(Shape::Nothing(Pattern::Loose));
const BARRIER: Shape = Shape::Nothing(Pattern::AllToAll);

functions! {
    plain {
        [Init] {Blocking Init} (X X) => Init;
        [Init_thread] {Blocking Init} (X X X X) => Init;
        [Finalize] {Blocking Finalize} () => Finalize;
        [Abort] {Blocking Other} (X X) => Time;
        [Pcontrol] {Blocking Local} (Level) => Control;

        [Probe] {Blocking Probe} (Source RecvTag Comm Status) => Probe;
        [Iprobe:hot] {Poll Probe} (Source RecvTag Comm Flag Status) => Probe;
        [Mprobe] {Blocking Probe} (Source RecvTag Comm Message Status) => Probe;
        [Improbe] {Poll Probe} (Source RecvTag Comm Flag Message Status) => Probe;
        [Start] {Blocking Local} (Request) => StartRequests;
        [Startall:hot] {Blocking Local} (Length Request) => StartRequests;
        [Wait:hot] {Blocking Complete} (Request Status) => Complete(Completion::Wait);
        [Waitall:hot] {Blocking Complete} (Length Request Status) => Complete(Completion::Wait);
        [Waitany:hot] {Blocking CompleteAny} (Length Request Index Status) => Complete(Completion::Wait);
        [Waitsome] {Blocking CompleteAny} (Length Request Outcount Indices Status) => Complete(Completion::Wait);
        [Test:hot] {Poll Complete} (Request Flag Status) => Complete(Completion::Test);
        [Testall:hot] {Poll Complete} (Length Request Flag Status) => Complete(Completion::Test);
        [Testany:hot] {Poll CompleteAny} (Length Request Index Flag Status) => Complete(Completion::Test);
        [Testsome:hot] {Poll CompleteAny} (Length Request Outcount Indices Status) => Complete(Completion::Test);
        [Request_get_status] {Poll Complete} (X Flag X) => Poll;
        [Cancel] {Blocking Local} (Request) => Cancel;
        [Request_free] {Blocking Local} (Request) => FreeRequest;
        [Pready] {Blocking Local} (X X) => Time;
        [Pready_list Pready_range] {Blocking Local} (X X X) => Time;
        [Parrived] {Poll Complete} (X X Flag) => Poll;
        [Psend_init] {Persistent Send} (X X X X X X X X X) => Time;
        [Precv_init] {Persistent Receive} (X X X X X X X X X) => Time;

        [Barrier:hot] {Blocking Barrier} (Comm) => now(BARRIER);
        [Ibarrier] {Nonblocking Barrier} (Comm Request) => now(BARRIER);
        [Barrier_init] {Persistent Barrier} (Comm X Request) => later(BARRIER);

        [Comm_dup] {Blocking Communicator} (Comm Object) => Duplicate;
        [Comm_dup_with_info] {Blocking Communicator} (Comm X Object) => Duplicate;
        [Comm_idup] {Nonblocking Communicator} (Comm Object Request) => Duplicate;
        [Comm_idup_with_info] {Nonblocking Communicator} (Comm X Object Request) => Duplicate;
        [Comm_create Cart_sub Intercomm_merge] {Blocking Communicator} (Comm X Object) => Derive;
        [Comm_split] {Blocking Communicator} (Comm X X Object) => Derive;
        [Comm_split_type] {Blocking Communicator} (Comm X X X Object) => Derive;
        [Cart_create Graph_create] {Blocking Communicator} (Comm X X X X Object) => Derive;
        [Dist_graph_create] {Blocking Communicator} (Comm X X X X X X X Object) => Derive;
        [Dist_graph_create_adjacent] {Blocking Communicator} (Comm X X X X X X X X Object) => Derive;
        [Comm_create_group] {Blocking Communicator} (X X Tag Object) => Assemble;
        [Intercomm_create] {Blocking Communicator} (X X X X X Object) => Assemble;
        [Comm_create_from_group Comm_accept Comm_connect] {Blocking Communicator} (X X X X Object) => Assemble;
        [Intercomm_create_from_groups] {Blocking Communicator} (X X X X X X X Object) => Assemble;
        [Comm_spawn] {Blocking Communicator} (Command Argv X Info Root SpawnComm Object X) => Spawn;
        [Comm_spawn_multiple] {Blocking Communicator} (Length Command Argv X Info Root SpawnComm Object X) => Spawn;
        [Comm_join] {Blocking Communicator} (X Object) => Assemble;
        [Comm_free Comm_disconnect] {Blocking Communicator} (Object) => Free;

        [Win_free] {Blocking OneSided} (Object) => Free;
        [Win_create_dynamic] {Blocking OneSided} (X Comm Object) => Duplicate;
        [Win_fence] {Blocking OneSided} (X Win) => TOGETHER;
        [Win_complete Win_wait Win_unlock_all Win_flush_all Win_flush_local_all Win_sync] {Blocking OneSided}
            (X) => Time;
        [Win_lock_all Win_unlock Win_flush Win_flush_local] {Blocking OneSided} (X X) => Time;
        [Win_post Win_start] {Blocking OneSided} (X X X) => Time;
        [Win_lock] {Blocking OneSided} (X X X X) => Time;
        [Win_test] {Poll OneSided} (X Flag) => Poll;
        [Fetch_and_op] {Blocking OneSided} (X X Type Dest X Op Win) => OneSided(Access::Both);
        [Compare_and_swap] {Blocking OneSided} (X X X Type Dest X Win) => OneSided(Access::Both);

        [File_open] {Blocking File} (Comm X X X Object) => OpenFile;
        [File_close] {Blocking File} (Object) => CloseFile;
        [File_sync] {Blocking File} (File) => TOGETHER;
        [File_set_size File_preallocate File_set_info File_set_atomicity] {Blocking File} (File X) => TOGETHER;
        [File_seek_shared] {Blocking File} (File X X) => TOGETHER;
        [File_set_view] {Blocking File} (File X X X X X) => TOGETHER;
        [File_delete File_get_size File_get_position_shared] {Blocking File} (X X) => Time;
        [File_seek File_read_all_end File_read_at_all_end File_read_ordered_end] {Blocking File} (X X X) => Time;
        [File_write_all_end File_write_at_all_end File_write_ordered_end] {Blocking File} (X X X) => Time;
    }

    large {
        [Send:hot Rsend] {Blocking Send} (X Count Type Dest Tag Comm) => STANDARD;
        [Bsend] {Blocking BufferedSend} (X Count Type Dest Tag Comm) => STANDARD;
        [Ssend] {Blocking Send} (X Count Type Dest Tag Comm) => SYNCHRONOUS;
        [Recv:hot] {Blocking Receive} (X X X Source RecvTag Comm Status) => STANDARD;
        [Isend:hot Irsend] {Nonblocking Send} (X Count Type Dest Tag Comm Request) => STANDARD;
        [Ibsend] {Nonblocking BufferedSend} (X Count Type Dest Tag Comm Request) => STANDARD;
        [Issend] {Nonblocking Send} (X Count Type Dest Tag Comm Request) => SYNCHRONOUS;
        [Irecv:hot] {Nonblocking Receive} (X X X Source RecvTag Comm Request) => STANDARD;
        [Sendrecv:hot] {Blocking SendReceive} (X Count Type Dest Tag X X X Source RecvTag Comm Status) => STANDARD;
        [Sendrecv_replace] {Blocking SendReceive} (X Count Type Dest Tag Source RecvTag Comm Status) => STANDARD;
        [Isendrecv] {Nonblocking SendReceive}
            (X Count Type Dest Tag X RecvCount RecvType Source RecvTag Comm Request) => STANDARD;
        [Isendrecv_replace] {Nonblocking SendReceive} (X Count Type Dest Tag Source RecvTag Comm Request) => STANDARD;
        [Send_init Rsend_init] {Persistent Send} (X Count Type Dest Tag Comm Request) => STANDARD_LATER;
        [Bsend_init] {Persistent BufferedSend} (X Count Type Dest Tag Comm Request) => STANDARD_LATER;
        [Ssend_init] {Persistent Send} (X Count Type Dest Tag Comm Request) => SYNCHRONOUS_LATER;
        [Recv_init] {Persistent Receive} (X X X Source RecvTag Comm Request) => STANDARD_LATER;
        [Mrecv] {Blocking ReceiveProbed} (X X X Message Status) => ReceiveProbed;
        [Imrecv] {Nonblocking ReceiveProbed} (X X X Message Request) => ReceiveProbed;
        [Buffer_detach] {Blocking Other} (X X) => Time;

        [Win_create] {Blocking OneSided} (X X X X Comm Object) => Duplicate;
        [Win_allocate Win_allocate_shared] {Blocking OneSided} (X X X Comm X Object) => Duplicate;
        [Put] {Blocking OneSided} (X Count Type Dest X X X Win) => OneSided(Access::Write);
        [Rput] {Nonblocking OneSided} (X Count Type Dest X X X Win X) => OneSided(Access::Write);
        [Accumulate] {Blocking OneSided} (X Count Type Dest X X X X Win) => OneSided(Access::Write);
        [Raccumulate] {Nonblocking OneSided} (X Count Type Dest X X X X Win X) => OneSided(Access::Write);
        [Get] {Blocking OneSided} (X Count Type Dest X X X Win) => OneSided(Access::Read);
        [Rget] {Nonblocking OneSided} (X Count Type Dest X X X Win X) => OneSided(Access::Read);
        [Get_accumulate] {Blocking OneSided}
            (X Count Type X RecvCount RecvType Dest X X X Op Win) => OneSided(Access::Both);
        [Rget_accumulate] {Nonblocking OneSided}
            (X Count Type X RecvCount RecvType Dest X X X Op Win X) => OneSided(Access::Both);

        // Only the collective forms name their `File`.
        [File_read File_read_shared] {Blocking File} (X X Count Type Status) => FileAccess(Access::Read);
        [File_read_at] {Blocking File} (X X X Count Type Status) => FileAccess(Access::Read);
        [File_read_all File_read_ordered] {Blocking File} (File X Count Type Status) => FileAccess(Access::Read);
        [File_read_at_all] {Blocking File} (File X X Count Type Status) => FileAccess(Access::Read);
        [File_read_all_begin File_read_ordered_begin] {Blocking File} (File X Count Type) => FileAccess(Access::Read);
        [File_read_at_all_begin] {Blocking File} (File X X Count Type) => FileAccess(Access::Read);
        [File_iread File_iread_shared File_iread_all] {Nonblocking File} (X X Count Type X) => FileAccess(Access::Read);
        [File_iread_at File_iread_at_all] {Nonblocking File} (X X X Count Type X) => FileAccess(Access::Read);
        [File_write File_write_shared] {Blocking File} (X X Count Type Status) => FileAccess(Access::Write);
        [File_write_at] {Blocking File} (X X X Count Type Status) => FileAccess(Access::Write);
        [File_write_all File_write_ordered] {Blocking File} (File X Count Type Status) => FileAccess(Access::Write);
        [File_write_at_all] {Blocking File} (File X X Count Type Status) => FileAccess(Access::Write);
        [File_write_all_begin File_write_ordered_begin] {Blocking File}
            (File X Count Type) => FileAccess(Access::Write);
        [File_write_at_all_begin] {Blocking File} (File X X Count Type) => FileAccess(Access::Write);
        [File_iwrite File_iwrite_shared File_iwrite_all] {Nonblocking File}
            (X X Count Type X) => FileAccess(Access::Write);
        [File_iwrite_at File_iwrite_at_all] {Nonblocking File} (X X X Count Type X) => FileAccess(Access::Write);
    }

    collective {
        Bcast:hot Ibcast Bcast_init {Bcast} (X Count Type Root Comm) => FromRoot;
        Scatter Iscatter Scatter_init {Scatter} (X Count Type X RecvCount RecvType Root Comm) => FromRoot;
        Scatterv Iscatterv Scatterv_init {Scatterv} (X Counts X Type X RecvCount RecvType Root Comm) => FromRoot;
        Reduce:hot Ireduce Reduce_init {Reduce} (X X Count Type X Root Comm) => ToRoot;
        Gather Igather Gather_init {Gather} (X Count Type X RecvCount RecvType Root Comm) => ToRoot;
        Gatherv Igatherv Gatherv_init {Gatherv} (X Count Type X RecvCounts X RecvType Root Comm) => ToRoot;
        Allreduce:hot Iallreduce Allreduce_init {Allreduce} (X X Count Type X Comm) => SameToAll;
        Allgather Iallgather Allgather_init {Allgather} (SendBuf Count Type X RecvCount RecvType Comm) => SameToAll;
        Allgatherv Iallgatherv Allgatherv_init {Allgatherv}
            (SendBuf Count Type X RecvCounts X RecvType Comm) => SameToAll;
        Alltoall Ialltoall Alltoall_init {Alltoall} (SendBuf Count Type X RecvCount RecvType Comm) => OwnToEach;
        Alltoallv Ialltoallv Alltoallv_init {Alltoallv}
            (SendBuf Counts X Type X RecvCounts X RecvType Comm) => OwnToEach;
        Alltoallw Ialltoallw Alltoallw_init {Alltoallw}
            (SendBuf Counts X Types X RecvCounts X RecvTypes Comm) => OwnToEach;
        Reduce_scatter Ireduce_scatter Reduce_scatter_init {ReduceScatter} (X X Counts Type X Comm) => ReduceScatter;
        Reduce_scatter_block Ireduce_scatter_block Reduce_scatter_block_init {ReduceScatterBlock}
            (X X Count Type X Comm) => ReduceScatter;
        Scan Iscan Scan_init {Scan} (X X Count Type X Comm) => Prefix;
        Exscan Iexscan Exscan_init {Exscan} (X X Count Type X Comm) => Prefix;
        Neighbor_allgather Ineighbor_allgather Neighbor_allgather_init {Neighbours}
            (X Count Type X RecvCount RecvType Comm) => Neighbours;
        Neighbor_allgatherv Ineighbor_allgatherv Neighbor_allgatherv_init {Neighbours}
            (X Count Type X RecvCounts X RecvType Comm) => Neighbours;
        Neighbor_alltoall Ineighbor_alltoall Neighbor_alltoall_init {Neighbours}
            (X Count Type X RecvCount RecvType Comm) => Neighbours;
        Neighbor_alltoallv Ineighbor_alltoallv Neighbor_alltoallv_init {Neighbours}
            (X Counts X Type X RecvCounts X RecvType Comm) => Neighbours;
        Neighbor_alltoallw Ineighbor_alltoallw Neighbor_alltoallw_init {Neighbours}
            (X Counts X Types X RecvCounts X RecvTypes Comm) => Neighbours;
    }
}
