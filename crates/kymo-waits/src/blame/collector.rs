//! Follows the graph, and sums what both threads of each wait did before it.
//!
//! Each round takes three steps, with mail between them. Threads learn their phases and who waited for them. Then they
//! follow their own calls, and put each wait in its group. Last, they sum their own side of the waits for them.

use std::ops::Range;

use indexmap::IndexMap;
use kymo_format::fact::Notice;
use kymo_format::mpi::Pattern;
use kymo_job::Time;
use kymo_job::mpi::{Call, Form, Manner, SiteId};
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::estimates::{Estimates, Settled};
use super::fading_log::LogCapacity;
use super::group::{ActivitySums, Doing, GroupKey, JointPhase, ThreadReport, WaitGroup};
use super::history::{self, GRAIN_NS, ThreadHistory};
use super::origins::{Origin, RecentWaits, ThreadEpoch, origins};
use super::phases::{EPOCH_PERIODS, Phase, Phases};
use super::synchronised::{AllToAll, Synchronised};
use crate::activity::{Activities, Activity};
use crate::graph::{
    CallQueue, Inbox, Node, Operation, Outbox, Round, Shard, Spare, Task, ThreadCalls, ThreadIndex, Wait, WaitKind,
    WorldThreads,
};
use crate::unsampled::Unsampled;

/// The older part of the histories, in entries: of all threads together, and of one.
const MOST_ENTRIES: usize = 1 << 17;
const ENTRIES_IN_THREAD: Range<usize> = 64..2048;
/// How many groups may be opened by any wait, however short: by all threads together, and at least by one.
const FREE_GROUPS: usize = 1 << 14;
const LEAST_FREE_IN_THREAD: usize = 32;
/// Beyond that, a wait opens a group only if it is at least 1/N of its thread's waiting so far.
const NOTABLE_WAIT_PARTS: Time = 50;
/// A wait also opens one if the waits that got none, since a group was last opened, add up to 1/N of it.
const NOTABLE_OVERFLOW_PARTS: Time = 8;

pub type Groups = IndexMap<GroupKey, WaitGroup, FxBuildHasher>;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct GroupId {
    waiter: ThreadIndex,
    index: u32,
}

/// Tells a thread until when another waited for it.
#[derive(Serialize, Deserialize)]
struct Awaited {
    late: ThreadIndex,
    waiter: ThreadIndex,
    until: Time,
}

/// Asks a late thread to add what it did in `span` to a group's evidence.
#[derive(Serialize, Deserialize)]
struct Request {
    late: ThreadIndex,
    group: GroupId,
    span: Range<Time>,
    weight: f64,
    is_in_window: bool,
}

/// What is kept for one thread while the graph is followed.
struct BlameState<'a> {
    thread: ThreadIndex,
    history: ThreadHistory<'a>,
    synchronised: Synchronised<'a>,
    phases: Phases,
    recent_waits: RecentWaits,
    /// Whether its process used an unknown communicator, so that a call without dependencies may have had some.
    has_unfollowed_calls: bool,
    groups: Groups,
    /// Only in a world whose calls were thinned.
    estimates: Option<Box<Estimates>>,
    waited_ns: Time,
    overflow_ns: Time,
    /// What it did before the waits of other threads' groups, in which it is the late thread.
    late_sums: IndexMap<GroupId, ActivitySums, FxBuildHasher>,
}

/// `thread` must lie in `shard`.
fn state_of<'s, 'a>(shard: &'s mut [BlameState<'a>], thread: ThreadIndex) -> &'s mut BlameState<'a> {
    &mut shard[thread.index() - shard[0].thread.index()]
}

/// What holds for all threads.
struct Context<'a> {
    threads: &'a WorldThreads<'a>,
    activities: &'a Activities,
    /// By thread: when it could first call MPI.
    starts: Vec<Time>,
    free_groups: usize,
    /// Whether a partner that has no record must have been thinned away, and not have been paused, lost or left out.
    lacks_only_thinned: bool,
    /// `None` without sampling.
    epoch_ns: Option<Time>,
    /// This round's epochs, and the last epoch of the round before.
    epochs: Range<i64>,
    last_classified: Option<i64>,
    /// By epoch of this round, and by thread.
    phases: Vec<Vec<(Phase, Origin)>>,
}

