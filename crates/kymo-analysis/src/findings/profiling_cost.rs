//! kymo's own cost is so large that it distorts the profile.

use kymo_job::Process;
use serde::Serialize;

use crate::finding::{Evidence, Finding, PROFILING_COST, ranks_of};
use crate::overhead::Overhead;
use crate::source::Burden;
use crate::{Analysis, sources};

const LEAST_SHARE: f64 = 0.1;
/// Any very short program spends much of its time on starting kymo, and nobody is misled by that.
const LEAST_S: f64 = 0.02;

const SAMPLING: Burden = Burden {
    events: "samples",
    distortion: "All code takes longer, and threads and ranks wait for those that are interrupted.",
    advice: "Lower --rate, or leave it at auto.",
};
/// For hooks that no source counts, such as those of free locks.
const HOOKS: Burden = Burden {
    events: "hooks and wrappers",
    distortion: "The code that calls them, above `[kymo]` in --tree, takes longer than it would.",
    advice: "`kymo ctl stop` ends most of the cost once you have seen enough.",
};
const STARTS: Burden = Burden {
    events: "starts of threads and processes",
    distortion: "Short threads and processes, and whatever waits for them, look slower than they are.",
    advice: "--no-follow leaves child processes alone.",
};
const THREAD_STARTS: Burden = Burden {
    events: "starts of threads",
    distortion: "Short threads, and whatever waits for them, look slower than they are.",
    advice: "No option avoids that. Reusing threads, as a pool does, saves both this and the kernel's own cost.",
};

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    Vec::from_iter(in_job(analysis))
}

fn in_job(analysis: &Analysis) -> Option<Finding> {
    let overheads = Vec::from_iter(analysis.job.selected().map(|process| (process, analysis.overhead(process, None))));
    let span = |process: &Process| process.range.clip(process.start_s, process.end_s).unwrap_or_default();
    let cpu_s = |process: &Process| process.cpu_between(span(process).0, span(process).1).total_s();
    let (first_s, last_s) = overheads.iter().map(|it| span(it.0)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let overhead: Overhead = overheads.iter().map(|it| it.1).sum();
    // What a program that mostly sleeps loses is a share of its wall time.
    let time_s = overheads.iter().map(|it| cpu_s(it.0)).sum::<f64>().max(last_s - first_s);
    if overhead.total_s() < LEAST_S.max(time_s * LEAST_SHARE) {
        return None;
    }
    let has_only_thread_starts = analysis.job.selected().all(|process| process.is_top)
        && analysis.job.selected().any(|process| process.summed_threads().count > 0);
    let burden = match overhead {
        Overhead { events_s, .. } if events_s >= overhead.sampling_s.max(overhead.starts_s) => {
            let (costliest, _) = overheads.iter().max_by(|a, b| a.1.events_s.total_cmp(&b.1.events_s))?;
            let busiest = sources::ALL.iter().max_by_key(|source| source.events(analysis, costliest))?;
            busiest
                .burden(analysis.job.settings(costliest)?)
                .filter(|_| busiest.events(analysis, costliest) > 0)
                .unwrap_or(HOOKS)
        }
        Overhead { sampling_s, starts_s, .. } if sampling_s >= starts_s => SAMPLING,
        _ if has_only_thread_starts => THREAD_STARTS,
        _ => STARTS,
    };
    let burdened = overheads.iter().filter(|(process, it)| it.total_s() >= cpu_s(process) * LEAST_SHARE);
    let finding = Finding {
        ranks: ranks_of(burdened.map(|it| it.0)),
        advice: Some(burden.advice.to_owned()),
        ..Finding::default()
    };
    let (overhead_s, Burden { events, distortion, .. }) = (overhead.total_s(), burden);
    Some(finding.with_evidence(ProfilingCost {
        overhead_s,
        share_of_time: (overhead_s / time_s).min(1.0),
        events,
        distortion,
    }))
}

#[derive(Serialize)]
struct ProfilingCost {
    overhead_s: f64,
    share_of_time: f64,
    /// What most of it went to.
    events: &'static str,
    distortion: &'static str,
}

impl Evidence for ProfilingCost {
    const KIND: &str = PROFILING_COST;

    fn text(&self, finding: &Finding) -> String {
        let Self { overhead_s, share_of_time, events, distortion } = self;
        format!(
            "kymo itself took {:.0}% of the time, {overhead_s:.2} s, mostly for {events}. {distortion} {}",
            100.0 * share_of_time,
            finding.advice.as_deref().unwrap_or_default(),
        )
    }
}
