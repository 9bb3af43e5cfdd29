//! Sums one thread's MPI events.

use std::ops::Range;

use kymo_format::mpi::{ANY_RANK, Call, Envelope, Event, Message, Posted, Target, Traffic, size_class};
use kymo_job::mpi::{SiteId, Sites, polling_ticks};
use kymo_job::{Process, ThreadNumber};
use rustc_hash::FxHashMap;

use super::hinted_map::HintedMap;
use super::{CallTotals, Cancellation, Flow, FlowTotals, ThreadTotals, Totals, add};

pub struct ThreadSummer<'a> {
    process: &'a Process,
    sites: &'a Sites,
    selected: Range<u64>,
    cancellations: Vec<Cancellation>,
    totals: ThreadTotals,
    /// By the process's own id for each site.
    calls: HintedMap<u32, CallTotals>,
    flows: HintedMap<Flow, FlowTotals>,
    /// The latest call, its bytes and what it sent, until all of that is known.
    call: Option<Call>,
    has_returned: bool,
    bytes: u64,
    sent: Vec<(Flow, u64)>,
    /// How many ranks each target has. Cached, since finding a rank in a reordered group takes a search of it.
    fan_outs: FxHashMap<Target, u64>,
    /// The latest site that posted a receive, and whether its definition was recorded.
    last_posting_site: (u32, bool),
}

