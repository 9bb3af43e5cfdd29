//! Sums one process's calls and traffic, events and counts alike. It needs no other process.

use std::collections::BTreeMap;
use std::ops::Range;

use kymo_format::chunk::Kind;
use kymo_format::fact;
use kymo_format::mpi::{self, Call, Counter, Event, Message, Posted, Target, Traffic, size_class};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use kymo_job::Process;
use kymo_job::mpi::{SiteId, Sites, polling_ticks};
use kymo_job::{Cluster, Job};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CallTotals {
    pub calls: u64,
    pub bytes: u64,
    pub ticks: u64,
    pub recorded_calls: u64,
    /// The calls that were only counted, and their part of `ticks`. Failed polls are not among them.
    pub counted_calls: u64,
    pub counted_ticks: u64,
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
    pub threads: BTreeMap<u32, ThreadTotals>,
    /// Of the whole run, in the order of time.
    pub cancellations: Vec<Cancellation>,
    /// Calls of the whole run that were only counted.
    pub counted_calls: u64,
    pub unreadable_chunks: u64,
}

/// The totals of every process, selected or not.
pub struct MpiTotals(Vec<Totals>);

impl MpiTotals {
    pub fn sum(job: &Job, sites: &Sites, cluster: &Cluster) -> Self {
        Self(cluster.map("Summing MPI calls", &job.processes, |process| Totals::read(process, sites)))
    }

    pub fn of(&self, process: &Process) -> &Totals {
        &self.0[process.index]
    }
}

impl Totals {
    pub fn read(process: &Process, sites: &Sites) -> Self {
        let mut totals = Self::default();
        if !process.recorded.mpi.is_used {
            return totals;
        }
        let image = &process.recorded.image;
        for lane in image.thread_streams(Kind::MPI) {
            let mut tally = Tally::new(process, sites, &mut totals.cancellations);
            for chunk in lane.chunks {
                let is_read = image.records(chunk).is_ok_and(|records| {
                    mpi::decode(
                        chunk.header.first_tick,
                        &records,
                        #[inline(always)]
                        |call, event| tally.add(call, event),
                    )
                    .is_ok()
                });
                totals.unreadable_chunks += u64::from(!is_read);
            }
            totals.threads.insert(lane.thread, tally.finish());
        }
        totals.cancellations.sort_by_key(|cancellation| cancellation.ticks.end);
        totals.add_counts(process, sites);
        totals
    }

