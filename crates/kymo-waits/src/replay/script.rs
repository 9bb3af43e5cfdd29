//! Turns one thread's calls and samples into the points at which its lead over the measured run changes.
//!
//! Between points it is taken not to change, so work that is brief beside a step of the program is carried to the next.

use std::hash::BuildHasher;
use std::ops::Range;

use kymo_format::mpi::Pattern;
use kymo_job::mpi::{Call, Form, Manner, SiteId};
use kymo_job::{Clock, FAR, Process, ThreadNumber, Time, paused_ns};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::counted::CountedTime;
use super::points::{Points, Source};
use super::work::{Desk, Stretch, WorkPricer};
use crate::graph::{CallQueue, Dependency, Node, Operation, ThreadIndex, WaitKind};

/// Shorter stretches of work are all taken to be alike.
const SHORT_NS: Time = 1_000;
/// Time is carried while it is under 1/N of that between the thread's last two calls that could wait.
const CARRIED_PARTS: Time = 64;
/// No library sends more without a handshake, unless it is told to.
const MOST_EAGER_BYTES: u64 = 64 << 10;
/// Nor does any need one for less.
const ALWAYS_EAGER_BYTES: u64 = 128;
/// How many of a site's matched calls tell what it takes without waiting.
const TYPICAL_CALLS: f64 = 256.0;

/// What a thread's whole run comes to.
#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    pub span: Range<Time>,
    /// By lane: what it saved of its work, and what it spread over the job.
    pub work_saved_ns: Vec<f64>,
    pub spread_ns: Vec<f64>,
    /// The time in which it was only counted, or its partners were.
    pub counted_ns: Time,
    /// Its time in other calls that lacked a partner.
    pub unmatched_ns: Time,
}

pub struct Script<'a> {
    process: &'a Process,
    pub thread: ThreadIndex,
    /// Until its first call: the thread whose lead it begins with.
    pub parent: Option<ThreadIndex>,
    work: WorkPricer<'a>,
    selected: Range<Time>,
    pauses: Vec<Range<Time>>,
    /// The share of its time that kymo took, beyond what the samples show.
    cost_share: f32,
    /// Until when it has been followed, and the site of the call that ended then.
    now: Time,
    previous_site: SiteId,
    /// Whether the call that is under way at `now` has been entered, in an earlier round.
    has_entered: bool,
    /// Since the last point: what each lane saves, and all the time that this is of.
    carried_ns: Vec<f32>,
    carried_length_ns: Time,
    /// Parts of that time that are yet to be priced: short work, and the transfers of one row.
    short_ns: Time,
    transfer: (u32, Time),
    all_transfers_ns: f64,
    /// The last call that could wait, and the time from the one before it.
    last_blocked: Time,
    step_ns: Time,
    /// The smallest send that has been seen to wait for its receive.
    least_handshake_bytes: u64,
    /// The communicator of its last collective, and the hops of that.
    last_hops: Option<(u32, u8)>,
    /// Only in a world whose calls were thinned.
    thinned: Option<Box<Thinned>>,
    ending: Ending,
}

#[derive(Default)]
struct Thinned {
    /// Whether its last call that could wait lacked a partner.
    is_counted: bool,
    counted: CountedTime,
    /// By site: some matched calls, and their time without waiting.
    typical: FxHashMap<SiteId, (f64, f64)>,
}

impl<'a> Script<'a> {
    pub fn new(
        (process, number, mut clock): (&'a Process, ThreadNumber, Clock<'a>),
        thread: ThreadIndex,
        work: WorkPricer<'a>,
        cost_share: f32,
        is_thinned: bool,
    ) -> Self {
        let (usage, lanes) = (process.recorded.threads.get(&number), work.effects.scales.len());
        let life = clock.life();
        let span = match usage.filter(|_| number != ThreadNumber::MAIN) {
            Some(usage) => clock.time(usage.first_tick)..life.end,
            None => life,
        };
        Self {
            process,
            thread,
            parent: None,
            work,
            selected: clock.selected(),
            pauses: clock.pauses(),
            cost_share,
            now: span.start,
            previous_site: SiteId::UNKNOWN,
            has_entered: false,
            carried_ns: vec![0.0; lanes],
            carried_length_ns: 0,
            short_ns: 0,
            transfer: (0, 0),
            all_transfers_ns: 0.0,
            last_blocked: span.start,
            step_ns: 0,
            least_handshake_bytes: MOST_EAGER_BYTES + 1,
            last_hops: None,
            thinned: is_thinned.then(Box::default),
            ending: Ending { span, work_saved_ns: vec![0.0; lanes], ..Ending::default() },
        }
    }

