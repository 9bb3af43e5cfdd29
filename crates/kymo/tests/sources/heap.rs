//! `--heap`, on programs whose totals are known and against glibc's own count.

use crate::support::{Run, Scratch, Table, assert_near, program_source};

const HEAP: &[&str] = &["--heap"];
const JEMALLOC: &str = "libjemalloc.so.2";

fn blocks(scratch: &Scratch, flags: &[&str]) -> String {
    scratch.compile("gcc", "heap/blocks.c", &[&["-g", "-pthread", "-fno-builtin"], flags].concat())
}

/// Allocations, bytes, peak and leak of a function's sites.
#[track_caller]
fn assert_totals(heap: &Table, function: &str, expected: [u64; 4]) {
    let rows = heap.filter(|row| row.text("site").starts_with(&format!("{function} (")));
    let found = ["allocations", "bytes", "peak_bytes", "leaked_bytes"].map(|column| rows.sum(column) as u64);
    assert_eq!(found, expected, "{function} in {heap}");
}

fn assert_forms(heap: &Table) {
    assert_totals(heap, "take", [10, 1000, 200, 0]);
    assert_totals(heap, "take_zeros", [1, 300, 300, 0]);
    assert_totals(heap, "copy_text", [1, 10, 10, 0]);
    assert_totals(heap, "resize", [3, 5000, 5000, 2000]);
    assert_totals(heap, "resize_array", [2, 160, 160, 0]);
    assert_totals(heap, "take_aligned", [4, 367, 367, 0]);
    assert_totals(heap, "leak", [1, 3_000_000, 3_000_000, 3_000_000]);
}

#[test]
fn every_form_is_counted_at_its_site_and_the_summary_names_the_leak() {
    let scratch = Scratch::new();
    let profile = scratch.assert_unharmed(&["-H", " On"], &[&blocks(&scratch, &["-no-pie", "-fno-pic"]), "forms"]);
    let heap = profile.table("heap");
    assert_forms(&heap);
    assert!(heap.rows[0].text("site").starts_with("leak (blocks.c:"), "{heap}");
    let findings = profile.table("findings").with("kind", "heap");
    findings.containing("text", "The heap peaked at 3.0").only();
    let leak = findings.containing("text", "3.00 MB of it from leak (blocks.c:");
    let (leak, site) = (leak.only(), heap.rows[0].text("site"));
    assert_eq!(format!("{} (blocks.c:{})", leak.text("function"), leak.number("line")), site);
    assert!(leak.text("file").starts_with('/') && leak.is_null("ranks"), "{leak}");
    let ranged = profile.table_with("heap", &["--to", "1us"]);
    assert!(ranged.rows.is_empty() && ranged.warnings.contains("whole-run totals"), "{ranged}");
}

#[test]
fn blocks_that_other_threads_free_are_no_leak() {
    let scratch = Scratch::new();
    let heap = scratch.assert_unharmed(HEAP, &[&blocks(&scratch, &[]), "threads"]).table("heap");
    assert_totals(&heap, "take", [200_000, 4_800_000, 4_800_000, 0]);
}

#[test]
fn a_child_counts_its_own_blocks_even_with_an_empty_environment() {
    let scratch = Scratch::new();
    let heap = scratch.assert_unharmed(HEAP, &[&blocks(&scratch, &[]), "execs_bare"]).table("heap");
    assert_totals(&heap, "take", [2, 1200, 700, 500]);
}

#[test]
fn a_killed_run_keeps_its_totals_and_has_no_leaks() {
    let scratch = Scratch::new();
    let run = scratch.assert_ends_as_unprofiled(HEAP, &[&blocks(&scratch, &[]), "killed"]);
    let leak = scratch.profile().table("heap").containing("site", "leak (");
    assert_eq!(leak.only().number("peak_bytes"), 3e6);
    assert!(leak.only().is_null("leaked_bytes") && !run.stderr.contains("leaked"), "{run}");
}

#[test]
fn a_pause_hides_allocations_and_not_frees() {
    let scratch = Scratch::new();
    let heap = scratch.record(HEAP, &[&blocks(&scratch, &[]), "pauses"]).table("heap");
    assert_totals(&heap, "take", [1, 100, 100, 0]);
    assert_totals(&heap, "resize", [1, 500, 1500, 0]);
}

#[test]
fn new_and_the_containers_name_the_programs_own_line() {
    for level in ["-O0", "-O2"] {
        let scratch = Scratch::new();
        let program = scratch.compile("g++", "heap/containers.cpp", &["-g", "-fno-optimize-sibling-calls", level]);
        let heap = scratch.assert_unharmed(HEAP, &[&program]).table("heap");
        assert_totals(&heap, "make", [2, 2000, 2000, 1000]);
        assert_totals(&heap, "fill", [11, 8 * 2047, 8 * (512 + 1024), 0]);
        assert_totals(&heap, "index", [100, 4000, 4000, 0]);
    }
}

