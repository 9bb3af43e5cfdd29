//! How soon the viewer shows a large trace in a real browser, and how quickly it zooms.

use std::fs;

use anyhow::Result;
use kymo_format::read::Experiment;

use crate::bench::{Bench, EXPERIMENT, text};
use crate::figure::Figure;
use crate::jobs;
use crate::statistics::interleave;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kymo-viewer/browser/measure.js");
/// A message is two calls, each with an entry and an exit.
const EVENTS_A_MESSAGE: u64 = 4;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (ranks, events) in bench.size([(16, 100_000_000), (10_000, 10_000_000)], [(16, 100_000), (100, 100_000)]) {
        let recorded = bench.run(&["true"])?;
        let experiment = recorded.path(EXPERIMENT);
        jobs::ring(&experiment, ranks, events / EVENTS_A_MESSAGE)?;
        let browse = || bench.run(&["node", SCRIPT, bench.kymo(), &text(&experiment)?]);
        let indexing = browse()?;
        let index_bytes = fs::metadata(Experiment::open(&experiment)?.run_directory.join("viewer.index"))?.len();
        let again = || {
            let run = browse()?;
            Ok([run.printed("first picture")?, run.printed("median zoom")?, run.printed("slowest zoom")?])
        };
        let [[first_s, median_ms, slowest_ms]] = interleave(bench.rounds(7), [&again])?;
        let job = format!("{events} events, {ranks} ranks");
        figures.extend([
            Figure::median(format!("{job}: first picture"), &first_s, " s").at_most(2.0),
            Figure::median(format!("{job}: median zoom"), &median_ms, " ms").at_most(200.0),
            Figure::median(format!("{job}: slowest zoom"), &slowest_ms, " ms").at_most(200.0),
            Figure::new(format!("{job}: analysing and indexing"), indexing.printed("first picture")?, " s"),
            Figure::new(format!("{job}: the index, an event"), index_bytes as f64 / events as f64, " B"),
        ]);
    }
    Ok(figures)
}
