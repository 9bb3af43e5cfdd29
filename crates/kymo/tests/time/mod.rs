//! Time outside user code has a place too: in the kernel, asleep, at a lock, or waiting for another thread.

mod across_threads;
mod blocked;
mod kernel;
mod locks;
mod metrics;

use crate::support::{EXPERIMENT, Finished, Run, Scratch, program_source};

const FLAGS: &[&str] = &["-O2", "-g", "-fopenmp"];

/// What a program measured itself, by name.
fn told(run: &Finished, name: &str) -> f64 {
    let value = run.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in {run}")).parse().unwrap()
}

/// The number of the line that has `text`.
fn line_of(source: &str, text: &str) -> usize {
    1 + std::fs::read_to_string(program_source(source)).unwrap().lines().position(|line| line.contains(text)).unwrap()
}

fn record_unprivileged(scratch: &Scratch, options: &[&str], program: &[&str]) -> Finished {
    scratch.kymo_unprivileged().args(["run", "-q", "--force", "-o", EXPERIMENT]).args(options).args(program).succeed()
}
