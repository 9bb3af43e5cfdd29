//! Finds the last partner of each call.

use kymo_format::mpi::Pattern;

use super::lane::{Lane, Need, Role};
use super::meetings::{Meetings, Needed, News};
use super::outcome::{Arrival, Outcome, Wait, WaitKind};
use kymo_job::Time;
use kymo_job::World;
use kymo_job::mpi::Manner;
use kymo_job::mpi::{Form, Step};

/// A send that was over this soon did not wait.
const LEAST_BLOCKED_NS: Time = 2_000;

pub struct Judge<'a> {
    pub world: &'a World<'a>,
    /// By member.
    pub has_gaps: &'a [bool],
    pub meetings: &'a Meetings,
    /// Every call that began before this has been announced.
    pub horizon: Time,
}

impl Judge<'_> {
    /// Takes up the calls that returned by the horizon.
    pub fn take_up(&self, lane: &mut Lane, news: &mut News) {
        let (mut index, mut first_need) = (0, 0);
        while let Some(&(Step { exited: returned, .. }, needs)) = lane.deciding(index)
            && returned <= self.horizon
        {
            let (step, own_needs) = lane.ahead[index];
            let lacks_partner = step.form == Form::Unfinished && step.manner != Manner::Local;
            if needs > 0 || lacks_partner {
                let mut outcome = Outcome { lacks_partner, has_needs: own_needs > 0, ..Outcome::default() };
                for need in first_need..first_need + needs as usize {
                    if let (Need::Collective(seat), true) = (&lane.needs[need], outcome.has_needs) {
                        news.leave(seat);
                    }
                    self.weigh(lane, need, &step, returned, &mut outcome);
                }
                lane.outcomes.push((index, outcome));
            }
            (index, first_need) = (index + 1, first_need + own_needs as usize);
        }
        lane.taken = (index, first_need);
    }

    /// Of several needs, the one met last decides, so that waits that overlap count once.
    #[inline(always)]
    fn weigh(&self, own: &mut Lane, need: usize, step: &Step, returned: Time, outcome: &mut Outcome) {
        let (kind, late) = match own.needs[need] {
            Need::Paired { role: Role::Send, time, lane, .. } => (WaitKind::LateReceiver, Arrival { time, lane }),
            // Nothing is received before it was sent, whatever two clocks say.
            Need::Paired { time, lane, .. } => (WaitKind::LateSender, Arrival { time: time.min(returned), lane }),
            Need::Open { role: Role::Send, peer, .. } => {
                match self.world.member(peer) {
                    None => outcome.lacks_partner = true,
                    Some(_) if returned - step.entered < LEAST_BLOCKED_NS => {}
                    Some(member) if self.has_gaps[member] => outcome.lacks_partner = true,
                    Some(_) => _ = own.doubts.insert(own.serial(need), (step.site, step.entered..returned)),
                }
                return;
            }
            Need::Open { .. } | Need::Unmatchable => return outcome.lacks_partner = true,
            Need::Collective(seat) => match self.meetings.needed(&seat) {
                Needed::Nobody => return,
                // Without gaps, a member that is yet to be read came after this call returned.
                Needed::Unseen => return outcome.lacks_partner |= self.meetings.world_has_gaps,
                Needed::Member(last) => {
                    if seat.pattern == Pattern::AllToAll && last.time <= returned && outcome.has_needs {
                        outcome.met = Some((seat.communicator, last.time));
                    }
                    (WaitKind::Collective, last)
                }
            },
        };
        let is_latest = outcome.wait.is_none_or(|wait| (wait.late.time, wait.kind) < (late.time, kind));
        if step.entered < late.time && late.time <= returned && late.lane != own.number && is_latest {
            outcome.wait = Some(Wait { kind, late, until: late.time.min(step.exited) });
        }
    }
}