struct ShardState<'a> {
    states: Vec<BlameState<'a>>,
    spare_awaited: Spare<Awaited>,
    spare_requests: Spare<Request>,
    /// What the first step of a round leaves for the second.
    surveyed: Option<(Vec<ThreadEpoch>, Outbox<Awaited>)>,
}

pub struct Collector<'a> {
    context: Context<'a>,
    shards: Vec<ShardState<'a>>,
}

impl<'a> Collector<'a> {
    pub fn new(threads: &'a WorldThreads<'a>, activities: &'a Activities) -> Self {
        let count = threads.count().max(1);
        // A call may take three entries: the work before it, its wait, and the rest of it.
        let room = LogCapacity {
            for_the_past: (MOST_ENTRIES / count).clamp(ENTRIES_IN_THREAD.start, ENTRIES_IN_THREAD.end),
            for_a_round: 3 * threads.calls_a_round(),
        };
        let (is_thinned, is_whole): (Vec<bool>, Vec<bool>) = (threads.gather_by_member(|process| {
            let recorded = &process.recorded;
            let is_whole =
                recorded.pauses.spans.is_empty() && recorded.losses.events == 0 && recorded.damage.is_empty();
            (recorded.has_notice(Notice::MPI_THINNED), is_whole)
        }))
        .into_iter()
        .unzip();
        let is_thinned = is_thinned.contains(&true);
        let shards = threads.by_shard(|thread| BlameState {
            thread,
            history: ThreadHistory::new(threads, thread, activities, room),
            synchronised: Synchronised::default(),
            phases: Phases::default(),
            recent_waits: RecentWaits::default(),
            has_unfollowed_calls: threads
                .process(thread)
                .recorded
                .notices
                .iter()
                .any(|it| it.kind == Notice::MPI_UNKNOWN_COMMUNICATOR),
            groups: Groups::default(),
            estimates: is_thinned.then(Box::default),
            waited_ns: 0,
            overflow_ns: 0,
            late_sums: IndexMap::default(),
        });
        let context = Context {
            threads,
            activities,
            starts: threads.gather_by_thread(|thread| history::mpi_span(threads, thread).start),
            free_groups: (FREE_GROUPS / count).max(LEAST_FREE_IN_THREAD),
            lacks_only_thinned: is_whole.len() == threads.world.size as usize && !is_whole.contains(&false),
            epoch_ns: threads.sampling_period_ns().map(|period_ns| period_ns * EPOCH_PERIODS),
            epochs: 0..0,
            last_classified: None,
            phases: Vec::new(),
        };
        let shard = |states| ShardState {
            states,
            spare_awaited: Spare::default(),
            spare_requests: Spare::default(),
            surveyed: None,
        };
        Self { context, shards: shards.into_iter().map(shard).collect() }
    }

