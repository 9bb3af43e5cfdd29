//! `scale`'s hundred million MPI calls on a hundred thousand ranks, and what each rank of `kymo analyze` holds.

use anyhow::Result;

use super::scale::Written;
use crate::bench::{Bench, EXPERIMENT, text};
use crate::figure::Figure;
use crate::jobs::padded;
use crate::statistics::{Series, interleave};

const MOST_S: f64 = 60.0;
const MOST_GB: f64 = 4.0;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let ranks = bench.size(100_000, 300);
    let job = Written::new(bench, ranks, 1_000)?;
    let analyze = [bench.kymo(), "analyze", &job.path];
    let report = || job.afresh(|| job.report(bench));
    let alone = || job.checked(bench.run(&[&["prlimit", "--nofile=1024"], &analyze[..]].concat())?);
    let on_two_ranks = || job.checked(bench.mpirun(&analyze)?);
    let [[report_s, report_bytes], [alone_s, alone_bytes], [two_s, two_bytes]] =
        interleave(bench.rounds(3), [&report, &alone, &on_two_ranks])?;
    let gigabytes = |bytes: &Series| bytes.map(|bytes| bytes / 1e9);
    Ok(vec![
        Figure::median(format!("{ranks} ranks: the first summary"), &report_s, " s").at_most(MOST_S),
        Figure::median(format!("{ranks} ranks: its memory"), &gigabytes(&report_bytes), " GB").at_most(MOST_GB),
        Figure::median(format!("{ranks} ranks: `analyze`"), &alone_s, " s").at_most(MOST_S),
        Figure::median(format!("{ranks} ranks: the memory of `analyze`"), &gigabytes(&alone_bytes), " GB")
            .at_most(MOST_GB),
        Figure::median(format!("{ranks} ranks: `analyze` on two ranks"), &two_s, " s"),
        Figure::median(format!("{ranks} ranks: the larger one's memory"), &gigabytes(&two_bytes), " GB"),
        share_of_chunks(bench)?,
    ])
}

fn share_of_chunks(bench: &Bench) -> Result<Figure> {
    let directory = bench.run(&["true"])?;
    let path = directory.path(EXPERIMENT);
    padded(&path, bench.size(1_000, 8), 10_000, 0)?;
    let path = text(&path)?;
    let analyze = [bench.kymo(), "analyze", &path];
    let (alone, on_two_ranks) = (|| Ok([bench.run(&analyze)?.peak_bytes]), || Ok([bench.mpirun(&analyze)?.peak_bytes]));
    let [[alone], [larger]] = interleave(bench.rounds(3), [&alone, &on_two_ranks])?;
    Ok(Figure::median(
        "10,000 chunks a rank: the larger of two ranks' memory, against one process",
        &larger.over(&alone),
        "×",
    ))
}
