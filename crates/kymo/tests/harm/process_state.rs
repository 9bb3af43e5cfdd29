//! Descriptors, children, clocks and credentials are the program's alone.

use crate::support::{Run, Scratch, is_root, with_each_sampler};

const FLAGS: &[&str] = &["-O2", "-g", "-pthread"];
const HOOKS: &[&str] = &["-O2", "-g", "-finstrument-functions"];

#[test]
fn the_program_never_sees_a_descriptor_of_kymos() {
    with_each_sampler("10000", |scratch, options| {
        let profile = scratch.assert_unharmed(options, &[&scratch.compile("gcc", "harm/descriptors.c", FLAGS)]);
        assert!(profile.total_s("work") > 0.0 && profile.table("processes").sum("dropped_events") == 0.0);
    });
}

#[test]
fn kymos_threads_run_where_they_cannot_leave_the_programs_descriptors() {
    let scratch = Scratch::new();
    let refuse = scratch.compile("gcc", "refuse.c", &[]);
    let program = scratch.compile("gcc", "harm/descriptors.c", FLAGS);
    let sandbox = [&refuse, "close_range", &refuse, "unshare"];
    let run = scratch.kymo_run_under(&sandbox, &["-q", "--period", "10ms"], &[&program]).finish();
    run.assert_ends_as(&scratch.command(&program).succeed());
    let counters = scratch.profile().table("counters");
    assert!(!counters.with("name", "process.rss").rows.is_empty(), "{counters}");
}

#[test]
fn the_child_of_a_bare_fork_writes_nothing_into_its_parents_record() {
    for how in ["system_call", "clone"] {
        let scratch = Scratch::new();
        let program = scratch.compile("gcc", "harm/bare_fork.c", HOOKS);
        let regions = scratch.assert_unharmed(&[], &[&program, how]).table("regions");
        regions.assert_calls(&[("in_both", 1000), ("in_child_only", 0)]);
        assert_eq!(regions.warnings, "");
    }
}

#[test]
fn a_child_that_shares_its_parents_memory_is_counted_with_it() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "harm/bare_fork.c", HOOKS);
    let regions = scratch.assert_unharmed(&[], &[&program, "shared"]).table("regions");
    regions.assert_calls(&[("in_both", 101_000), ("in_child_only", 100_000)]);
}

#[test]
fn a_wrapper_of_clock_gettime_is_never_called_by_kymo() {
    with_each_sampler("10000", |scratch, options| {
        let program = scratch.compile("gcc", "harm/wrapped_clock.c", &["-O2", "-g", "-rdynamic"]);
        let profile = scratch.assert_unharmed(options, &[&program]);
        assert!(profile.total_s("work") > 0.0 && profile.table("processes").only().number("wall_s") < 180.0);
    });
}

#[test]
fn no_thread_keeps_privileges_that_the_program_gave_up_and_recording_goes_on() {
    for scenario in ["effective", "for_good"] {
        let scratch = Scratch::new();
        let program = scratch.compile("gcc", "harm/drops_privileges.c", FLAGS);
        let as_root: &[&str] = if is_root() { &[] } else { &["unshare", "--map-auto", "--map-root-user"] };
        scratch.kymo_run_under(as_root, &["-q", "--rate", "10000"], &[&program, scenario]).succeed();
        let processes = scratch.profile().table("processes");
        assert!(processes.sum("samples") > 0.0 && processes.sum("dropped_events") == 0.0, "{processes}");
        assert_eq!(processes.only().text("status"), "exited");
    }
}
