//! How well `kymo whatif` predicts real programs: a delay is planted in each, and predicted away.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::bench::{Bench, rows};
use crate::figure::Figure;
use crate::run::Run;
use crate::statistics::{Series, interleave};
use crate::workloads;

/// Each one's name, and its settings for `planted_delay.c`.
const DELAYS: [(&str, &[&str]); 3] = [
    ("work on both ranks", &[]),
    ("work on one rank", &["DELAY_RANK=1"]),
    ("sleep on one rank", &["DELAY_RANK=1", "DELAY_SLEEPS=1"]),
];
/// About how much the delays lengthen a run, as a share of it.
const DELAYED_SHARE: f64 = 0.3;
/// About how long `planted_delay` takes.
const DELAY_S: f64 = 0.002;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let preload = format!("LD_PRELOAD={}", bench.compile("gcc", "planted_delay", &["-shared", "-fPIC"])?);
    let [(_, lammps), (_, short_espresso)] = workloads::all(bench);
    let espresso = bench.size(workloads::medium_espresso(), short_espresso);
    let mut figures = Vec::new();
    for (name, command) in [("LAMMPS", lammps), ("Quantum ESPRESSO", espresso)] {
        figures.extend(Workload { bench, preload: &preload, name, command }.measure()?);
    }
    Ok(figures)
}

struct Workload<'a> {
    bench: &'a Bench,
    preload: &'a str,
    name: &'a str,
    command: Vec<&'a str>,
}

impl Workload<'_> {
    fn measure(&self) -> Result<Vec<Figure>> {
        let trial = self.run_plainly()?;
        let calls_a_delay = (trial.calls * DELAY_S / (DELAYED_SHARE * trial.seconds)).ceil();
        let every = &format!("DELAY_EVERY={calls_a_delay}");
        let plain = || Ok([self.run_plainly()?.seconds, 0.0, 0.0]);
        let [first, second, third] = DELAYS.map(|(_, settings)| move || self.predict(&[settings, &[every]].concat()));
        let [[real_s, ..], delayed @ ..] = interleave(self.bench.size(7, 1), [&plain, &first, &second, &third])?;

        let percent_more = |ratios: &Series| ratios.map(|ratio| 100.0 * (ratio - 1.0));
        let mut figures = vec![Figure::median(format!("{}: with no delay", self.name), &real_s, " s")];
        for ((delay, _), [measured_s, predicted_s, replay_ratio]) in DELAYS.into_iter().zip(delayed) {
            let figure = |what: &str, ratios: &Series| {
                Figure::median(format!("{}, {delay}: {what}", self.name), &percent_more(ratios), "%")
            };
            figures.extend([
                figure("recorded run, longer by", &measured_s.over(&real_s)),
                figure("predicted off the real", &predicted_s.over(&real_s)).within(3.0),
                figure("unchanged replay off the measured", &replay_ratio).within(0.5),
            ]);
        }
        Ok(figures)
    }

    fn run(&self, settings: &[&str], program: &[&str]) -> Result<Run> {
        self.bench.mpirun(&[&["env", self.preload], settings, program].concat())
    }

    fn run_plainly(&self) -> Result<Span> {
        Span::read(&self.run(&[], &self.command)?)
    }

    /// The recorded run's seconds, those predicted without the delay, and an unchanged replay's over the recorded
    /// run's less the largest `overhead_s` of a rank.
    fn predict(&self, settings: &[&str]) -> Result<[f64; 3]> {
        let recorded = self.run(settings, &self.bench.under_kymo(&[], &self.command))?;
        let without = self.whatif(&recorded, &["--without", "planted_delay"])?;
        let unchanged = self.whatif(&recorded, &["--latency", "0"])?;
        let processes = rows(&self.bench.report(&recorded, "processes")?)?;
        let cost_s = processes.iter().filter_map(|row| row["overhead_s"].as_f64()).fold(0.0, f64::max);
        Ok([without.measured_s, without.predicted_s, unchanged.predicted_s / (unchanged.measured_s - cost_s)])
    }

    fn whatif(&self, recorded: &Run, change: &[&str]) -> Result<Prediction> {
        let answer = self.bench.analyse(recorded, "whatif", &[change, &["--format", "json"]].concat())?;
        let rows = rows(&answer)?;
        let column = |name: &str| {
            let seconds = rows.first().and_then(|row| row[name].as_f64());
            seconds.with_context(|| format!("no `{name}` in {}", answer.stdout))
        };
        Ok(Prediction { measured_s: column("measured_s")?, predicted_s: column("predicted_s")? })
    }
}

struct Prediction {
    measured_s: f64,
    predicted_s: f64,
}

/// From the first rank's start to the last rank's end, as kymo's `measured_s` is. `mpirun`'s own time is not in it.
struct Span {
    seconds: f64,
    /// Of the wrapped functions, on the rank with the most.
    calls: f64,
}

impl Span {
    fn read(run: &Run) -> Result<Self> {
        let lines = fs::read_to_string(run.path("spans")).context("the program never called the preloaded library")?;
        let (mut start_s, mut end_s, mut calls) = (f64::INFINITY, 0.0_f64, 0.0_f64);
        for line in lines.lines() {
            let numbers = line.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
            ensure!(numbers.len() == 3, "`{line}` is not a rank's start, end and calls");
            (start_s, end_s, calls) = (start_s.min(numbers[0]), end_s.max(numbers[1]), calls.max(numbers[2]));
        }
        Ok(Self { seconds: end_s - start_s, calls })
    }
}