    #[inline(never)]
    pub fn follow(&mut self, queue: &CallQueue, horizon: Time, desk: &mut Desk, points: &mut Points) {
        if let Some(parent) = self.parent.take_if(|_| self.now <= horizon) {
            points.add_edge(Source::Thread(parent), self.now, 0);
            points.add_wait(self.now, -FAR..self.now);
        }
        let mut nodes = queue.nodes().peekable();
        for (index, call) in queue.calls().iter().enumerate() {
            let node = nodes.next_if(|node| node.index == index);
            if !std::mem::take(&mut self.has_entered) {
                self.enter(call, node.map_or(&[], |node| node.dependencies), desk, points);
            }
            match node {
                _ if call.form == Form::Counted => {
                    self.pass_counted(call, node.map_or(&[], |it| it.dependencies), desk)
                }
                _ if !call.is_all_mpi() && self.work.computes_between_polls(call.entered..call.exited) => continue,
                Some(node) if call.manner != Manner::Local => self.complete(&node, desk, points),
                _ => self.add_transfer(call.site, self.changeable_ns(call.entered..call.exited)),
            }
            (self.now, self.previous_site) = (self.now.max(call.exited), call.site);
        }
        // Others may have met it in a call that it has yet to leave.
        if let Some(next) = queue.calls_ahead().first().filter(|next| next.entered <= horizon && !self.has_entered) {
            self.enter(next, queue.dependencies_ahead(), desk, points);
            self.has_entered = true;
        }
        if let Some(thinned) = &mut self.thinned {
            points.add_counted(std::mem::take(&mut thinned.counted));
        }
    }

    /// Follows it from its last call to the end of its process.
    pub fn finish(mut self, desk: &mut Desk, points: &mut Points) -> Ending {
        let end = self.ending.span.end;
        self.work_until(end, SiteId::UNKNOWN, desk);
        self.add_point(end, desk, points);
        if let Some(thinned) = self.thinned {
            points.add_counted(thinned.counted);
        }
        Ending { spread_ns: self.work.spread_ns(), ..self.ending }
    }

    /// The part of `span` that is selected, and was recorded.
    #[inline(always)]
    fn changeable_ns(&self, span: Range<Time>) -> Time {
        let span = span.start.max(self.selected.start)..span.end.min(self.selected.end);
        (span.end - span.start - paused_ns(&self.pauses, &span)).max(0)
    }

    #[inline(always)]
    fn enter(&mut self, call: &Call, dependencies: &[Dependency], desk: &mut Desk, points: &mut Points) {
        self.work_until(call.entered, call.site, desk);
        if self.carried_length_ns > self.step_ns / CARRIED_PARTS {
            self.add_point(call.entered, desk, points);
        }
        for dependency in dependencies.iter().filter(|_| call.form != Form::Polls) {
            match dependency.operation {
                Operation::Start { instance } => points.add_arrival(instance, call.entered),
                Operation::Collective { instance, pattern, .. }
                    if needs_all(pattern) && !desk.plan.completes(call.site) =>
                {
                    points.add_arrival(instance, call.entered);
                }
                _ => {}
            }
        }
    }

    #[inline(always)]
    fn work_until(&mut self, end: Time, next_site: SiteId, desk: &mut Desk) {
        let length_ns = self.changeable_ns(self.now..end);
        self.carried_length_ns += length_ns;
        if length_ns < SHORT_NS && !self.work.has_sample_before(end.min(self.selected.end)) {
            self.short_ns += length_ns;
        } else {
            self.price_work(end, length_ns, next_site, desk);
        }
        self.now = self.now.max(end);
    }

    #[inline(never)]
    fn price_work(&mut self, end: Time, mut length_ns: Time, next_site: SiteId, desk: &mut Desk) {
        let mut likeness = 0;
        if length_ns < SHORT_NS {
            length_ns += std::mem::take(&mut self.short_ns);
        } else {
            likeness = FxBuildHasher.hash_one((
                self.previous_site,
                next_site,
                length_class(length_ns),
                desk.plan.dormant_at(end.midpoint(self.now)),
            ));
        }
        let span = self.now.max(self.selected.start)..end.min(self.selected.end);
        self.carry_work(&Stretch { span, length_ns, likeness, has_calls: false }, desk);
    }

