//! Sums one process's calls and traffic, events and counts alike. It needs no other process.

mod hinted_map;
mod summer;
mod traffic;

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_format::fact;
use kymo_format::mpi::{Counter, Message, Target, Traffic};
use kymo_job::mpi::{self, EventReader, SiteId, Sites};
use kymo_job::{Cluster, Job, Process, ProcessIndex, ThreadNumber};
use serde::{Deserialize, Serialize};

pub(crate) use summer::ThreadSummer;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CallTotals {
    pub calls: u64,
    pub bytes: u64,
    pub ticks: u64,
    pub recorded_calls: u64,
    /// The calls that were only counted, and their part of `ticks`. Failed polls are not among them.
    pub counted_calls: u64,
    pub counted_ticks: u64,
    /// Whether some of its figures were scaled from a part of its calls.
    pub is_estimated: bool,
    /// Whether some of its calls waited for a message from any rank.
    pub has_wildcards: bool,
}

/// Messages of one size class, to each rank of a target.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Flow {
    pub traffic: Traffic,
    pub to: Target,
    pub size_class: u8,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct FlowTotals {
    pub count: u64,
    pub bytes: u64,
    /// An even share of the sending calls' time, for all of the target's ranks together.
    pub ticks: u64,
    /// The part of `count` that has no time.
    pub counted: u64,
}

