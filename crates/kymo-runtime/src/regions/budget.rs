//! Chooses the names to *throttle*, that is, only to count, when recording takes too much time or room. It decides each
//! time that a chunk is full, from the records in that chunk.

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::calls::{self, Event};
use kymo_format::settings::Settings;

use crate::os::list::List;
use crate::os::map::Map;
use crate::recorder::{Image, names, state};

/// What recording one call adds: two readings of the clock, and a little more.
const CALL_NS: u64 = 35;
/// This much overhead is always allowed, so that a short run is recorded whole.
const GRACE_NS: u64 = 4_000_000;

#[derive(Clone, Copy, Default)]
struct NameUsage {
    calls: u64,
    self_ticks: u64,
}

#[derive(zerocopy::FromZeros)]
pub struct RegionBudget {
    start_us: u64,
    start_tick: u64,
    calls: u64,
    /// Scratch space for one review.
    usage: Map<NameUsage>,
    open: List<u32>,
}

impl RegionBudget {
    pub fn start(&mut self, image: &Image) {
        (self.start_us, self.start_tick, self.calls) = (image.clock.microseconds(), image.now(), 0);
    }

    /// Throttles the names that were hot and short in a chunk, if the thread is over its budget.
    pub fn review(&mut self, image: &Image, records: &[u8]) {
        let Settings { budget_ppm, max_size, .. } = image.settings;
        // Near the size limit, hot names are throttled first, so that the rare ones keep their times to the end.
        let is_nearly_full = image.stream.bytes() >= max_size - max_size / 8;
        if budget_ppm == Settings::NO_BUDGET && !is_nearly_full {
            return;
        }
        let calls = calls::count(records);
        self.calls += calls;
        let (elapsed_us, budget_ppm) =
            (image.clock.microseconds().saturating_sub(self.start_us), u64::from(budget_ppm));
        if !is_nearly_full && self.calls * CALL_NS <= GRACE_NS + elapsed_us.saturating_mul(budget_ppm) / 1000 {
            return;
        }
        // A call is short if a thread that made only such calls would be over the budget.
        let ticks_per_us = image.now().saturating_sub(self.start_tick) / elapsed_us.max(1);
        let short_ticks = (CALL_NS * 1000 * ticks_per_us.max(1)).checked_div(budget_ppm).unwrap_or(u64::MAX);
        self.measure(records);
        let hot_calls = (calls / (2 * self.usage.entries().count().max(1) as u64)).max(2);
        let is_hot_and_short =
            |it: &NameUsage| it.calls >= hot_calls && (is_nearly_full || it.self_ticks / it.calls < short_ticks);
        let mut throttled_any = false;
        for name in
            names::all().filter(|name| self.usage.get(name.fact.id.into()).is_some_and(|it| is_hot_and_short(it)))
        {
            throttled_any |= !name.is_throttled.swap(true, Relaxed);
        }
        if throttled_any {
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
                Event::Enter { id } => {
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
