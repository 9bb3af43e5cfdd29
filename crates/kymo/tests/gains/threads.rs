//! Gains and findings across the threads of one process.

use super::{assert_gains, faults, only_fault};
use crate::support::{Profile, Scratch};

const COMPILERS: [&str; 2] = ["gcc", "clang"];

fn record<'a>(scratch: &'a Scratch, compiler: &str, scenario: &str) -> Profile<'a> {
    let program = scratch.compile(compiler, "gains/threads.c", &["-O2", "-g", "-fopenmp", "-pthread"]);
    scratch.record(&[], &[&program, scenario])
}

#[test]
fn timed_a_faster_thread_gains_until_another_takes_over() {
    for (compiler, scenario) in [("gcc", "team"), ("clang", "team"), ("gcc", "pthreads")] {
        let scratch = Scratch::new();
        record(&scratch, compiler, scenario);
        assert_gains(&scratch, &["--without", "shorter"], 0.0);
        assert_gains(&scratch, &["--faster", "longer=1.2"], 0.1);
        assert_gains(&scratch, &["--without", "longer"], 0.2);
        assert_gains(&scratch, &["--faster", "longer=2", "--faster", "shorter=2"], 0.3);
        assert_gains(&scratch, &["--faster", "shorter=0.5"], -0.2);
        assert_gains(&scratch, &["--balance", "longer", "--balance", "shorter"], 0.1);
        if scenario == "team" {
            assert_gains(&scratch, &["--faster", "step_in_team=2"], 0.35);
        }
    }
}

#[test]
fn timed_a_busy_lock_is_one_finding_and_only_the_work_inside_it_is_worth_tuning() {
    for (compiler, scenario, site) in
        [("gcc", "critical", "critical"), ("clang", "critical", "critical"), ("gcc", "mutex", "take_mutex")]
    {
        let scratch = Scratch::new();
        let text = only_fault(&record(&scratch, compiler, scenario), "lock_contention", site, Some(0.3));
        assert!(text.contains("its holder is in inside_lock (threads.c:"), "{text}");
        assert_gains(&scratch, &["--without", "outside_lock"], 0.0);
        assert_gains(&scratch, &["--faster", "inside_lock=2"], 0.4);
    }
}

#[test]
fn timed_single_and_master_are_serial() {
    for (compiler, scenario) in COMPILERS.into_iter().zip(["single", "master"]) {
        only_fault(&record(&Scratch::new(), compiler, scenario), "serial", "longer", Some(0.3));
    }
}

#[test]
fn timed_the_uneven_loop_of_a_region_is_named_and_not_its_hottest() {
    only_fault(&record(&Scratch::new(), "gcc", "one_uneven_loop"), "thread_imbalance", "skewed", Some(0.15));
}

#[test]
fn timed_regions_that_are_too_brief_are_not_called_uneven() {
    for compiler in COMPILERS {
        let scratch = Scratch::new();
        let faults = faults(&record(&scratch, compiler, "tiny_regions"));
        let first = &faults.rows[0];
        assert_eq!([first.text("kind"), first.text("function")], ["tiny_regions", "tiny_regions"], "{faults}");
        assert!(faults.with("kind", "thread_imbalance").rows.is_empty(), "{faults}");
    }
}
