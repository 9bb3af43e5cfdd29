//! A program finds the symbols that it would find without kymo.

use std::collections::BTreeSet;

use crate::support::{EXPERIMENT, KYMO, Mpi, MpiRecord, Run, Scratch};

const PLUGIN: [&str; 2] = ["-shared", "-fPIC"];
/// What programs look for in order to find a profiler.
const PROFILER_INTERFACES: [&str; 7] =
    ["__kymo_", "__gmon_start__", "__cyg_profile_", "__fort_prof_", "__collector_", "collector", "ompt_start_tool"];
const ALL_WRAPPERS: [&str; 3] = ["--force", "--heap", "--io"];

fn exported_names(scratch: &Scratch) -> Vec<String> {
    let preloaded = scratch.kymo_run(&ALL_WRAPPERS, &["printenv", "LD_PRELOAD"]).succeed().stdout;
    let list =
        scratch.command_line(&["nm", "-Dj", "--defined-only"]).args(preloaded.trim().split(':')).succeed().stdout;
    let is_wrapper = |name: &&str| !name.is_empty() && !PROFILER_INTERFACES.iter().any(|it| name.starts_with(it));
    list.lines().filter(is_wrapper).map(str::to_owned).collect()
}

/// Gives the names that are found.
#[track_caller]
fn assert_dlsym_finds_the_same(compiler: &str, flags: &[&str]) -> BTreeSet<String> {
    let scratch = Scratch::new();
    let program = scratch.compile(compiler, "harm/look_up.c", &[&["-Wl,--no-as-needed"], flags].concat());
    let names = exported_names(&scratch);
    let words: Vec<_> = [&program].into_iter().chain(&names).map(String::as_str).collect();
    let found = scratch.assert_ends_as_unprofiled(&ALL_WRAPPERS, &words);
    assert!(found.status.success() && names.len() > found.stdout.lines().count(), "{found}");
    found.stdout.lines().map(str::to_owned).collect()
}

#[test]
fn dlsym_finds_no_wrapper_of_a_library_that_is_absent() {
    let found = assert_dlsym_finds_the_same("gcc", &[]);
    assert!(found.contains("pthread_create") && found.contains("malloc"), "{found:?}");
    assert!(assert_dlsym_finds_the_same("gcc", &["-lgomp"]).contains("GOMP_parallel"));
}

#[test]
fn dlsym_finds_only_what_each_mpi_library_has() {
    for mpi in Mpi::ALL {
        let library = format!("{} -show | grep -o -- '-lmpi[a-z_]*' | tail -1", mpi.c_compiler());
        let library = Scratch::new().command_line(&["sh", "-c", &library]).succeed().stdout;
        assert!(assert_dlsym_finds_the_same(mpi.c_compiler(), &[library.trim()]).contains("MPI_Send"), "{mpi:?}");
    }
}

#[track_caller]
fn assert_takes_the_same_branch_and_is_recorded(scratch: &Scratch, mpi: Mpi, program: &[&str]) {
    let alone = mpi.mpirun(scratch, 2).args(program).succeed();
    let run = [KYMO, "run", "-q", "--force", "-o", EXPERIMENT, "--"];
    mpi.mpirun(scratch, 2).args(run).args(program).finish().assert_ends_as(&alone);
    assert!(alone.stdout.starts_with("value 42"), "{alone}");
    let broadcast = if alone.stdout.contains("large 1 1") { "Bcast_c" } else { "Bcast" };
    for rank in MpiRecord::read(&scratch.join(EXPERIMENT)).0 {
        assert_eq!(rank.calls(), format!("Init {broadcast} Barrier Finalize"), "{mpi:?} {program:?}");
    }
}

#[test]
fn a_weak_symbol_is_null_where_mpi_lacks_the_function() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let program = scratch.compile(mpi.c_compiler(), "harm/optional_mpi.c", &["-O2"]);
        assert_takes_the_same_branch_and_is_recorded(&scratch, mpi, &[&program]);
    }
}

#[test]
fn the_same_holds_in_a_plugin_that_brings_mpi_however_it_is_opened() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let plugin = scratch.compile(mpi.c_compiler(), "harm/optional_mpi.c", &PLUGIN);
        let host = scratch.compile("gcc", "harm/scopes.c", &[]);
        // gprof's hook in the program would otherwise take the place of kymo's.
        let gprof_host = scratch.compile_as("gprof_host", "gcc", "harm/scopes.c", &["-pg", "-rdynamic"]);
        let ways = ["local", "lazy", "deep", "global"].map(|how| (&host, how));
        for (host, how) in ways.into_iter().chain([(&gprof_host, "local")]) {
            assert_takes_the_same_branch_and_is_recorded(&scratch, mpi, &[host, how, &plugin, "main"]);
        }
    }
}

#[test]
fn a_name_comes_and_goes_with_its_library_and_stays_in_its_scope() {
    let scratch = Scratch::new();
    let host = scratch.compile("gcc", "harm/scopes.c", &[]);
    let needs_mpi = scratch.compile("gcc", "harm/needs_mpi.c", &PLUGIN);
    let probes = scratch.compile("gcc", "mpi/serial.c", &PLUGIN);
    let stubs = ["gnu", "sysv"].map(|style| {
        let flags = [&PLUGIN[..], &[&format!("-Wl,--hash-style={style}")]].concat().join(" ");
        scratch.compile_as(style, "gcc", "mpi/serial_stubs.c", &Vec::from_iter(flags.split(' ')))
    });
    for stubs in stubs {
        let other = format!("{stubs}.copy");
        std::fs::copy(&stubs, &other).unwrap();
        let steps = format!(
            "local {needs_mpi} local {stubs} local {needs_mpi} local {probes} main briefly {other} global {other} init"
        );
        let words = Vec::from_iter([&*host].into_iter().chain(steps.split_whitespace()));
        let alone = scratch.command_line(&words).succeed();
        assert!(alone.stderr.starts_with("refused\nlocal 0\nlocal 0\nrefused\nlocal 0\n"), "{alone}");
        assert!(alone.stderr.ends_with("briefly 0\nglobal 1\ninit 1\n"), "{alone}");
        scratch.assert_unharmed(&["--force"], &words);
        assert_eq!(MpiRecord::read(&scratch.join(EXPERIMENT)).0[0].calls(), "Init");
    }
}
