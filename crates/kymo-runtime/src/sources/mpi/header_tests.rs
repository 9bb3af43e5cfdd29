//! The constants, layouts and signatures, against every family's real headers and libraries.

use std::collections::HashMap;
use std::process::Command;

use kymo_format::mpi::Class;
use kymo_mpi_abi::{self as abi, Abi, Handles, Status};

use super::function::Role::{self, *};
use super::table;

/// `scripts/install-stacks mpich5-abi` makes it.
const STANDARD_COMPILER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.stacks/mpich5-abi/commands/mpicc");
const FAMILIES: [(&str, &Abi); 3] =
    [("mpicc.openmpi", &abi::OPEN_MPI), ("mpicc.mpich", &abi::MPICH), (STANDARD_COMPILER, &abi::STANDARD)];
const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/mpi_abi.c");

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs it"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn constants_and_statuses_are_the_libraries_own() {
    assert_constants_and_statuses(&FAMILIES[..2]);
}

/// Apart, since its library is installed only for the machine's own architecture.
#[test]
fn so_are_the_standard_abis() {
    assert_constants_and_statuses(&FAMILIES[2..]);
}

fn assert_constants_and_statuses(families: &[(&str, &Abi)]) {
    for &(compiler, abi) in families {
        let directory = tempfile::tempdir().unwrap();
        let program = directory.path().join("abi");
        output(Command::new(compiler).args([PROGRAM, "-o"]).arg(&program));
        let alone = [("OMPI_MCA_ess_singleton_isolated", "1"), ("OMPI_MCA_btl", "self"), ("UCX_TLS", "self")];
        let printed = output(Command::new(program).envs(alone).env("TMPDIR", directory.path()));
        let values: HashMap<_, i64> =
            printed.lines().map(|line| line.split_once(' ').unwrap()).map(|(k, v)| (k, v.parse().unwrap())).collect();
        let mut expected = vec![
            ("sizeof(MPI_Comm)", abi.handle_bytes as i64),
            ("sizeof(MPI_Request)", abi.handle_bytes as i64),
            ("sizeof(MPI_Datatype)", abi.handle_bytes as i64),
            ("sizeof(MPI_Message)", abi.handle_bytes as i64),
            ("sizeof(MPI_Win)", abi.handle_bytes as i64),
            ("sizeof(MPI_File)", 8),
            ("sizeof(MPI_Count)", 8),
            ("sizeof(MPI_Status)", abi.status_bytes as i64),
            ("MPI_ANY_SOURCE", abi.any_source.into()),
            ("MPI_ANY_TAG", abi.any_tag.into()),
            ("MPI_PROC_NULL", abi.proc_null.into()),
            ("MPI_THREAD_FUNNELED", abi.thread_funneled.into()),
            ("MPI_UNDEFINED", abi::UNDEFINED.into()),
            ("MPI_ROOT", abi.root.into()),
            ("MPI_IN_PLACE", abi.in_place as i64),
            ("MPI_STATUS_IGNORE", abi.status_ignore as i64),
            ("MPI_STATUSES_IGNORE", abi.status_ignore as i64),
            ("MPI_CART", abi.cartesian.into()),
            ("MPI_GRAPH", abi.graph.into()),
            ("MPI_ERR_TRUNCATE", abi.truncated.into()),
            ("MPI_ERR_IN_STATUS", abi.in_status.into()),
            ("MPI_ERR_PENDING", abi.pending.into()),
        ];
        if let Handles::Numbers(abi::Predefined {
            world,
            self_communicator,
            null_communicator,
            no_op,
            null_info,
            byte,
            ..
        }) = abi.handles
        {
            let names = ["MPI_COMM_WORLD", "MPI_COMM_SELF", "MPI_COMM_NULL", "MPI_NO_OP", "MPI_INFO_NULL", "MPI_BYTE"];
            expected.extend(
                names
                    .into_iter()
                    .zip([world, self_communicator, null_communicator, no_op, null_info, byte].map(|it| it as i64)),
            );
        }
        expected.into_iter().for_each(|(name, value)| assert_eq!(values.get(name), Some(&value), "{compiler} {name}"));

        let words = ["words[0]", "words[1]", "words[2]", "words[3]"].map(|name| *values.get(name).unwrap());
        let public = Status { source: 3, tag: 4, error: 5, ..Status::default() };
        let whole = Status { is_cancelled: true, bytes: 5_000_000_001, ..public };
        // SAFETY: the words hold a status.
        let status = unsafe { abi.read_status(words.as_ptr() as usize) };
        assert_eq!(status, if abi.has_opaque_status() { public } else { whole }, "{compiler}");
    }
}

