//! Decides when one thread's events are recorded, under `--budget` and `--max-size`. It reads no clock itself.
//!
//! A thread records everything while it has credit, in both time and bytes. When either runs out it only counts, but for
//! *windows*: a number of events from each point of a grid.
//!
//! ```text
//! grid      |       |       |       |       |       |
//! rank 0  ██████    ██      ██      ██      ██      ███████████    its events have slowed, so it records all again
//! rank 1  ████      ██              ██              ██             it has less to spend, so its grid is coarser
//! ```
//!
//! The points are the multiples of a power of two microseconds of real time. So threads agree on them with no message,
//! and the points of a coarser grid are among those of every finer one. A window is a number of events and not a time, so
//! that ranks cover the same steps of the program even if one waits for the other or their clocks differ a little.

/// The budget of this much time is allowed at once, so that a short run is recorded whole.
const ADVANCE_US: f64 = 80_000.0;
/// However small the budget, that is enough for some thousand events.
const LEAST_FIRST_CREDIT_US: f64 = 250.0;
/// Credit is saved over at most this long, for programs whose events come in bursts.
const SAVING_US: f64 = 400_000.0;
/// Windows take this part of the budget, and less as the run lengthens.
const WINDOWS_PART: f64 = 0.2;
/// All is recorded again only if that takes less than this part of the budget and the pace, or it would soon stop again.
const AFFORDABLE_PART: f64 = 0.8;
const SHORTEST_PERIOD_US: u64 = 1 << 14;
/// Larger windows come more often instead.
const USUAL_WINDOW_EVENTS: f64 = 4096.0;
/// Smaller windows come less often instead, since those of two ranks would hardly overlap.
pub const LEAST_WINDOW_EVENTS: f64 = 48.0;
/// Short of that, each doubling of the run's length has at least this many.
const WINDOWS_A_DOUBLING: u64 = 16;

/// How often `--rate auto` and the windows' part of the budget have halved by an age: first at 8 s, and then with each
/// doubling, four times in all. By then a busy thread has 4,000 samples, which tell a function with 5% of its time to 7%.
pub fn halvings(age_us: u64) -> u32 {
    (age_us / 4_000_000).max(1).ilog2().min(4)
}

fn first_credit_us(budget: f64) -> f64 {
    LEAST_FIRST_CREDIT_US.max(budget * ADVANCE_US)
}

/// What the thread may spend at present.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub age_us: u64,
    /// A share of the time, unless there is no budget.
    pub budget: Option<f64>,
    /// Bytes a microsecond, once the image is paced.
    pub pace: Option<f64>,
}

/// What a thread has done since it was last reviewed.
#[derive(Clone, Copy, Default, zerocopy::FromZeros)]
pub struct Spent {
    pub recorded_events: u64,
    pub counted_events: u64,
    pub recording_us: f64,
    /// On samples, and on timing some of the counted events.
    pub other_us: f64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, zerocopy::FromZeros)]
#[repr(u8)]
pub enum Mode {
    RecordingAll = 0,
    InWindow,
    Counting,
}

#[derive(Clone, Copy, zerocopy::FromZeros)]
pub struct Windows {
    pub mode: Mode,
    reviewed_us: u64,
    credit_us: f64,
    credit_bytes: f64,
    /// What an event has lately cost.
    event_us: f64,
    event_bytes: f64,
    window_events_left: f64,
    /// The age at the next point of the grid. It means nothing while all is recorded.
    pub next_point_us: u64,
    /// The events since the last point, or since the credit ran out.
    period_start_us: u64,
    period_events: u64,
}

impl Windows {
    /// `has_bytes` is false where the image's other threads are ahead of their pace.
    pub fn new(age_us: u64, budget: Option<f64>, has_bytes: bool) -> Self {
        Self {
            reviewed_us: age_us,
            credit_us: budget.map_or(f64::MAX, first_credit_us),
            credit_bytes: if has_bytes { f64::MAX } else { -1.0 },
            // First guesses, which the first events replace.
            event_us: 0.1,
            event_bytes: 10.0,
            ..zerocopy::FromZeros::new_zeroed()
        }
    }