    /// The first step of a round.
    pub fn tasks<'s>(&'s mut self, round: &'s Round) -> Vec<Task<'s>> {
        let Self { context, shards } = self;
        context.epochs = context.epoch(round.earliest)..context.epoch(round.horizon.max(round.earliest)) + 1;
        let context = &*context;
        let task = |(own, shard): (&'s mut ShardState<'a>, &'s Shard)| -> Task<'s> {
            Box::new(move || {
                let mut epochs = Vec::with_capacity(own.states.len() * context.epochs.clone().count());
                let mut awaited = context.threads.outbox().reusing(&mut own.spare_awaited);
                for (state, calls) in own.states.iter_mut().zip(shard.threads()) {
                    let first = epochs.len();
                    context.classify_epochs(state, calls.mpi, |phase| {
                        epochs.push(ThreadEpoch { phase, waits: <_>::default() })
                    });
                    context.survey_waits(&mut state.recent_waits, calls, &mut epochs[first..], &mut awaited);
                }
                own.surveyed = Some((epochs, awaited));
            })
        };
        shards.iter_mut().zip(round.shards).map(task).collect()
    }

    /// The other two.
    pub fn add_round(&mut self, round: &Round) {
        let (context, threads) = (&mut self.context, round.threads);
        let (epochs, awaited): (Vec<_>, Vec<_>) = self.shards.iter_mut().filter_map(|own| own.surveyed.take()).unzip();
        context.set_phases(&threads.cluster.gather(epochs).concat());

        let with_mail = self.shards.par_iter_mut().zip(round.shards).zip(threads.deliver(awaited));
        let requests = with_mail.map(|((ShardState { states, spare_awaited, spare_requests, .. }, shard), awaited)| {
            *spare_awaited =
                awaited.drain(|it| state_of(states, it.late).synchronised.was_awaited(it.waiter, it.until));
            let mut requests = threads.outbox().reusing(spare_requests);
            for (state, own) in states.iter_mut().zip(shard.threads()) {
                context.follow(state, own.mpi, round.horizon, &mut requests);
            }
            requests
        });
        let requests = threads.deliver(requests.collect());
        self.shards.par_iter_mut().zip(requests).for_each(|(ShardState { states, spare_requests, .. }, requests)| {
            *spare_requests = requests.drain(|Request { late, group, span, weight, is_in_window }| {
                let BlameState { history, late_sums, .. } = state_of(states, late);
                history.sum(span, weight, is_in_window, |doing| doing, late_sums.entry(group).or_default());
            });
        });
    }

    /// The report and the groups of each thread in this process's shards.
    pub fn finish(mut self) -> Vec<(ThreadIndex, ThreadReport, Groups)> {
        let threads = self.context.threads;
        let send_sums = |ShardState { states, .. }: &mut ShardState| {
            let mut outbox = threads.outbox();
            for (group, sums) in states.iter_mut().flat_map(|state| std::mem::take(&mut state.late_sums)) {
                threads.send(&mut outbox, group.waiter, (group, sums));
            }
            outbox
        };
        let late_sums = threads.deliver(self.shards.par_iter_mut().map(send_sums).collect());
        let close = |(ShardState { mut states, .. }, late_sums): (ShardState<'a>, Inbox<(GroupId, ActivitySums)>)| {
            late_sums.drain(|(group, sums)| {
                state_of(&mut states, group.waiter).groups[group.index as usize].evidence.late = sums
            });
            for BlameState { estimates, history, groups, .. } in &mut states {
                if let Some(estimates) = estimates.take() {
                    estimates.finish(|settled| settle(&mut history.report, groups, settled));
                }
            }
            states.into_iter().map(
                |BlameState { thread, history: ThreadHistory { mut report, samples, .. }, groups, .. }| {
                    let process = threads.process(thread);
                    let period_s = threads.job.period_s(process).unwrap_or(0.0);
                    report.unsampled =
                        Unsampled::estimate(process, report.thread, &report.times, samples.slept(), period_s);
                    (thread, report, groups)
                },
            )
        };
        self.shards.into_par_iter().zip(late_sums).flat_map_iter(close).collect()
    }
}

/// For a stretch of calls that were only counted.
#[inline(never)]
fn add_counted(BlameState { estimates, history, groups, .. }: &mut BlameState, node: &Node) {
    let (span, Some(estimates)) = (node.call.entered..node.call.exited, estimates) else { return };
    let share = history.selected_share(span.clone());
    estimates.pass_unmatched(span);
    for dependency in node.dependencies {
        if let Operation::Counted { site, calls, time_ns, may_wait: true } = dependency.operation {
            let [calls, time_ns] = [calls, time_ns].map(f64::from);
            history.report.sites.entry(site).or_default().counted_ns += (time_ns * share).ceil() as Time;
            estimates
                .add_unmatched(site, calls, time_ns, share, |settled| settle(&mut history.report, groups, settled));
        }
    }
}

/// For a recorded call in a thinned world. `group` is that of its wait, if it had one.
#[inline(never)]
fn add_to_estimates(BlameState { estimates, history, groups, .. }: &mut BlameState, node: &Node, group: Option<u32>) {
    let (call, Some(estimates)) = (node.call, estimates) else { return };
    let (until, calls) = (node.wait.map_or(call.entered, |wait| wait.until), f64::from(call.form != Form::Polls));
    let (rest_ns, share) = (call.in_mpi(call.exited - until) as f64, history.selected_share(until..call.exited));
    let settle = |settled: Settled| settle(&mut history.report, groups, settled);
    if node.lacks_partner {
        estimates.pass_unmatched(call.entered..call.exited);
        estimates.add_unmatched(call.site, calls, rest_ns, share, settle);
    } else {
        let wait = group.map(|group| (group, call.in_mpi(until - call.entered) as f64)).filter(|wait| wait.1 > 0.0);
        estimates.add_matched(call.site, calls, rest_ns, wait, settle);
    }
}

fn settle(report: &mut ThreadReport, groups: &mut Groups, Settled { site, waits_ns, unknown_ns }: Settled) {
    let site = report.sites.entry(site).or_default();
    site.unknown_ns += unknown_ns as Time;
    site.is_estimated |= site.is_known;
    for (group, wait_ns) in waits_ns {
        groups[group as usize].waited_ns += wait_ns as Time;
        site.waited_ns += wait_ns as Time;
    }
}

/// A stall leaves its thread behind the other, by no doing of its own. So it is passed on to whoever then waits for it.
fn synchronises(wait: Wait) -> bool {
    wait.kind != WaitKind::NoProgress
}

/// The all-to-all that the call completed, if all of its members had arrived.
#[inline]
fn all_to_all(node: &Node) -> Option<AllToAll> {
    node.dependencies.iter().rev().find_map(|dependency| {
        let Operation::Collective { communicator, pattern: Pattern::AllToAll, .. } = dependency.operation else {
            return None;
        };
        let last_arrival = dependency.partner()?.entered;
        (last_arrival <= node.call.exited && node.call.form != Form::Polls)
            .then_some(AllToAll { communicator, last_arrival })
    })
}

impl<'a> Context<'a> {
    #[inline]
    fn epoch(&self, time: Time) -> i64 {
        self.epoch_ns.map_or(0, |epoch_ns| time.div_euclid(epoch_ns))
    }

