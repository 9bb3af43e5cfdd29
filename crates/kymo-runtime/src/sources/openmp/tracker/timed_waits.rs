//! The barriers and locks that read the clock, which stand for those that skipped it.

use kymo_format::openmp::{Activity, Measure};

use super::TeamTracker;
use crate::recorder::Image;
use crate::recorder::budget::Stamp;
use crate::recorder::stride::Stride;
use crate::sources::openmp::activity::ThreadActivity;
use crate::sources::openmp::wait_state::{OpenWait, WaitKind};

/// Taking a free lock can take nearly this long, if it is not in the cache. What takes longer is a wait of its own.
const SLOW_LOCK_US: f64 = 1.0;
/// Taking a free lock that is hot takes less than this many readings of the clock.
const FREE_LOCK_READINGS: u64 = 3;

fn untimed_measure(kind: WaitKind) -> Measure {
    if kind == WaitKind::Barrier { Measure::UntimedIdleTicks } else { Measure::UntimedLockTicks }
}

impl TeamTracker {
    pub(super) fn begin_wait(&mut self, image: &Image, kind: WaitKind, activity: ThreadActivity) -> Option<OpenWait> {
        let budget = self.log.budget()?;
        self.membership.counters?;
        if kind == WaitKind::AnyLock && self.membership.timing.weight == 1 {
            return Some(OpenWait::Attempt(activity, self.read_clock(image, budget)));
        }
        self.switch(image, activity).map(OpenWait::Switched)
    }

    pub(super) fn end_wait(&mut self, image: &Image, kind: WaitKind, open: OpenWait) -> Option<()> {
        let (counters, budget, skipping) = (self.membership.counters?, self.log.budget()?, self.waits?.of(kind));
        let (was_nudged, before) = (self.last_stamp != budget.stamp(), self.membership.activity);
        // Its time, and how much of that the records or counters have already.
        let (ticks, known_ticks) = match open {
            OpenWait::None => return None,
            OpenWait::Skipped(_) => {
                let earliest = skipping.stride.estimated_tick().max(self.last_tick);
                let ticks = Stride::nudged_ticks(budget, self.read_clock(image, budget).saturating_sub(earliest));
                self.log.count(image, counters, untimed_measure(kind), ticks);
                return None;
            }
            OpenWait::Attempt(activity, since_tick) => {
                let ticks = self.read_clock(image, budget).saturating_sub(since_tick + budget.clock_ticks.get());
                if ticks > budget.ticks(SLOW_LOCK_US) + budget.clock_step_ticks.get() {
                    for (to, tick) in [(activity, since_tick), (before.resumed(), self.last_tick)] {
                        self.add_time_until(image, budget, counters, tick);
                        self.switch_at(image, budget, counters, to, tick);
                    }
                    budget.count(if self.membership.is_summed { 2 } else { 0 }, 0);
                    (ticks, ticks)
                } else {
                    let is_contended =
                        skipping.stride.skipped() > 0 && ticks > FREE_LOCK_READINGS * budget.clock_ticks.get();
                    budget.count(0, 2 * budget.clock_ticks.get());
                    (if is_contended { ticks } else { 0 }, 0)
                }
            }
            OpenWait::Switched(outer) => {
                let since_tick = self.membership.since_tick;
                self.switch(image, outer.resumed());
                let ticks = self.may_skip_summed().then(|| self.last_tick.saturating_sub(since_tick))?;
                budget.count(2 * skipping.stride.skipped(), 0);
                (ticks.saturating_sub(budget.clock_ticks.get()), ticks.saturating_sub(budget.clock_ticks.get()))
            }
        };
        let estimate = skipping.stride.timed(budget, self.last_tick, ticks, was_nudged);
        self.log.count(image, counters, untimed_measure(kind), estimate.ticks.saturating_sub(known_ticks));
        // While the thread records, locks that are waited for are all timed.
        let may_skip = skipping.stride.may_skip() && (self.membership.is_summed || known_ticks == 0);
        skipping.stamp.set(if may_skip { self.last_stamp } else { Stamp::NONE });
        if may_skip {
            self.is_skipping_waits = true;
            budget.ask_for_nudges();
        }
        Some(())
    }

    fn may_skip_summed(&self) -> bool {
        self.membership.is_summed && self.membership.timing.weight == 1 && !self.membership.has_tasks
    }

    /// A barrier that skipped the clock is an ordinary one from here on, since the task may be running in it.
    #[cold]
    pub(super) fn note_first_task(&mut self, image: &Image) {
        self.membership.has_tasks = true;
        self.stop_skipping_waits(image);
        if let Some(waits) = self.waits
            && let OpenWait::Skipped(WaitKind::Barrier) = waits.open.get()
        {
            waits.open.take();
            self.switch(image, ThreadActivity::at(Activity::Barrier, 0));
        }
    }

    /// Before the thread leaves a team, or records again.
    #[inline(always)]
    pub(super) fn stop_skipping_waits(&mut self, image: &Image) {
        if core::mem::take(&mut self.is_skipping_waits) {
            self.count_skipped_waits(image);
        }
    }

    #[inline(never)]
    fn count_skipped_waits(&mut self, image: &Image) -> Option<()> {
        for kind in [WaitKind::Barrier, WaitKind::HeldLock, WaitKind::AnyLock] {
            let skipping = self.waits?.of(kind);
            skipping.stamp.set(Stamp::NONE);
            let ticks = skipping.stride.stop().ticks;
            if let Some(counters) = self.membership.counters {
                self.log.count(image, counters, untimed_measure(kind), ticks);
            }
        }
        Some(())
    }
}
