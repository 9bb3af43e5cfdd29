//! Chooses, among loops within loops, the one that a user calls the time steps.
//!
//! It starts from the most frequent candidate, and moves out to each rarer one that *encloses* it. What is rarer and
//! does not enclose is something that only some steps do, such as output. The number of inner turns between the rarer
//! one's tells which it is:
//!
//! | Inner turns | The rarer candidate is |
//! |---|---|
//! | Always 2, 3 or the like, in whole groups | The step, which has stages |
//! | Always 10, 20 or another round number | Done every so often |
//! | Varying, and seldom few | The step, which has a solver |
//! | As if by chance | Done when needed |

use kymo_job::Time;

use super::LEAST_STEPS;
use super::candidate::{Candidate, Grouping, is_burst, is_round, mostly, quantile};
use crate::steps::sequence::Role;

/// The share of the intervals that have a period's own number of turns. Others may only have fewer.
const LEAST_PERIODIC: f64 = 0.75;
/// With fewer intervals, chance too may give none that is short.
const ENOUGH_INTERVALS: usize = 20;
/// Of a solver's counts, at most this share are 1 or under a third of the median. By chance, a fifth or more are.
const MOST_FEW: f64 = 0.1;
/// Otherwise their mean is at least this, and 49 in 50 are within this factor of it. By chance, it is 3 or more.
const LEAST_MEAN_TURNS: f64 = 1.9;
const MOST_SPREAD_ABOVE: f64 = 2.2;
/// Between the quartiles of intervals that chance ends, there is a factor of 4.8.
const LEAST_SPREAD_BY_CHANCE: f64 = 2.5;
const MOST_STAGES: u64 = 4;

/// The candidates that come once a step.
pub struct Markers<'a> {
    /// The first in each step, and the last.
    pub first: Marker<'a>,
    pub last: Marker<'a>,
    /// The one with most occurrences whose number is known. A burst's length may vary unseen, so those come last.
    pub best_numbered: Marker<'a>,
    pub most_time: &'a Candidate,
}

#[derive(Clone, Copy)]
pub struct Marker<'a> {
    pub candidate: &'a Candidate,
    /// Which of its occurrences make a step.
    pub grouping: Grouping,
}

pub fn markers(candidates: &[Candidate]) -> Option<Markers<'_>> {
    let mut even = Vec::from_iter(candidates.iter().filter(|it| it.turns() >= LEAST_STEPS && it.is_even()));
    even.sort_by_key(|candidate| std::cmp::Reverse(candidate.turns()));
    let (mut step, mut has_inner_loop) = (*even.first()?, false);
    for &rarer in &even {
        if rarer.turns() < step.turns() && encloses(rarer, step, candidates) {
            has_inner_loop |= rarer.turns() <= step.turns() / 2;
            step = rarer;
        }
    }
    if !has_inner_loop && is_by_chance(step) {
        return None;
    }
    let stages = stages(step, candidates, &even);
    even.retain(|&other| other.symbol == step.symbol || other.turns() == step.turns() && takes_turns(step, other));
    let marker = |candidate| {
        let &Candidate { grouping: Grouping { length, skipped }, .. } = candidate;
        Marker { candidate, grouping: Grouping { length: length * stages, skipped } }
    };
    // Of equals, a site says more than the function that it is in.
    even.sort_by_key(|candidate| candidate.role != Role::Visit);
    let all = || even.iter().copied();
    Some(Markers {
        first: marker(all().rev().min_by_key(|it| it.tally.first_start)?),
        last: marker(all().max_by_key(|it| it.tally.last_end)?),
        best_numbered: marker(all().max_by_key(|it| (it.grouping.length == 1, it.tally.numbered, it.tally.last_end))?),
        most_time: all().max_by(|a, b| a.tally.own_share().total_cmp(&b.tally.own_share()))?,
    })
}

