//! OpenMP programs from GCC and clang, on libgomp and libomp.

use crate::support::{Mpi, Profile, Run, Scratch, assert_near};

const OPENMP: [&str; 3] = ["-O2", "-g", "-fopenmp"];
const PASSIVE: [&str; 2] = ["env", "OMP_WAIT_POLICY=passive"];

/// Records with passive waiting and some more variables, and compares with the program alone.
#[track_caller]
fn unharmed<'a>(scratch: &'a Scratch, options: &[&str], words: &[&str]) -> Profile<'a> {
    scratch.assert_unharmed(&[&["--force"], options].concat(), &[&PASSIVE, words].concat())
}

fn record<'a>(scratch: &'a Scratch, options: &[&str], words: &[&str]) -> Profile<'a> {
    scratch.record(&[&["--force"], options].concat(), &[&PASSIVE, words].concat())
}

#[test]
fn timed_each_way_of_waiting_is_told_from_work() {
    let scratch = Scratch::new();
    for (compiler, preload) in [("gcc", ""), ("clang", ""), ("gcc", "libomp.so.5")] {
        let program = scratch.compile(compiler, "openmp_waits.c", &OPENMP);
        let mut run = scratch.kymo_run(&["-q", "--force"], &[&PASSIVE[..], &[&program]].concat());
        run.env("LD_PRELOAD", preload).succeed();
        let table = scratch.profile().table("openmp");
        assert_eq!((table.rows.len(), table.sum("calls"), table.sum("tasks")), (7, 7.0, 4.0), "{compiler}: {table}");
        for (function, expected) in [
            ("closing_barrier", [0.2, 0.2, 0.0]),
            ("inner_barrier", [0.2, 0.2, 0.0]),
            ("critical_section", [0.4, 0.2, 0.2]),
            ("lock", [0.4, 0.2, 0.2]),
            ("failed_test", [0.2, 0.0, 0.0]),
            ("ordered_loop", [0.4, 0.2, 0.2]),
            ("tasks_in_barrier", [0.4, 0.0, 0.0]),
        ] {
            let rows = table.containing("region", &format!("{function} (openmp_waits.c:"));
            let (row, context) = (rows.only(), format!("{compiler} {preload}: {rows}"));
            let [work_s, idle_s, lock_s] = ["work_s", "idle_s", "lock_s"].map(|column| row.number(column));
            assert_eq!(row.number("threads"), 2.0, "{context}");
            assert_near(work_s + idle_s + lock_s, 2.0 * row.number("time_s"), 1e-3, &context);
            assert_near(work_s, expected[0], 0.15, &context);
            assert!((idle_s - expected[1]).abs() < 0.04 && (lock_s - expected[2]).abs() < 0.04, "{context}");
        }
    }
}

#[test]
fn reductions_tasks_cancellation_nesting_and_fork_are_unharmed() {
    let scratch = Scratch::new();
    for compiler in ["g++", "clang++"] {
        let program = scratch.compile(compiler, "openmp_constructs.cpp", &[&OPENMP[..], &["-latomic"]].concat());
        let table = unharmed(&scratch, &[], &["OMP_CANCELLATION=true", &program]).table("openmp");
        for (function, calls, tasks) in [("loops", 4, 0), ("copied_objects", 1, 3), ("nested", 3, 0), ("forked", 1, 0)]
        {
            let rows = table.containing("region", function);
            assert_eq!((rows.sum("calls"), rows.sum("tasks")), (calls.into(), tasks.into()), "{compiler}: {rows}");
        }
        assert!(table.containing("region", "task_reductions").sum("tasks") >= 15.0, "{table}");
    }
}

#[test]
fn the_old_interface_and_its_smaller_locks_work() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "openmp_old_interface.c", &OPENMP);
    let table = unharmed(&scratch, &[], &[&program]).table("openmp");
    assert_eq!((table.only().number("calls"), table.only().number("threads")), (2.0, 3.0));
}

#[test]
fn each_library_keeps_its_own_private_libgomp() {
    let scratch = Scratch::new();
    let mut copy =
        std::fs::read(scratch.command("gcc").arg("-print-file-name=libgomp.so").succeed().stdout.trim()).unwrap();
    let soname = copy.windows(13).position(|bytes| bytes == b"libgomp.so.1\0").unwrap();
    copy[soname..][..12].copy_from_slice(b"libgomp-2.so");
    std::fs::write(scratch.join("libgomp-2.so"), copy).unwrap();
    let plugin = |name, flags: &[&str]| {
        scratch.compile_as(name, "gcc", "openmp_plugin.c", &[&OPENMP, &["-shared", "-fPIC"][..], flags].concat())
    };
    let two = plugin("two.so", &["-DTHREADS=2"]);
    let three = plugin("three.so", &["-DTHREADS=3", "libgomp-2.so", "-Wl,-rpath,$ORIGIN"]);
    let host = scratch.compile("gcc", "openmp_plugin_host.c", &["-ldl"]);
    let table = unharmed(&scratch, &[], &[&host, &two, &three]).table("openmp");
    assert_eq!((table.only().number("calls"), table.only().number("threads")), (4.0, 3.0));
}

