//! A run of failed polls, which becomes one record. Once it is under way, most of its polls read no clock.

use kymo_format::mpi::{Call, Event};

use super::{Mode, MpiLog, Site};
use crate::recorder::budget::Stamp;
use crate::recorder::stride::Estimate;

/// A run of this many failed polls is announced, so that a hung rank shows what it is polling for.
const ANNOUNCED_POLLS: u64 = 16;

#[derive(Clone, Copy, Default)]
pub struct Polls {
    pub count: u64,
    ticks: u64,
    pub span: Call,
    is_estimated: bool,
    /// That of the last poll.
    site: Option<&'static Site>,
}

impl Polls {
    #[inline(always)]
    pub fn is_announced_next(&self) -> bool {
        self.count + 1 == ANNOUNCED_POLLS
    }

    /// The last of them ended at about `last_tick`.
    pub fn add_skipped(&mut self, skipped: Estimate, last_tick: u64) {
        (self.count, self.ticks) = (self.count + skipped.events, self.ticks + skipped.ticks);
        (self.span.exited, self.is_estimated) = (self.span.exited.max(last_tick), true);
    }
}

impl MpiLog {
    #[inline(never)]
    pub(super) fn fail_timed_poll(&mut self) {
        self.note_return();
        if self.mode == Mode::Off {
            return;
        }
        if !self.is_wanted && self.counting_since.is_none() && self.polls.count == 0 {
            self.begin_counting();
        } else if self.budget.is_recording() && self.counting_since.is_some() {
            self.count_run();
            self.end_counting(self.call.entered);
        }
        self.site.count_failed_poll(self.image, &self.buffers.counts);
        self.site.is_polling.set(true);
        let (Estimate { events, ticks }, run) = (self.estimate_from_timed(), self.polls);
        self.site.count_failed_poll_ticks(self.image, &self.buffers.counts, ticks);
        self.polls = Polls {
            count: run.count + events,
            ticks: run.ticks + ticks,
            span: if run.count == 0 { self.call } else { Call { entered: run.span.entered, ..self.call } },
            is_estimated: run.is_estimated || events > 1,
            site: Some(self.site),
        };
        if run.is_announced_next() && self.counting_since.is_none() {
            self.write_for_call(self.call, Event::Polling);
            self.write_deferred();
        }
        // Any other call must end the run, so it reads the clock.
        self.calls_stamp = Stamp::NONE;
        if self.polls.count >= ANNOUNCED_POLLS || self.counting_since.is_some() {
            self.polls_stamp = self.stamp;
        }
        if !self.budget.is_recording() {
            self.budget.count(1, self.meter.event_ticks());
        } else if self.meter.add_event() {
            self.charge();
        }
    }

    /// A run of failed polls is a wait too, however short each of them is.
    pub(super) fn is_run_long(&self) -> bool {
        self.polls.count > 0
            && self.polls.span.exited.saturating_sub(self.polls.span.entered) > self.budget.long_ticks.get()
    }

    /// Ends the run with no record.
    pub(super) fn count_run(&mut self) {
        if let Polls { site: Some(site), ticks, .. } = core::mem::take(&mut self.polls) {
            site.unplaced_ticks.set(site.unplaced_ticks.get().saturating_add(ticks));
        }
    }

    pub(super) fn write_run(&mut self) {
        if let Polls { count: polls @ 1.., ticks, span, is_estimated, .. } = core::mem::take(&mut self.polls) {
            self.write_for_call(span, Event::Polled { polls, ticks, is_estimated });
        }
    }
}
