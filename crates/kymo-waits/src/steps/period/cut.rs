//! The third reading: where each step starts and ends.
//!
//! The work between one step's last marker and the next one's first may belong to either. The loop's two ends tell: if
//! the same calls or as much work precede the very first marker, each step begins with it. If they follow the very
//! last, each ends with it. Where both ends have room for that work, the samples tell.

use std::ops::Range;

use kymo_job::{FAR, Time};
use rustc_hash::FxHashSet;

use super::LEAST_STEPS;
use super::candidate::quantile;
use super::nesting::{Marker, Markers};
use super::survey::Survey;
use crate::steps::sequence::{Counter, Event, Extent, Occurrence, Position, Role, Sequence};
use crate::steps::stretch::{Stretch, Timing};

/// Of a longer run, only every so many steps' boundaries are kept.
const MOST_MARKS: u64 = 1 << 20;
/// Less of a step than this is not worth deciding about.
const NEGLIGIBLE_SHARE: f64 = 0.1;
/// The work at an end of the loop is the step's alone if it is within this factor of that in the next steps.
const MOST_EDGE_FACTOR: f64 = 2.0;

/// The start of a step's first marker, or the end of its last.
#[derive(Clone, Copy)]
struct Mark {
    /// From 0.
    turn: u64,
    time: Time,
}

/// When one symbol occurred, relative to the time from the first marker to the last.
#[derive(Clone, Default)]
struct Whereabouts {
    last_end_before: Option<Time>,
    within: Option<Range<Time>>,
    first_start_after: Option<Time>,
}

#[derive(Default)]
struct Reading {
    starts: Vec<Mark>,
    ends: Vec<Mark>,
    /// By symbol.
    whereabouts: Vec<Whereabouts>,
    pauses: PauseCounter,
}

/// Counts the steps within pauses, by how far MPI's own numbering of the marker's channel moved meanwhile.
#[derive(Default)]
struct PauseCounter {
    last: Option<(u64, usize, Option<Position>)>,
    /// How far it moves in a recorded step.
    pace: Option<u64>,
    is_unsteady: bool,
    /// For each turn that follows a pause: how far it moved since the turn before.
    moves: Vec<(u64, Option<u64>)>,
}

impl PauseCounter {
    fn add(&mut self, turn: u64, pauses: usize, position: Option<Position>) {
        let Some((last_turn, last_pauses, last)) = self.last.replace((turn, pauses, position)) else { return };
        let alike = last.zip(position).filter(|(last, now)| last.channel == now.channel && last_turn + 1 == turn);
        let moved = alike.and_then(|(last, now)| now.ordinal.checked_sub(last.ordinal));
        if pauses != last_pauses {
            self.moves.push((turn, moved));
        } else if last_turn + 1 == turn {
            self.is_unsteady |= moved.is_none_or(|moved| *self.pace.get_or_insert(moved) != moved);
        }
    }

    /// How many steps passed from the turn before this one to this one.
    fn steps_until(&self, turn: u64) -> Option<u64> {
        let pace = self.pace.filter(|&pace| pace > 0 && !self.is_unsteady)?;
        let moved = self.moves[self.moves.binary_search_by_key(&turn, |it| it.0).ok()?].1?;
        (moved > 0 && moved % pace == 0).then(|| moved / pace)
    }
}

impl Reading {
    fn new(sequence: &impl Sequence, first: Marker, last: Marker, turns: u64) -> Self {
        let (symbols, extent) = (sequence.symbols(), sequence.extent());
        let span = first.candidate.tally.first_start..last.candidate.tally.last_end;
        let mut reading = Self { whereabouts: vec![Whereabouts::default(); symbols.len()], ..Self::default() };
        let (mut counter, spacing) = (Counter::new(symbols), turns.div_ceil(MOST_MARKS));
        let is_kept = |turn: u64| turn < turns && (turn.is_multiple_of(spacing) || turn.min(turns - turn) <= 5);
        sequence.read(|event| {
            if let Event::Seen(Occurrence { symbol, start, end, position, .. }) = event {
                let whereabouts = &mut reading.whereabouts[symbol];
                if start >= span.end && symbol != last.candidate.symbol {
                    whereabouts.first_start_after.get_or_insert(start);
                } else if end <= span.start && symbol != first.candidate.symbol {
                    whereabouts.last_end_before = Some(end);
                } else {
                    whereabouts.within.get_or_insert(start..end).end = end;
                }
                let turn_at = |marker: Marker, place: u64| {
                    let number =
                        Some(symbol).filter(|&it| it == marker.candidate.symbol).and_then(|it| counter.exactly(it));
                    marker.grouping.locate(number?).filter(|it| it.1 == place).map(|(turn, _)| turn)
                };
                if let Some(turn) = turn_at(first, 0) {
                    reading.pauses.add(turn, extent.pauses_before(start), position);
                    reading.starts.extend(is_kept(turn).then_some(Mark { turn, time: start }));
                }
                if let Some(turn) = turn_at(last, last.grouping.length - 1).filter(|&turn| is_kept(turn)) {
                    reading.ends.push(Mark { turn, time: end });
                }
            }
            counter.add(&event);
        });
        reading
    }

