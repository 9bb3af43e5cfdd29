//! Threads and processes that end before their first sample: how much they slow down, and how much kymo says they do.

use anyhow::Result;
use serde_json::Value;

use crate::bench::Bench;
use crate::figure::Figure;
use crate::run::Run;
use crate::statistics::interleave;

const MOST_FOR_THREADS: f64 = 1.4;
const MOST_FOR_PROGRAMS: f64 = 1.6;
/// In percent of the real cost.
const MOST_ERROR: f64 = 33.3;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let program = bench.compile("gcc", "short_lives", &["-pthread"])?;
    let (threads, teams, processes) = (bench.size("20000", "500"), bench.size("2000", "50"), bench.size("2000", "50"));
    let script = format!(
        "start=$(date +%s%N); i=0; while [ $i -lt {processes} ]; do /bin/true; i=$((i + 1)); done; \
         echo seconds $(($(date +%s%N) - start))e-9"
    );
    let loops = [
        ("empty threads", [&program, "thread", threads], MOST_FOR_THREADS),
        ("8 threads of 50 µs at a time", [&program, "team", teams], MOST_FOR_THREADS),
        ("true from dash", ["dash", "-c", &script], MOST_FOR_PROGRAMS),
        ("true from bash", ["bash", "-c", &script], MOST_FOR_PROGRAMS),
        ("true by posix_spawn", [&program, "spawn", processes], MOST_FOR_PROGRAMS),
        ("forks that exit at once", [&program, "fork", processes], MOST_FOR_PROGRAMS),
    ];
    let mut figures = Vec::new();
    for (name, command, most) in loops {
        let alone = || Ok([bench.run(&command)?.printed("seconds")?, 0.0]);
        let recorded = || {
            let run = bench.run(&bench.under_kymo(&[], &command))?;
            Ok([run.printed("seconds")?, reported_s(bench, &run)?])
        };
        let [[alone_s, _], [recorded_s, reported_s]] = interleave(bench.rounds(7), [&alone, &recorded])?;
        let share = reported_s.over(&recorded_s.minus(&alone_s));
        let error = share.map(|share| (share - 1.0).abs() * 100.0);
        figures.extend([
            Figure::median(format!("{name}: over alone"), &recorded_s.over(&alone_s), "×").at_most(most),
            Figure::median(format!("{name}: reported over real cost"), &share, "×"),
            Figure::median(format!("{name}: error of the reported cost"), &error, "%").at_most(MOST_ERROR),
        ]);
    }
    Ok(figures)
}

fn reported_s(bench: &Bench, run: &Run) -> Result<f64> {
    let rows: Vec<Value> = serde_json::from_str(&bench.report(run, "processes")?.stdout)?;
    Ok(rows.iter().filter_map(|row| row["overhead_s"].as_f64()).sum())
}
