//! `job ring|halo|cluster PATH RANKS SIZE` writes a synthetic job, and `job --kymo kymo --match PATH` times its matching.
//!
//! `scripts/bench` builds this against the first release too, so that each version reads jobs in its own format.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use kymo_bench::jobs::{Halo, ring};

fn main() -> Result<ExitCode> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let (shape, path, ranks, size) = match &arguments[..] {
        [shape, path, ranks, size] if !shape.starts_with('-') => {
            (shape, Path::new(path), ranks.parse()?, size.parse()?)
        }
        _ => return Ok(kymo_bench::run(kymo_bench::Options::parse())),
    };
    match shape.as_str() {
        "ring" => _ = ring(path, ranks, size)?,
        "halo" => _ = Halo::plain(ranks, 4, size).write(path)?,
        _ => _ = Halo { skew_ns: 2_000_000, ..Halo::on_cluster(ranks, size) }.write(path)?,
    }
    Ok(ExitCode::SUCCESS)
}
