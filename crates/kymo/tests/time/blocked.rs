//! Blocked time has a stack, and threads that idle by design stay out of the way.

use std::collections::BTreeMap;

use super::{FLAGS, line_of, record_unprivileged, told};
use crate::support::{EXPERIMENT, KYMO, Mpi, Run, Scratch, Table, assert_near};

#[test]
fn timed_long_and_short_sleeps_and_pipes_come_out_at_their_sites() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "time/sleeps.c", FLAGS);
    for (scenario, parts) in [("mixed", &["long_sleep", "medium_sleep", "short_sleeps"][..]), ("pipes", &["from_pipe"])]
    {
        // One run has too few samples for the chance of a miss to be negligible.
        let runs = [(); 4].map(|()| {
            let run = record_unprivileged(&scratch, &[], &[&program, scenario]);
            (run, scratch.profile().table_with("functions", &["--metric", "blocked"]))
        });
        for part in parts {
            let found_s = runs.iter().map(|(_, functions)| functions.with("function", *part).sum("total_s")).sum();
            let slept_s = runs.iter().map(|(run, _)| told(run, part)).sum();
            assert_near(found_s, slept_s, 0.1, format!("{part} in {}", runs[0].1));
        }
    }
}

/// The program's own figure would include its waits for a core after each wake-up, so the kernel's total is the measure.
#[test]
fn timed_the_sleep_of_fsync_is_at_its_call() {
    let scratch = Scratch::new();
    let (program, mut placed_s, mut blocked_s) = (scratch.compile("gcc", "time/sleeps.c", FLAGS), 0.0, 0.0);
    for _ in 0..4 {
        let profile = scratch.record(&["--force"], &[&program, "syncs"]);
        placed_s += profile.table("stacks").containing("stack", "save;fsync").sum("blocked_s");
        blocked_s += profile.table("processes").sum("blocked_s");
    }
    // On a file system in memory nothing sleeps, and nothing may be said to.
    assert!((placed_s - blocked_s).abs() <= (0.1 * blocked_s).max(0.1), "{placed_s} s of {blocked_s}");
}

#[test]
fn a_function_that_ends_in_its_sleep_is_named_on_the_first_screen() {
    let scratch = Scratch::new();
    let run = scratch.kymo_run(&[], &[&scratch.compile("gcc", "time/sleeps.c", FLAGS), "tail_call"]).succeed();
    let site = format!("usleep from wait_for_input (sleeps.c:{})", line_of("time/sleeps.c", "void wait_for_input"));
    assert!(run.stderr.replace('\n', " ").contains(&site), "{run}");
    let stacks = scratch.profile().table_with("stacks", &["--metric", "blocked"]);
    assert!(stacks.rows[0].text("stack").ends_with("tail_call;wait_for_input;usleep"), "{stacks}");
}

#[test]
fn a_parked_pool_is_left_out_of_sums_and_each_threads_wall_time_is_its_life() {
    let scratch = Scratch::new();
    let profile = scratch.record(&[], &[&scratch.compile("gcc", "time/sleeps.c", FLAGS), "pool"]);
    let summed = profile.table_with("stacks", &["--metric", "wall"]);
    assert_eq!(summed.containing("stack", "parked").sum("blocked_s"), 0.0, "{summed}");
    assert!(summed.warnings.contains("20 threads idled by design"), "{summed}");
    assert!(summed.containing("stack", "helper;nanosleep").sum("self_s") > 0.15, "{summed}");
    assert!(!profile.report(&[]).stdout.contains("parked"));
    let all = profile.table_with("stacks", &["--metric", "wall", "--internals"]);
    assert!(all.containing("stack", "parked").sum("self_s") > 20.0 * 0.2, "{all}");

    for range in [&[][..], &["--from", "0.1", "--to", "0.3"]] {
        let by_thread = |table| profile.table_with(table, &[range, &["--metric", "wall", "--by", "thread"]].concat());
        let (stacks, mut sums) = (by_thread("stacks"), BTreeMap::new());
        stacks
            .rows
            .iter()
            .for_each(|row| *sums.entry(row.number("thread") as u32).or_insert(0.0) += row.number("self_s"));
        assert_eq!(sums.len(), 22, "{stacks}");
        let options = [range, &["--tree", "--metric", "wall", "--by", "thread", "--format", "json"]].concat();
        let roots = Table::parse(&profile.report(&options)).with("depth", 0);
        for thread in &by_thread("processes").rows {
            let (number, wall_s) = (thread.number("thread") as u32, thread.number("wall_s"));
            assert_near(sums[&number], wall_s, 0.001, &stacks);
            assert_near(roots.with("thread", number).sum("total_s"), wall_s, 0.001, &roots);
        }
    }
}