#[test]
fn allocate_names_its_line() {
    let scratch = Scratch::new();
    let heap = scratch.assert_unharmed(HEAP, &[&scratch.compile("gfortran", "heap/arrays.f90", &["-g"])]).table("heap");
    assert_totals(&heap.containing("site", "(arrays.f90:7)"), "arrays", [3, 48_000, 24_000, 0]);
}

/// A site's peak, by the comment that marks its line in `source`.
#[track_caller]
fn peak_at(heap: &Table, source: &str, mark: &str) -> f64 {
    heap.containing("site", &place_of(source, mark)).only().number("peak_bytes")
}

/// As a site spells it.
fn place_of(source: &str, mark: &str) -> String {
    let text = std::fs::read_to_string(program_source(&format!("heap/{source}"))).unwrap();
    format!("({source}:{})", 1 + text.lines().position(|line| line.contains(&format!("[{mark}]"))).expect(mark))
}

#[test]
fn the_peak_of_a_line_is_what_its_calls_held_at_once() {
    for flags in [&["-O0"][..], &["-O2", "-static-libgfortran"]] {
        let scratch = Scratch::new();
        let program = scratch.compile("gfortran", "heap/fields.f90", &[&["-g"], flags].concat());
        let profile = scratch.assert_unharmed(HEAP, &[&program]);
        let heap = profile.table("heap");
        let peaks = ["four fields", "one array"].map(|mark| peak_at(&heap, "fields.f90", mark));
        assert_eq!(peaks, [32e6, 12e6], "{heap}");
        assert!(peak_at(&heap, "fields.f90", "in the runtime") >= 80_000.0, "{heap}");
        assert!(peak_at(&heap, "fields.f90", "behind a jump") >= 80_000.0, "{heap}");
        let summary = profile.table("findings").containing("text", "peaked");
        assert!(summary.only().text("text").contains(&place_of("fields.f90", "four fields")), "{summary}");
    }
}

fn wrapper(scratch: &Scratch, flags: &[&str]) -> String {
    scratch.compile("gcc", "heap/wrapper.c", &[&["-g", "-pthread"], flags].concat())
}

#[test]
fn a_wrapper_is_one_site_and_its_callers_are_seen_however_it_was_compiled() {
    // It has a frame, is inlined, or ends in a jump to `malloc`.
    for flags in [&["-O0"][..], &["-O2"], &["-O2", "-fno-inline"], &["-O2", "-fno-inline", "-fno-plt"]] {
        let scratch = Scratch::new();
        let profile = scratch.assert_unharmed(HEAP, &[&wrapper(&scratch, flags), "four_callers"]);
        assert_totals(&profile.table("heap"), "allocate", [400, 400_000_000, 4_000_000, 0]);
        let stacks = profile.table("heap_stacks").containing("site", &place_of("wrapper.c", "wrapper"));
        for mark in ["first", "second", "third", "fourth"] {
            let caller = stacks.containing("callers", &format!(";four_callers {}", place_of("wrapper.c", mark)));
            assert!(caller.only().text("callers").starts_with("main ("), "{stacks}");
            assert_eq!([caller.sum("allocations"), caller.sum("peak_bytes")], [100.0, 1e6], "{flags:?}: {stacks}");
        }
    }
}

#[test]
fn a_peak_counts_only_what_was_held_together_whenever_that_was() {
    let scratch = Scratch::new();
    let program = wrapper(&scratch, &["-O2"]);
    for (scenario, peak) in [("in_turn", 3e6), ("never_at_their_own_peaks", 16e5), ("late", 2e3), ("threads", 4e6)] {
        let heap = scratch.assert_unharmed(&["--heap", "--force"], &[&program, scenario]).table("heap");
        assert_eq!(peak_at(&heap, "wrapper.c", "wrapper"), peak, "{scenario}: {heap}");
    }
}

#[test]
fn callers_are_told_apart_where_frames_vary_in_size() {
    let scratch = Scratch::new();
    let stacks = scratch.assert_unharmed(HEAP, &[&wrapper(&scratch, &["-O2"]), "varying_frames"]).table("heap_stacks");
    let allocations = ["shallow (", "deep ("].map(|caller| stacks.containing("callers", caller).sum("allocations"));
    assert_eq!(allocations, [300.0, 300.0], "{stacks}");
}

