//! Chooses the names to *throttle*, that is, only to count, when recording takes too much time, and those to sum when it
//! takes too much room. It decides each time that a chunk is full, from the records in that chunk.

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::calls::{self, Event};

use crate::os::list::List;
use crate::os::map::Map;
use crate::recorder::budget::{self, ThreadBudget};
use crate::recorder::names::{self, Name};
use crate::recorder::{Image, state};

const SUMMED_CALLS_A_REVIEW: u64 = 512;
/// What summing a call takes, in readings of the clock. It makes two, and leaves the hot path.
const SUMMED_CALL_READINGS: u64 = 4;

#[derive(Clone, Copy, Default)]
struct NameUsage {
    calls: u64,
    self_ticks: u64,
}

#[derive(zerocopy::FromZeros)]
pub struct RegionBudget {
    /// `None` without memory.
    pub thread: Option<&'static ThreadBudget>,
    summed_calls: u64,
    /// Scratch space for one review.
    usage: Map<NameUsage>,
    open: List<u32>,
}

/// Whether a thread that made only such calls would spend half of its budget on them.
fn is_short(image: &Image, ticks: u64, cost_ticks: u64) -> bool {
    image.settings.budget().is_some_and(|share| ticks as f64 * share < 2.0 * cost_ticks as f64)
}

impl RegionBudget {
    pub fn start(&mut self, image: &Image, thread: u32) {
        self.thread = budget::of_thread(image, thread);
    }

    /// Charges for a chunk, and throttles the names that were hot in it if the thread cannot afford that.
    pub fn review(&mut self, image: &Image, records: &[u8]) {
        let Some(budget) = self.thread else { return };
        // What recording adds to a call that is counted is little more than its two readings of the clock. Counting the
        // calls would cost more than that is worth without a budget, and most take three bytes.
        let calls = if image.settings.budget().is_some() { calls::count(records) } else { records.len() as u64 / 3 };
        let call_ticks = 2 * budget.clock_ticks.get();
        budget.review(image, calls, calls * call_ticks, records.len() as u64);
        let (is_out_of_time, is_out_of_bytes) = budget.shortage();
        if !is_out_of_time && !is_out_of_bytes {
            return;
        }
        let calls = calls::count(records);
        self.measure(records);
        let hot_calls = (calls / (2 * self.usage.entries().count().max(1) as u64)).max(2);
        let mut changed_any = false;
        for name in names::all() {
            let Some(usage) = self.usage.get(name.fact.id.into()).filter(|it| it.calls >= hot_calls) else { continue };
            if is_out_of_time && is_short(image, usage.self_ticks / usage.calls, call_ticks) {
                changed_any |= !name.is_throttled.swap(true, Relaxed);
            }
            // A throttled name too, since the calls that fibers have open are recorded each time that they go on.
            if is_out_of_bytes {
                changed_any |= !name.is_summed.swap(true, Relaxed);
            }
        }
        if changed_any {
            state::invalidate_caches();
        }
    }

    /// Charges for a summed call. Each name's turn to be reviewed comes as often as it is hot.
    pub fn charge_summed(&mut self, image: &Image, name: &Name, mean_ticks: u64) {
        self.summed_calls += 1;
        let Some(budget) = self.thread.filter(|_| self.summed_calls.is_multiple_of(SUMMED_CALLS_A_REVIEW)) else {
            return;
        };
        let call_ticks = SUMMED_CALL_READINGS * budget.clock_ticks.get();
        budget.review(image, 0, SUMMED_CALLS_A_REVIEW * call_ticks, 0);
        let (is_out_of_time, _) = budget.shortage();
        if is_out_of_time && is_short(image, mean_ticks, call_ticks) && !name.is_throttled.swap(true, Relaxed) {
            state::invalidate_caches();
        }
    }

    fn measure(&mut self, records: &[u8]) {
        let Self { usage, open, .. } = self;
        usage.clear();
        let mut add = |id: u32, calls: u64, ticks: u64| {
            let old = usage.get(id.into()).copied().unwrap_or_default();
            usage.insert(id.into(), NameUsage { calls: old.calls + calls, self_ticks: old.self_ticks + ticks });
        };
        let (mut previous_tick, mut line) = (0, None);
        let _ = calls::decode(0, records, |tick, event| {
            let ticks = tick - core::mem::replace(&mut previous_tick, tick);
            for id in [open.last().copied(), line.take()].into_iter().flatten() {
                add(id, 0, ticks);
            }
            match event {
                Event::Enter { id } | Event::Resume { id } => {
                    add(id, 1, 0);
                    open.push(id);
                }
                Event::Line { id } => {
                    add(id, 1, 0);
                    line = Some(id);
                }
                Event::Close { newer } => open.remove(open.len().wrapping_sub(newer + 1)),
                Event::Stack { listed, .. } => {
                    open.truncate(0);
                    listed.for_each(|id| _ = open.push(id));
                }
                Event::Transfer(_) => {}
            }
        });
    }
}