    pub fn is_out_of_time(&self) -> bool {
        self.credit_us < 0.0
    }

    pub fn is_out_of_bytes(&self) -> bool {
        self.credit_bytes < 0.0
    }

    /// The share of the time that windows may take.
    pub fn window_share(allowance: Allowance) -> Option<f64> {
        Some(allowance.budget? * WINDOWS_PART / f64::from(1 << halvings(allowance.age_us)))
    }

    /// How many events a microsecond the windows can afford.
    pub fn event_rate(&self, allowance: Allowance) -> f64 {
        let by_time = Self::window_share(allowance).map_or(f64::MAX, |share| share / self.event_us);
        by_time.min(allowance.pace.map_or(f64::MAX, |pace| pace / self.event_bytes))
    }

    /// How many events may be recorded before the next review.
    pub fn events_until_review(&self) -> f64 {
        match self.mode {
            Mode::RecordingAll => self.credit_bytes / self.event_bytes,
            Mode::InWindow => self.window_events_left,
            Mode::Counting => 0.0,
        }
    }

    pub fn review(&mut self, spent: Spent, allowance: Allowance, realtime_us: impl FnOnce() -> u64) {
        self.account(spent, allowance);
        match self.mode {
            Mode::RecordingAll if self.is_out_of_time() || self.is_out_of_bytes() => {
                self.mode = Mode::Counting;
                self.begin_period(allowance, realtime_us());
            }
            Mode::RecordingAll => {}
            _ if allowance.age_us >= self.next_point_us => self.pass_point(allowance, realtime_us()),
            _ if self.window_events_left <= 0.0 => self.mode = Mode::Counting,
            _ => {}
        }
    }

    fn account(&mut self, spent: Spent, Allowance { age_us, budget, pace }: Allowance) {
        let elapsed_us = age_us.saturating_sub(core::mem::replace(&mut self.reviewed_us, age_us)) as f64;
        let events = spent.recorded_events as f64;
        if events > 0.0 {
            let weight = events / (events + 4.0 * LEAST_WINDOW_EVENTS);
            self.event_us += (spent.recording_us / events - self.event_us) * weight;
            self.event_bytes += (spent.bytes as f64 / events - self.event_bytes) * weight;
        }
        self.window_events_left -= events;
        self.period_events += spent.recorded_events + spent.counted_events;
        self.credit_us = budget.map_or(f64::MAX, |budget| {
            // Sampling at a rate that the user holds may take more than all of it. That leaves the windows their part.
            let earned_us = (budget * elapsed_us - spent.other_us).max(budget * WINDOWS_PART * elapsed_us);
            let most_us = first_credit_us(budget).max(budget * SAVING_US);
            ((self.credit_us + earned_us).min(most_us) - spent.recording_us).max(-first_credit_us(budget))
        });
        self.credit_bytes = pace.map_or(f64::MAX, |pace| {
            let most_bytes = pace * (age_us / WINDOWS_A_DOUBLING) as f64;
            ((self.credit_bytes + pace * elapsed_us).min(most_bytes) - spent.bytes as f64).max(-most_bytes - 1.0)
        });
    }

    fn pass_point(&mut self, allowance: Allowance, realtime_us: u64) {
        let period_us = allowance.age_us.saturating_sub(self.period_start_us).max(1) as f64;
        let rate = self.period_events as f64 / period_us / AFFORDABLE_PART;
        let is_affordable = allowance.budget.is_none_or(|budget| rate * self.event_us < budget)
            && allowance.pace.is_none_or(|pace| rate * self.event_bytes < pace)
            && !self.is_out_of_time()
            && !self.is_out_of_bytes();
        self.window_events_left = self.begin_period(allowance, realtime_us);
        self.mode = match is_affordable {
            true => Mode::RecordingAll,
            false if self.window_events_left >= LEAST_WINDOW_EVENTS => Mode::InWindow,
            false => Mode::Counting,
        };
    }

