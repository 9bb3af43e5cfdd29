//! Time that an OpenMP program spends outside its parallel regions, on one thread.

use kymo_job::{FunctionId, SourceSite};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};

const LEAST_SHARE: f64 = 0.1;
const LEAST_GAIN_S: f64 = 0.05;
/// Less would print as 0.00.
const LEAST_NAMED_S: f64 = 0.005;
/// A function with less of the serial time is not the place to mend.
const LEAST_SHARE_TO_MEND: f64 = 0.25;

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let (mut serial_s, mut parallel_s, mut gain_s, mut threads) = (0.0, 0.0, 0.0, 0);
    let mut functions: FxHashMap<&str, (FunctionId, f64)> = FxHashMap::default();
    let weight = 1.0 / analysis.job.concurrent_ranks();
    let in_teams = || analysis.openmp().by_process(&analysis.job).filter(|(_, times)| times.threads > 1);
    for (process, times) in in_teams() {
        let own_s = times.serial_s(analysis.useful_times().outside_mpi_s(process));
        serial_s += own_s * weight;
        parallel_s += times.parallel_s * weight;
        gain_s += own_s * (1.0 - 1.0 / f64::from(times.threads)) * weight;
        threads = times.threads.max(threads);
        for (function, seconds) in analysis.profile.serial_functions(process, &analysis.code) {
            functions.entry(&analysis.code.function(function).name).or_insert((function, 0.0)).1 += seconds * weight;
        }
    }
    if gain_s < LEAST_GAIN_S.max(LEAST_SHARE * analysis.job.selected_wall_s()) {
        return Vec::new();
    }
    let sampled_s = functions.values().map(|it| it.1).sum();
    let hottest = functions.into_iter().max_by(|a, b| a.1.1.total_cmp(&b.1.1).then(b.0.cmp(a.0)));
    let hottest = hottest.map(|(_, it)| it).filter(|&(_, seconds)| seconds >= LEAST_NAMED_S);
    let site = hottest.map(|(function, _)| {
        let function = analysis.code.function(function);
        SourceSite { file: function.file.clone(), ..SourceSite::named(&function.name) }
    });
    let is_to_mend =
        |site: &SourceSite| site.file.is_some() && hottest.is_some_and(|it| it.1 >= serial_s * LEAST_SHARE_TO_MEND);
    let to_mend = site.clone().filter(is_to_mend);
    let is_sampled = analysis.job.selected().all(|process| analysis.job.period_s(process).is_some());
    let evidence = Serial {
        serial_s,
        parallel_s,
        sampled_s: is_sampled.then_some(sampled_s),
        hottest: site.zip(hottest.map(|it| it.1)),
        threads,
    };
    let what = to_mend.as_ref().map_or("the work between the parallel regions".to_owned(), SourceSite::short);
    let finding = Finding {
        ranks: ranks_of(in_teams().map(|(process, _)| process)),
        sites: to_mend.into_iter().collect(),
        gain_s: Some(gain_s),
        advice: Some(format!("Share {what} among the threads.")),
        ..Finding::default()
    };
    vec![finding.with_evidence(evidence)]
}

/// Its times are means over the ranks.
#[derive(Serialize)]
struct Serial {
    serial_s: f64,
    parallel_s: f64,
    /// The sampled part of `serial_s`, or `None` if sampling was off.
    sampled_s: Option<f64>,
    /// A function, and its part.
    hottest: Option<(SourceSite, f64)>,
    threads: u32,
}

impl Evidence for Serial {
    const KIND: &str = "serial";

    fn text(&self, finding: &Finding) -> String {
        let Self { serial_s, parallel_s, threads, .. } = *self;
        let mut text = format!(
            "The program is serial for {:.0}% of its time: for {serial_s:.2} s one thread runs outside any parallel region.",
            100.0 * serial_s / (serial_s + parallel_s)
        );
        if let Some((site, seconds)) = &self.hottest {
            text += &format!(" The hottest function there is {}, with {seconds:.2} s.", site.short());
        }
        if self.sampled_s.is_some_and(|sampled_s| sampled_s < serial_s / 2.0) {
            text += " Most of it raises no samples: the thread is asleep, in I/O, in the kernel or without a core.";
        }
        text + &format!(" Sharing it among {threads} threads would save about {:.2} s.", finding.saves_s())
    }
}
