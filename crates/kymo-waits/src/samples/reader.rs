//! Decodes one thread's samples of CPU and blocked time, in order and a few at a time.

use std::cell::RefCell;
use std::collections::VecDeque;

use kymo_format::chunk::MetricId;
use kymo_format::read::Chunk;
use kymo_format::sample::{self, Context};
use kymo_format::situation::{LockId, SleepKind};
use kymo_format::stack::{Frame, Interned};
use kymo_job::{Clock, FAR, Process, ThreadNumber, Time};

use super::{FunctionMarks, Sample};
use crate::activity::{Activities, Seen, Setting, State};

thread_local! {
    /// Reused, since making a context clears 70 kB.
    static CONTEXT: RefCell<Box<Context>> = RefCell::new(Box::new(Context::new(0)));
}

/// All that it takes to read a process's samples.
#[derive(Clone)]
pub struct Source<'a> {
    pub process: &'a Process,
    pub clock: Clock<'a>,
    pub activities: &'a Activities,
    pub marks: Option<&'a FunctionMarks>,
    /// The most samples that are decoded at once.
    pub batch: usize,
}

/// Which other thread a sample's own cannot go on without.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    Nobody,
    HolderOf(LockId),
    EndOf(ThreadNumber),
    /// At a barrier or a join of OpenMP's.
    Team,
    /// At a condition, a semaphore or a barrier, which do not say who will end the wait.
    Anybody,
}

#[derive(Clone, Copy)]
pub struct ThreadSample {
    pub sample: Sample,
    pub awaited: Awaited,
    pub held_lock: LockId,
    pub is_asleep: bool,
    /// Whether it sleeps until something happens outside the process, as an idle thread does.
    pub is_listening: bool,
    pub awaits_child: bool,
    /// Whether its activity is a line of the program.
    pub has_own_line: bool,
    /// The OpenMP region that the thread had last joined as a worker, or 0.
    pub region: u32,
    /// False if `held_lock` only had readers, of which the thread may be none.
    pub surely_holds: bool,
}

/// One stream's samples of one thread.
pub struct Stream<'a> {
    chunks: &'a [Chunk],
    /// How many samples of `chunks[0]` have been decoded.
    skipped: u32,
    /// In the stream that all threads share: the one that is wanted.
    sleeper: Option<ThreadNumber>,
    last_time: Time,
}

impl<'a> Stream<'a> {
    pub fn new(process: &'a Process, metric: MetricId, thread: ThreadNumber) -> Self {
        let (recorded, sleeper) = (&process.recorded, Some(thread).filter(|_| metric == MetricId::BLOCKED));
        let mut chunks = recorded.sample_stream(metric, thread).chunks;
        if sleeper.is_some() {
            let usage = recorded.threads.get(&thread);
            let begun_by = |tick| chunks.partition_point(|chunk| chunk.header.first_tick <= tick);
            let begun = begun_by(usage.map_or(0, |usage| usage.first_tick));
            // Its last sleep may be stored just after its end.
            let ended = usage.filter(|_| process.has_final_totals()).map(|usage| begun_by(usage.last_tick) + 1);
            chunks = &chunks[..ended.unwrap_or(usize::MAX).clamp(begun, chunks.len())];
            chunks = recorded.samples.of_thread(metric, thread).map_or(&[], |_| &chunks[begun.saturating_sub(1)..]);
        }
        Self { chunks, skipped: 0, sleeper, last_time: -FAR }
    }

