//! Signals and standard streams reach the program as if kymo were not there, and kymo ends as the program did.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use crate::support::{EXPERIMENT, FULL_PIPE, Job, KYMO, Mpi, Run, Scratch, wait_until};
use kymo_format::read::Experiment;
use rustix::process::Signal;

/// A real-time signal queues, so a second delivery cannot hide in the first.
const QUEUED: i32 = 40;
/// Ends `signal_log`. It has the highest number, so whatever was pending before comes first.
const LAST: i32 = 64;

/// `signal_log` under kymo.
struct Logged {
    scratch: Scratch,
    job: Job,
    kymo: i32,
    program: i32,
}

impl Logged {
    fn start(arguments: &[&str]) -> Self {
        let scratch = Scratch::new();
        scratch.compile("gcc", "send_signal.c", &[]);
        let program = scratch.compile("gcc", "signal_log.c", &[]);
        let job = scratch.kymo_run(&["-q"], &[&[&*program], arguments].concat()).start();
        job.wait_for_output("ready");
        let program = job.stdout().split(' ').next().unwrap().parse().unwrap();
        Self { scratch, kymo: job.pid().as_raw_pid(), job, program }
    }

    fn send(&self, number: i32, value: i32, pids: &[i32]) {
        let arguments = [number, value].into_iter().chain(pids.iter().copied()).map(|number| number.to_string());
        self.scratch.command("./send_signal").args(arguments).succeed();
    }

    fn witness(&self) -> i32 {
        let is_witness = |pid: &i32| status(*pid, "PPid") == self.kymo.to_string() && status(*pid, "Name") == "witness";
        let pid = |entry: std::io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
        let find = || fs::read_dir("/proc").unwrap().filter_map(pid).find(is_witness);
        wait_until("the witness has its name", || find().is_some());
        find().unwrap()
    }

    fn finish(self) -> Vec<String> {
        self.send(LAST, 0, &[self.kymo]);
        let finished = self.job.finish();
        assert!(finished.status.success(), "{finished}");
        finished.stdout.lines().skip(1).map(str::to_owned).collect()
    }
}

/// Empty once the process is gone.
fn status(pid: i32, field: &str) -> String {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t")).unwrap_or_default().into()
}

fn is_stopped(pid: i32) -> bool {
    status(pid, "State").starts_with('T')
}

#[test]
fn a_signal_to_kymo_alone_arrives_once_with_its_value() {
    let logged = Logged::start(&[]);
    for signal in [Signal::HUP, Signal::SEGV, Signal::PIPE, Signal::TERM, Signal::CHILD] {
        logged.job.signal(signal);
        logged.job.wait_for_output(&format!("got {}\n", signal.as_raw()));
    }
    logged.send(QUEUED, 1234, &[logged.kymo; 2]);
    let queued = "got 40 with 1234";
    assert_eq!(logged.finish(), ["got 1", "got 11", "got 13", "got 15", "got 17", queued, queued]);
}

#[test]
fn a_signal_to_the_group_arrives_once() {
    let logged = Logged::start(&[]);
    logged.job.signal_group(Signal::TERM);
    logged.send(QUEUED, 0, &[-logged.kymo; 3]);
    assert_eq!(logged.finish(), ["got 15", "got 40", "got 40", "got 40"]);
}

#[test]
fn signals_to_the_group_and_to_kymo_alone_may_alternate() {
    let logged = Logged::start(&[]);
    logged.send(QUEUED, 0, &[-logged.kymo, logged.kymo].repeat(10));
    assert_eq!(logged.finish(), ["got 40"; 20]);
}

#[test]
fn a_signal_to_every_process_in_turn_arrives_once() {
    let logged = Logged::start(&[]);
    logged.send(QUEUED, 0, &[logged.program, logged.witness(), logged.kymo]);
    assert_eq!(logged.finish(), ["got 40"]);
}

#[test]
fn a_program_that_left_the_group_still_gets_its_signals() {
    let logged = Logged::start(&["own-group"]);
    logged.send(QUEUED, 0, &[-logged.kymo]);
    assert_eq!(logged.finish(), ["got 40"]);
}

#[test]
fn a_signal_to_the_witness_alone_swallows_no_later_one() {
    let logged = Logged::start(&[]);
    logged.send(QUEUED, 0, &[logged.witness()]);
    logged.send(QUEUED, 0, &[logged.kymo]);
    assert_eq!(logged.finish(), ["got 40"]);
}

