//! `kymo stacks` and `kymo top` on real jobs: running, hung and killed.

use crate::support::{EXPERIMENT, Job, KYMO, Mpi, Run, Scratch, Table, Terminal, wait_until};
use rustix::process::{Pid, Signal, kill_process};

fn text(scratch: &Scratch, verb: &str) -> String {
    scratch.kymo().args([verb, EXPERIMENT]).succeed().stdout
}

fn rows(scratch: &Scratch, words: &[&str]) -> Table {
    Table::parse(&scratch.kymo().args(words).args([EXPERIMENT, "--format", "JSON"]).succeed())
}

fn rows_once(scratch: &Scratch, words: &[&str], what: &str, is_ready: impl Fn(&Table) -> bool) -> Table {
    let mut table = None;
    wait_until(what, || is_ready(table.insert(rows(scratch, words))));
    table.unwrap()
}

fn start_sleepers(scratch: &Scratch, name: &str, optimisation: &str) -> Job {
    let program = scratch.compile_as(name, "gcc", "sleepers.c", &[optimisation, "-g", "-pthread"]);
    let job = scratch.kymo_run(&["-q"], &[&program]).start();
    job.wait_for_output("ready");
    job
}

fn kill_recorded(table: &Table) {
    for row in &table.with("thread", 0).rows {
        // A launcher ends the other ranks as soon as one dies.
        let _ = kill_process(Pid::from_raw(row.number("pid") as i32).unwrap(), Signal::KILL);
    }
}

/// Each thread's functions, down to the C library.
fn own_functions(table: &Table) -> Vec<String> {
    let own = |stack: &&str| {
        let sites = stack.split(';').filter(|site| site.contains("(sleepers.c:") || *site == "[incomplete]");
        sites.map(|site| site.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    table.texts("stack").iter().map(own).collect()
}

const SLEEPERS: [&str; 4] =
    ["main doze", "plain_thread sleep_until_woken", "plain_thread sleep_until_woken", "array_thread sleep_on_array"];

fn all_sleep(table: &Table) -> bool {
    table.rows.len() == SLEEPERS.len() && table.with("state", "blocked").rows.len() == SLEEPERS.len()
}

#[test]
fn sleeping_threads_are_unwound_and_never_woken() {
    for optimisation in ["-O0", "-O2"] {
        let scratch = Scratch::new();
        let job = start_sleepers(&scratch, "sleepers", optimisation);
        let table = rows_once(&scratch, &["stacks"], "all threads sleep", all_sleep);
        assert_eq!(own_functions(&table), SLEEPERS, "{optimisation}: {table}");
        let text = text(&scratch, "stacks");
        assert!(text.contains("(sleepers), threads 1-2: blocked; stack "), "{text}");

        std::fs::write(scratch.join("wake"), "").unwrap();
        let finished = job.finish();
        assert!(finished.status.success(), "{finished}");
        assert_eq!(rows(&scratch, &["stacks"]).only().text("status"), "exited");
    }
}

#[test]
fn a_thread_that_has_just_woken_is_not_shown_in_its_last_sleep() {
    let scratch = Scratch::new();
    scratch.command_line(&["mkfifo", "gate"]).succeed();
    let script = "exec 3<>gate; echo ready; read line <&3; echo awake; while :; do :; done";
    let job = scratch.kymo_run(&["-q", "--rate", "0"], &["sh", "-c", script]).start();
    job.wait_for_output("ready");
    rows_once(&scratch, &["stacks"], "it sleeps", |it| it.texts("state") == ["blocked"]);
    std::fs::write(scratch.join("gate"), "\n").unwrap();
    job.wait_for_output("awake");
    let table = rows_once(&scratch, &["stacks"], "it answers", |it| !it.warnings.contains("did not answer"));
    assert_eq!(table.only().value("current"), false, "{table}");
}

#[test]
fn a_killed_job_has_its_sleepers_without_having_been_asked() {
    let scratch = Scratch::new();
    let job = start_sleepers(&scratch, "sleepers", "-O2");
    let mut watch = kymo_analysis::live::Watch::new(&scratch.join(EXPERIMENT), None);
    let mut pid = 0;
    wait_until("the sleepers are noted", || {
        let moment = watch.refresh().unwrap();
        pid = moment.processes[0].pid;
        moment.processes[0].threads.iter().skip(1).all(|it| it.state == kymo_analysis::live::State::Blocked)
            && moment.processes[0].threads.len() == SLEEPERS.len()
    });
    kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
    job.finish();
    let table = rows(&scratch, &["stacks"]).with("status", "killed").filter(|row| row.number("thread") > 0.0);
    assert_eq!(own_functions(&table.with("current", true)), SLEEPERS[1..], "{table}");
}

#[test]
fn a_deadlock_is_named_while_it_hangs_and_after_the_kill() {
    for mpi in Mpi::ALL {
        let scratch = Scratch::new();
        let program = scratch.compile(mpi.c_compiler(), "mpi/deadlock.c", &["-g"]);
        let job = mpi.mpirun(&scratch, 3).args([KYMO, "run", "-q", "-o", EXPERIMENT, &program]).start();
        job.wait_for_output("ready");
        let hung = rows_once(&scratch, &["stacks"], "all are stuck", |it| it.with("stuck", true).rows.len() == 3);
        let waits = hung.with("state", "mpi");
        assert_eq!(waits.texts("waits_for"), ["1", "0", "0-1"], "{mpi:?}: {hung}");
        assert!(waits.texts("stack")[0].contains("receive_first (deadlock.c:8)"), "{mpi:?}: {hung}");
        let top = rows(&scratch, &["top", "--rank", "1-2"]);
        assert_eq!(top.texts("call"), ["MPI_Ssend", "MPI_Barrier"], "{mpi:?}: {top}");

        kill_recorded(&hung);
        job.finish();
        let text = text(&scratch, "stacks");
        assert!(text.contains("killed; this is its last moment"), "{mpi:?}: {text}");
        assert!(text.contains("Deadlock: rank 0 (MPI_Wait) -> rank 1 (MPI_Ssend) -> rank 0\n"), "{mpi:?}: {text}");
    }
}

#[test]
fn large_count_calls_deadlock_as_their_plain_forms_do() {
    let scratch = Scratch::new();
    let program = scratch.compile(Mpi::Mpich.c_compiler(), "mpi/deadlock_beside_slow_rank.c", &[]);
    let job = Mpi::Mpich.mpirun(&scratch, 3).args([KYMO, "run", "-q", "-o", EXPERIMENT, &program]).start();
    job.wait_for_output("ready");
    let hung = rows_once(&scratch, &["stacks"], "two are stuck", |it| it.with("stuck", true).rows.len() == 2);
    let text = text(&scratch, "stacks");
    kill_recorded(&hung);
    assert!(text.contains("Deadlock: rank 0 (MPI_Allreduce_c) -> rank 1 (MPI_Recv_c) -> rank 0\n"), "{text}");
}

#[test]
fn a_send_to_a_rank_with_an_unawaited_receive_is_not_called_stuck() {
    let scratch = Scratch::new();
    let program = scratch.compile(Mpi::OpenMpi.c_compiler(), "mpi/deadlock.c", &["-DUNAWAITED_RECEIVE"]);
    let job = Mpi::OpenMpi.mpirun(&scratch, 2).args([KYMO, "run", "-q", "-o", EXPERIMENT, &program]).start();
    job.wait_for_output("ready");
    let hung = rows_once(&scratch, &["stacks"], "a cycle shows", |it| it.with("possible_cycle", 1).rows.len() == 2);
    kill_recorded(&hung);
    assert_eq!(hung.with("stuck", true).rows, [], "{hung}");
}

#[test]
fn top_shows_what_is_hot_now() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "burn.c", &["-O2", "-g"]);
    let _job = scratch.kymo_run(&["-q"], &[&program, "600"]).start();
    wait_until("the job runs", || scratch.kymo().args(["top", EXPERIMENT]).finish().stdout.contains("1 computing"));
    let is_hot = |table: &Table| table.with("function", "work").sum("total_s") > 0.1;
    rows_once(&scratch, &["top", "--table", "functions"], "work is hot", is_hot);
    let refused = scratch.kymo().args(["top", "--rank", "3"]).finish();
    assert_eq!((refused.status.code(), &*refused.stderr), (Some(2), "kymo: exp has no ranks; leave out --rank\n"));
}

