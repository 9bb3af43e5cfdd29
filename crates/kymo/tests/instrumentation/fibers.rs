//! Hooks follow a switch of stacks: a fiber is charged only while it runs.

use crate::support::{Scratch, Table};

const SWITCHES: [&str; 3] = ["-DBY_CONTEXT", "-DBY_JUMP", "-DBY_HAND"];
const HOOKS: &str = "-finstrument-functions";
const EXACT: [&str; 3] = ["--force", "--budget", "off"];
/// Two thirds of what the heavy fiber sleeps.
const MUCH_S: f64 = 0.1;

fn build(scratch: &Scratch, compiler: &str, flags: &[&str]) -> String {
    scratch.compile_as("libflang.so", "gcc", "fort_hooks/defaults.c", &["-shared", "-fPIC"]);
    // Fortified, `longjmp` refuses to leave its stack.
    let own = ["-g", "-pthread", "-U_FORTIFY_SOURCE", "-L.", "-lflang", "-Wl,-rpath,$ORIGIN"];
    scratch.compile_with_api(compiler, "instrumented/fibers.c", &[flags, &own].concat())
}

/// Shows `check` the `regions` table of a scenario, with each way to switch.
fn with_each_switch(compiler: &str, flags: &[&str], scenario: &str, check: impl Fn(&Table)) {
    for switch in SWITCHES {
        println!("{compiler} {flags:?} {switch} {scenario}");
        let scratch = Scratch::new();
        let program = build(&scratch, compiler, &[flags, &[switch]].concat());
        let regions = scratch.assert_unharmed(&EXACT, &[&program, scenario]).table("regions");
        assert!(!regions.warnings.contains("ignored") && !regions.warnings.contains("longjmp"), "{}", regions.warnings);
        check(&regions);
    }
}

/// `outer` has all of `inner`'s time, and nothing of the other fiber's.
#[track_caller]
fn assert_holds_only(regions: &Table, outer: &str, inner: &str) {
    let [outer_s, inner_s] = [outer, inner].map(|name| regions.named(name).number("total_s"));
    assert!((inner_s..inner_s + MUCH_S).contains(&outer_s), "{outer} and {inner} in {regions}");
}

#[track_caller]
fn assert_fibers_are_apart(regions: &Table, fibers: u64) {
    regions.assert_calls(&[("light_fiber", fibers), ("heavy_fiber", fibers), ("light_step", 5), ("yield", 10)]);
    regions.assert_lasted("heavy_step", "self_s", 0.15);
    assert_holds_only(regions, "light_fiber", "light_step");
    assert_holds_only(regions, "heavy_fiber", "heavy_step");
    assert!(regions.named("yield").number("total_s") < MUCH_S, "{regions}");
}

#[test]
fn a_fiber_is_not_charged_for_another_fibers_work() {
    for (compiler, level) in [("gcc", "-O2"), ("clang", "-O0")] {
        with_each_switch(compiler, &[level, HOOKS], "take_turns", |regions| {
            assert_fibers_are_apart(regions, 1);
            regions.assert_made_of(&["take_turns", "afterwards"]);
            assert_holds_only(regions, "main", "afterwards");
        });
    }
}

#[test]
fn fibers_may_have_their_stacks_anywhere_and_run_on_any_thread() {
    for scenario in ["on_local_arrays", "on_another_thread", "from_thread_to_thread"] {
        with_each_switch("gcc", &["-O2", HOOKS], scenario, |regions| assert_fibers_are_apart(regions, 1));
    }
}

#[test]
fn a_fiber_that_is_never_resumed_gets_no_more_time() {
    with_each_switch("gcc", &["-O2", HOOKS], "never_resumed", |regions| {
        assert_fibers_are_apart(regions, 5);
        regions.assert_made_of(&["never_resumed", "afterwards"]);
    });
}

#[test]
fn a_schedulers_own_work_is_not_the_fibers_although_no_hook_follows_the_switch() {
    with_each_switch("gcc", &["-O2", HOOKS], "busy_scheduler", |regions| {
        let [fiber_s, scheduler_s] = ["idle_fiber", "busy_scheduler"].map(|name| regions.named(name).number("total_s"));
        assert!(fiber_s < 0.5 * scheduler_s, "{regions}");
    });
}

#[test]
fn a_handler_on_a_signal_stack_belongs_to_the_fiber_that_it_interrupted() {
    with_each_switch("gcc", &["-O2", HOOKS], "with_signal_stack", |regions| {
        regions.assert_calls(&[("interrupted_fiber", 1), ("handler", 5)]);
        regions.assert_made_of(&["handler", "light_step"]);
        assert_holds_only(regions, "interrupted_fiber", "handler");
    });
}

#[test]
fn regions_and_flang_functions_go_with_their_fiber_and_a_region_around_the_fibers_has_them_all() {
    for flags in [&["-O2"][..], &["-O2", HOOKS]] {
        with_each_switch("gcc", flags, "named", |regions| {
            for kind in ["user", "fort"] {
                let of_kind = regions.with("kind", kind);
                of_kind.assert_calls(&[("light", 1), ("heavy", 1)]);
                of_kind.assert_lasted("light", "total_s", 0.01);
                of_kind.assert_lasted("heavy", "total_s", 0.15);
                assert!(of_kind.named("light").number("total_s") < MUCH_S, "{regions}");
            }
            regions.assert_lasted("phase", "total_s", 0.16);
        });
    }
}

#[test]
fn one_fiber_may_end_a_region_that_another_began() {
    with_each_switch("gcc", &["-O2"], "handed_over", |regions| regions.assert_calls(&[("request", 1)]));
}

#[test]
fn over_budget_a_fiber_keeps_its_total_and_no_other_limit_is_blamed() {
    let scratch = Scratch::new();
    let regions = scratch.record(&[], &[&build(&scratch, "gcc", &["-O2", HOOKS]), "many_switches"]).table("regions");
    regions.assert_calls(&[("busy_fiber", 2), ("yield", 200_000)]);
    regions.assert_lasted("busy_fiber", "total_s", 0.02);
    assert!(!regions.warnings.contains("--max-size"), "{}", regions.warnings);
}

#[test]
fn endless_switches_stay_within_the_size_limit_and_keep_their_totals() {
    let scratch = Scratch::new();
    let program = build(&scratch, "gcc", &["-O2", HOOKS]);
    let profile = scratch.record(&["--budget", "off", "--max-size", "512KiB"], &[&program, "many_switches"]);
    let regions = profile.table("regions");
    regions.assert_calls(&[("busy_fiber", 2), ("yield", 200_000)]);
    regions.assert_lasted("busy_fiber", "total_s", 0.02);
    let stream_bytes = super::instrumented::stream_bytes(&profile.path);
    assert!(stream_bytes < 512 << 10, "{stream_bytes}");
}
