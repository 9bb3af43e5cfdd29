//! Turns one thread's events into spans, each with its begin, end and depth.

use std::ops::Range;

use kymo_format::calls::{self, Event, Listed, Transfer};
use kymo_format::chunk::Kind;
use kymo_format::limits::{self, Refusal};
use kymo_format::read::Chunk;
use kymo_job::{Process, ThreadCalls, ThreadNumber};
use serde::{Deserialize, Serialize};

/// One call or region, in ticks, or the part of it that lies in the chunks replayed.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub id: u32,
    pub begin: u64,
    pub end: u64,
    /// How many older calls are open at its end.
    pub depth: usize,
}

/// Ticks never go back, and every span that begins also ends.
pub trait Visitor {
    /// Without `is_call`, it began earlier: in a chunk that is not replayed, in a pause, or before its fiber waited.
    fn begin(&mut self, _tick: u64, _id: u32, _is_call: bool) {}
    fn end(&mut self, _span: Span) {}
    fn line(&mut self, _tick: u64, _id: u32) {}
    fn transfer(&mut self, _tick: u64, _transfer: Transfer) {}
}

impl<A: Visitor, B: Visitor> Visitor for (A, B) {
    fn begin(&mut self, tick: u64, id: u32, is_call: bool) {
        self.0.begin(tick, id, is_call);
        self.1.begin(tick, id, is_call);
    }

    fn end(&mut self, span: Span) {
        self.0.end(span);
        self.1.end(span);
    }

    fn line(&mut self, tick: u64, id: u32) {
        self.0.line(tick, id);
        self.1.line(tick, id);
    }

    fn transfer(&mut self, tick: u64, transfer: Transfer) {
        self.0.transfer(tick, transfer);
        self.1.transfer(tick, transfer);
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    /// The ids that the thread never closed, although nothing after its last event was paused.
    pub left_open: Vec<u32>,
    pub unreadable_chunks: u64,
    /// A sentence on the format's limit that made a chunk unreadable, if any did.
    pub refusal: Option<String>,
}

pub struct CallStream<'a> {
    process: &'a Process,
    facts: &'a ThreadCalls,
    chunks: &'a [Chunk],
}

impl<'a> CallStream<'a> {
    pub fn all_of(process: &'a Process) -> impl Iterator<Item = Self> {
        let chunks = |thread| process.recorded.image.thread_stream(Kind::CALLS, thread).chunks;
        process.recorded.calls.iter().map(move |facts| Self { process, facts, chunks: chunks(facts.thread) })
    }

    pub fn thread(&self) -> ThreadNumber {
        self.facts.thread
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    pub fn replay(&self, visitor: &mut impl Visitor) -> Outcome {
        self.replay_run(0..self.chunk_count(), visitor)
    }

    /// Runs that adjoin cover each tick and each event exactly once. A run can only start at a chunk that lists all
    /// the open calls, so both of its bounds move on to the next such chunk.
    pub fn replay_run(&self, run: Range<usize>, visitor: &mut impl Visitor) -> Outcome {
        let mut thread = Thread { process: self.process, open: Vec::new(), unseen: 0, floor: 0, tick: 0, visitor };
        let (mut outcome, mut reader) = (Outcome::default(), self.process.recorded.image.reader());
        let (mut has_started, mut next_sequence) = (run.start == 0, Some(0));
        for (index, chunk) in self.chunks.iter().enumerate().skip(run.start) {
            if !has_started && index >= run.end {
                break;
            }
            let records = reader.records(chunk).ok();
            let opening = records.and_then(|records| calls::whole_stack(chunk.header.first_tick, records));
            if !has_started && opening.is_none() {
                continue;
            }
            let follows_on = has_started && next_sequence == Some(chunk.header.sequence);
            if !follows_on {
                // What happened in between is unknown, so that time belongs to nothing.
                thread.close_from(0);
                thread.advance(opening.as_ref().map_or(chunk.header.first_tick, |(tick, _)| *tick));
            }
            has_started = true;
            if let Some((tick, listed)) = opening.filter(|_| index >= run.end) {
                thread.restack(tick, listed.len(), listed);
                thread.close_from(0);
                return outcome;
            }
            let decoded = records.ok_or(Refusal::Malformed).and_then(|it| thread.decode(chunk.header.first_tick, it));
            let is_whole = decoded.is_ok();
            let limit = decoded.err().and_then(Refusal::limit);
            outcome.refusal =
                outcome.refusal.or(limit.map(|it| it.refusal(&self.process.recorded.image.files.stream())));
            outcome.unreadable_chunks += u64::from(!is_whole);
            next_sequence = chunk.header.sequence.checked_add(1).filter(|_| is_whole);
        }
        if next_sequence.is_some() {
            if !self.process.recorded.pauses.any_after(thread.tick) {
                outcome.left_open = thread.open.iter().map(|call| call.id).collect();
            }
            thread.advance(self.end_tick());
        }
        thread.close_from(0);
        outcome
    }

    fn end_tick(&self) -> u64 {
        let Self { process, facts, .. } = self;
        let is_final = process.recorded.exit.is_some() || process.recorded.exec.is_some();
        // A thread's usage is recorded as it ends. After a kill, a record that it outlived was only a periodic one.
        let is_last = |&tick: &u64| tick >= facts.last_tick && (is_final || facts.thread != ThreadNumber::MAIN);
        let ended = process.recorded.threads.get(&facts.thread).map(|usage| usage.last_tick).filter(is_last);
        ended.unwrap_or_else(|| process.recorded.timeline.tick_at(process.end_s))
    }
}

struct Open {
    id: u32,
    begin: u64,
}

struct Thread<'a, V> {
    process: &'a Process,
    open: Vec<Open>,
    /// Open calls that are too deep for a stack record to list, and were not seen to begin. They have no name, so they
    /// are only a number: a record of a few bytes may claim millions.
    unseen: usize,
    /// How many of `open` are older than the unseen calls, or 0 if there are none.
    floor: usize,
    /// Of the latest event.
    tick: u64,
    visitor: &'a mut V,
}

