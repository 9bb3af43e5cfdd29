//! Decides when one thread's calls come too fast to be recorded.
//!
//! It is a token bucket. Elapsed time earns credit at the budget's rate, up to a cap that lets bursts through, and
//! every call spends some. When none is left, calls are only counted until half of the cap has come back. Two kinds of
//! call are recorded even then, since they are the two ends of a wait: a long one, and one that follows a long time
//! outside MPI.

use kymo_format::mpi::{Call, RECORDED_CALL_NS};
use kymo_format::settings::Settings;

use crate::recorder::Image;

const MAX_CREDIT_NS: u64 = 250_000 * RECORDED_CALL_NS;
const LONG_NS: u64 = 100_000;
/// The credit is brought up to date after this many calls.
const CALLS_PER_UPDATE: u64 = 1024;

pub struct MpiBudget {
    image: &'static Image,
    /// The tick and the microsecond at which that last happened.
    last_update: (u64, u64),
    calls: u64,
    credit_ns: u64,
    is_spent: bool,
    long_ticks: u64,
    /// The time before this call: that spent outside MPI, or in the run of failed polls that the call ends.
    preceding_ticks: u64,
    poll_run_ticks: u64,
}

impl MpiBudget {
    pub fn new(image: &'static Image) -> Self {
        let (last_update, credit_ns) = ((image.now(), image.clock.microseconds()), MAX_CREDIT_NS);
        Self {
            image,
            last_update,
            calls: 0,
            credit_ns,
            is_spent: false,
            long_ticks: 0,
            preceding_ticks: 0,
            poll_run_ticks: 0,
        }
    }

    #[inline(always)]
    pub fn is_spent(&self) -> bool {
        self.is_spent
    }

    #[inline(always)]
    pub fn begin_call(&mut self, now: u64, last_exit: u64) {
        self.preceding_ticks = now.saturating_sub(last_exit).max(core::mem::take(&mut self.poll_run_ticks));
    }

    /// A run of failed polls is a wait too, however short each of them is.
    #[inline(always)]
    pub fn extend_poll_run(&mut self, span: Call) {
        self.poll_run_ticks = span.exited.saturating_sub(span.entered);
    }

    /// Whether a call that has taken this long is recorded.
    #[inline(always)]
    pub fn allows(&self, ticks: u64) -> bool {
        !self.is_spent || ticks.max(self.preceding_ticks) > self.long_ticks
    }

    #[inline(always)]
    pub fn charge(&mut self) {
        self.calls += 1;
        if self.calls == CALLS_PER_UPDATE {
            self.update();
        }
    }

    #[cold]
    fn update(&mut self) {
        let (budget_ppm, calls) = (self.image.settings.budget_ppm, core::mem::take(&mut self.calls));
        let now = (self.image.now(), self.image.clock.microseconds());
        let (tick, microsecond) = core::mem::replace(&mut self.last_update, now);
        let elapsed_us = now.1.saturating_sub(microsecond).max(1);
        let earned_ns = elapsed_us.saturating_mul(budget_ppm.into()) / 1000;
        self.credit_ns =
            self.credit_ns.saturating_add(earned_ns).saturating_sub(calls * RECORDED_CALL_NS).min(MAX_CREDIT_NS);
        self.long_ticks = now.0.saturating_sub(tick).saturating_mul(LONG_NS / 1000) / elapsed_us;
        let is_spent = self.credit_ns == 0 || self.is_spent && self.credit_ns < MAX_CREDIT_NS / 2;
        self.is_spent = is_spent && budget_ppm != Settings::NO_BUDGET;
    }
}
