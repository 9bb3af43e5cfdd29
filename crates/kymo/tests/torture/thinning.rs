//! A kill, or a full disk, at the very moment at which a thinned chunk of samples is stored.

use std::os::unix::process::ExitStatusExt;

use super::trial::{Trial, words};
use crate::support::{EXPERIMENT, KYMO, Run};

pub const STRIKES: [&str; 3] = ["before", "after", "full"];
/// Far less than the time in a chunk, which a fault would lose or count twice.
const MOST_ERROR_S: f64 = 0.07;

pub fn run(trial: &mut Trial, strike: &str) {
    let program = trial.scratch.compile("gcc", "torture/struck_in_append.c", &["-O2", "-g"]);
    // The first chunk fills in about 0.45 s. A strike before that would find nothing thinned.
    let (limit_kib, committed_s) = (trial.random.u32(48..128), 0.6 + 0.4 * trial.random.f64());
    trial.notes.push(format!("{strike}, after {committed_s:.2} s under {limit_kib} KiB"));
    let options = format!("run -q --rate 499 --max-size {limit_kib}KiB -o {EXPERIMENT}");
    let line = [vec![KYMO.into()], words(&options), vec![program, strike.into(), committed_s.to_string()]].concat();
    let run = trial.command(&line).finish();
    assert_eq!(run.status.signal(), (strike != "full").then_some(libc::SIGSYS), "{run}");

    // The strike may come before the first line is printed.
    let cpu_s = run.stdout.lines().last().map_or(committed_s, |line| line.parse().unwrap());
    let processes = trial.scratch.profile().table("processes");
    assert!(processes.warnings.contains("thinned") && !processes.warnings.contains("damaged"), "{processes}");
    if strike == "full" {
        assert!(processes.sum("sampled_s") > committed_s - MOST_ERROR_S, "{processes}");
        assert!(processes.sum("dropped_events") > 0.0 && processes.warnings.contains("space"), "{processes}");
    } else {
        assert!((processes.sum("sampled_s") - cpu_s).abs() < MOST_ERROR_S, "{cpu_s} s were used: {processes}");
    }
}
