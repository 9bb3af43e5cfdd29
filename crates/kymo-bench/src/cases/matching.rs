//! How fast messages are matched and their waits blamed, and in how much memory.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kymo_analysis::graph::{Dependency, Operation, Round, Shard};
use kymo_analysis::{Analysis, By, Options, Passes, TableKind};

use crate::bench::{Bench, EXPERIMENT, rows_with, text};
use crate::figure::Figure;
use crate::jobs;
use crate::statistics::interleave;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let (mut figures, itself) = (Vec::new(), std::env::current_exe()?.to_string_lossy().into_owned());
    let (messages, wide) = (bench.size(2_000_000, 16_000), bench.size(2_000, 100));
    for (shape, ranks, messages) in
        [("ring", 16, messages / 8), ("ring", 16, messages), ("halo", 16, messages), ("ring", wide, messages)]
    {
        let recorded = bench.run(&["true"])?;
        let path = recorded.path(EXPERIMENT);
        let planted_s = match shape {
            "ring" => jobs::ring(&path, ranks, messages)?,
            _ => jobs::Halo::plain(ranks, 4, messages).write(&path)?.0,
        };
        let only_match = || Ok([seconds(bench, &itself, &path, messages)?, 0.0]);
        let report = || {
            let report = bench.report(&recorded, "waits")?;
            let rows = rows_with(&report, "kind", "late_sender")?;
            let wait_s: f64 = rows.iter().filter_map(|row| row["wait_s"].as_f64()).sum();
            ensure!((wait_s / planted_s - 1.0).abs() < 0.01, "kymo found {wait_s} s of waiting, of {planted_s} s");
            Ok([report.cpu_s, report.peak_bytes])
        };
        let [[match_s, _], [all_s, peak_bytes]] = interleave(bench.rounds(7), [&only_match, &report])?;
        let (job, rate) =
            (format!("{messages} messages, {shape} of {ranks}"), |seconds: f64| messages as f64 / seconds / 1e6);
        figures.extend([
            Figure::median(format!("{job}: matching"), &match_s.map(rate), " M/s").at_least(5.0),
            Figure::median(format!("{job}: the whole report"), &all_s.map(rate), " M/s"),
            Figure::median(format!("{job}: memory"), &peak_bytes.map(|bytes| bytes / 1e6), " MB"),
        ]);
    }
    Ok(figures)
}

/// Starts `program` for [`only_match`].
pub fn seconds(bench: &Bench, program: &str, experiment: &Path, messages: u64) -> Result<f64> {
    let run = bench.run(&["env", "RAYON_NUM_THREADS=1", program, "--kymo", "kymo", "--match", &text(experiment)?])?;
    ensure!(run.printed("messages")? == messages as f64, "not all of {messages} messages matched: {}", run.stdout);
    run.printed("seconds")
}

/// Times the pass that decodes and matches, in a process of its own that has one thread for it.
pub fn only_match(experiment: &Path) -> Result<()> {
    let analysis = Analysis::open(experiment, Options::default())?;
    analysis.table(TableKind::named("messages").context("no table of messages")?, By::Job);
    let (started, mut messages) = (Instant::now(), 0);
    let is_matched = |it: &&Dependency| matches!(it.operation, Operation::Receive { .. }) && it.partner().is_some();
    let mut count = |round: &Round| {
        for node in round.shards.iter().flat_map(Shard::threads).flat_map(|thread| thread.mpi.nodes()) {
            messages += node.dependencies.iter().filter(is_matched).count();
        }
    };
    analysis.follow_graph(Passes::empty(), Some(&mut count));
    println!("seconds {}\nmessages {messages}", started.elapsed().as_secs_f64());
    Ok(())
}
