//! What one thread did, as a sequence of symbols. Every source of steps is read in this form.

use std::ops::Range;

use kymo_job::Time;

/// Only damage gives a larger count, and sums of such would overflow.
const MOST_IN_STRETCH: u64 = 1 << 36;

/// Something that may repeat: an MPI site, a parallel region, a user region or a function.
#[derive(Clone, Copy, Debug, Default)]
pub struct Symbol {
    pub role: Role,
    /// How many spans are open around it.
    pub depth: u32,
    pub counting: Counting,
    /// Whether programs mostly have it after a step's work, as they do a reduction. It decides where nothing else does.
    pub follows_work: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Plain,
    /// `MPI_Barrier`, with which programs fence their timed loop.
    Fence,
    /// It repeats as often as timing has it, as a poll does, and so never marks steps.
    Incidental,
    /// The first of consecutive calls from one function. Each is an occurrence of its own site too.
    Visit,
    /// Several places that the records do not tell apart, such as the barriers of one parallel region.
    Merged,
}

/// What became of the occurrences that have no record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counting {
    /// There are none.
    #[default]
    AllRecorded,
    /// [`Event::Counted`] tells of them.
    Placed,
    /// Nothing tells when they were.
    Unplaced,
}

/// A call's position in one of MPI's channels or communicators. That numbering goes on during a pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub channel: (u32, u32, i32),
    pub ordinal: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Occurrence {
    pub symbol: usize,
    pub start: Time,
    pub end: Time,
    /// `start`, on a clock that stands still while the thread is in MPI.
    pub work: Time,
    pub position: Option<Position>,
}

pub enum Event<'a> {
    Seen(Occurrence),
    /// A stretch without records. A symbol that it lists has had so many occurrences since it was last listed. One that
    /// it does not list may have had some too, which a later stretch will tell of.
    Counted {
        span: Range<Time>,
        counts: &'a [(usize, u64)],
    },
}

/// The part of a thread's life in which it could have had events.
#[derive(Clone, Debug, Default)]
pub struct Extent {
    pub span: Range<Time>,
    /// In order. Nothing is recorded or counted in them.
    pub pauses: Vec<Range<Time>>,
    /// Whether the process was killed, or still runs.
    pub is_cut_off: bool,
}

impl Extent {
    pub fn pauses_before(&self, time: Time) -> usize {
        self.pauses.partition_point(|pause| pause.start < time)
    }
}

/// It is read several times, so that nobody has to hold its events.
pub trait Sequence {
    fn symbols(&self) -> &[Symbol];
    fn extent(&self) -> &Extent;
    /// In the order of their starts.
    fn read(&self, visit: impl FnMut(Event));
    /// The thread's samples in no order, each with a hash of the calls that led to its function.
    fn read_samples(&self, visit: impl FnMut(Time, u64));
}

/// Follows how often each symbol has occurred, and whether that is known exactly.
pub struct Counter<'a> {
    symbols: &'a [Symbol],
    counts: Vec<u64>,
    stretches: u64,
    /// For each symbol: `stretches` when it was last listed.
    listed_at: Vec<u64>,
}

impl<'a> Counter<'a> {
    pub fn new(symbols: &'a [Symbol]) -> Self {
        Self { symbols, counts: vec![0; symbols.len()], stretches: 0, listed_at: vec![0; symbols.len()] }
    }

    #[inline]
    pub fn add(&mut self, event: &Event) {
        match *event {
            Event::Seen(Occurrence { symbol, .. }) => self.counts[symbol] = self.counts[symbol].saturating_add(1),
            Event::Counted { counts, .. } => {
                self.stretches += 1;
                for &(symbol, count) in counts {
                    self.counts[symbol] = self.counts[symbol].saturating_add(count.min(MOST_IN_STRETCH));
                    self.listed_at[symbol] = self.stretches;
                }
            }
        }
    }

    pub fn at_least(&self, symbol: usize) -> u64 {
        self.counts[symbol]
    }

    /// `None` while some may be still to be told of.
    #[inline]
    pub fn exactly(&self, symbol: usize) -> Option<u64> {
        let is_exact = self.symbols[symbol].counting != Counting::Placed || self.listed_at[symbol] == self.stretches;
        is_exact.then(|| self.counts[symbol])
    }
}
