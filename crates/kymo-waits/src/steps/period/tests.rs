//! Made-up programs with random sizes and noisy times, whose steps are known.

use std::ops::{Range, RangeInclusive};

use fastrand::Rng;
use kymo_job::Time;

use super::{Loop, NoLoop};
use crate::steps::sequence::{Counting, Event, Extent, Occurrence, Position, Role, Sequence, Symbol};
use crate::steps::stretch::Timing;

const SEEDS: u64 = 60;

const HALO: usize = 0;
const WAIT: usize = 1;
const DOT: usize = 2;
const NORM: usize = 3;
const OUTPUT: usize = 4;
const READ: usize = 5;
const BARRIER: usize = 6;
const EXCHANGE: usize = 7;
const POLL: usize = 8;

struct Program {
    random: Rng,
    symbols: [Symbol; 9],
    extent: Extent,
    calls: Vec<Occurrence>,
    /// In order: the calls that are only counted, by their index.
    counted: Vec<Range<usize>>,
    made: [u64; 9],
    work: Time,
    /// When each step began.
    starts: Vec<Time>,
    loop_end: Time,
}

impl Program {
    /// It has read its input.
    fn new(seed: u64) -> Self {
        let mut symbols = [Symbol::default(); 9];
        (symbols[BARRIER].role, symbols[POLL].role) = (Role::Fence, Role::Incidental);
        let (random, extent) = (Rng::with_seed(seed), Extent::default());
        let mut program = Self {
            random,
            symbols,
            extent,
            calls: vec![],
            counted: vec![],
            made: [0; 9],
            work: 0,
            starts: vec![],
            loop_end: 0,
        };
        for _ in 0..program.choose(0..=40) {
            program.work(20).call(READ);
        }
        program
    }

    fn choose(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.random.u64(range)
    }

    /// Now and then the thread loses its core.
    fn work(&mut self, microseconds: u64) -> &mut Self {
        let lost_ns = if self.random.u64(..100_000) < microseconds.max(200) { 4_000_000 } else { 0 };
        let work_ns = self.random.u64(microseconds * 900..=microseconds * 1100) as Time + lost_ns;
        (self.work, self.extent.span.end) = (self.work + work_ns, self.extent.span.end + work_ns);
        self
    }

    fn call(&mut self, symbol: usize) -> &mut Self {
        let start = self.work(1).extent.span.end;
        self.extent.span.end += self.random.i64(500..20_000);
        let position = Some(Position { channel: (symbol as u32, 0, 0), ordinal: self.made[symbol] });
        self.calls.push(Occurrence { symbol, start, end: self.extent.span.end, work: self.work, position });
        self.made[symbol] += 1;
        self
    }

    fn calls(&mut self, count: u64, symbol: usize) -> &mut Self {
        (0..count).fold(self, |program, _| program.call(symbol))
    }

    fn steps(&mut self, count: u64, mut body: impl FnMut(&mut Self, u64)) -> &mut Self {
        for step in 1..=count {
            self.starts.push(self.extent.span.end);
            body(self, step);
        }
        self.loop_end = self.extent.span.end;
        self
    }

    fn pause(&mut self, steps: RangeInclusive<usize>) {
        let span = self.starts[steps.start() - 1] + 1..self.starts[*steps.end()] + 1;
        self.calls.retain(|call| !span.contains(&call.start));
        self.extent.pauses.push(span);
    }

    #[track_caller]
    fn assert_found(&self, seed: u64) -> Loop {
        let found = Loop::find(self).unwrap_or_else(|reason| panic!("seed {seed}: {reason:?}"));
        assert_eq!(found.steps(), self.starts.len() as u64, "seed {seed}, marked by {}", found.marker);
        found
    }

    /// The middle of each measured step is in the true step of its number, unless a delay at its boundary moved it.
    #[track_caller]
    fn assert_placed(&self, seed: u64) -> Loop {
        let found = self.assert_found(seed);
        let measured = Vec::from_iter(found.stretches.iter().filter(|it| it.timing == Timing::Measured));
        let true_step = |time: Time| self.starts.partition_point(|&start| start <= time) as u64;
        let misplaced = measured.iter().filter(|it| true_step(it.start.midpoint(it.end)) != it.first).count();
        assert!(misplaced <= 2 + measured.len() / 100, "seed {seed}: {misplaced} of {}", measured.len());
        found
    }
}

impl Sequence for Program {
    fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    fn extent(&self) -> &Extent {
        &self.extent
    }

