//! Decides at which of the kernel's ticks a thread is signalled, and how much kernel time a signal has found.
//!
//! A signal comes only as its thread returns to user mode. So two things show that a tick found the thread in the call that
//! has just returned: its user time has not moved since the last signal, or the tick came after the timer had expired.
//!
//! | Pace | When | Signals | What is placed |
//! |---|---|---|---|
//! | Every tick | The rate is high | One a tick | All kernel time |
//! | Strided | The rate is low | Two a stride: just before a chosen tick, and at it | A stride, if that tick is in the kernel |
//! | Dormant | The thread is hardly ever in the kernel, or is paused | One in 16 ms or more | The rest of a long call |

use zerocopy::FromZeros;

/// A stride is this many periods of sampling, so that its two signals come at the rate.
const STRIDE_PERIODS: u64 = 2;
/// A shorter stride would save no signal.
const LEAST_STRIDE_TICKS: u64 = 3;
const DORMANT_PERIOD_NS: u64 = 16_000_000;
/// Time in the kernel keeps a thread from going dormant for this many times as long.
const CREDIT_FACTOR: i64 = 100;
const FIRST_CREDIT_NS: i64 = 1_000_000_000;
/// The debt keeps a dormant thread so after one stray tick.
const CREDIT_NS: [i64; 2] = [-1_000_000_000, 10_000_000_000];

/// A thread's CPU time, as ticks count it.
#[derive(Clone, Copy, Default, FromZeros)]
pub struct TickedTime {
    pub total_ns: u64,
    pub user_ns: u64,
}

/// Its moments are values of [`TickedTime::total_ns`].
#[derive(Clone, Copy, Default, FromZeros)]
pub struct TickSchedule {
    tick_ns: u64,
    /// At the last signal.
    last: TickedTime,
    expiry_ns: u64,
    /// 0 unless the pace is strided.
    stride_ns: u64,
    /// The moment that the next chosen tick will have reached.
    chosen_ns: u64,
    credit_ns: i64,
}

impl TickSchedule {
    pub fn new() -> Self {
        Self { credit_ns: FIRST_CREDIT_NS, ..Self::default() }
    }

    /// For a timer that first expires at the next tick.
    pub fn restarted(self, now: TickedTime, tick_ns: u64) -> Self {
        Self { tick_ns, last: now, expiry_ns: now.total_ns + 1, stride_ns: 0, ..self }
    }

    /// Since the last signal, wherever it was spent.
    pub fn system_ns_until(&self, now: TickedTime) -> u64 {
        (now.total_ns + self.last.user_ns).saturating_sub(self.last.total_ns + now.user_ns)
    }

    /// The kernel time that a signal stands for, or 0.
    pub fn on_signal(&mut self, now: TickedTime, is_recording: bool) -> u64 {
        let (system_ns, last) = (self.system_ns_until(now), core::mem::replace(&mut self.last, now));
        if is_recording {
            let earned_ns = system_ns as i64 * CREDIT_FACTOR - now.total_ns.saturating_sub(last.total_ns) as i64;
            self.credit_ns = (self.credit_ns + earned_ns).clamp(CREDIT_NS[0], CREDIT_NS[1]);
        }
        let after_expiry_ns = if now.user_ns == last.user_ns { 0 } else { self.expiry_ns + self.tick_ns };
        let in_call_since_ns = now.total_ns.saturating_sub(system_ns).max(after_expiry_ns);
        if self.stride_ns == 0 {
            return now.total_ns.saturating_sub(in_call_since_ns);
        }
        let chosen_before = |moment_ns: u64| moment_ns.saturating_sub(self.chosen_ns).div_ceil(self.stride_ns);
        let (passed, missed) = (chosen_before(now.total_ns + 1), chosen_before(in_call_since_ns));
        self.chosen_ns += passed * self.stride_ns;
        passed.saturating_sub(missed) * self.stride_ns
    }