/// How many turns `inner` had in each watched interval of `outer`.
fn inner_turns(outer: &Candidate, inner: &Candidate) -> Vec<u64> {
    outer.intervals().filter_map(|interval| interval.turns_of(inner)).collect()
}

fn takes_turns(one: &Candidate, other: &Candidate) -> bool {
    mostly(inner_turns(one, other).into_iter().map(|turns| turns == 1))
}

/// After how many turns of `inner` `outer` always comes. It may also come sooner, as output does at the last step.
fn period(outer: &Candidate, inner: &Candidate) -> Option<u64> {
    let turns = inner_turns(outer, inner);
    let period = quantile(turns.iter().copied(), 0.5);
    let between = turns.get(1..turns.len().saturating_sub(1)).filter(|it| it.len() >= 2).unwrap_or(&turns);
    let is_kept = between.iter().filter(|&&it| it == period).count() as f64 >= between.len() as f64 * LEAST_PERIODIC;
    // Setting up another run of the loop may take one more turn. The totals also cover what was not watched.
    let is_exceeded = turns.iter().any(|&it| it > period.saturating_add(u64::from(is_round(period))))
        || outer.tally.numbered > 2 * turns.len() as u64 * outer.grouping.length
            && inner.turns() > period.saturating_mul(outer.turns().saturating_add(2));
    (turns.len() >= 2 && period > 0 && is_kept && !is_exceeded).then_some(period)
}

fn has_round_period(outer: &Candidate, inner: &Candidate) -> bool {
    let is_exact = |period: u64| inner_turns(outer, inner).iter().all(|&turns| turns <= period);
    period(outer, inner).is_some_and(|period| is_round(period) && is_exact(period))
}

fn encloses(outer: &Candidate, inner: &Candidate, all: &[Candidate]) -> bool {
    let turns = inner_turns(outer, inner);
    if turns.len() < 2 {
        // Its intervals were only counted, so the totals must tell.
        let mut round_periods = (0..12).flat_map(|power| [5, 10, 20, 25, 40].map(|digits| digits * 10_u64.pow(power)));
        let fits = |period: u64| inner.turns().abs_diff(period.saturating_mul(outer.turns())) <= period;
        return inner.turns() / outer.turns() >= 2 && !round_periods.any(fits);
    }
    match period(outer, inner) {
        Some(1) => !has_steps_without(inner, outer),
        Some(period) => has_stages(outer, inner, period, all),
        None if quantile(turns.iter().copied(), 0.5) == 1 => has_extra_calls(inner, outer),
        None => {
            // Whatever comes every hundredth turn counts in steps.
            let counts_inner = |other| has_round_period(other, inner) && !has_round_period(other, outer);
            is_solver(&turns, outer.turns_outside(inner)) && !all.iter().any(counts_inner)
        }
    }
}

/// For two that take turns: whether the surplus of `frequent` is real steps, and not calls of the set-up or tear-down.
fn has_steps_without(frequent: &Candidate, rare: &Candidate) -> bool {
    let surplus = frequent.turns() - rare.turns();
    let length = |it: &Candidate| (it.tally.last_end - it.tally.first_start) as f64;
    let typical_ns = quantile(frequent.intervals().map(|interval| interval.length()), 0.5) as f64;
    surplus > 1 && (0.5..2.0).contains(&((length(frequent) - length(rare)) / surplus as f64 / typical_ns))
}

/// For two that mostly take turns: whether `frequent` is called again in some steps, as a wrapper that output uses too.
/// Otherwise some steps skip `rare`.
fn has_extra_calls(frequent: &Candidate, rare: &Candidate) -> bool {
    let typical = quantile(frequent.intervals().map(|interval| interval.work()), 0.5);
    let brief = frequent.intervals().filter(|interval| interval.work() < typical / 3).count();
    let without_rare = frequent.intervals().filter(|interval| interval.turns_of(rare) == Some(0)).count();
    without_rare > 0 && 2 * brief >= without_rare
}

