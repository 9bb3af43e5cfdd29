//! Sums one thread's spans by region. This is the analysis's hottest loop: it indexes arrays, and never hashes.

use std::collections::BTreeMap;

use kymo_format::calls::Transfer;
use rayon::prelude::*;

use super::catalog::{Meanings, RegionId};
use super::replay::{Lane, Outcome, Span, Visitor};
use super::stopwatch::{Stopwatch, Windows};

/// Enough work to be worth a task and its arrays.
const RUN_CHUNKS: usize = 16;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub calls: u64,
    pub self_ticks: u64,
    pub total_ticks: u64,
}

#[derive(Default)]
pub struct Folded {
    pub regions: BTreeMap<RegionId, Totals>,
    /// Hooks that were recorded in the selected time.
    pub events: u64,
    pub has_flang_events: bool,
    pub outcome: Outcome,
}

pub fn lane(lane: &Lane, meanings: &Meanings, regions: usize, windows: &Windows) -> Folded {
    let fold_run = |start| {
        let mut fold = Fold {
            meanings,
            stopwatch: windows.stopwatch(),
            rows: vec![Row::default(); regions],
            open: Vec::new(),
            owner: RegionId::NONE,
            charged_until: 0,
            flang_events: None,
        };
        let outcome = lane.replay_run(start..start + RUN_CHUNKS, &mut fold);
        fold.finish(outcome)
    };
    (0..lane.chunk_count()).into_par_iter().step_by(RUN_CHUNKS).map(fold_run).reduce(Folded::default, Folded::merge)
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
        self
    }
}

#[derive(Clone, Copy, Default)]
struct Row {
    totals: Totals,
    open_calls: u64,
    /// When the oldest of them began: the others are recursion.
    open_since: u64,
}

#[derive(Clone, Copy)]
struct Open {
    timed: RegionId,
    /// The owner when this call is no longer the newest.
    outer_owner: RegionId,
}

struct Fold<'a> {
    meanings: &'a Meanings,
    stopwatch: Stopwatch<'a>,
    /// By region. The row of [`RegionId::NONE`] takes what belongs to no other, which saves branches.
    rows: Vec<Row>,
    open: Vec<Open>,
    /// The newest open region that is timed.
    owner: RegionId,
    charged_until: u64,
    /// Those in the selected time, if there are any at all.
    flang_events: Option<u64>,
}

impl Fold<'_> {
    /// Gives the owner its self time, and returns the stopwatch's reading.
    #[inline(always)]
    fn charge(&mut self, tick: u64) -> u64 {
        let now = self.stopwatch.read(tick);
        self.rows[self.owner.index()].totals.self_ticks += now - self.charged_until;
        self.charged_until = now;
        now
    }

    #[inline(always)]
    fn push(&mut self, timed: RegionId) {
        self.open.push(Open { timed, outer_owner: self.owner });
        self.owner = if timed == RegionId::NONE { self.owner } else { timed };
    }

    #[inline(always)]
    fn pop(&mut self) -> RegionId {
        let Some(open) = self.open.pop() else { return RegionId::NONE };
        self.owner = open.outer_owner;
        open.timed
    }

    #[cold]
    fn remove(&mut self, depth: usize) -> RegionId {
        let newer = self.open.split_off(depth + 1);
        let removed = self.pop();
        newer.into_iter().for_each(|open| self.push(open.timed));
        removed
    }

    fn note_flang_event(&mut self, tick: u64) {
        *self.flang_events.get_or_insert(0) += self.stopwatch.count(tick);
    }

    fn finish(self, outcome: Outcome) -> Folded {
        let calls: u64 = self.rows.iter().map(|row| row.totals.calls).sum();
        let regions = (0..).map(RegionId).zip(self.rows.iter().map(|row| row.totals));
        Folded {
            regions: regions.filter(|&(id, totals)| id != RegionId::NONE && totals != Totals::default()).collect(),
            events: 2 * calls + self.flang_events.unwrap_or(0),
            has_flang_events: self.flang_events.is_some(),
            outcome,
        }
    }
}

impl Visitor for Fold<'_> {
    #[inline(always)]
    fn begin(&mut self, tick: u64, id: u32, is_call: bool) {
        let (now, meaning) = (self.charge(tick), self.meanings.get(id));
        self.rows[meaning.called.index()].totals.calls += self.stopwatch.count(tick) & u64::from(is_call);
        let row = &mut self.rows[meaning.timed.index()];
        if row.open_calls == 0 {
            row.open_since = now;
        }
        row.open_calls += 1;
        self.push(meaning.timed);
    }

    #[inline(always)]
    fn end(&mut self, span: Span) {
        let now = self.charge(span.end);
        let timed = if span.depth + 1 == self.open.len() { self.pop() } else { self.remove(span.depth) };
        let row = &mut self.rows[timed.index()];
        row.open_calls -= 1;
        if row.open_calls == 0 {
            row.totals.total_ticks += now - row.open_since;
        }
    }

    fn line(&mut self, tick: u64, _: u32) {
        self.note_flang_event(tick);
    }

    fn transfer(&mut self, tick: u64, _: Transfer) {
        self.note_flang_event(tick);
    }
}