    #[inline(always)]
    fn carry_work(&mut self, stretch: &Stretch, desk: &mut Desk) {
        let sums = self.carried_ns.iter_mut().zip(&mut self.ending.work_saved_ns);
        for ((carried_ns, all_ns), &saved_ns) in sums.zip(self.work.price(stretch, desk)) {
            let saved_ns = saved_ns + (stretch.length_ns as f32 - saved_ns) * self.cost_share;
            *carried_ns += saved_ns;
            *all_ns += f64::from(saved_ns);
        }
    }

    #[inline(always)]
    fn add_transfer(&mut self, site: SiteId, length_ns: Time) {
        let row = self.work.effects.transfers.row_of(site);
        if row != self.transfer.0 {
            self.price_transfers();
            self.transfer.0 = row;
        }
        self.transfer.1 += length_ns;
        self.carried_length_ns += length_ns;
    }

    fn price_transfers(&mut self) {
        let length_ns = std::mem::take(&mut self.transfer.1) as f32;
        self.all_transfers_ns += f64::from(length_ns);
        let wrappers = (self.work.wrappers_ns / self.all_transfers_ns.max(1.0)).min(1.0) as f32;
        let (kept, left) =
            ((1.0 - wrappers) * (1.0 - self.cost_share), self.work.effects.transfers.left(self.transfer.0));
        self.carried_ns
            .iter_mut()
            .zip(left)
            .for_each(|(carried_ns, left)| *carried_ns += length_ns * (1.0 - left * kept));
    }

    /// Ends the carrying.
    #[inline(never)]
    fn add_point(&mut self, time: Time, desk: &mut Desk, points: &mut Points) {
        if self.short_ns > 0 {
            let (span, length_ns) = (self.now..self.now.min(self.selected.start), std::mem::take(&mut self.short_ns));
            self.carry_work(&Stretch { span, length_ns, likeness: 0, has_calls: false }, desk);
        }
        if self.transfer.1 > 0 {
            self.price_transfers();
        }
        let length_ns = std::mem::take(&mut self.carried_length_ns);
        match self.thinned.as_deref_mut().filter(|thinned| thinned.is_counted) {
            Some(thinned) => {
                thinned.counted.add_busy(length_ns, &self.carried_ns);
                self.ending.counted_ns += length_ns;
            }
            None => points.add_saving(time, &self.carried_ns),
        }
        self.carried_ns.fill(0.0);
    }

    /// For a call that could wait.
    #[inline(always)]
    fn complete(&mut self, node: &Node, desk: &mut Desk, points: &mut Points) {
        let call = node.call;
        self.step_ns = call.exited - std::mem::replace(&mut self.last_blocked, call.exited);
        if self.thinned.is_some() && node.lacks_partner {
            return self.pass_unmatched(call, desk, points);
        }
        let (is_changeable, mut until) = (self.selected.contains(&call.exited), call.entered);
        let mut depend = |points: &mut Points, source: Source, time: Time, hops: u8| {
            until = until.max(time.min(call.exited));
            points.add_edge(source, time, if is_changeable { hops } else { 0 });
        };
        for dependency in node.dependencies {
            let Some(partner) = dependency.partner() else { continue };
            let (source, is_other) = (Source::Thread(partner.thread), partner.thread != self.thread);
            match dependency.operation {
                Operation::Receive { .. } | Operation::Probe { .. } if is_other => {
                    depend(points, source, partner.entered, 1)
                }
                _ if partner.entered > call.exited => {}
                Operation::Send { bytes, .. } if is_other => {
                    let has_waited = node.wait.is_some_and(|wait| wait.until == partner.entered);
                    if has_waited && node.dependencies.len() == 1 && bytes > ALWAYS_EAGER_BYTES {
                        self.least_handshake_bytes = self.least_handshake_bytes.min(bytes);
                    }
                    if has_waited || bytes >= self.least_handshake_bytes {
                        depend(points, source, partner.entered, 1);
                    }
                }
                Operation::Collective { instance, communicator, pattern, .. } => {
                    let hops = self.hops(communicator, pattern);
                    if needs_all(pattern) {
                        let last = points.last_of(instance);
                        depend(points, last, partner.entered, hops);
                    }
                    // The others' arrivals may have been forgotten.
                    if is_other {
                        depend(points, source, partner.entered, hops);
                    }
                }
                _ => {}
            }
        }
        if let Some(stall) = node.wait.filter(|wait| wait.kind == WaitKind::NoProgress) {
            depend(points, Source::Stall(stall.late), stall.until, 1);
        }
        if points.has_new_edges() {
            if self.thinned.as_ref().is_some_and(|thinned| thinned.is_counted) {
                self.add_point(call.entered, desk, points);
            }
            points.add_wait(call.exited.max(call.entered + 1), call.entered..until);
            if let Some(thinned) = &mut self.thinned {
                thinned.is_counted = false;
            }
        }
        let rest_ns = self.changeable_ns(until..call.exited);
        self.ending.unmatched_ns += if node.lacks_partner { rest_ns } else { 0 };
        self.add_transfer(if node.lacks_partner { SiteId::UNKNOWN } else { call.site }, rest_ns);
        if let Some(thinned) = self.thinned.as_deref_mut().filter(|_| call.form != Form::Polls) {
            let (calls, time_ns) = thinned.typical.entry(call.site).or_default();
            let kept = (TYPICAL_CALLS / *calls).min(1.0);
            (*calls, *time_ns) = (*calls * kept + 1.0, *time_ns * kept + (call.exited - until) as f64);
        }
    }