/// Whether each turn of `outer` is a step with `period` turns of `inner`.
fn has_stages(outer: &Candidate, inner: &Candidate, period: u64, all: &[Candidate]) -> bool {
    if inner.turns() < period.saturating_mul(outer.turns()) {
        return false;
    }
    let work = |it: &Candidate| quantile(it.intervals().map(|interval| interval.work()), 0.5) as f64;
    if period == 2 || is_burst(period, work(inner) * (period - 1) as f64, work(outer)) {
        return true;
    }
    let outside = |it: &Candidate| it.turns_outside(inner);
    if !is_round(period) {
        // What is done every so often comes within a period of each end, and seldom at a period's very end.
        return outside(outer).into_iter().flatten().any(|turns| turns % period == 0 || turns > period + 1);
    }
    if outside(outer).into_iter().all(|turns| turns > Some(period + 1)) {
        return true;
    }
    // What is done every so often comes at one end of its period. A step's body may have parts at both.
    let alike = || all.iter().filter(|it| it.turns() == outer.turns()).map(outside);
    inner.turns() == period * outer.turns()
        && alike().any(|[before, _]| before == Some(0))
        && alike().any(|[_, after]| after == Some(0))
}

/// Whether `turns` are the iteration counts of an inner loop. `outside` are those before the first and after the last.
fn is_solver(turns: &[u64], outside: [Option<u64>; 2]) -> bool {
    let median = quantile(turns.iter().copied(), 0.5);
    let mean = turns.iter().map(|&it| it as f64).sum::<f64>() / turns.len() as f64;
    let few = turns.iter().filter(|&&it| it <= (median / 3).max(1)).count() as f64;
    let is_at_edge = outside.into_iter().flatten().any(|turns| turns <= median / 10);
    let has_no_tail =
        mean >= LEAST_MEAN_TURNS && quantile(turns.iter().copied(), 0.98) as f64 <= mean * MOST_SPREAD_ABOVE;
    few <= turns.len() as f64 * MOST_FEW && (is_at_edge || turns.len() >= ENOUGH_INTERVALS) || is_at_edge && has_no_tail
}

/// Whether its intervals differ in both length and contents as they would if the symbols came in no order.
fn is_by_chance(candidate: &Candidate) -> bool {
    let is_spread = |values: Vec<Time>| {
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| quantile(values.iter().copied(), share));
        low < median && high as f64 >= low as f64 * LEAST_SPREAD_BY_CHANCE
    };
    is_spread(candidate.intervals().map(|it| it.length()).collect())
        && is_spread(candidate.intervals().map(|it| it.events() as Time).collect())
}

/// How many turns of `step` make a step, where nothing comes just once in it: some other candidate then keeps to a
/// part of the turns.
fn stages(step: &Candidate, all: &[Candidate], even: &[&Candidate]) -> u64 {
    // The others have been found not to enclose it.
    let is_unjudged = |it: &&Candidate| it.turns() >= step.turns() || even.iter().all(|even| even.symbol != it.symbol);
    let keeps_to_stages = |other: &Candidate, stages: u64| {
        let seen = Vec::from_iter(step.intervals().filter_map(|it| Some((it.turn % stages, it.turns_of(other)? > 0))));
        let is = |stage, is_present| mostly(seen.iter().filter(|it| it.0 == stage).map(|it| it.1 == is_present));
        (0..stages).any(|stage| is(stage, true))
            && (0..stages).any(|stage| is(stage, false))
            && (0..stages).all(|stage| is(stage, true) || is(stage, false))
    };
    let is_whole = |stages: &u64| step.turns().is_multiple_of(*stages) && step.turns() / stages >= LEAST_STEPS;
    let is_shown = |stages: &u64| all.iter().filter(is_unjudged).any(|other| keeps_to_stages(other, *stages));
    (2..=MOST_STAGES).filter(is_whole).find(is_shown).unwrap_or(1)
}
