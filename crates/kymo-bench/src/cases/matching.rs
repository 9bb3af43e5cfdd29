//! How fast messages are matched and their waits blamed, and in how much memory.

use anyhow::{Result, ensure};
use kymo_format::mpi::synthetic::SyntheticMpi;
use kymo_format::sample::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage};

use crate::bench::{Bench, EXPERIMENT, rows_with};
use crate::figure::Figure;
use crate::run::Run;
use crate::statistics::interleave;

const STEP_NS: u64 = 10_000;
const SEND_NS: u64 = 100;
/// How much later the odd ranks send.
const LATE_NS: u64 = 4_000;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    let messages = bench.size(2_000_000, 16_000);
    for (ranks, messages) in [(16, messages / 8), (16, messages), (bench.size(2_000, 100), messages)] {
        let steps = messages / u64::from(ranks);
        let recorded = ring(bench, ranks, steps)?;
        let match_all = || {
            let report = bench.report(&recorded, "waits")?;
            let rows = rows_with(&report, "kind", "late_sender")?;
            let wait_s: f64 = rows.iter().filter_map(|row| row["wait_s"].as_f64()).sum();
            let planted_s = (messages / 2 * (LATE_NS - SEND_NS)) as f64 / 1e9;
            ensure!((wait_s / planted_s - 1.0).abs() < 0.01, "kymo found {wait_s} s of waiting, of {planted_s} s");
            Ok([report.cpu_s, report.peak_bytes])
        };
        let only_read = || bench.report(&recorded, "messages").map(|report| [report.cpu_s, report.peak_bytes]);
        let [[all_s, peak_bytes], [read_s, _]] = interleave(bench.rounds(7), [&match_all, &only_read])?;
        let (job, rate) = (format!("{messages} messages, {ranks} ranks"), |cpu_s: f64| messages as f64 / cpu_s / 1e6);
        figures.extend([
            Figure::median(format!("{job}: matching and blame"), &all_s.minus(&read_s).map(rate), " M/s").at_least(5.0),
            Figure::median(format!("{job}: the whole report"), &all_s.map(rate), " M/s"),
            Figure::median(format!("{job}: memory"), &peak_bytes.map(|bytes| bytes / 1e6), " MB"),
        ]);
    }
    Ok(figures)
}

/// In each step every rank sends to the next and receives from the one before. Every other rank waits.
fn ring(bench: &Bench, ranks: u32, steps: u64) -> Result<Run> {
    let recorded = bench.run(&["true"])?;
    let experiment = SyntheticExperiment::create(&recorded.path(EXPERIMENT))?;
    let end = (steps + 1) * STEP_NS;
    for rank in 0..ranks {
        let mut image = SyntheticImage::rank(rank, ranks);
        image.busy(0, 0.0, end as f64 / 1e9, &[Frame::default()]);
        let mut mpi = SyntheticMpi::init(&mut image, rank, ranks, 1);
        let [send, receive] = ["MPI_Send", "MPI_Recv"].map(|call| mpi.site(call, Frame::default()));
        for step in 0..steps {
            let (sent, end) = (step * STEP_NS + 1_000 + u64::from(rank % 2) * LATE_NS, (step + 1) * STEP_NS);
            mpi.send(send, sent..sent + SEND_NS, (rank + 1) % ranks, 0, 8);
            mpi.receive(receive, sent + SEND_NS..end, (rank + ranks - 1) % ranks, 0, 8);
        }
        mpi.finalize(end);
        drop(mpi);
        experiment.add(image.exit(end as f64 / 1e9, end as f64 / 1e9, 0.0))?;
    }
    Ok(recorded)
}