#[test]
fn signals_arrive_when_the_witness_is_stopped_or_gone() {
    for signal in [Signal::STOP, Signal::KILL] {
        let logged = Logged::start(&[]);
        logged.send(signal.as_raw(), 0, &[logged.witness()]);
        logged.send(QUEUED, 0, &[logged.kymo]);
        assert_eq!(logged.finish(), ["got 40"]);
    }
}

#[test]
fn the_witness_answers_to_the_programs_name_and_not_to_kymos() {
    let logged = Logged::start(&["marker"]);
    let command = fs::read_to_string(format!("/proc/{}/cmdline", logged.witness())).unwrap();
    let words: Vec<_> = command.split('\0').filter(|word| !word.is_empty()).collect();
    assert_eq!(words, ["witness", logged.scratch.join("signal_log").to_str().unwrap(), "marker"]);
}

#[test]
fn ctrl_c_on_a_terminal_arrives_once() {
    let scratch = Scratch::new();
    let terminal = scratch.compile("gcc", "on_terminal.c", &["-lutil"]);
    let program = scratch.compile("gcc", "signal_log.c", &[]);
    let shown = scratch.kymo_run_under(&[&terminal], &["-q"], &[&program]).succeed();
    assert_eq!(shown.stdout.matches("got 2").count(), 1, "{shown}");
}

#[test]
fn a_signal_that_mpirun_passes_on_arrives_once_at_each_rank() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let sender = scratch.compile("gcc", "send_signal.c", &[]);
        let program = scratch.compile("gcc", "signal_log.c", &[]);
        let job = mpi.mpirun(&scratch, 2).args([KYMO, "run", "-q", &program]).start();
        wait_until("both ranks are ready", || job.stdout().matches("ready").count() == 2);
        job.signal(Signal::USR1);
        wait_until("both ranks have the signal", || job.stdout().matches("got 10").count() >= 2);
        let output = job.stdout();
        let ranks = output.lines().filter_map(|line| line.strip_suffix(" ready")?.parse().ok());
        let parents: Vec<_> = ranks.map(|pid| status(pid, "PPid")).collect();
        scratch.command_line(&[&sender, &LAST.to_string(), "0"]).args(parents).succeed();
        let finished = job.finish();
        assert_eq!(finished.stdout.matches("got 10").count(), 2, "{mpi:?}: {finished}");
    }
}

#[test]
fn a_job_control_stop_stops_both_and_a_continue_wakes_both() {
    for send in [Job::signal, Job::signal_group] {
        let logged = Logged::start(&[]);
        for round in 1..=2 {
            send(&logged.job, Signal::TSTP);
            wait_until("both have stopped", || is_stopped(logged.kymo) && is_stopped(logged.program));
            send(&logged.job, Signal::CONT);
            wait_until("the program goes on", || logged.job.stdout().matches("got 18").count() >= round);
            // Until this arrives, kymo may still be deciding about the continue.
            logged.send(QUEUED, 0, &[logged.kymo]);
            wait_until("kymo goes on", || logged.job.stdout().matches("got 40").count() >= round);
        }
        assert_eq!(logged.finish(), ["got 18", "got 40", "got 18", "got 40"]);
    }
}

#[test]
fn stopping_only_the_program_leaves_kymo_running() {
    let logged = Logged::start(&[]);
    logged.send(Signal::STOP.as_raw(), 0, &[logged.program]);
    wait_until("the program has stopped", || is_stopped(logged.program));
    logged.send(QUEUED, 0, &[logged.kymo]);
    let pending = || u64::from_str_radix(&status(logged.program, "ShdPnd"), 16).unwrap();
    wait_until("kymo has passed a signal on", || pending() & 1 << (QUEUED - 1) != 0);
    logged.send(Signal::CONT.as_raw(), 0, &[logged.program]);
    assert_eq!(logged.finish(), ["got 18", "got 40"]);
}

#[test]
fn killing_kymo_kills_the_program_and_the_witness() {
    let logged = Logged::start(&[]);
    let others = [logged.program, logged.witness()];
    logged.job.signal(Signal::KILL);
    let is_dead = |pid| matches!(status(pid, "State").chars().next(), None | Some('Z' | 'X'));
    wait_until("both are dead", || others.into_iter().all(is_dead));
}

#[test]
fn a_signal_to_the_programs_parent_reaches_the_real_one() {
    let scratch = Scratch::new();
    let parent = ["sh", "-c", "trap 'echo told' USR1; \"$@\"; echo status $?", "sh"];
    let finished = scratch.kymo_run_under(&parent, &["-q"], &["sh", "-c", "kill -USR1 $PPID"]).succeed();
    assert_eq!(finished.stdout, "told\nstatus 0\n");
}

