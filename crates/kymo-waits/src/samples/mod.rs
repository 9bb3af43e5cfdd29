//! One thread's samples as activities, in order and a few at a time.
//!
//! While the thread waits for another of its process, they are what that one was doing. That is how blame and the critical
//! path cross threads.

mod function_marks;
mod other_threads;
mod reader;
mod side_by_side;

use std::collections::VecDeque;
use std::ops::Range;

pub(crate) use function_marks::FunctionMarks;
use kymo_format::chunk::MetricId;
use kymo_job::{Clock, FAR, Process, ThreadNumber, Time};
use other_threads::OtherThreads;
pub(crate) use reader::{Awaited, ThreadSample};
use reader::{Source, Stream, ThreadReader};
pub(crate) use side_by_side::SideBySide;

use crate::activity::{Activities, Activity, Setting};
use crate::graph::{ThreadIndex, WorldThreads};

/// Samples that are decoded at once: of all the threads that this process works on, and at least of one.
const MOST_DECODED: usize = 1 << 20;
const LEAST_BATCH: usize = 64;
/// Several times what a round and the largest chunk hold together.
const MOST_HELD: usize = 1 << 14;
/// How far a wait is read ahead, to find its end.
const LONGEST_WAIT: usize = 256;

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Time,
    pub weight_ns: Time,
    pub activity: Activity,
    pub(crate) setting: Setting,
}

pub struct Samples<'a> {
    /// No sample that is still to be taken is earlier.
    next_time: Time,
    /// In the order of time, so that no answer depends on how many are decoded at once.
    decoded: VecDeque<Sample>,
    last_decoded: Time,
    source: Source<'a>,
    reader: Reader<'a>,
}

enum Reader<'a> {
    /// For a thread that is alone, and never slept. A wide job has room for no more.
    Simple(Stream<'a>),
    Full(Box<FullReader<'a>>),
}

struct FullReader<'a> {
    thread: ThreadNumber,
    own: ThreadReader<'a>,
    /// The sample after the last wait.
    next: Option<ThreadSample>,
    others: Option<OtherThreads<'a>>,
    mpi_span: Range<Time>,
    slept: Slept,
    follows_sleeps: bool,
}

/// The thread's own sampled sleep while MPI could be called.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Slept {
    pub outside_mpi_ns: Time,
    pub inside_mpi_ns: Time,
}

impl<'a> Samples<'a> {
    pub fn new(threads: &WorldThreads<'a>, thread: ThreadIndex, activities: &'a Activities) -> Self {
        let (process, number) = (threads.process(thread), threads.number(thread));
        Self::of(process, number, threads.clock(thread), activities, threads.own_count())
    }

    /// `readers` is how many such there are at once.
    pub fn of(
        process: &'a Process,
        thread: ThreadNumber,
        mut clock: Clock<'a>,
        activities: &'a Activities,
        readers: usize,
    ) -> Self {
        let samples = &process.recorded.samples;
        let is_alone = samples.by_thread(MetricId::CPU).all(|(other, _)| other == thread);
        let reader = if is_alone && samples.by_thread(MetricId::BLOCKED).next().is_none() {
            Reader::Simple(Stream::new(process, MetricId::CPU, thread))
        } else {
            let (own, mpi_span, slept) = (ThreadReader::new(process, thread), clock.mpi_span(), Slept::default());
            let (next, others, follows_sleeps) = (None, None, false);
            Reader::Full(Box::new(FullReader { thread, own, next, others, mpi_span, slept, follows_sleeps }))
        };
        let batch = (MOST_DECODED / readers).max(LEAST_BATCH);
        let source = Source { process, clock, activities, marks: None, batch };
        Self { next_time: -FAR, decoded: VecDeque::new(), last_decoded: -FAR, source, reader }
    }

    /// Makes each sample tell which of these functions are on its stack.
    pub(crate) fn marking(mut self, marks: &'a FunctionMarks) -> Self {
        self.source.marks = Some(marks);
        self
    }

