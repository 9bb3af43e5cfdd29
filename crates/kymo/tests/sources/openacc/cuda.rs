//! CUDA programs, with and without `--cuda`. NVIDIA's real libraries are used where they need no GPU.

use std::fs;
use std::os::unix::fs::symlink;

use super::{
    CUDA, CUPTI_VERSIONS, DOUBLE_CUPTI, NEWEST_CUPTI, NVIDIA, UNSAMPLED, build_cupti, build_cupti_as, findings,
    on_double, record, site, with_driver,
};
use crate::support::{Run, Scratch, Table, assert_near, assert_says_once, program_source};

/// The start of the warning that kymo left CUPTI to the program.
const YIELDED: &str = "The later kernels, copies and CUDA calls";
const REAL_LIBRARIES: [(&str, &str); 3] =
    [("11.8", "libcupti.so.11.8"), ("12.9", "libcupti.so.12"), ("13.4", "libcupti.so.13")];

/// A scratch directory with both doubles, and a program.
fn with_program(source: &str) -> (Scratch, String) {
    let scratch = with_driver();
    build_cupti(&scratch, NEWEST_CUPTI);
    let program = scratch.compile("gcc", &format!("openacc/{source}"), &["-g", "libcuda.so.1"]);
    (scratch, program)
}

/// The program's output, which must be what it is without kymo, and the device table.
#[track_caller]
fn run_unharmed(scratch: &Scratch, words: &[&str]) -> (String, Table) {
    let run = scratch.assert_ends_as_unprofiled(&["-q", "--force", UNSAMPLED, CUDA], &on_double(words));
    (run.stdout, scratch.profile().table("device"))
}

fn kernels(table: &Table) -> f64 {
    table.with("kind", "kernel").sum("count")
}

fn at(function: &str, mark: &str) -> String {
    site(function, "cuda_mishaps.c", mark)
}

/// What the process held after each change, in whole megabytes.
fn held_megabytes(scratch: &Scratch) -> Vec<u64> {
    let held = scratch.profile().table("counters").with("name", "device.memory.nvidia:0");
    held.rows.iter().map(|row| row.number("value") as u64 / 1_000_000).collect()
}

#[test]
fn without_the_option_nothing_of_cudas_is_set_or_loaded_and_the_summary_names_it() {
    let (scratch, program) = with_program("cuda_sharing.c");
    let variables = scratch.kymo_run(&[UNSAMPLED], &["env"]).succeed();
    assert!(!variables.stdout.contains("CUDA_") && !variables.stderr.contains("--cuda"), "{variables}");

    let offloaded = scratch.compile("gcc", "openacc/directives.c", &super::OFFLOADED);
    for words in [&[DOUBLE_CUPTI, &program][..], &[DOUBLE_CUPTI, "DOUBLE_CUPTI_TOTALS=1", &offloaded, "round_trips"]] {
        let run = scratch.assert_ends_as_unprofiled(&["--force", UNSAMPLED], &on_double(words));
        assert_eq!(run.stderr.matches("kymo run --cuda").count(), 1, "{run}");
    }
    let run = scratch.kymo_run(&["--force", UNSAMPLED, CUDA], &on_double(&[DOUBLE_CUPTI, &program])).succeed();
    assert!(run.stdout.contains("loaded ./libcupti.so") && !run.stderr.contains("--cuda"), "{run}");
}

#[test]
fn a_killed_program_is_known_for_cuda_by_its_samples() {
    let (scratch, program) = with_program("cuda_mishaps.c");
    let run = scratch.kymo_run(&[], &on_double(&[&program, "killed_in_driver"])).finish();
    assert!(!run.status.success(), "{run}");
    let summary = scratch.profile().report(&[]);
    assert!(summary.stdout.contains("kymo run --cuda"), "{summary}");
}

#[test]
fn kymos_cupti_does_not_stand_in_for_the_newer_one_that_the_program_loads() {
    let (scratch, program) = with_program("cuda_sharing.c");
    fs::remove_file(scratch.join("libcupti.so")).unwrap();
    fs::create_dir_all(scratch.join("toolkit/lib64")).unwrap();
    build_cupti_as(&scratch, "toolkit/lib64/libcupti.so.12", CUPTI_VERSIONS[1], &["-Wl,-soname,libcupti.so.12"]);
    let real = format!("{NVIDIA}/cupti-12.9/lib");
    let (library, search_path) = (format!("{real}/libcupti.so.12"), format!("-Wl,--disable-new-dtags,-rpath,{real}"));
    let user = scratch.compile("gcc", "openacc/newer_cupti.c", &["-shared", "-fPIC", &library, &search_path]);
    for place in ["CUDA_HOME=toolkit", "LD_LIBRARY_PATH=.:toolkit/lib64"] {
        let (output, table) = run_unharmed(&scratch, &[place, &program, &user]);
        assert!(output.contains("version 28\n") && kernels(&table) == 100.0, "{output}{table}");
        assert_says_once(&table, &[YIELDED]);
    }
}

