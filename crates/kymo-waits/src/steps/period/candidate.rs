//! The second reading: what lies between the occurrences of each candidate.
//!
//! A site is often called several times in a row, as for each neighbour in a halo exchange. Such a *burst* is one
//! *turn* of the candidate. Turns are told by counting, once the timing has shown how many calls each has, so a delay
//! within one burst shifts nothing.

use kymo_job::Time;

use super::LEAST_STEPS;
use super::survey::{Survey, Tally};
use crate::steps::sequence::{Counter, Event, Role, Sequence};

/// A candidate is watched in this many blocks of consecutive occurrences, spread over the run.
const BLOCKS: u64 = 4;
const BLOCK_LENGTH: u64 = 128;
/// A cell has 26 neighbours in three dimensions.
const LONGEST_BURST: u64 = 32;
const MOST_MERGED_PLACES: u64 = 8;
/// This share of the turns must have a pattern for it to be the program's, and not chance.
const LEAST_AGREEMENT: f64 = 0.85;
/// Calls are in one burst if the work between them is this share of their turn's. Where each piece of that work is too
/// brief to be more than packing, the share may be larger.
const BURST_SHARE: f64 = 0.02;
const BURST_SHARE_IF_BRIEF: f64 = 0.15;
const BRIEF_NS: f64 = 250e3;
/// The longest part of a turn of merged places exceeds each other part by this factor.
const LEAST_CONTRAST: f64 = 1.25;
/// Turns are uneven if this share of them differ from the next by this factor.
const MOST_ALTERNATING: f64 = 0.4;
const ALTERNATION: Time = 10;

/// The state of the sequence at one occurrence.
struct Snapshot {
    /// From 0, among the candidate's occurrences.
    number: u64,
    time: Time,
    work: Time,
    pauses: usize,
    /// How many calls or spans have been recorded so far.
    events: u64,
    /// How often each candidate has occurred, if that is known.
    counts: Vec<Option<u64>>,
}

/// From one turn of a candidate to the next.
pub struct Interval<'a> {
    /// From 0.
    pub turn: u64,
    from: &'a Snapshot,
    to: &'a Snapshot,
}

impl Interval<'_> {
    pub fn length(&self) -> Time {
        self.to.time - self.from.time
    }

    pub fn work(&self) -> Time {
        (self.to.work - self.from.work).max(0)
    }

    pub fn events(&self) -> u64 {
        self.to.events - self.from.events
    }

    pub fn turns_of(&self, other: &Candidate) -> Option<u64> {
        Some(other.in_turns(self.to.counts[other.index]? - self.from.counts[other.index]?))
    }
}

/// Which occurrences make a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grouping {
    pub length: u64,
    /// How many come before the first whole turn.
    pub skipped: u64,
}

pub struct Candidate {
    pub symbol: usize,
    pub role: Role,
    pub tally: Tally,
    pub grouping: Grouping,
    /// Among the candidates.
    index: usize,
    snapshots: Vec<Snapshot>,
}

pub fn read(sequence: &impl Sequence, survey: &Survey) -> Vec<Candidate> {
    let (symbols, extent) = (sequence.symbols(), sequence.extent());
    let chosen = survey.candidates(symbols, extent);
    let (mut candidates, mut indices) = (Vec::new(), vec![None; symbols.len()]);
    for (index, &symbol) in chosen.iter().enumerate() {
        let (role, tally) = (symbols[symbol].role, survey.tallies[symbol]);
        candidates.push(Candidate { symbol, role, tally, grouping: Grouping::SINGLE, index, snapshots: Vec::new() });
        indices[symbol] = Some(index);
    }
    if candidates.is_empty() {
        return candidates;
    }
    let spacing = |it: &Candidate| it.tally.numbered.div_ceil(BLOCKS * BLOCK_LENGTH).max(1) * BLOCK_LENGTH;
    let spacings = Vec::from_iter(candidates.iter().map(spacing));
    let (mut counter, mut numbered, mut events) = (Counter::new(symbols), vec![0; chosen.len()], 0);
    sequence.read(|event| {
        if let Event::Seen(seen) = event {
            events += u64::from(symbols[seen.symbol].role != Role::Visit);
            if let Some(index) = indices[seen.symbol]
                && let Some(number) = counter.exactly(seen.symbol)
            {
                let (candidate, place) = (&mut candidates[index], numbered[index]);
                numbered[index] += 1;
                if place % spacings[index] < BLOCK_LENGTH || place + 1 == candidate.tally.numbered {
                    let counts = chosen.iter().map(|&other| counter.exactly(other)).collect();
                    let (time, work, pauses) = (seen.start, seen.work, extent.pauses_before(seen.start));
                    candidate.snapshots.push(Snapshot { number, time, work, pauses, events, counts });
                }
            }
        }
        counter.add(&event);
    });
    for candidate in &mut candidates {
        candidate.grouping = candidate.find_grouping().unwrap_or(Grouping::SINGLE);
    }
    candidates
}

impl Grouping {
    const SINGLE: Self = Self { length: 1, skipped: 0 };

    /// The turn of an occurrence, and its place in that, both from 0.
    #[inline]
    pub fn locate(self, number: u64) -> Option<(u64, u64)> {
        number.checked_sub(self.skipped).map(|since| (since / self.length, since % self.length))
    }