    /// For a thread that leaves the work to others. However it sleeps, it is taken to wait for them.
    pub(crate) fn following_sleeps(mut self, does_so: bool) -> Self {
        if let Reader::Full(reader) = &mut self.reader {
            reader.follows_sleeps = does_so;
        }
        self
    }

    /// A reader of the same process's `threads`, whose samples are their own.
    pub(crate) fn side_by_side(&self, threads: &[ThreadNumber]) -> SideBySide<'a> {
        SideBySide::new(self.source.clone(), threads)
    }

    #[inline]
    pub fn next_time(&self) -> Time {
        self.next_time
    }

    #[inline]
    pub fn next_before(&mut self, time: Time) -> Option<Sample> {
        while self.decoded.is_empty() && self.decode() {}
        self.next_time = self.decoded.front().map_or(FAR, |sample| sample.time);
        self.decoded.pop_front_if(|sample| sample.time < time)
    }

    /// The samples within `span` that are still to be taken.
    /// `None` if too many earlier ones have not been taken, as behind a run of polls whose next call is hours away.
    pub fn peek(&mut self, span: Range<Time>) -> Option<impl Iterator<Item = &Sample>> {
        while self.last_decoded < span.end && self.decoded.len() <= MOST_HELD && self.decode() {}
        let [start, end] = [span.start, span.end].map(|time| self.decoded.partition_point(|it| it.time < time));
        (end <= MOST_HELD).then(|| self.decoded.range(start.min(end)..end))
    }

    /// After the samples until `MPI_Finalize` have been taken.
    pub fn slept(&self) -> Slept {
        if let Reader::Full(reader) = &self.reader { reader.slept } else { Slept::default() }
    }

    /// Returns whether there was anything left.
    #[inline(never)]
    fn decode(&mut self) -> bool {
        let Self { decoded, last_decoded, source, reader, .. } = self;
        // Those that are left count too, so that the queue seldom has to grow.
        let more = source.batch - decoded.len().min(source.batch / 2);
        let mut push = |sample: Sample| {
            *last_decoded = sample.time.max(*last_decoded);
            if decoded.len() == decoded.capacity() {
                decoded.reserve_exact(more.min(decoded.len().max(LEAST_BATCH)));
            }
            decoded.push_back(Sample { time: *last_decoded, ..sample });
        };
        match reader {
            Reader::Simple(stream) if stream.has_ended() => false,
            Reader::Simple(stream) => {
                stream.decode(source, more, |it| push(it.sample));
                true
            }
            Reader::Full(reader) => reader.read(source, push),
        }
    }
}

impl<'a> FullReader<'a> {
    /// Visits one sample, or those of one wait.
    fn read(&mut self, source: &mut Source<'a>, mut visit: impl FnMut(Sample)) -> bool {
        let mut wait: Vec<ThreadSample> = Vec::new();
        while let Some(sample) = self.next.take().or_else(|| self.read_own(source)) {
            match wait.last() {
                None if sample.awaited == Awaited::Nobody => {
                    visit(sample.sample);
                    return true;
                }
                Some(last) if last.awaited != sample.awaited || wait.len() == LONGEST_WAIT => {
                    self.next = Some(sample);
                    break;
                }
                _ => wait.push(sample),
            }
        }
        let Some(end) = wait.last().map(|last| last.sample.time) else { return false };
        let others = self.others.get_or_insert_with(|| OtherThreads::new(source.clone(), self.thread));
        wait.into_iter().for_each(|sample| others.follow(sample, end, &mut visit));
        others.end_wait();
        true
    }

    fn read_own(&mut self, source: &mut Source) -> Option<ThreadSample> {
        let mut read = self.own.next(source)?;
        if self.follows_sleeps && read.is_asleep && read.awaited == Awaited::Nobody && read.sample.activity.is_work() {
            read.awaited = Awaited::Anybody;
        }
        if read.is_asleep && self.mpi_span.contains(&read.sample.time) {
            let Slept { outside_mpi_ns, inside_mpi_ns } = &mut self.slept;
            let sum = if read.sample.activity == Activity::OtherMpi { inside_mpi_ns } else { outside_mpi_ns };
            *sum = sum.saturating_add(read.sample.weight_ns);
        }
        Some(read)
    }
}