    /// One each millisecond. The loop's work has a stack of its own.
    fn read_samples(&self, mut visit: impl FnMut(Time, u64)) {
        for time in (0..self.extent.span.end).step_by(1_000_000) {
            visit(time, u64::from(self.starts.first().is_some_and(|&start| (start..self.loop_end).contains(&time))));
        }
    }

    /// Every third stretch leaves its counts to the next, as one with little time does.
    fn read(&self, mut visit: impl FnMut(Event)) {
        let (mut next, mut counts) = (0, [0; 9]);
        for (index, counted) in self.counted.iter().enumerate() {
            self.calls[next..counted.start].iter().for_each(|&call| visit(Event::Seen(call)));
            self.calls[counted.clone()].iter().for_each(|call| counts[call.symbol] += 1);
            let is_placed = index % 3 != 1 || index + 1 == self.counted.len();
            let placed = Vec::from_iter((0..9).filter(|_| is_placed).map(|it| (it, std::mem::take(&mut counts[it]))));
            let span = self.calls[counted.start].start..self.calls[counted.end - 1].end;
            visit(Event::Counted { span, counts: &placed });
            next = counted.end;
        }
        self.calls[next..].iter().for_each(|&call| visit(Event::Seen(call)));
    }
}

fn programs() -> impl Iterator<Item = (u64, Program)> {
    (0..SEEDS).map(|seed| (seed, Program::new(seed)))
}

#[test]
fn work_belongs_to_the_step_on_whichever_side_of_the_only_call_it_is() {
    for (seed, mut program) in programs() {
        let (count, is_before) = (program.choose(4..=300), seed % 2 == 0);
        let [set_up, tear_down] = [(); 2].map(|()| program.choose(0..=2) * 20_000);
        program.call(BARRIER).work(set_up).steps(count, |it, _| {
            _ = if is_before { it.work(5000).call(NORM) } else { it.call(NORM).work(5000) };
        });
        program.work(tear_down).call(BARRIER).assert_placed(seed);
    }
}

#[test]
fn a_site_that_is_called_for_each_neighbour_is_one_step() {
    for (seed, mut program) in programs() {
        let (count, neighbours) = (program.choose(20..=300), program.choose(2..=26));
        program.steps(count, |it, _| _ = it.calls(neighbours, HALO).calls(neighbours, WAIT).work(5000));
        program.assert_placed(seed);
    }
}

#[test]
fn bursts_of_any_length_and_polls_leave_the_steps_to_what_comes_once() {
    for (seed, mut program) in programs() {
        program.steps(100, |it, _| {
            let [sends, polls] = [it.choose(1..=8), it.choose(0..=1)];
            it.calls(sends, HALO).work(3000).calls(polls, POLL).call(WAIT);
        });
        program.assert_placed(seed);
    }
}

#[test]
fn what_is_done_every_so_often_is_no_step_however_slow() {
    for (seed, mut program) in programs() {
        let period = [5, 10, 20, 50, 100][seed as usize % 5];
        let (count, phase, slowness) = (period * program.choose(4..=12), seed % 2, program.choose(0..=40));
        program.steps(count, |it, step| {
            it.work(2000).call(NORM);
            if step % period == phase {
                it.work(slowness * 2000).call(OUTPUT);
            }
        });
        program.assert_found(seed);
    }
}

#[test]
fn what_is_done_when_needed_is_no_step() {
    for (seed, mut program) in programs() {
        program.steps(400, |it, _| {
            let is_needed = it.choose(1..=100) <= 10 + seed;
            it.call(HALO).work(2000).calls(is_needed.into(), EXCHANGE).call(NORM);
        });
        program.assert_found(seed);
    }
}

#[test]
fn a_wrapper_that_output_calls_too_adds_no_steps() {
    for (seed, mut program) in programs() {
        let extra_calls = program.choose(1..=4);
        program.calls(seed % 7, NORM).call(READ).steps(200, |it, step| {
            it.call(HALO).work(2000).call(NORM).calls(if step % 10 == 0 { extra_calls } else { 0 }, NORM);
        });
        program.assert_placed(seed);
    }
}

#[test]
fn a_solver_is_inside_the_step_whether_its_iterations_vary_always_or_in_one_phase() {
    for (seed, mut program) in programs() {
        let (count, least) = (program.choose(12..=200), program.choose(3..=30));
        program.steps(count, |it, step| {
            let in_phase = if (count / 2..count / 2 + 3).contains(&step) { least * 9 } else { least };
            let iterations = if seed % 3 == 0 { in_phase } else { it.choose(least..=least * 3) };
            it.work(500);
            (0..iterations).for_each(|_| _ = it.calls(2, HALO).work(300).call(DOT).work(100).call(DOT));
            it.call(NORM).calls((step % 10 == 0).into(), OUTPUT);
        });
        program.assert_placed(seed);
    }
}

