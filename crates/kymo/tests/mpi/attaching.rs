//! Reaching MPI from every language and way of linking, and living through every way of ending.

use std::collections::BTreeSet;

use crate::support::{EXPERIMENT, Finished, KYMO, Mpi, MpiRecord, Run, Scratch, program_source};
use kymo_format::fact::Notice;
use kymo_format::mpi::{Envelope, Event};

fn run(scratch: &Scratch, mpi: Mpi, program: &[&str]) -> (Finished, MpiRecord) {
    let finished = mpi.mpirun(scratch, 2).args([KYMO, "run", "-q", "-o", EXPERIMENT, "--"]).args(program).finish();
    (finished, MpiRecord::read(&scratch.join(EXPERIMENT)))
}

#[track_caller]
fn record(scratch: &Scratch, mpi: Mpi, program: &[&str]) -> MpiRecord {
    let (finished, record) = run(scratch, mpi, program);
    assert!(finished.status.success(), "{mpi:?}: {finished}");
    record
}

#[test]
fn each_fortran_call_counts_once_at_the_programs_own_site_with_mpif_h_and_use_mpi() {
    assert_fortran_calls_count_once(1);
    assert_fortran_calls_count_once(2);
}

/// Apart, since Intel MPI has no such module for gfortran.
#[test]
fn each_fortran_call_counts_once_at_the_programs_own_site_with_use_mpi_f08() {
    assert_fortran_calls_count_once(3);
}

fn assert_fortran_calls_count_once(binding: u32) {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let flags = ["-O1", "-w", "-fallow-argument-mismatch", &format!("-DBINDING={binding}")];
        let record = record(&scratch, mpi, &[&scratch.compile(&mpi.compiler("mpif90"), "mpi/bindings.F90", &flags)]);
        for (rank, first) in record.0.iter().zip(["Send", "Recv"]) {
            let expected = format!("Init Comm_split {first} Irecv Isend Waitall Allreduce Allgatherv Barrier Finalize");
            assert_eq!(rank.calls(), expected, "{mpi:?} {binding}");
            assert_eq!(rank.calling_modules(), BTreeSet::from(["bindings"]), "{mpi:?} {binding}");
        }
        assert_eq!(record.matched(), (vec![(0, 1, 8), (0, 1, 12), (1, 0, 8)], 0));
        assert_eq!(["MPI_Allreduce", "MPI_Allgatherv"].map(|call| record.moved_by(call)), ["0>1:4 1>0:4"; 2]);
    }
}

#[test]
fn mpi4py_is_recorded() {
    let record = record(&Scratch::new(), Mpi::OpenMpi, &["/usr/bin/python3", &program_source("mpi/ring.py")]);
    let (matched, unmatched) = record.matched();
    assert_eq!((matched.len(), matched.iter().filter(|message| message.2 == 100).count(), unmatched), (4, 2, 0));
}

#[test]
fn plugins_opened_locally_each_reach_their_own_mpi() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let shared = ["-shared", "-fPIC", "-w"];
        let stubs = scratch.compile_as("libstubs.so", "gcc", "mpi/serial_stubs.c", &shared);
        let serial = scratch.compile_as(
            "serial.so",
            "gcc",
            "mpi/serial.c",
            &[&shared[..], &["-Wl,--no-as-needed", &stubs]].concat(),
        );
        let parallel = scratch.compile_as("messages.so", mpi.c_compiler(), "mpi/messages.c", &shared);
        let host = scratch.compile("gcc", "mpi/plugin_host.c", &[]);
        let record = record(&scratch, mpi, &[&host, &serial, &parallel, "--", "forms"]);
        assert_eq!(record.matched().0.len(), 17, "{mpi:?}");
    }
}

#[test]
fn serial_stubs_get_every_argument_and_are_timed_with_a_notice() {
    let scratch = Scratch::new();
    let stubs = scratch.compile_as("libstubs.so", "gcc", "mpi/serial_stubs.c", &["-shared", "-fPIC"]);
    scratch.assert_unharmed(&[], &[&scratch.compile("gcc", "mpi/serial.c", &["-Wl,--no-as-needed", &stubs])]);
    let record = &MpiRecord::read(&scratch.join(EXPERIMENT)).0[0];
    assert_eq!((record.calls().as_str(), record.rank), ("Init Sendrecv Finalize", None));
    assert!(record.notices.contains(&Notice::MPI_UNKNOWN_ABI));
}

#[test]
fn a_program_that_probes_for_an_absent_mpi_finds_none() {
    let scratch = Scratch::new();
    let finished = scratch.assert_ends_as_unprofiled(&["-q"], &[&scratch.compile("gcc", "mpi/serial.c", &[])]);
    assert_eq!(finished.stdout, "MPI_Initialized is absent\nno MPI\n");
    assert!(finished.stderr.is_empty(), "{finished}");
}

#[test]
fn another_tool_keeps_working_in_the_program_or_in_a_library() {
    for (mpi, is_library) in Mpi::ALL.into_iter().flat_map(|mpi| [(mpi, false), (mpi, true)]) {
        let scratch = Scratch::new();
        let tool = match is_library {
            true => scratch.compile_as("libtool.so", mpi.c_compiler(), "mpi/tool.c", &["-shared", "-fPIC"]),
            false => program_source("mpi/tool.c"),
        };
        // Without PIE the program holds its own copy of Open MPI's world.
        let program = scratch.compile(mpi.c_compiler(), "mpi/messages.c", &[&tool, "-w", "-fno-pie", "-no-pie"]);
        let (finished, record) = run(&scratch, mpi, &[&program, "probes"]);
        assert_eq!(finished.stdout, "the tool saw 4 sends\n", "{mpi:?}: {finished}");
        assert_eq!(record.0[0].calls(), "Init_thread Send Send Send Send Finalize");
        assert_eq!(record.matched().0.len(), 4);
    }
}

#[test]
fn every_ending_keeps_its_messages_and_opens() {
    assert_endings_keep_their_messages(&["abort", "killed", "unfinalized", "fork", "exception"]);
}

/// Apart, since MPICH 5 then kills the other ranks as soon as the first has ended, also without kymo.
#[test]
fn finalizing_in_a_static_destructor_keeps_the_messages() {
    assert_endings_keep_their_messages(&["destructor"]);
}

fn assert_endings_keep_their_messages(endings: &[&str]) {
    for mpi in Mpi::ALL {
        let built = Scratch::new();
        let program = built.compile(&mpi.compiler("mpicxx"), "mpi/endings.cpp", &["-O2"]);
        for &ending in endings {
            let scratch = Scratch::new();
            let (finished, record) = run(&scratch, mpi, &[&program, ending]);
            assert_eq!(record.matched(), (vec![(0, 1, 1), (1, 0, 1)], 0), "{mpi:?} {ending}: {finished}");
            assert!(scratch.profile().report(&[]).status.success());
            let (first, is_clean) = (&record.0[0], ["destructor", "fork", "exception"].contains(&ending));
            assert_eq!(first.has_finalized, is_clean);
            match ending {
                "abort" => assert!(finished.status.code() == Some(3) && first.calls().ends_with("Abort"), "{finished}"),
                "killed" => {
                    let awaited =
                        Event::Awaits { envelope: Envelope { communicator: 1, peer: 1, tag: 42 }, is_send: false };
                    assert_eq!(first.events.last().map(|(_, event)| *event), Some(awaited));
                }
                _ => assert!(!is_clean || finished.status.success(), "{finished}"),
            }
        }
    }
}
