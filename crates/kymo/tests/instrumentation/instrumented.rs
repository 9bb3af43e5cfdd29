//! Programs built with `-finstrument-functions`.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use crate::support::{EXPERIMENT, Mpi, Run, Scratch, Table, assert_says_once};

const CALLS: &str = "instrumented/calls.c";
const EDGES: &str = "instrumented/edges.c";
const LEVELS: [&str; 2] = ["-O0", "-O2"];
const EXACT: [&str; 3] = ["--force", "--budget", "off"];

/// How many calls `fib(n)` makes, itself included.
const FIB_15: u64 = 1973;
const FIB_20: u64 = 21_891;
const FIB_28: u64 = 1_028_457;

fn build(scratch: &Scratch, compiler: &str, source: &str, level: &str) -> String {
    scratch.compile(compiler, source, &[level, "-g", "-pthread", "-finstrument-functions"])
}

fn calls_program(scratch: &Scratch) -> String {
    build(scratch, "gcc", CALLS, "-O2")
}

fn with_each_build(compilers: [&str; 2], source: &str, check: impl Fn(&Scratch, &str)) {
    let scratch = Scratch::new();
    for (compiler, level) in compilers.into_iter().flat_map(|compiler| LEVELS.map(|level| (compiler, level))) {
        println!("{compiler} {level}");
        check(&scratch, &build(&scratch, compiler, source, level));
    }
}

#[track_caller]
fn assert_only_counted(regions: &Table, expected: &[&str]) {
    let throttled = regions.with("throttled", true);
    assert_eq!(throttled.texts("name"), expected, "{regions}");
    assert!(throttled.rows.iter().all(|row| row.is_null("self_s") && row.is_null("total_s")), "{regions}");
}

pub fn stream_bytes(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| stream_bytes(&entry.unwrap().path())).sum(),
        Err(_) if path.extension() == Some("stream".as_ref()) => path.metadata().unwrap().len(),
        Err(_) => 0,
    }
}

#[test]
fn counts_are_exact_and_recursion_is_timed_once() {
    with_each_build(["gcc", "clang"], CALLS, |scratch, program| {
        let regions = scratch.assert_unharmed(&EXACT, &[program, "tree"]).table("regions").with("kind", "function");
        regions.assert_calls(&[("main", 1), ("tree", 1), ("branch", 3), ("leaf", 6), ("inlined", 1), ("fib", FIB_15)]);
        regions.assert_lasted("leaf", "self_s", 0.06);
        regions.assert_lasted("branch", "self_s", 0.015);
        regions.assert_made_of(&["fib"]);
        regions.assert_made_of(&["branch", "leaf"]);
        regions.assert_made_of(&["tree", "branch", "leaf", "inlined", "fib"]);
        assert_only_counted(&regions, &[]);
    });
}

#[test]
fn every_call_has_its_place_in_time() {
    let scratch = Scratch::new();
    let profile = scratch.record(&EXACT, &[&calls_program(&scratch), "tree"]);
    let wall_s = profile.table("processes").sum("wall_s");
    let edges: Vec<_> = (0..=8).map(|edge| (wall_s * f64::from(edge) / 7.0).to_string()).collect();
    let slice = |range: &[String]| profile.table_with("regions", &["--from", &range[0], "--to", &range[1]]);
    let leaves: Vec<_> = edges.windows(2).take(7).map(|range| slice(range).with("name", "leaf")).collect();
    assert_eq!(leaves.iter().map(|leaf| leaf.sum("calls")).sum::<f64>(), 6.0);
    let total_s: f64 = leaves.iter().map(|leaf| leaf.sum("total_s")).sum();
    assert!((total_s - profile.table("regions").named("leaf").number("total_s")).abs() < 1e-4);
    assert!(leaves.iter().all(|leaf| leaf.sum("total_s") <= wall_s / 7.0 + 1e-4));
}

