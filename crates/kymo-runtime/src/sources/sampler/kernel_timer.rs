//! What raises a thread's samples of kernel time: a timer that expires at the kernel's ticks.
//!
//! Its signal comes as the thread returns to user mode, so the stack is that of the system call or the line that faulted.
//! `tick_schedule` chooses the ticks, and `interruptions` has the cases in which such a timer must not run.

use core::cell::Cell;

use kymo_format::fact::Notice;
use zerocopy::FromZeros;

use super::cause::KERNEL_TIMER_MARK;
use super::interruptions;
use super::tick_schedule::{TickSchedule, TickedTime};
use crate::arch;
use crate::os::timer::{SharedTimer, Timer};
use crate::os::{Tid, usage};
use crate::recorder::Image;

/// Far below any tick, so that each one expires the timer.
const EVERY_TICK_NS: u64 = 250_000;

#[derive(FromZeros)]
pub struct KernelTimer {
    timer: Cell<Option<&'static SharedTimer>>,
    is_started: Cell<bool>,
    schedule: Cell<TickSchedule>,
}

fn ticked_time() -> TickedTime {
    // In this order, a tick between the two never passes for kernel time.
    let [total_ns, user_ns] = [Tid(0).ticked_clock(), Tid(0).user_clock()].map(|it| usage::clock_ns(it).unwrap_or(0));
    TickedTime { total_ns, user_ns }
}

impl KernelTimer {
    pub fn prepare(&self) -> Option<()> {
        self.schedule.set(TickSchedule::new());
        self.timer.set(Some(self.timer.get().or_else(|| interruptions::KERNEL_TIMERS.take())?));
        Some(())
    }

    /// With signals blocked.
    pub fn start(&self, image: &Image, signal: i32) {
        if self.is_started.get() || !interruptions::can_be_avoided(image) {
            return;
        }
        self.is_started.set(true);
        self.schedule.update(|schedule| schedule.restarted(ticked_time(), usage::tick_ns()));
        let tid = Tid::current();
        match Timer::new(tid.ticked_clock(), tid, signal, KERNEL_TIMER_MARK) {
            Ok(timer) => self.run(timer, EVERY_TICK_NS),
            Err(errno) => image.notice(Notice::TIMER_REFUSED, Some(errno)),
        }
    }

    fn run(&self, timer: Timer, first_ns: u64) {
        let Some(shared) = self.timer.get() else { return timer.delete() };
        shared.replace(timer.started(first_ns, EVERY_TICK_NS).ok());
        // All may have been deleted while the timer was not in its place.
        if interruptions::are_expected() {
            shared.replace(None);
        }
    }

    pub fn stop(&self) {
        self.is_started.set(false);
        if let Some(timer) = self.timer.get() {
            timer.replace(None);
        }
    }

    /// Returns the nanoseconds of kernel time that the signal stands for, or 0.
    pub fn on_signal(&self, image: &Image, context: &libc::ucontext_t, period_ns: u64, is_recording: bool) -> u64 {
        if !self.is_started.get() {
            return 0;
        }
        let (mut schedule, now) = (self.schedule.get(), ticked_time());
        if schedule.system_ns_until(now) > 0 {
            interruptions::check_call(&arch::interrupted_registers(context));
        }
        let kernel_ns = schedule.on_signal(now, is_recording);
        if let Some(delay_ns) = schedule.plan(period_ns, is_recording, kymo_format::scatter(image.now()) >> 32)
            && let Some(timer) = self.timer.get().and_then(SharedTimer::take)
        {
            self.run(timer, delay_ns);
        }
        self.schedule.set(schedule);
        kernel_ns
    }
}
