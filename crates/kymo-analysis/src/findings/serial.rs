//! Time that an OpenMP program spends outside its parallel regions, on one thread.

use rustc_hash::FxHashMap;

use super::Finding;
use crate::{Analysis, symbols};

const KIND: &str = "serial";
const LEAST_SHARE: f64 = 0.1;
const LEAST_GAIN_S: f64 = 0.05;

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let (mut serial_s, mut parallel_s, mut gain_s, mut threads) = (0.0, 0.0, 0.0, 0);
    let mut functions: FxHashMap<&str, f64> = FxHashMap::default();
    let weight = 1.0 / analysis.job.side_by_side();
    for (process, account) in analysis.openmp().by_process(&analysis.job).filter(|(_, account)| account.threads > 1) {
        let own_s = account.serial_s(analysis.useful_times().outside_mpi_s(process));
        serial_s += own_s * weight;
        parallel_s += account.parallel_s * weight;
        gain_s += own_s * (1.0 - 1.0 / f64::from(account.threads)) * weight;
        threads = account.threads.max(threads);
        for (function, seconds) in analysis.profile.serial_functions(process, &analysis.code) {
            *functions.entry(&analysis.code.function(function).name).or_default() += seconds * weight;
        }
    }
    if gain_s < LEAST_GAIN_S.max(LEAST_SHARE * analysis.job.selected_wall_s()) {
        return Vec::new();
    }
    let sampled_s: f64 = functions.values().sum();
    let hottest = functions.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(a.0)));
    let mut text = format!(
        "The program is serial for {:.0}% of its time: for {serial_s:.2} s one thread runs outside any parallel region.",
        100.0 * serial_s / (serial_s + parallel_s)
    );
    if let Some((name, seconds)) = hottest.filter(|(_, seconds)| *seconds >= 0.005) {
        text += &format!(" The hottest function there is {}, with {seconds:.2} s.", symbols::shorten(name));
    }
    if sampled_s < serial_s / 2.0 && analysis.job.selected().all(|process| analysis.job.period_s(process).is_some()) {
        text += " Most of it raises no samples: the thread is asleep, in I/O, in the kernel or without a core.";
    }
    text += &format!(" Sharing it among {threads} threads would save about {gain_s:.2} s.");
    vec![Finding { kind: KIND, text, gain_s: Some(gain_s) }]
}