impl FlowTotals {
    pub fn add(&mut self, other: &Self) {
        add(&mut self.count, other.count);
        add(&mut self.bytes, other.bytes);
        add(&mut self.ticks, other.ticks);
        add(&mut self.counted, other.counted);
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct ThreadTotals {
    pub calls: BTreeMap<SiteId, CallTotals>,
    pub flows: BTreeMap<Flow, FlowTotals>,
    /// The time inside failed polls, as the events tell it.
    polled_ticks: u64,
    /// By site, the counted calls that have a place in time, selected or not.
    placed_calls: BTreeMap<SiteId, u64>,
}

impl ThreadTotals {
    /// The selected part of the calls that were counted at a site, or at any site if none of its own has a place.
    fn selected_share(&self, site: Option<SiteId>) -> f64 {
        let of_site =
            site.and_then(|site| Some((self.calls.get(&site)?.counted_calls, *self.placed_calls.get(&site)?)));
        let sum = |counts: &mut dyn Iterator<Item = u64>| counts.fold(0, u64::saturating_add);
        let (selected, all) = of_site.filter(|&(_, all)| all > 0).unwrap_or_else(|| {
            (sum(&mut self.calls.values().map(|it| it.counted_calls)), sum(&mut self.placed_calls.values().copied()))
        });
        selected as f64 / all.max(1) as f64
    }
}

/// A send that never happened, and the ticks between its start and its cancellation.
#[derive(Serialize, Deserialize)]
pub struct Cancellation {
    pub message: Message,
    pub ticks: Range<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    /// Of the selected time.
    pub threads: BTreeMap<ThreadNumber, ThreadTotals>,
    /// Of the whole run, in the order of time.
    pub cancellations: Vec<Cancellation>,
    /// Calls of the whole run that were only counted.
    pub counted_calls: u64,
    pub unreadable_chunks: u64,
}

/// The totals of every process that is held here, selected or not.
pub struct MpiTotals(Vec<Totals>);

impl MpiTotals {
    /// `summed` has the totals that aligning the clocks has summed already, by the index of their process.
    pub fn sum(job: &Job, sites: &Sites, cluster: &Cluster, mut summed: BTreeMap<ProcessIndex, Totals>) -> Self {
        let read = |process: &Process| (!summed.contains_key(&process.index)).then(|| Totals::read(process, sites));
        let own = job.map_own(cluster, "Summing MPI calls", read).into_iter();
        let own = own.filter_map(|(process, read)| Some((process, read.or_else(|| summed.remove(&process))?)));
        let mut all = Vec::from_iter(job.processes.iter().map(|_| Totals::default()));
        for (process, totals) in Job::with_copies_at_first(cluster, own.collect()) {
            all[process.0] = totals;
        }
        Self(all)
    }

    pub fn of(&self, process: &Process) -> &Totals {
        &self.0[process.index.0]
    }
}

impl Totals {
    fn read(process: &Process, sites: &Sites) -> Self {
        let mut totals = Self::default();
        for thread in mpi::threads(process) {
            let (mut events, mut summer) = (EventReader::new(process, thread), ThreadSummer::new(process, sites));
            events.read_while(
                #[inline(always)]
                |call, event| {
                    summer.add(call, event);
                    true
                },
            );
            summer.add_to(&mut totals, thread, events.unreadable_chunks);
        }
        totals.finish(process, sites)
    }

    /// After the events of its last thread.
    pub(crate) fn finish(mut self, process: &Process, sites: &Sites) -> Self {
        self.cancellations.sort_by_key(|cancellation| cancellation.ticks.end);
        self.add_counts(process, sites);
        self
    }

    fn add_counts(&mut self, process: &Process, sites: &Sites) {
        let mut polls: BTreeMap<ThreadNumber, Vec<(SiteId, u64)>> = BTreeMap::new();
        for (count, name) in process.recorded.names.counted() {
            let name =
                fact::Name { id: count.id, kind: name.kind, frame: name.frame, line: name.line, ..<_>::default() };
            let Some(counter) = Counter::of(&name) else { continue };
            if matches!(counter, Counter::Calls { .. }) {
                add(&mut self.counted_calls, count.count);
            }
            let (thread, id) = (self.threads.entry(count.thread).or_default(), |site| sites.id(process, site));
            // In a range, calls and times have come from the stretches. The rest is taken to be spread as the calls are.
            let amount = match counter {
                _ if process.is_whole() => count.count,
                Counter::Bytes { site } => (count.count as f64 * thread.selected_share(Some(id(site)))) as u64,
                Counter::Messages { .. } | Counter::MessageBytes { .. } => {
                    (count.count as f64 * thread.selected_share(None)) as u64
                }
                _ => 0,
            };
            if amount == 0 {
                continue;
            }
            let ThreadTotals { calls, flows, .. } = thread;
            let sums = match counter {
                Counter::Calls { site } => {
                    let totals = calls.entry(id(site)).or_default();
                    vec![&mut totals.calls, &mut totals.counted_calls]
                }
                Counter::Ticks { site } => {
                    let totals = calls.entry(id(site)).or_default();
                    vec![&mut totals.ticks, &mut totals.counted_ticks]
                }
                Counter::Bytes { site } => vec![&mut calls.entry(id(site)).or_default().bytes],
                Counter::FailedPolls { site } => vec![&mut calls.entry(id(site)).or_default().calls],
                Counter::FailedPollTicks { site } => {
                    polls.entry(count.thread).or_default().push((id(site), count.count));
                    continue;
                }
                Counter::Messages { traffic, to, size_class } => {
                    let totals = flows.entry(Flow { traffic, to, size_class }).or_default();
                    vec![&mut totals.count, &mut totals.counted]
                }
                Counter::MessageBytes { traffic, to, size_class } => {
                    vec![&mut flows.entry(Flow { traffic, to, size_class }).or_default().bytes]
                }
            };
            sums.into_iter().for_each(|sum| add(sum, amount));
        }
        // Runs of polls have brought their time already. What is left was throttled, or is in an unfinished run.
        for (thread, sites) in polls {
            let thread = self.threads.entry(thread).or_default();
            let all: f64 = sites.iter().map(|&(_, ticks)| ticks as f64).sum();
            let left = (1.0 - thread.polled_ticks as f64 / all).max(0.0);
            for (site, ticks) in sites {
                let (totals, ticks) = (thread.calls.entry(site).or_default(), (ticks as f64 * left).round() as u64);
                add(&mut totals.ticks, ticks);
                add(&mut totals.counted_ticks, ticks);
            }
        }
    }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}
