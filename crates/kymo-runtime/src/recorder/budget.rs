//! One thread's budget, which its hooks, wrappers and samples share. `windows` has the rules.
//!
//! A source asks [`ThreadBudget::allows`] for each event that reads the clock, and tells of those that it recorded through a
//! [`Meter`](super::meter::Meter). While the thread only counts, most events of a hot site read no clock; see
//! [`Stride`](super::stride::Stride). The sampler and the helper *nudge* the thread, which makes its next event read the
//! clock, and tells one that is under way that it is long.

use core::cell::Cell;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use kymo_format::fact::ThreadCost;
use zerocopy::FromZeros;

use super::room::Use;
use super::state::State;
use super::windows::{Allowance, LEAST_WINDOW_EVENTS, Mode, Spent, Windows};
use super::{Image, counts, helper_wakeup, state};
use crate::os::atomic_ref::AtomicRef;
use crate::os::memory;

/// A hot site reads the clock about this often, or less if that would take more than the windows may.
const TIMING_INTERVALS_US: core::ops::RangeInclusive<f64> = 32.0..=4096.0;
/// Nothing shorter is recorded for being long.
const LEAST_LONG_US: f64 = 100.0;
const MOST_EVENTS_UNREVIEWED: u32 = 512;

per_thread!(THREAD_BUDGET: ThreadBudget);

/// Whether the helper is waking to nudge threads.
static IS_HELPER_NUDGING: AtomicBool = AtomicBool::new(false);

#[derive(FromZeros)]
pub struct ThreadBudget {
    /// In units of [`ONE_NUDGE`].
    nudges: AtomicU64,
    is_recording: Cell<bool>,
    /// While it is not recording: when the next window opens.
    pub next_point_tick: Cell<u64>,
    /// What reading the clock takes.
    pub clock_ticks: Cell<u64>,
    /// A measured time may be too long by this much.
    pub clock_step_ticks: Cell<u64>,
    pub ticks_per_us: Cell<f64>,
    /// Between two timed events of a hot site; 0 if all are timed.
    pub timing_interval_ticks: Cell<u64>,
    /// An event that takes this long is worth its records even outside the windows.
    pub long_ticks: Cell<u64>,
    windows: Cell<Windows>,
    counted_events: Cell<u64>,
    timing_ticks: Cell<u64>,
    reviewed: Cell<Reviewed>,
    /// What storing a chunk took last time, and what is charged for those since the last review.
    last_storing_ticks: Cell<u64>,
    uncharged_storing_ticks: Cell<u64>,

    thread: AtomicU32,
    /// The time that the last nudge stood for.
    nudge_period_ns: AtomicU64,
    nudges_at_last_visit: AtomicU64,
    wants_nudges: AtomicBool,
    sampling_ticks: AtomicU64,
    hook_ticks: AtomicU64,
    storing_ticks: AtomicU64,
    reported_ticks: AtomicU64,
}

// SAFETY: other threads get it only inside this module, and touch only its atomics. Nothing writes to the unused one.
unsafe impl Sync for ThreadBudget {}

/// How things stood at the last review.
#[derive(Clone, Copy, Default, FromZeros)]
struct Reviewed {
    sampling_ticks: u64,
    /// Of all reviews since the timing interval was last set.
    timing_ticks: u64,
    since_us: u64,
}

/// Above the bits that the state uses.
const ONE_NUDGE: u64 = 1 << 40;

/// Changes with the state, and with each nudge.
#[derive(Clone, Copy, PartialEq, FromZeros)]
pub struct Stamp(u64);

impl Stamp {
    /// Equal to no real stamp.
    pub const NONE: Self = Self(u64::MAX);
}

/// The calling thread's, which starts at its first event. `None` without memory.
pub fn of_thread(image: &Image, thread: u32) -> Option<&'static ThreadBudget> {
    let start = |budget: &ThreadBudget| {
        budget.start(image, thread);
        Some(())
    };
    THREAD_BUDGET.get().or_else(|| THREAD_BUDGET.start(start))
}