    /// The symbols whose only occurrences in the loop lie within `gap`, each with their span.
    fn one_offs(&self, gap: Range<Time>) -> impl Iterator<Item = (usize, Range<Time>)> {
        let spans = self.whereabouts.iter().enumerate().filter_map(|(symbol, it)| Some((symbol, it.within.clone()?)));
        spans.filter(move |(_, span)| gap.start <= span.start && span.end <= gap.end)
    }

    /// From the last event that only the set-up has to the first that only the tear-down has. A set-up often calls the
    /// markers once, and such a turn is dropped here.
    fn trim(&mut self, sequence: &impl Sequence, survey: &Survey, turns: &mut Range<u64>) -> Range<Time> {
        let (symbols, Extent { span, pauses, .. }) = (sequence.symbols(), sequence.extent());
        let foreign = || self.whereabouts.iter().filter(|it| it.within.is_none());
        let mut start = foreign().filter_map(|it| it.last_end_before).fold(span.start, Time::max);
        let mut end = foreign().filter_map(|it| it.first_start_after).fold(span.end, Time::min);
        let has_fence = |gap| self.one_offs(gap).any(|(symbol, _)| symbols[symbol].role == Role::Fence);
        let first_gap = self.gap_before(1).filter(|gap| {
            // Most steps begin with something that the first turn lacks, and that does not follow the last.
            let begins_later = self.whereabouts.iter().zip(&survey.tallies).any(|(it, tally)| {
                tally.count > turns.end / 2 && tally.first_start >= gap.start && it.first_start_after.is_none()
            });
            turns.end > LEAST_STEPS && (begins_later || has_fence(gap.clone()))
        });
        let last_gap = self.gap_before(turns.end - 1).filter(|gap| turns.end > LEAST_STEPS && has_fence(gap.clone()));
        if let Some(set_up) = first_gap.and_then(|gap| self.one_offs(gap).map(|(_, span)| span.end).max()) {
            (start, turns.start) = (set_up, 1);
        }
        if let Some(tear_down) = last_gap.and_then(|gap| self.one_offs(gap).map(|(_, span)| span.start).min()) {
            (end, turns.end) = (tear_down, turns.end - 1);
        }
        for marks in [&mut self.starts, &mut self.ends] {
            marks.retain(|mark| turns.contains(&mark.turn));
        }
        let [first, last] = [self.starts.first(), self.ends.last()].map(|mark| mark.map(|mark| mark.time));
        let resumes = pauses.iter().map(|pause| pause.end).filter(|&time| Some(time) <= first);
        let later_pauses = pauses.iter().map(|pause| pause.start).filter(|&time| time >= last.unwrap_or(FAR));
        resumes.fold(start, Time::max)..later_pauses.fold(end, Time::min)
    }

    /// Whether a symbol with over `least_count` occurrences has one between the start of `bounds` and that of `markers`,
    /// and whether one has between their ends.
    fn has_calls_of_steps_beyond(
        &self,
        survey: &Survey,
        least_count: u64,
        bounds: &Range<Time>,
        markers: &Range<Time>,
    ) -> [bool; 2] {
        let all = || self.whereabouts.iter().zip(&survey.tallies).filter(|it| it.1.count > least_count).map(|it| it.0);
        let (before, after) = (bounds.start + 1..markers.start, markers.end + 1..bounds.end);
        let early = |it: &Whereabouts| [it.last_end_before, it.within.as_ref().map(|span| span.start)];
        let late = |it: &Whereabouts| [it.first_start_after, it.within.as_ref().map(|span| span.end)];
        [
            all().flat_map(early).flatten().any(|time| before.contains(&time)),
            all().flat_map(late).flatten().any(|time| after.contains(&time)),
        ]
    }

