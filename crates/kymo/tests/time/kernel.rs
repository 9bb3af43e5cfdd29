//! Kernel time has the stack of the system call or the line that faulted, and sampling it interrupts nothing.

use kymo_format::fact::{Fact, Notice};
use kymo_format::read::{Experiment, Image};

use super::{FLAGS, line_of, record_unprivileged, told};
use crate::support::{Finished, Profile, Run, Scratch, assert_near};

/// Makes `uname` give a release from before CPU-time timers were safe.
const OLD_KERNEL: [&str; 2] = ["setarch", "--uname-2.6"];

#[track_caller]
fn assert_parts_are_placed(profile: &Profile, run: &Finished) {
    let (functions, lines) = (profile.table("functions"), profile.table("lines"));
    let total_s = |name| functions.with("function", name).sum("total_s");
    for part in ["compute", "page_faults"] {
        assert_near(total_s(part), told(run, part), 0.1, format!("{part} in {functions}"));
    }
    let calls_s = told(run, "long_calls") + told(run, "short_calls");
    assert_near(total_s("long_calls") + total_s("short_calls"), calls_s, 0.1, &functions);
    let faulting = lines.with("function", "touch").with("line", line_of("time/kernel.c", "/* faults */"));
    assert!(faulting.sum("system_s") > 0.4 * told(run, "page_faults"), "{lines}");
    assert!(functions.with("function", "compute").sum("system_s") < 0.03 * total_s("compute"), "{functions}");
}

fn has_stopped_sampling(profile: &Profile) -> bool {
    let mut has_stopped = false;
    for files in &Experiment::open(&profile.path).unwrap().launches[0].images {
        Image::open(files, |fact| has_stopped |= matches!(fact, Fact::Notice(it) if it.kind == Notice::KERNEL_UNSAFE));
    }
    has_stopped
}

#[test]
fn timed_planted_shares_of_kernel_time_come_out_for_any_user() {
    let scratch = Scratch::new();
    // At 250 ticks a second, a tenth of the smallest part is then three standard deviations.
    let program = [&scratch.compile("gcc", "time/kernel.c", FLAGS), "12"];
    let run = record_unprivileged(&scratch, &[], &program);
    assert_parts_are_placed(&scratch.profile(), &run);
    let run = scratch.kymo_run(&["--force", "--sampler", "timer"], &program).succeed();
    assert_parts_are_placed(&scratch.profile(), &run);
    assert!(run.stderr.contains("The kernel took"), "{run}");
}

/// At this rate only some ticks are sampled, and they are too few to tell the parts apart.
#[test]
fn timed_kernel_time_is_placed_at_a_low_rate_too() {
    let scratch = Scratch::new();
    let profile = scratch.record(&["--rate", "60"], &[&scratch.compile("gcc", "time/kernel.c", FLAGS), "6"]);
    let functions = profile.table_with("functions", &["--metric", "system"]);
    let total_s = |name| functions.with("function", name).sum("total_s");
    assert_near(total_s("main"), profile.table("processes").sum("system_s"), 0.3, &functions);
    assert!(total_s("compute") < 0.05 * total_s("main"), "{functions}");
}

#[test]
fn no_call_is_cut_short_by_a_sample_of_the_kernel() {
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&[], &[&scratch.compile("gcc", "time/never_retried.c", FLAGS), "polls"]);
    let functions = profile.table_with("functions", &["--metric", "system"]);
    assert!(functions.with("function", "polls").sum("total_s") > 0.1, "{functions}");
}

#[test]
fn a_program_with_an_io_uring_is_not_interrupted_and_has_its_kernel_time_in_one_row() {
    let scratch = Scratch::new();
    let program = [&scratch.compile("gcc", "time/never_retried.c", FLAGS), "ring"];
    let is_refused = scratch.command_line(&program).succeed().stdout.contains("refused");
    let profile = scratch.assert_unharmed(&[], &program);
    // Containers often forbid io_uring. The attempt still ends the sampling.
    let has_stopped = has_stopped_sampling(&profile);
    let functions = profile.table("functions");
    assert!(has_stopped && (is_refused || functions.with("function", "[system]").sum("self_s") > 0.1), "{functions}");
    assert_eq!(functions.warnings.contains("it uses io_uring"), !is_refused, "{functions}");
}

#[test]
fn a_ring_that_is_made_unseen_has_at_most_one_wait_cut_short() {
    let scratch = Scratch::new();
    let run =
        scratch.kymo_run(&["-q"], &[&scratch.compile("gcc", "time/never_retried.c", FLAGS), "unseen_ring"]).succeed();
    assert!(told(&run, "early") <= 1.0, "{run}");
    assert_eq!(has_stopped_sampling(&scratch.profile()), told(&run, "calls") > 0.0, "{run}");
}

#[test]
fn on_an_old_kernel_the_time_is_in_a_row_of_its_own_and_in_the_total() {
    let scratch = Scratch::new();
    let program = [&scratch.compile("gcc", "time/kernel.c", FLAGS), "0.8"];
    scratch.kymo_run_under(&OLD_KERNEL, &["-q"], &program).succeed();
    let (profile, functions) = (scratch.profile(), scratch.profile().table("functions"));
    let system = functions.filter(|row| row.number("system_s") > 0.0);
    assert_eq!(system.texts("function"), ["[system]"]);
    assert_near(system.sum("self_s"), profile.table("processes").sum("system_s"), 0.05, &functions);
    assert!(functions.warnings.contains("on a kernel this old"), "{functions}");
    assert!(profile.report(&["--tree"]).stdout.contains("[system]"));
}
