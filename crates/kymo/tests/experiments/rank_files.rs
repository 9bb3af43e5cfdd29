//! A finished rank of one process leaves one file, and nothing is lost on the way there or afterwards.

use std::fs;
use std::path::PathBuf;

use crate::support::{DAMAGES, EXPERIMENT, Profile, Run, Scratch, wait_until};
use kymo_format::layout;
use kymo_format::read::Experiment;

const FLAGS: &[&str] = &["-O2", "-g"];

fn run_directory(scratch: &Scratch) -> PathBuf {
    Experiment::open(&scratch.join(EXPERIMENT)).unwrap().run_directory
}

/// Of the run's launches.
fn entries(scratch: &Scratch) -> Vec<String> {
    let names = fs::read_dir(run_directory(scratch)).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names =
        Vec::from_iter(names.filter(|it| layout::launch_name(it).is_some()).map(|it| it.into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn one_process_leaves_one_file_whatever_it_execs_and_two_leave_a_directory() {
    let scratch = Scratch::new();
    let burn = scratch.compile("gcc", "burn.c", FLAGS);
    let twice = format!("{burn} 0.1; true");
    let cases: [(&[&str], _, _); 3] = [
        (&[&burn, "0.1"], "rank-0.stream", 1),
        (&["env", "nice", &burn, "0.1"], "rank-0.stream", 3),
        (&["sh", "-c", &twice], "launch-0", 2),
    ];
    for (command, left, images) in cases {
        let profile = scratch.record(&["--force", "--exclude", "nothing"], command);
        assert_eq!(entries(&scratch), [left]);
        let processes = profile.table("processes");
        assert!(processes.rows.len() == images && !processes.warnings.contains("damaged"), "{processes}");
        assert!(profile.total_s("work") > 0.0);
    }
}

/// The child of `_Fork` leaves no trace until it has exec'd.
#[test]
fn a_descendant_that_starts_after_the_launch_has_finished_is_recorded() {
    let scratch = Scratch::new();
    let (late, burn) = (scratch.compile("gcc", "late_child.c", &[]), scratch.compile("gcc", "burn.c", FLAGS));
    scratch.kymo_run(&["-q"], &[&late, "sh", "-c", &format!("{burn} 0.1; : >ended")]).succeed();
    assert_eq!(entries(&scratch), ["rank-0.stream"]);
    fs::write(scratch.join("go"), "").unwrap();
    wait_until("the descendant has ended", || scratch.join("ended").exists());
    assert_eq!(entries(&scratch), ["launch-0", "rank-0.stream"]);
    let functions = scratch.profile().table("functions");
    assert!(
        functions.with("function", "work").sum("total_s") > 0.0 && !functions.warnings.contains("damaged"),
        "{functions}"
    );
}

#[test]
fn a_kill_at_each_step_of_the_finishing_loses_nothing() {
    let scratch = Scratch::new();
    let burn = scratch.compile("gcc", "burn.c", FLAGS);
    // Before the rename, which follows the setting of the time, and among the removals after it. The
    // program itself makes only two of those calls.
    for (calls, when) in [("utimensat", 1), ("unlink,unlinkat", 3), ("unlink,unlinkat", 4), ("unlink,unlinkat", 6)] {
        _ = fs::remove_dir_all(scratch.join(EXPERIMENT));
        let (trace, inject) = (format!("trace={calls}"), format!("inject={calls}:signal=KILL:when={when}"));
        let strace = ["strace", "-f", "-o", "calls", "-e", &trace, "-e", &inject];
        let run = scratch.kymo_run_under(&strace, &["-q"], &["env", &burn, "0.1"]).succeed();
        assert!(run.stderr.contains("the work after the run failed"), "{calls} {when}: {run}");
        assert_eq!(entries(&scratch), ["launch-0", "rank-0.stream"], "{calls} {when}");
        let processes = scratch.profile().table("processes");
        assert!(processes.rows.len() == 2 && processes.warnings.is_empty(), "{calls} {when}: {processes}");
        assert!(scratch.profile().total_s("work") > 0.0);
    }
}

#[test]
fn damage_to_a_rank_file_is_named_by_every_table() {
    let scratch = Scratch::new();
    scratch.record(&[], &[&scratch.compile("gcc", "burn.c", FLAGS), "0.2"]);
    let path = run_directory(&scratch).join("rank-0.stream");
    let bytes = fs::read(&path).unwrap();
    let is_named = |profile: &Profile| {
        ["functions", "marks", "mpi"].map(|table| profile.table(table).warnings.contains(path.to_str().unwrap()))
    };
    assert_eq!(is_named(&scratch.profile()), [false; 3]);
    // The first byte of the first fact, of which the index has a sound copy.
    let mut changed = bytes.clone();
    changed[kymo_format::chunk::HEADER_BYTES] ^= 1;
    fs::write(&path, changed).unwrap();
    assert_eq!(is_named(&scratch.profile()), [true; 3]);
    for (how, damage) in &DAMAGES[1..] {
        damage(&path, bytes.clone()).unwrap();
        assert_eq!(is_named(&scratch.profile()), [true; 3], "{how}");
    }
}
