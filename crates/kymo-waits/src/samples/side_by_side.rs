//! The samples of several threads of a process, merged in the order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kymo_job::{FAR, ThreadNumber, Time};
use rustc_hash::FxHashMap;

use super::reader::{Source, ThreadReader, ThreadSample};

/// Only the threads that are alive have a reader.
pub struct SideBySide<'a> {
    source: Source<'a>,
    /// Each thread's next sample, or its start while it has no reader.
    turns: BinaryHeap<Reverse<(Time, ThreadNumber)>>,
    readers: FxHashMap<ThreadNumber, (ThreadReader<'a>, ThreadSample)>,
}

impl<'a> SideBySide<'a> {
    pub(super) fn new(mut source: Source<'a>, threads: &[ThreadNumber]) -> Self {
        let mut start = |thread| {
            source.process.recorded.threads.get(thread).map_or(-FAR, |usage| source.clock.time(usage.first_tick))
        };
        let turns = threads.iter().map(|thread| Reverse((start(thread), *thread))).collect();
        source.batch = (source.batch / threads.len().max(1)).max(super::LEAST_BATCH);
        Self { source, turns, readers: FxHashMap::default() }
    }

    pub fn next_before(&mut self, time: Time) -> Option<(ThreadNumber, ThreadSample)> {
        loop {
            let &Reverse((_, thread)) = self.turns.peek().filter(|Reverse((next, _))| *next < time)?;
            self.turns.pop();
            let (reader, due) = self.readers.remove(&thread).unzip();
            let mut reader = reader.unwrap_or_else(|| ThreadReader::new(self.source.process, thread));
            if let Some(next) = reader.next(&mut self.source) {
                self.turns.push(Reverse((next.sample.time, thread)));
                self.readers.insert(thread, (reader, next));
            }
            if let Some(due) = due {
                return Some((thread, due));
            }
        }
    }
}