/// One that never records, for a log that stays off. `None` without memory.
pub fn unused() -> Option<&'static ThreadBudget> {
    static UNUSED: AtomicRef<ThreadBudget> = AtomicRef::new();
    UNUSED.get().or_else(|| Some(UNUSED.set_if_empty(memory::leak_zeroed()?)))
}

/// In the sampler's handler.
pub fn after_sample(handler_ticks: u64, interruption_ns: u64, period_ns: u64) {
    if let Some(budget) = THREAD_BUDGET.get() {
        counts::add(&budget.sampling_ticks, handler_ticks + budget.ticks(interruption_ns as f64 / 1000.0));
        budget.nudge(period_ns);
    }
}

/// The same for a sample that nudges nothing, since the samples of user time set the pace of the nudges.
pub fn charge_sampling(handler_ticks: u64) {
    if let Some(budget) = THREAD_BUDGET.get() {
        counts::add(&budget.sampling_ticks, handler_ticks);
    }
}

/// On the helper, for threads that sleep or are not sampled. Says whether any wants another visit in `period_ns`.
pub fn nudge_unsampled(period_ns: u64) -> bool {
    let mut is_wanted = false;
    for budget in THREAD_BUDGET.pool.in_use().filter(|budget| budget.wants_nudges.load(Relaxed)) {
        is_wanted = true;
        if budget.nudges_at_last_visit.load(Relaxed) == budget.nudges.load(Relaxed) {
            budget.wants_nudges.store(false, Relaxed);
            budget.nudge(period_ns);
        }
        budget.nudges_at_last_visit.store(budget.nudges.load(Relaxed), Relaxed);
    }
    IS_HELPER_NUDGING.store(is_wanted, Relaxed);
    is_wanted
}

/// The costs that have changed since they were last asked for.
pub fn new_costs() -> impl Iterator<Item = ThreadCost> {
    THREAD_BUDGET.pool.in_use().filter_map(ThreadBudget::new_cost)
}

/// # Safety
/// The calling thread must be ending, and its sources must charge nothing more.
pub unsafe fn end_thread(image: &Image) {
    let finish = |budget: &ThreadBudget| {
        image.room.event_threads.fetch_sub(1, Relaxed);
        match budget.new_cost() {
            Some(cost) if image.admits(Use::Lifetimes) => image.write_paced(Use::Lifetimes, cost),
            Some(cost) => {
                let ns = (cost.hook_ticks + cost.storing_ticks) as f64 * 1000.0 / budget.ticks_per_us.get();
                image.cost.starts_ns.fetch_add(ns as u64, Relaxed);
            }
            None => {}
        }
    };
    // SAFETY: the caller's promise.
    unsafe { THREAD_BUDGET.end(finish) };
}

pub fn after_fork() {
    THREAD_BUDGET.forget_all();
    IS_HELPER_NUDGING.store(false, Relaxed);
}

/// What one reading of the clock takes: the least of a few tries.
fn clock_ticks(image: &Image) -> u64 {
    const READINGS: u64 = 8;
    let one_try = |_| {
        let first = image.now();
        (0..READINGS).fold(first, |_, _| core::hint::black_box(image.now())).saturating_sub(first) / READINGS
    };
    (0..3).map(one_try).min().unwrap_or(0)
}

/// The least by which the clock advances, or 0 if it does not within a few microseconds.
fn clock_step_ticks(mut now: impl FnMut() -> u64) -> u64 {
    const MOST_READINGS: usize = 128;
    let one_try = |_| {
        let first = now();
        (0..MOST_READINGS).map(|_| now().saturating_sub(first)).find(|&ticks| ticks > 0).unwrap_or(0)
    };
    (0..3).map(one_try).min().unwrap_or(0)
}

