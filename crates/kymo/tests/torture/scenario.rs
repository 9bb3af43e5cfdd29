//! A program in some surroundings, run with kymo and without.

use std::fs;

use super::audit::{ALLOCATIONS, Audit, MPI_CALLS, Totals};
use super::builder::{MpiSource, ProgramSpec};
use super::trial::{Trial, words};
use crate::support::{DAMAGES, EXPERIMENT, Finished, Mpi, Run, wait_until};

/// How much faster than the real ones the programs' clocks run in the quick form.
const QUICK_CLOCK_SPEEDUP: u32 = 10;

/// How a run's output compares with the unprofiled one's.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Same,
    /// But for the numbers that it prints.
    Alike,
    /// `mpirun` reports a failure, in words and with a code that vary.
    Fails,
}

/// What becomes of the record.
#[derive(Clone, Copy, PartialEq)]
pub enum RecordingOutcome {
    Whole,
    /// Allocations go unrecorded, and the report says this.
    WithoutHeap(&'static str),
    DiskFills,
    SizeIsLimited,
    Removed,
    Damaged,
    /// kymo does not start the program, and says this.
    Refused(&'static str),
}

#[derive(Clone)]
pub struct Scenario {
    pub name: &'static str,
    pub is_quick: bool,
    pub program: ProgramSpec,
    /// The words before `kymo run`, its further options, and the program's command line.
    pub command_prefix: String,
    pub options: &'static str,
    pub line: &'static str,
    pub quick_line: &'static str,
    pub ending: Ending,
    pub outcome: RecordingOutcome,
    pub prepare: fn(&Trial),
    /// What else must hold, after the run and before the audit.
    pub check: fn(&Trial),
}

pub fn scenario(name: &'static str, source: &'static str, line: &'static str) -> Scenario {
    let program = ProgramSpec { source, flags: "", mpi_source: MpiSource::Rounds, extra_source: None };
    let (command_prefix, ending, outcome) = (String::new(), Ending::Same, RecordingOutcome::Whole);
    let [prepare, check]: [fn(&Trial); 2] = [|_| {}; 2];
    Scenario {
        name,
        is_quick: true,
        program,
        command_prefix,
        options: "",
        line,
        quick_line: line,
        ending,
        outcome,
        prepare,
        check,
    }
}

impl Scenario {
    pub fn slow(self) -> Self {
        Self { is_quick: false, ..self }
    }

    pub fn flags(self, flags: &'static str) -> Self {
        Self { program: ProgramSpec { flags, ..self.program }, ..self }
    }

    pub fn without_mpi(self) -> Self {
        Self { program: ProgramSpec { mpi_source: MpiSource::None, ..self.program }, ..self }
    }

    pub fn ranks(self, mpi: Mpi, ranks: u32) -> Self {
        let program = ProgramSpec { mpi_source: MpiSource::Own(mpi), ..self.program };
        Self { program, command_prefix: mpi.launcher(ranks).join(" "), ..self }
    }

    pub fn run(&self, trial: &mut Trial) {
        self.set_up(trial);
        let output = if self.outcome == RecordingOutcome::DiskFills { "disk/exp" } else { EXPERIMENT };
        let kymo = [trial.kymo_run(), words(&format!("-q {} -o {output} --", self.options))].concat();
        let run = self.start_and_finish(trial, &kymo);
        if let RecordingOutcome::Refused(cause) = self.outcome {
            return assert!(!run.status.success() && run.stderr.contains(cause), "{run}");
        }
        let mut unprofiled = trial.unprofiled();
        self.set_up(&mut unprofiled);
        let alone = self.start_and_finish(&unprofiled, &[]);
        assert_eq!(alone.status.success(), self.ending != Ending::Fails, "{alone}");
        self.assert_ends_alike(&run, &alone);
        (self.check)(trial);
        self.audit(trial, &run);
    }

    fn set_up(&self, trial: &mut Trial) {
        trial.install(self.program);
        (self.prepare)(trial);
        // In a user namespace, no file is setuid to someone else.
        if !matches!(self.outcome, RecordingOutcome::Refused(_)) {
            trial.isolate();
        }
    }

    fn start_and_finish(&self, trial: &Trial, kymo: &[String]) -> Finished {
        let line = if trial.is_quick { self.quick_line } else { self.line };
        let mut command = trial.command(&[&words(&self.command_prefix), kymo, &words(line)].concat());
        let job = command.envs(trial.is_quick.then(|| ("ROUNDS_HASTE", QUICK_CLOCK_SPEEDUP.to_string()))).start();
        if self.outcome == RecordingOutcome::Removed {
            job.wait_for_output("waits");
            let experiment = trial.scratch.join(EXPERIMENT);
            wait_until("the experiment is removed", || fs::remove_dir_all(&experiment).is_ok() || !experiment.exists());
            allow_second_phase(trial);
        }
        let run = job.finish();
        trial.wait_for_every_process();
        run
    }

    #[track_caller]
    fn assert_ends_alike(&self, run: &Finished, alone: &Finished) {
        let text = |run: &Finished| run.stdout.replace(|it: char| it.is_ascii_digit() || it == '-', "");
        match self.ending {
            Ending::Same => run.assert_ends_as(alone),
            Ending::Alike => assert!(run.status == alone.status && text(run) == text(alone), "{run}\n{alone}"),
            Ending::Fails => assert!(!run.status.success(), "{run}"),
        }
        let may_complain =
            matches!(self.program.mpi_source, MpiSource::Own(_)) || self.outcome != RecordingOutcome::Whole;
        // strace has words of its own for a process that exits while it delays one of its threads.
        let complaints = run.stderr.split_inclusive('\n').filter(|line| !line.starts_with("strace: dispatch_event"));
        assert!(may_complain || complaints.collect::<String>() == alone.stderr, "{run}\n{alone}");
    }

    fn audit(&self, trial: &mut Trial, run: &Finished) {
        if self.outcome == RecordingOutcome::Removed {
            return assert!(run.stderr.contains(EXPERIMENT) && !trial.scratch.join(EXPERIMENT).exists(), "{run}");
        }
        let mut audit = Audit::of(&trial.scratch);
        if let RecordingOutcome::WithoutHeap(cause) = self.outcome {
            assert!(audit.facts.warnings.contains(cause), "{audit}");
            audit.counts[ALLOCATIONS] = Default::default();
        }
        if self.ending == Ending::Fails {
            // `MPI_Abort` never returns, and the exit handlers that it runs make it look settled.
            audit.counts[MPI_CALLS].settled -= 1;
        }
        let cause = match self.outcome {
            RecordingOutcome::DiskFills => Some("space"),
            RecordingOutcome::SizeIsLimited => Some("large"),
            _ => None,
        };
        audit.assert_consistent(cause.is_some());
        if let Some(cause) = cause.filter(|_| audit.missing() > 0) {
            assert!(audit.facts.warnings.to_lowercase().contains(cause), "{audit}");
            trial.notes.push(format!("{} dropped", audit.dropped));
        }
        trial.totals = Totals::of(&audit);
        if self.outcome == RecordingOutcome::Damaged {
            damage_a_file(trial, &audit);
        }
    }
}

fn damage_a_file(trial: &mut Trial, intact: &Audit) {
    let files = trial.scratch.command_line(&["find", EXPERIMENT, "-type", "f"]).succeed().stdout;
    let mut choices: Vec<_> = files.lines().flat_map(|file| DAMAGES.map(|damage| (file, damage))).collect();
    choices.sort_by_key(|&(file, (how, _))| (file, how));
    trial.random.shuffle(&mut choices);
    for (file, (how, damage)) in choices.into_iter().take(if trial.is_quick { 1 } else { usize::MAX }) {
        let (path, bytes) = (trial.scratch.join(file), fs::read(trial.scratch.join(file)).unwrap());
        damage(&path, bytes.clone()).unwrap();
        let left = Audit::of(&trial.scratch);
        let is_named = left.facts.warnings != intact.facts.warnings;
        assert!(!left.has_surplus() && (left.missing() == 0 || is_named), "{file} was {how}\n{left}");
        fs::write(path, bytes).unwrap();
    }
}

/// Of `two_phases`.
pub fn allow_second_phase(trial: &Trial) {
    fs::write(trial.scratch.join("go"), "").unwrap();
}