#[test]
fn nested_containers_allocate_on_the_programs_line_at_any_optimisation() {
    let scratch = Scratch::new();
    for level in ["-O0", "-O2"] {
        let program = scratch.compile("g++", "heap/nested.cpp", &["-g", level]);
        let heap = scratch.assert_unharmed(&["--heap", "--force"], &[&program]).table("heap");
        let allocations = |mark| heap.containing("site", &place_of("nested.cpp", mark)).sum("allocations");
        assert_eq!(["cube", "shared", "copy"].map(allocations), [123.0, 2.0, 40_000.0], "{level}: {heap}");
    }
}

#[test]
fn containers_on_one_line_share_a_peak_and_have_their_callers() {
    let scratch = Scratch::new();
    for flags in [&["-O0"][..], &["-O2"], &["-O2", "-static-libstdc++"]] {
        let program = scratch.compile("g++", "heap/vectors.cpp", &[&["-g"], flags].concat());
        let profile = scratch.assert_unharmed(&["--heap", "--force"], &[&program]);
        assert_eq!(peak_at(&profile.table("heap"), "vectors.cpp", "three vectors"), 24e5, "{flags:?}");
        let stacks = profile.table("heap_stacks").containing("site", &place_of("vectors.cpp", "three vectors"));
        assert_eq!(stacks.only().text("callers"), format!("main {}", place_of("vectors.cpp", "caller")));
    }
}

#[test]
fn a_preloaded_allocator_stays_in_use_and_is_counted() {
    let scratch = Scratch::new();
    let program = [&blocks(&scratch, &[]), "forms"];
    let alone = scratch.command_line(&program).env("LD_PRELOAD", JEMALLOC).succeed();
    assert_ne!(alone.stdout, scratch.command_line(&program).succeed().stdout, "the block sizes tell them apart");
    scratch.kymo_run(HEAP, &program).env("LD_PRELOAD", JEMALLOC).finish().assert_ends_as(&alone);
    let heap = scratch.profile().table("heap");
    assert_forms(&heap);
    assert!(heap.warnings.contains("lack C++'s new"), "{heap}");
}

#[test]
fn an_allocator_that_cannot_be_seen_is_left_alone_and_said_to_be_so() {
    for (source, flag, cause) in [
        ("own_allocator.c", "-pthread", "its malloc is in the program itself"),
        ("heap/arrays.f90", "-fsanitize=address", "a sanitizer keeps it"),
    ] {
        let scratch = Scratch::new();
        let program = scratch.compile("gfortran", source, &["-O1", flag]);
        let heap = scratch.assert_unharmed(&["--heap", "--io"], &[&program]).table("heap");
        assert!(heap.rows.is_empty() && heap.warnings.contains(cause), "{heap}");
    }
}

#[test]
fn unless_asked_for_no_wrapper_is_loaded_and_the_tables_say_so() {
    let scratch = Scratch::new();
    let maps = scratch.kymo_run(&["-H", "off"], &["cat", "/proc/self/maps"]).succeed().stdout;
    assert!(maps.contains("libkymo_runtime") && !maps.contains("libkymo_heap") && !maps.contains("libkymo_io"));
    for (name, option) in [("heap", "--heap"), ("heap_stacks", "--heap"), ("io", "--io")] {
        let table = scratch.profile().table(name);
        assert!(table.rows.is_empty() && table.warnings.contains(&format!("kymo run {option}`")), "{table}");
    }
    assert!(scratch.kymo_run(&["-H", "yes"], &["true"]).finish().stderr.contains("write on or off"));
}

#[test]
fn quantum_espressos_totals_are_glibcs_and_the_aligned_allocations() {
    let scratch = Scratch::new();
    let aligned = scratch.compile("gcc", "heap/count_aligned.c", &["-shared", "-fPIC"]);
    let mut run = crate::support::Mpi::OpenMpi.mpirun(&scratch, 1);
    run.env("OMP_NUM_THREADS", "1").env("OPENBLAS_NUM_THREADS", "1").env("MEMUSAGE_PROG_NAME", "pw.x");
    // Behind kymo's wrappers, these two count the very same run.
    run.args(["env", &format!("LD_PRELOAD=libmemusage.so:{aligned}")]);
    run.args([crate::support::KYMO, "run", "-q", "--heap", "--no-follow", "-o", crate::support::EXPERIMENT]);
    run.args(["pw.x", "-in", &program_source("silicon_carbide.in")]);
    let usage = run.succeed().stderr;
    let after = |label: &str| -> f64 {
        let rest = usage.split_once(label).expect(&usage).1.trim_start_matches("\x1b[0m").trim_start();
        rest.split([' ', ',', '\n']).next().unwrap().parse().expect(&usage)
    };
    let heap = scratch.profile().table("heap");
    let calls = ["malloc|", "realloc|", "calloc|", "aligned calls:"].map(after).iter().sum();
    assert_near(heap.sum("allocations"), calls, 0.001, &heap);
    assert_near(heap.sum("bytes"), after("heap total:") + after("aligned bytes:"), 0.001, &heap);
}