impl ThreadBudget {
    fn start(&self, image: &Image, thread: u32) {
        image.room.event_threads.fetch_add(1, Relaxed);
        self.thread.store(thread, Relaxed);
        for total in [&self.sampling_ticks, &self.hook_ticks, &self.storing_ticks, &self.reported_ticks] {
            total.store(0, Relaxed);
        }
        self.ticks_per_us.set(image.clock.frequency_so_far().max(1) as f64 / 1e6);
        self.clock_ticks.set(clock_ticks(image));
        self.clock_step_ticks.set(clock_step_ticks(|| image.now()));
        let interval_us = image.settings.budget().map_or(0.0, |_| *TIMING_INTERVALS_US.start());
        self.timing_interval_ticks.set(self.ticks(interval_us));
        for since_review in [&self.counted_events, &self.timing_ticks, &self.uncharged_storing_ticks] {
            since_review.set(0);
        }
        self.last_storing_ticks.set(0);
        self.reviewed.set(Reviewed { since_us: image.age_us(), ..Reviewed::default() });
        self.windows.set(Windows::new(image.age_us(), image.settings.budget(), image.admits(Use::Events)));
        self.review(image, 0, 0, 0);
    }

    pub fn ticks(&self, microseconds: f64) -> u64 {
        (microseconds * self.ticks_per_us.get()) as u64
    }

    fn new_cost(&self) -> Option<ThreadCost> {
        let (hook_ticks, storing_ticks) = (self.hook_ticks.load(Relaxed), self.storing_ticks.load(Relaxed));
        let cost = ThreadCost { thread: self.thread.load(Relaxed), hook_ticks, storing_ticks };
        (self.reported_ticks.swap(hook_ticks + storing_ticks, Relaxed) != hook_ticks + storing_ticks).then_some(cost)
    }

    fn nudge(&self, period_ns: u64) {
        self.nudge_period_ns.store(period_ns, Relaxed);
        self.nudges.fetch_add(ONE_NUDGE, Relaxed);
    }

    #[inline(always)]
    pub fn stamp(&self) -> Stamp {
        self.stamp_in(state::current())
    }

    #[inline(always)]
    pub fn stamp_in(&self, state: State) -> Stamp {
        Stamp(state.to_word() ^ self.nudges.load(Relaxed))
    }

    /// The longest that the thread can go without a nudge.
    pub fn nudge_period_ticks(&self) -> u64 {
        self.ticks(self.nudge_period_ns.load(Relaxed) as f64 / 1000.0)
    }

    /// Before events that read no clock.
    #[inline]
    pub fn ask_for_nudges(&self) {
        self.wants_nudges.store(true, Relaxed);
        if !IS_HELPER_NUDGING.load(Relaxed) && !IS_HELPER_NUDGING.swap(true, Relaxed) {
            helper_wakeup::request();
        }
    }