    /// The index, among the round's epochs, of the one in which `call` returned.
    #[inline]
    fn epoch_index(&self, call: &Call) -> usize {
        (self.epoch(call.exited) - self.epochs.start).max(0) as usize
    }

    /// `epochs` has all of the round's epochs for the first thread, then for the second, and so on.
    fn set_phases(&mut self, epochs: &[ThreadEpoch]) {
        let count = self.epochs.clone().count();
        let of_epoch = |index: usize| {
            let of_thread = |thread: usize| epochs[thread * count + index];
            let origins = origins(self.threads.count(), of_thread).into_iter().enumerate();
            origins.map(|(thread, origin)| (of_thread(thread).phase, origin)).collect()
        };
        (self.phases, self.last_classified) = ((0..count).map(of_epoch).collect(), Some(self.epochs.end - 1));
    }

    /// Visits the thread's phase in each of the round's epochs.
    fn classify_epochs(&self, state: &mut BlameState, calls: &CallQueue, mut visit: impl FnMut(Phase)) {
        let Some(epoch_ns) = self.epoch_ns else { return visit(Phase::default()) };
        // Hours may lie between two rounds. The samples of that time are consumed first, or `peek` would hold them all.
        let start = self.epochs.start * epoch_ns;
        match calls.calls().first().or(calls.calls_ahead().first()) {
            Some(next) => {
                state.history.advance(next.entered.min(start), Doing::Work);
                if next.is_all_mpi() {
                    state.history.pass_samples_inside(start.min(next.exited));
                } else {
                    state.history.advance(start.min(next.exited), Doing::Work);
                }
            }
            None => return self.epochs.clone().for_each(|_| visit(state.phases.current())),
        }
        for epoch in self.epochs.clone() {
            let (span, mut is_added) = (epoch * epoch_ns..(epoch + 1) * epoch_ns, false);
            if Some(epoch) > self.last_classified
                && let Some(samples) = state.history.samples.peek(span.clone())
            {
                state.phases.add_epoch(samples, epoch_ns, self.activities);
                is_added = true;
            }
            if is_added && state.estimates.is_some() && state.phases.has_just_begun() {
                state.history.begin_phase(span, start);
            }
            visit(state.phases.current());
        }
    }

    /// Notes in each of the thread's `epochs` whom it has waited for, and tells those late threads.
    fn survey_waits(
        &self,
        recent: &mut RecentWaits,
        own: ThreadCalls,
        epochs: &mut [ThreadEpoch],
        outbox: &mut Outbox<Awaited>,
    ) {
        recent.fade(self.epochs.start - self.last_classified.unwrap_or(self.epochs.start));
        let mut waits = own.mpi.nodes().filter_map(|node| Some((node.wait?, node))).peekable();
        for (index, epoch) in epochs.iter_mut().enumerate() {
            recent.fade((index > 0).into());
            let end = self.epoch_ns.map_or(Time::MAX, |epoch_ns| (self.epochs.start + index as i64 + 1) * epoch_ns);
            while let Some((Wait { late, until, .. }, node)) = waits.next_if(|(_, node)| node.call.exited < end) {
                recent.add(late, until - node.call.entered);
                // Members of an all-to-all already have the last arrival, so only the other waits need a message.
                if all_to_all(&node).is_none() && node.wait.is_some_and(synchronises) {
                    self.threads.send(outbox, late, Awaited { late, waiter: own.thread, until });
                }
            }
            epoch.waits = *recent;
        }
    }

