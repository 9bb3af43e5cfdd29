//! The `locks` table: who waited where, and what the holder was doing.

use super::{line_of, told};
use crate::support::{Run, Scratch, assert_near};

const SOURCE: &str = "time/locks.cpp";
const FLAGS: &[&str] = &["-std=c++17", "-O2", "-g", "-fopenmp"];

/// Each case is a scenario, its lock's kind, and the text of the line that waits.
#[track_caller]
fn assert_waits_are_blamed(compiler: &str, cases: &[(&str, &str, &str)]) {
    let scratch = Scratch::new();
    let program = scratch.compile(compiler, SOURCE, FLAGS);
    for &(scenario, kind, text) in cases {
        let run = scratch.kymo_run(&["--force"], &[&program, scenario]).succeed();
        let (all, line) = (scratch.profile().table("locks"), line_of(SOURCE, text));
        // A directive's call may have the next line.
        let is_there = |site: &str| [line, line + 1].iter().any(|line| site.ends_with(&format!("(locks.cpp:{line})")));
        let locks = all.with("kind", kind).filter(|row| is_there(row.text("site")));
        assert_near(locks.sum("wait_s"), told(&run, "waited"), 0.1, format!("{scenario}: {all}"));
        assert_near(locks.sum("waits"), told(&run, "waits"), 0.15, format!("{scenario}: {all}"));
        assert!(locks.with("holder_function", "update_table").sum("wait_s") > 0.85 * all.sum("wait_s"), "{all}");
        assert!(run.stderr.replace('\n', " ").contains("while its holder is in update_table"), "{run}");
    }
}

#[test]
fn timed_a_mutex_and_a_read_write_lock_name_their_waiters_and_holders() {
    let cases = [("mutex", "mutex", "// mutex"), ("writer", "rwlock", "// reads"), ("reader", "rwlock", "// writes")];
    assert_waits_are_blamed("g++", &cases);
}

#[test]
fn timed_openmps_locks_and_critical_sections_do_too_on_both_runtimes() {
    let cases = [
        ("critical", "omp_critical", "#pragma omp critical"),
        ("named", "omp_critical", "critical(table)"),
        ("lock", "omp_lock", "// team"),
    ];
    ["g++", "clang++"].into_iter().for_each(|compiler| assert_waits_are_blamed(compiler, &cases));
}

#[test]
fn a_lock_that_is_never_contended_has_no_row_and_no_wrapper() {
    let scratch = Scratch::new();
    let profile = scratch.record(&[], &[&scratch.compile("g++", SOURCE, FLAGS), "uncontended"]);
    let (locks, stacks) = (profile.table("locks"), profile.table("stacks").containing("stack", "uncontended"));
    assert!(locks.rows.is_empty(), "{locks}");
    assert!(stacks.sum("self_s") > 0.1 && stacks.containing("stack", "[kymo]").rows.is_empty(), "{stacks}");
}