    /// Whether an event at this tick is recorded.
    #[inline(always)]
    pub fn allows(&self, image: &Image, tick: u64) -> bool {
        if !self.is_recording.get() && tick >= self.next_point_tick.get() {
            self.review(image, 0, 0, 0);
        }
        self.is_recording.get()
    }

    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.is_recording.get()
    }

    /// Whether the last review found the credit spent: that of time, and that of bytes.
    pub fn shortage(&self) -> (bool, bool) {
        (self.windows.get().is_out_of_time(), self.windows.get().is_out_of_bytes())
    }

    /// Tells of events that were only counted, and of what timing one of them took.
    #[inline]
    pub fn count(&self, events: u64, timing_ticks: u64) {
        self.counted_events.set(self.counted_events.get() + events);
        self.timing_ticks.set(self.timing_ticks.get() + timing_ticks);
    }

    /// Runs `store`, which appends a chunk, and charges its time.
    pub fn storing<T>(&self, image: &Image, store: impl FnOnce() -> T) -> T {
        let (started, result) = (image.now(), store());
        self.charge_storing(image, started);
        result
    }

    pub fn charge_storing(&self, image: &Image, since_tick: u64) {
        let ticks = image.now().saturating_sub(since_tick);
        self.storing_ticks.fetch_add(ticks, Relaxed);
        // One slow turn may be a preemption or the making of a slot, and recording less would save neither.
        self.uncharged_storing_ticks.update(|sum| sum + ticks.min(self.last_storing_ticks.replace(ticks)));
    }

    /// Charges for recorded events, and decides about the next ones. Returns how many may be recorded until it is called
    /// again.
    #[inline(never)]
    pub fn review(&self, image: &Image, recorded_events: u64, hook_ticks: u64, bytes: u64) -> u32 {
        let (tick, age_us, mut windows) = (image.now(), image.age_us(), self.windows.get());
        if bytes > 0 {
            image.room.spend(Use::Events, bytes, || age_us);
        }
        let threads = f64::from(image.room.event_threads.load(Relaxed).max(1));
        let pace = image.room.pace(Use::Events, age_us).map(|pace| pace / threads);
        let allowance = Allowance { age_us, budget: image.settings.budget(), pace };
        let spent = self.take_spent(hook_ticks);
        windows.review(Spent { recorded_events, bytes, ..spent }, allowance, || {
            self.ticks_per_us.set(image.clock.frequency_so_far().max(1) as f64 / 1e6);
            self.adjust_timing_interval(allowance);
            image.clock.read().realtime_ns / 1000 - image.age_us().saturating_sub(age_us)
        });
        self.windows.set(windows);
        self.is_recording.set(windows.mode != Mode::Counting);
        let until_point_us = windows.next_point_us.saturating_sub(age_us) as f64;
        let is_on_grid = windows.mode != Mode::RecordingAll;
        self.next_point_tick.set(if is_on_grid { tick.saturating_add(self.ticks(until_point_us)) } else { u64::MAX });
        self.long_ticks.set(self.ticks((LEAST_WINDOW_EVENTS / windows.event_rate(allowance)).max(LEAST_LONG_US)));
        // An event may take some hundred bytes, and a small limit must not be overrun between two reviews.
        let by_room = (image.room.bytes_left() >> 10) as f64 / threads;
        (windows.events_until_review().min(by_room) as u32).clamp(4, MOST_EVENTS_UNREVIEWED)
    }

    fn take_spent(&self, hook_ticks: u64) -> Spent {
        let sampling_ticks = self.sampling_ticks.load(Relaxed);
        let (timing_ticks, last) = (self.timing_ticks.take(), self.reviewed.get());
        self.hook_ticks.fetch_add(hook_ticks + timing_ticks, Relaxed);
        self.reviewed.set(Reviewed { sampling_ticks, timing_ticks: last.timing_ticks + timing_ticks, ..last });
        let microseconds = |ticks: u64| ticks as f64 / self.ticks_per_us.get();
        Spent {
            counted_events: self.counted_events.take(),
            recording_us: microseconds(hook_ticks + self.uncharged_storing_ticks.take()),
            other_us: microseconds(timing_ticks + (sampling_ticks - last.sampling_ticks)),
            ..Spent::default()
        }
    }

    /// Keeps the timing of counted events to half of what the windows take.
    fn adjust_timing_interval(&self, allowance: Allowance) {
        let (last, Some(share)) = (self.reviewed.get(), Windows::window_share(allowance)) else { return };
        self.reviewed.set(Reviewed { timing_ticks: 0, since_us: allowance.age_us, ..last });
        let allowed_ticks = self.ticks(allowance.age_us.saturating_sub(last.since_us) as f64 * share / 2.0);
        let factor = (last.timing_ticks as f64 / allowed_ticks.max(1) as f64).clamp(0.5, 4.0);
        let interval_us = self.timing_interval_ticks.get() as f64 / self.ticks_per_us.get() * factor;
        self.timing_interval_ticks
            .set(self.ticks(interval_us.clamp(*TIMING_INTERVALS_US.start(), *TIMING_INTERVALS_US.end())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Advances by `step` at every `readings`th reading, and leaps once, as in a preemption.
    fn clock(step: u64, readings: u64) -> impl FnMut() -> u64 {
        let mut count = 0;
        move || {
            count += 1;
            count / readings * step + if count > 1 { 1_000_000 } else { 0 }
        }
    }

    #[test]
    fn the_clocks_step_is_found_despite_a_preemption() {
        assert_eq!(clock_step_ticks(clock(25, 1)), 25);
        assert_eq!(clock_step_ticks(clock(62, 20)), 62);
        assert_eq!(clock_step_ticks(clock(4_000_000, 100_000)), 0);
    }
}