    /// From the last marker of the turn before this one to the first of this one.
    fn gap_before(&self, turn: u64) -> Option<Range<Time>> {
        Some(time_of(&self.ends, turn.checked_sub(1)?)?..time_of(&self.starts, turn)?)
    }
}

fn time_of(marks: &[Mark], turn: u64) -> Option<Time> {
    marks.binary_search_by_key(&turn, |mark| mark.turn).ok().map(|place| marks[place].time)
}

/// The work at one end of the loop, beyond its outermost marker.
#[derive(Clone, Copy)]
struct Edge {
    /// Until the set-up's or the tear-down's nearest event.
    room_ns: Time,
    /// Between the markers of the nearest steps.
    gap_ns: Time,
}

impl Edge {
    /// How badly the room fits one gap's work. It may hold other work too, but it cannot hold less.
    fn misfit(self) -> (bool, f64) {
        let ratio = self.room_ns.max(1) as f64 / self.gap_ns.max(1) as f64;
        (ratio < 1.0 / MOST_EDGE_FACTOR, ratio.ln().abs())
    }

    /// Whether the room has no more than a step's own work.
    fn fits(self) -> bool {
        self.room_ns as f64 <= self.gap_ns as f64 * MOST_EDGE_FACTOR
    }

    /// How much of the room is the step's. `negligible_ns` needs no warning.
    fn taken(self, negligible_ns: Time) -> (Time, Timing) {
        match self.fits() {
            true => (self.room_ns, Timing::Measured),
            false => (self.gap_ns, if self.gap_ns <= negligible_ns { Timing::Measured } else { Timing::OpenEnded }),
        }
    }
}

/// For the time within `bounds` before `markers`, and that after: whether it has a sample whose stack the loop has too.
fn has_work_of_steps_beyond(sequence: &impl Sequence, bounds: &Range<Time>, markers: &Range<Time>) -> [bool; 2] {
    let parts = [bounds.start..markers.start, markers.clone(), markers.end..bounds.end];
    let mut stacks: [FxHashSet<u64>; 3] = Default::default();
    sequence.read_samples(|time, stack| {
        if let Some(part) = parts.iter().position(|part| part.contains(&time)) {
            stacks[part].insert(stack);
        }
    });
    let [before, in_loop, after] = stacks;
    [before, after].map(|beyond| !beyond.is_disjoint(&in_loop))
}

