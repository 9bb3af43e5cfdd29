//! Code keeps its names, threads and allocations however it was loaded, and whatever became of its file.

use crate::support::{EXPERIMENT, Profile, Run, Scratch, Table};

const BUILD_IDS: [&str; 2] = ["-Wl,--build-id", "-Wl,--build-id=none"];
/// Each way to load `plugin.so` that binds it past kymo's wrappers. The last name is searched for in the host's RUNPATH.
const ISOLATED: [&str; 4] = ["deep ./plugin.so", "deep_lazy ./plugin.so", "apart ./plugin.so", "apart plugin.so"];

/// Builds `host`, and two libraries whose hot functions are `plugin_work` and `other_work`.
fn build(flags: &[&str], host_flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in ["plugin", "other"] {
        let own = ["-O2", "-g", "-shared", "-fPIC", "-pthread", "-fno-builtin", &format!("-DWORK={name}_work")];
        scratch.compile_as(&format!("{name}.so"), "gcc", "loading/plugin.c", &[&own, flags].concat());
    }
    let own = ["-O2", "-g", "-Wl,--enable-new-dtags,-rpath,$ORIGIN"];
    scratch.compile("gcc", "loading/host.c", &[&own, flags, host_flags].concat());
    scratch
}

fn linked_to_plugin() -> Scratch {
    build(&[], &["-Wl,--no-as-needed", "-L.", "-l:plugin.so"])
}

/// As an ordinary user, who has fewer ways to a deleted file than root.
fn record<'a>(scratch: &'a Scratch, script: &str) -> Profile<'a> {
    scratch.kymo_unprivileged().args(["run", "-q", "-o", EXPERIMENT, "sh", "-c", script]).succeed();
    scratch.profile()
}

/// Each of `functions` has a like share of the time, and nothing else has much.
#[track_caller]
fn assert_time_is_in(profile: &Profile, functions: &[&str], context: &str) {
    let table = profile.table("functions");
    let in_own_code = table.filter(|row| !row.is_null("module")).sum("self_s");
    for function in functions {
        let rows = table.with("function", *function);
        assert!(rows.sum("self_s") > 0.5 * in_own_code / functions.len() as f64, "{context}: {table}");
        assert!(rows.rows.iter().all(|row| row.text("file").ends_with(".c")), "{context}: {table}");
    }
    assert!(!table.warnings.contains("no names"), "{context}: {table}");
}

#[test]
fn a_library_keeps_its_names_whatever_becomes_of_its_file() {
    for steps in [
        "open ./plugin.so remove plugin.so call plugin_run",
        "open ./plugin.so rename other.so plugin.so call plugin_run",
        "open ./plugin.so rename plugin.so moved.so call plugin_run remove moved.so",
        "open ./plugin.so remove plugin.so chdir / call plugin_run close",
        "open ./plugin.so remove plugin.so fork call plugin_run",
        "open ./plugin.so call plugin_run close overwrite other.so plugin.so",
        "apart ./plugin.so remove plugin.so call plugin_run",
        "memory plugin.so remove plugin.so call plugin_run",
    ] {
        for build_id in BUILD_IDS {
            let scratch = build(&[build_id], &[]);
            scratch.command_line(&["chmod", "a+w", "plugin.so"]).succeed();
            let context = format!("{steps}, {build_id}");
            assert_time_is_in(&record(&scratch, &format!("./host {steps}")), &["plugin_work"], &context);
        }
    }
}

#[test]
fn a_library_from_memory_keeps_its_names_if_it_is_sampled_as_it_loads() {
    for build_id in BUILD_IDS {
        let scratch = build(&[build_id, "-DSLOW_TO_LOAD"], &[]);
        let table = record(&scratch, "./host memory plugin.so remove plugin.so call plugin_run").table("functions");
        let is_named = |function| table.with("function", function).sum("self_s") > 0.0;
        assert!(is_named("choose_slowly") && is_named("plugin_work"), "{build_id}: {table}");
    }
}

#[test]
fn a_deleted_library_keeps_its_names_in_a_run_that_is_killed() {
    let scratch = build(&[], &[]);
    let profile = record(&scratch, "./host open ./plugin.so remove plugin.so call plugin_run pause die; true");
    assert_time_is_in(&profile, &["plugin_work"], "killed");
}

#[test]
fn deleted_builds_of_one_path_are_told_apart() {
    for build_id in BUILD_IDS {
        let scratch = build(&[build_id], &[]);
        let round = |name| format!("rename {name}.so jit.so open ./jit.so remove jit.so call plugin_run close");
        let profile = record(&scratch, &format!("./host {} {}", round("plugin"), round("other")));
        assert_time_is_in(&profile, &["plugin_work", "other_work"], build_id);
    }
}