    /// How many messages a collective sends one after another, as a tree would.
    fn hops(&mut self, communicator: u32, pattern: Pattern) -> u8 {
        if self.last_hops.is_none_or(|(known, _)| known != communicator) {
            let members = self.process.recorded.mpi.definitions.communicator(communicator);
            let size = members.map_or(2, |it| it.members.len() + it.remote.len());
            self.last_hops = Some((communicator, size.next_power_of_two().ilog2() as u8));
        }
        self.last_hops.filter(|_| pattern != Pattern::Neighbours).map_or(1, |(_, hops)| hops)
    }

    #[inline(never)]
    fn pass_unmatched(&mut self, call: &Call, desk: &mut Desk, points: &mut Points) {
        if self.thinned.as_ref().is_some_and(|thinned| !thinned.is_counted) {
            self.add_point(call.entered, desk, points);
        }
        let calls = f64::from(call.form != Form::Polls);
        self.add_unmatched(call.site, calls, self.changeable_ns(call.entered..call.exited) as f64);
    }

    /// For calls that could wait, and whose partners are unknown. What they take beyond the usual is waiting.
    fn add_unmatched(&mut self, site: SiteId, calls: f64, time_ns: f64) {
        let Some(thinned) = self.thinned.as_deref_mut() else { return };
        let typical_ns = thinned.typical.get(&site).map_or(time_ns, |(known, known_ns)| calls * known_ns / known);
        let transfer_ns = typical_ns.min(time_ns);
        thinned.is_counted = true;
        thinned.counted.add_calls(calls, time_ns - transfer_ns);
        self.ending.counted_ns += (time_ns - transfer_ns) as Time;
        self.add_transfer(site, transfer_ns as Time);
    }

    #[inline(never)]
    fn pass_counted(&mut self, call: &Call, dependencies: &[Dependency], desk: &mut Desk) {
        let length_ns = self.changeable_ns(call.entered..call.exited);
        let counted = dependencies.iter().filter_map(|dependency| match dependency.operation {
            Operation::Counted { site, calls, time_ns, may_wait } => Some((site, calls, f64::from(time_ns), may_wait)),
            _ => None,
        });
        let (whole_ns, timed_ns) =
            ((call.exited - call.entered).max(1) as f64, counted.clone().map(|it| it.2).sum::<f64>());
        let (share, mut work_ns) = (length_ns as f64 / whole_ns, length_ns);
        // The calls' times are estimates, which may exceed the stretch.
        let scale = self.work.correct_counted(length_ns as f64, timed_ns * share).min(whole_ns / timed_ns) * share;
        for (site, calls, time_ns, may_wait) in counted {
            work_ns -= (time_ns * scale) as Time;
            match may_wait && self.thinned.is_some() {
                true => self.add_unmatched(site, f64::from(calls) * share, time_ns * scale),
                false => self.add_transfer(site, (time_ns * scale) as Time),
            }
        }
        let span = call.entered.max(self.selected.start)..call.exited.min(self.selected.end);
        let likeness = FxBuildHasher.hash_one((1, desk.plan.dormant_at(call.entered.midpoint(call.exited))));
        self.carried_length_ns += work_ns.max(0);
        self.carry_work(&Stretch { span, length_ns: work_ns.max(0), likeness, has_calls: true }, desk);
    }
}

/// Whether a member that waits at all waits for every other. The graph has only its edge to the last.
fn needs_all(pattern: Pattern) -> bool {
    matches!(pattern, Pattern::AllToAll | Pattern::AllToRoot | Pattern::Loose)
}

/// Four to each doubling. Programs often call MPI from one routine, and then only their lengths tell stretches apart.
fn length_class(length_ns: Time) -> u32 {
    (length_ns as f32).to_bits() >> (f32::MANTISSA_DIGITS - 3)
}
