//! Sums one thread's spans by region. This is the analysis's hottest loop: it indexes arrays, never hashes, and
//! writes to a region's row only when a call ends.

use std::collections::BTreeMap;

use kymo_format::calls::Transfer;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::catalog::{Meanings, RegionId};
use super::replay::{CallStream, Outcome, Span, Visitor};
use super::stopwatch::{Stopwatch, Windows};

/// Enough work to be worth a task and its arrays.
const RUN_CHUNKS: usize = 16;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub calls: u64,
    pub self_ticks: u64,
    pub total_ticks: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Folded {
    pub regions: BTreeMap<RegionId, Totals>,
    /// Hooks that were recorded in the selected time.
    pub events: u64,
    pub has_flang_events: bool,
    pub outcome: Outcome,
}

pub fn whole(stream: &CallStream, meanings: &Meanings, regions: usize, windows: &Windows) -> Folded {
    let fold_run = |start| {
        let mut fold = Fold {
            meanings,
            stopwatch: windows.stopwatch(),
            rows: vec![Totals::default(); regions],
            open: Vec::new(),
            charged: 0,
            calls: 0,
            flang_events: None,
        };
        let outcome = stream.replay_run(start..start + RUN_CHUNKS, &mut fold);
        fold.finish(outcome)
    };
    (0..stream.chunk_count()).into_par_iter().step_by(RUN_CHUNKS).map(fold_run).reduce(Folded::default, Folded::merge)
}

impl Folded {
    fn merge(mut self, other: Self) -> Self {
        for (region, more) in other.regions {
            let totals = self.regions.entry(region).or_default();
            totals.calls += more.calls;
            totals.self_ticks = totals.self_ticks.saturating_add(more.self_ticks);
            totals.total_ticks = totals.total_ticks.saturating_add(more.total_ticks);
        }
        self.events += other.events;
        self.has_flang_events |= other.has_flang_events;
        self.outcome.left_open.extend(other.outcome.left_open);
        self.outcome.unreadable_chunks += other.outcome.unreadable_chunks;
        self.outcome.refusal = self.outcome.refusal.or(other.outcome.refusal);
        self
    }
}

#[derive(Clone, Copy)]
struct Open {
    timed: RegionId,
    /// Whose call this is, if it is one and began in the selected time.
    called: RegionId,
    /// The region's total at the call's begin, less the time then. Its end overwrites what recursion added meanwhile.
    total_base: u64,
    /// At the call's begin: the time that was not yet any region's self time.
    uncharged: u64,
}

struct Fold<'a> {
    meanings: &'a Meanings,
    stopwatch: Stopwatch<'a>,
    /// By region. The row of [`RegionId::NONE`] takes what belongs to no other.
    rows: Vec<Totals>,
    open: Vec<Open>,
    /// All the self time given so far.
    charged: u64,
    calls: u64,
    /// Flang's events in the selected time. `None` if there are none at any time.
    flang_events: Option<u64>,
}

impl Fold<'_> {
    #[inline(always)]
    fn push(&mut self, now: u64, timed: RegionId, called: RegionId) {
        let total_base = self.rows[timed.index()].total_ticks.wrapping_sub(now);
        self.open.push(Open { timed, called, total_base, uncharged: now - self.charged });
    }

    #[inline(always)]
    fn pop(&mut self, now: u64) {
        let Some(Open { timed, called, total_base, uncharged }) = self.open.pop() else { return };
        let own = if timed == RegionId::NONE { 0 } else { now - self.charged - uncharged };
        self.charged += own;
        let row = &mut self.rows[timed.index()];
        row.self_ticks += own;
        row.total_ticks = total_base.wrapping_add(now);
        self.rows[called.index()].calls += 1;
    }

    /// Ends the newer calls too and begins them again, so that all that is summed nests.
    #[cold]
    fn remove(&mut self, now: u64, depth: usize) {
        let newer: Vec<RegionId> = self.open[depth + 1..].iter().map(|open| open.timed).collect();
        (0..=newer.len()).for_each(|_| self.pop(now));
        newer.into_iter().for_each(|timed| self.push(now, timed, RegionId::NONE));
    }

    fn note_flang_event(&mut self, tick: u64) {
        *self.flang_events.get_or_insert(0) += self.stopwatch.count(tick);
    }

    fn finish(self, outcome: Outcome) -> Folded {
        let regions = (0..).map(RegionId).zip(self.rows);
        Folded {
            regions: regions.filter(|&(id, totals)| id != RegionId::NONE && totals != Totals::default()).collect(),
            events: 2 * self.calls + self.flang_events.unwrap_or(0),
            has_flang_events: self.flang_events.is_some(),
            outcome,
        }
    }
}

impl Visitor for Fold<'_> {
    #[inline(always)]
    fn begin(&mut self, tick: u64, id: u32, is_call: bool) {
        let (now, meaning) = (self.stopwatch.read(tick), self.meanings.get(id));
        let count = self.stopwatch.count(tick) & u64::from(is_call);
        self.calls += count;
        self.push(now, meaning.timed, if count == 0 { RegionId::NONE } else { meaning.called });
    }

    #[inline(always)]
    fn end(&mut self, span: Span) {
        let now = self.stopwatch.read(span.end);
        if span.depth + 1 == self.open.len() { self.pop(now) } else { self.remove(now, span.depth) }
    }

    fn line(&mut self, tick: u64, _: u32) {
        self.note_flang_event(tick);
    }

    fn transfer(&mut self, tick: u64, _: Transfer) {
        self.note_flang_event(tick);
    }
}
