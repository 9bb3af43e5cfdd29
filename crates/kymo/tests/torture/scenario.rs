//! A program in some surroundings, run with kymo and without.

use std::fs;

use super::audit::{ALLOCATIONS, Audit, MPI_CALLS, Totals};
use super::trial::{Trial, words};
use super::workshop::{Messages, Recipe};
use crate::support::{DAMAGES, EXPERIMENT, Finished, Mpi, Run, wait_until};

/// How much faster than the real ones the programs' clocks run in the quick form.
const QUICK_HASTE: u32 = 10;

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
pub enum Fate {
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
    pub recipe: Recipe,
    /// The words before `kymo run`, its further options, and the program's command line.
    pub around: String,
    pub options: &'static str,
    pub line: &'static str,
    pub quick_line: &'static str,
    pub ending: Ending,
    pub fate: Fate,
    pub prepare: fn(&Trial),
    /// What else must hold, after the run and before the audit.
    pub check: fn(&Trial),
}

pub fn scenario(name: &'static str, source: &'static str, line: &'static str) -> Scenario {
    let recipe = Recipe { source, flags: "", messages: Messages::Rounds, beside: None };
    let (around, ending, fate) = (String::new(), Ending::Same, Fate::Whole);
    let [prepare, check]: [fn(&Trial); 2] = [|_| {}; 2];
    Scenario { name, is_quick: true, recipe, around, options: "", line, quick_line: line, ending, fate, prepare, check }
}

impl Scenario {
    pub fn slow(self) -> Self {
        Self { is_quick: false, ..self }
    }

    pub fn flags(self, flags: &'static str) -> Self {
        Self { recipe: Recipe { flags, ..self.recipe }, ..self }
    }

    pub fn without_mpi(self) -> Self {
        Self { recipe: Recipe { messages: Messages::None, ..self.recipe }, ..self }
    }

    pub fn ranks(self, mpi: Mpi, ranks: u32) -> Self {
        let recipe = Recipe { messages: Messages::Own(mpi), ..self.recipe };
        Self { recipe, around: mpi.launcher(ranks).join(" "), ..self }
    }

    pub fn run(&self, trial: &mut Trial) {
        self.set_up(trial);
        let output = if self.fate == Fate::DiskFills { "disk/exp" } else { EXPERIMENT };
        let kymo = [trial.kymo_run(), words(&format!("-q {} -o {output} --", self.options))].concat();
        let run = self.start_and_finish(trial, &kymo);
        if let Fate::Refused(cause) = self.fate {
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
        trial.install(self.recipe);
        (self.prepare)(trial);
        // In a user namespace, no file is setuid to someone else.
        if !matches!(self.fate, Fate::Refused(_)) {
            trial.isolate();
        }
    }

    fn start_and_finish(&self, trial: &Trial, kymo: &[String]) -> Finished {
        let line = if trial.is_quick { self.quick_line } else { self.line };
        let mut command = trial.command(&[&words(&self.around), kymo, &words(line)].concat());
        let job = command.envs(trial.is_quick.then(|| ("ROUNDS_HASTE", QUICK_HASTE.to_string()))).start();
        if self.fate == Fate::Removed {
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
        let may_complain = matches!(self.recipe.messages, Messages::Own(_)) || self.fate != Fate::Whole;
        // strace has words of its own for a process that exits while it delays one of its threads.
        let complaints = run.stderr.split_inclusive('\n').filter(|line| !line.starts_with("strace: dispatch_event"));
        assert!(may_complain || complaints.collect::<String>() == alone.stderr, "{run}\n{alone}");
    }

    fn audit(&self, trial: &mut Trial, run: &Finished) {
        if self.fate == Fate::Removed {
            return assert!(run.stderr.contains(EXPERIMENT) && !trial.scratch.join(EXPERIMENT).exists(), "{run}");
        }
        let mut audit = Audit::of(&trial.scratch);
        if let Fate::WithoutHeap(cause) = self.fate {
            assert!(audit.facts.warnings.contains(cause), "{audit}");
            audit.entries[ALLOCATIONS] = Default::default();
        }
        if self.ending == Ending::Fails {
            // `MPI_Abort` never returns, and the exit handlers that it runs make it look settled.
            audit.entries[MPI_CALLS].settled -= 1;
        }
        let cause = match self.fate {
            Fate::DiskFills => Some("space"),
            Fate::SizeIsLimited => Some("large"),
            _ => None,
        };
        audit.assert_balanced(cause.is_some());
        if let Some(cause) = cause.filter(|_| audit.missing() > 0) {
            assert!(audit.facts.warnings.to_lowercase().contains(cause), "{audit}");
            trial.notes.push(format!("{} dropped", audit.dropped));
        }
        trial.totals = Totals::of(&audit);
        if self.fate == Fate::Damaged {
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
        assert!(!left.has_invented() && (left.missing() == 0 || is_named), "{file} was {how}\n{left}");
        fs::write(path, bytes).unwrap();
    }
}

/// Of `two_phases`.
pub fn allow_second_phase(trial: &Trial) {
    fs::write(trial.scratch.join("go"), "").unwrap();
}
