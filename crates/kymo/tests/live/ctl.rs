//! Steering a running job.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::support::{EXPERIMENT, Job, Run, Scratch, Table, assert_says_once, wait_until, with_each_sampler};
use kymo_format::read::Experiment;
use kymo_launch::control::{self, Action, Answer};
use rustix::process::{Pid, Signal, kill_process};

/// No answer takes this long, however loaded the machine.
const WAIT: &str = "120s";

struct Steered<'a> {
    scratch: &'a Scratch,
    job: Job,
}

fn ctl(scratch: &Scratch, words: &[&str]) -> Command {
    let mut command = scratch.kymo();
    command.arg("ctl").args(words).args(["--format", "json"]);
    command
}

#[track_caller]
fn assert_refused(scratch: &Scratch, words: &[&str], cause: &str) {
    let refused = ctl(scratch, words).finish();
    assert!(refused.status.code() == Some(2) && refused.stderr.contains(cause), "{refused}");
}

fn run_directory(scratch: &Scratch) -> PathBuf {
    Experiment::open(&scratch.join(EXPERIMENT)).unwrap().run_directory
}

fn relay(scratch: &Scratch) -> PathBuf {
    let (user, run) = (rustix::process::geteuid().as_raw(), run_directory(scratch));
    format!("/dev/shm/kymo-relay-{user}-{}", run.file_name().unwrap().display()).into()
}

impl<'a> Steered<'a> {
    fn start(scratch: &'a Scratch, options: &[&str]) -> Self {
        let program = scratch.compile_with_api("gcc", "counters/steered.c", &["-O1", "-pthread"]);
        let job = scratch.kymo_run(&[options, &["-q"]].concat(), &[&program]).start();
        job.wait_for_output("ready");
        Self { scratch, job }
    }

    /// Every process must acknowledge.
    #[track_caller]
    fn ctl(&self, words: &[&str]) -> Table {
        let answers = Table::parse(&ctl(self.scratch, &[words, &["--wait", WAIT]].concat()).succeed());
        assert!(!answers.rows.is_empty() && answers.with("acknowledged", false).rows.is_empty(), "{answers}");
        answers
    }

    fn spawn_child(&self) {
        fs::write(self.scratch.join("spawn"), "").unwrap();
        self.job.wait_for_output("child");
    }

    #[track_caller]
    fn finish(self) {
        fs::write(self.scratch.join("done"), "").unwrap();
        let finished = self.job.finish();
        assert!(finished.status.success(), "{finished}");
    }
}

#[test]
fn each_action_is_acknowledged_and_marked() {
    let scratch = Scratch::new();
    let steered = Steered::start(&scratch, &[]);
    assert_eq!(steered.ctl(&[EXPERIMENT, "status"]).only().text("state"), "recording");
    assert_eq!(steered.ctl(&["pause"]).only().text("state"), "paused");
    steered.ctl(&["mark", "while paused"]);
    assert_eq!(steered.ctl(&["resume"]).only().text("state"), "recording");
    let set = steered.ctl(&["set", "--period", "5 ms", "--counters", "STEPS"]);
    assert_eq!((set.only().number("period_us"), set.only().text("backends")), (5000.0, "process,user"));
    wait_until("steps are captured", || scratch.profile().table("counters").with("name", "steps").rows.len() > 5);
    assert_eq!(steered.ctl(&["stop"]).only().text("state"), "stopped");
    assert_says_once(&steered.ctl(&["resume"]), &["stopped for good"]);
    assert_eq!(fs::metadata(relay(&scratch)).unwrap().permissions().mode() & 0o777, 0o600);
    steered.finish();

    assert_eq!(scratch.profile().labels("control"), ["pause", "resume", "set --period 5ms --counters STEPS", "stop"]);
    assert_eq!(scratch.profile().labels("user"), ["while paused"]);
    assert!(!relay(&scratch).exists());
    assert_refused(&scratch, &["status"], "has ended");
}