#[test]
fn fortran_routines_have_their_own_names_and_filters_take_them_in_any_case() {
    let scratch = Scratch::new();
    for level in LEVELS {
        let program = build(&scratch, "gfortran", "instrumented/solver.f90", level);
        let regions = scratch.assert_unharmed(&EXACT, &[&program]).table("regions");
        regions.assert_calls(&[("driver", 1), ("solver::step", 2), ("solver::fib", 2 * FIB_15)]);
        let regions = scratch.record(&["--force", "--exclude", "Solver::FIB"], &[&program]).table("regions");
        regions.assert_calls(&[("driver", 1), ("solver::step", 2), ("solver::fib", 0)]);
    }
}

#[test]
fn filters_take_the_names_that_the_report_shows() {
    let scratch = Scratch::new();
    let program = build(&scratch, "g++", "instrumented/throws.cpp", "-O2");
    let names = |filters: &[&str]| {
        let regions = scratch.record(&[&["--force"], filters].concat(), &[&program]).table("regions");
        let mut names: Vec<_> = regions.texts("name").into_iter().map(str::to_owned).collect();
        names.sort();
        names
    };
    assert_eq!(names(&["--include", "mesh::fail<int>", "--include", "ma?n"]), ["main", "mesh::fail<int>"]);
    assert_eq!(names(&["--include", "mesh::*", "--exclude", "*<*", "--exclude", "*cover"]), ["mesh::refine"]);
}

#[test]
fn an_excluded_function_takes_no_room_and_leaves_its_time_to_its_caller() {
    let scratch = Scratch::new();
    let program = calls_program(&scratch);
    let library = ["-O2", "-shared", "-fPIC", "-finstrument-functions", "-Wl,--build-id=none"];
    scratch.compile_as("libcalls.so", "gcc", CALLS, &library);
    scratch.command("gcc").args(["-o", "from_library", "-L.", "-lcalls", "-Wl,-rpath,$ORIGIN"]).succeed();
    for command in [&[&program, "hot"][..], &["env", &program, "hot"], &["./from_library", "hot"]] {
        let profile = scratch.record(&[&EXACT[..], &["--exclude", "fib", "--exclude", "leaf"]].concat(), command);
        let regions = profile.table("regions");
        regions.assert_calls(&[("hot", 1), ("fib", 0), ("leaf", 0)]);
        regions.assert_lasted("hot", "self_s", 0.02);
        assert!(stream_bytes(&profile.path) < FIB_28 / 10, "{command:?}");
    }
}

#[test]
fn filters_hold_for_a_program_that_the_launcher_cannot_foresee() {
    let scratch = Scratch::new();
    let script = format!("{} tree", calls_program(&scratch));
    let regions = scratch.record(&["--exclude", "leaf"], &["sh", "-c", &script]).table("regions");
    regions.assert_calls(&[("branch", 3), ("leaf", 0)]);
    regions.assert_lasted("branch", "self_s", 0.075);
}

#[test]
fn each_rank_keeps_its_own_filters() {
    let scratch = Scratch::new();
    let program = calls_program(&scratch);
    let rank =
        |excluded| [crate::support::KYMO, "run", "-q", "-o", EXPERIMENT, "--exclude", excluded, &program, "tree"];
    Mpi::Mpich.mpirun(&scratch, 2).args(rank("leaf")).args([":", "-np", "1"]).args(rank("branch")).succeed();
    scratch.profile().table("regions").assert_calls(&[("tree", 3), ("branch", 6), ("leaf", 6)]);
}

#[test]
fn timed_over_budget_hot_short_functions_are_only_counted() {
    let scratch = Scratch::new();
    let program = calls_program(&scratch);
    let cases: [(&[&str], &[&str]); 3] =
        [(&[], &["fib"]), (&["--budget", "1 %"], &["fib"]), (&["--budget", "OFF"], &[])];
    for (options, throttled) in cases {
        let regions = scratch.record(&[&["--force"], options].concat(), &[&program, "hot"]).table("regions");
        regions.assert_calls(&[("fib", FIB_28), ("leaf", 2)]);
        regions.assert_lasted("leaf", "total_s", 0.02);
        assert_only_counted(&regions, throttled);
    }
}

