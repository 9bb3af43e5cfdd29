//! Fatal signals at random moments.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use kymo_format::layout;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::audit::{self, Audit, Totals};
use super::builder::{MpiSource, ProgramSpec};
use super::trial::{Trial, words};
use crate::support::{EXPERIMENT, Finished, Job, Mpi, Run, wait_until};

/// As many as `victim.c` makes.
const ROUNDS: u32 = 600;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Program,
    /// kymo, or `mpirun` above it.
    Launcher,
    Job,
}

/// The event that the kill's delay is counted from.
#[derive(Clone, Copy, Debug, PartialEq)]
enum KillPoint {
    Launch,
    /// The experiment's directory appears.
    Directory,
    Exec,
    Fork,
    Round(u32),
    Exit,
}

impl KillPoint {
    fn precedes_program(self) -> bool {
        matches!(self, Self::Launch | Self::Directory)
    }
}

#[derive(Debug)]
struct Kill {
    signal: Signal,
    target: Target,
    point: KillPoint,
    delay: Duration,
    /// 0 is no MPI, and 1 needs no launcher.
    ranks: u32,
    /// The round from which nothing can be stored.
    full_from: Option<u32>,
}

impl Kill {
    fn choose(trial: &mut Trial) -> Self {
        let random = &mut trial.random;
        let signal = [Signal::KILL, Signal::TERM, Signal::SEGV][random.usize(..3)];
        let point = match random.u32(..10) {
            0 if random.u32(..4) == 0 => KillPoint::Launch,
            0 => KillPoint::Directory,
            1 => KillPoint::Exec,
            2 => KillPoint::Fork,
            3 | 4 => KillPoint::Exit,
            _ => KillPoint::Round(random.u32(..ROUNDS)),
        };
        let ranks = [0, 0, 0, 0, 1, 1, 1, 2][random.usize(..if point.precedes_program() { 7 } else { 8 })];
        let target = match [Target::Program, Target::Launcher, Target::Job][random.usize(..3)] {
            Target::Program if point.precedes_program() => Target::Job,
            target => target,
        };
        // Even on a logarithmic scale, since what follows a moment takes anything from microseconds to milliseconds.
        let (least_s, most_s) = if point == KillPoint::Launch { (2e-3, 50e-3_f64) } else { (10e-6, 10e-3) };
        let delay = Duration::from_secs_f64(least_s * (most_s / least_s).powf(random.f64()));
        let is_late = matches!(point, KillPoint::Round(150..) | KillPoint::Exit);
        // Counting a chunk as dropped and emptying its slot are two stores, and a kill between them counts it twice.
        // That is a chance in some hundred thousand, which the quick form does not take.
        let full_from = (is_late && random.u32(..4) == 0 && !trial.is_quick).then(|| random.u32(60..150));
        Self { signal, target, point, delay, ranks, full_from }
    }

    fn command_line(&self, trial: &mut Trial) -> Vec<String> {
        let launcher = if self.ranks > 1 { Mpi::Mpich.launcher(self.ranks) } else { Vec::new() };
        let point = match self.point {
            KillPoint::Launch | KillPoint::Directory => "never".to_owned(),
            KillPoint::Round(round) => round.to_string(),
            named => format!("{named:?}").to_lowercase(),
        };
        // Captures of counters would be dropped too, and the program cannot count those.
        let capture = if self.full_from.is_some() { "--period 0" } else { "" };
        let rest = format!("-q {capture} -o {EXPERIMENT} ./app {point} {}", self.full_from.unwrap_or(ROUNDS));
        [launcher, trial.kymo_run(), words(&rest)].concat()
    }

    fn send(&self, job: &Job, experiment: &Path) {
        if self.point == KillPoint::Directory {
            // Far more often than `wait_until` looks, which would miss most of the start.
            let is_there = |_| {
                thread::sleep(Duration::from_micros(20));
                experiment.exists()
            };
            wait_until("the experiment appears", || (0..10_000).any(is_there));
        }
        let program = (!self.point.precedes_program()).then(|| {
            job.wait_for_output(" stops\n");
            let pid = job.stdout().lines().find_map(|line| line.strip_suffix(" stops")).unwrap().parse().unwrap();
            let is_stopped = || fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ");
            wait_until("the program has stopped", is_stopped);
            let program = pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty()).unwrap();
            pidfd_send_signal(&program, Signal::CONT).unwrap();
            program
        });
        thread::sleep(self.delay);
        match self.target {
            // It may have exited by now.
            Target::Program => _ = pidfd_send_signal(program.unwrap(), self.signal),
            Target::Launcher => job.signal(self.signal),
            Target::Job => job.signal_group(self.signal),
        }
    }

    /// `victim` handles no signal, so alone it dies by any that comes before it is done.
    #[track_caller]
    fn assert_ends_as_it_would_alone(&self, run: &Finished) {
        let was_too_late =
            self.point == KillPoint::Exit && run.status.success() && run.stdout.ends_with("stops\ndone\n");
        // What `mpirun` makes of a rank's death, or of its own signal, varies from run to run.
        assert!(was_too_late || run.status.signal() == Some(self.signal.as_raw()) || self.ranks > 1, "{run}");
    }
}

pub fn run(trial: &mut Trial) {
    let kill = Kill::choose(trial);
    let Kill { signal, target, point, delay, ranks, full_from } = kill;
    let full = full_from.map_or(String::new(), |round| format!(", full from round {round}"));
    trial
        .notes
        .push(format!("signal {} to {target:?}, {delay:.0?} after {point:?}, {ranks} ranks{full}", signal.as_raw()));
    let (flags, mpi_source) = if ranks > 0 { ("-DRANKS", MpiSource::Own(Mpi::Mpich)) } else { ("", MpiSource::None) };
    trial.install(ProgramSpec { source: "torture/victim.c", flags, mpi_source, extra_source: None });
    if trial.random.u32(..4) == 0 {
        trial.isolate();
    }
    let line = kill.command_line(trial);
    let mut command = trial.command(&line);
    // A team is several records, so without them the number dropped is exactly that of the events missing.
    let has_exact_drops = full_from.is_some() && trial.random.bool();
    command.envs(has_exact_drops.then_some(("ROUNDS_WITHOUT_OPENMP", "1")));

    let job = command.start();
    kill.send(&job, &trial.scratch.join(EXPERIMENT));
    let run = job.finish();
    kill.assert_ends_as_it_would_alone(&run);
    trial.wait_for_every_process();

    let has_begun = audit::read_expected_counts(&trial.scratch).iter().any(|count| count.begun > 0);
    let has_manifest = trial.scratch.join(EXPERIMENT).join(layout::MANIFEST).metadata().is_ok_and(|it| it.len() > 0);
    if !has_begun && !has_manifest {
        return trial.notes.push("before there was an experiment".into());
    }
    let audit = Audit::of(&trial.scratch);
    if !has_begun {
        assert!(!audit.has_surplus(), "{audit}");
        return trial.notes.push("before the program's first event".into());
    }
    audit.assert_consistent(full_from.is_some());
    // An MPI call whose entry was dropped and whose return was not is in both counts.
    assert!(!has_exact_drops || audit.dropped <= audit.max_dropped() + u64::from(ranks), "{audit}");
    let is_marked = audit.facts.sum("unended") > 0.0;
    assert!(is_marked || point == KillPoint::Exit, "{run}\n{audit}");
    trial.notes.push(if is_marked { "killed" } else { "too late" }.into());
    trial.totals = Totals::of(&audit);
}