#[test]
fn the_class_that_follows_from_a_name_is_the_one_that_is_stored() {
    for function in table::ALL {
        let name = function.symbol(false);
        assert_eq!(Class::of_function(name.to_str().unwrap()), function.class, "{name:?}");
    }
}

/// Whether a parameter's declaration suits a role.
fn suits(role: Role, is_large: bool, parameter: &str) -> bool {
    let count = if is_large { "MPI_Count" } else { "int" };
    let (kind, is_pointer, words): (_, _, &[_]) = match role {
        Comm => ("MPI_Comm", false, &[""]),
        Win => ("MPI_Win", false, &[""]),
        File => ("MPI_File", false, &[""]),
        Object => ("MPI_", true, &["comm", "win", "fh"]),
        Dest => ("int", false, &["dest", "target"]),
        Source => ("int", false, &["source", "src"]),
        Root => ("int", false, &["root"]),
        Tag | RecvTag => ("int", false, &["tag"]),
        SendBuf => ("void", true, &["sendbuf"]),
        Count => (count, false, &["count"]),
        Counts => (count, true, &["counts"]),
        Type => ("MPI_Datatype", false, &[""]),
        Types => ("MPI_Datatype", true, &["send"]),
        RecvCount => (count, false, &["recv", "result"]),
        RecvCounts => (count, true, &["recvcounts"]),
        RecvType => ("MPI_Datatype", false, &["recv", "result"]),
        RecvTypes => ("MPI_Datatype", true, &["recv"]),
        Op => ("MPI_Op", false, &[""]),
        Request => ("MPI_Request", true, &[""]),
        Length => ("int", false, &["count"]),
        Message => ("MPI_Message", true, &[""]),
        Role::Status => ("MPI_Status", true, &[""]),
        Flag => ("int", true, &["flag"]),
        Index => ("int", true, &["ind"]),
        Outcount => ("int", true, &["outcount"]),
        Indices => ("int", true, &["indices"]),
        Level => ("int", false, &["level"]),
        SpawnComm => ("MPI_Comm", false, &[""]),
        Role::Command => ("char", true, &["command"]),
        Argv => ("char", true, &["argv"]),
        // One in `MPI_Comm_spawn`, and an array in its multiple form.
        Info => return parameter.trim().trim_start_matches("const ").starts_with("MPI_Info"),
        X => return true,
    };
    let is_named = parameter.split([' ', '\n', '\t', '*']).filter(|word| !["", "const"].contains(word)).count() > 1;
    parameter.trim().trim_start_matches("const ").starts_with(kind)
        && parameter.contains(['*', '[']) == is_pointer
        && (!is_named || words.iter().any(|word| parameter.contains(word)))
}

#[test]
fn signatures_are_the_headers_own() {
    let roles = [
        Comm,
        Win,
        File,
        Object,
        Dest,
        Source,
        Root,
        Tag,
        RecvTag,
        SendBuf,
        Count,
        Counts,
        Type,
        Types,
        RecvCount,
        RecvCounts,
        RecvType,
        RecvTypes,
        Op,
        Request,
        Length,
        Message,
        Role::Status,
        Flag,
        Index,
        Outcount,
        Indices,
        Level,
        SpawnComm,
        Role::Command,
        Argv,
        Info,
    ];
    let headers = FAMILIES.map(|(compiler, _)| output(Command::new(compiler).args(["-E", "-P", PROGRAM])));
    for function in table::ALL {
        let name = function.symbol(true).to_str().unwrap();
        let declared = headers.iter().filter_map(|header| header.split_once(&format!(" {name}("))?.1.split_once(')'));
        let mut declarations = 0;
        for (list, _) in declared {
            let parameters: Vec<_> = list.split(',').filter(|it| !["void", "..."].contains(&it.trim())).collect();
            assert_eq!(parameters.len(), function.arity, "{name}({list})");
            for (role, parameter) in
                roles.iter().filter_map(|&role| Some((role, parameters.get(function.position(role))?)))
            {
                assert!(suits(role, function.is_large, parameter), "{name}: {parameter} is no {role:?}");
            }
            declarations += 1;
        }
        assert!(declarations > 0, "no header declares {name}");
    }
}
