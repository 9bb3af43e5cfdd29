//! `kymo run` before and after the program: bad input, the directory, ranks, the archive and the summary.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{EXPERIMENT, Finished, Job, KYMO, Mpi, Run, Scratch, wait_until};
use kymo_format::read::{Experiment, Launch};
use kymo_format::settings::Flag;

/// Each summary ends with the command to run next.
const SUMMARY_MARK: &str = "Next:";

#[track_caller]
fn assert_refused(command: &mut Command, code: i32, cause: &str) {
    let finished = command.finish();
    let is_one_line = finished.stderr.lines().count() == 1 && finished.stdout.is_empty();
    assert!(finished.status.code() == Some(code) && is_one_line && finished.stderr.contains(cause), "{finished}");
}

fn write_executable(scratch: &Scratch, name: &str, content: &[u8]) {
    fs::write(scratch.join("content"), content).unwrap();
    // By a child: a file that this process had open for writing could be busy when it is run.
    scratch.command_line(&["install", "content", name]).succeed();
}

fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

fn numbered(scratch: &Scratch) -> Vec<String> {
    names_in(scratch.path()).into_iter().filter(|name| name.ends_with(".kymo")).collect()
}

fn open(scratch: &Scratch, name: &str) -> Experiment {
    Experiment::open(&scratch.join(name)).unwrap()
}

fn claimed_ranks(scratch: &Scratch, name: &str) -> Vec<u32> {
    let mut ranks: Vec<_> = open(scratch, name).launches.iter().filter_map(Launch::number).collect();
    ranks.sort_unstable();
    ranks
}

/// `kymo run ARGUMENTS` as one task of a Slurm step.
fn slurm_task(scratch: &Scratch, job: u32, (rank, ranks): (u32, u32), arguments: &[&str]) -> Command {
    let mut command = scratch.kymo();
    let variables = [("JOB_ID", job), ("STEP_ID", 0), ("PROCID", rank), ("STEP_NUM_TASKS", ranks)];
    command.envs(variables.map(|(name, value)| (format!("SLURM_{name}"), value.to_string())));
    command.arg("run").args(arguments);
    command
}

/// Holds each command at a gate until all have started, so that they really race.
fn race(scratch: &Scratch, commands: impl Iterator<Item = Command>) -> Vec<Finished> {
    let gate = fs::File::create(scratch.join("gate")).unwrap();
    gate.lock().unwrap();
    let start = |command: Command| {
        let mut held = scratch.command_line(&["sh", "-c", "echo held; exec flock --shared gate \"$@\"", "sh", KYMO]);
        let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
        held.args(command.get_args()).envs(variables).start()
    };
    let jobs: Vec<Job> = commands.map(start).collect();
    jobs.iter().for_each(|job| job.wait_for_output("held"));
    gate.unlock().unwrap();
    let finished: Vec<_> = jobs.into_iter().map(Job::finish).collect();
    finished.iter().for_each(|rank| assert!(rank.status.success(), "{rank}"));
    finished
}

fn summaries(ranks: &[Finished]) -> usize {
    ranks.iter().map(|rank| rank.stderr.matches(SUMMARY_MARK).count()).sum()
}

#[test]
fn a_usage_error_is_one_line() {
    let scratch = Scratch::new();
    for (arguments, code, cause) in [
        ("run", 125, "PROGRAM"),
        ("run --forse true", 125, "--force"),
        ("run --rate 10001 true", 125, "10000"),
        ("run --rate -1 true", 125, "10000"),
        ("run --clock sundial true", 125, "clock_gettime"),
        ("run --max-size lots true", 125, "1GiB"),
        ("run --sampler dice true", 125, "timer"),
        ("doctor --format yaml", 2, "json"),
        ("repot", 2, "report"),
    ] {
        assert_refused(scratch.kymo().args(arguments.split(' ')), code, cause);
    }
    assert_eq!(names_in(scratch.path()), [""; 0]);
}