    pub fn turns(self, count: u64) -> u64 {
        count.saturating_sub(self.skipped) / self.length
    }
}

/// People choose such periods for what is done every so often. Stages and neighbours seldom come in such numbers.
pub fn is_round(period: u64) -> bool {
    period.is_multiple_of(5)
}

/// Whether `calls` calls with `between_ns` of work between them are one burst, in a turn that has `all_ns` of work.
pub fn is_burst(calls: u64, between_ns: f64, all_ns: f64) -> bool {
    let is_brief = between_ns <= BRIEF_NS * (calls - 1) as f64 && !is_round(calls);
    between_ns < all_ns * if is_brief { BURST_SHARE_IF_BRIEF } else { BURST_SHARE }
}

/// The value that `share` of `values` do not exceed, or 0.
pub fn quantile<T: Ord + Copy + Default>(values: impl IntoIterator<Item = T>, share: f64) -> T {
    let mut values = Vec::from_iter(values);
    let place = (values.len().saturating_sub(1) as f64 * share).round() as usize;
    if values.is_empty() { T::default() } else { *values.select_nth_unstable(place).1 }
}

pub fn mostly(answers: impl IntoIterator<Item = bool>) -> bool {
    let (yes, all) = answers.into_iter().fold((0, 0), |(yes, all), answer| (yes + u64::from(answer), all + 1));
    all >= LEAST_STEPS - 1 && yes as f64 >= all as f64 * LEAST_AGREEMENT
}

impl Candidate {
    pub fn turns(&self) -> u64 {
        self.grouping.turns(self.tally.count)
    }

    fn in_turns(&self, occurrences: u64) -> u64 {
        occurrences.saturating_add(self.grouping.length / 2) / self.grouping.length
    }

    /// The snapshots of each watched turn, and the first of the next.
    fn watched(&self, grouping: Grouping) -> impl Iterator<Item = (u64, &[Snapshot])> {
        self.snapshots.windows(grouping.length as usize + 1).filter_map(move |all| {
            let (first, last) = (all.first()?, all.last()?);
            let (turn, place) = grouping.locate(first.number)?;
            (place == 0 && last.number - first.number == grouping.length && last.pauses == first.pauses)
                .then_some((turn, all))
        })
    }

    pub fn intervals(&self) -> impl Iterator<Item = Interval<'_>> {
        self.watched(self.grouping).map(|(turn, all)| Interval { turn, from: &all[0], to: &all[all.len() - 1] })
    }

    /// How many turns `other` had before this one's first occurrence, and after its last.
    pub fn turns_outside(&self, other: &Self) -> [Option<u64>; 2] {
        let count_at = |snapshot: Option<&Snapshot>, number: u64| {
            snapshot.filter(|snapshot| snapshot.number == number)?.counts[other.index]
        };
        let after = count_at(self.snapshots.last(), self.tally.count - 1);
        [count_at(self.snapshots.first(), 0), after.map(|so_far| other.tally.count.saturating_sub(so_far))]
            .map(|count| Some(other.in_turns(count?)))
    }

    fn find_grouping(&self) -> Option<Grouping> {
        let gaps =
            Vec::from_iter(self.watched(Grouping::SINGLE).map(|(_, it)| (it[1].number, it[1].work - it[0].work)));
        (2..=LONGEST_BURST.min(self.tally.count / LEAST_STEPS)).find_map(|length| {
            let gap_before =
                |place: &u64| quantile(gaps.iter().filter(|it| it.0 % length == *place).map(|it| it.1), 0.5);
            let after_longest = Grouping { length, skipped: (0..length).rev().max_by_key(gap_before)? };
            let has_pattern = |(_, all): (u64, &[Snapshot])| {
                let mut parts = all.windows(2).map(|pair| (pair[1].work - pair[0].work) as f64);
                let longest_ns = parts.next_back().unwrap_or(0.0);
                if self.role == Role::Merged && length <= MOST_MERGED_PLACES && !is_round(length) {
                    return parts.all(|part_ns| part_ns * LEAST_CONTRAST < longest_ns);
                }
                let between_ns = parts.sum();
                is_burst(length, between_ns, between_ns + longest_ns)
            };
            // The longest part may be anywhere in a step of merged places, but the last step is whole.
            let skipped = if self.role == Role::Merged { self.tally.count % length } else { after_longest.skipped };
            mostly(self.watched(after_longest).map(has_pattern)).then_some(Grouping { length, skipped })
        })
    }

    /// False if it comes in bursts whose length varies, so that its turns are no steps.
    pub fn is_even(&self) -> bool {
        let works = Vec::from_iter(self.intervals().map(|interval| interval.work()));
        let differ = |pair: &&[Time]| pair[0].min(pair[1]) < pair[0].max(pair[1]) / ALTERNATION;
        let alternating = works.windows(2).filter(differ).count() as f64;
        let all_but_longest_ns =
            works.iter().map(|&it| it as f64).sum::<f64>() - works.iter().max().map_or(0.0, |&it| it as f64);
        let as_if_typical_ns = quantile(works.iter().copied(), 0.5) as f64 * works.len() as f64;
        // One slow turn differs from both of its neighbours.
        alternating <= (works.len() as f64 * MOST_ALTERNATING).max(2.0)
            && as_if_typical_ns >= all_but_longest_ns * BURST_SHARE
    }
}
