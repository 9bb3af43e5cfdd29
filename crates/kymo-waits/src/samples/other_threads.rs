//! Finds what a thread really waits for, when it waits for another of its process.
//!
//! A join names its thread, and a lock's holder says so in its samples. A barrier or a condition names nobody. There the
//! awaited thread is the one that went on working for longest before the wait ended. All of it comes from samples, so it
//! holds for teams that were only counted too.

use std::collections::VecDeque;

use kymo_format::chunk::{Kind, MetricId};
use kymo_format::situation::LockId;
use kymo_job::{FAR, ThreadNumber, Time};
use rustc_hash::FxHashMap;

use super::Sample;
use super::reader::{Awaited, Source, ThreadReader, ThreadSample};

/// A long sample of waiting is followed at up to so many moments.
const MOST_MOMENTS: Time = 64;
/// How far a thread is read ahead, to see until when it works.
const MOST_AHEAD: usize = 512;
/// Threads that stop within this many periods of one another cannot be told apart by that. The one that works most in
/// the following periods is then taken.
const TIE_PERIODS: Time = 2;
const COMPARED_PERIODS: Time = 64;
/// A sample tells what its thread was doing for this many periods around it.
const NEAR_PERIODS: Time = 4;
/// Of threads that wait for threads.
const LONGEST_CHAIN: usize = 8;

struct Other<'a> {
    number: ThreadNumber,
    end: Time,
    is_in_teams: bool,
    /// False for a library's sleeper.
    is_working: bool,
    reader: ThreadReader<'a>,
    previous: Option<ThreadSample>,
    ahead: VecDeque<ThreadSample>,
}

pub struct OtherThreads<'a> {
    source: Source<'a>,
    period_ns: Time,
    /// Each with its start and end, and whether it works. The next to start is the last.
    unborn: Vec<(Time, Time, ThreadNumber, bool)>,
    alive: Vec<Other<'a>>,
    /// What each lock's holder was last seen doing.
    holders: FxHashMap<LockId, Sample>,
    /// The thread that was chosen for the current wait, and until when that holds.
    chosen: Option<(Option<ThreadNumber>, Time)>,
}

impl<'a> OtherThreads<'a> {
    pub fn new(mut source: Source<'a>, own: ThreadNumber) -> Self {
        let (process, samples) = (source.process, &source.process.recorded.samples);
        let working = Vec::from_iter(process.working_threads().into_iter().map(|thread| thread.number));
        let is_sampled = |&it: &ThreadNumber| {
            [MetricId::CPU, MetricId::BLOCKED].iter().any(|&id| samples.of_thread(id, it).is_some())
        };
        let life = |thread: ThreadNumber| {
            let usage = process.recorded.threads.get(&thread);
            let span = usage.map_or(-FAR..FAR, |usage| source.clock.span(usage.first_tick..usage.last_tick));
            let end = if process.has_final_totals() { span.end } else { FAR };
            (span.start, end, thread, working.binary_search(&thread).is_ok())
        };
        let others = process.threads().into_iter().map(|it| it.number).filter(|&it| it != own).filter(is_sampled);
        let mut unborn = Vec::from_iter(others.map(life));
        unborn.sort_unstable_by(|a, b| b.cmp(a));
        source.batch = (source.batch / unborn.len().max(1)).max(super::LEAST_BATCH);
        let period_ns = ((samples.totals().period_s() * 1e9) as Time).max(1_000_000);
        Self { source, period_ns, unborn, alive: Vec::new(), holders: <_>::default(), chosen: None }
    }

    pub fn end_wait(&mut self) {
        self.chosen = None;
    }

    /// Visits what the awaited threads did in the time of `waiting`, with the same weight in all. The wait lasts until
    /// about `wait_end`. Calls must come in the order of time.
    pub fn follow(&mut self, waiting: ThreadSample, wait_end: Time, mut visit: impl FnMut(Sample)) {
        let Sample { time: end, weight_ns, .. } = waiting.sample;
        let moments = (weight_ns / self.period_ns).clamp(1, MOST_MOMENTS);
        for moment in 1..=moments {
            let [from, time] = [moment - 1, moment].map(|moment| end - weight_ns + weight_ns * moment / moments);
            let cause = self.cause(waiting.awaited, time.midpoint(from), wait_end).filter(|it| it.activity.is_work());
            visit(Sample { time, weight_ns: time - from, ..cause.unwrap_or(waiting.sample) });
        }
    }

    fn cause(&mut self, mut awaited: Awaited, time: Time, wait_end: Time) -> Option<Sample> {
        self.reach(time);
        let mut last_seen = None;
        for link in 0..LONGEST_CHAIN {
            let next = match awaited {
                Awaited::Nobody => break,
                Awaited::EndOf(thread) => self.sample_of(thread, time),
                Awaited::HolderOf(lock) => match self.holder(lock, time) {
                    None if self.holders.contains_key(&lock) => return self.holders.get(&lock).copied(),
                    holder => holder,
                },
                Awaited::Team | Awaited::Anybody => {
                    let is_team = awaited == Awaited::Team;
                    let late = if link == 0 {
                        self.chosen_for(is_team, time, wait_end)
                    } else {
                        self.latest(is_team, time, time)
                    };
                    late.and_then(|thread| self.sample_of(thread, time))
                }
            };
            let Some((thread, sample)) = next else { break };
            // Where the team's other threads wait too, the time is the runtime's own.
            if sample.awaited != Awaited::Team {
                last_seen = Some(on_thread(sample, thread));
            }
            awaited = sample.awaited;
        }
        last_seen
    }