#[test]
fn a_program_keeps_its_names_if_it_is_deleted_as_it_runs_or_just_after() {
    for script in ["./host remove host work", "./host rename other.so host work", "./host work && rm host"] {
        for build_id in BUILD_IDS {
            assert_time_is_in(&record(&build(&[build_id], &[]), script), &["host_work"], script);
        }
    }
}

#[test]
fn a_linked_library_keeps_its_names_if_it_is_replaced_at_once() {
    let scratch = linked_to_plugin();
    let profile = record(&scratch, "./host rename other.so plugin.so call plugin_run call plugin_keys");
    assert_time_is_in(&profile, &["plugin_work"], "linked");
}

#[test]
fn on_a_kernel_that_cannot_remap_a_file_it_does_so_once_the_run_is_under_way() {
    let scratch = linked_to_plugin();
    scratch.compile("gcc", "refuse.c", &[]);
    let profile = record(&scratch, "./refuse second_mapping ./host pause rename other.so plugin.so call plugin_run");
    assert_time_is_in(&profile, &["plugin_work"], "linked");
}

fn record_steps<'a>(scratch: &'a Scratch, options: &[&str], steps: &str) -> Profile<'a> {
    let command = Vec::from_iter(["./host"].into_iter().chain(steps.split(' ')));
    scratch.assert_unharmed(&[&["--force"], options].concat(), &command)
}

#[test]
fn the_threads_of_an_isolated_library_are_sampled() {
    let scratch = build(&[], &[]);
    let in_inner_library = ("apart ./plugin.so call plugin_opens_another".to_owned(), "other_work");
    let direct = ISOLATED.map(|open| (format!("{open} call plugin_keys call plugin_threads"), "plugin_work"));
    for (steps, function) in direct.into_iter().chain([in_inner_library]) {
        let profile = record_steps(&scratch, &[], &steps);
        assert_time_is_in(&profile, &[function], &steps);
        let stacks = profile.table_with("stacks", &["--by", "thread"]).with("stack", format!("worker;{function}"));
        assert_eq!((stacks.rows.len(), profile.table("processes").sum("threads")), (2, 3.0), "{steps}: {stacks}");
    }
}

/// Allocations and leaked bytes.
fn totals(heap: &Table, function: &str) -> [f64; 2] {
    let rows = heap.filter(|row| row.text("site").starts_with(&format!("{function} (")));
    [rows.sum("allocations"), rows.sum("leaked_bytes")]
}

#[test]
fn the_allocations_of_an_isolated_library_are_counted() {
    let scratch = build(&[], &[]);
    for open in ISOLATED {
        let heap =
            record_steps(&scratch, &["--heap"], &format!("{open} call plugin_leak call plugin_copy")).table("heap");
        assert_eq!([totals(&heap, "plugin_leak"), totals(&heap, "plugin_copy")], [[1.0, 5e6], [1.0, 0.0]], "{heap}");
    }
}

#[test]
fn blocks_that_a_deeply_bound_library_frees_are_no_leak() {
    let scratch = build(&[], &[]);
    for open in ["deep", "deep_lazy"] {
        let heap = record_steps(&scratch, &["--heap"], &format!("{open} ./plugin.so hand_over")).table("heap");
        assert_eq!(totals(&heap, "hand_over"), [20.0, 0.0], "{heap}");
    }
}

#[test]
fn a_deeply_bound_library_keeps_the_allocator_that_it_would_have() {
    let scratch = build(&[], &["-Wl,--no-as-needed", "-l:libjemalloc.so.2"]);
    for open in ["deep", "deep_lazy"] {
        let steps = format!("{open} ./plugin.so call plugin_leak call plugin_uses_the_c_librarys_heap");
        let heap = record_steps(&scratch, &["--heap"], &steps).table("heap");
        assert_eq!(totals(&heap, "plugin_leak"), [1.0, 5e6], "{heap}");
    }
}

#[test]
fn the_function_hooks_of_an_isolated_library_reach_kymo() {
    let scratch = build(&["-finstrument-functions"], &[]);
    for open in ISOLATED {
        let regions = record_steps(&scratch, &[], &format!("{open} call plugin_run")).table("regions");
        regions.assert_calls(&[("plugin_run", 1), ("plugin_work", 1)]);
    }
}

#[test]
fn namespaces_may_come_and_go_without_end() {
    let scratch = build(&[], &[]);
    let steps = ["apart ./plugin.so call plugin_copy close"; 60].join(" ");
    let heap = record_steps(&scratch, &["--heap"], &steps).table("heap");
    assert_eq!(totals(&heap, "plugin_copy"), [60.0, 0.0], "{heap}");
}
