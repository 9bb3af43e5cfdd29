//! A log of spans of time in bounded memory: recent entries are exact, and older ones ever coarser.

use kymo_job::Time;

/// The latest entries that stay exact when a round begins, since its first waits ask about them.
const RECENT: usize = 64;

#[derive(Clone, Copy)]
pub struct Entry<T> {
    pub end: Time,
    pub weight_ns: Time,
    pub what: T,
}

pub struct FadingLog<T> {
    /// In the order of time.
    entries: Vec<Entry<T>>,
    room: LogCapacity,
}

/// How many entries a log may hold.
#[derive(Clone, Copy)]
pub struct LogCapacity {
    pub for_the_past: usize,
    /// This many of the latest entries are never merged, since a round's waits ask about that round's time.
    pub for_a_round: usize,
}

impl<T: Copy> FadingLog<T> {
    pub fn new(room: LogCapacity) -> Self {
        Self { entries: Vec::new(), room }
    }

    /// All that has been pushed is now past.
    pub fn begin_round(&mut self) {
        self.thin(RECENT.min(self.room.for_the_past / 2));
    }

    #[inline]
    pub fn push(&mut self, entry: Entry<T>) {
        if self.entries.len() == self.entries.capacity() {
            self.make_room();
        }
        self.entries.push(entry);
    }

    /// The entries that end after `time`, in order.
    #[inline]
    pub fn since(&self, time: Time) -> impl Iterator<Item = &Entry<T>> {
        // Most questions are about the recent past, so the search widens from the end.
        let mut reach = 8;
        while self.entries.len().checked_sub(reach).is_some_and(|at| self.entries[at].end > time) {
            reach *= 4;
        }
        let recent = &self.entries[self.entries.len().saturating_sub(reach)..];
        recent[recent.partition_point(|entry| entry.end <= time)..].iter()
    }

    /// The entries that have ended by `time`, in order.
    pub fn until(&self, time: Time) -> &[Entry<T>] {
        &self.entries[..self.entries.partition_point(|entry| entry.end <= time)]
    }

    #[cold]
    fn make_room(&mut self) {
        self.thin(self.room.for_a_round);
        self.entries.reserve_exact((self.entries.len() / 8).max(16));
    }

    /// Once the past is full, merges neighbours that are short beside all that came after them. One of the two then
    /// stands for both. It is drawn by lot, with odds by its length, so that sums stay right on average.
    fn thin(&mut self, latest: usize) {
        let capacity = self.room.for_the_past;
        if self.entries.len() < capacity + latest {
            return;
        }
        let latest = self.entries.split_off(self.entries.len() - latest);
        let mut coarseness = 16.0 / capacity as f64;
        while self.entries.len() > capacity / 2 {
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
        let mut log = FadingLog::new(LogCapacity { for_the_past: 1024, for_a_round: 128 });
        (1..=1_000_000).for_each(|end| log.push(Entry { end: end * 7, weight_ns: 7, what: end % 10 < 3 }));
        let sum = |wanted: bool| log.since(0).filter(|it| it.what == wanted).map(|it| it.weight_ns).sum::<Time>();
        assert!(log.entries.len() <= 1500);
        assert_eq!(sum(true) + sum(false), 7_000_000);
        assert!((1_500_000..2_700_000).contains(&sum(true)), "{}", sum(true));
        assert!(log.since(7 * 999_980).all(|entry| entry.weight_ns == 7));
    }
}