/// The steps, and [`super::Loop::uncounted_after`].
pub fn steps(sequence: &impl Sequence, survey: &Survey, markers: &Markers) -> (Vec<Stretch>, Option<u64>) {
    let (extent, tally) = (sequence.extent(), &markers.first.candidate.tally);
    // Across a gap in the records, two markers may fall out of step.
    let has_gaps = survey.has_counted || extent.pauses_before(tally.last_end) > 0;
    let [first, last] = if has_gaps { [markers.best_numbered; 2] } else { [markers.first, markers.last] };
    let mut turns = 0..first.grouping.turns(first.candidate.tally.count);
    let mut reading = Reading::new(sequence, first, last, turns.end);
    let bounds = reading.trim(sequence, survey, &mut turns);

    let (first_start, last_end) = (time_of(&reading.starts, turns.start), time_of(&reading.ends, turns.end - 1));
    let span =
        first_start.unwrap_or(first.candidate.tally.first_start)..last_end.unwrap_or(last.candidate.tally.last_end);
    let step_ns = (span.end - span.start) / (turns.end - turns.start).min(FAR as u64) as Time;
    let negligible_ns = (step_ns as f64 * NEGLIGIBLE_SHARE) as Time;
    let gap_ns = |turn| reading.gap_before(turn).map_or(step_ns, |gap| (gap.end - gap.start).max(0));
    let usual_gap_ns = |first: u64| quantile((first..first + 3).map(gap_ns), 0.5);
    let head = Edge { room_ns: (span.start - bounds.start).max(0), gap_ns: usual_gap_ns(turns.start + 1) };
    let tail = Edge { room_ns: (bounds.end - span.end).max(0), gap_ns: usual_gap_ns(turns.end.saturating_sub(3)) };
    let is_tail_unknown = extent.is_cut_off && bounds.end == extent.span.end || last_end.is_none();
    let begins_with_work = match reading.has_calls_of_steps_beyond(survey, turns.end / 2, &bounds, &span) {
        [before, after] if before != after && !is_tail_unknown => before,
        _ if head.gap_ns.max(tail.gap_ns) <= negligible_ns => false,
        _ if is_tail_unknown => !head.misfit().0 || has_work_of_steps_beyond(sequence, &bounds, &span)[0],
        _ if head.misfit().0 || tail.misfit().0 => head.misfit() < tail.misfit(),
        _ => match has_work_of_steps_beyond(sequence, &bounds, &span) {
            [before, after] if before != after => before,
            _ if head.fits() != tail.fits() => head.fits(),
            _ => sequence.symbols()[last.candidate.symbol].follows_work,
        },
    };

    // Each is the start of its turn's step.
    let mut boundaries = Vec::new();
    let mut edge_timings = [Timing::Measured; 2];
    if begins_with_work {
        let taken_ns;
        (taken_ns, edge_timings[0]) = head.taken(negligible_ns);
        boundaries.push(Mark { turn: turns.start, time: span.start - taken_ns });
        boundaries.extend(reading.ends.iter().map(|end| Mark { turn: end.turn + 1, ..*end }));
    } else {
        boundaries.push(Mark { turn: turns.start, time: span.start });
        boundaries.extend(reading.starts.iter().filter(|start| start.turn > turns.start));
        if last_end.is_some() && !is_tail_unknown {
            let taken_ns;
            (taken_ns, edge_timings[1]) = tail.taken(negligible_ns);
            boundaries.push(Mark { turn: turns.end, time: span.end + taken_ns });
        }
    }
    if last_end.is_none() && boundaries.last().is_some_and(|last| last.turn < turns.end) {
        boundaries.push(Mark { turn: turns.end, time: span.end });
        edge_timings[1] = Timing::OpenEnded;
    }
    let (mut stretches, mut uncounted_after) = number(&boundaries, extent, &reading.pauses, begins_with_work);
    for (place, timing) in [0, stretches.len().saturating_sub(1)].into_iter().zip(edge_timings) {
        if let Some(stretch) = stretches.get_mut(place) {
            stretch.timing = stretch.timing.max(timing);
        }
    }
    if extent.pauses.iter().any(|pause| pause.end == bounds.start) {
        uncounted_after = Some(0);
    }
    (stretches, uncounted_after)
}

fn number(
    boundaries: &[Mark],
    extent: &Extent,
    pauses: &PauseCounter,
    begins_with_work: bool,
) -> (Vec<Stretch>, Option<u64>) {
    let (mut stretches, mut uncounted_after) = (Vec::<Stretch>::with_capacity(boundaries.len()), None);
    for pair in boundaries.windows(2) {
        let (first, earliest) = stretches.last().map_or((1, -FAR), |before| (before.last() + 1, before.end));
        let (count, start) = (pair[1].turn - pair[0].turn, pair[0].time.max(earliest));
        let timing = if count == 1 { Timing::Measured } else { Timing::Shared };
        let mut stretch = Stretch { first, count, start, end: pair[1].time.max(start), timing };
        let within = &extent.pauses[extent.pauses_before(stretch.start)..extent.pauses_before(stretch.end)];
        if let Some((first_pause, last_pause)) = within.first().zip(within.last()) {
            stretch.timing = Timing::Paused;
            let next_marked_turn = pair[1].turn - u64::from(begins_with_work);
            match pauses.steps_until(next_marked_turn).filter(|_| count == 1) {
                Some(count) => stretch.count = count,
                None => {
                    uncounted_after.get_or_insert(first - u64::from(begins_with_work));
                    // It keeps the side of the pause on which its marker is.
                    match begins_with_work {
                        _ if count > 1 => {}
                        true => stretch.start = last_pause.end.min(stretch.end),
                        false => stretch.end = first_pause.start,
                    }
                }
            }
        }
        // Only damage gives such counts, and sums of them must not overflow.
        if stretch.count > FAR as u64 - first.min(FAR as u64) {
            break;
        }
        stretches.push(stretch);
    }
    (stretches, uncounted_after)
}
