//! How much real programs slow down, from switching the recording on and off within one run. Whole runs differ by more
//! than kymo costs, and two neighbouring tenths of a second differ far less.

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::figure::Figure;
use crate::run::Run;
use crate::statistics::Series;
use crate::workloads;

const TURN_S: f64 = 0.12;
/// The pairs of turns are dealt into this many sets, each of which spans the whole run and gives one value.
const SETS: usize = 9;
const TRIAL_STEPS: f64 = 2000.0;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let switch = Switch {
        bench,
        preload: format!("LD_PRELOAD={}", bench.compile("mpicc.openmpi", "switch_recording", &["-shared", "-fPIC"])?),
    };

    let trial = switch.run(&workloads::lammps(&TRIAL_STEPS.to_string()), 0, false)?;
    let steps_in = |seconds: f64| anyhow::Ok(format!("{:.0}", TRIAL_STEPS * seconds / trial.printed("calling_s")?));
    let (short, long) = (steps_in(bench.size(10.0, 3.0))?, steps_in(bench.size(300.0, 3.0))?);
    let espresso = workloads::long_espresso();
    let espresso_trial = switch.run(&espresso, 0, false)?;
    let runs = bench.rounds(6);
    Ok(vec![
        Figure::median("LAMMPS, 10 s", &switch.percent_more(&workloads::lammps(&short), &trial, runs)?, "%")
            .at_most(3.0),
        Figure::new("Quantum ESPRESSO's run", espresso_trial.wall_s, " s"),
        Figure::median("Quantum ESPRESSO", &switch.percent_more(&espresso, &espresso_trial, runs)?, "%").at_most(3.0),
        Figure::median("LAMMPS, 5 minutes", &switch.percent_more(&workloads::lammps(&long), &trial, 1)?, "%")
            .at_most(0.5),
    ])
}

struct Switch<'a> {
    bench: &'a Bench,
    preload: String,
}

impl Switch<'_> {
    fn run(&self, program: &[&str], turn_calls: u64, is_mirrored: bool) -> Result<Run> {
        let (calls, mirrored) =
            (format!("SWITCH_CALLS={turn_calls}"), format!("SWITCH_MIRRORED={}", u8::from(is_mirrored)));
        self.bench.mpirun(&[&["env", &self.preload, &calls, &mirrored], &*self.bench.under_kymo(&[], program)].concat())
    }

    /// Every other run is mirrored, so that each piece of work is timed as often on as off.
    fn percent_more(&self, program: &[&str], trial: &Run, runs: usize) -> Result<Series> {
        let turn_calls = (TURN_S * trial.printed("calls")? / trial.printed("calling_s")?) as u64;
        let mut sets = [(0.0, 0.0); SETS];
        for run in 0..runs {
            let stdout = self.run(program, turn_calls, run % 2 == 1)?.stdout;
            let pairs = stdout.lines().filter_map(|line| line.strip_prefix("off_and_on_s ")?.split_once(' '));
            for (pair, (off_s, on_s)) in pairs.enumerate() {
                sets[pair % SETS].0 += off_s.parse::<f64>()?;
                sets[pair % SETS].1 += on_s.parse::<f64>()?;
            }
        }
        ensure!(sets.iter().all(|&(off_s, _)| off_s > 0.0), "{} made too few turns", program[0]);
        Ok(sets.into_iter().map(|(off_s, on_s)| 100.0 * (on_s / off_s - 1.0)).collect())
    }
}
