//! How close each finding's gain is to what mending the fault really saves.

use anyhow::{Context, Result, bail};

use crate::bench::{Bench, rows_with};
use crate::figure::{self, Figure};
use crate::statistics::interleave;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let program = bench.compile("mpicc.openmpi", "faults", &["-fopenmp"])?;
    let measure_one = |(fault, has_ranks): (&str, bool)| -> Result<Figure> {
        let kind = fault.split_once(' ').map_or(fault, |(kind, _variant)| kind);
        let run = |words: &[&str]| if has_ranks { bench.mpirun(words) } else { bench.run(words) };
        let bare = |state| Ok([run(&[&program, fault, state])?.printed("seconds")?]);
        let predict = || {
            let report = bench.report(&run(&bench.under_kymo(&[], &[&program, fault, "planted"]))?, "findings")?;
            let gain_s = rows_with(&report, "kind", kind)?.first().and_then(|row| row["gain_s"].as_f64());
            Ok([gain_s.with_context(|| format!("no `{kind}` among the findings: {}", report.stdout))?])
        };
        let [[planted], [mended], [predicted]] =
            interleave(bench.rounds(7), [&|| bare("planted"), &|| bare("mended"), &predict])?;
        let error = planted.minus(&mended).over(&predicted).map(|ratio| 100.0 * (ratio - 1.0).abs());
        Ok(Figure::median(format!("{fault}: real gain off the predicted"), &error, "%").at_most(20.0))
    };
    let faults = [
        ("straggler", true),
        ("tiny_messages", true),
        ("tiny_messages one way", true),
        ("thread_imbalance", false),
        ("serial", false),
        ("shared_core", false),
    ];
    let (mut figures, mut failures) = (Vec::new(), String::new());
    for fault in faults {
        match measure_one(fault) {
            Ok(figure) => figures.push(figure),
            Err(error) => failures += &format!("{}: {error:#}\n", fault.0),
        }
    }
    if !failures.is_empty() {
        let others = Vec::from_iter(figures.into_iter().map(|figure| ("estimates", figure)));
        bail!("{failures}The other faults:\n{}", figure::table(&others, true));
    }
    Ok(figures)
}
