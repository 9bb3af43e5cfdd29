//! Recording a program that does nothing.

use anyhow::Result;

use crate::bench::Bench;
use crate::figure::Figure;
use crate::statistics::interleave;

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let milliseconds = |words: &[&str]| Ok([bench.run(words)?.wall_s * 1e3]);
    let kymo = || milliseconds(&bench.under_kymo(&[], &["true"]));
    let uftrace = || milliseconds(&["uftrace", "record", "--force", "true"]);
    let [[kymo], [uftrace]] = interleave(bench.rounds(100), [&kymo, &uftrace])?;
    Ok(vec![
        Figure::median("kymo run -q true", &kymo, " ms"),
        Figure::median("uftrace record --force true", &uftrace, " ms"),
        Figure::median("kymo over uftrace", &kymo.over(&uftrace), "×").at_most(0.5),
    ])
}
