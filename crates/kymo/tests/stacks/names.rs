//! Different functions never share a row, and a runtime library's time is that of the function that was called.

use std::collections::BTreeSet;

use crate::support::{EXPERIMENT, KYMO, Mpi, Profile, Run, Scratch, Table, program_source};

fn set<'a>(texts: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    texts.into_iter().map(str::to_owned).collect()
}

/// The functions that `caller` calls, in the sampled stacks, each with all that lies beneath it.
fn beneath(stacks: &Table, caller: &str) -> BTreeSet<String> {
    let inner = stacks.texts("stack").into_iter().filter_map(|stack| stack.split_once(&format!("{caller};")));
    set(inner.map(|(_, beneath)| beneath))
}

fn namesakes(scratch: &Scratch, compiler: &str, flags: &[&str]) -> String {
    let other = program_source("names/namesakes_other.cpp");
    scratch.compile(compiler, "names/namesakes.cpp", &[&[other.as_str()], flags].concat())
}

const NAMESAKES: [&str; 7] = [
    "apply(int)",
    "apply(double)",
    "scale(char const*)",
    "scale(long)",
    "helper [namesakes.cpp]",
    "helper [namesakes_other.cpp]",
    "alone",
];

/// The clock is read seldom, so whether it is sampled is chance.
fn without_clocks(names: Vec<&str>) -> BTreeSet<String> {
    let is_of_interest = |name: &&str| ["apply", "scale", "helper", "alone"].iter().any(|it| name.starts_with(it));
    names.into_iter().filter(is_of_interest).map(|name| name.replace("long int", "long")).collect()
}

#[test]
fn a_name_gets_its_parameters_or_its_file_only_where_another_has_the_same() {
    let builds: [(&str, &[&str]); 5] = [
        ("g++", &["-O2", "-g"]),
        ("g++", &["-O2"]),
        ("g++", &["-O3", "-gdwarf-4", "-flto"]),
        ("clang++", &["-O1", "-g"]),
        ("clang++", &["-O1", "-gline-tables-only"]),
    ];
    for (compiler, flags) in builds {
        let scratch = Scratch::new();
        let profile = scratch.record(&[], &[&namesakes(&scratch, compiler, flags)]);
        for table in ["functions", "lines"] {
            assert_eq!(without_clocks(profile.table(table).texts("function")), set(NAMESAKES), "{compiler} {flags:?}");
        }
        assert!(beneath(&profile.table("stacks"), "main").contains("apply(int);apply(double)"), "{compiler} {flags:?}");
    }
}

#[test]
fn functions_of_two_libraries_are_told_apart_by_their_binaries() {
    let scratch = Scratch::new();
    let library = scratch.compile_as("libother.so", "g++", "names/namesakes_other.cpp", &["-O2", "-shared", "-fPIC"]);
    let program = scratch.compile("g++", "names/namesakes.cpp", &["-O2", &library]);
    let helpers = scratch.record(&[], &[&program]).table("functions").containing("function", "helper");
    assert_eq!(set(helpers.texts("function")), set(NAMESAKES[4..6].iter().copied()));
}

#[test]
fn a_file_that_is_compiled_twice_has_two_of_each_static_function() {
    let scratch = Scratch::new();
    for (real, entry) in [("float", "in_single"), ("double", "in_double")] {
        let flags = ["-O2", "-g", "-c", &format!("-DREAL={real}"), &format!("-DENTRY={entry}")];
        scratch.compile_as(&format!("{real}.o"), "gcc", "names/precisions.c", &flags);
    }
    let program = scratch.compile("gcc", "names/precisions.c", &["-O2", "-g", "float.o", "double.o"]);
    let kernels = scratch.record(&[], &[&program]).table("functions").containing("function", "kernel");
    assert_eq!(set(kernels.texts("function")), set(["kernel [precisions.c #1]", "kernel [precisions.c #2]"]));
}

#[test]
fn each_entry_of_a_fortran_procedure_has_its_own_calls() {
    for flags in [&["-g"][..], &["-O2"]] {
        let scratch = Scratch::new();
        let program = scratch.compile("gfortran", "names/entries.f90", &[flags, &["-finstrument-functions"]].concat());
        let regions = scratch.record(&[], &[&program]).table("regions");
        let calls = ["prepare", "advance"].map(|name| regions.containing("name", name).sum("calls"));
        assert_eq!(calls, [1.0, 3.0], "{regions}");
    }
}

