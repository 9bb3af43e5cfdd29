//! How soon the viewer shows a large trace in a real browser, and how quickly it zooms.

use std::fs;
use std::path::Path;

use anyhow::Result;
use kymo_format::read::Experiment;

use crate::bench::{Bench, EXPERIMENT, text};
use crate::figure::Figure;
use crate::jobs;
use crate::run::Run;
use crate::statistics::interleave;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kymo-viewer/browser/measure.js");
pub const INDEX: &str = "viewer.index";
/// A message is two calls, each with an entry and an exit.
const EVENTS_A_MESSAGE: u64 = 4;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    let (events, wide) = (bench.size(100_000_000, 100_000), bench.size(10_000, 100));
    let ring = |path: &Path| jobs::ring(path, 16, events / EVENTS_A_MESSAGE).map(drop);
    let halo = |path: &Path| jobs::Halo::on_cluster(wide, events / u64::from(wide)).write(path).map(drop);
    let ring = (format!("{events} events, 16 ranks"), &ring as &dyn Fn(&Path) -> Result<()>);
    for (job, write) in [ring, (format!("{events} calls, {wide} ranks"), &halo)] {
        let recorded = bench.run(&["true"])?;
        let experiment = recorded.path(EXPERIMENT);
        write(&experiment)?;
        let browse = || browse(bench, &experiment);
        let indexing = browse()?;
        let index_bytes = fs::metadata(Experiment::open(&experiment)?.run_directory.join(INDEX))?.len();
        let again = || {
            let run = browse()?;
            Ok([run.printed("first picture")?, run.printed("median zoom")?, run.printed("slowest zoom")?])
        };
        let [[first_s, median_ms, slowest_ms]] = interleave(bench.rounds(7), [&again])?;

        figures.extend([
            Figure::median(format!("{job}: first picture"), &first_s, " s").at_most(2.0),
            Figure::median(format!("{job}: median zoom"), &median_ms, " ms").at_most(200.0),
            Figure::median(format!("{job}: slowest zoom"), &slowest_ms, " ms").at_most(200.0),
            Figure::new(format!("{job}: analysing and indexing"), indexing.printed("first picture")?, " s"),
            Figure::new(format!("{job}: the memory for that"), indexing.peak_bytes / 1e9, " GB"),
            Figure::new(format!("{job}: the index"), index_bytes as f64 / 1e9, " GB"),
        ]);
    }
    Ok(figures)
}

/// Opens the timeline in a browser, and zooms.
pub fn browse(bench: &Bench, experiment: &Path) -> Result<Run> {
    bench.run(&["node", SCRIPT, bench.kymo(), &text(experiment)?])
}
