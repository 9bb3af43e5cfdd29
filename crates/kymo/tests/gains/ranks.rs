//! Gains and findings that rest on what real MPI libraries do.

use super::{assert_gains, faults, only_fault, whatif};
use crate::support::{EXPERIMENT, KYMO, Mpi, Profile, Run, Scratch, assert_near};

fn record<'a>(scratch: &'a Scratch, mpi: Mpi, scenario: &str) -> Profile<'a> {
    let program = scratch.compile(mpi.c_compiler(), "gains/ranks.c", &["-O2", "-g"]);
    mpi.mpirun(scratch, 2).args([KYMO, "run", "-q", "-o", EXPERIMENT, &program, scenario]).succeed();
    scratch.profile()
}

#[test]
fn timed_a_stalled_message_is_a_wait_for_the_rank_that_computes() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let profile = record(&scratch, mpi, "stalled");
        only_fault(&profile, "no_progress", "interior", Some(0.45));
        let waits = profile.table("waits");
        assert_near(
            waits.with("kind", "no_progress").with("rank", 1).with("cause_rank", 0).sum("wait_s"),
            0.45,
            0.2,
            &waits,
        );
        assert_gains(&scratch, &["--without", "interior", "--on", "0"], 0.45);
    }
}

#[test]
fn timed_large_messages_are_transfer_and_go_with_the_function_that_sends_them() {
    let scratch = Scratch::new();
    let profile = record(&scratch, Mpi::Mpich, "large");
    let calls = profile.table("mpi").with("call", "MPI_Sendrecv");
    let moving_s = calls.sum("time_s") / 2.0;
    only_fault(&profile, "transfer", "swap", Some(moving_s));
    for change in [&["--ideal-network"][..], &["--without", "exchange"], &["--without", "mpi_sendrecv"]] {
        assert_gains(&scratch, change, moving_s);
    }
    assert_gains(&scratch, &["--latency", "5ms"], -0.3);
}

#[test]
fn timed_tiny_collectives_are_a_finding_though_most_are_only_counted() {
    let scratch = Scratch::new();
    let text = only_fault(&record(&scratch, Mpi::Mpich, "tiny_collectives"), "tiny_messages", "tiny_collectives", None);
    assert!(text.starts_with("1000000 tiny collective calls, of 8 bytes") && text.contains("one array"), "{text}");
    assert!(whatif(&scratch, &["--ideal-network"]).warnings.contains("keep in step with the busiest"));
}

#[test]
fn timed_sleep_between_polls_is_waiting_that_a_faster_partner_ends() {
    let scratch = Scratch::new();
    let profile = record(&scratch, Mpi::Mpich, "sleepy_master");
    assert_gains(&scratch, &["--faster", "interior=3"], 0.3);
    assert!(faults(&profile).with("kind", "blocked").rows.is_empty(), "{}", faults(&profile));
}

#[test]
fn timed_a_surplus_in_many_functions_is_that_of_their_caller() {
    let scratch = Scratch::new();
    let text = only_fault(&record(&scratch, Mpi::OpenMpi, "larger_part"), "straggler", "advance", Some(0.29));
    assert!(text.contains("in many functions, most of them below advance (ranks.c:"), "{text}");
}