#[test]
fn options_reach_the_settings_however_they_are_spelled() {
    let scratch = Scratch::new();
    let options = ["--rate", "1 kHz", "--clock", "Clock-GetTime", "--max-size", "500 mb", "--sampler", "TIMER"];
    scratch.record(&[&options[..], &["--no-follow", "--no-archive"]].concat(), &["true"]);
    let settings = open(&scratch, EXPERIMENT).launches[0].settings.unwrap();
    assert_eq!((settings.rate_hz, settings.clock_name(), settings.max_size), (1000, "clock_gettime", 500_000_000));
    assert!([Flag::NO_FOLLOW, Flag::NO_ARCHIVE, Flag::TIMER_ONLY].iter().all(|&flag| settings.has(flag)));
    assert_eq!(settings.flags.count_ones(), 3);
}

#[test]
fn arguments_after_the_program_are_its_own_in_any_encoding() {
    let scratch = Scratch::new();
    let mut command = scratch.kymo();
    command.args(["run", "-q", "sh", "-c", "printf '%s|' \"$@\" >said", "sh", "-o", "--", "--help", ""]);
    assert_eq!(command.arg(OsStr::from_bytes(b"\xff")).succeed().stderr, "");
    assert_eq!(fs::read(scratch.join("said")).unwrap(), b"-o|--|--help||\xff|");
}

#[test]
fn a_program_that_cannot_be_recorded_is_refused_and_leaves_nothing() {
    let scratch = Scratch::new();
    let mut foreign = fs::read(scratch.compile("gcc", "burn.c", &[])).unwrap();
    write_executable(&scratch, "cut", &foreign[..100]);
    const MACHINE_OFFSET: usize = 18;
    const POWERPC_64: u8 = 21;
    foreign[MACHINE_OFFSET] = POWERPC_64;
    write_executable(&scratch, "foreign", &foreign);
    scratch.compile_as("static", "gcc", "burn.c", &["-static"]);
    scratch.compile_as("static-pie", "gcc", "burn.c", &["-static-pie"]);
    write_executable(&scratch, "script", b"#! ./static 0\n");
    write_executable(&scratch, "orphan", b"#!/bin/sh\r\n");
    write_executable(&scratch, "loop", b"#!./loop\n");
    for (program, code, cause) in [
        ("no-such-program", 127, "PATH"),
        ("./no\nsuch", 127, "no\\nsuch"),
        ("burn", 127, "./burn"),
        ("./orphan", 127, "/bin/sh\\r"),
        ("./content", 126, "chmod"),
        ("/", 126, "directory"),
        ("./cut", 126, "format"),
        ("./loop", 126, "cannot start"),
        ("./static", 125, "statically"),
        ("./static-pie", 125, "statically"),
        ("./script", 125, "./static is statically"),
        ("./foreign", 125, "architecture"),
    ] {
        assert_refused(scratch.kymo().args(["run", "-o", "new/exp", program]), code, cause);
        assert!(!scratch.join("new").exists(), "{program}");
    }
}

#[test]
fn a_launch_that_fails_at_the_last_moment_replaces_nothing() {
    let scratch = Scratch::new();
    write_executable(&scratch, "loop", b"#!./loop\n");
    scratch.record(&[], &["true"]);
    let before = names_in(&scratch.join(EXPERIMENT));
    assert_refused(&mut scratch.kymo_run(&["--force"], &["./loop"]), 126, "cannot start");
    assert_eq!(names_in(&scratch.join(EXPERIMENT)), before);
    assert_eq!(scratch.profile().table("processes").only().text("command"), "true");
}

#[test]
fn scripts_run_with_or_without_an_interpreter_line() {
    let scratch = Scratch::new();
    write_executable(&scratch, "with", b"#!/usr/bin/env sh\nexit 3\n");
    write_executable(&scratch, "without", b"exit 3\n");
    for script in ["./with", "./without"] {
        let finished = scratch.kymo().args(["run", "-q", script]).finish();
        assert_eq!((finished.status.code(), &*finished.stderr), (Some(3), ""));
    }
}

#[test]
fn a_run_that_recorded_no_process_says_so() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "burn.c", &["-static"]);
    // That it is static cannot be read beforehand.
    fs::set_permissions(&program, Permissions::from_mode(0o111)).unwrap();
    let finished = scratch.kymo_unprivileged().args(["run", "-q", &program, "0"]).succeed();
    assert!(finished.stderr.contains("no process was recorded"), "{finished}");
}