impl<'a> ThreadSummer<'a> {
    pub fn new(process: &'a Process, sites: &'a Sites) -> Self {
        let (selected, totals, calls) = (process.selected_ticks(), <_>::default(), <_>::default());
        let (flows, call, sent, fan_outs, cancellations) = <_>::default();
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
    pub fn add(&mut self, call: &Call, event: Event) {
        match event {
            Event::Enter => {
                self.end_call();
                (self.call, self.has_returned) = (Some(*call), false);
            }
            Event::Exit => {
                match &mut self.call {
                    Some(open) if (open.site, open.entered) == (call.site, call.entered) => open.exited = call.exited,
                    _ => self.begin_without_entry(call),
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
                add(&mut self.calls.entry(posted.site, posted.site as usize).bytes, bytes);
            }
            Event::Received { message: Message { bytes, .. }, .. }
            | Event::Collected { bytes }
            | Event::File { bytes, .. } => add(&mut self.bytes, bytes),
            Event::SendCancelled { message, posted, .. } => self.cancel(call, message, posted),
            Event::Polled { polls, ticks, is_estimated } => {
                self.add_polls(call, polls, ticks);
                self.calls.entry(call.site, call.site as usize).is_estimated |= is_estimated;
            }
            Event::Awaits { envelope: Envelope { peer: ANY_RANK, .. }, .. } => {
                self.calls.entry(call.site, call.site as usize).has_wildcards = true;
            }
            Event::Counted { site, calls, ticks } => self.add_counted(call, site, calls, ticks),
            _ => {}
        }
    }

    #[inline(never)]
    fn begin_without_entry(&mut self, call: &Call) {
        if self.call.is_some() {
            self.end_call();
        }
        self.call = Some(*call);
    }

    #[inline]
    fn is_known(&mut self, posted: Posted) -> bool {
        if self.last_posting_site.0 != posted.site {
            self.last_posting_site = (posted.site, self.sites.id(self.process, posted.site) != SiteId::UNKNOWN);
        }
        self.last_posting_site.1
    }

    #[inline(always)]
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
        let flow = self.flows.entries.get_mut(&Flow { traffic, to, size_class: size_class(message.bytes) });
        if let (Some(flow), Some(call)) = (flow, self.calls.entries.get_mut(&posted.site))
            && self.selected.contains(&posted.tick)
        {
            flow.count = flow.count.saturating_sub(1);
            flow.bytes = flow.bytes.saturating_sub(message.bytes);
            call.bytes = call.bytes.saturating_sub(message.bytes);
        }
    }

    fn add_polls(&mut self, run: &Call, polls: u64, ticks: u64) {
        let share = self.selected_ticks(run) as f64 / run.exited.saturating_sub(run.entered).max(1) as f64;
        let totals = self.calls.entry(run.site, run.site as usize);
        add(&mut totals.ticks, (polling_ticks(self.process, run, polls, ticks) as f64 * share).round() as u64);
        add(&mut self.totals.polled_ticks, ticks);
        if !self.process.is_whole() {
            add(&mut totals.calls, (polls as f64 * share).round() as u64);
        }
    }

    /// The whole run has exact counts, so a stretch's own sums are needed only for a range.
    #[inline(never)]
    fn add_counted(&mut self, stretch: &Call, site: u32, calls: u64, ticks: u64) {
        let share = match self.recorded_ticks(stretch.entered..stretch.exited) {
            0 => f64::from(self.selected.contains(&stretch.entered)),
            recorded_ticks => self.selected_ticks(stretch) as f64 / recorded_ticks as f64,
        };
        add(self.totals.placed_calls.entry(self.sites.id(self.process, site)).or_default(), calls);
        let totals = self.calls.entry(site, site as usize);
        totals.is_estimated |= share > 0.0;
        if !self.process.is_whole() {
            let [calls, ticks] = [calls, ticks].map(|amount| (amount as f64 * share).round() as u64);
            [&mut totals.calls, &mut totals.counted_calls].into_iter().for_each(|sum| add(sum, calls));
            [&mut totals.ticks, &mut totals.counted_ticks].into_iter().for_each(|sum| add(sum, ticks));
        }
    }

    #[inline(always)]
    fn selected_ticks(&self, call: &Call) -> u64 {
        let ticks = call.entered.max(self.selected.start)..call.exited.min(self.selected.end);
        let pauses = &self.process.recorded.pauses;
        match pauses.spans.is_empty() {
            true => ticks.end.saturating_sub(ticks.start),
            false => self.recorded_ticks(ticks),
        }
    }

    #[inline(never)]
    fn recorded_ticks(&self, ticks: Range<u64>) -> u64 {
        self.process.recorded.pauses.recorded_parts(ticks).map(|part| part.end - part.start).sum()
    }

    #[inline(always)]
    fn end_call(&mut self) {
        if let Some(call) = self.call.take() {
            let (ticks, begins_inside) = (self.selected_ticks(&call), self.selected.contains(&call.entered));
            let totals = self.calls.entry(call.site, call.site as usize);
            add(&mut totals.ticks, ticks);
            if begins_inside {
                add(&mut totals.calls, 1);
                totals.recorded_calls += 1;
                add(&mut totals.bytes, self.bytes);
                let ticks_each = if self.sent.len() > 1 { ticks / self.sent.len() as u64 } else { ticks };
                for &(flow, bytes) in &self.sent {
                    let totals = self.flows.entry(flow, flow.hint());
                    totals.count += 1;
                    add(&mut totals.bytes, bytes);
                    add(&mut totals.ticks, ticks_each);
                }
            }
        }
        self.bytes = 0;
        self.sent.clear();
    }

    pub fn add_to(mut self, process: &mut Totals, thread: ThreadNumber, unreadable_chunks: u64) {
        if let Some(call) = self.call.as_mut().filter(|_| !self.has_returned) {
            call.exited = self.process.recorded.timeline.tick_at(self.process.end_s);
        }
        self.end_call();
        for (site, own) in
            self.calls.entries.into_iter().filter(|(_, own)| own.calls | own.ticks | own.bytes != 0 || own.is_estimated)
        {
            let totals = self.totals.calls.entry(self.sites.id(self.process, site)).or_default();
            add(&mut totals.calls, own.calls);
            totals.recorded_calls += own.recorded_calls;
            add(&mut totals.bytes, own.bytes);
            add(&mut totals.ticks, own.ticks);
            add(&mut totals.counted_calls, own.counted_calls);
            add(&mut totals.counted_ticks, own.counted_ticks);
            totals.is_estimated |= own.is_estimated;
            totals.has_wildcards |= own.has_wildcards;
        }
        process.threads.insert(thread, ThreadTotals { flows: self.flows.entries.into_iter().collect(), ..self.totals });
        process.cancellations.extend(self.cancellations);
        process.unreadable_chunks += unreadable_chunks;
    }
}

impl Flow {
    #[inline(always)]
    fn hint(self) -> usize {
        let rank = if let Target::Rank(rank) = self.to { rank } else { u32::MAX };
        (kymo_format::scatter(u64::from(rank) << 8 | u64::from(self.size_class)) >> 58) as usize
    }
}
