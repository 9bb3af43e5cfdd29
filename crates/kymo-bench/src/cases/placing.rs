//! What it costs to give kernel time and blocked time their stacks.
//!
//! Neither has a switch, so each is measured against a run that lacks it for another reason: a kernel that passes for an
//! old one gets no timer on its ticks, and at a rate of 0 the helper visits no thread.

use anyhow::Result;

use crate::bench::Bench;
use crate::figure::Figure;
use crate::statistics::interleave;

/// Each with its sleepers, and the microseconds after which they wake.
const PROCESSES: [(&str, &str, &str); 3] = [
    ("a busy process", "0", "0"),
    ("with 200 sleeping threads", "200", "0"),
    ("with 200 that wake ten times a second", "200", "100000"),
];

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let (program, seconds) = (bench.compile("gcc", "beside_sleepers", &["-pthread"])?, bench.size("5", "0.2"));
    let percent = |wrapper: &[&str], options: &[&str], [sleepers, microseconds]: [&str; 2], name: &str| {
        let recorded = bench.under_kymo(options, &[&program, seconds, sleepers, microseconds]);
        Ok([100.0 * bench.run(&[wrapper, &recorded].concat())?.printed(name)?])
    };
    // The timer's samples of user time vary less than a perf event's do.
    let interrupted = |wrapper: &[&str]| percent(wrapper, &["--sampler", "timer"], ["0", "0"], "interrupted");
    let [[with], [without]] =
        interleave(bench.rounds(7), [&|| interrupted(&[]), &|| interrupted(&["setarch", "--uname-2.6"])])?;
    let by_ticks = with.minus(&without);
    let mut figures = vec![Figure::median("of a busy core, for kernel time", &by_ticks, "%")];
    for (name, sleepers, microseconds) in PROCESSES {
        let helper = |options: &[&str]| percent(&[], options, [sleepers, microseconds], "helper");
        let [[with], [without]] = interleave(bench.rounds(7), [&|| helper(&[]), &|| helper(&["--rate", "0"])])?;
        let in_all = with.minus(&without).map(|by_helper| by_helper + by_ticks.median());
        figures.push(Figure::median(format!("in all, {name}"), &in_all, "%").at_most(0.3));
    }
    Ok(figures)
}