#[test]
fn the_environment_gains_the_runtime_first_and_keeps_the_users_libraries() {
    let scratch = Scratch::new();
    let inner = [KYMO, "run", "-q", "-o", "inner", "cat", "/proc/self/environ"];
    let finished = scratch.kymo_run(&["-q"], &inner).env("LD_PRELOAD", "libm.so.6 libdl.so.2").succeed();
    let values = |name| finished.stdout.split('\0').filter_map(|entry| entry.strip_prefix(name)).collect::<Vec<_>>();
    let (preload, record) = (values("LD_PRELOAD="), values("KYMO_RECORD="));
    assert_eq!((preload.len(), record.len()), (1, 1));
    assert!(preload[0].ends_with("/libkymo_runtime.so:libm.so.6:libdl.so.2"), "{preload:?}");
    assert_eq!(preload[0].matches("libkymo_runtime").count(), 1, "{preload:?}");
    assert!(record[0].contains("/inner/run-"), "{record:?}");
}

#[test]
fn paths_may_hold_spaces_colons_and_other_scripts() {
    let scratch = Scratch::new();
    let directory = scratch.join("расчёт 1: 熱");
    fs::create_dir(&directory).unwrap();
    let program = scratch.compile_as("расчёт 1: 熱/my app:β", "gcc", "burn.c", &["-O2"]);
    let mut command = scratch.kymo();
    command.current_dir(&directory).env("KYMO_CACHE", &directory).env("XDG_CACHE_HOME", scratch.path());
    assert!(command.args(["run", &program, "0.1"]).succeed().stderr.contains("work"));
    assert!(scratch.profile_at(directory.join("my app:β.1.kymo")).total_s("work") > 0.0);
}

#[test]
fn an_experiment_is_replaced_only_by_force_and_other_files_never() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join(EXPERIMENT)).unwrap();
    scratch.record(&[], &["echo", "first"]);
    let command = || scratch.profile().table("processes").only().text("command").to_owned();
    assert_refused(&mut scratch.kymo_run(&[], &["echo", "second"]), 125, "--force");
    assert_eq!(command(), "echo first");

    let old_run = open(&scratch, EXPERIMENT).run_directory;
    fs::create_dir(scratch.join("exp/run-notes")).unwrap();
    scratch.record(&["--force"], &["echo", "second"]);
    assert_eq!(command(), "echo second");
    assert!(!old_run.exists() && scratch.join("exp/run-notes").exists());
}

