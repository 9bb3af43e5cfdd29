//! The order in which calls are taken up: in rounds, and within a round a lane at a time.
//!
//! The strict order of time would change lanes at every call, and miss the cache each time in a wide job. All that
//! blame and the critical path need is that a wait comes after what the late lane did before it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::{BATCH, Matcher, Outcome, Transfer};
use crate::mpi::time::{FAR, Time};

/// Bounds the samples by which one lane runs ahead of another.
const LONGEST_ROUND_NS: Time = 30_000_000;

/// Lanes by a time, earliest first.
type Queue = BinaryHeap<Reverse<(Time, usize)>>;

/// A lane on its way through a round. A wait that returned at `before` needs its calls up to `until`.
#[derive(Clone, Copy)]
struct Errand {
    lane: usize,
    until: Time,
    before: Time,
}

impl Matcher<'_> {
    /// Each lane's outcomes, and the messages that it received, come in the order of time.
    pub fn run(&mut self, mut on_transfer: impl FnMut(Transfer), mut on_outcome: impl FnMut(&Outcome)) {
        let queued = |matcher: &Self, lane: usize| Some(Reverse((matcher.lanes[lane].due()?, lane)));
        let mut due: Queue = (0..self.lanes.len()).filter_map(|lane| queued(self, lane)).collect();
        let mut unread: Queue = (0..self.lanes.len()).map(|lane| Reverse((-FAR, lane))).collect();
        let (mut round, mut errands) = (Vec::new(), Vec::new());
        while let Some(&Reverse((first, _))) = due.peek() {
            let end = self.read_on(&mut unread).min(first + LONGEST_ROUND_NS);
            while let Some(Reverse((_, lane))) = due.peek_mut().filter(|it| it.0.0 <= end).map(PeekMut::pop) {
                round.push(lane);
            }
            round.sort_unstable();
            for &lane in &round {
                errands.push(Errand { lane, until: Time::MAX, before: end + 1 });
                while let Some(&errand) = errands.last() {
                    match self.advance(errand, end, &mut on_transfer, &mut on_outcome) {
                        Some(first) => errands.push(first),
                        None => _ = errands.pop(),
                    }
                }
            }
            due.extend(round.drain(..).filter_map(|lane| queued(self, lane)));
        }
    }

    /// Reads until the lane that is furthest behind has a whole batch. Returns until when everything is announced.
    fn read_on(&mut self, unread: &mut Queue) -> Time {
        while let Some(mut earliest) = unread.peek_mut() {
            let Reverse((listed, lane)) = *earliest;
            let missing = BATCH.saturating_sub(self.lanes[lane].ahead.len());
            let has_ended = missing > 0 && !self.read(lane, missing);
            match self.lanes[lane].ahead.back().filter(|_| !has_ended) {
                Some((last, _)) if last.entered == listed && missing == 0 => return listed,
                Some((last, _)) => earliest.0.0 = last.entered,
                None => _ = PeekMut::pop(earliest),
            }
        }
        FAR
    }

    /// Takes up a lane's calls until the round's `end`, or until one waited for a lane that is not that far.
    /// Returns that lane's errand, if this one cannot be done without it.
    #[inline]
    fn advance(
        &mut self,
        errand: Errand,
        end: Time,
        on_transfer: &mut impl FnMut(Transfer),
        on_outcome: &mut impl FnMut(&Outcome),
    ) -> Option<Errand> {
        loop {
            let due = self.lanes[errand.lane].due().filter(|&due| due <= end)?;
            let mut outcome = self.outcome(errand.lane)?;
            if let Some(late) = outcome.wait.map(|wait| wait.late)
                && let first = (Errand { lane: late.lane as usize, until: late.time, before: due })
                && self.is_open(first)
            {
                // Returns get earlier from one errand to the next, so errands never form a cycle.
                return self.is_open(errand).then_some(first);
            }
            self.take(&mut outcome, on_transfer)?;
            on_outcome(&outcome);
        }
    }

    #[inline]
    fn is_open(&self, Errand { lane, until, before }: Errand) -> bool {
        let lane = &self.lanes[lane];
        lane.next_entered().is_some_and(|entered| entered < until) && lane.due().is_some_and(|due| due < before)
    }
}