    /// After a signal: in how much of the thread's time the next is due, or `None` for the next tick.
    pub fn plan(&mut self, period_ns: u64, is_recording: bool, random: u64) -> Option<u64> {
        let (now_ns, stride_ns) = (self.last.total_ns, STRIDE_PERIODS * period_ns);
        // A long stride costs no more than being dormant.
        let is_dormant = !is_recording || self.credit_ns <= 0 && period_ns < DORMANT_PERIOD_NS;
        let stride_ns = if is_dormant || stride_ns < LEAST_STRIDE_TICKS * self.tick_ns { 0 } else { stride_ns };
        if core::mem::replace(&mut self.stride_ns, stride_ns) != stride_ns {
            self.chosen_ns = now_ns + 1 + random.checked_rem(stride_ns).unwrap_or(0);
        }
        let delay_ns = match stride_ns {
            0 if is_dormant => DORMANT_PERIOD_NS.max(STRIDE_PERIODS * period_ns),
            0 => 0,
            _ => self.chosen_ns.saturating_sub(now_ns + self.tick_ns),
        };
        self.expiry_ns = now_ns + delay_ns.max(1);
        Some(delay_ns).filter(|&delay_ns| delay_ns > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const TICK_NS: u64 = 4 * MS;
    const USER: usize = 0;

    /// Of each site, what it took and what was placed there. Site 0 is user code.
    #[derive(Debug, Default)]
    struct Outcome {
        spent_ns: [u64; 3],
        placed_ns: [u64; 3],
        signals: u64,
    }

    /// Plays the kernel's part for a thread that is at each site for a time.
    fn simulate(period_ns: u64, spells: impl Iterator<Item = (usize, u64)>) -> Outcome {
        let (mut now, mut exact_ns, mut outcome) = (TickedTime::default(), 0, Outcome::default());
        let (mut schedule, mut random) = (TickSchedule::new().restarted(now, TICK_NS), fastrand::Rng::with_seed(1));
        let mut expiry_ns = 1;
        for (site, length_ns) in spells {
            (exact_ns, outcome.spent_ns[site]) = (exact_ns + length_ns, outcome.spent_ns[site] + length_ns);
            while now.total_ns + TICK_NS <= exact_ns {
                now.total_ns += TICK_NS;
                now.user_ns += if site == USER { TICK_NS } else { 0 };
                if now.total_ns >= expiry_ns && (site == USER || now.total_ns + TICK_NS > exact_ns) {
                    outcome.placed_ns[site] += schedule.on_signal(now, true);
                    outcome.signals += 1;
                    expiry_ns = now.total_ns + schedule.plan(period_ns, true, random.u64(..)).unwrap_or(1);
                }
            }
        }
        outcome
    }

    #[test]
    fn short_and_long_calls_come_out_at_every_rate_for_signals_that_fall_with_it() {
        for period_ns in [2 * MS, 8 * MS + 12_345, 32 * MS - 54_321] {
            let mut random = fastrand::Rng::with_seed(period_ns);
            let round = |number| {
                let long_ns = if number % 500 == 0 { random.u64(..300 * MS) } else { 0 };
                [(USER, random.u64(..2 * MS)), (1, random.u64(..MS / 2)), (USER, MS / 10), (2, long_ns)]
            };
            let outcome = simulate(period_ns, (0..1_000_000).flat_map(round));
            let [short, long] = [1, 2].map(|site| outcome.placed_ns[site] as f64 / outcome.spent_ns[site] as f64);
            assert!(outcome.placed_ns[USER] == 0 && (short - 1.0).abs() < 0.05, "{outcome:?}");
            assert!((long - 1.0).abs() < 0.02, "{outcome:?}");
            assert!(outcome.signals <= outcome.spent_ns.iter().sum::<u64>() / period_ns.max(TICK_NS), "{outcome:?}");
        }
    }

    #[test]
    fn a_dormant_thread_has_few_signals_and_keeps_a_long_call() {
        for late_ns in (0..40).map(|step| step * MS) {
            let outcome = simulate(2 * MS, [(USER, 60_000 * MS + late_ns), (2, 1000 * MS)].into_iter());
            assert!((980 * MS..=1004 * MS).contains(&outcome.placed_ns[2]), "{outcome:?}");
            assert!(outcome.signals < 4000, "{outcome:?}");
        }
    }
}