#[test]
fn what_is_no_experiment_of_this_version_is_untouched_even_by_force() {
    for (file, content, cause) in [
        ("exp", "a file", "not a kymo experiment"),
        ("exp/results.txt", "precious", "not a kymo experiment"),
        ("exp/manifest.json", r#"{"name": "a web app"}"#, "not a kymo experiment"),
        ("exp/manifest.json", r#"{"kymo_format": 99}"#, "newer"),
    ] {
        let scratch = Scratch::new();
        let file = scratch.join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        assert_refused(&mut scratch.kymo_run(&["--force"], &["echo", "ran"]), 125, cause);
        assert_eq!(fs::read_to_string(&file).unwrap(), content);
        assert_eq!(names_in(file.parent().unwrap()).len(), 1);
    }
}

#[test]
fn an_unwritable_output_is_refused() {
    let scratch = Scratch::new();
    let locked = scratch.join("locked");
    fs::create_dir(&locked).unwrap();
    fs::set_permissions(&locked, Permissions::from_mode(0o555)).unwrap();
    for output in ["locked", "locked/exp"] {
        assert_refused(scratch.kymo_unprivileged().args(["run", "-o", output, "true"]), 125, "cannot write");
    }
}

#[test]
fn a_directory_removed_during_the_run_is_one_line() {
    let scratch = Scratch::new();
    let program = ["sh", "-c", "until rm -rf exp 2>/dev/null; do :; done; exit 7"];
    assert_refused(&mut scratch.kymo_run(&[], &program), 7, "removed");
}

#[test]
fn the_default_number_goes_above_all_others() {
    let scratch = Scratch::new();
    scratch.kymo().args(["run", "-q", "true"]).succeed();
    fs::write(scratch.join("true.7.kymo"), "").unwrap();
    scratch.kymo().args(["run", "-q", "true"]).succeed();
    assert_eq!(numbered(&scratch), ["true.1.kymo", "true.7.kymo", "true.8.kymo"]);
}

#[test]
fn runs_outside_a_job_never_share_a_directory() {
    let scratch = Scratch::new();
    race(&scratch, (0..12).map(|_| scratch.command_line(&[KYMO, "run", "-q", "true"])));
    assert_eq!(numbered(&scratch).len(), 12);
}

#[test]
fn two_jobs_of_many_ranks_race_into_one_directory_each() {
    const RANKS: u32 = 24;
    let scratch = Scratch::new();
    let task =
        |index: u32| slurm_task(&scratch, index % 2, (index / 2, RANKS), &["-q", "true", &(index % 2).to_string()]);
    race(&scratch, (0..2 * RANKS).map(task));
    assert_eq!(numbered(&scratch), ["true.1.kymo", "true.2.kymo"]);
    for name in numbered(&scratch) {
        assert_eq!(claimed_ranks(&scratch, &name), Vec::from_iter(0..RANKS));
        let processes = scratch.profile_at(name).table("processes");
        assert_eq!(processes.with("command", processes.texts("command")[0]).rows.len(), RANKS as usize);
    }
}

#[test]
fn racing_ranks_replace_an_experiment_exactly_once() {
    const RANKS: u32 = 24;
    let scratch = Scratch::new();
    // The same job number twice: then only the claims tell the jobs apart.
    for job in [1, 2, 2] {
        let arguments = ["-q", "-o", EXPERIMENT, "--force", "true"];
        race(&scratch, (0..RANKS).map(|rank| slurm_task(&scratch, job, (rank, RANKS), &arguments)));
        assert_eq!(claimed_ranks(&scratch, EXPERIMENT), Vec::from_iter(0..RANKS));
        assert_eq!(names_in(&scratch.join(EXPERIMENT)).len(), 2, "a manifest and one run");
    }
}

#[test]
fn a_late_rank_finds_its_job_and_a_requeued_job_is_another() {
    let scratch = Scratch::new();
    let task = |job, rank| slurm_task(&scratch, job, (rank, 2), &["-q", "true"]);
    task(1, 0).succeed();
    task(2, 0).succeed();
    task(2, 1).env("SLURM_RESTART_COUNT", "1").succeed();
    task(1, 1).succeed();
    // A second `kymo run` in the same rank.
    task(1, 1).succeed();
    let ranks: Vec<_> = numbered(&scratch).iter().map(|name| claimed_ranks(&scratch, name)).collect();
    assert_eq!(ranks, [vec![0, 1], vec![0], vec![1], vec![1]]);
}

#[test]
fn pmix_ranks_join_by_namespace() {
    let scratch = Scratch::new();
    for (namespace, rank) in [("a", "0"), ("b", "1"), ("a", "1")] {
        let variables = [("PMIX_NAMESPACE", namespace), ("PMIX_RANK", rank)];
        scratch.kymo().args(["run", "-q", "true"]).envs(variables).succeed();
    }
    assert_eq!([claimed_ranks(&scratch, "true.1.kymo"), claimed_ranks(&scratch, "true.2.kymo")], [&[0, 1][..], &[1]]);
}

#[test]
fn real_launchers_give_one_experiment_and_one_summary() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let finished = mpi.mpirun(&scratch, 4).args([KYMO, "run", "true"]).succeed();
        assert_eq!(numbered(&scratch), ["true.1.kymo"], "{finished}");
        assert_eq!(claimed_ranks(&scratch, "true.1.kymo"), [0, 1, 2, 3]);
        assert_eq!(summaries(&[finished]), 1, "{mpi:?}");
    }
}

#[test]
fn jobs_of_a_real_launcher_never_fill_each_others_gaps() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        for rank in 0..2 {
            let only_one = format!("[ ${{PMI_RANK:-$PMIX_RANK}} != {rank} ] || \"$0\" run -q true; exit");
            mpi.mpirun(&scratch, 2).args(["sh", "-c", &only_one, KYMO]).succeed();
        }
        assert_eq!(numbered(&scratch), ["true.1.kymo", "true.2.kymo"], "{mpi:?}");
    }
}

