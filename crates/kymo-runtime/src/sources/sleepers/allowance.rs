//! Bounds what the helper spends on its visits, by its own measurements.
//!
//! Working threads are visited at the rate of sampling while that is cheap enough, and else less often. Idle threads take
//! turns, on a much smaller allowance, so that any number of them costs the same.

use crate::os::usage::own_cpu_ns;

/// Of one core. A young run gets more, so that a short one has enough samples.
const WORKING_SHARE: core::ops::RangeInclusive<f64> = 0.002..=0.02;
const YOUNG_NS: f64 = 2e9;
const IDLE_SHARE: f64 = 0.0005;
/// What idle threads may take at once, as at their start.
const MOST_IDLE_CREDIT_NS: f64 = 2e6;
/// Credit for several visits, which is worth a wake-up.
const IDLE_TURN_NS: f64 = 1e5;

#[derive(zerocopy::FromZeros)]
pub struct Allowance {
    /// The helper's CPU time when it was last charged.
    charged_cpu_ns: u64,
    /// What the last round took with its wake-up, and what one usually takes if it visits working threads.
    last_round_ns: u64,
    usual_round_ns: u64,
    /// How far the idle threads' credit is from being full, and the age at which it was.
    idle_debt_ns: f64,
    age_ns: u64,
}

impl Allowance {
    /// Returns the least time between two visits of a thread.
    pub fn begin_round(&mut self, age_ns: u64, sampling_period_ns: u64) -> u64 {
        let elapsed_ns = age_ns.saturating_sub(core::mem::replace(&mut self.age_ns, age_ns));
        self.idle_debt_ns = (self.idle_debt_ns - elapsed_ns as f64 * IDLE_SHARE).max(0.0);
        let share = (WORKING_SHARE.end() * YOUNG_NS / age_ns.max(1) as f64).min(*WORKING_SHARE.end());
        sampling_period_ns.max((self.usual_round_ns as f64 / share.max(*WORKING_SHARE.start())) as u64)
    }

    /// After the working threads' turn. A round that visited none of them woke for the idle ones.
    pub fn charge_working(&mut self, has_visited: bool) {
        let round_ns = self.take_uncharged_ns();
        // The lesser of two, since either may include the helper's other work.
        let round_ns = round_ns.min(core::mem::replace(&mut self.last_round_ns, round_ns));
        if has_visited {
            // Many threads may have begun to work at once.
            self.usual_round_ns = ((15 * self.usual_round_ns + round_ns) / 16).max(round_ns / 4);
        } else {
            self.idle_debt_ns = (self.idle_debt_ns + round_ns as f64).min(self.idle_debt_ns.max(MOST_IDLE_CREDIT_NS));
        }
    }

    /// After the visit of an idle thread. False once the credit is spent.
    pub fn charge_idle(&mut self) -> bool {
        // A longer visit has read a binary's unwind tables, which happens once.
        self.idle_debt_ns += (self.take_uncharged_ns() as f64).min(IDLE_TURN_NS);
        self.idle_debt_ns < MOST_IDLE_CREDIT_NS
    }

    /// Until the idle threads' next turn.
    pub fn idle_wait_ns(&self) -> u64 {
        ((self.idle_debt_ns + IDLE_TURN_NS - MOST_IDLE_CREDIT_NS) / IDLE_SHARE) as u64
    }

    fn take_uncharged_ns(&mut self) -> u64 {
        let cpu_ns = own_cpu_ns();
        cpu_ns.saturating_sub(core::mem::replace(&mut self.charged_cpu_ns, cpu_ns))
    }
}