    /// Returns the events that a window of this period may have.
    fn begin_period(&mut self, allowance: Allowance, realtime_us: u64) -> f64 {
        let (rate, age_us) = (self.event_rate(allowance), allowance.age_us);
        let period_us = ((USUAL_WINDOW_EVENTS / rate) as u64).min(age_us / WINDOWS_A_DOUBLING);
        // With nothing to spend, there is still a look now and then at whether the events have slowed.
        let least_us = ((LEAST_WINDOW_EVENTS / rate) as u64).min(8 * age_us.max(1_000_000));
        let period_us = period_us.max(least_us + 1).max(SHORTEST_PERIOD_US).next_power_of_two();
        // A review may come a moment before the point that it is for.
        let early_us = SHORTEST_PERIOD_US / 8;
        self.next_point_us = age_us + early_us + period_us - (realtime_us + early_us) % period_us;
        (self.period_start_us, self.period_events) = (age_us, 0);
        rate * period_us as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REALTIME_AT_START_US: u64 = 1_234_567_890_123;

    /// Follows a thread whose events cost 0.1 µs and 10 bytes. Returns the real times at which it began to record
    /// again, and the share of its events that were recorded, both after the first second.
    fn follow(allowance: Allowance, events_a_step: impl Fn(u64) -> u64) -> (Vec<u64>, f64) {
        const STEP_US: u64 = 4;
        let (mut windows, mut openings, mut recorded, mut all) =
            (Windows::new(0, allowance.budget, true), Vec::new(), 0, 0);
        for age_us in (0..4_000_000).step_by(STEP_US as usize) {
            let (events, was_counting) = (events_a_step(age_us), windows.mode == Mode::Counting);
            let recorded_events = if was_counting { 0 } else { events };
            let spent = Spent {
                recorded_events,
                counted_events: events - recorded_events,
                recording_us: recorded_events as f64 * 0.1,
                other_us: 0.0,
                bytes: recorded_events * 10,
            };
            windows.review(spent, Allowance { age_us, ..allowance }, || REALTIME_AT_START_US + age_us);
            if age_us > 1_000_000 {
                (recorded, all) = (recorded + recorded_events, all + events);
                openings
                    .extend((was_counting && windows.mode != Mode::Counting).then_some(REALTIME_AT_START_US + age_us));
            }
        }
        (openings, recorded as f64 / all as f64)
    }

    const BUDGET: Allowance = Allowance { age_us: 0, budget: Some(0.05), pace: None };

    #[test]
    fn what_the_budget_affords_is_recorded_whole() {
        assert_eq!(follow(BUDGET, |_| 1), (vec![], 1.0));
        assert_eq!(follow(BUDGET, |age_us| if age_us < 900_000 { 40 } else { 1 }), (vec![], 1.0));
        assert_eq!(follow(Allowance { budget: None, ..BUDGET }, |_| 40), (vec![], 1.0));
    }

    #[test]
    fn windows_take_a_fifth_of_the_budget() {
        let (openings, recorded) = follow(BUDGET, |_| 10);
        // Recording all would take a quarter of the time.
        assert!((0.009..0.011).contains(&(recorded / 4.0)) && openings.len() > 40, "{recorded}, {openings:?}");
    }

    #[test]
    fn the_windows_of_a_thread_with_less_room_are_among_those_of_one_with_more() {
        let ((dense, _), (sparse, recorded)) =
            (follow(BUDGET, |_| 10), follow(Allowance { pace: Some(0.001), ..BUDGET }, |_| 4));
        assert!(sparse.len() >= 4 && sparse.iter().all(|opening| dense.contains(opening)), "{sparse:?}");
        assert!((0.7..1.3).contains(&(recorded * 10.0 / 0.001)), "{recorded}");
    }

    #[test]
    fn the_rate_halves_with_each_doubling_from_eight_seconds_to_a_minute() {
        let at = |seconds: u64| halvings(seconds * 1_000_000);
        assert_eq!([0, 7, 8, 15, 16, 63, 64, 3_000_000].map(at), [0, 0, 1, 1, 2, 3, 4, 4]);
    }
}