#[test]
fn timed_workers_stacks_continue_in_the_opener_and_spinning_folds() {
    let scratch = Scratch::new();
    for (compiler, level) in [("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2")] {
        let program = scratch.compile(compiler, "openmp_stacks.c", &[level, "-g", "-fopenmp"]);
        // libomp yields as it spins, which on a busy machine leaves it no time to be sampled in.
        let profile = scratch.record(&["--force"], &["env", "OMP_WAIT_POLICY=active", "KMP_USE_YIELD=0", &program]);
        let stacks = profile.table("stacks");
        let context = format!("{compiler} {level}: {stacks}");
        for start in ["main;first;region;work", "main;second;region;work", "main;inner;inner_work"] {
            assert_near(stacks.filter(|row| row.text("stack").starts_with(start)).sum("self_s"), 0.2, 0.3, &context);
        }
        assert!(stacks.with("stack", "main;second;region;[openmp wait]").sum("self_s") > 0.1, "{context}");
        let internals = profile.table_with("stacks", &["--internals"]);
        assert!(internals.containing("stack", "[openmp wait]").rows.is_empty(), "{internals}");
        for name in ["_omp_fn", "omp_outlined"] {
            assert!(internals.containing("stack", name).rows.is_empty(), "{internals}");
        }
    }
}

#[test]
fn a_region_that_begins_with_inlined_code_keeps_its_own_site() {
    let scratch = Scratch::new();
    let profile = record(&scratch, &[], &[&scratch.compile("gcc", "openmp_inlined.c", &OPENMP)]);
    assert!(profile.table("openmp").only().text("region").starts_with("main (openmp_inlined.c:"));
    assert_eq!(profile.table("stacks").containing("stack", "count").texts("stack"), ["main;count"]);
}

#[test]
fn timed_fortran_regions_and_locks_are_named_by_their_routine() {
    let scratch = Scratch::new();
    let program = scratch.compile("gfortran", "openmp_module.f90", &["-O0", "-g", "-fopenmp"]);
    let profile = unharmed(&scratch, &[], &[&program]);
    let table = profile.table("openmp");
    assert_eq!(table.only().text("region"), "solver::sweep (openmp_module.f90:12)");
    assert!(table.only().number("lock_s") > 0.1, "{table}");
    let stacks = profile.table("stacks").containing("stack", "omp_get_wtime");
    assert!(stacks.texts("stack").contains(&"sweeps;solver::sweep;omp_get_wtime"), "{stacks}");
}

#[test]
fn another_ompt_tool_gets_its_turn_and_that_is_said() {
    let scratch = Scratch::new();
    let tool = scratch.compile_as("tool.so", "clang", "openmp_tool.c", &["-shared", "-fPIC"]);
    let source = crate::support::program_source("openmp_tool.c");
    for (flag, libraries) in [("-O2", &tool[..]), (&tool, ""), (&source, "")] {
        let program = scratch.compile("clang", "openmp_stacks.c", &["-g", "-fopenmp", flag]);
        let mut run = scratch.kymo_run(&["-q", "--force"], &[&PASSIVE[..], &[&program]].concat());
        assert_eq!(run.env("OMP_TOOL_LIBRARIES", libraries).succeed().stdout, "tool started\n");
        let table = scratch.profile().table("openmp");
        assert!(table.rows.is_empty() && table.warnings.contains("OMPT tool"), "{flag}: {table}");
    }
}

#[test]
fn a_runtime_that_is_linked_statically_is_said_to_be_unseen() {
    let scratch = Scratch::new();
    let object = scratch.compile_as("stacks.o", "gcc", "openmp_stacks.c", &[&OPENMP[..], &["-c"]].concat());
    scratch.command("gcc").args([&object, "-l:libgomp.a", "-pthread", "-ldl", "-o", "static"]).succeed();
    let table = unharmed(&scratch, &[], &["./static"]).table("openmp");
    assert!(table.rows.is_empty() && table.warnings.contains("linked statically"), "{table}");
}

fn recorded_bytes(path: &std::path::Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| recorded_bytes(&entry.unwrap().path())).sum(),
        Err(_) if path.extension().is_some_and(|it| it == "stream") => path.metadata().unwrap().len(),
        Err(_) => 0,
    }
}

