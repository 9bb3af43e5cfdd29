//! This build against the first release, turn by turn. Each analyses jobs that its own code wrote.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kymo_format::read::Experiment;

use super::{calls, sampling, viewer};
use crate::bench::{Bench, EXPERIMENT, forget_answers, text};
use crate::figure::Figure;
use crate::run::Run;
use crate::statistics::{Series, interleave};

pub fn measure(now: &Bench) -> Result<Vec<Figure>> {
    let directory = std::env::var_os("KYMO_FIRST_RELEASE").context("run it through scripts/bench")?;
    let then = now.of_another(&Path::new(&directory).join("kymo"))?;
    let both = [now, &then];
    Ok([wide_job(both)?, matching(both)?, recorder(both)?].into_iter().flatten().collect())
}

/// Each measure of this build, and the same of the release.
fn in_turns<const MEASURES: usize>(
    rounds: usize,
    measure: impl Fn(usize) -> Result<[f64; MEASURES]>,
) -> Result<[[Series; MEASURES]; 2]> {
    interleave(rounds, [&|| measure(0), &|| measure(1)])
}

fn compared(name: &str, [now, then]: [&Series; 2], unit: &'static str, target: Option<f64>) -> [Figure; 3] {
    let ratio = Figure::median(format!("{name}, over the release's"), &now.over(then), "×");
    [
        Figure::median(name, now, unit),
        Figure::median(format!("{name}, the release"), then, unit),
        if let Some(limit) = target { ratio.at_most(limit) } else { ratio },
    ]
}

/// The build of `examples/job.rs` that goes with that kymo.
fn job_tool(bench: &Bench) -> Result<String> {
    text(&Path::new(bench.kymo()).with_file_name("examples").join("job"))
}

fn written(benches: [&Bench; 2], shape: &str, ranks: u32, size: u64) -> Result<[Run; 2]> {
    let write =
        |bench: &Bench| bench.run(&[&job_tool(bench)?, shape, EXPERIMENT, &ranks.to_string(), &size.to_string()]);
    Ok([write(benches[0])?, write(benches[1])?])
}

fn wide_job(benches: [&Bench; 2]) -> Result<Vec<Figure>> {
    let (ranks, rounds) = (benches[0].size(10_000, 200), benches[0].rounds(3));
    let jobs = written(benches, "cluster", ranks, benches[0].size(10_000, 1_000))?;
    let summarise = |version: usize| {
        let run = benches[version].analyse(&jobs[version], "report", &[])?;
        let sentence = format!("Rank {} is the straggler", ranks * 3 / 7);
        ensure!(run.stdout.contains(&sentence), "the summary does not name the straggler:\n{}", run.stdout);
        Ok([run.wall_s, run.peak_bytes / 1e9])
    };
    let [[now_s, now_gb], [then_s, then_gb]] = in_turns(rounds, summarise)?;
    let index = |version: usize| {
        let (bench, path) = (benches[version], jobs[version].path(EXPERIMENT));
        forget_answers(&path)?;
        let run = viewer::browse(bench, &path)?;
        fs::remove_file(Experiment::list(&path)?.0.run_directory.join(viewer::INDEX))?;
        Ok([run.printed("first picture")?])
    };
    let [[now_index_s], [then_index_s]] = in_turns(rounds, index)?;
    let figures = [
        compared(&format!("{ranks} ranks: the first summary"), [&now_s, &then_s], " s", Some(0.5)),
        compared(&format!("{ranks} ranks: its memory"), [&now_gb, &then_gb], " GB", Some(0.333)),
        compared(&format!("{ranks} ranks: analysing and indexing"), [&now_index_s, &then_index_s], " s", Some(0.5)),
    ];
    Ok(figures.into_iter().flatten().collect())
}

fn matching(benches: [&Bench; 2]) -> Result<Vec<Figure>> {
    let (mut figures, messages) = (Vec::new(), benches[0].size(2_000_000, 16_000));
    for (shape, ranks) in [("ring", 16), ("halo", 16), ("ring", benches[0].size(2_000, 100))] {
        let jobs = written(benches, shape, ranks, messages)?;
        let rate = |version: usize| {
            let (bench, path) = (benches[version], jobs[version].path(EXPERIMENT));
            Ok([messages as f64 / super::matching::seconds(bench, &job_tool(bench)?, &path, messages)? / 1e6])
        };
        let [[now], [then]] = in_turns(benches[0].rounds(7), rate)?;
        figures.extend(compared(&format!("matching a {shape} of {ranks}"), [&now, &then], " M/s", None));
    }
    Ok(figures)
}

fn recorder(benches: [&Bench; 2]) -> Result<Vec<Figure>> {
    let bench = benches[0];
    let hooked = bench.compile("gcc", "fibonacci", &calls::FLAGS)?;
    let (ping_pong, deep_stack) =
        (bench.compile("mpicc.openmpi", "ping_pong", &[])?, bench.compile("gcc", "deep_stack", &[])?);
    let costs = |version: usize| {
        let bench = benches[version];
        let calls = bench.run(&bench.under_kymo(calls::UNTHROTTLED, &[&hooked, bench.size("34", "27"), "1"]))?;
        let messages = bench.mpirun(&bench.under_kymo(calls::UNTHROTTLED, &[&ping_pong, bench.size("200", "10")]))?;
        let starts = (0..bench.size(10, 1)).map(|_| Ok(bench.run(&bench.under_kymo(&[], &["true"]))?.wall_s * 1e3));
        Ok([
            calls.cpu_s * 1e9 / calls.printed("calls")?,
            messages.printed("latency_ns")?,
            sampling::median_cost_us(bench, &deep_stack)?,
            starts.collect::<Result<Series>>()?.median(),
        ])
    };
    let [now, then] = in_turns(bench.rounds(11), costs)?;
    let names = [("a hooked call", " ns"), ("a message's latency", " ns"), ("a sample", " µs"), ("start-up", " ms")];
    let figures = names.into_iter().zip(now.iter().zip(&then));
    Ok(figures.flat_map(|((name, unit), (now, then))| compared(name, [now, then], unit, Some(1.0))).collect())
}