    #[inline(never)]
    fn follow(&self, state: &mut BlameState<'a>, queue: &CallQueue, horizon: Time, requests: &mut Outbox<Request>) {
        #[inline(always)]
        fn pass(history: &mut ThreadHistory, calls: &[Call]) {
            for call in calls {
                history.advance(call.entered, Doing::Work);
                if call.is_all_mpi() {
                    history.advance(call.exited, Doing::Known(Activity::Call(call.site)));
                }
            }
        }
        state.history.begin_round();
        let mut passed = 0;
        for node in queue.nodes() {
            pass(&mut state.history, &queue.calls()[passed..node.index]);
            state.history.advance(node.call.entered, Doing::Work);
            self.add_node(state, &node, requests);
            passed = node.index;
        }
        pass(&mut state.history, &queue.calls()[passed..]);
        let next_entered = queue.calls_ahead().first().map(|next| next.entered);
        if let Some(next_entered) = next_entered {
            state.history.advance(next_entered.min(horizon), Doing::Work);
        }
        state.synchronised.catch_up(next_entered.unwrap_or(horizon));
        // These sends turn out to have waited, and it is too late to say for what.
        for pair in
            queue.late_pairs.iter().filter(|pair| (pair.call.entered..pair.call.exited).contains(&pair.partner.entered))
        {
            if let Some(site) = state.history.report.sites.get_mut(&pair.call.site) {
                site.unknown_ns += pair.partner.entered - pair.call.entered;
            }
        }
    }

    #[inline(always)]
    fn add_node(&self, state: &mut BlameState<'a>, node: &Node, requests: &mut Outbox<Request>) {
        if node.call.form == Form::Counted {
            return add_counted(state, node);
        }
        let (call, history, all_to_all) = (node.call, &mut state.history, all_to_all(node));
        let until = node.wait.map_or(call.entered, |wait| wait.until);
        let selected_ns = call.in_mpi(history.selected_ns(call.entered..until));
        let tells_of_none = node.dependencies.is_empty() || call.form == Form::Polls;
        let lacks_partner = node.lacks_partner || tells_of_none && state.has_unfollowed_calls;
        let is_thinned_away =
            node.lacks_partner && state.estimates.is_some() && self.lacks_only_thinned && call.form != Form::Unfinished;
        if call.manner != Manner::Local && call.entered < history.selected.end && history.selected.start <= call.exited
        {
            let is_unknown = lacks_partner && !is_thinned_away;
            let unknown_ns = if is_unknown { call.in_mpi(history.selected_ns(until..call.exited)) } else { 0 };
            let site = history.report.sites.entry(call.site).or_default();
            site.waited_ns += selected_ns;
            site.unknown_ns += unknown_ns;
            site.is_known |= !lacks_partner;
        }
        let mut group_index = None;
        if let Some(wait) = node.wait {
            // In a window, nothing is known of when the two were last synchronised before it.
            let window =
                state.estimates.as_ref().and_then(|estimates| estimates.window_at(call.site, call.entered..until));
            let since = self.last_synchronised(state, call, wait, all_to_all);
            let since = window.map_or(since, |(start, _)| since.max(start).min(call.entered));
            let (index, weight) = self.add_wait(state, call, wait, since, selected_ns, window.map(|(_, scale)| scale));
            if let Some(weight) = weight {
                let (group, is_in_window) = (GroupId { waiter: state.thread, index }, window.is_some());
                let request = Request { late: wait.late, group, span: since..until, weight, is_in_window };
                self.threads.send(requests, wait.late, request);
            }
            if call.is_all_mpi() {
                state.history.advance(until, Doing::Waiting(index));
            }
            group_index = Some(index);
        }
        if state.estimates.is_some() && call.manner != Manner::Local && (is_thinned_away || !lacks_partner) {
            add_to_estimates(state, node, group_index);
        }
        if let Some(all_to_all) = all_to_all {
            state.synchronised.add_all_to_all(self.threads.process(state.thread), all_to_all);
        }
    }

