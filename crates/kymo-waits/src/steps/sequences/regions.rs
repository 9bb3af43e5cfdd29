//! One thread's outermost user regions and instrumented functions.

use indexmap::IndexSet;
use kymo_format::fact::Name;
use kymo_job::{Clock, Code, Correction, Process, ThreadNumber, Time};
use kymo_profile::calls::{CallStream, Span, Visitor, is_throttling};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::steps::sequence::{Counting, Event, Extent, Occurrence, Sequence, Symbol};

/// Hooks make too many calls to read three times. So they are read once, and as many levels are kept as fit in this.
const MOST_KEPT: usize = 1 << 20;

#[derive(Clone, Copy)]
struct KeptCall {
    id: u32,
    depth: u32,
    begin: u64,
    end: u64,
}

pub struct Regions<'a> {
    process: &'a Process,
    pub thread: ThreadNumber,
    calls: Vec<KeptCall>,
    /// An id and a depth, for each symbol. A helper that the loop and its callees both call is then two symbols.
    keys: IndexSet<(u32, u32), FxBuildHasher>,
    symbols: Vec<Symbol>,
    extent: Extent,
    /// Whether records are missing that nothing has counted.
    pub is_damaged: bool,
}

/// Keeps the calls that are less deep than `levels`, in the order of their starts.
struct OuterLevels {
    calls: Vec<KeptCall>,
    levels: u32,
    depth: u32,
    /// For each open call that is not too deep: its place in `calls`, unless it began unseen.
    open: Vec<Option<usize>>,
}

impl OuterLevels {
    #[cold]
    fn make_room(&mut self) {
        let mut depths = Vec::from_iter(self.calls.iter().map(|call| call.depth));
        // Freeing a part each time keeps the work linear.
        self.levels = *depths.select_nth_unstable(MOST_KEPT * 3 / 4).1;
        self.calls.retain(|call| call.depth < self.levels);
        self.open.truncate(self.levels as usize);
        let mut still_open = self.calls.iter().enumerate().filter(|(_, call)| call.end == u64::MAX);
        for place in self.open.iter_mut().filter(|place| place.is_some()) {
            *place = still_open.next().map(|(place, _)| place);
        }
    }
}

impl Visitor for OuterLevels {
    #[inline]
    fn begin(&mut self, tick: u64, id: u32, is_call: bool) {
        if self.depth < self.levels {
            self.open.push(is_call.then_some(self.calls.len()));
            self.calls.extend(is_call.then_some(KeptCall { id, depth: self.depth, begin: tick, end: u64::MAX }));
            if self.calls.len() >= MOST_KEPT {
                self.make_room();
            }
        }
        self.depth += 1;
    }

    #[inline]
    fn end(&mut self, span: Span) {
        self.depth -= 1;
        if span.depth < self.open.len()
            && let Some(place) = self.open.remove(span.depth)
        {
            self.calls[place].end = span.end.min(u64::MAX - 1);
        }
    }
}

impl<'a> Regions<'a> {
    pub fn has_user_regions(process: &Process) -> bool {
        process.recorded.names.by_id.values().any(|name| name.kind == Name::REGION)
    }

    /// Of the first thread that made calls.
    pub fn of(process: &'a Process) -> Option<Self> {
        let (stream, names) = (CallStream::all_of(process).next()?, &process.recorded.names);
        let mut outer = OuterLevels { calls: Vec::new(), levels: u32::MAX, depth: 0, open: Vec::new() };
        let (thread, outcome) = (stream.thread(), stream.replay(&mut outer));
        let is_damaged =
            outcome.unreadable_chunks > 0 || process.recorded.image.missing_chunks(kymo_format::chunk::Kind::CALLS) > 0;

        let counted = names.counted().filter(|(count, name)| is_throttling(count.thread) && name.is_region());
        let counted = counted.map(|(count, _)| (count.thread, count.id));
        let unplaced = FxHashSet::from_iter(counted.chain(names.summed_calls().map(|it| (it.thread, it.id))));
        let keys = IndexSet::from_iter(outer.calls.iter().map(|call| (call.id, call.depth)));
        let symbol = |&(id, depth): &(u32, u32)| {
            let counting = if unplaced.contains(&(thread, id)) { Counting::Unplaced } else { Counting::AllRecorded };
            Symbol { depth, counting, ..Symbol::default() }
        };
        let extent = super::extent(process, &mut Clock::new(process, &Correction::default()), None);
        let symbols = keys.iter().map(symbol).collect();
        Some(Self { process, thread, calls: outer.calls, keys, symbols, extent, is_damaged })
    }

    fn name(&self, symbol: usize) -> Option<&kymo_job::Name> {
        self.process.recorded.names.by_id.get(&self.keys[symbol].0)
    }

    pub fn is_user_region(&self, symbol: usize) -> bool {
        self.name(symbol).is_some_and(|name| name.kind == Name::REGION)
    }

    pub fn describe(&self, symbol: usize, code: &Code) -> String {
        let Some(name) = self.name(symbol) else { return "a call of [unknown]".to_owned() };
        let function = code.locations(self.process.recorded.modules.instruction(name.frame)).first();
        match (name.kind, function) {
            (Name::FUNCTION, Some(&it)) => format!("the call of {}", kymo_symbols::shorten(code.name(it))),
            (Name::FUNCTION, None) => "a call of [unknown]".to_owned(),
            (Name::FORT_FUNCTION, _) => format!("the call of {}", name.text),
            _ => format!("the region '{}'", name.text),
        }
    }
}

impl Sequence for Regions<'_> {
    fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    fn extent(&self) -> &Extent {
        &self.extent
    }

    fn read_samples(&self, visit: impl FnMut(Time, u64)) {
        super::read_samples(self.process, self.thread, visit);
    }

    fn read(&self, mut visit: impl FnMut(Event)) {
        let uncorrected = Correction::default();
        let mut clock = Clock::new(self.process, &uncorrected);
        for call in &self.calls {
            if let Some(symbol) = self.keys.get_index_of(&(call.id, call.depth)) {
                let start = clock.time(call.begin);
                let end = clock.time(call.end).max(start);
                visit(Event::Seen(Occurrence { symbol, start, end, work: start, position: None }));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_calls_lose_their_deepest_level_and_the_rest_keep_their_ends() {
        let mut outer = OuterLevels { calls: Vec::new(), levels: u32::MAX, depth: 0, open: Vec::new() };
        let length = MOST_KEPT as u64 / 4;
        for begin in (0..10).map(|step| step * length) {
            outer.begin(begin, 1, true);
            for tick in begin..begin + length {
                outer.begin(tick, 2, true);
                outer.end(Span { id: 2, begin: tick, end: tick, depth: 1 });
            }
            outer.end(Span { id: 1, begin, end: begin + length, depth: 0 });
        }
        let kept = outer.calls.iter().map(|call| (call.id, call.begin, call.end));
        assert!(kept.eq((0..10).map(|step| (1, step * length, (step + 1) * length))));
    }
}
