//! Threads or ranks that took turns on fewer cores than they could have used.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, subject};
use crate::{Analysis, Ranks};
use kymo_job::Process;

const KIND: &str = "shared_core";
const LEAST_SHARE: f64 = 0.1;
const LEAST_GAIN_S: f64 = 0.05;

struct Runner<'a> {
    process: &'a Process,
    thread: u32,
    span_s: (f64, f64),
    runnable_s: f64,
    preempted_s: f64,
}

/// The threads of one host that may run only on some cores, and are too many for them.
struct Crowd<'a> {
    cores: Ranks,
    runners: Vec<&'a Process>,
    threads: Ranks,
    most_at_once: usize,
    gain_s: f64,
    /// Whether they, and not other programs, caused most of their wait for a core.
    explains_preemption: bool,
}

fn is_within(mask: &[u8], outer: &[u8]) -> bool {
    mask.len() <= outer.len() && mask.iter().zip(outer).all(|(bits, outer)| bits & !outer == 0)
}

fn crowds(analysis: &Analysis) -> Vec<Crowd<'_>> {
    let mut hosts: BTreeMap<&str, BTreeMap<&[u8], Vec<Runner>>> = BTreeMap::new();
    for process in analysis.job.selected().filter(|process| process.is_whole()) {
        for thread in process.working_threads() {
            let mask = process.recorded.affinities.get(&thread.number);
            if let (Some(mask), Some(span_s), Some(preempted_s)) = (mask, thread.span_s, thread.preempted_s) {
                let (thread, runnable_s) = (thread.number, thread.cpu_s + preempted_s);
                let by_mask = hosts.entry(&process.recorded.identity.host).or_default();
                by_mask.entry(mask).or_default().push(Runner { process, thread, span_s, runnable_s, preempted_s });
            }
        }
    }
    let mut crowds = Vec::new();
    for by_mask in hosts.values() {
        let of_mask = |mask: &&[u8]| {
            let confined = by_mask.iter().filter(|(inner, _)| is_within(inner, mask)).flat_map(|(_, runners)| runners);
            Crowd::of(mask, &confined.collect::<Vec<_>>())
        };
        crowds.extend(by_mask.keys().filter_map(of_mask));
    }
    crowds
}

impl<'a> Crowd<'a> {
    fn of(mask: &[u8], runners: &[&Runner<'a>]) -> Option<Self> {
        let cores: Ranks =
            (0..8 * mask.len() as u32).filter(|core| mask[*core as usize / 8] >> (core % 8) & 1 != 0).collect();
        let mut changes: Vec<(f64, isize)> =
            runners.iter().flat_map(|it| [(it.span_s.0, 1), (it.span_s.1, -1)]).collect();
        changes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let alive = changes.iter().scan(0, |alive, (_, change)| {
            *alive += change;
            Some(*alive)
        });
        let (most_at_once, span_s) = (alive.max()?.max(1) as usize, changes.last()?.0 - changes.first()?.0);
        // More than the cores could have given, even with nothing else to run.
        let excess_s = runners.iter().map(|it| it.runnable_s).sum::<f64>() - cores.count() as f64 * span_s;
        let gain_s = excess_s / most_at_once as f64;
        (gain_s >= LEAST_GAIN_S.max(LEAST_SHARE * span_s)).then(|| Self {
            cores,
            runners: runners.iter().map(|it| it.process).collect(),
            threads: runners.iter().map(|it| it.thread).collect(),
            most_at_once,
            gain_s,
            explains_preemption: excess_s >= runners.iter().map(|it| it.preempted_s).sum::<f64>() / 2.0,
        })
    }
}

/// The indices of the processes whose waits for a core are their own doing.
pub fn explained(analysis: &Analysis) -> BTreeSet<usize> {
    let crowds = crowds(analysis).into_iter().filter(|crowd| crowd.explains_preemption);
    crowds.flat_map(|crowd| crowd.runners).map(|process| process.index).collect()
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let crowds = crowds(analysis);
    let Some(worst) = crowds.iter().max_by(|a, b| a.gain_s.total_cmp(&b.gain_s)) else { return Vec::new() };
    let Crowd { cores, runners, threads, most_at_once, gain_s, .. } = worst;
    let ranks = subject::ranks(runners.iter().copied()).unwrap_or_default();
    let rank_count = BTreeSet::from_iter(runners.iter().filter_map(|process| process.job.zip(process.rank))).len();
    let is_one_process = runners.iter().all(|process| process.pid == runners[0].pid);
    let threads = threads.to_string().replace("ranks", "Threads");
    let (who, remedy) = match (is_one_process, rank_count) {
        (true, 0) => (threads, "the number of threads, OMP_PLACES and taskset"),
        (true, _) => (format!("{threads} of {ranks}"), "the cores that the launcher gives each rank"),
        (false, 0) => (format!("{most_at_once} threads of several processes"), "how many run at once"),
        (false, count) if count == *most_at_once => (format!("R{}", &ranks[1..]), "the launcher's binding"),
        (false, _) => {
            (format!("{most_at_once} threads of {ranks}"), "the number of threads and the launcher's binding")
        }
    };
    let is_named = |process: &&Process| runners.iter().any(|it| it.index == process.index);
    let others = subject::ranks(crowds.iter().flat_map(|it| it.runners.clone()).filter(|it| !is_named(it)));
    let text = format!(
        "{who} share {}{}, and take turns.{} A core for each would save about {gain_s:.2} s: check {remedy}.",
        cores.to_string().replace("rank", "core"),
        if rank_count > 0 { format!(" of {}", runners[0].recorded.identity.host) } else { String::new() },
        others.map(|others| format!(" Cores are also shared in {others}.")).unwrap_or_default(),
    );
    vec![Finding { kind: KIND, text, gain_s: Some(*gain_s) }]
}