impl<V: Visitor> Thread<'_, V> {
    fn decode(&mut self, first_tick: u64, records: &[u8]) -> Result<(), Refusal> {
        calls::decode(
            first_tick,
            records,
            #[inline(always)]
            |tick, event| match event {
                Event::Enter { id } => {
                    self.advance(tick);
                    self.begin(id, true);
                }
                Event::Resume { id } => {
                    self.advance(tick);
                    self.begin(id, false);
                }
                Event::Close { newer: 0 } => {
                    self.advance(tick);
                    self.close_newest();
                }
                Event::Close { newer } => {
                    self.advance(tick);
                    self.close_older(newer);
                }
                Event::Stack { depth, listed } => self.restack(tick, depth, listed),
                Event::Line { id } => {
                    self.advance(tick);
                    self.visitor.line(self.tick, id);
                }
                Event::Transfer(transfer) => {
                    self.advance(tick);
                    self.visitor.transfer(self.tick, transfer);
                }
            },
        )?;
        Ok(limits::OPEN_CALLS.check((self.open.len() + self.unseen) as u64).map(drop)?)
    }

    #[inline(always)]
    fn advance(&mut self, tick: u64) {
        self.tick = self.tick.max(tick);
    }

    #[inline(always)]
    fn begin(&mut self, id: u32, is_call: bool) {
        self.open.push(Open { id, begin: self.tick });
        self.visitor.begin(self.tick, id, is_call);
    }

    #[inline(always)]
    fn close_newest(&mut self) {
        if self.open.len() <= self.floor {
            self.close_unseen();
        } else if let Some(Open { id, begin }) = self.open.pop() {
            self.visitor.end(Span { id, begin, end: self.tick, depth: self.open.len() });
        }
    }

    #[cold]
    fn close_unseen(&mut self) {
        self.set_unseen(self.unseen.saturating_sub(1), self.floor);
    }

    fn set_unseen(&mut self, unseen: usize, floor: usize) {
        (self.unseen, self.floor) = (unseen, if unseen > 0 { floor } else { 0 });
    }

    #[cold]
    fn close_older(&mut self, mut newer: usize) {
        match newer.checked_sub(self.open.len() - self.floor) {
            Some(beneath) if beneath < self.unseen => return self.close_unseen(),
            Some(_) => newer -= self.unseen,
            None => {}
        }
        if let Some(depth) = self.open.len().checked_sub(newer + 1) {
            self.floor -= usize::from(depth < self.floor);
            let Open { id, begin } = self.open.remove(depth);
            self.visitor.end(Span { id, begin, end: self.tick, depth });
        }
    }

    fn close_from(&mut self, depth: usize) {
        self.set_unseen(0, 0);
        while self.open.len() > depth {
            self.close_newest();
        }
    }

    #[cold]
    fn restack(&mut self, tick: u64, depth: usize, listed: Listed) {
        // The stack changed unseen, before a fork or during a pause. Since then every change would have been recorded.
        let recorded = &self.process.recorded;
        let forked = recorded.timeline.first_pair().filter(|_| recorded.identity.forked).map(|pair| pair.tick);
        let since = recorded.pauses.latest_end(tick).or(forked).filter(|&since| since > self.tick);
        self.advance(since.unwrap_or(tick).min(tick));

        let mut ids: Vec<u32> = listed.collect();
        let oldest = if self.unseen > 0 { &self.open[..self.floor] } else { &self.open[..] };
        let same = oldest.iter().zip(&ids).take_while(|(call, id)| call.id == **id).count();
        let is_as_deep = depth == self.open.len() + self.unseen;
        if same < ids.len() || !is_as_deep {
            let mut newest = Vec::new();
            if is_as_deep {
                let (beneath, above) = self.open.split_at(self.floor);
                ids.extend(beneath.iter().skip(ids.len()).map(|call| call.id));
                newest
                    .extend(above.iter().skip(ids.len().saturating_sub(self.floor + self.unseen)).map(|call| call.id));
            }
            self.close_from(same);
            ids[same..].iter().for_each(|&id| self.begin(id, false));
            self.set_unseen(depth - ids.len() - newest.len(), ids.len());
            for id in newest {
                self.begin(id, false);
            }
        }
        self.advance(tick);
    }
}