#[test]
fn the_screen_follows_a_resize_and_leaves_the_terminal_as_it_was() {
    let scratch = Scratch::new();
    let _job = start_sleepers(&scratch, "red\x1b[31m", "-O2");
    let script = format!(
        "modes=$(stty -g); for key in q interrupt; do '{KYMO}' top && [ $modes = $(stty -g) ] \
         && echo restored by $key; read line; done"
    );
    let terminal = Terminal::start(&scratch, &script);
    terminal.wait_for("(red\\u{1b}[31m)");
    terminal.tmux(&["resize-window", "-x", "30", "-y", "8"]);
    terminal.wait_for("q quits");
    terminal.tmux(&["send-keys", "q"]);
    terminal.wait_for("restored by q");
    terminal.tmux(&["send-keys", "Enter"]);
    terminal.wait_for("q quits");
    terminal.tmux(&["send-keys", "C-c"]);
    terminal.wait_for("restored by interrupt");
}

#[test]
fn the_screen_ends_when_its_terminal_goes_away_with_or_without_a_signal() {
    let scratch = Scratch::new();
    let _job = start_sleepers(&scratch, "sleepers", "-O2");
    // A hangup signals the session's leader, and the others only once that has ended.
    for leader in ["exec", "trap '' HUP;"] {
        let terminal =
            Terminal::start(&scratch, &format!("{leader} sh -c 'echo $$ >pid; exec \"$0\" top' '{KYMO}'; :"));
        terminal.wait_for("q quits");
        let stat = format!("/proc/{}/stat", std::fs::read_to_string(scratch.join("pid")).unwrap().trim());
        drop(terminal);
        wait_until("top ends", || std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z ")));
    }
}
