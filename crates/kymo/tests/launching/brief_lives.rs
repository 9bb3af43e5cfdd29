//! Threads and processes that end at once are still counted, sampled and charged for.

use std::fs;

use crate::support::{EXPERIMENT, Row, Run, Scratch, Table, assert_near, wait_until};

const FLAGS: &[&str] = &["-O2", "-g", "-pthread"];

fn printed(output: &str, name: &str) -> f64 {
    Row(serde_json::from_str(output).unwrap()).number(name)
}

fn sizes_of_files(scratch: &Scratch, pattern: &str) -> Vec<u64> {
    let words = ["find", EXPERIMENT, "-type", "f", "-name", pattern, "-printf", "%s\n"];
    scratch.command_line(&words).succeed().stdout.lines().map(|size| size.parse().unwrap()).collect()
}

#[test]
fn many_brief_threads_are_summed_exactly_even_after_a_kill() {
    for end in ["exit", "kill"] {
        let scratch = Scratch::new();
        let program = scratch.compile("gcc", "brief_lives.c", FLAGS);
        let options = ["-q", "--rate", "0", "--max-size", "128KiB"];
        let run = scratch.kymo_run(&options, &[&program, "threads", "20000", "200000", end]).finish();
        let spent_s = printed(&run.stdout, "cpu_s");
        assert!(sizes_of_files(&scratch, "*.stream").iter().sum::<u64>() < 32 << 10);

        let profile = scratch.profile();
        let process = profile.table("processes");
        assert_eq!([process.sum("threads"), process.sum("dropped_events")], [20001.0, 0.0], "{end}: {process}");
        let threads = profile.table_with("processes", &["--by", "thread"]);
        let (summed, made) =
            (threads.filter(|row| row.is_null("thread")), threads.filter(|row| row.value("thread") != 0));
        assert_eq!(threads.sum("threads"), 20001.0);
        assert!((19000.0..=19900.0).contains(&summed.only().number("threads")), "{summed}");
        // Each thread read its own clock a moment before kymo did.
        assert!((spent_s * 0.999..spent_s * 1.2).contains(&made.sum("cpu_s")), "{spent_s}: {summed}");
        let note = format!("Summed and not listed: {} threads", summed.only().number("threads"));
        let summary = profile.report(&[]).stdout;
        assert!(summary.replace(',', "").contains(&note), "{summary}");
    }
}

#[test]
fn a_thread_with_records_is_listed_and_not_summed_too() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "brief_lives.c", FLAGS);
    let profile = scratch.record(&[], &[&program, "threads", "2000", "1200000", "exit"]);
    let threads = profile.table_with("processes", &["--by", "thread"]);
    let late = threads.filter(|row| !row.is_null("thread") && row.number("thread") > 200.0);
    assert!(late.sum("samples") > 0.0 && late.rows.iter().all(|row| !row.is_null("wall_s")), "{late}");
    assert_eq!([threads.sum("threads"), profile.table("processes").sum("threads")], [2001.0; 2]);
}

#[test]
fn timed_threads_and_children_far_shorter_than_a_tick_get_their_due() {
    for what in ["threads", "children"] {
        let scratch = Scratch::new();
        let program = scratch.compile("gcc", "brief_lives.c", FLAGS);
        let run = scratch.kymo_run(&["-q"], &[&program, what, "10000", "1500000", "exit"]).succeed();
        scratch.profile().assert_burned("brief_life", printed(&run.stdout, "steps_s"));
    }
}

#[test]
fn children_that_are_killed_at_once_are_counted_and_lose_nothing() {
    for hooks in [&[][..], &["-finstrument-functions"]] {
        let scratch = Scratch::new();
        let program = scratch.compile("gcc", "brief_lives.c", &[FLAGS, hooks].concat());
        scratch.kymo_run(&["-q"], &[&program, "children", "50", "0", "kill"]).finish();
        let profile = scratch.profile();
        let processes = profile.table("processes");
        assert_eq!(processes.with("signal", 9).rows.len(), 51, "{processes}");
        assert!(!processes.warnings.contains("missing") && !processes.warnings.contains("damaged"), "{processes}");
        if !hooks.is_empty() {
            assert_eq!(profile.table("regions").with("name", "brief_life").sum("calls"), 50.0);
        }
    }
}

#[test]
fn each_program_of_a_shell_loop_has_a_row_and_a_measured_cost() {
    for shell in ["dash", "bash"] {
        let scratch = Scratch::new();
        let script = "i=0; while [ $i -lt 100 ]; do /bin/true; i=$((i + 1)); done";
        // A forked child that is sampled before its exec would have a row too.
        let processes = scratch.record(&["--rate", "0"], &[shell, "-c", script]).table("processes");
        let programs = processes.with("command", "/bin/true").with("exit_code", 0);
        assert_eq!((processes.rows.len(), programs.rows.len()), (101, 100), "{processes}");
        assert!(programs.rows.iter().all(|row| row.number("overhead_s") > 0.0), "{programs}");
        assert!(!processes.warnings.contains("missing"), "{processes}");
    }
}

#[test]
fn timed_the_cost_of_starting_threads_grows_with_their_number() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "brief_lives.c", FLAGS);
    let cost_s = |count| {
        let words = [program.as_str(), "threads", count, "0", "exit"];
        let process = scratch.record(&["--force", "--rate", "0"], &words).table("processes");
        assert!(process.sum("overhead_s") < process.sum("cpu_s"), "{process}");
        process.sum("overhead_s")
    };
    assert_near(cost_s("80000") / cost_s("20000"), 4.0, 0.5, "four times the threads");
}

#[test]
fn a_brief_descendant_that_can_open_no_file_still_records_its_exit() {
    let scratch = Scratch::new();
    let script = "for i in 1 2 3 4 5; do (ulimit -n 3; exit 3); done; exit 0";
    let processes = scratch.record(&[], &["sh", "-c", script]).table("processes");
    assert_eq!(processes.with("exit_code", 3).rows.len(), 5, "{processes}");
}

#[test]
fn descendants_that_only_sleep_can_be_steered_and_seen() {
    let scratch = Scratch::new();
    scratch.command_line(&["mkfifo", "gate"]).succeed();
    let script = "exec 3<>gate; (read line <&3) & sh -c 'echo ready; read line <&3' & wait";
    let job = scratch.kymo_run(&["-q"], &["sh", "-c", script]).start();
    job.wait_for_output("ready");
    let rows = |words: &[&str]| Table::parse(&scratch.kymo().args(words).args(["--format", "json"]).succeed());
    wait_until("all three sleep", || rows(&["stacks", EXPERIMENT]).with("state", "blocked").rows.len() == 3);
    let answers = rows(&["ctl", EXPERIMENT, "pause", "--wait", "120s"]);
    assert_eq!((answers.rows.len(), answers.with("acknowledged", true).rows.len()), (3, 3), "{answers}");
    fs::write(scratch.join("gate"), "\n\n").unwrap();
    assert!(job.finish().status.success());
}