#[test]
fn past_the_size_limit_counts_stay_exact() {
    let scratch = Scratch::new();
    let program = calls_program(&scratch);
    for (limit, bytes) in [("512KiB", 512 << 10), ("1", 1)] {
        let profile = scratch.record(&[&EXACT[..], &["--max-size", limit]].concat(), &[&program, "hot"]);
        let regions = profile.table("regions");
        regions.assert_calls(&[("hot", 1), ("fib", FIB_28), ("leaf", 2)]);
        // With room for their names, its calls still have a total.
        assert_eq!(regions.named("fib").is_null("total_s"), bytes == 1, "{regions}");
        assert!(stream_bytes(&profile.path) < bytes + (256 << 10));
    }
}

#[test]
fn counts_are_exact_after_sigkill() {
    let scratch = Scratch::new();
    let program = calls_program(&scratch);
    for (budget, throttled) in [("1", &["fib"][..]), ("off", &[])] {
        let run = scratch.kymo_run(&["-q", "--force", "--budget", budget], &[&program, "killed"]).finish();
        assert_eq!(run.status.signal(), Some(9), "{run}");
        let regions = scratch.profile().table("regions");
        regions.assert_calls(&[("killed", 1), ("fib", FIB_28), ("leaf", 2)]);
        regions.assert_lasted("killed", "total_s", 0.02);
        assert_only_counted(&regions, throttled);
    }
}

#[test]
fn threads_are_counted_apart() {
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&[], &[&calls_program(&scratch), "threads"]);
    let fib = profile.table_with("regions", &["--by", "thread"]).with("name", "fib");
    assert_eq!(fib.rows.iter().map(|row| row.number("calls") as u64).collect::<Vec<_>>(), [FIB_20; 3], "{fib}");
}

#[test]
fn a_forked_child_counts_only_its_own_calls() {
    let scratch = Scratch::new();
    let regions = scratch.assert_unharmed(&[], &[&calls_program(&scratch), "forks"]).table("regions");
    regions.assert_calls(&[("main", 1), ("forks", 1), ("fib", FIB_15 + FIB_20), ("leaf", 1)]);
}

#[test]
fn deep_recursion_is_followed_to_the_bottom() {
    let scratch = Scratch::new();
    let regions = scratch.assert_unharmed(&EXACT, &[&calls_program(&scratch), "deep"]).table("regions");
    regions.assert_calls(&[("descend", 100_000), ("leaf", 1)]);
    regions.assert_made_of(&["deep", "descend", "leaf"]);
    regions.assert_made_of(&["descend", "leaf"]);
}

#[test]
fn the_call_tree_recovers_from_longjmp() {
    with_each_build(["gcc", "clang"], CALLS, |scratch, program| {
        let regions = scratch.assert_unharmed(&EXACT, &[program, "jumps"]).table("regions");
        regions.assert_calls(&[("jumps", 1), ("fall", 20), ("leaf", 4)]);
        regions.assert_made_of(&["fall"]);
        regions.assert_made_of(&["jumps", "fall", "leaf"]);
        assert_says_once(&regions, &["longjmp"]);
    });
}

/// clang calls no exit hook while it unwinds.
#[test]
fn the_call_tree_recovers_from_exceptions() {
    with_each_build(["g++", "clang++"], "instrumented/throws.cpp", |scratch, program| {
        let regions = scratch.assert_unharmed(&EXACT, &[program]).table("regions");
        regions.assert_calls(&[("mesh::refine", 1), ("mesh::fail<int>", 20), ("mesh::recover", 4)]);
        regions.assert_made_of(&["mesh::fail<int>"]);
        regions.assert_made_of(&["mesh::refine", "mesh::fail<int>", "mesh::recover"]);
    });
}

