//! Recorded addresses get the right names and lines, however the program was built and whatever becomes of it.

use crate::support::{EXPERIMENT, Profile, Run, Scratch, Table, program_source};
use rustix::process::Signal;

const FLAGS: &[&str] = &["-O2", "-g"];

#[track_caller]
fn assert_inlined_line_is_hot(profile: &Profile, options: &[&str]) {
    let source = program_source("inlined_work.c");
    let line = std::fs::read_to_string(&source).unwrap().lines().position(|line| line.contains("hot line")).unwrap();
    let lines = profile.table_with("lines", options);
    let hottest = &lines.rows[0];
    assert_eq!((hottest.text("function"), hottest.text("file")), ("inner", source.as_str()), "{lines}");
    assert_eq!(hottest.number("line"), line as f64 + 1.0);
    assert_eq!(profile.table_with("stacks", options).rows[0].text("stack"), "main;outer;inner");
}

/// Builds another program in the place of `program`, with other functions at the same addresses.
fn rebuild(scratch: &Scratch, program: &str) {
    scratch.compile_as(program, "gcc", "children.c", FLAGS);
}

#[test]
fn inlined_functions_have_their_own_names_and_lines() {
    let builds =
        [("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4"), ("gcc", "-gz"), ("gcc", "-no-pie"), ("clang", "-fuse-ld=lld")];
    for (compiler, flag) in builds {
        println!("{compiler} {flag}");
        let scratch = Scratch::new();
        let program = scratch.compile(compiler, "inlined_work.c", &["-O2", "-g", flag]);
        assert_inlined_line_is_hot(&scratch.record(&[], &[&program]), &[]);
    }
}

#[test]
fn a_debug_file_is_found_by_debuglink() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "inlined_work.c", FLAGS);
    scratch.command_line(&["objcopy", "--only-keep-debug", &program, "work.debug"]).succeed();
    scratch.command_line(&["objcopy", "--strip-all", "--add-gnu-debuglink=work.debug", &program]).succeed();
    assert_inlined_line_is_hot(&scratch.record(&[], &[&program]), &[]);
}

#[test]
fn a_debug_file_is_found_by_build_id_even_after_a_report_without_it() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "inlined_work.c", &["-O2", "-g", "-Wl,--build-id=0xabcdef0123456789"]);
    std::fs::create_dir_all(scratch.join("debug/.build-id/ab")).unwrap();
    let debug_file = "debug/.build-id/ab/cdef0123456789.debug";
    scratch
        .command_line(&["objcopy", "--only-keep-debug", "--compress-debug-sections", &program, debug_file])
        .succeed();
    scratch.command_line(&["strip", &program]).succeed();
    let profile = scratch.record(&[], &[&program]);
    assert_eq!(profile.total_s("inner"), 0.0);
    assert_inlined_line_is_hot(&profile, &["--debug-dir", "debug"]);
}

#[test]
fn timed_cpp_names_keep_namespaces_and_template_arguments() {
    for flags in [FLAGS, &["-O2"]] {
        let scratch = Scratch::new();
        let profile = scratch.record(&[], &[&scratch.compile("g++", "templates.cpp", flags)]);
        profile.assert_burned("physics::Grid<double, 3>::sweep", 0.2);
    }
}

#[test]
fn timed_fortran_names_read_module_and_routine_without_debug_information() {
    let scratch = Scratch::new();
    let profile = scratch.record(&[], &[&scratch.compile("gfortran", "automatic_arrays.f90", &["-O1", "-fno-inline"])]);
    assert!(profile.total_s("smoothing::smooth") > 0.2, "{}", profile.table("functions"));
}

#[test]
fn timed_a_stripped_program_is_grouped_by_function_and_said_to_lack_names() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "burn.c", &["-O0", "-s"]);
    let run = scratch.kymo_run(&[], &[&program, "0.3"]).succeed();
    assert!(run.stderr.contains("stripped") || run.stderr.contains("no debug information"), "{run}");
    let own = scratch.profile().table("functions").with("module", "burn");
    let hot = own.filter(|row| row.number("self_s") > 0.01);
    assert!(hot.only().number("self_s") > 0.24 && hot.only().text("function").contains("0x"), "{own}");
}

#[test]
fn a_rebuild_after_the_run_does_not_spoil_the_profile() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        let program = scratch.compile("gcc", "inlined_work.c", &["-O2", "-g", build_id]);
        let profile = scratch.record(&[], &[&program]);
        rebuild(&scratch, &program);
        assert_inlined_line_is_hot(&profile, &[]);
    }
}

#[test]
fn timed_a_rebuild_after_a_killed_run_does_not_spoil_the_profile() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "two_phases.c", FLAGS);
    let job = scratch.kymo_run(&["-q"], &[&program, "0.3", "0"]).start();
    job.wait_for_output("waits");
    job.signal_group(Signal::KILL);
    job.finish();
    rebuild(&scratch, &program);
    scratch.profile().assert_burned("first_phase", 0.3);
}

#[test]
fn a_rebuild_with_no_archive_gives_a_message_and_no_wrong_name() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        let program = scratch.compile("gcc", "burn.c", &["-O2", "-g", build_id]);
        let profile = scratch.record(&["--no-archive"], &[&program, "0.2"]);
        rebuild(&scratch, &program);
        let own = profile.table("functions").with("module", "burn");
        assert!(own.sum("self_s") > 0.15 && own.warnings.contains("burn"), "{own}");
        assert!(own.texts("function").iter().all(|name| !name.contains("child") && *name != "main"), "{own}");
    }
}

#[test]
fn an_experiment_opens_elsewhere_with_the_program_gone() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "inlined_work.c", FLAGS);
    scratch.record(&[], &[&program]);
    std::fs::remove_file(program).unwrap();
    std::fs::rename(scratch.join(EXPERIMENT), scratch.join("moved")).unwrap();
    assert_inlined_line_is_hot(&scratch.profile_at("moved"), &[]);
}

#[test]
fn a_read_only_experiment_opens() {
    let scratch = Scratch::new();
    scratch.record(&[], &[&scratch.compile("gcc", "burn.c", FLAGS), "0.2"]);
    scratch.command_line(&["chmod", "-R", "a=rX", EXPERIMENT]).succeed();
    let arguments = ["report", EXPERIMENT, "--table", "functions", "--format", "json"];
    let report = scratch.kymo_unprivileged().args(arguments).finish();
    scratch.command_line(&["chmod", "-R", "u+w", EXPERIMENT]).succeed();
    let functions = Table::parse(&report);
    assert!(functions.with("function", "work").sum("self_s") > 0.15 && functions.warnings.is_empty(), "{functions}");
}
