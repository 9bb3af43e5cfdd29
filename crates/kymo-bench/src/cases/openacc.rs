//! What is added to an OpenACC compute construct on the host device.

use anyhow::{Result, ensure};

use crate::bench::{Bench, rows_with};
use crate::figure::Figure;
use crate::run::Run;
use crate::statistics::interleave;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let program = bench.compile("gcc", "constructs", &["-fopenacc", "-foffload=disable"])?;
    let program = ["env", "ACC_DEVICE_TYPE=host", program.as_str(), bench.size("5000000", "200000")];
    let cost = |run: &Run| Ok([run.cpu_s * 1e9 / run.printed("constructs")?]);
    let with_kymo = |options: &[&str]| {
        let run = bench.run(&bench.under_kymo(options, &program))?;
        let (rows, made) = (rows_with(&bench.report(&run, "device")?, "kind", "compute")?, run.printed("constructs")?);
        ensure!(matches!(&rows[..], [only] if only["count"] == made), "kymo found {rows:?} of {made} constructs");
        cost(&run)
    };
    let [[bare], [counted], [recorded]] = interleave(
        bench.rounds(7),
        [&|| cost(&bench.run(&program)?), &|| with_kymo(&[]), &|| with_kymo(&["--budget", "off"])],
    )?;
    Ok(vec![
        Figure::median("a compute construct on the host, bare", &bare, " ns"),
        Figure::median("added at the default budget", &counted.minus(&bare), " ns").at_most(300.0),
        Figure::median("added with every one recorded", &recorded.minus(&bare), " ns").at_most(300.0),
    ])
}