    fn reach(&mut self, time: Time) {
        let (process, near_ns) = (self.source.process, NEAR_PERIODS * self.period_ns);
        self.alive.retain(|other| time < other.end.saturating_add(near_ns));
        while let Some((_, end, number, is_working)) = self.unborn.pop_if(|&mut (start, ..)| start <= time + near_ns) {
            let is_in_teams = process.recorded.openmp_numbers.contains_key(&number)
                || !process.recorded.image.thread_stream(Kind::OPENMP, number).chunks.is_empty();
            if time < end.saturating_add(near_ns) {
                let (reader, previous, ahead) = (ThreadReader::new(process, number), None, VecDeque::new());
                self.alive.push(Other { number, end, is_in_teams, is_working, reader, previous, ahead });
            }
        }
    }

    fn sample_of(&mut self, thread: ThreadNumber, time: Time) -> Option<(ThreadNumber, ThreadSample)> {
        let other = self.alive.iter_mut().find(|other| other.number == thread)?;
        let near = other.near(&mut self.source, time, NEAR_PERIODS * self.period_ns);
        near.min_by_key(|&(distance, _)| distance).map(|(_, sample)| (thread, sample))
    }

    fn holder(&mut self, lock: LockId, time: Time) -> Option<(ThreadNumber, ThreadSample)> {
        let mut nearest: Option<(Time, ThreadNumber, ThreadSample)> = None;
        for other in &mut self.alive {
            let (number, near) = (other.number, other.near(&mut self.source, time, NEAR_PERIODS * self.period_ns));
            for (distance, sample) in near.filter(|(_, sample)| sample.held_lock == lock) {
                nearest = nearest.filter(|nearest| nearest.0 <= distance).or(Some((distance, number, sample)));
            }
        }
        let (_, thread, sample) = nearest?;
        self.holders.insert(lock, on_thread(sample, thread));
        Some((thread, sample))
    }

    fn chosen_for(&mut self, is_team: bool, time: Time, wait_end: Time) -> Option<ThreadNumber> {
        if self.chosen.is_none_or(|(_, until)| until < time) {
            let until = wait_end.min(time + MOST_AHEAD as Time / 2 * self.period_ns);
            let thread = self.latest(is_team, time, until);
            // The thread may be about to start.
            self.chosen = Some((thread, if thread.is_some() { until } else { time }));
        }
        self.chosen?.0
    }

    /// The thread whose work goes on for longest from `time` until `end`.
    fn latest(&mut self, is_team: bool, time: Time, end: Time) -> Option<ThreadNumber> {
        let (period_ns, mut candidates) = (self.period_ns, Vec::new());
        let compared_until = end.max(time + COMPARED_PERIODS * period_ns);
        for other in self.alive.iter_mut().filter(|other| if is_team { other.is_in_teams } else { other.is_working }) {
            other.pass(&mut self.source, time);
            other.read_until(&mut self.source, compared_until);
            let is_work =
                |it: &&ThreadSample| it.awaited != Awaited::Team && it.awaited != Awaited::Anybody && !it.is_listening;
            let work = other.previous.iter().chain(&other.ahead).filter(is_work);
            let last = work.clone().take_while(|it| it.start() <= end).last().map(|it| it.sample.time.min(end));
            let work_ns: Time = work.take_while(|it| it.start() <= compared_until).map(|it| it.sample.weight_ns).sum();
            if let Some(last) = last.filter(|&last| last >= time - NEAR_PERIODS * period_ns) {
                candidates.push((last, work_ns, other.number));
            }
        }
        let latest = candidates.iter().map(|&(last, ..)| last).max()?;
        let tied = candidates.into_iter().filter(|&(last, ..)| last >= latest - TIE_PERIODS * period_ns);
        tied.max_by_key(|&(last, work_ns, _)| (work_ns, last)).map(|(.., thread)| thread)
    }
}

fn on_thread(ThreadSample { sample, .. }: ThreadSample, thread: ThreadNumber) -> Sample {
    Sample { activity: sample.activity.on_thread(thread), ..sample }
}

impl Other<'_> {
    /// Leaves the first sample that ends at `time` or later at the front.
    fn pass(&mut self, source: &mut Source, time: Time) {
        while let Some(sample) = self.ahead.pop_front().or_else(|| self.reader.next(source)) {
            if sample.sample.time >= time {
                return self.ahead.push_front(sample);
            }
            self.previous = Some(sample);
        }
    }

    fn read_until(&mut self, source: &mut Source, time: Time) {
        while self.ahead.len() < MOST_AHEAD
            && self.ahead.back().is_none_or(|last| last.sample.time < time)
            && let Some(sample) = self.reader.next(source)
        {
            self.ahead.push_back(sample);
        }
    }

    /// The samples on both sides of `time` that are at most `near_ns` away, each with how far it is.
    fn near(
        &mut self,
        source: &mut Source,
        time: Time,
        near_ns: Time,
    ) -> impl Iterator<Item = (Time, ThreadSample)> + use<> {
        self.pass(source, time);
        let with_distance = move |it: ThreadSample| ((it.start() - time).max(time - it.sample.time).max(0), it);
        let both = [self.ahead.front().copied(), self.previous].into_iter().flatten();
        both.map(with_distance).filter(move |&(distance, _)| distance <= near_ns)
    }
}
