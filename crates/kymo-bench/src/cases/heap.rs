//! What `--heap` adds to an allocation and its free.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::bench::Bench;
use crate::figure::Figure;
use crate::run::Run;
use crate::statistics::interleave;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let program = bench.compile("gcc", "churn", &["-fno-optimize-sibling-calls"])?;
    let program = [program.as_str(), bench.size("3000000", "200000")];
    let cost = |run: &Run| Ok([run.cpu_s * 1e9 / run.printed("allocations")?]);

    let with_heaptrack = || cost(&bench.run(&[&["heaptrack", "-o", "trace"][..], &program].concat())?);
    let with_kymo = || {
        let run = bench.run(&bench.under_kymo(&["--heap"], &program))?;
        let rows: Vec<Value> = serde_json::from_str(&bench.report(&run, "heap")?.stdout)?;
        let (counted, made) = (rows.first().and_then(|row| row["allocations"].as_f64()), run.printed("allocations")?);
        ensure!(counted == Some(made), "kymo counted {counted:?} of {made} allocations");
        cost(&run)
    };
    let [[bare], [heaptrack], [kymo]] =
        interleave(bench.rounds(7), [&|| cost(&bench.run(&program)?), &with_heaptrack, &with_kymo])?;

    let (heaptrack, kymo) = (heaptrack.minus(&bare), kymo.minus(&bare));
    Ok(vec![
        Figure::median("an allocation and its free, bare", &bare, " ns"),
        Figure::median("added by heaptrack", &heaptrack, " ns"),
        Figure::median("added by kymo", &kymo, " ns"),
        Figure::median("added, kymo over heaptrack", &kymo.over(&heaptrack), "×").at_most(0.5),
    ])
}