#[test]
fn regions_and_line_counts_keep_namesakes_apart() {
    let scratch = Scratch::new();
    let program = namesakes(&scratch, "g++", &["-O1", "-g", "-finstrument-functions"]);
    let profile = scratch.record(&[], &[&program]);
    assert_eq!(without_clocks(profile.table("regions").texts("name")), set(NAMESAKES));
    let inside = profile.table_with("functions", &["--region", "apply(double)"]);
    assert!(inside.containing("function", "apply").sum("self_s") > 0.0, "{inside}");

    let scratch = Scratch::new();
    let libraries = scratch.kymo().args(["config", "--libs"]).succeed().stdout;
    let flags = Vec::from_iter(["-g", "-fsanitize-coverage=trace-pc"].into_iter().chain(libraries.split_whitespace()));
    let program = namesakes(&scratch, "g++", &flags);
    let lines = scratch.record(&[], &[&program]).table("lines");
    assert_eq!(without_clocks(lines.filter(|row| !row.is_null("count")).texts("function")), set(NAMESAKES));
}

#[test]
fn an_option_takes_a_whole_name_and_lists_the_choices_for_a_plain_one() {
    let scratch = Scratch::new();
    let profile = scratch.record(&[], &[&namesakes(&scratch, "g++", &["-O2", "-g"])]);
    assert!(profile.report(&["--callers", "apply(double)"]).stdout.contains("apply(int) (namesakes.cpp:10)"));
    assert!(profile.report(&["--source", "helper [namesakes_other.cpp]"]).stdout.contains("burn(0.035)"));
    for (plain, choices) in [("apply", &NAMESAKES[..2]), ("helper", &NAMESAKES[4..6])] {
        let refusal = scratch.kymo().args(["report", EXPERIMENT, "--source", plain]).finish();
        assert!(choices.iter().all(|choice| refusal.stderr.contains(choice)), "{refusal}");
    }
}

#[test]
fn a_comparison_pairs_a_function_that_has_a_namesake_in_only_one_run() {
    let scratch = Scratch::new();
    let program = namesakes(&scratch, "g++", &["-O2", "-g"]);
    scratch.record(&[], &[&program]);
    scratch.kymo().args(["run", "-q", "-o", "part", &program, "only one"]).succeed();
    let changes = Table::parse(&scratch.kymo().args(["diff", EXPERIMENT, "part", "--format", "json"]).succeed());
    let applies = changes.containing("name", "apply");
    assert_eq!(set(applies.texts("name")), set(["apply(int)", "apply(double)"]));
    let paired = applies.with("name", "apply(double)");
    assert!(paired.only().number("old_s") > 0.0 && paired.only().number("new_s") > 0.0, "{changes}");
}

#[test]
fn contained_procedures_of_one_name_have_a_row_each() {
    let without_hosts = ["step [contained.f90 #1]", "step [contained.f90 #2]"];
    for (flag, names) in [("-g", ["north::step", "south::step"]), ("-g0", without_hosts)] {
        let scratch = Scratch::new();
        let profile = scratch.record(&[], &[&scratch.compile("gfortran", "names/contained.f90", &[flag])]);
        assert_eq!(set(profile.table("functions").containing("function", "step").texts("function")), set(names));
    }
}

#[test]
fn each_parallel_construct_has_one_row() {
    for (compiler, flag) in [("g++", "-g"), ("g++", "-g0"), ("clang++", "-g"), ("clang++", "-g0")] {
        let scratch = Scratch::new();
        let program = scratch.compile(compiler, "names/loops.cpp", &["-O2", "-fopenmp", flag]);
        let regions = scratch.record(&[], &[&program]).table("openmp");
        let sweeps = if flag == "-g" {
            ["sweeps (loops.cpp:15 #1)", "sweeps (loops.cpp:15 #2)"]
        } else {
            ["sweeps #1", "sweeps #2"]
        };
        assert_eq!(set(regions.containing("region", "sweeps").texts("region")), set(sweeps), "{compiler}");
        assert_eq!(regions.containing("region", "forall<main::{lambda").rows.len(), 2, "{compiler}: {regions}");
        assert_eq!(regions.containing("region", "unrolled").only().number("calls"), 3.0, "{compiler}: {regions}");
    }
}

fn record_ranks<'a>(scratch: &'a Scratch, ranks: u32, program: &str) -> Profile<'a> {
    // Coarrays need one-sided communication, and this kind of it stays on the host.
    let mut mpirun = Mpi::OpenMpi.mpirun(scratch, ranks);
    mpirun.env("OMPI_MCA_osc", "sm,pt2pt").args([KYMO, "run", "-q", "-o", EXPERIMENT, program]).succeed();
    scratch.profile()
}

