//! Reading a site's class. The first release stored none, so this is the one place that takes it from a call's name.

use super::class::{Class, Form, Operation};
use crate::fact::Name;

impl Class {
    /// For a name of kind `MPI_SITE`.
    pub fn of_site(site: &Name) -> Self {
        match site.class {
            0 => of_first_release(str::from_utf8(site.text).unwrap_or_default()),
            number => Self::from_number(number),
        }
    }
}

/// Needs to know only the functions that the first release wrapped.
fn of_first_release(call: &str) -> Class {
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
        _ if starts_with_any(&["comm_", "cart_", "graph_", "dist_graph_", "intercomm_"]) => (Blocking, Communicator),
        "win_test" => (Poll, OneSided),
        "rput" | "rget" | "raccumulate" | "rget_accumulate" => (Nonblocking, OneSided),
        "put" | "get" | "accumulate" | "get_accumulate" | "fetch_and_op" | "compare_and_swap" => (Blocking, OneSided),
        _ if call.starts_with("win_") => (Blocking, OneSided),
        _ if call.starts_with("file_i") => (Nonblocking, File),
        _ if call.starts_with("file_") => (Blocking, File),
        _ => match (call.strip_suffix("_init"), call.strip_prefix('i')) {
            (Some(blocking), _) => (Persistent, of_blocking_form(blocking)),
            (_, Some(blocking)) => (Nonblocking, of_blocking_form(blocking)),
            _ => (Blocking, of_blocking_form(call)),
        },
    };
    Class { form, operation }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, class: u32) -> (Form, Operation) {
        let class = Class::of_site(&Name { text: text.as_bytes(), class, ..Name::default() });
        (class.form, class.operation)
    }

    #[test]
    fn a_stored_class_stands_whatever_the_name_says() {
        let stored = Class { form: Form::Persistent, operation: Operation::Scan }.number();
        assert_eq!(read("MPI_Barrier", stored), (Form::Persistent, Operation::Scan));
        assert_eq!(read("MPI_Barrier", Class::default().number()), (Form::Blocking, Operation::Other));
        assert_eq!(read("MPI_Barrier", u32::MAX), (Form::Blocking, Operation::Other));
        assert_eq!(read("MPI_Barrier", 0), (Form::Blocking, Operation::Barrier));
    }
}
