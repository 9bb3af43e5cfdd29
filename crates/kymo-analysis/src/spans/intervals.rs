//! Turns whole spans, which come in roughly the order of time, into begins and ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::nesting::{Beginning, Nest};
use super::{LabelId, Time, Visitor};

/// How many spans are buffered for sorting. A span that arrives further out of order has its start moved later.
const MOST_HELD: usize = 1 << 16;
const SOURCE: u8 = 0;

/// Ordered for a max-heap: the earliest start is popped first, and among equal starts the longest span.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Held {
    start: Reverse<Time>,
    end: Time,
    label: LabelId,
    bytes: u64,
}

/// A whole span.
pub struct Interval {
    pub start: Time,
    pub end: Time,
    pub label: LabelId,
    pub bytes: u64,
}

pub struct Intervals<'a, V> {
    nest: Nest<'a, V>,
    held: BinaryHeap<Held>,
    /// The end times of the open spans, oldest first.
    ends: Vec<Time>,
}

impl<'a, V: Visitor> Intervals<'a, V> {
    pub fn new(nest: Nest<'a, V>) -> Self {
        Self { nest, held: BinaryHeap::new(), ends: Vec::new() }
    }

    pub fn add(&mut self, Interval { start, end, label, bytes }: Interval) {
        self.held.push(Held { start: Reverse(start), end, label, bytes });
        self.release_down_to(MOST_HELD);
    }

    pub fn finish(mut self) {
        self.release_down_to(0);
        self.end_until(Time::MAX);
    }

    fn release_down_to(&mut self, count: usize) {
        while self.held.len() > count
            && let Some(Held { start: Reverse(start), end, label, bytes }) = self.held.pop()
        {
            self.end_until(start);
            self.nest.begin(SOURCE, start, Beginning { bytes, ..Beginning::plain(label, true) });
            self.ends.push(end);
        }
    }

    fn end_until(&mut self, time: Time) {
        while let Some((end, newer)) = self.ends.iter().rev().copied().zip(0..).min().filter(|&(end, _)| end <= time) {
            self.ends.remove(self.ends.len() - 1 - newer);
            self.nest.end(SOURCE, end, newer);
        }
    }
}
