//! The class of an MPI function, from its name. A recording stores the class, so no reader needs this.

use super::class::{Class, Form, Operation};

impl Class {
    /// Knows the functions that version 1 of the format could name, which are enough for synthetic jobs too.
    pub fn of_function(call: &str) -> Self {
        use {Form::*, Operation::*};
        let call = call.strip_prefix("MPI_").unwrap_or_default().to_ascii_lowercase();
        let call = call.strip_suffix("_c").unwrap_or(&call);
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| call.starts_with(prefix));
        let (form, operation) = match call {
            "init" | "init_thread" => (Blocking, Init),
            "finalize" => (Blocking, Finalize),
            "start" | "startall" | "cancel" | "request_free" | "pcontrol" => (Blocking, Local),
            "pready" | "pready_list" | "pready_range" => (Blocking, Local),
            "wait" | "waitall" => (Blocking, Complete),
            "waitany" | "waitsome" => (Blocking, CompleteAny),
            "test" | "testall" | "request_get_status" | "parrived" => (Poll, Complete),
            "testany" | "testsome" => (Poll, CompleteAny),
            "iprobe" | "improbe" => (Poll, Probe),
            "comm_idup" | "comm_idup_with_info" => (Nonblocking, Communicator),
            _ if starts_with_any(&["comm_", "cart_", "graph_", "dist_graph_", "intercomm_"]) => {
                (Blocking, Communicator)
            }
            "win_test" => (Poll, OneSided),
            "rput" | "rget" | "raccumulate" | "rget_accumulate" => (Nonblocking, OneSided),
            "put" | "get" | "accumulate" | "get_accumulate" | "fetch_and_op" | "compare_and_swap" => {
                (Blocking, OneSided)
            }
            _ if call.starts_with("win_") => (Blocking, OneSided),
            _ if call.starts_with("file_i") => (Nonblocking, File),
            _ if call.starts_with("file_") => (Blocking, File),
            _ => match (call.strip_suffix("_init"), call.strip_prefix('i')) {
                (Some(blocking), _) => (Persistent, of_blocking_form(blocking)),
                (_, Some(blocking)) => (Nonblocking, of_blocking_form(blocking)),
                _ => (Blocking, of_blocking_form(call)),
            },
        };
        Self { form, operation }
    }
}

fn of_blocking_form(call: &str) -> Operation {
    use Operation::*;
    match call {
        "send" | "ssend" | "rsend" | "psend" => Send,
        "bsend" => BufferedSend,
        "recv" | "precv" => Receive,
        "sendrecv" | "sendrecv_replace" => SendReceive,
        "probe" | "mprobe" => Probe,
        "mrecv" => ReceiveProbed,
        "barrier" => Barrier,
        "bcast" => Bcast,
        "gather" => Gather,
        "gatherv" => Gatherv,
        "scatter" => Scatter,
        "scatterv" => Scatterv,
        "allgather" => Allgather,
        "allgatherv" => Allgatherv,
        "alltoall" => Alltoall,
        "alltoallv" => Alltoallv,
        "alltoallw" => Alltoallw,
        "allreduce" => Allreduce,
        "reduce" => Reduce,
        "reduce_scatter" => ReduceScatter,
        "reduce_scatter_block" => ReduceScatterBlock,
        "scan" => Scan,
        "exscan" => Exscan,
        _ if call.starts_with("neighbor_") => Neighbours,
        _ => Other,
    }
}