    pub fn has_ended(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Visits up to `most` more samples. A chunk's table of stacks is too large to keep for every thread of a wide job, so
    /// there the chunk is decoded again from its start each time.
    pub fn decode(&mut self, source: &mut Source, most: usize, mut visit: impl FnMut(ThreadSample)) {
        let Some(chunk) = self.chunks.first() else { return };
        let records = source.process.recorded.image.records(chunk).unwrap_or_default();
        let (wanted, mut count, mut by_stack) = (self.skipped as usize..self.skipped as usize + most, 0, Vec::new());
        let take = |sample: &sample::Sample, stack: Interned| {
            if self.sleeper.is_some_and(|thread| thread.0 != sample.situation.thread) {
                return true;
            }
            if wanted.contains(&count) {
                by_stack.resize(by_stack.len().max(stack.id + 1), None);
                let mut seen = *by_stack[stack.id].get_or_insert_with(|| source.see(sample.stack));
                if let Some(marks) = source.marks.filter(|_| seen.setting.is_in_team) {
                    seen.setting.functions |= marks.of_region(source.process, sample.situation.region);
                }
                // A thread that moves between cores may see the counter step back.
                self.last_time = source.clock.time(sample.tick).max(self.last_time);
                visit(ThreadSample::new(sample, seen, self.last_time, self.sleeper.is_some()));
            }
            count += 1;
            count <= wanted.end
        };
        // Damage was reported when the job was read.
        _ = CONTEXT.with_borrow_mut(|context| context.decode_while(chunk.header.first_tick, &records, take));
        (self.chunks, self.skipped) =
            if count > wanted.end { (self.chunks, wanted.end as u32) } else { (&self.chunks[1..], 0) };
    }
}

impl Source<'_> {
    fn see(&self, stack: &[Frame]) -> Seen {
        let mut seen = self.activities.of_stack(stack, self.process);
        if let Some(marks) = self.marks {
            seen.setting.functions = marks.of(self.activities.instructions(stack, self.process));
        }
        seen
    }
}

impl ThreadSample {
    #[inline]
    fn new(sample: &sample::Sample, seen: Seen, time: Time, is_asleep: bool) -> Self {
        let situation = &sample.situation;
        let awaited = match situation.awaited_thread.checked_sub(1) {
            _ if !seen.activity.is_work() => Awaited::Nobody,
            _ if situation.awaited_lock.is_some() => Awaited::HolderOf(situation.awaited_lock),
            Some(thread) => Awaited::EndOf(ThreadNumber(thread)),
            None if seen.is_in_openmp_wait => Awaited::Team,
            None if situation.sleep_kind == SleepKind::Thread => Awaited::Anybody,
            None => Awaited::Nobody,
        };
        let state = match (is_asleep, situation.is_in_kernel) {
            (true, _) => State::Asleep,
            (_, true) => State::Kernel,
            _ => State::User,
        };
        let (weight_ns, activity) = (sample.weight().min(1 << 48) as Time, seen.activity.in_state(state));
        let is_listening = matches!(situation.sleep_kind, SleepKind::Event | SleepKind::ThreadOrTime);
        let awaits_child = situation.sleep_kind == SleepKind::Child;
        let is_waiting = awaited != Awaited::Nobody || awaits_child || seen.is_yielding;
        Self {
            sample: Sample { time, weight_ns, activity, setting: Setting { is_waiting, ..seen.setting } },
            awaits_child,
            has_own_line: seen.has_own_line,
            region: situation.region,
            surely_holds: !situation.may_not_hold,
            awaited,
            held_lock: situation.held_lock,
            is_asleep,
            is_listening,
        }
    }

    /// When the time that it stands for began.
    pub fn start(&self) -> Time {
        self.sample.time - self.sample.weight_ns
    }
}

/// Merges a thread's two streams.
pub struct ThreadReader<'a> {
    streams: [(Stream<'a>, VecDeque<ThreadSample>); 2],
}

impl<'a> ThreadReader<'a> {
    pub fn new(process: &'a Process, thread: ThreadNumber) -> Self {
        Self {
            streams: [MetricId::CPU, MetricId::BLOCKED].map(|it| (Stream::new(process, it, thread), VecDeque::new())),
        }
    }

    pub fn next(&mut self, source: &mut Source) -> Option<ThreadSample> {
        for (stream, decoded) in &mut self.streams {
            while decoded.is_empty() && !stream.has_ended() {
                stream.decode(source, source.batch, |sample| decoded.push_back(sample));
            }
        }
        let queues = self.streams.iter_mut().map(|(_, decoded)| decoded);
        queues.min_by_key(|decoded| decoded.front().map_or(Time::MAX, |it| it.sample.time))?.pop_front()
    }
}