#[test]
fn hot_constructs_are_counted_exactly_in_bounded_space() {
    let scratch = Scratch::new();
    for compiler in ["gcc", "clang"] {
        let program = scratch.compile(compiler, "openmp_hot.c", &OPENMP);
        for (options, threads, kind, count, calls, tasks) in [
            (["--budget", "0.01"], 1, "regions", "100000", 100_000, 0),
            (["--max-size", "64KiB"], 2, "regions", "10000", 10_000, 0),
            (["--budget", "0.01"], 2, "tasks", "200000", 1, 200_000),
            (["--budget", "off"], 1, "locks", "1000000", 1, 0),
            (["--budget", "off"], 1, "criticals", "1000000", 1, 0),
        ] {
            let threads_variable = format!("OMP_NUM_THREADS={threads}");
            let profile = record(
                &scratch,
                &[&options[..], &["--rate", "0"]].concat(),
                &[&threads_variable, &program, kind, count],
            );
            let table = profile.table("openmp");
            let figures = ["calls", "tasks", "threads"].map(|column| table.only().number(column));
            assert_eq!(figures, [calls, tasks, threads].map(f64::from), "{compiler} {kind}: {table}");
            assert!(table.only().number("work_s") > 0.0, "{table}");
            assert!(recorded_bytes(&profile.path) < 160 << 10, "{compiler} {kind}: {}", recorded_bytes(&profile.path));
        }
    }
}

#[test]
fn timed_a_region_that_opened_in_a_pause_counts_from_the_resume() {
    let scratch = Scratch::new();
    for compiler in ["gcc", "clang"] {
        let program = scratch.compile(compiler, "openmp_paused.c", &[&OPENMP[..], &["-D_GNU_SOURCE"]].concat());
        let table = record(&scratch, &["--paused"], &[&program]).table("openmp");
        assert_eq!((table.only().number("calls"), table.only().number("threads")), (0.0, 2.0), "{table}");
        assert_near(table.only().number("work_s"), 0.4, 0.15, &table);
    }
}

#[test]
fn timed_mending_a_fault_gains_what_its_finding_predicted() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "openmp_faults.c", &OPENMP);
    let run = |fault| {
        let finished = scratch.kymo_run(&["--force"], &[&PASSIVE[..], &[&program, fault]].concat()).succeed();
        let findings = scratch.profile().table("findings").filter(|row| !row.is_null("gain_s"));
        (finished.stdout.trim().parse::<f64>().unwrap(), finished.stderr.replace('\n', " "), findings)
    };
    let (mended_s, _, findings) = run("none");
    assert!(findings.rows.is_empty(), "{findings}");
    for (fault, kind, words) in [("uneven", "thread_imbalance", "thread 1 works"), ("serial", "serial", "is serial")] {
        let (faulty_s, summary, findings) = run(fault);
        assert_near(faulty_s - mended_s, findings.with("kind", kind).only().number("gain_s"), 0.2, &findings);
        assert!(summary.contains(words), "{summary}");
    }
    let efficiency = scratch.profile().table("efficiency");
    assert_near(efficiency.with("metric", "openmp").only().number("value"), 2.0 / 3.0, 0.1, &efficiency);
}

#[test]
fn timed_a_hybrid_programs_efficiency_is_the_product_and_time_in_mpi_is_not_serial() {
    let scratch = Scratch::new();
    let program = scratch.compile(Mpi::Mpich.c_compiler(), "openmp_hybrid.c", &OPENMP);
    let run = [crate::support::KYMO, "run", "-q", "-o", crate::support::EXPERIMENT, &program];
    Mpi::Mpich.mpirun(&scratch, 2).args(run).env("OMP_WAIT_POLICY", "passive").succeed();
    let table = scratch.profile().table("efficiency");
    let value = |metric: &str| table.with("metric", metric).only().number("value");
    assert_near(value("openmp"), 0.75, 0.15, &table);
    assert_near(value("parallel"), value("load_balance") * value("communication") * value("openmp"), 1e-9, &table);
    assert!(scratch.profile().table("findings").with("kind", "serial").rows.is_empty());
}

#[test]
fn timed_the_hottest_serial_function_is_named() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "openmp_stacks.c", &OPENMP);
    let findings = record(&scratch, &[], &[&program]).table("findings");
    assert_eq!(findings.with("kind", "serial").only().text("function"), "serial_work", "{findings}");
}

#[test]
fn timed_threads_or_ranks_bound_to_one_core_are_told_so() {
    let scratch = Scratch::new();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let core = allowed.trim().split([',', '-']).next().unwrap();
    let threads = scratch.compile("gcc", "openmp_stacks.c", &OPENMP);
    let findings = record(&scratch, &[], &["taskset", "-c", core, &threads]).table("findings");
    assert!(findings.with("kind", "shared_core").only().text("text").contains(&format!("share core {core}")));

    let burn = scratch.compile("gcc", "burn.c", &["-O2"]);
    let ranks = [crate::support::KYMO, "run", "-q", "-o", "ranks", "taskset", "-c", core, &burn, "0.4"];
    Mpi::Mpich.mpirun(&scratch, 2).args(ranks).succeed();
    let findings = scratch.profile_at("ranks").table("findings");
    assert_eq!(findings.with("kind", "shared_core").only().text("ranks"), "0-1", "{findings}");
}
