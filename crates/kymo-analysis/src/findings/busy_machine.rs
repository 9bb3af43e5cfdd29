//! Threads that had work to do and no core to do it on.

use std::collections::BTreeMap;

use kymo_job::Rank;
use serde::Serialize;

use crate::Analysis;
use crate::finding::{BUSY_MACHINE, Evidence, Finding, ranks_of};
use crate::wording::subject;

const LEAST_SHARE: f64 = 0.1;
const LEAST_PREEMPTED_S: f64 = 0.05;

#[derive(Clone, Copy, Default)]
struct Wait {
    preempted_s: f64,
    runnable_s: f64,
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    // Judged rank by rank, since one preempted rank delays all the others.
    let mut waits: BTreeMap<(Option<u32>, Option<Rank>), Wait> = BTreeMap::new();
    let oversubscribed = super::shared_core::explained(analysis);
    for process in analysis.job.selected().filter(|process| !oversubscribed.contains(&process.index)) {
        let wait = waits.entry((process.job, process.rank)).or_default();
        for thread in process.working_threads() {
            let preempted_s = thread.preempted_s.unwrap_or(0.0);
            wait.preempted_s += preempted_s;
            wait.runnable_s += preempted_s + thread.cpu_s;
        }
    }
    waits.retain(|_, wait| wait.preempted_s > LEAST_PREEMPTED_S.max(wait.runnable_s * LEAST_SHARE));
    if waits.is_empty() {
        return Vec::new();
    }
    let sum = |part: fn(&Wait) -> f64| waits.values().map(part).sum::<f64>();
    let held_up = analysis.job.selected().filter(|process| waits.contains_key(&(process.job, process.rank)));
    let evidence = BusyMachine {
        who: subject::ranks(held_up.clone()).unwrap_or_else(|| "the program".to_owned()),
        preempted_s: sum(|wait| wait.preempted_s),
        runnable_s: sum(|wait| wait.runnable_s),
    };
    let advice = Some("Run on idle cores, with no more threads than cores.".to_owned());
    vec![Finding { ranks: ranks_of(held_up), advice, ..Finding::default() }.with_evidence(evidence)]
}

#[derive(Serialize)]
struct BusyMachine {
    who: String,
    preempted_s: f64,
    runnable_s: f64,
}

impl Evidence for BusyMachine {
    const KIND: &str = BUSY_MACHINE;

    fn text(&self, finding: &Finding) -> String {
        format!(
            "The machine was busy, so wall times are unreliable: {} waited for a core {:.0}% of the time. {}",
            self.who,
            100.0 * self.preempted_s / self.runnable_s,
            finding.advice.as_deref().unwrap_or_default(),
        )
    }
}
