//! Every wait of a job, with its root causes. ARCHITECTURE.md works through an example.
//!
//! | Module | Job |
//! |---|---|
//! | `history`, `fading_log` | Keep what each thread did. |
//! | `synchronised` | Knows since when two threads have drifted apart. |
//! | `phases`, `mix` | Find the times in which a thread did like work. |
//! | `origins` | Finds the thread at the far end of each chain of waits. |
//! | `collector`, `group` | Gather, for like waits, what both threads did since they were last synchronised. |
//! | `estimates` | Adds the waits between the windows of a thinned recording to the groups of those within them. |
//! | `attribution` | Finds what the late thread did more of. |
//! | `chains` | Follows the waits that the late thread only passed on. |

mod attribution;
mod chains;
mod collector;
mod estimates;
mod fading_log;
mod group;
mod history;
mod mix;
mod origins;
mod phases;
mod synchronised;

use std::ops::Range;

use kymo_job::mpi::{Manner, SiteId, Sites};
use kymo_job::{Process, ProcessIndex, ThreadNumber, Time, TimeRange, seconds};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::activity::{Activities, Activity};
use crate::graph::{Consumer, Round, Task, ThreadIndex, WorldThreads};
use crate::heap_ffi;
use crate::totals::CallTotals;
use chains::Roots;
use collector::Collector;
use group::GroupKey;
pub use group::ThreadReport;

/// A thread and what it did, or `None` for causes that are too small to follow.
pub type Cause = Option<(ThreadIndex, Activity)>;

/// Like waits of one thread, within the selected time.
pub struct Waits {
    pub thread: ThreadIndex,
    pub key: GroupKey,
    pub waited_s: f64,
    pub count: u32,
    /// Whether the thread had done next to none of the late one's chief work since they were synchronised.
    pub is_one_sided: bool,
    /// Indices into the same world's waits.
    pub roots: Roots,
    /// What the late thread did itself, in shares that add up to 1.
    pub direct_causes: Vec<(Activity, f32)>,
}

pub struct WorldBlame {
    pub threads: Vec<ThreadReport>,
    /// In the order of their threads. Only the first process of a cluster has them.
    pub waits: Vec<Waits>,
    span: Range<Time>,
}

#[derive(Default)]
pub struct Blame {
    pub worlds: Vec<WorldBlame>,
    /// By process and thread: its world, and its place there.
    places: FxHashMap<(ProcessIndex, ThreadNumber), (usize, usize)>,
}

/// How much of a site's time was waiting.
#[derive(Clone, Copy, Default)]
pub struct Waiting {
    /// `None` if none of the calls had its partners recorded.
    pub wait_s: Option<f64>,
    /// Time that may be waiting too.
    pub unmatched_s: f64,
    /// The part of `unmatched_s` that is in calls that have records.
    pub recorded_unmatched_s: f64,
    pub is_estimated: bool,
}

impl Blame {
    /// A consumer that adds the world of `threads` to this result.
    pub fn consumer<'a>(
        &'a mut self,
        threads: &'a WorldThreads<'a>,
        activities: &'a Activities,
    ) -> Box<dyn Consumer + 'a> {
        Box::new(BlameConsumer { threads, activities, collector: Collector::new(threads, activities), result: self })
    }
}

struct BlameConsumer<'a> {
    threads: &'a WorldThreads<'a>,
    activities: &'a Activities,
    collector: Collector<'a>,
    result: &'a mut Blame,
}

impl Consumer for BlameConsumer<'_> {
    fn tasks<'a>(&'a mut self, round: &'a Round) -> Vec<Task<'a>> {
        self.collector.tasks(round)
    }

    fn consume(&mut self, round: &Round) {
        self.collector.add_round(round);
    }

    fn finish(self: Box<Self>) {
        let (world, Blame { worlds, places }) =
            (WorldBlame::new(self.threads, self.collector, self.activities), self.result);
        places.extend(
            world.threads.iter().enumerate().map(|(index, it)| ((it.process, it.thread), (worlds.len(), index))),
        );
        worlds.push(world);
    }
}

