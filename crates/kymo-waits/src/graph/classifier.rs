//! Finds which of a round's calls waited, and for whom.

use kymo_job::Time;
use kymo_job::mpi::{Call, Form};

use super::collectives::{Collectives, Needed, Updates};
use super::keys::MatchKeys;
use super::node::{Dependency, Operation, Receiver, WaitKind};
use super::queue::{CallQueue, settled_at};
use super::stalls::LEAST_STALL_NS;
use super::threads::ThreadIndex;

/// A send that returned within this time did not wait.
const LEAST_BLOCKED_NS: Time = 2_000;

pub struct WaitClassifier<'a> {
    pub collectives: &'a Collectives,
    /// Every call that began before this has been announced.
    pub horizon: Time,
    /// Until the clocks are aligned, a send may be read long after its receive.
    pub follows_overdue_receives: bool,
}

impl WaitClassifier<'_> {
    /// Gives the round the calls that returned by the horizon. Of a call's partners, the one that came last decides, so
    /// that waits that overlap count once.
    #[inline(never)]
    pub fn take_calls(&self, thread: ThreadIndex, queue: &mut CallQueue, keys: &mut MatchKeys, updates: &mut Updates) {
        let places = queue.take_until(self.horizon);
        let CallQueue { calls, nodes, dependencies, overdue, first_serial, slow_nodes, .. } = queue;
        for (node, place) in nodes[places.clone()].iter_mut().zip(places) {
            let (call, returned) = (&calls[node.call as usize], settled_at(calls, node.call as usize));
            // A partner counts only if it came later than `latest`, or at the same time with a greater kind.
            let mut latest = (call.entered, WaitKind::Team);
            let own = &mut dependencies[node.dependencies.start as usize..node.dependencies.end as usize];
            for (dependency, index) in own.iter_mut().zip(node.dependencies.start..) {
                if dependency.partner().is_none() || matches!(dependency.operation, Operation::Collective { .. }) {
                    let found = self.look_for_partner(dependency, call, returned, keys, updates);
                    node.lacks_partner |= found.lacks_partner;
                    if found.is_overdue {
                        overdue.insert(
                            first_serial.wrapping_add(index),
                            (Call { exited: returned, ..*call }, dependency.operation),
                        );
                    }
                }
                if let Some(partner) = dependency.partner().filter(|partner| partner.entered > call.entered) {
                    let kind = dependency.wait_kind();
                    // Nothing is received before it was sent, whatever two clocks say.
                    let came =
                        if kind == WaitKind::LateSender { partner.entered.min(returned) } else { partner.entered };
                    if latest < (came, kind) && came <= returned && partner.thread != thread {
                        (latest, node.awaited) = ((came, kind), Some(index));
                    }
                }
            }
            // A call has one kind of wait, so a stall must not hide a longer wait before it.
            if call.exited - latest.0 >= LEAST_STALL_NS.max(latest.0 - call.entered) && call.is_all_mpi() {
                slow_nodes.push((place as u32, latest.0));
            }
        }
    }

    /// Finds a collective's partner. For a message that no announcement has come for, tells why it has none.
    #[inline(never)]
    fn look_for_partner(
        &self,
        dependency: &mut Dependency,
        call: &Call,
        returned: Time,
        keys: &mut MatchKeys,
        updates: &mut Updates,
    ) -> Unpaired {
        let is_own = call.form != Form::Polls;
        let (lacks_partner, is_overdue) = match dependency.operation {
            Operation::Collective { instance, .. } => {
                if is_own {
                    updates.leave(instance);
                }
                let needed = self.collectives.needed(dependency.operation, keys);
                if let Needed::Member(last) = needed {
                    dependency.set_partner(last);
                }
                // Without gaps, a member that is yet to be read came after this call returned.
                (matches!(needed, Needed::Unseen) && self.collectives.world_has_gaps, false)
            }
            Operation::Start { .. } | Operation::Counted { may_wait: false, .. } => (false, false),
            Operation::Send { receiver: Receiver::Unknown, .. } | Operation::Counted { .. } => (true, false),
            Operation::Send { .. } if returned - call.entered < LEAST_BLOCKED_NS => (false, false),
            Operation::Send { receiver, .. } => (receiver == Receiver::HasGaps, receiver == Receiver::FullyRecorded),
            _ => (true, self.follows_overdue_receives && is_own),
        };
        Unpaired { lacks_partner, is_overdue }
    }
}

struct Unpaired {
    /// Its partner went unrecorded.
    lacks_partner: bool,
    /// Its partner will be read in a later round.
    is_overdue: bool,
}
