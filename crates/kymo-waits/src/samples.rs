//! One thread's samples as activities, in order and a few at a time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;

use kymo_format::chunk::Kind;
use kymo_format::read::Chunk;
use kymo_format::sample::Context;
use kymo_format::stack::Interned;
use kymo_job::{Clock, FAR, Process, Time};

use crate::activity::{Activities, Activity};
use crate::graph::{ThreadIndex, WorldThreads};

/// Samples that are decoded at once: of all the threads that this process works on, and at least of one.
const MOST_DECODED: usize = 1 << 20;
const LEAST_DECODED_IN_THREAD: usize = 64;
/// Several times what a round and the largest chunk hold together.
const MOST_HELD: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Time,
    pub weight_ns: Time,
    pub activity: Activity,
}

thread_local! {
    /// Reused, since making a context clears 70 kB.
    static CONTEXT: RefCell<Box<Context>> = RefCell::new(Box::new(Context::new(0)));
}

pub struct Samples<'a> {
    /// No sample that is still to be taken is earlier.
    next_time: Time,
    /// In the order of time, so that no answer depends on how many are decoded at once.
    decoded: VecDeque<Sample>,
    last_decoded: Time,
    process: &'a Process,
    clock: Clock<'a>,
    activities: &'a Activities,
    chunks: &'a [Chunk],
    /// How many samples of `chunks[0]` have been decoded, and the most that one `decode` adds.
    skipped: usize,
    most: usize,
}

impl<'a> Samples<'a> {
    pub fn new(threads: &WorldThreads<'a>, thread: ThreadIndex, activities: &'a Activities) -> Self {
        let process = threads.process(thread);
        Self {
            next_time: -FAR,
            decoded: VecDeque::new(),
            last_decoded: -FAR,
            process,
            clock: threads.clock(thread),
            activities,
            chunks: process.recorded.image.thread_stream(Kind::SAMPLES, threads.number(thread)).chunks,
            skipped: 0,
            most: (MOST_DECODED / threads.own_count()).max(LEAST_DECODED_IN_THREAD),
        }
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

    /// Returns whether there was a chunk. A chunk's table of stacks is too large to keep for every thread of a wide
    /// job, so there the chunk is decoded again from its start each time.
    #[inline(never)]
    fn decode(&mut self) -> bool {
        let Some(chunk) = self.chunks.first() else { return false };
        let records = self.process.recorded.image.records(chunk).unwrap_or_default();
        // Those that are left count too, so that the queue seldom has to grow.
        let more = self.most - self.decoded.len().min(self.most / 2);
        let (wanted, mut count, mut by_stack) = (self.skipped..self.skipped + more, 0, Vec::new());
        self.decoded.reserve_exact(more.min(records.len() / 2));
        let take = |sample: &kymo_format::sample::Sample, stack: Interned| {
            if wanted.contains(&count) {
                by_stack.resize(by_stack.len().max(stack.id + 1), None);
                let activity =
                    *by_stack[stack.id].get_or_insert_with(|| self.activities.of_stack(sample.stack, self.process));
                let weight_ns = sample.weight().min(1 << 40) as Time;
                // A thread that moves between cores may see the counter step back.
                self.last_decoded = self.clock.time(sample.tick).max(self.last_decoded);
                self.decoded.push_back(Sample { time: self.last_decoded, weight_ns, activity });
            }
            count += 1;
            count <= wanted.end
        };
        // Damage was reported when the job was read.
        _ = CONTEXT.with_borrow_mut(|context| context.decode_while(chunk.header.first_tick, &records, take));
        (self.chunks, self.skipped) =
            if count > wanted.end { (self.chunks, wanted.end) } else { (&self.chunks[1..], 0) };
        true
    }
}