#[test]
fn a_cupti_that_refuses_is_unloaded_and_none_follows_where_the_driver_is_taken() {
    let (scratch, program) = with_program("cuda_sharing.c");
    fs::create_dir_all(scratch.join("toolkit/lib64")).unwrap();
    for (version, name) in REAL_LIBRARIES {
        symlink(format!("{NVIDIA}/cupti-{version}/lib/{name}"), scratch.join("toolkit/lib64").join(name)).unwrap();
    }
    // The double is first, on the loader's path. Had the real ones been tried, the report would have their error.
    let (output, table) = run_unharmed(&scratch, &["CUDA_HOME=toolkit", "DOUBLE_OTHER_TOOL=1", &program]);
    assert!(!output.contains("loaded"), "{output}");
    assert_says_once(&table, &["another had it"]);

    fs::remove_file(scratch.join("libcupti.so")).unwrap();
    let run = scratch.kymo_run(&["-q", "--force", CUDA], &on_double(&["CUDA_HOME=toolkit", &program])).succeed();
    assert!(!run.stdout.contains("loaded"), "{run}");
    assert_says_once(&scratch.profile().table("device"), &["CUPTI refused to start"]);
}

#[test]
fn the_programs_own_profiler_gets_cupti_however_it_is_linked_and_kymo_keeps_what_came_before() {
    let (scratch, program) = with_program("cuda_sharing.c");
    // As with NVIDIA's 11.8, its symbols lie in the same pages as its code.
    build_cupti_as(&scratch, "libcupti.so", NEWEST_CUPTI, &["-Wl,-z,noseparate-code"]);
    build_cupti_as(&scratch, "libcupti.so.12", CUPTI_VERSIONS[1], &[]);
    let link = |output, cupti| {
        scratch.compile_as(output, "gcc", "openacc/own_profiler.c", &["-shared", "-fPIC", "-Wl,-z,now", cupti]);
    };
    link("same.so", "libcupti.so");
    link("other.so", "libcupti.so.12");
    build_cupti_as(
        &scratch,
        "static.so",
        NEWEST_CUPTI,
        &["-s", &program_source("openacc/own_profiler.c"), "-Wl,-Bsymbolic"],
    );
    let preloading = |library| format!("LD_PRELOAD=\"$LD_PRELOAD {library}\" exec \"$0\" {library}");
    let (same_first, static_first) = (preloading("./same.so"), preloading("./static.so"));
    let cases: [(&[&str], f64, &str); 5] = [
        (&[DOUBLE_CUPTI, &program, "./same.so"], 100.0, YIELDED),
        (&[DOUBLE_CUPTI, &program, "./other.so"], 100.0, YIELDED),
        (&[DOUBLE_CUPTI, &program, "./static.so"], 100.0, YIELDED),
        (&[DOUBLE_CUPTI, "sh", "-c", &same_first, &program], 100.0, YIELDED),
        (&["sh", "-c", &static_first, &program], 0.0, "loaded it for another"),
    ];
    for (words, kept, warning) in cases {
        let (output, table) = run_unharmed(&scratch, words);
        assert!(output.contains("subscribing gave 0\n") && !output.contains("served 0"), "{words:?}: {output}");
        assert_eq!(kernels(&table), kept, "{words:?}: {table}");
        assert_says_once(&table, &[warning]);
    }
}

/// Under another file name, each is like a library that has CUPTI inside.
#[test]
fn each_real_cupti_is_recognised_as_it_loads_and_other_libraries_are_not() {
    let (scratch, program) = with_program("cuda_sharing.c");
    for (version, name) in REAL_LIBRARIES {
        let renamed = format!("./framework-{version}.so");
        symlink(format!("{NVIDIA}/cupti-{version}/lib/{name}"), scratch.join(&renamed)).unwrap();
        assert_says_once(&run_unharmed(&scratch, &[DOUBLE_CUPTI, &program, &renamed]).1, &[YIELDED]);
    }
    let (_, table) = run_unharmed(&scratch, &[DOUBLE_CUPTI, &program, "libgomp.so.1"]);
    assert!(table.warnings.is_empty() && kernels(&table) == 100.0, "{table}");
}

