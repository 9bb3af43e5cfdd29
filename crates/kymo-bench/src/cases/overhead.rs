//! How much real programs slow down, at kymo's defaults.

use anyhow::Result;

use crate::bench::Bench;
use crate::figure::Figure;
use crate::statistics::{Series, interleave};
use crate::workloads;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let seconds = |program: &[&str]| bench.mpirun(program).map(|run| [run.wall_s, run.cpu_s]);
    let percent_more = |recorded: &Series, alone: &Series| recorded.over(alone).map(|ratio| (ratio - 1.0) * 100.0);
    let mut figures = Vec::new();
    for (name, command) in workloads::all(bench) {
        let recorded = bench.under_kymo(&[], &command);
        let [[wall_s, cpu_s], [recorded_wall_s, recorded_cpu_s]] =
            interleave(bench.size(20, 1), [&|| seconds(&command), &|| seconds(&recorded)])?;
        figures.extend([
            Figure::median(format!("{name}: alone"), &wall_s, " s"),
            Figure::median(format!("{name}: extra wall time"), &percent_more(&recorded_wall_s, &wall_s), "%")
                .at_most(2.0),
            Figure::median(format!("{name}: extra CPU time"), &percent_more(&recorded_cpu_s, &cpu_s), "%"),
        ]);
    }
    Ok(figures)
}
