//! Every process is recorded, once, and lives as it would without kymo.

use std::collections::BTreeSet;

use crate::support::{EXPERIMENT, Row, Run, Scratch, with_each_sampler};

const FLAGS: &[&str] = &["-O2", "-g", "-pthread"];

#[track_caller]
fn assert_child_is_recorded_apart(how: &str) {
    with_each_sampler("499", |scratch, options| {
        let profile = scratch.record(options, &[&scratch.compile("gcc", "children.c", FLAGS), how]);
        for function in ["before_child", "in_child", "after_child"] {
            profile.assert_burned(function, 0.2);
        }
        let busy = profile.table("processes").filter(|row| row.number("sampled_s") > 0.1);
        let (parent, child) = (busy.with("exit_code", 0), busy.with("exit_code", 3));
        assert_ne!(parent.only().value("pid"), child.only().value("pid"));
        crate::support::assert_near(parent.sum("cpu_s"), 0.4, 0.2, &busy);
        crate::support::assert_near(child.sum("cpu_s"), 0.2, 0.2, &busy);
    });
}

#[test]
fn timed_a_forked_child_is_recorded_apart() {
    assert_child_is_recorded_apart("fork");
}

#[test]
fn timed_a_child_that_execs_is_recorded_apart() {
    assert_child_is_recorded_apart("exec");
}

#[test]
fn timed_a_vforked_child_is_recorded_apart() {
    assert_child_is_recorded_apart("vfork");
}

#[test]
fn timed_a_spawned_child_is_recorded_apart() {
    assert_child_is_recorded_apart("posix_spawn");
}

#[test]
fn timed_children_of_system_and_popen_are_recorded_apart() {
    assert_child_is_recorded_apart("system");
    assert_child_is_recorded_apart("popen");
}

#[test]
fn timed_a_child_with_a_cleared_environment_is_recorded() {
    assert_child_is_recorded_apart("cleared");
    assert_child_is_recorded_apart("posix_spawn_cleared");
}

#[test]
fn a_cleared_environment_looks_empty() {
    let scratch = Scratch::new();
    let run = scratch.kymo_run(&["-q"], &["env", "-i", "env"]).succeed();
    assert_eq!(run.stdout, "");
    assert_eq!(scratch.profile().table("processes").rows.len(), 2);
}

#[test]
fn timed_no_follow_leaves_children_alone() {
    for how in ["fork", "exec", "system"] {
        let scratch = Scratch::new();
        let profile = scratch.record(&["--no-follow"], &[&scratch.compile("gcc", "children.c", FLAGS), how]);
        assert_eq!(profile.table("processes").only().number("exit_code"), 0.0);
        assert_eq!(profile.total_s("in_child"), 0.0);
        profile.assert_burned("after_child", 0.2);
    }
}

#[test]
fn timed_forks_beside_recording_threads_count_nothing_twice() {
    with_each_sampler("2000", |scratch, options| {
        let profile = scratch.record(options, &[&scratch.compile("gcc", "fork_with_threads.c", FLAGS), "10", "1"]);
        let processes = profile.table("processes").with("status", "exited");
        let pids: BTreeSet<_> = processes.rows.iter().map(|row| row.number("pid") as u32).collect();
        assert_eq!((processes.rows.len(), pids.len()), (11, 11), "{processes}");
        profile.assert_burned("in_thread", 0.8);
        profile.assert_burned("in_child", 0.4);
    });
}

#[test]
fn timed_a_process_of_a_gigabyte_forks() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "fork_with_threads.c", FLAGS);
    let profile = scratch.record(&["--rate", "2000"], &[&program, "2", "1024"]);
    assert_eq!(profile.table("processes").with("status", "exited").rows.len(), 3);
    profile.assert_burned("in_child", 0.4);
}

#[test]
fn a_chain_of_a_thousand_execs_is_recorded_to_its_end() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "exec_chain.c", FLAGS);
    let processes = scratch.assert_unharmed(&["--rate", "10000"], &[&program, "1000"]).table("processes");
    assert_eq!(processes.rows.len(), 1001);
    assert!(processes.with("command", format!("{program} 0")).only().number("sampled_s") > 0.2);
}

#[test]
fn timed_recording_goes_on_after_a_failed_exec() {
    with_each_sampler("499", |scratch, options| {
        let profile = scratch.assert_unharmed(options, &[&scratch.compile("gcc", "exec_chain.c", FLAGS), "0"]);
        assert_eq!(profile.table("processes").only().text("status"), "exited");
        profile.assert_burned("after_failed_exec", 0.3);
    });
}

#[test]
fn twenty_thousand_threads_need_few_files_and_descriptors_and_little_memory() {
    with_each_sampler("499", |scratch, options| {
        let program = scratch.compile("gcc", "short_threads.c", FLAGS);
        let run = scratch.kymo_run_under(&["prlimit", "--nofile=64"], options, &[&program, "20000", "0"]).succeed();
        let growth = Row(serde_json::from_str(&run.stdout).unwrap());
        assert!(growth.number("more_descriptors") <= 2.0 && growth.number("more_pages") < 2000.0, "{growth}");
        let sizes = scratch.command_line(&["find", EXPERIMENT, "-type", "f", "-printf", "%s\n"]).succeed().stdout;
        let bytes: u64 = sizes.lines().map(|size| size.parse::<u64>().unwrap()).sum();
        assert!(sizes.lines().count() < 30 && bytes < 8 << 20, "{sizes}");
        assert_eq!(scratch.profile().table("processes").only().number("dropped_events"), 0.0);
    });
}

#[test]
fn timed_a_program_may_close_every_descriptor_and_reuse_the_numbers() {
    with_each_sampler("1000", |scratch, options| {
        let profile = scratch.assert_unharmed(options, &[&scratch.compile("gcc", "closes_descriptors.c", FLAGS)]);
        profile.assert_burned("after_closing", 0.5);
    });
}

#[test]
fn timed_the_process_ends_with_its_last_thread_after_main_calls_pthread_exit() {
    with_each_sampler("499", |scratch, options| {
        let profile = scratch.assert_unharmed(options, &[&scratch.compile("gcc", "main_exits_first.c", FLAGS)]);
        assert_eq!(profile.table("processes").only().text("status"), "exited");
        profile.assert_burned("survivor", 0.3);
    });
}

#[test]
fn timed_a_program_may_enter_a_new_user_namespace() {
    with_each_sampler("499", |scratch, options| {
        let profile = scratch.assert_unharmed(options, &[&scratch.compile("gcc", "new_user_namespace.c", FLAGS)]);
        profile.assert_burned("work", 0.4);
    });
}

#[test]
fn a_static_program_is_refused_by_cause() {
    for linking in ["-static", "-static-pie"] {
        let scratch = Scratch::new();
        let run = scratch.kymo_run(&[], &[&scratch.compile("gcc", "burn.c", &[linking]), "0"]).finish();
        assert!(!run.status.success() && run.stderr.contains("static"), "{run}");
    }
}

#[test]
fn a_static_child_runs_and_is_named_as_unrecorded() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "burn.c", &["-static"]);
    let run = scratch.assert_ends_as_unprofiled(&[], &["env", &program, "0.1"]);
    assert!(run.stderr.contains("static"), "{run}");
}

#[test]
fn a_setuid_program_is_refused_by_cause() {
    let scratch = Scratch::new();
    // Debian's mount is setuid.
    let run = scratch.kymo_unprivileged().args(["run", "mount", "--version"]).finish();
    assert!(!run.status.success() && run.stderr.contains("setuid"), "{run}");
}
