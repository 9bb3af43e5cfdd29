//! Updating a user counter, and capturing counters often.

use anyhow::{Result, ensure};

use crate::bench::{Bench, rows_with};
use crate::figure::Figure;
use crate::statistics::interleave;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let api = bench.api_flags()?;
    let flags: Vec<&str> = api.split_whitespace().chain(["-pthread"]).collect();
    let program = bench.compile("gcc", "counter_updates", &flags)?;
    let [[add_ns, set_ns], [shared_add_ns, _]] =
        interleave(bench.rounds(9), [&|| update_ns(bench, &program, 1), &|| update_ns(bench, &program, 2)])?;
    let [[share, kept], [share_at_1ms, kept_at_1ms]] =
        interleave(bench.rounds(7), [&|| capture(bench, 0.01), &|| capture(bench, 0.001)])?;
    Ok(vec![
        Figure::median("kymo_counter_add", &add_ns, " ns").at_most(10.0),
        Figure::median("kymo_counter_add, two threads on one counter", &shared_add_ns, " ns").at_most(10.0),
        Figure::median("kymo_counter_set", &set_ns, " ns").at_most(10.0),
        Figure::median("capture at 10 ms, of a core", &share, "%").at_most(1.0),
        Figure::median("capture at 10 ms, periods kept", &kept, "%").at_least(99.0),
        Figure::median("capture at 1 ms, of a core", &share_at_1ms, "%"),
        Figure::median("capture at 1 ms, periods kept", &kept_at_1ms, "%").at_least(95.0),
    ])
}

fn update_ns(bench: &Bench, program: &str, threads: u64) -> Result<[f64; 2]> {
    let updates: u64 = bench.size(50_000_000, 1_000_000);
    let run = bench
        .run(&bench.under_kymo(&["--backends", "user"], &[program, &updates.to_string(), &threads.to_string()]))?;
    let rows = rows_with(&bench.report(&run, "counters")?, "name", "steps")?;
    ensure!(rows.last().is_some_and(|row| row["value"] == updates * threads), "kymo lost updates: {:?}", rows.last());
    Ok([run.printed("add")?, run.printed("set")?])
}

/// In percent: the CPU time of a process that only sleeps, and its captures over the periods that passed.
fn capture(bench: &Bench, period_s: f64) -> Result<[f64; 2]> {
    let run = bench.run(&bench.under_kymo(&["--period", &period_s.to_string()], &["sleep", bench.size("3", "0.3")]))?;
    let rows = rows_with(&bench.report(&run, "counters")?, "name", "process.cpu_time")?;
    ensure!(rows.len() > 2, "only {} captures were taken", rows.len());
    // The last capture is the exit's.
    let (first, last) = (&rows[0], &rows[rows.len() - 2]);
    let [cpu_s, wall_s] = ["value", "time_s"]
        .map(|column| last[column].as_f64().zip(first[column].as_f64()).map_or(f64::NAN, |(to, from)| to - from));
    Ok([100.0 * cpu_s / wall_s, 100.0 * (rows.len() - 2) as f64 * period_s / wall_s])
}
