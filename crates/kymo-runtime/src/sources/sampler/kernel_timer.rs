//! What raises a thread's samples of kernel time: a timer that expires at each of the kernel's ticks.
//!
//! Its signal comes as the thread returns to user mode, so the stack is that of the system call or the line that faulted.
//! If the thread's user time has not moved since the last signal, every tick between them found it in the kernel, in that
//! one call. `interruptions` has the cases in which such a timer must not run.

use core::cell::Cell;

use kymo_format::fact::Notice;
use zerocopy::FromZeros;

use super::cause::KERNEL_TIMER_MARK;
use super::interruptions;
use crate::os::timer::{SharedTimer, Timer};
use crate::os::{Tid, usage};
use crate::recorder::Image;

/// Far below any tick, so that each one expires the timer, and the overruns tell how much time it stood for.
const EVERY_TICK_NS: u64 = 250_000;
/// A thread that is hardly ever in the kernel is only checked this often. What that misses stays unplaced.
const DORMANT_PERIOD_NS: u64 = 16_000_000;
/// Time in the kernel earns signals at every tick for this many times as long.
const CREDIT_FACTOR: u64 = 100;
const FIRST_CREDIT_NS: u64 = 1_000_000_000;
const MOST_CREDIT_NS: u64 = 10_000_000_000;

#[derive(FromZeros)]
pub struct KernelTimer {
    timer: Cell<Option<&'static SharedTimer>>,
    /// 0 while it is stopped.
    period_ns: Cell<u64>,
    /// The thread's user time at the last signal, as ticks count it.
    user_ns: Cell<u64>,
    credit_ns: Cell<u64>,
}

fn ticked_user_ns() -> u64 {
    usage::clock_ns(Tid(0).user_clock()).unwrap_or(0)
}

impl KernelTimer {
    pub fn prepare(&self) -> Option<()> {
        self.credit_ns.set(FIRST_CREDIT_NS);
        self.timer.set(Some(self.timer.get().or_else(|| interruptions::KERNEL_TIMERS.take())?));
        Some(())
    }

    pub fn is_started(&self) -> bool {
        self.period_ns.get() > 0
    }

    /// With signals blocked.
    pub fn start(&self, image: &Image, signal: i32) {
        if self.is_started() || !interruptions::can_be_avoided(image) {
            return;
        }
        let tid = Tid::current();
        match Timer::new(tid.ticked_clock(), tid, signal, KERNEL_TIMER_MARK) {
            Ok(timer) => self.run(timer, EVERY_TICK_NS),
            Err(errno) => image.notice(Notice::TIMER_REFUSED, Some(errno)),
        }
        self.period_ns.set(EVERY_TICK_NS);
        self.user_ns.set(ticked_user_ns());
    }

    fn run(&self, timer: Timer, period_ns: u64) {
        let Some(shared) = self.timer.get() else { return timer.delete() };
        shared.replace(timer.started(period_ns, period_ns).ok());
        // All may have been deleted while the timer was not in its place.
        if interruptions::are_expected() {
            shared.replace(None);
        }
    }

    pub fn stop(&self) {
        self.period_ns.set(0);
        if let Some(timer) = self.timer.get() {
            timer.replace(None);
        }
    }

    /// Returns the nanoseconds that the thread has just spent in the kernel, or 0.
    pub fn on_signal(&self, periods: u64, is_recording: bool) -> u64 {
        let (elapsed_ns, user_ns) = (periods * self.period_ns.get(), ticked_user_ns());
        let in_user_ns = user_ns.saturating_sub(self.user_ns.replace(user_ns));
        // The overruns are exact only to one period.
        let uncertain_ns = if in_user_ns == 0 { 0 } else { self.period_ns.get().min(elapsed_ns / 4) };
        let earned_ns = elapsed_ns.saturating_sub(in_user_ns + uncertain_ns) * CREDIT_FACTOR;
        if is_recording {
            self.credit_ns.update(|credit_ns| (credit_ns + earned_ns).saturating_sub(elapsed_ns).min(MOST_CREDIT_NS));
        }
        let period_ns = if is_recording && self.credit_ns.get() > 0 { EVERY_TICK_NS } else { DORMANT_PERIOD_NS };
        if self.is_started()
            && self.period_ns.replace(period_ns) != period_ns
            && let Some(timer) = self.timer.get().and_then(SharedTimer::take)
        {
            self.run(timer, period_ns);
        }
        if in_user_ns == 0 { elapsed_ns } else { 0 }
    }
}