#[test]
fn an_exit_without_an_entry_is_ignored_and_reported() {
    let scratch = Scratch::new();
    let regions = scratch.assert_unharmed(&[], &[&calls_program(&scratch), "stray_exit"]).table("regions");
    regions.assert_calls(&[("stray_exit", 1), ("leaf", 1), ("fib", 0)]);
    regions.assert_made_of(&["stray_exit", "leaf"]);
    assert_says_once(&regions, &["ignored"]);
}

#[test]
fn a_handler_that_runs_as_its_thread_starts_is_counted() {
    let scratch = Scratch::new();
    scratch.kymo_run(&["-q"], &[&build(&scratch, "gcc", EDGES, "-O2"), "threads"]).succeed();
    let profile = scratch.profile();
    profile.table("regions").assert_calls(&[("on_greeting", 40), ("newcomer", 40)]);
    assert_eq!(profile.table("processes").sum("threads"), 41.0);
}

#[test]
fn a_handler_that_runs_as_its_process_is_forked_is_the_childs() {
    let scratch = Scratch::new();
    scratch.kymo_run(&["-q"], &[&build(&scratch, "gcc", EDGES, "-O2"), "forks"]).succeed();
    let regions = scratch.profile().table_with("regions", &["--by", "thread"]);
    for name in ["on_greeting", "newcomer"] {
        let by_process = regions.with("name", name);
        assert_eq!((by_process.rows.len(), by_process.sum("calls")), (40, 40.0), "{regions}");
    }
}

#[test]
fn a_child_that_skips_the_fork_handlers_leaves_its_parents_record_alone() {
    let scratch = Scratch::new();
    scratch.kymo_run(&["-q"], &[&build(&scratch, "gcc", EDGES, "-O2"), "forks_without_handlers"]).succeed();
    scratch.profile().table("regions").assert_calls(&[("greet_children", 1), ("on_greeting", 0), ("newcomer", 0)]);
}

#[test]
fn the_handlers_of_a_quick_exit_are_recorded() {
    let scratch = Scratch::new();
    let run = scratch.kymo_run(&["-q"], &[&build(&scratch, "gcc", EDGES, "-O2"), "exits_quickly"]).finish();
    assert_eq!(run.status.code(), Some(3), "{run}");
    let profile = scratch.profile();
    profile.table("regions").assert_calls(&[("last_words", 1)]);
    assert_eq!(profile.table("processes").sum("exit_code"), 3.0);
}

#[test]
fn hooks_in_signal_handlers_are_counted_exactly() {
    let scratch = Scratch::new();
    let program = calls_program(&scratch);
    for budget in ["off", "5"] {
        let run = scratch.kymo_run(&["-q", "--force", "--budget", budget], &[&program, "handlers"]).succeed();
        let counts: Vec<u64> = run.stdout.split(' ').map(|count| count.parse().unwrap()).collect();
        let expected = [("fib", counts[0] * FIB_15), ("on_alarm", counts[1]), ("in_handler", counts[1])];
        scratch.profile().table("regions").assert_calls(&expected);
    }
}

#[test]
fn hooks_in_a_library_of_the_programs_get_every_call_and_so_does_kymo() {
    let (scratch, source) = (Scratch::new(), "instrumented/with_own_hooks.c");
    let hooks = scratch.compile("gcc", "instrumented/own_hooks.c", &["-shared", "-fPIC"]);
    let plugin = scratch.compile_as("plugin.so", "gcc", source, &["-shared", "-fPIC", "-finstrument-functions"]);
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now"] {
        let program = scratch.compile("gcc", source, &["-g", "-finstrument-functions", binding, &hooks]);
        let run = scratch.assert_ends_as_unprofiled(&["-q", "--force"], &[&program, &plugin]);
        assert_eq!(run.stdout, "4 entries, depths 6\n");
        let regions = scratch.profile().table("regions");
        assert_eq!([regions.containing("name", "leaf").sum("calls"), regions.sum("calls")], [3.0, 4.0], "{regions}");
    }
}
