//! Finds the last partner of a call, and lets go of its messages and collectives.
//!
//! A nonblocking receive is recorded only when it completes. So a send that may have blocked reads further ahead in its
//! receiver's lanes.

use kymo_format::mpi::Pattern;

use super::{BATCH, Matcher, Need, Outcome, Transfer, Wait, WaitKind};
use crate::mpi::flights::{Arrival, FlightId, Flights};
use crate::mpi::meetings::Needed;
use crate::mpi::sites::Manner;
use crate::mpi::steps::Form;
use crate::mpi::time::{FAR, Time, seconds};

/// A send that was over this soon is not worth reading ahead for.
const LEAST_BLOCKED_NS: Time = 2_000;

impl Matcher<'_> {
    /// Of a lane's first call, which stays there until it is [`Self::take`]n.
    #[inline(always)]
    pub(super) fn outcome(&mut self, lane: usize) -> Option<Outcome> {
        let (step, needs) = *self.lanes[lane].ahead.front()?;
        let (is_bare, lacks_partner) = (needs == 0, step.form == Form::Unfinished && step.manner != Manner::Local);
        let mut outcome =
            Outcome { lane: lane as u32, step, wait: None, lacks_partner, is_bare, met: None, next_entered: None };
        let success = self.lanes[lane].ahead.get(1).filter(|_| matches!(step.form, Form::Polls(_)));
        let (returned, needs) = success.map_or((step.exited, needs), |(success, needs)| (success.exited, *needs));
        for index in 0..needs {
            self.judge(self.lanes[lane].needs[index], returned, &mut outcome);
        }
        outcome.met = outcome.met.filter(|_| !is_bare);
        Some(outcome)
    }

    #[inline(always)]
    pub(super) fn take(&mut self, outcome: &mut Outcome, on_transfer: &mut impl FnMut(Transfer)) -> Option<()> {
        let lane = outcome.lane as usize;
        for _ in 0..self.lanes[lane].ahead.pop_front()?.1 {
            let need = self.lanes[lane].needs.pop_front()?;
            self.settle(need, outcome, on_transfer);
        }
        if self.lanes[lane].ahead.len() < 2 {
            self.read(lane, BATCH);
        }
        outcome.next_entered = self.lanes[lane].next_entered();
        Some(())
    }

    /// Of several needs, the one met last decides, so that waits that overlap count once.
    #[inline(always)]
    fn judge(&mut self, need: Need, returned: Time, outcome: &mut Outcome) {
        let entered = outcome.step.entered;
        let (kind, late) = match need {
            Need::Receive(id) | Need::Probe(id) => {
                if self.flights[id].sent().is_none() {
                    self.read_ahead(self.flights[id].key.sender, |flights| flights[id].sent().is_some());
                }
                let Some(sent) = self.flights[id].sent() else { return outcome.lacks_partner = true };
                // Nothing is received before it was sent, whatever two clocks say.
                (WaitKind::LateSender, Arrival { time: sent.time.min(returned), ..sent })
            }
            Need::Send(id) => match self.flights[id].posted().or_else(|| self.seek_receive(id, returned, outcome)) {
                Some(posted) => (WaitKind::LateReceiver, posted),
                None => return,
            },
            Need::Collective(seat) => match self.meetings.needed(&seat, self.world_has_gaps) {
                Needed::Nobody => return,
                // Without gaps, a member that is yet to be read came after this call returned.
                Needed::Unseen => return outcome.lacks_partner |= self.world_has_gaps,
                Needed::Member(last) => {
                    if seat.pattern == Pattern::AllToAll && last.time <= returned {
                        outcome.met = Some((seat.membership.communicator, last.time));
                    }
                    (WaitKind::Collective, last)
                }
            },
            Need::Unmatchable => return outcome.lacks_partner = true,
        };
        let is_latest = outcome.wait.is_none_or(|wait| (wait.late.time, wait.kind) < (late.time, kind));
        if entered < late.time && late.time <= returned && late.lane != outcome.lane && is_latest {
            outcome.wait = Some(Wait { kind, late });
        }
    }

    /// For a send whose receive has not been read.
    fn seek_receive(&mut self, id: FlightId, returned: Time, outcome: &mut Outcome) -> Option<Arrival> {
        let (receiver, span) = (self.flights[id].key.receiver, outcome.step.entered..returned);
        let may_have_blocked = span.end - span.start >= LEAST_BLOCKED_NS;
        if may_have_blocked {
            self.read_ahead(receiver, |flights| flights[id].posted().is_some());
        }
        if self.flights[id].posted().is_none() && may_have_blocked {
            if self.world.member(receiver).is_none_or(|member| self.has_gaps[member]) {
                outcome.lacks_partner = true;
            } else {
                self.flights[id].is_in_doubt = true;
                self.doubts.insert(id, (outcome.lane, outcome.step.site, span));
            }
        }
        self.flights[id].posted()
    }

    fn read_ahead(&mut self, rank: u32, is_found: impl Fn(&Flights) -> bool) {
        let lanes = self.world.member(rank).map_or(0..0, |member| self.lanes_of[member].clone());
        let mut has_read = true;
        while std::mem::take(&mut has_read) && !is_found(&self.flights) {
            for lane in lanes.clone() {
                has_read |= self.lanes[lane].ahead.len() < self.most_ahead && self.read(lane, BATCH);
            }
        }
    }

    #[inline(always)]
    fn settle(&mut self, need: Need, outcome: &Outcome, on_transfer: &mut impl FnMut(Transfer)) {
        match need {
            Need::Receive(id) => {
                let flight = &self.flights[id];
                if let Some(sent) = flight.sent() {
                    on_transfer(Transfer {
                        sender: flight.key.sender,
                        sender_thread: self.lanes[sent.lane as usize].steps.thread,
                        receiver: flight.key.receiver,
                        receiver_thread: self.lanes[outcome.lane as usize].steps.thread,
                        tag: flight.key.tag,
                        bytes: flight.bytes,
                        sent_s: seconds(sent.time),
                        received_s: seconds(outcome.step.exited.max(sent.time)),
                    });
                }
                if flight.is_in_doubt
                    && let Some((lane, site, span)) = self.doubts.remove(&id)
                    && let posted = flight.posted().map_or(FAR, |posted| posted.time)
                    && span.contains(&posted)
                {
                    *self.overlooked.entry((lane, site)).or_default() += posted - span.start;
                }
                self.flights.release(id, true);
            }
            Need::Probe(id) | Need::Send(id) => self.flights.release(id, false),
            Need::Collective(seat) => self.meetings.leave(&seat, self.world_has_gaps),
            Need::Unmatchable => {}
        }
    }
}