#[test]
fn kernels_that_are_still_queued_survive_a_late_tool_and_mostly_a_kill() {
    let (scratch, program) = with_program("cuda_mishaps.c");
    let (output, table) = run_unharmed(&scratch, &[DOUBLE_CUPTI, &program, "own_tool"]);
    assert!(output.contains("served 1") && kernels(&table) == 100.0, "{output}{table}");
    assert_says_once(&table, &[YIELDED]);

    let (_, table) = run_unharmed(&scratch, &[DOUBLE_CUPTI, &program, "killed"]);
    assert!((10.0..100.0).contains(&kernels(&table)), "{table}");
    assert_says_once(&table, &["last kernels and copies", "may be missing"]);
}

#[test]
fn a_graph_is_timed_as_a_whole_and_its_capture_is_left_alone() {
    let (scratch, program) = with_program("cuda_mishaps.c");
    for version in CUPTI_VERSIONS {
        build_cupti(&scratch, version);
        let (output, table) = run_unharmed(&scratch, &[DOUBLE_CUPTI, &program, "graphs"]);
        assert!(output.contains("the capture gave 0"), "{output}");
        let graphs = table.with("name", "[graph]").with("site", at("graphs", "GRAPH"));
        assert_eq!(
            [graphs.with("kind", "launch").sum("count"), kernels(&graphs), kernels(&table)],
            [5.0; 3],
            "{table}"
        );
        assert_near(graphs.with("stream", "7").sum("time_s"), 50e-6, 0.05, &table);
    }
}

#[test]
fn cupti_traces_nothing_in_a_pause_and_gets_large_buffers_when_it_is_busy() {
    let (scratch, program) = with_program("cuda_mishaps.c");
    let totals = |option, scenario| {
        let words = on_double(&[DOUBLE_CUPTI, "DOUBLE_CUPTI_TOTALS=1", &program, scenario]);
        scratch.kymo_run(&["-q", "--force", CUDA, option], &words).succeed().stdout
    };
    let output = totals("--paused", "paused");
    assert!(output.contains("traced 7 kernels"), "{output}");
    assert_eq!(kernels(&scratch.profile().table("device")), 7.0);

    let output = totals(UNSAMPLED, "busy");
    let largest = output.lines().find_map(|line| line.strip_prefix("traced 30000 kernels in buffers of "));
    assert!(largest.is_some_and(|bytes| bytes.parse::<u32>().unwrap() > 256 << 10), "{output}");
}

#[test]
fn a_blocking_copy_is_a_wait_of_the_hosts() {
    let (scratch, program) = with_program("cuda_mishaps.c");
    let profile = record(&scratch, &[CUDA], &[DOUBLE_CUPTI, "DOUBLE_COPY_US=50000", &program, "blocking_copies"]);
    let table = profile.table("device").with("site", at("blocking_copies", "BLOCKING"));
    let waits = table.with("kind", "wait").with("name", "[copy]");
    assert!(waits.sum("count") == 10.0 && waits.sum("time_s") > 0.49, "{table}");
    assert_eq!(["count", "bytes"].map(|column| table.with("kind", "download").sum(column)), [10.0, 20_480.0]);
    findings(&profile, "device_wait").containing("text", &at("blocking_copies", "BLOCKING")).only();
}

#[test]
fn the_end_of_a_context_loses_no_kernel_and_frees_its_memory() {
    let (scratch, program) = with_program("cuda_mishaps.c");
    let (_, table) = run_unharmed(&scratch, &[DOUBLE_CUPTI, &program, "reset"]);
    assert!(kernels(&table) == 20.0 && table.warnings.is_empty(), "{table}");
    assert_eq!(table.with("name", "[reset]").sum("bytes"), 8e6, "{table}");
    assert_eq!(held_megabytes(&scratch), [1, 3, 0, 5, 0]);
}

#[test]
fn batched_copies_and_virtual_memory_are_counted_and_unheard_calls_are_reported() {
    let (scratch, program) = with_program("cuda_mishaps.c");
    run_unharmed(&scratch, &[DOUBLE_CUPTI, &program, "virtual_memory"]);
    assert_eq!(held_megabytes(&scratch), [1, 3, 2, 0]);

    let (_, table) = run_unharmed(&scratch, &[DOUBLE_CUPTI, "DOUBLE_CUPTI_FAULT=nameless", &program, "batch"]);
    assert_says_once(&table, &["Some CUDA calls", "error 999"]);

    for version in &CUPTI_VERSIONS[1..] {
        build_cupti(&scratch, *version);
        let batch = run_unharmed(&scratch, &[DOUBLE_CUPTI, &program, "batch"]).1.with("site", at("batch", "BATCH"));
        assert_eq!(["count", "bytes"].map(|column| batch.only().number(column)), [3.0, 60.0]);
    }
}
