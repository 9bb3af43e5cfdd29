//! The calls that one thread has been read ahead by, and what each needs of others.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::meetings::Seat;
use super::outcome::{Arrival, Outcome, Transfer, Wait};
use crate::pace::Pace;
use crate::roster::Roster;
use kymo_job::mpi::SiteId;
use kymo_job::mpi::{Form, Step, Steps};
use kymo_job::{Time, seconds};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Receive,
    Probe,
    Send,
}

/// What a call could not return without.
#[derive(Clone, Copy)]
pub enum Need {
    /// A message whose other end has not been read. `peer` is a rank.
    Open {
        role: Role,
        peer: u32,
        tag: i32,
        bytes: u64,
    },
    /// With the entry to the send, or the posting of the receive.
    Paired {
        role: Role,
        time: Time,
        lane: u32,
        tag: i32,
        bytes: u64,
    },
    Collective(Seat),
    Unmatchable,
}

pub struct Lane<'a> {
    pub number: u32,
    pub(super) steps: Steps<'a>,
    pub(super) has_ended: bool,
    /// Each with how many of `needs` are its own.
    pub(super) ahead: VecDeque<(Step, u32)>,
    pub(super) needs: VecDeque<Need>,
    /// The serial number of the first of those.
    first_need: u64,
    /// How many steps and needs this round has taken up.
    pub(super) taken: (usize, usize),
    /// Of those steps that needed others, each after its index.
    pub(super) outcomes: Vec<(usize, Outcome)>,
    /// Sends that were judged before their receive was read, by serial number.
    pub(super) doubts: FxHashMap<u64, (SiteId, Range<Time>)>,
    /// How long those turned out to have waited, after it was too late to say for what.
    pub overlooked: BTreeMap<SiteId, Time>,
}

impl<'a> Lane<'a> {
    pub(super) fn new(number: u32, steps: Steps<'a>) -> Self {
        let (ahead, needs, outcomes, doubts, overlooked) = <_>::default();
        Self {
            number,
            steps,
            has_ended: false,
            ahead,
            needs,
            first_need: 0,
            taken: (0, 0),
            outcomes,
            doubts,
            overlooked,
        }
    }

    pub(super) fn begin_round(&mut self, pace: &Pace) {
        let (steps, needs) = std::mem::take(&mut self.taken);
        pace.let_go(&mut self.ahead, steps);
        pace.let_go(&mut self.needs, needs);
        self.first_need += needs as u64;
        self.outcomes.clear();
        self.outcomes.shrink_to(2 * pace.batch);
    }

    /// Returns its serial number.
    #[inline(always)]
    pub(super) fn add_need(&mut self, need: Need) -> u64 {
        self.needs.push_back(need);
        self.first_need + self.needs.len() as u64 - 1
    }

    pub(super) fn is_pending(&self, serial: u64) -> bool {
        serial >= self.first_need
    }

    pub(super) fn serial(&self, index: usize) -> u64 {
        self.first_need + index as u64
    }

    /// The other end of a need's message has been found.
    #[inline(always)]
    pub(super) fn pair(&mut self, serial: u64, Arrival { time, lane }: Arrival) {
        if let Some(need) = self.needs.get_mut(serial.wrapping_sub(self.first_need) as usize) {
            if let Need::Open { role, tag, bytes, .. } = *need {
                *need = Need::Paired { role, time, lane, tag, bytes };
            }
        } else if let Some((site, span)) = self.doubts.remove(&serial).filter(|(_, span)| span.contains(&time)) {
            *self.overlooked.entry(site).or_default() += time - span.start;
        }
    }

    /// The step whose return and needs decide the one at `index`: polls are judged by the call that ends them.
    #[inline(always)]
    pub(super) fn deciding(&self, index: usize) -> Option<&(Step, u32)> {
        let own = self.ahead.get(index)?;
        Some(if let Form::Polls(_) = own.0.form { self.ahead.get(index + 1).unwrap_or(own) } else { own })
    }

    /// This round's calls, in order.
    #[inline]
    pub fn calls(&self) -> impl Iterator<Item = (&Step, Option<&Outcome>)> {
        let mut outcomes = self.outcomes.iter().peekable();
        let steps = self.ahead.range(..self.taken.0).enumerate();
        steps.map(move |(index, (step, _))| (step, outcomes.next_if(|it| it.0 == index).map(|it| &it.1)))
    }

    pub fn last_call(&self) -> Option<&Step> {
        self.taken.0.checked_sub(1).map(|last| &self.ahead[last].0)
    }

    /// Those of them that waited.
    pub fn waits(&self) -> impl Iterator<Item = (&Step, &Outcome, Wait)> {
        self.outcomes.iter().filter_map(|(index, outcome)| Some((&self.ahead[*index].0, outcome, outcome.wait?)))
    }

    /// The messages that they received, each after the lane that sent it.
    pub fn transfers(&self, roster: &Roster, mut visit: impl FnMut(u32, Transfer)) {
        let end = |lane: u32| (roster.world.rank(roster.member_of(lane)), roster.owners[lane as usize].thread);
        let ((receiver, receiver_thread), mut needs) = (end(self.number), self.needs.iter());
        for (step, count) in self.ahead.range(..self.taken.0) {
            for need in needs.by_ref().take(*count as usize) {
                if let Need::Paired { role: Role::Receive, time, lane, tag, bytes } = *need {
                    let ((sender, sender_thread), sent_s) = (end(lane), seconds(time));
                    let received_s = seconds(step.exited.max(time));
                    visit(
                        lane,
                        Transfer { sender, sender_thread, receiver, receiver_thread, tag, bytes, sent_s, received_s },
                    );
                }
            }
        }
    }

    /// The entry to the first call that is left for a later round.
    pub fn next_entered(&self) -> Option<Time> {
        self.ahead.get(self.taken.0).map(|(step, _)| step.entered)
    }
}