#[test]
fn a_new_rate_reaches_every_thread_and_interrupts_no_sleep() {
    with_each_sampler("0", |scratch, options| {
        let steered = Steered::start(scratch, options);
        let by_thread = || scratch.profile().table_with("functions", &["--by", "thread"]);
        assert_eq!(by_thread().rows, []);
        steered.ctl(&["set", "--rate", "2 kHz"]);
        wait_until("both threads are sampled", || (0..2).all(|it| by_thread().with("thread", it).sum("self_s") > 0.04));
        steered.ctl(&["set", "--rate", "0"]);
        // Each thread has run since the change by the time of the second answer, or takes at most one more sample.
        steered.ctl(&["status"]);
        let samples = || scratch.profile().table("processes").sum("samples");
        let before = samples();
        steered.ctl(&["status"]);
        steered.finish();
        assert!(samples() <= before + 2.0);
        assert_says_once(&by_thread(), &["Sampling was off", "part of the run"]);
    });
}

#[test]
fn a_later_child_inherits_and_a_suspended_process_holds_up_no_other() {
    let scratch = Scratch::new();
    let steered = Steered::start(&scratch, &[]);
    steered.ctl(&["set", "--rate", "100", "--backends", "user"]);
    let parent = Pid::from_raw(steered.ctl(&["pause"]).only().number("pid") as i32).unwrap();
    steered.spawn_child();
    let both = steered.ctl(&["status"]);
    assert_eq!(both.with("state", "paused").with("rate_hz", 100).with("backends", "user").rows.len(), 2, "{both}");

    // The parent has renewed the relay so far.
    let child = both.filter(|row| row.number("pid") != f64::from(parent.as_raw_pid())).only().number("pid");
    kill_process(parent, Signal::STOP).unwrap();
    let answers = Table::parse(&ctl(&scratch, &["mark", "late", "--wait", "1s"]).succeed());
    assert_eq!(answers.with("pid", parent.as_raw_pid()).only().text("state"), "silent");
    assert_says_once(&answers, &["have not answered"]);
    let marked = || scratch.profile().table("marks").with("label", "late");
    wait_until("the child takes the mark", || !marked().rows.is_empty());
    assert_eq!(marked().only().number("pid"), child);
    steered.job.signal_group(Signal::CONT);
    steered.ctl(&["status"]);
    assert_eq!(marked().rows.len(), 2);
    steered.finish();
}

#[test]
fn simultaneous_marks_all_arrive_and_a_snapshot_reaches_the_stream() {
    let scratch = Scratch::new();
    let steered = Steered::start(&scratch, &["--period", "1ms"]);
    let labels: Vec<String> = (10..22).map(|number| number.to_string()).collect();
    let posts: Vec<Job> = labels.iter().map(|label| ctl(&scratch, &["mark", label, "--wait", WAIT]).start()).collect();
    posts.into_iter().for_each(|post| assert!(post.finish().status.success()));
    let mut marked = scratch.profile().labels("user");
    marked.sort();
    assert_eq!(marked, labels);

    steered.ctl(&["pause"]);
    let outcome = control::post(&scratch.join(EXPERIMENT), &Action::Snapshot, Duration::from_secs(120)).unwrap();
    assert!(matches!(outcome.processes[0].answer, Answer::Acknowledged(_)));
    let captured = scratch.profile().table("counters").rows;
    fs::remove_file(Experiment::open(&scratch.join(EXPERIMENT)).unwrap().launches[0].images[0].live()).unwrap();
    assert!(!captured.is_empty() && scratch.profile().table("counters").rows == captured);
    steered.finish();
}

#[test]
fn bad_input_leaves_the_old_settings() {
    let scratch = Scratch::new();
    let steered = Steered::start(&scratch, &[]);
    let before = steered.ctl(&["set", "--period", "0.5 s"]).rows;
    assert_refused(&scratch, &["set", "--rate", "9", "--counters", "stepz"], "nearest are steps");
    assert_refused(&scratch, &["set", "--backends", "usr"], "nearest are user");
    assert_refused(&scratch, &["set"], "nothing to set");
    assert_refused(&scratch, &["mark", ""], "from 1 to 2048");

    fs::write(run_directory(&scratch).join("control"), [0xff; 3000]).unwrap();
    assert_refused(&scratch, &["status"], "is damaged");
    let mended = steered.ctl(&["mark", "mended"]);
    assert_says_once(&mended, &["was damaged"]);
    assert_eq!(mended.rows, before);

    steered.job.signal_group(Signal::KILL);
    steered.job.finish();
    wait_until("the job has ended", || ctl(&scratch, &["pause"]).finish().stderr.contains("has ended"));
    let _ = fs::remove_file(relay(&scratch));
}