    fn add_counts(&mut self, process: &Process, sites: &Sites) {
        let mut polls: BTreeMap<u32, Vec<(SiteId, u64)>> = BTreeMap::new();
        for (count, name) in process.recorded.names.counted() {
            let name =
                fact::Name { id: count.id, kind: name.kind, frame: name.frame, line: name.line, ..<_>::default() };
            let Some(counter) = Counter::of(&name) else { continue };
            if matches!(counter, Counter::Calls { .. }) {
                add(&mut self.counted_calls, count.count);
            }
            // Counts have no place in time.
            if !process.is_whole() {
                continue;
            }
            let ThreadTotals { calls, flows, .. } = self.threads.entry(count.thread).or_default();
            let id = |site| sites.id(process, site);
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
            sums.into_iter().for_each(|sum| add(sum, count.count));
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

/// Sums one lane.
struct Tally<'a> {
    process: &'a Process,
    sites: &'a Sites,
    selected: Range<u64>,
    cancellations: &'a mut Vec<Cancellation>,
    totals: ThreadTotals,
    /// By the process's own ids.
    calls: FxHashMap<u32, CallTotals>,
    flows: FxHashMap<Flow, FlowTotals>,
    /// The latest call, its bytes and what it sent, until all of that is known.
    call: Option<Call>,
    has_returned: bool,
    bytes: u64,
    sent: Vec<(Flow, u64)>,
    /// Finding a rank in a reordered group takes a search of it.
    fan_outs: FxHashMap<Target, u64>,
    /// With whether it is known.
    last_posting_site: (u32, bool),
}

impl<'a> Tally<'a> {
    fn new(process: &'a Process, sites: &'a Sites, cancellations: &'a mut Vec<Cancellation>) -> Self {
        let (selected, totals, calls) = (process.selected_ticks(), <_>::default(), <_>::default());
        let (flows, call, sent, fan_outs) = <_>::default();
        Self {
            process,
            sites,
            selected,
            cancellations,
            totals,
            calls,
            flows,
            call,
            has_returned: false,
            bytes: 0,
            sent,
            fan_outs,
            last_posting_site: (0, false),
        }
    }

    #[inline(always)]
    fn add(&mut self, call: &Call, event: Event) {
        match event {
            Event::Enter => {
                self.end_call();
                (self.call, self.has_returned) = (Some(*call), false);
            }
            Event::Exit => {
                match &mut self.call {
                    Some(open) if (open.site, open.entered) == (call.site, call.entered) => open.exited = call.exited,
                    open => {
                        if open.is_some() {
                            self.end_call();
                        }
                        self.call = Some(*call);
                    }
                }
                self.has_returned = true;
            }
            Event::Sent { message, .. } => {
                self.send(Traffic::PointToPoint, Target::Rank(message.envelope.peer), message.bytes);
            }
            Event::Contributed { to, bytes } => self.send(Traffic::Collective, to, bytes),
            Event::OneSided { target, bytes, is_get } => {
                self.send(if is_get { Traffic::Get } else { Traffic::Put }, Target::Rank(target), bytes);
            }
            Event::Received { message, posted: Some(posted) } if self.is_known(posted) => {
                let bytes = if self.selected.contains(&posted.tick) { message.bytes } else { 0 };
                add(&mut self.calls.entry(posted.site).or_default().bytes, bytes);
            }
            Event::Received { message: Message { bytes, .. }, .. }
            | Event::Collected { bytes }
            | Event::File { bytes, .. } => add(&mut self.bytes, bytes),
            Event::SendCancelled { message, posted, .. } => self.cancel(call, message, posted),
            Event::Polled { polls, ticks } => self.add_polls(call, polls, ticks),
            _ => {}
        }
    }

    #[inline]
    fn is_known(&mut self, posted: Posted) -> bool {
        if self.last_posting_site.0 != posted.site {
            self.last_posting_site = (posted.site, self.sites.id(self.process, posted.site) != SiteId::UNKNOWN);
        }
        self.last_posting_site.1
    }

    fn send(&mut self, traffic: Traffic, to: Target, bytes: u64) {
        let fan_out = match to {
            Target::Rank(_) => 1,
            _ => *self.fan_outs.entry(to).or_insert_with(|| self.process.fan_out(to)),
        };
        add(&mut self.bytes, bytes.saturating_mul(fan_out));
        self.sent.push((Flow { traffic, to, size_class: size_class(bytes) }, bytes));
    }

    fn cancel(&mut self, call: &Call, message: Message, posted: Posted) {
        self.cancellations.push(Cancellation { message, ticks: posted.tick..call.exited });
        let (traffic, to) = (Traffic::PointToPoint, Target::Rank(message.envelope.peer));
        let flow = self.flows.get_mut(&Flow { traffic, to, size_class: size_class(message.bytes) });
        if let (Some(flow), Some(call)) = (flow, self.calls.get_mut(&posted.site))
            && self.selected.contains(&posted.tick)
        {
            flow.count = flow.count.saturating_sub(1);
            flow.bytes = flow.bytes.saturating_sub(message.bytes);
            call.bytes = call.bytes.saturating_sub(message.bytes);
        }
    }

    fn add_polls(&mut self, run: &Call, polls: u64, ticks: u64) {
        let share = self.selected_ticks(run) as f64 / run.exited.saturating_sub(run.entered).max(1) as f64;
        let totals = self.calls.entry(run.site).or_default();
        add(&mut totals.ticks, (polling_ticks(self.process, run, polls, ticks) as f64 * share).round() as u64);
        add(&mut self.totals.polled_ticks, ticks);
        if !self.process.is_whole() {
            add(&mut totals.calls, (polls as f64 * share).round() as u64);
        }
    }

    #[inline]
    fn selected_ticks(&self, call: &Call) -> u64 {
        let ticks = call.entered.max(self.selected.start)..call.exited.min(self.selected.end);
        let pauses = &self.process.recorded.pauses;
        match pauses.spans.is_empty() {
            true => ticks.end.saturating_sub(ticks.start),
            false => pauses.recorded_parts(ticks).map(|part| part.end - part.start).sum(),
        }
    }

    #[inline]
    fn end_call(&mut self) {
        if let Some(call) = self.call.take() {
            let (ticks, begins_inside) = (self.selected_ticks(&call), self.selected.contains(&call.entered));
            let totals = self.calls.entry(call.site).or_default();
            add(&mut totals.ticks, ticks);
            if begins_inside {
                add(&mut totals.calls, 1);
                totals.recorded_calls += 1;
                add(&mut totals.bytes, self.bytes);
                let ticks_each = if self.sent.len() > 1 { ticks / self.sent.len() as u64 } else { ticks };
                for &(flow, bytes) in &self.sent {
                    let totals = self.flows.entry(flow).or_default();
                    totals.count += 1;
                    add(&mut totals.bytes, bytes);
                    add(&mut totals.ticks, ticks_each);
                }
            }
        }
        self.bytes = 0;
        self.sent.clear();
    }

    fn finish(mut self) -> ThreadTotals {
        if let Some(call) = self.call.as_mut().filter(|_| !self.has_returned) {
            call.exited = self.process.recorded.timeline.tick_at(self.process.end_s);
        }
        self.end_call();
        for (site, own) in self.calls.into_iter().filter(|(_, own)| own.calls | own.ticks | own.bytes != 0) {
            let totals = self.totals.calls.entry(self.sites.id(self.process, site)).or_default();
            add(&mut totals.calls, own.calls);
            totals.recorded_calls += own.recorded_calls;
            add(&mut totals.bytes, own.bytes);
            add(&mut totals.ticks, own.ticks);
        }
        ThreadTotals { flows: self.flows.into_iter().collect(), ..self.totals }
    }
}
