//! What a thread did, in bounded memory: recent times are exact, and older ones ever coarser.

use std::ops::Range;

use super::matching::BATCH;
use super::time::Time;

/// These stay as they are, since a lane may be a batch of calls ahead of the wait that asks about it.
const LATEST: usize = 4 * BATCH;

#[derive(Clone, Copy)]
pub struct Entry<T> {
    pub end: Time,
    pub weight_ns: Time,
    pub what: T,
}

pub struct History<T> {
    /// In the order of time.
    entries: Vec<Entry<T>>,
    capacity: usize,
}

impl<T: Copy> History<T> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: Vec::new(), capacity }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry<T>) {
        if self.entries.len() >= self.capacity + LATEST {
            self.thin();
        }
        self.entries.push(entry);
    }

    /// Those that end after `time`, latest first.
    #[inline]
    pub fn since(&self, time: Time) -> impl Iterator<Item = &Entry<T>> {
        self.entries.iter().rev().take_while(move |entry| entry.end > time)
    }

    /// Those that end within `span`.
    pub fn within(&self, span: &Range<Time>) -> impl Iterator<Item = &Entry<T>> {
        self.since(span.start).skip_while(|entry| entry.end > span.end)
    }

    /// Merges neighbours that are light beside all that came after them. One of the two stands for both, chosen by
    /// weight, so that sums stay right on average.
    #[cold]
    fn thin(&mut self) {
        let latest = self.entries.split_off(self.capacity);
        let mut coarseness = 16.0 / self.capacity as f64;
        while self.entries.len() > self.capacity / 2 {
            // The first entry is never `next`, and comes after nothing.
            let mut later_ns: f64 = self.entries.iter().skip(1).map(|entry| entry.weight_ns as f64).sum();
            self.entries.dedup_by(|next, kept| {
                later_ns -= next.weight_ns as f64;
                let weight_ns = kept.weight_ns.saturating_add(next.weight_ns);
                let is_light = weight_ns as f64 <= later_ns.max(1.0) * coarseness;
                if is_light {
                    let lot = (kymo_format::scatter(next.end as u64) >> 11) as f64 / (1u64 << 53) as f64;
                    let what = if lot * (weight_ns as f64) < kept.weight_ns as f64 { kept.what } else { next.what };
                    *kept = Entry { end: next.end, weight_ns, what };
                }
                is_light
            });
            coarseness *= 2.0;
        }
        self.entries.extend(latest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_stays_small_and_keeps_its_proportions() {
        let mut history = History::new(1024);
        (1..=1_000_000).for_each(|end| history.push(Entry { end: end * 7, weight_ns: 7, what: end % 10 < 3 }));
        let sum = |wanted: bool| history.since(0).filter(|it| it.what == wanted).map(|it| it.weight_ns).sum::<Time>();
        assert!(history.entries.len() <= 1024 + LATEST);
        assert_eq!(sum(true) + sum(false), 7_000_000);
        assert!((1_500_000..2_700_000).contains(&sum(true)), "{}", sum(true));
        assert!(history.since(7 * 999_980).all(|entry| entry.weight_ns == 7));
    }
}
