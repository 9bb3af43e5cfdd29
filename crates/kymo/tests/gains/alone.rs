//! Gains and findings in programs of one thread, and what `whatif` refuses.

use super::{assert_gains, only_fault, whatif};
use crate::support::{EXPERIMENT, Profile, Run, Scratch, assert_near};

fn record<'a>(scratch: &'a Scratch, scenario: &str) -> Profile<'a> {
    let program = scratch.compile("gcc", "gains/alone.c", &["-O2", "-g"]);
    scratch.record(&[], &[&program, scenario])
}

#[test]
fn timed_a_function_goes_with_what_it_calls_and_with_its_sleep() {
    let scratch = Scratch::new();
    let profile = record(&scratch, "sleeps");
    let text = only_fault(&profile, "blocked", "await_input", Some(0.4));
    assert!(text.contains("in nanosleep from await_input"), "{text}");
    assert_gains(&scratch, &["--without", "await_input"], 0.4);
    assert_gains(&scratch, &["--faster", " COMPUTE = 4x"], 0.15);
    assert_gains(&scratch, &["--faster", "step=2", "--without", "compute"], 0.4);
    assert_eq!(whatif(&scratch, &[]).texts("function")[..2], ["await_input", "compute"]);

    let (unchanged, process) = (whatif(&scratch, &["--faster", "step=1"]), profile.table("processes"));
    assert_eq!(unchanged.sum("gain_s"), 0.0);
    assert_near(unchanged.sum("measured_s"), process.sum("wall_s"), 1e-6, &unchanged);
    assert_near(unchanged.sum("predicted_s"), process.sum("wall_s") - process.sum("overhead_s"), 0.005, &unchanged);
}

#[test]
fn timed_page_faults_and_system_calls_each_get_their_own_advice() {
    for (scenario, function, words) in
        [("faults", "touch", "reuse it"), ("calls", "write_bytes", "call pwrite less often")]
    {
        let text = only_fault(&record(&Scratch::new(), scenario), "system_time", function, Some(0.37));
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn timed_a_parent_gains_what_the_children_that_it_awaits_do() {
    let scratch = Scratch::new();
    record(&scratch, "children");
    assert_gains(&scratch, &["--faster", "compute=2"], 0.15);
    assert_gains(&scratch, &["--without", "await_input"], 0.04);
}

#[test]
fn a_killed_run_gets_a_prediction_with_its_limit() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "gains/alone.c", &["-O2", "-g"]);
    scratch.kymo_run(&["-q"], &[&program, "killed"]).finish();
    let table = whatif(&scratch, &["--without", "compute"]);
    assert!(table.sum("gain_s") > 0.0 && table.warnings.contains("did not reach its end"), "{table}");
}

#[test]
fn a_change_that_makes_no_sense_gets_one_clear_error() {
    let scratch = Scratch::new();
    record(&scratch, "sleeps");
    for (changes, words) in [
        (&["--without", "compte"][..], "the nearest are compute,"),
        (&["--faster", "compute=0"], "must be above 0"),
        (&["--faster", "compute=-2"], "must be above 0"),
        (&["--faster", "compute"], "such as solve=2"),
        (&["--faster", "compute=2", "--without", "Compute"], "two changes of speed"),
        (&["--latency", "-1ms"], "a time of 0 or more"),
        (&["--on", "0"], "give one of those"),
        (&["--on", "0", "--without", "compute"], "has no ranks; leave out --on"),
        (&["--rank", "0"], "name them with --on"),
    ] {
        let refused = scratch.kymo().args(["whatif", EXPERIMENT]).args(changes).finish();
        let is_one_line = refused.stdout.is_empty() && refused.stderr.lines().count() == 1;
        assert!(refused.status.code() == Some(2) && is_one_line && refused.stderr.contains(words), "{refused}");
    }
    assert!(whatif(&scratch, &["--ideal-network"]).warnings.contains("No MPI was recorded"));

    scratch.kymo_run(&["-q", "--force", "--rate", "0"], &["true"]).succeed();
    let refused = scratch.kymo().args(["whatif", EXPERIMENT]).finish();
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("no function has samples"), "{refused}");
}