#[test]
fn stages_are_inside_the_step() {
    for (seed, mut program) in programs() {
        let (count, stages) = (program.choose(10..=200), [2, 3, 4, 6][seed as usize % 4]);
        program.steps(count, |it, _| _ = (0..stages).fold(it, |it, _| it.call(HALO).work(1000)).call(NORM));
        program.assert_placed(seed);
    }
}

#[test]
fn the_set_ups_own_use_of_the_markers_is_no_step() {
    for (seed, mut program) in programs() {
        let (count, is_irregular, mut next_exchange) = (program.choose(1000..=1500), seed % 2 == 0, 0);
        program.call(EXCHANGE).work(2000).calls(2, WAIT).call(READ).call(OUTPUT);
        program.steps(count, |it, step| {
            if step > next_exchange {
                next_exchange += if is_irregular { it.choose(6..=14) } else { 20 };
            }
            it.calls(2, if step == next_exchange { EXCHANGE } else { HALO }).work(2000).calls(2, WAIT);
            it.calls((step % 100 == 0 || step == count).into(), OUTPUT);
        });
        program.call(BARRIER).calls(30, NORM).assert_placed(seed);
    }
}

#[test]
fn work_stays_in_its_step_where_the_first_steps_have_little() {
    for (seed, mut program) in programs() {
        program.call(BARRIER).steps(100, |it, step| _ = it.work(step * step * 10).call(NORM));
        program.call(BARRIER).assert_placed(seed);
    }
}

#[test]
fn a_long_set_up_without_calls_is_not_in_the_first_step() {
    let mut program = Program::new(0);
    program.work(900_000).steps(50, |it, _| _ = it.work(20_000).call(NORM));
    let first = program.assert_found(0).stretches[0];
    assert!(first.timing == Timing::OpenEnded && first.mean_ns() < 30e6, "{first:?}");
}

#[test]
fn calls_in_no_order_or_only_at_the_ends_have_no_period() {
    for (seed, mut program) in programs() {
        let mut at_ends = Program::new(seed);
        at_ends.calls(9, NORM).work(1_000_000).calls(9, NORM).call(READ);
        assert_eq!(Loop::find(&at_ends).err(), Some(NoLoop::NoPeriod), "seed {seed}");

        for _ in 0..1500 {
            let symbol = program.choose(0..=4) as usize;
            program.work(1000).call(symbol);
        }
        assert_eq!(Loop::find(&program).err(), Some(NoLoop::NoPeriod), "seed {seed}");
    }
}

#[test]
fn steps_between_windows_are_counted_and_those_in_windows_keep_their_numbers() {
    for (seed, mut program) in programs() {
        program.steps(3000, |it, _| _ = it.calls(2, HALO).work(400).call(NORM));
        (program.symbols[HALO].counting, program.symbols[NORM].counting) = (Counting::Placed, Counting::Placed);
        let (mut start, calls) = (1000, program.calls.len());
        while start < calls {
            let end = calls.min(start + program.choose(1..=900) as usize);
            program.counted.push(start..end);
            start = end + program.choose(50..=200) as usize;
        }
        let measured = program.assert_placed(seed).stretches.iter().filter(|it| it.timing == Timing::Measured).count();
        assert!((350..1500).contains(&measured), "seed {seed}: {measured}");
    }
}

#[test]
fn steps_in_a_pause_are_counted_by_mpis_numbering_or_else_said_to_be_left_out() {
    for (seed, mut program) in programs() {
        let is_before = seed % 2 == 0;
        program.call(BARRIER).steps(100, |it, _| {
            _ = if is_before { it.work(5000).call(NORM) } else { it.call(NORM).work(5000) };
        });
        program.call(BARRIER).pause(31..=60);
        assert_eq!(program.assert_placed(seed).uncounted_after, None);

        program.calls.iter_mut().for_each(|call| call.position = None);
        let found = Loop::find(&program).unwrap();
        assert_eq!((found.steps(), found.uncounted_after), (70, Some(30)), "seed {seed}");
    }
}

#[test]
fn a_marker_whose_counts_have_no_place_gives_a_reason_and_no_numbers() {
    let mut program = Program::new(0);
    program.steps(100, |it, step| _ = it.work(1000).call(NORM).calls((step % 10 == 0).into(), OUTPUT));
    program.symbols[NORM].counting = Counting::Unplaced;
    assert_eq!(Loop::find(&program).err(), Some(NoLoop::Unplaced));
}
