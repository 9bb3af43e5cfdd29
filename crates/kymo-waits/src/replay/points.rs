//! What a shard's threads hand to the replay in one round: all that it needs, with no calls or samples.

use std::ops::Range;

use kymo_job::Time;
use serde::{Deserialize, Serialize};

use super::counted::CountedTime;
use crate::graph::{Key, ThreadIndex};

/// A moment at which a thread's lead over the measured run changes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    pub time: Time,
    pub kind: PointKind,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum PointKind {
    /// With the index of its first lane among `saved_ns`.
    Saving(u32),
    /// The end of a call, which waited so long for its edges.
    Wait { waited_ns: f32, edges: Range<u32> },
}

/// What a call could not return without.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Edge {
    pub source: Source,
    /// When that came.
    pub time: Time,
    /// How long before the end of the call's wait that was.
    pub lag_ns: f32,
    /// How many messages it takes, one after another. 0 for an edge that no scenario changes.
    pub hops: u8,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Source {
    Thread(ThreadIndex),
    /// A thread's return to MPI, which let a message go on.
    Stall(ThreadIndex),
    /// The last to arrive of the members of one of the `collectives`.
    LastOf(u32),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Points {
    /// Each thread that has points, and where they end.
    pub threads: Vec<(ThreadIndex, u32)>,
    pub points: Vec<Point>,
    pub saved_ns: Vec<f32>,
    pub edges: Vec<Edge>,
    pub collectives: Vec<Key>,
    /// At any collective.
    pub arrivals: Vec<(Key, ThreadIndex, Time)>,
    pub counted: Vec<(ThreadIndex, CountedTime)>,
    /// The thread whose points are being added, and where the edges of its next wait begin.
    thread: ThreadIndex,
    first_edge: u32,
}

impl Points {
    /// It keeps its memory.
    pub fn emptied(mut self) -> Self {
        self.threads.clear();
        self.points.clear();
        self.saved_ns.clear();
        self.edges.clear();
        self.arrivals.clear();
        self.counted.clear();
        self.collectives.clear();
        Self { first_edge: 0, ..self }
    }

    /// `add` adds the points of one thread.
    #[inline]
    pub fn of_thread<T>(&mut self, thread: ThreadIndex, add: impl FnOnce(&mut Self) -> T) -> T {
        self.thread = thread;
        let (first, result) = (self.points.len(), add(self));
        if self.points.len() > first {
            self.threads.push((thread, self.points.len() as u32));
        }
        result
    }

    #[inline]
    pub fn add_saving(&mut self, time: Time, saved_ns: &[f32]) {
        self.points.push(Point { time, kind: PointKind::Saving(self.saved_ns.len() as u32) });
        self.saved_ns.extend_from_slice(saved_ns);
    }

    #[inline]
    pub fn add_edge(&mut self, source: Source, time: Time, hops: u8) {
        self.edges.push(Edge { source, time, lag_ns: 0.0, hops });
    }

    pub fn last_of(&mut self, instance: Key) -> Source {
        if self.collectives.last() != Some(&instance) {
            self.collectives.push(instance);
        }
        Source::LastOf(self.collectives.len() as u32 - 1)
    }

    #[inline]
    pub fn has_new_edges(&self) -> bool {
        self.edges.len() > self.first_edge as usize
    }

    /// Ends a call at `time`, which waited for the new edges throughout `wait`.
    #[inline]
    pub fn add_wait(&mut self, time: Time, wait: Range<Time>) {
        let edges = std::mem::replace(&mut self.first_edge, self.edges.len() as u32)..self.edges.len() as u32;
        self.edges[edges.start as usize..].iter_mut().for_each(|it| it.lag_ns = (wait.end - it.time).max(0) as f32);
        self.points.push(Point { time, kind: PointKind::Wait { waited_ns: (wait.end - wait.start) as f32, edges } });
    }

    #[inline]
    pub fn add_arrival(&mut self, instance: Key, time: Time) {
        self.arrivals.push((instance, self.thread, time));
    }

    pub fn add_counted(&mut self, counted: CountedTime) {
        if !counted.is_empty() {
            self.counted.push((self.thread, counted));
        }
    }
}