#[test]
fn of_ranks_that_finish_together_one_prints_the_summary() {
    const RANKS: u32 = 16;
    let scratch = Scratch::new();
    let wait_for_all = format!(": >arrived.$$; until set -- arrived.*; [ $# = {RANKS} ]; do sleep 0.1; done");
    let arguments = ["-o", EXPERIMENT, "sh", "-c", &wait_for_all];
    let ranks = race(&scratch, (0..RANKS).map(|rank| slurm_task(&scratch, 1, (rank, RANKS), &arguments)));
    assert_eq!(summaries(&ranks), 1);
}

#[test]
fn the_last_rank_prints_the_summary_even_if_others_were_not_profiled() {
    let scratch = Scratch::new();
    let task = |rank, script| slurm_task(&scratch, 1, (rank, 3), &["-o", EXPERIMENT, "sh", "-c", script]);
    let last = task(2, "echo started; until [ -e go ]; do sleep 0.05; done").start();
    last.wait_for_output("started");
    assert_eq!(task(0, "true").succeed().stderr, "");
    fs::write(scratch.join("go"), "").unwrap();
    assert_eq!(summaries(&[last.finish()]), 1);
}

#[test]
fn a_large_job_gets_a_command_in_place_of_the_summary() {
    let scratch = Scratch::new();
    let said = |rank| slurm_task(&scratch, 1, (rank, 257), &["-o", "big job", "true"]).succeed().stderr;
    assert_eq!(said(1), "");
    assert!(said(0).ends_with("kymo analyze 'big job'\n"));
}

fn archive(scratch: &Scratch) -> Vec<PathBuf> {
    let Ok(experiment) = Experiment::open(&scratch.join(EXPERIMENT)) else { return Vec::new() };
    let entries = fs::read_dir(experiment.run_directory.join("binaries")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn archived_copy(scratch: &Scratch, original: &str) -> Option<PathBuf> {
    let content = fs::read(scratch.join(original)).unwrap();
    let is_finished = |path: &PathBuf| path.extension().is_none_or(|extension| extension != "part");
    archive(scratch).into_iter().filter(is_finished).find(|path| fs::read(path).is_ok_and(|copy| copy == content))
}

fn compile_with_debug_file(scratch: &Scratch, source: &str, build_id: &str) {
    scratch.compile_as("app", "gcc", source, &["-O2", "-g", build_id]);
    scratch.command_line(&["objcopy", "--only-keep-debug", "app", "app.dbg"]).succeed();
    scratch.command_line(&["objcopy", "--strip-all", "--add-gnu-debuglink=app.dbg", "app"]).succeed();
}

#[test]
fn the_program_and_its_debug_file_are_archived_while_it_runs() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        compile_with_debug_file(&scratch, "signal_log.c", build_id);
        let _job = scratch.kymo_run(&["-q", "--rate", "0"], &["./app"]).start();
        wait_until("the debug file is archived", || archived_copy(&scratch, "app.dbg").is_some());
        let copy = archived_copy(&scratch, "app").unwrap();
        assert_eq!(archived_copy(&scratch, "app.dbg"), Some(copy.with_added_extension("debug")));
    }
}

#[test]
fn a_copy_that_was_cut_short_is_made_at_the_end() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        compile_with_debug_file(&scratch, "burn.c", build_id);
        let cut =
            "./app 0.1; cd exp/run-*/binaries && for copy in *; do : >${copy%.part}.part; rm -f ${copy%.part}; done";
        scratch.record(&[], &["sh", "-c", cut]);
        let copy = archived_copy(&scratch, "app").unwrap();
        assert!(archived_copy(&scratch, "app.dbg").is_some() && !copy.with_added_extension("part").exists());
    }
}

#[test]
fn another_build_is_never_archived_in_the_place_of_the_one_that_ran() {
    let scratch = Scratch::new();
    scratch.compile_as("app", "gcc", "burn.c", &["-O2"]);
    scratch.compile_as("rebuilt", "gcc", "burn.c", &["-O0"]);
    scratch.record(&[], &["sh", "-c", "./app 0.1; rm -f exp/run-*/binaries/*; mv rebuilt app"]);
    assert_eq!(archived_copy(&scratch, "app"), None);
}

#[test]
fn no_archive_keeps_no_copy() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "burn.c", &["-O2"]);
    scratch.record(&["--no-archive"], &[&program, "0.1"]);
    assert_eq!(archived_copy(&scratch, "burn"), None);
}
