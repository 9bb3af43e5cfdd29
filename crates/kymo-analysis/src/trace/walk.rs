//! A track's spans of every kind. The replay of its calls drives the walk, and other sources' spans are merged in.

use kymo_job::{Clock, ThreadNumber};
use kymo_profile::calls::{self, CallStream, Meanings, RegionId};

use super::Trace;
use super::tracks::Content;
use crate::sources;
use crate::spans::{Beginning, Edges, Intervals, Labels, MpiOperation, Nest, Records, Span, Time, TrackId, Visitor};

/// The replayed calls' source number in the [`Nest`]. The others' is their index in `Merge::others`.
const CALLS: u8 = u8::MAX;

struct OnlyEnds<F>(F);

impl<F: FnMut(&Span, &[MpiOperation])> Visitor for OnlyEnds<F> {
    #[inline(always)]
    fn begin(&mut self, _: &Span, _: &[MpiOperation]) {}

    #[inline(always)]
    fn end(&mut self, span: &Span, operations: &[MpiOperation]) {
        self.0(span, operations);
    }
}

impl Trace<'_> {
    /// Visits spans in the order of their ends. So spans of one depth come in the order of time, and never overlap.
    pub fn spans(&self, track: TrackId, visit: impl FnMut(&Span, &[MpiOperation])) {
        self.walk(track, &mut OnlyEnds(visit));
    }

    pub fn walk(&self, track: TrackId, visitor: &mut impl Visitor) {
        let records = self.records_of(track);
        let nest = Nest::new(track, &records.windows, visitor);
        match self.tracks[track.index()].content {
            Content::Thread(thread) => self.walk_thread(records, thread, nest),
            Content::OfSource(place, key) => {
                let mut intervals = Intervals::new(nest);
                sources::ALL[place].track_spans(records, key, &self.labels, &mut |interval| intervals.add(interval));
                intervals.finish();
            }
        }
    }

    fn walk_thread<'a, V: Visitor>(&'a self, records: &'a Records, thread: ThreadNumber, nest: Nest<'a, V>) {
        let mut others: Vec<_> = sources::ALL
            .iter()
            .filter_map(|it| it.thread_spans(self.analysis, records, thread, &self.labels))
            .collect();
        if !V::NEEDS_OPERATIONS {
            others.iter_mut().for_each(|edges| edges.omit_operations());
        }
        let mut merge = Merge { nest, others, due: Time::MIN };
        if let Some(stream) = CallStream::all_of(records.process).find(|stream| stream.thread() == thread) {
            let meanings = self.analysis.catalog().meanings(records.process);
            stream.replay(&mut Calls { merge: &mut merge, meanings, clock: records.clock(), is_shown: Vec::new() });
        }
        merge.take_until(Time::MAX);
    }
}

struct Merge<'a, V> {
    nest: Nest<'a, V>,
    others: Vec<Box<dyn Edges + 'a>>,
    /// No source in `others` has an edge before this time.
    due: Time,
}

impl<V: Visitor> Merge<'_, V> {
    /// Takes the edges before `time`.
    fn take_until(&mut self, time: Time) {
        loop {
            let next = (0..).zip(&mut self.others).filter_map(|(source, it)| Some((it.next_time()?, source))).min();
            self.due = next.map_or(Time::MAX, |(due, _)| due);
            let Some((due, source)) = next.filter(|_| self.due < time) else { return };
            match self.others[usize::from(source)].take(&mut self.nest.operations) {
                Some(beginning) => self.nest.begin(source, due, beginning),
                None => self.nest.end(source, due, 0),
            }
        }
    }
}

struct Calls<'m, 'a, V> {
    merge: &'m mut Merge<'a, V>,
    meanings: Meanings,
    clock: Clock<'a>,
    /// One for each open call: false if the filters leave it out.
    is_shown: Vec<bool>,
}

impl<V: Visitor> Calls<'_, '_, V> {
    #[inline(always)]
    fn reach(&mut self, tick: u64) -> Time {
        let time = self.clock.time(tick);
        if self.merge.due < time {
            self.merge.take_until(time);
        }
        time
    }
}

impl<V: Visitor> calls::Visitor for Calls<'_, '_, V> {
    #[inline(always)]
    fn begin(&mut self, tick: u64, id: u32, is_call: bool) {
        let meaning = self.meanings.get(id);
        self.is_shown.push(meaning.region != RegionId::NONE);
        if meaning.region != RegionId::NONE {
            let beginning =
                Beginning::plain(Labels::region(meaning.region), is_call && meaning.called != RegionId::NONE);
            let time = self.reach(tick);
            self.merge.nest.begin(CALLS, time, beginning);
        }
    }

    #[inline(always)]
    fn end(&mut self, span: calls::Span) {
        let newer = self.is_shown[span.depth + 1..].iter().filter(|&&is_shown| is_shown).count();
        let is_shown = match self.is_shown.len() == span.depth + 1 {
            true => self.is_shown.pop() == Some(true),
            false => self.is_shown.remove(span.depth),
        };
        if is_shown {
            let time = self.reach(span.end);
            self.merge.nest.end(CALLS, time, newer);
        }
    }
}