#[test]
fn timed_a_crowd_of_workers_that_hardly_compute_has_its_sleeps_and_lock_waits_placed() {
    let scratch = Scratch::new();
    let run = scratch.kymo_run(&[], &[&scratch.compile("gcc", "time/workers.c", FLAGS), "crowd"]).succeed();
    let (profile, blocked) = (scratch.profile(), ["--metric", "blocked"]);
    let (functions, locks) = (profile.table_with("functions", &blocked), profile.table("locks"));
    assert_near(functions.with("function", "query").sum("total_s"), told(&run, "querying"), 0.1, &functions);
    assert_near(locks.sum("wait_s"), told(&run, "locking"), 0.1, &locks);
}

#[test]
fn sleepers_that_the_first_thread_waits_for_are_no_pool_and_are_on_the_first_screen() {
    let scratch = Scratch::new();
    let run = scratch.kymo_run(&[], &[&scratch.compile("gcc", "time/workers.c", FLAGS), "downloads"]).succeed();
    let summary = run.stderr.replace('\n', " ");
    assert!(summary.contains(" 5 threads ") && summary.contains("from download (workers.c:"), "{run}");
    let lines = scratch.profile().table_with("lines", &["--metric", "blocked"]);
    assert!(lines.containing("called_from", "download (workers.c:").sum("self_s") > 1.6, "{lines}");
    assert!(!lines.warnings.contains("idled"), "{lines}");
}

#[test]
fn timed_a_window_has_none_of_the_kernel_time_around_it() {
    let scratch = Scratch::new();
    let program = [&scratch.compile("gcc", "time/workers.c", FLAGS), "kernel_around_sleep"];
    let functions = scratch.record(&["--window", "0.5s-1s"], &program).table("functions");
    assert!(functions.sum("self_s") < 0.03, "{functions}");
    assert_near(functions.sum("blocked_s"), 0.5, 0.1, &functions);
}

#[test]
fn timed_time_without_a_core_is_a_row_of_wall_time() {
    let scratch = Scratch::new();
    let burn = scratch.compile("gcc", "burn.c", FLAGS);
    let core = rustix::thread::sched_getcpu().to_string();
    let profile = scratch.record(&[], &["taskset", "-c", &core, "sh", "-c", &format!("{burn} 0.3 & {burn} 0.3; wait")]);
    let functions = profile.table_with("functions", &["--metric", "wall"]);
    assert_near(functions.with("function", "[preempted]").sum("self_s"), 0.6, 0.2, &functions);
}

#[test]
fn the_start_of_mpi_and_its_helper_threads_are_no_blocked_time() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let program = scratch.compile(mpi.c_compiler(), "time/late_threads.c", &[FLAGS, &["-DWITH_MPI"]].concat());
        mpi.mpirun(&scratch, 2).args([KYMO, "run", "-q", "-o", EXPERIMENT, &program, "late_sleep"]).succeed();
        let stacks = scratch.profile().table_with("stacks", &["--metric", "blocked"]);
        let others =
            stacks.filter(|row| !["main;", "[blocked]", "[kymo]"].iter().any(|it| row.text("stack").starts_with(it)));
        assert!(stacks.rows[0].text("stack").contains("late_sleep"), "{stacks}");
        assert!(others.rows.is_empty() && stacks.containing("stack", "MPI_Init").rows.is_empty(), "{stacks}");
    }
}
