//! Every wrapped function: its name after `MPI_`, its arguments' roles, and what is done around it.
//!
//! Local queries such as `MPI_Comm_rank`, `MPI_Initialized` and `MPI_Wtime` are left alone: they never wait, the
//! Fortran layers call them for their own ends, and they are what programs look for to learn whether MPI is there.

use kymo_format::mpi::Pattern;

use super::function::Role::*;
use super::function::{Entry, Function};
use super::intercept::{RECEIVE_ROLES, SEND_ROLES, intercept, intercept_blocking};
use super::kinds::Action::{self, *};
use super::kinds::{Access, Completion, Shape, Start};
use crate::os::resolve::Real;

macro_rules! entry {
    ($name:expr, $is_profiling:literal, $intercept:path) => {
        const _: () = {
            static ENTRY: Entry = Entry { function: &FUNCTION, is_profiling: $is_profiling, real: Real::new() };
            #[cfg_attr(kymo_preload, unsafe(export_name = $name))]
            #[unsafe(naked)]
            unsafe extern "C" fn wrapper() {
                jump_with_context!($intercept, ENTRY)
            }
        };
    };
}

macro_rules! function {
    ($name:ident $suffix:literal $roles:tt $action:expr) => {
        function!($name $suffix $roles $action, intercept)
    };
    ($name:ident $suffix:literal ($($role:ident)*) $action:expr, $intercept:path) => {
        function!($name $suffix [&[$($role),*]] $action, $intercept)
    };
    ($name:ident $suffix:literal [$roles:expr] $action:expr, $intercept:path) => {{
        static FUNCTION: Function =
            Function::new(concat!("PMPI_", stringify!($name), $suffix, "\0"), $action, $roles, !$suffix.is_empty());
        entry!(concat!("MPI_", stringify!($name), $suffix), false, $intercept);
        entry!(concat!("PMPI_", stringify!($name), $suffix), true, $intercept);
        &FUNCTION
    }};
}

/// A `large` function has a `_c` twin, and so has a `blocking` one, which has its own way in.
/// A collective has a nonblocking and a persistent form, each with its twin.
macro_rules! functions {
    (
        plain { $([$($plain:ident)+] $plain_roles:tt => $plain_action:expr;)* }
        large { $([$($large:ident)+] $large_roles:tt => $large_action:expr;)* }
        blocking { $($form:ident $way_in:path { $($quick:ident => $quick_action:expr;)* })* }
        collective { $($blocking:ident $nonblocking:ident $persistent:ident ($($role:ident)*) => $shape:ident;)* }
    ) => {
        #[allow(dead_code, reason = "the wrappers are exported from within; only tests read the list")]
        pub static ALL: &[&Function] = &[
            $($(function!($plain "" $plain_roles $plain_action),)+)*
            $($(function!($large "" $large_roles $large_action), function!($large "_c" $large_roles $large_action),)+)*
            $($(function!($quick "" [$form] $quick_action, $way_in), function!($quick "_c" [$form] $quick_action),)*)*
            $(
                function!($blocking "" ($($role)*) Collective(Shape::$shape, Start::Now)),
                function!($blocking "_c" ($($role)*) Collective(Shape::$shape, Start::Now)),
                function!($nonblocking "" ($($role)* Request) Collective(Shape::$shape, Start::Now)),
                function!($nonblocking "_c" ($($role)* Request) Collective(Shape::$shape, Start::Now)),
                function!($persistent "" ($($role)* X Request) Collective(Shape::$shape, Start::Later)),
                function!($persistent "_c" ($($role)* X Request) Collective(Shape::$shape, Start::Later)),
            )*
        ];
    };
}

const STANDARD: Action = Exchange { is_synchronous: false, start: Start::Now };
const SYNCHRONOUS: Action = Exchange { is_synchronous: true, start: Start::Now };
const TOGETHER: Action = Collective(Shape::Nothing(Pattern::Loose), Start::Now);
const BARRIER: Shape = Shape::Nothing(Pattern::AllToAll);

