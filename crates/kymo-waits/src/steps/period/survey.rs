//! The first reading: how often each symbol occurs, and over what time.

use std::ops::Range;

use kymo_job::{Time, paused_ns};

use super::LEAST_STEPS;
use crate::steps::sequence::{Counter, Counting, Event, Extent, Role, Sequence, Symbol};

/// A candidate recurs over this share of the run, and this share of what the widest does.
const LEAST_COVER_OF_RUN: f64 = 0.1;
const LEAST_COVER_OF_WIDEST: f64 = 1.0 / 3.0;
/// Each pair of candidates is compared. The rarest are kept, since the others lie in inner loops.
const MOST_CANDIDATES: usize = 64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub count: u64,
    /// The occurrences whose number is known.
    pub numbered: u64,
    pub first_start: Time,
    pub last_end: Time,
    /// The sum of its own lengths.
    own_ns: Time,
    longest_gap_ns: Time,
}

impl Tally {
    /// Unless it `follows_on`, others that were only counted may lie between it and the last.
    fn add(&mut self, span: Range<Time>, follows_on: bool, extent: &Extent) {
        if self.count == 0 {
            self.first_start = span.start;
        } else if follows_on && span.start - self.last_end > self.longest_gap_ns {
            let recorded_ns = span.start - self.last_end - paused_ns(&extent.pauses, &(self.last_end..span.start));
            self.longest_gap_ns = self.longest_gap_ns.max(recorded_ns);
        }
        self.last_end = span.end;
    }

    /// The time over which it recurs. Without the longest gap, what only opens and closes the run covers nothing.
    fn cover_ns(&self) -> f64 {
        let gaps = self.count.saturating_sub(2).max(1) as f64;
        (self.last_end - self.first_start - self.longest_gap_ns) as f64 * (gaps + 1.0) / gaps
    }

    /// How much of the time from its first occurrence to its last is inside them.
    pub fn own_share(&self) -> f64 {
        self.own_ns as f64 / (self.last_end - self.first_start).max(1) as f64
    }
}

pub struct Survey {
    /// By symbol.
    pub tallies: Vec<Tally>,
    /// Whether any stretch was only counted.
    pub has_counted: bool,
}

impl Survey {
    pub fn read(sequence: &impl Sequence) -> Self {
        let (symbols, extent) = (sequence.symbols(), sequence.extent());
        let (mut tallies, mut counter) = (vec![Tally::default(); symbols.len()], Counter::new(symbols));
        let mut has_counted = false;
        sequence.read(|event| {
            counter.add(&event);
            match event {
                Event::Seen(seen) => {
                    let tally = &mut tallies[seen.symbol];
                    let is_numbered = counter.exactly(seen.symbol).is_some();
                    tally.add(seen.start..seen.end, is_numbered, extent);
                    tally.count = counter.at_least(seen.symbol);
                    tally.numbered += u64::from(is_numbered);
                    tally.own_ns = tally.own_ns.saturating_add(seen.end - seen.start);
                }
                Event::Counted { span, counts } => {
                    has_counted = true;
                    for &(symbol, _) in counts.iter().filter(|(_, count)| *count > 0) {
                        tallies[symbol].add(span.clone(), false, extent);
                        tallies[symbol].count = counter.at_least(symbol);
                    }
                }
            }
        });
        Self { tallies, has_counted }
    }

    /// Of the symbols that have occurrences with no place in time.
    pub fn least_unplaced_depth(&self, symbols: &[Symbol]) -> Option<u32> {
        let unplaced = symbols.iter().filter(|it| it.counting == Counting::Unplaced && it.role != Role::Visit);
        unplaced.map(|symbol| symbol.depth).min()
    }

    /// The outermost symbols that recur over much of the run, rarest first. Those that occur too seldom to mark steps
    /// are among them, as witnesses.
    pub fn candidates(&self, symbols: &[Symbol], extent: &Extent) -> Vec<usize> {
        let tally = |symbol: &usize| &self.tallies[*symbol];
        let mut all = Vec::from_iter((0..symbols.len()).filter(|symbol| {
            let Symbol { role, counting, .. } = symbols[*symbol];
            role != Role::Incidental && counting != Counting::Unplaced && tally(symbol).count >= LEAST_STEPS - 1
        }));
        let repeated = all.iter().map(tally).filter(|it| it.count >= LEAST_STEPS);
        let Some(widest) = repeated.max_by(|a, b| a.cover_ns().total_cmp(&b.cover_ns())) else { return Vec::new() };
        let run_ns = (extent.span.end - extent.span.start - paused_ns(&extent.pauses, &extent.span)) as f64;
        let least_ns = (widest.cover_ns() * LEAST_COVER_OF_WIDEST).max(run_ns * LEAST_COVER_OF_RUN);
        all.retain(|symbol| {
            let it = tally(symbol);
            it.cover_ns() >= least_ns && it.first_start < widest.last_end && widest.first_start < it.last_end
        });
        let repeated = all.iter().filter(|symbol| tally(symbol).count >= LEAST_STEPS);
        let outermost = repeated.map(|&symbol| symbols[symbol].depth).min();
        all.retain(|&symbol| Some(symbols[symbol].depth) == outermost);
        all.sort_by_key(|symbol| tally(symbol).count);

        let mut kept = Vec::new();
        for alike in all.chunk_by(|a, b| tally(a).count == tally(b).count) {
            let useful = [
                alike.iter().min_by_key(|it| tally(it).first_start),
                alike.iter().rev().max_by_key(|it| tally(it).last_end),
                alike.iter().rev().max_by_key(|it| (tally(it).numbered, tally(it).own_ns)),
            ];
            kept.extend(alike.iter().filter(|symbol| useful.contains(&Some(symbol))));
        }
        kept.truncate(MOST_CANDIDATES);
        kept
    }
}