    /// When the waiting thread and the late one were last synchronised, before this wait.
    #[inline]
    fn last_synchronised(&self, state: &mut BlameState, call: &Call, wait: Wait, all_to_all: Option<AllToAll>) -> Time {
        let (late, synchronised) = (wait.late, &mut state.synchronised);
        synchronised.catch_up(call.entered);
        let shared = all_to_all.map(|it| it.communicator);
        let last = synchronised.last_with(late, self.threads.rank(late), self.threads.world.size, shared);
        if all_to_all.is_none() && synchronises(wait) {
            synchronised.add_pair(late, wait.until);
        }
        last.unwrap_or_else(|| self.starts[state.thread.index()].max(self.starts[late.index()])).min(call.entered)
    }

    /// Returns the index of the wait's group, and a weight if the wait is to be examined. Short waits are too many to
    /// examine each, so one stands for all since the last examined one: the weight is their total length over its own.
    #[inline]
    fn add_wait(
        &self,
        state: &mut BlameState,
        call: &Call,
        wait: Wait,
        since: Time,
        selected_ns: Time,
        window_scale: Option<f64>,
    ) -> (u32, Option<f64>) {
        let (length_ns, built_up_ns) = (wait.until - call.entered, wait.until - since);
        let phases = &self.phases[self.epoch_index(call)];
        let ((own, _), (late, origin)) = (phases[state.thread.index()], phases[wait.late.index()]);
        let mut key = GroupKey {
            site: call.site,
            kind: wait.kind,
            late: Some(wait.late),
            steepness: u8::from(length_ns >= built_up_ns / 32) + u8::from(length_ns >= built_up_ns / 4),
            phases: JointPhase { own, late, origin: origin.filter(|origin| origin.0 != wait.late) },
            is_selected: selected_ns > 0,
        };
        state.waited_ns += length_ns;
        let mut known = state.groups.get_index_of(&key);
        // Origins may be many, so a new group has its origin in its key only while half of the free groups are left.
        if known.is_none() && state.groups.len() >= self.free_groups / 2 && key.phases.origin.take().is_some() {
            known = state.groups.get_index_of(&key);
        }
        let index = known.unwrap_or_else(|| {
            state.overflow_ns += length_ns;
            if state.groups.len() < self.free_groups
                || length_ns >= state.waited_ns / NOTABLE_WAIT_PARTS
                || state.overflow_ns >= state.waited_ns / NOTABLE_OVERFLOW_PARTS
            {
                state.overflow_ns = 0;
            } else {
                key = GroupKey { late: None, steepness: 0, phases: <_>::default(), ..key };
            }
            if state.groups.len() == state.groups.capacity() {
                state.groups.reserve_exact((state.groups.len() / 4).max(4));
            }
            let entry = state.groups.entry(key);
            let index = entry.index();
            entry.or_default();
            index
        });

        let WaitGroup { waited_ns, count, unexamined_ns, evidence } = &mut state.groups[index];
        *count = count.saturating_add(1);
        *waited_ns += selected_ns;
        *unexamined_ns += length_ns;
        let is_due = *unexamined_ns >= GRAIN_NS || built_up_ns >= 8 * GRAIN_NS || evidence.examined_ns == 0.0;
        if !is_due || length_ns == 0 || key.late.is_none() {
            return (index as u32, None);
        }
        let scale = window_scale.unwrap_or(1.0);
        let explained_ns = std::mem::take(unexamined_ns) as f64 * scale;
        evidence.explained_ns += explained_ns;
        evidence.examined_ns += length_ns as f64 * scale;
        // Only the late thread is blamed, so of the waiting one's calls and waits only the sums matter.
        let listed_as = |doing| match doing {
            Doing::Known(Activity::Call(_)) => Doing::Known(Activity::Call(SiteId::UNKNOWN)),
            Doing::Waiting(_) => Doing::Waiting(0),
            _ => doing,
        };
        let weight = explained_ns / length_ns as f64;
        state.history.sum(since..call.entered, weight, window_scale.is_some(), listed_as, &mut evidence.own);
        (index as u32, Some(weight))
    }
}
