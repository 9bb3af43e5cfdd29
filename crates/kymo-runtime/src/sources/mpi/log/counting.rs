//! The stretches between windows, in which a thread's calls are only counted.
//!
//! Some calls are recorded even there, since windows would miss them: the two ends of a long wait, which are a long call
//! and the calls that follow a long time outside MPI; and the first calls of a site that no window has seen.

use kymo_format::fact::Notice;
use kymo_format::mpi::{Call, Event};

use super::{Mode, MpiLog, Site};
use crate::recorder::budget::Stamp;
use crate::recorder::room::Use;
use crate::recorder::stride::{Estimate, Stride};
use crate::recorder::{self, totals};

/// Enough for the receives and sends of a halo exchange in three dimensions, and its wait.
const BURST_CALLS: u32 = 16;
const FIRST_CALLS: u8 = 4;
/// A call that read no clock at its entry is recorded only if it spans this many nudges, since its entry may be off by one.
const LEAST_NUDGES: u64 = 4;
/// A site's time is placed once it is this part of what makes a call long.
const PLACED_PARTS: u64 = 32;

impl MpiLog {
    /// The thread's state for a site. `None` without memory.
    pub fn site(&mut self, id: u32) -> Option<&'static Site> {
        let is_missed = !self.budget.is_recording() && self.image.admits(Use::Lifetimes);
        self.buffers.counts.site(id, if is_missed { FIRST_CALLS } else { 0 })
    }

    /// For `MPI_Finalize`, after `prepare`: it is recorded, and no count is left without a place in time.
    pub fn insist(&mut self) {
        if self.mode == Mode::Undecided {
            self.end_all_counting(self.call.entered);
            self.is_wanted = true;
        }
    }

    #[inline(never)]
    pub(super) fn prepare_outside_window(&mut self, last_exit: u64) {
        if !self.budget.allows(self.image, self.call.entered) {
            // The late rank's threshold is lower than the waiting one's, so that it has its end of the wait.
            let outside_ticks = self.call.entered.saturating_sub(last_exit);
            if outside_ticks > self.budget.long_ticks.get() / 2 && Stride::is_long(self.budget, outside_ticks) {
                self.burst_left = BURST_CALLS;
            }
            self.is_wanted = self.burst_left > 0 || self.site.first_calls_left.get() > 0 || self.is_run_long();
            self.is_probed |= !self.is_wanted;
            self.use_turn();
        }
    }

    /// Uses up a turn of those that have calls recorded outside the windows.
    fn use_turn(&mut self) {
        self.burst_left = self.burst_left.saturating_sub(1);
        self.site.first_calls_left.set(self.site.first_calls_left.get().saturating_sub(1));
    }

    /// For a call that has returned with no entry written.
    #[inline(never)]
    pub(super) fn decide(&mut self) {
        if self.mode != Mode::Undecided {
            return;
        }
        let whole = self.call;
        if self.is_wanted || whole.exited - whole.entered > self.budget.long_ticks.get() {
            self.call.exited = whole.entered;
            self.write_entry();
            self.write_deferred();
            self.call = whole;
            return self.write(Event::Exit);
        }
        self.begin_counting();
        self.mode = Mode::Counting;
        self.site.count_call(self.image, &self.buffers.counts);
        self.site.is_polling.set(false);
        let estimate = self.estimate_from_timed();
        self.site.count_ticks(self.image, &self.buffers.counts, estimate.ticks);
        self.budget.count(estimate.events, self.meter.event_ticks());
        (self.calls_stamp, self.polls_stamp) = (self.stamp, self.stamp);
    }

    /// For a call that is counted, and the calls of its site that skipped the clock before it.
    pub(super) fn estimate_from_timed(&mut self) -> Estimate {
        let Call { entered, exited, .. } = self.call;
        let entered = if self.is_probed { self.real_entry_tick + self.budget.clock_ticks.get() } else { entered };
        let was_nudged = self.budget.stamp() != self.stamp;
        let estimate = self.site.stride.timed(self.budget, exited, exited.saturating_sub(entered), was_nudged);
        totals::add(totals::MPI_CALLS, estimate.events - 1);
        if !self.site.is_listed.get() {
            self.site.is_listed.set(self.buffers.listed.push(self.site).is_some());
        }
        if self.site.stride.may_skip() {
            self.budget.ask_for_nudges();
        }
        estimate
    }

    #[inline(always)]
    pub(super) fn defer_untimed(&mut self, event: Event) {
        if self.buffers.deferred.len() != 1 {
            self.keep_one_deferred();
        }
        // Written in place: a push would build it on the stack and stall on copying it.
        if let Some(place) = self.buffers.deferred.first_mut() {
            *place = event;
            self.site.has_deferred.set(true);
        }
    }

    #[inline(never)]
    fn keep_one_deferred(&mut self) {
        self.buffers.deferred.truncate(0);
        self.buffers.deferred.push(Event::Enter);
    }

    /// For a call that read no clock, and that was nudged or has ended a run of polls.
    #[inline(never)]
    pub(super) fn exit_untimed_unusually(&mut self) {
        if !recorder::image().is_some_and(|image| core::ptr::eq(image, self.image)) {
            self.mode = Mode::Off;
            return;
        }
        let (now, stride) = (self.image.now().max(self.call.exited), &self.site.stride);
        stride.unskip();
        let earliest = stride.estimated_tick().clamp(self.call.exited, now);
        let nudged_ticks =
            if self.budget.stamp() == self.stamp { 0 } else { Stride::nudged_ticks(self.budget, now - earliest) };
        let least_ticks = self.budget.long_ticks.get().max(LEAST_NUDGES * self.budget.nudge_period_ticks());
        let is_long = nudged_ticks > if self.counting_since.is_some() { least_ticks } else { 0 };
        let entered = if is_long { earliest } else { now.saturating_sub(stride.mean_ticks()).max(self.call.exited) };
        self.call = Call { site: self.site.id, entered, exited: now };
        if is_long || self.counting_since.is_none() || self.is_run_long() {
            if !self.site.has_deferred.get() {
                self.buffers.deferred.truncate(0);
            }
            totals::add(totals::MPI_CALLS, 1);
            (self.mode, self.is_wanted) = (Mode::Undecided, true);
            return self.decide();
        }
        stride.skip();
        self.count_run();
        self.site.count_call(self.image, &self.buffers.counts);
        self.site.count_ticks(self.image, &self.buffers.counts, nudged_ticks);
    }

    pub(super) fn begin_counting(&mut self) {
        if self.counting_since.is_none() {
            self.end_counting(self.call.entered);
            self.counting_since = Some(self.call.entered);
            self.image.notice(Notice::MPI_THINNED, None);
            self.write_for_call(
                Call { site: 0, exited: self.call.entered, ..self.call },
                Event::Throttled { is_on: true },
            );
        }
        self.count_run();
    }

    /// Before a call that is recorded from `tick` on: writes what led up to it.
    #[inline(never)]
    pub(super) fn end_counting(&mut self, tick: u64) {
        self.end_stretch_and_run(tick, self.budget.long_ticks.get() / PLACED_PARTS);
    }

    /// The same, with every site's time placed however little it is.
    pub(super) fn end_all_counting(&mut self, tick: u64) {
        if self.counting_since.is_none() && self.buffers.listed.iter().any(|site| site.unplaced_ticks.get() > 0) {
            self.counting_since = Some(if self.polls.count == 0 { tick } else { self.polls.span.entered });
        }
        self.end_stretch_and_run(tick, 0);
    }

    fn end_stretch_and_run(&mut self, tick: u64, least_ticks: u64) {
        (self.calls_stamp, self.polls_stamp) = (Stamp::NONE, Stamp::NONE);
        for index in 0..self.buffers.listed.len() {
            if let Some(&site) = self.buffers.listed.get(index) {
                self.stop_skipping(site, tick);
            }
        }
        if let Some(since) = self.counting_since.take() {
            let until = if self.polls.count == 0 { tick } else { self.polls.span.entered };
            let stretch = Call { site: 0, entered: since, exited: until.max(since) };
            // The site with the most is always placed, so that the stretch has a record.
            let most_ticks = self.buffers.listed.iter().map(|site| site.unplaced_ticks.get()).max().unwrap_or(0);
            for index in 0..self.buffers.listed.len() {
                let is_due = |site: &&Site| site.unplaced_ticks.get() >= least_ticks.min(most_ticks);
                if let Some(site) = self.buffers.listed.get(index).copied().filter(is_due) {
                    self.write_for_call(stretch, site.place());
                }
            }
            self.write_for_call(Call { entered: stretch.exited, ..stretch }, Event::Throttled { is_on: false });
        }
        self.unlist_placed();
        self.write_run();
    }

    fn stop_skipping(&mut self, site: &Site, tick: u64) {
        let (last_tick, skipped) = (site.stride.estimated_tick().min(tick), site.stride.stop());
        if skipped.events == 0 {
            return;
        }
        totals::add(totals::MPI_CALLS, skipped.events);
        if site.is_polling.get() && self.polls.count > 0 {
            site.count_failed_poll_ticks(self.image, &self.buffers.counts, skipped.ticks);
            self.polls.add_skipped(skipped, last_tick);
        } else {
            site.count_ticks(self.image, &self.buffers.counts, skipped.ticks);
            self.budget.count(skipped.events, 0);
        }
    }

    fn unlist_placed(&mut self) {
        let (listed, mut kept) = (&mut self.buffers.listed, 0);
        for index in 0..listed.len() {
            if let Some(site) = listed.get(index) {
                site.is_listed.set(site.unplaced_ticks.get() > 0);
                if site.is_listed.get() {
                    listed.swap(kept, index);
                    kept += 1;
                }
            }
        }
        listed.truncate(kept);
    }
}
