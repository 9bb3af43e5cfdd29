//! The program's handlers keep their stacks and masks, and its own signals arrive.

use std::os::unix::process::ExitStatusExt;

use crate::support::{Scratch, with_each_sampler};

/// Bound at once, since the loader's own work would not fit on the stack that one scenario fills.
const FLAGS: &[&str] = &["-O2", "-g", "-pthread", "-Wl,-z,now"];

#[track_caller]
fn assert_unharmed_and_sampled(scenarios: &[&str]) {
    with_each_sampler("10000", |scratch, options| {
        let program = scratch.compile("gcc", "harm/handlers.c", FLAGS);
        for scenario in scenarios {
            let profile = scratch.assert_unharmed(&[options, &["--force"]].concat(), &[&program, scenario]);
            let processes = profile.table("processes");
            assert!(profile.total_s("work") > 0.0, "{scenario}: {}", profile.table("functions"));
            assert!(!processes.warnings.contains("Sampling stopped"), "{scenario}: {processes}");
        }
    });
}

#[test]
fn a_handler_without_an_alternate_stack_has_all_of_the_interrupted_one() {
    assert_unharmed_and_sampled(&["large_frames", "coroutine"]);
}

#[test]
fn a_sample_never_touches_the_programs_alternate_stack() {
    assert_unharmed_and_sampled(&["full_alternate_stack", "freed_alternate_stack", "stack_overflow"]);
}

#[test]
fn a_stack_is_walked_through_a_handler_that_was_moved() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "harm/handlers.c", FLAGS);
    let stacks = scratch.record(&[], &[&program, "full_alternate_stack"]).table("stacks");
    let in_handler = stacks.filter(|row| row.text("stack").ends_with("use_stack;work"));
    assert!(in_handler.only().text("stack").starts_with("main;"), "{stacks}");
}

#[test]
fn the_programs_sigurg_arrives_however_it_sets_its_mask() {
    let scenarios = ["unblocked_directly", "handler_after_unblocking", "unblocked_by_jump", "suspended", "awaited"];
    assert_unharmed_and_sampled(&scenarios);
}

#[test]
fn no_sigurg_of_the_programs_is_taken_for_a_sample_or_lost_beside_one() {
    assert_unharmed_and_sampled(&["every_one_arrives", "from_descriptor"]);
}

#[test]
fn the_programs_own_sigbus_is_handled_held_and_inherited_as_it_asks() {
    assert_unharmed_and_sampled(&["own_bus_error", "chained_past_wrappers", "ignored_across_exec"]);
}

#[test]
fn a_signal_that_would_kill_the_program_still_does() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "harm/handlers.c", FLAGS);
    let fatal = [
        ("unhandled_bus_error", libc::SIGBUS),
        ("blocked_bus_error", libc::SIGBUS),
        ("sent_spare_signal", libc::SIGSTKFLT),
    ];
    for (scenario, signal) in fatal {
        let run = scratch.assert_ends_as_unprofiled(&["--force"], &["prlimit", "--core=0", &program, scenario]);
        assert_eq!(run.status.signal(), Some(signal), "{run}");
    }
}