#[test]
fn calls_that_gfortrans_line_table_puts_on_one_line_have_a_row_each() {
    for level in ["-O0", "-O2"] {
        let scratch = Scratch::new();
        let program = scratch.compile(&Mpi::OpenMpi.compiler("mpif90"), "names/one_line.f90", &["-g", level]);
        let calls = record_ranks(&scratch, 1, &program).table("mpi");
        let waits = calls.with("call", "MPI_Waitall");
        let counts = BTreeSet::from_iter(waits.rows.iter().map(|row| row.number("calls") as u32));
        assert_eq!(counts, BTreeSet::from([1, 2]), "{calls}");
        assert_eq!(calls.with("call", "MPI_Barrier").only().text("site"), "halo::exchange (one_line.f90:10)");
    }
}

#[test]
fn a_coarray_statement_is_the_site_of_its_barriers() {
    let scratch = Scratch::new();
    let program = scratch.compile("mpif90.openmpi", "names/coarrays.f90", &["-g", "-fcoarray=lib", "-lcaf_openmpi"]);
    let barriers = record_ranks(&scratch, 2, &program).table("mpi").with("call", "MPI_Barrier");
    for (line, calls) in [(6, 6.0), (9, 10.0)] {
        let site = format!("images (coarrays.f90:{line})");
        assert_eq!(barriers.with("site", site).only().number("calls"), calls, "{barriers}");
    }
}

#[test]
fn the_c_library_folds_into_the_function_that_was_called() {
    let builds: [(&str, &[&str]); 3] =
        [("gcc", &["-g", "-D_FORTIFY_SOURCE=2"]), ("gcc", &["-fno-plt"]), ("clang", &["-g", "-fuse-ld=lld"])];
    for (compiler, flags) in builds {
        let scratch = Scratch::new();
        let program = scratch.compile(compiler, "names/runtime_calls.c", &[flags, &["-O2", "-lm"]].concat());
        let profile = scratch.record(&[], &[&program]);
        let stacks = profile.table("stacks");
        for (caller, called) in [("power", "pow"), ("copy", "memcpy"), ("print", "snprintf")] {
            assert_eq!(beneath(&stacks, caller), set([called]), "{compiler} {flags:?}");
        }
        assert!(beneath(&stacks, "waves").contains("wave;sin"), "{stacks}");
        assert!(beneath(&stacks, "waves").is_subset(&set(["wave;sin", "wave"])), "{stacks}");
        assert!(beneath(&stacks, "sort").contains("qsort;compare"), "{stacks}");
        assert_eq!(profile.table("functions").with("function", "pow").only().text("module"), "libm.so.6");

        let internals = profile.table_with("stacks", &["--internals"]);
        assert!(beneath(&internals, "print").iter().any(|inner| inner.split(';').count() > 2), "{internals}");
    }
}

#[test]
fn fortrans_io_folds_into_its_statement_and_a_types_own_procedure_stays() {
    for flags in [&["-g"][..], &["-g", "-static-libgfortran"], &["-static-libgfortran"]] {
        let scratch = Scratch::new();
        let profile = scratch.record(&[], &[&scratch.compile("gfortran", "names/fortran_io.f90", flags)]);
        let called = beneath(&profile.table("stacks"), if flags[0] == "-g" { "output" } else { "main program" });
        let (callbacks, folded): (Vec<_>, Vec<_>) = called.iter().partition(|it| it.contains(';'));
        assert_eq!(callbacks, ["_gfortran_transfer_derived;points::show"], "{flags:?}");
        assert!(folded.iter().any(|it| *it == "_gfortran_transfer_real_write"), "{flags:?}: {folded:?}");
    }
}

#[test]
fn source_is_read_from_a_path_that_is_not_utf8() {
    let scratch = Scratch::new();
    let build = r#"d=$(printf 'caf\351'); mkdir "$d"; cp "$1" "$2" "$d"; gcc -O2 -g "$d/burn.c" -o burn"#;
    scratch.command_line(&["sh", "-ec", build, "sh", &program_source("burn.c"), &program_source("burn.h")]).succeed();
    let listing = scratch.record(&[], &["./burn", "0.1"]).report(&["--source", "work"]).stdout;
    assert!(listing.contains(r"caf\xe9/burn.c") && listing.contains("burn("), "{listing}");
}
