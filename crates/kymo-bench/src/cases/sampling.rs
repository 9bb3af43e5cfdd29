//! The time and bytes that a sample takes.

use anyhow::{Result, ensure};
use kymo_clock::Clock;

use crate::bench::Bench;
use crate::figure::Figure;
use crate::statistics::{Series, interleave};
use crate::{experiment, workloads};

const FRAMES: usize = 25;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let program = bench.compile("gcc", "deep_stack", &[])?;
    let cost = || Ok([median_cost_us(bench, &program)?]);
    let [[cost_us]] = interleave(bench.rounds(7), [&cost])?;

    let mut figures = vec![Figure::median(format!("walk and store {FRAMES} frames"), &cost_us, " µs").at_most(3.0)];
    for ((name, command), most_bytes) in workloads::all(bench).into_iter().zip([10.0, 20.0]) {
        let [[bytes, defining]] = interleave(bench.size(3, 1), [&|| bytes_a_sample(bench, &command)])?;
        figures.push(Figure::median(format!("{name}: a sample on disk"), &bytes, " B").at_most(most_bytes));
        figures.push(Figure::median(format!("{name}: of that, defining binaries"), &defining, " B"));
    }
    Ok(figures)
}

pub fn median_cost_us(bench: &Bench, program: &str) -> Result<f64> {
    let run = bench.run(&bench.under_kymo(&[], &[program, bench.size("2", "0.3")]))?;
    let mut costs = Vec::new();
    experiment::for_each_sample(&run, |sample, previous_depth| {
        if previous_depth == Some(FRAMES) {
            costs.push(sample.previous_cost_ticks as f64);
        }
    })?;
    ensure!(costs.len() >= 20, "only {} samples had {FRAMES} frames", costs.len());
    Ok(Series::from_iter(costs).median() * 1e6 / Clock::best().frequency() as f64)
}

/// In all, and the part that a longer run would not add to.
fn bytes_a_sample(bench: &Bench, command: &[&str]) -> Result<[f64; 2]> {
    let run = bench.mpirun(&bench.under_kymo(&[], command))?;
    let mut samples = 0.0;
    experiment::for_each_sample(&run, |_, _| samples += 1.0)?;
    let (chunks, definitions) = experiment::sample_bytes(&run)?;
    Ok([chunks + definitions, definitions].map(|bytes| bytes / samples))
}