impl WorldBlame {
    fn new(threads: &WorldThreads, collector: Collector, activities: &Activities) -> Self {
        let own = collector.finish().into_iter().map(|(thread, report, groups)| (report, (thread, groups)));
        let (reports, groups): (Vec<_>, Vec<_>) = own.unzip();
        let reports = ThreadReport::gather(reports, threads.cluster);
        // The groups are freed afterwards. Freeing them meanwhile would make the threads wait for one another's heaps.
        let attributed = groups.par_iter().map(|(thread, groups)| {
            let attributions = attribution::attribute(groups, &reports[thread.index()], &reports, activities);
            Vec::from_iter(
                groups.iter().zip(attributions).map(|((&key, group), it)| (key, group.waited_ns, group.count, it)),
            )
        });
        let attributed = attributed.collect();
        heap_ffi::give_back_after(threads.own_count());
        let by_thread = threads.cluster.gather_at_first(attributed);
        // From here on, groups are numbered through the whole world.
        let firsts =
            by_thread.iter().scan(0, |next, groups| Some(std::mem::replace(next, *next + groups.len() as u32)));
        let (firsts, count) = (Vec::from_iter(firsts), by_thread.iter().map(Vec::len).sum());
        let (mut attributions, mut waits) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (thread, groups) in threads.all().zip(by_thread) {
            for (key, waited_ns, count, mut attribution) in groups {
                for (group, _) in &mut attribution.passed_on {
                    *group += key.late.map_or(0, |late| firsts[late.index()]);
                }
                waits.push(Waits {
                    thread,
                    key,
                    waited_s: seconds(waited_ns),
                    count,
                    is_one_sided: attribution.is_one_sided,
                    roots: Roots::new(),
                    direct_causes: Vec::new(),
                });
                attributions.push(attribution);
            }
        }
        let (roots, ()) = rayon::join(|| chains::roots(&attributions), || drop(groups));
        for ((waits, attribution), roots) in waits.iter_mut().zip(attributions).zip(roots) {
            let own_share = attribution.own_share();
            waits.direct_causes =
                attribution.own.into_iter().map(|(activity, share)| (activity, share / own_share)).collect();
            waits.roots = roots;
        }
        Self { threads: reports, waits, span: threads.span() }
    }

    pub fn thread(&self, thread: ThreadIndex) -> &ThreadReport {
        &self.threads[thread.index()]
    }

    /// The part of the run that is selected and recorded in `process`.
    pub fn run_s(&self, process: &Process) -> f64 {
        let (from_s, to_s) = process.range.clip(seconds(self.span.start), seconds(self.span.end)).unwrap_or_default();
        to_s - from_s - process.paused_s(TimeRange { from_s, to_s })
    }

    /// The threads and activities that `waits` go back to, with seconds that add up to theirs.
    pub fn causes(&self, waits: &Waits) -> Vec<(Cause, f64)> {
        let mut causes = Vec::new();
        for &(root, share) in &waits.roots {
            match root
                .map(|root| &self.waits[root as usize])
                .and_then(|root| Some((root.key.late?, &root.direct_causes)))
            {
                Some((thread, direct_causes)) => {
                    causes.extend(
                        direct_causes.iter().map(|&(what, part)| (Some((thread, what)), f64::from(share * part))),
                    );
                }
                None => causes.push((None, share.into())),
            }
        }
        let all: f64 = causes.iter().map(|cause| cause.1).sum();
        causes.iter_mut().for_each(|cause| cause.1 *= waits.waited_s / all);
        causes
    }
}

impl Blame {
    pub fn waiting(
        &self,
        sites: &Sites,
        process: &Process,
        thread: ThreadNumber,
        site: SiteId,
        totals: &CallTotals,
    ) -> Waiting {
        let duration_s = |ticks| process.recorded.timeline.duration_s(ticks);
        if sites.get(site).manner() == Manner::Local {
            return Waiting { wait_s: Some(0.0), ..Waiting::default() };
        }
        let Some(&(world, index)) = self.places.get(&(process.index, thread)) else {
            return Waiting {
                unmatched_s: duration_s(totals.ticks),
                recorded_unmatched_s: duration_s(totals.ticks.saturating_sub(totals.counted_ticks)),
                ..Waiting::default()
            };
        };
        let (waits, counted_s) = (self.worlds[world].threads[index].sites.get(&site), duration_s(totals.counted_ticks));
        match waits {
            Some(waits) => Waiting {
                wait_s: (waits.is_known || waits.waited_ns > 0).then(|| seconds(waits.waited_ns)),
                // The stretches' sums are less exact than the counts.
                unmatched_s: seconds(waits.unknown_ns) + (counted_s - seconds(waits.counted_ns) * 1.001).max(0.0),
                recorded_unmatched_s: seconds(waits.unknown_ns),
                is_estimated: waits.is_estimated,
            },
            None => Waiting {
                wait_s: (totals.counted_calls == 0).then_some(0.0),
                unmatched_s: counted_s,
                ..Waiting::default()
            },
        }
    }
}
