//! Finds which of a round's calls waited, and for whom.

use kymo_job::Time;
use kymo_job::mpi::Form;

use super::collectives::{Collectives, Needed, Updates};
use super::identities::Identities;
use super::node::{Operation, Receiver};
use super::queue::CallQueue;
use super::threads::ThreadIndex;

/// A send that was over this soon did not wait.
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
    pub fn take_calls(
        &self,
        thread: ThreadIndex,
        queue: &mut CallQueue,
        identities: &mut Identities,
        updates: &mut Updates,
    ) {
        for place in queue.take_until(self.horizon) {
            let mut node = queue.nodes[place].clone();
            let (call, returned) = (queue.calls[node.call as usize], queue.settled_at(node.call as usize));
            let (is_own, mut latest) = (call.form != Form::Polls, None);
            for index in node.dependencies.clone() {
                let dependency = &mut queue.dependencies[index as usize];
                if let Operation::Collective { instance, .. } = dependency.operation {
                    if is_own {
                        updates.leave(instance);
                    }
                    match self.collectives.needed(dependency.operation, identities) {
                        Needed::Member(last) => dependency.set_partner(last),
                        Needed::Nobody => continue,
                        // Without gaps, a member that is yet to be read came after this call returned.
                        Needed::Unseen => {
                            node.lacks_partner |= self.collectives.world_has_gaps;
                            continue;
                        }
                    }
                }
                let (operation, kind) = (dependency.operation, dependency.wait_kind());
                let Some(partner) = dependency.partner() else {
                    let (lacks_partner, is_overdue) = match operation {
                        Operation::Send { receiver: Receiver::Unknown, .. } => (true, false),
                        Operation::Send { .. } if returned - call.entered < LEAST_BLOCKED_NS => (false, false),
                        Operation::Send { receiver, .. } => {
                            (receiver == Receiver::HasGaps, receiver == Receiver::Complete)
                        }
                        _ => (true, self.follows_overdue_receives && is_own),
                    };
                    node.lacks_partner |= lacks_partner;
                    if is_overdue {
                        let call = kymo_job::mpi::Call { exited: returned, ..call };
                        queue.overdue.insert(queue.serial(index), (call, operation));
                    }
                    continue;
                };
                // Nothing is received before it was sent, whatever two clocks say.
                let is_receive = matches!(operation, Operation::Receive { .. } | Operation::Probe { .. });
                let came = if is_receive { partner.entered.min(returned) } else { partner.entered };
                if call.entered < came && came <= returned && partner.thread != thread && latest < Some((came, kind)) {
                    (latest, node.awaited) = (Some((came, kind)), Some(index));
                }
            }
            queue.nodes[place] = node;
        }
    }
}