#[test]
fn the_program_inherits_the_mask_ignored_signals_and_descriptors() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "inheritance.c", &[]);
    scratch.assert_ends_as_unprofiled(&[], &[&program]);
    let alone = scratch.command_line(&[&program, &program]).finish();
    assert!(alone.stdout.contains("ignored 17") && !alone.stdout.contains("open 0"), "{alone}");
    scratch.kymo_run_under(&[&program], &["--force"], &[&program]).finish().assert_ends_as(&alone);
}

#[test]
fn kymo_ends_by_the_programs_signal_and_leaves_no_core() {
    for signal in [Signal::TERM, Signal::INT, Signal::SEGV, Signal::ABORT, Signal::PIPE, Signal::KILL] {
        let scratch = Scratch::new();
        // A shell has its background jobs ignore SIGINT, and these tests may be one.
        let with_cores = ["env", "--default-signal", "sh", "-c", "ulimit -c $(ulimit -Hc); exec \"$@\"", "sh"];
        let script = format!("ulimit -c 0; kill -{} $$", signal.as_raw());
        let finished = scratch.kymo_run_under(&with_cores, &[], &["sh", "-c", &script]).finish();
        assert_eq!(finished.status.into_raw(), signal.as_raw(), "{finished}");
        assert_eq!(scratch.profile().table("processes").only().text("status"), "signaled");
    }
}

#[test]
fn the_exit_code_survives_whatever_happens_to_the_summary() {
    let closed_pipe = "mkfifo pipe; exec 3<>pipe 2>pipe 3<&-";
    for mishap in
        ["exec 2>&-", "exec 2>/dev/full", closed_pipe, "head -c 9000000 /dev/zero >log; exec 2>>log; ulimit -f 8192"]
    {
        let scratch = Scratch::new();
        let wrapper = ["sh", "-c", &format!("{mishap}; exec \"$@\""), "sh"];
        let finished = scratch.kymo_run_under(&wrapper, &[], &["sh", "-c", "exit 7"]).finish();
        assert_eq!(finished.status.code(), Some(7), "{finished}");
    }
}

#[test]
fn a_crashs_signal_ends_kymo_before_there_is_a_program_to_take_it() {
    for signal in [Signal::SEGV, Signal::BUS] {
        let scratch = Scratch::new();
        let wrapper = ["prlimit", "--core=0", "sh", "-c", FULL_PIPE, "sh"];
        let job = scratch.kymo_run_under(&wrapper, &["--no-such-option"], &["true"]).start();
        let field = |name| status(job.pid().as_raw_pid(), name);
        wait_until("its complaint is stuck", || field("Name") == "kymo" && field("State").starts_with('S'));
        job.signal(signal);
        assert_eq!(job.finish().status.signal(), Some(signal.as_raw()));
    }
}

#[test]
fn a_signal_to_the_group_before_the_program_has_joined_it_is_not_lost() {
    let scratch = Scratch::new();
    let library = scratch.compile("gcc", "signal_before_fork.c", &["-shared", "-fPIC"]);
    // The witness's, and the program's.
    for fork in ["1", "2"] {
        let mut command = scratch.kymo_run(&["-q", "--force"], &["sleep", "20"]);
        let run = command.env("LD_PRELOAD", scratch.join(&library)).env("FORK", fork).finish();
        assert_eq!(run.status.signal(), Some(Signal::TERM.as_raw()), "{run}");
    }
}

#[test]
fn a_fatal_signal_ends_a_summary_that_is_stuck() {
    for (signal, wait_status) in [(Signal::TERM, 7 << 8), (Signal::INT, Signal::INT.as_raw())] {
        let scratch = Scratch::new();
        let wrapper = ["env", "--default-signal", "sh", "-c", FULL_PIPE, "sh"];
        let job = scratch.kymo_run_under(&wrapper, &[], &["sh", "-c", "exit 7"]).start();
        let is_elected = |experiment: Experiment| experiment.run_directory.join("summary-1").exists();
        wait_until("the summary has begun", || Experiment::open(&scratch.join(EXPERIMENT)).is_ok_and(is_elected));
        job.signal(signal);
        assert_eq!(job.finish().status.into_raw(), wait_status);
    }
}

#[test]
fn a_pipe_closes_when_the_program_closes_it() {
    let scratch = Scratch::new();
    let program = "echo said; exec >&-; read -r line <go";
    let pipeline = ["sh", "-c", "mkfifo go; \"$@\" | { cat; echo >go; }", "sh"];
    assert_eq!(scratch.kymo_run_under(&pipeline, &["-q"], &["sh", "-c", program]).succeed().stdout, "said\n");
}