functions! {
    plain {
        [Init] (X X) => Init;
        [Init_thread] (X X X X) => Init;
        [Finalize] () => Finalize;
        [Abort] (X X) => Time;
        [Pcontrol] (Level) => Control;

        [Probe] (Source RecvTag Comm Status) => Probe;
        [Iprobe] (Source RecvTag Comm Flag Status) => Probe;
        [Mprobe] (Source RecvTag Comm Message Status) => Probe;
        [Improbe] (Source RecvTag Comm Flag Message Status) => Probe;
        [Start] (Request) => StartRequests;
        [Startall] (Length Request) => StartRequests;
        [Wait] (Request Status) => Complete(Completion::Wait);
        [Waitall] (Length Request Status) => Complete(Completion::Wait);
        [Waitany] (Length Request Index Status) => Complete(Completion::Wait);
        [Waitsome] (Length Request Outcount Indices Status) => Complete(Completion::Wait);
        [Test] (Request Flag Status) => Complete(Completion::Test);
        [Testall] (Length Request Flag Status) => Complete(Completion::Test);
        [Testany] (Length Request Index Flag Status) => Complete(Completion::Test);
        [Testsome] (Length Request Outcount Indices Status) => Complete(Completion::Test);
        [Request_get_status] (X Flag X) => Poll;
        [Cancel] (Request) => Cancel;
        [Request_free] (Request) => FreeRequest;
        [Pready] (X X) => Time;
        [Pready_list Pready_range] (X X X) => Time;
        [Parrived] (X X Flag) => Poll;
        [Psend_init Precv_init] (X X X X X X X X X) => Time;

        [Barrier] (Comm) => Collective(BARRIER, Start::Now);
        [Ibarrier] (Comm Request) => Collective(BARRIER, Start::Now);
        [Barrier_init] (Comm X Request) => Collective(BARRIER, Start::Later);

        [Comm_dup] (Comm Object) => Duplicate;
        [Comm_dup_with_info] (Comm X Object) => Duplicate;
        [Comm_idup] (Comm Object Request) => Duplicate;
        [Comm_idup_with_info] (Comm X Object Request) => Duplicate;
        [Comm_create Cart_sub Intercomm_merge] (Comm X Object) => Derive;
        [Comm_split] (Comm X X Object) => Derive;
        [Comm_split_type] (Comm X X X Object) => Derive;
        [Cart_create Graph_create] (Comm X X X X Object) => Derive;
        [Dist_graph_create] (Comm X X X X X X X Object) => Derive;
        [Dist_graph_create_adjacent] (Comm X X X X X X X X Object) => Derive;
        [Comm_create_group] (X X Tag Object) => Assemble;
        [Intercomm_create] (X X X X X Object) => Assemble;
        [Comm_create_from_group Comm_accept Comm_connect] (X X X X Object) => Assemble;
        [Intercomm_create_from_groups] (X X X X X X X Object) => Assemble;
        [Comm_spawn] (X X X X X X Object X) => Assemble;
        [Comm_spawn_multiple] (X X X X X X X Object X) => Assemble;
        [Comm_join] (X Object) => Assemble;
        [Comm_free Comm_disconnect Win_free] (Object) => Free;

        [Win_create_dynamic] (X Comm Object) => Duplicate;
        [Win_fence] (X Win) => TOGETHER;
        [Win_complete Win_wait Win_unlock_all Win_flush_all Win_flush_local_all Win_sync] (X) => Time;
        [Win_lock_all Win_unlock Win_flush Win_flush_local] (X X) => Time;
        [Win_post Win_start] (X X X) => Time;
        [Win_lock] (X X X X) => Time;
        [Win_test] (X Flag) => Poll;
        [Fetch_and_op] (X X Type Dest X Op Win) => OneSided(Access::Both);
        [Compare_and_swap] (X X X Type Dest X Win) => OneSided(Access::Both);

        [File_open] (Comm X X X Object) => OpenFile;
        [File_close] (Object) => CloseFile;
        [File_sync] (File) => TOGETHER;
        [File_set_size File_preallocate File_set_info File_set_atomicity] (File X) => TOGETHER;
        [File_seek_shared] (File X X) => TOGETHER;
        [File_set_view] (File X X X X X) => TOGETHER;
        [File_delete File_get_size File_get_position_shared] (X X) => Time;
        [File_seek File_read_all_end File_read_at_all_end File_read_ordered_end] (X X X) => Time;
        [File_write_all_end File_write_at_all_end File_write_ordered_end] (X X X) => Time;
    }

    large {
        [Isend Ibsend Irsend] (X Count Type Dest Tag Comm Request) => STANDARD;
        [Issend] (X Count Type Dest Tag Comm Request) => SYNCHRONOUS;
        [Irecv] (X X X Source RecvTag Comm Request) => STANDARD;
        [Sendrecv] (X Count Type Dest Tag X X X Source RecvTag Comm Status) => STANDARD;
        [Sendrecv_replace] (X Count Type Dest Tag Source RecvTag Comm Status) => STANDARD;
        [Isendrecv] (X Count Type Dest Tag X RecvCount RecvType Source RecvTag Comm Request) => STANDARD;
        [Isendrecv_replace] (X Count Type Dest Tag Source RecvTag Comm Request) => STANDARD;
        [Send_init Bsend_init Rsend_init] (X Count Type Dest Tag Comm Request)
            => Exchange { is_synchronous: false, start: Start::Later };
        [Ssend_init] (X Count Type Dest Tag Comm Request) => Exchange { is_synchronous: true, start: Start::Later };
        [Recv_init] (X X X Source RecvTag Comm Request) => Exchange { is_synchronous: false, start: Start::Later };
        [Mrecv] (X X X Message Status) => ReceiveProbed;
        [Imrecv] (X X X Message Request) => ReceiveProbed;
        [Buffer_detach] (X X) => Time;

        [Win_create] (X X X X Comm Object) => Duplicate;
        [Win_allocate Win_allocate_shared] (X X X Comm X Object) => Duplicate;
        [Put] (X Count Type Dest X X X Win) => OneSided(Access::Write);
        [Rput] (X Count Type Dest X X X Win X) => OneSided(Access::Write);
        [Accumulate] (X Count Type Dest X X X X Win) => OneSided(Access::Write);
        [Raccumulate] (X Count Type Dest X X X X Win X) => OneSided(Access::Write);
        [Get] (X Count Type Dest X X X Win) => OneSided(Access::Read);
        [Rget] (X Count Type Dest X X X Win X) => OneSided(Access::Read);
        [Get_accumulate] (X Count Type X RecvCount RecvType Dest X X X Op Win) => OneSided(Access::Both);
        [Rget_accumulate] (X Count Type X RecvCount RecvType Dest X X X Op Win X) => OneSided(Access::Both);

        // Only the collective forms name their `File`.
        [File_read File_read_shared] (X X Count Type Status) => FileAccess(Access::Read);
        [File_read_at] (X X X Count Type Status) => FileAccess(Access::Read);
        [File_read_all File_read_ordered] (File X Count Type Status) => FileAccess(Access::Read);
        [File_read_at_all] (File X X Count Type Status) => FileAccess(Access::Read);
        [File_read_all_begin File_read_ordered_begin] (File X Count Type) => FileAccess(Access::Read);
        [File_read_at_all_begin] (File X X Count Type) => FileAccess(Access::Read);
        [File_iread File_iread_shared File_iread_all] (X X Count Type X) => FileAccess(Access::Read);
        [File_iread_at File_iread_at_all] (X X X Count Type X) => FileAccess(Access::Read);
        [File_write File_write_shared] (X X Count Type Status) => FileAccess(Access::Write);
        [File_write_at] (X X X Count Type Status) => FileAccess(Access::Write);
        [File_write_all File_write_ordered] (File X Count Type Status) => FileAccess(Access::Write);
        [File_write_at_all] (File X X Count Type Status) => FileAccess(Access::Write);
        [File_write_all_begin File_write_ordered_begin] (File X Count Type) => FileAccess(Access::Write);
        [File_write_at_all_begin] (File X X Count Type) => FileAccess(Access::Write);
        [File_iwrite File_iwrite_shared File_iwrite_all] (X X Count Type X) => FileAccess(Access::Write);
        [File_iwrite_at File_iwrite_at_all] (X X X Count Type X) => FileAccess(Access::Write);
    }

    blocking {
        SEND_ROLES intercept_blocking::<true> {
            Send => STANDARD;
            Bsend => STANDARD;
            Rsend => STANDARD;
            Ssend => SYNCHRONOUS;
        }
        RECEIVE_ROLES intercept_blocking::<false> {
            Recv => STANDARD;
        }
    }

    collective {
        Bcast Ibcast Bcast_init (X Count Type Root Comm) => FromRoot;
        Scatter Iscatter Scatter_init (X Count Type X RecvCount RecvType Root Comm) => FromRoot;
        Scatterv Iscatterv Scatterv_init (X Counts X Type X RecvCount RecvType Root Comm) => FromRoot;
        Reduce Ireduce Reduce_init (X X Count Type X Root Comm) => ToRoot;
        Gather Igather Gather_init (X Count Type X RecvCount RecvType Root Comm) => ToRoot;
        Gatherv Igatherv Gatherv_init (X Count Type X RecvCounts X RecvType Root Comm) => ToRoot;
        Allreduce Iallreduce Allreduce_init (X X Count Type X Comm) => SameToAll;
        Allgather Iallgather Allgather_init (SendBuf Count Type X RecvCount RecvType Comm) => SameToAll;
        Allgatherv Iallgatherv Allgatherv_init (SendBuf Count Type X RecvCounts X RecvType Comm) => SameToAll;
        Alltoall Ialltoall Alltoall_init (SendBuf Count Type X RecvCount RecvType Comm) => OwnToEach;
        Alltoallv Ialltoallv Alltoallv_init (SendBuf Counts X Type X RecvCounts X RecvType Comm) => OwnToEach;
        Alltoallw Ialltoallw Alltoallw_init (SendBuf Counts X Types X RecvCounts X RecvTypes Comm) => OwnToEach;
        Reduce_scatter Ireduce_scatter Reduce_scatter_init (X X Counts Type X Comm) => ReduceScatter;
        Reduce_scatter_block Ireduce_scatter_block Reduce_scatter_block_init (X X Count Type X Comm) => ReduceScatter;
        Scan Iscan Scan_init (X X Count Type X Comm) => Prefix;
        Exscan Iexscan Exscan_init (X X Count Type X Comm) => Prefix;
        Neighbor_allgather Ineighbor_allgather Neighbor_allgather_init
            (X Count Type X RecvCount RecvType Comm) => Neighbours;
        Neighbor_allgatherv Ineighbor_allgatherv Neighbor_allgatherv_init
            (X Count Type X RecvCounts X RecvType Comm) => Neighbours;
        Neighbor_alltoall Ineighbor_alltoall Neighbor_alltoall_init
            (X Count Type X RecvCount RecvType Comm) => Neighbours;
        Neighbor_alltoallv Ineighbor_alltoallv Neighbor_alltoallv_init
            (X Counts X Type X RecvCounts X RecvType Comm) => Neighbours;
        Neighbor_alltoallw Ineighbor_alltoallw Neighbor_alltoallw_init
            (X Counts X Types X RecvCounts X RecvTypes Comm) => Neighbours;
    }
}
