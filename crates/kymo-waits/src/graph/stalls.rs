//! Finds messages that stalled because their other end did not call MPI.
//!
//! Most libraries move a large message only while both ends are inside MPI. If a call goes on long after its partner began
//! a nonblocking operation, and returns soon after that partner is back in MPI, it waited for that.

use std::ops::Range;

use kymo_job::Time;
use kymo_job::mpi::Manner;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::mail::Outbox;
use super::node::{Operation, Wait, WaitKind};
use super::queue::CallQueue;
use super::threads::{ThreadIndex, WorldThreads};

/// A shorter one cannot be told from a slow network.
pub const LEAST_STALL_NS: Time = 50_000;
/// Every library sends less at once, with no handshake.
const LEAST_BYTES: u64 = 1024;
/// No link moves more. A message that ends sooner after its partner's return must have moved in its absence.
const MOST_BYTES_A_NS: u64 = 50;
/// How many of the partner's calls are looked at.
const MOST_CALLS: usize = 64;

pub struct ShardQueues<'a> {
    /// The thread of the first queue.
    pub first: ThreadIndex,
    pub queues: &'a mut [CallQueue],
}

/// A call, by its thread and its node's place, that took all of `span` after its partners had come.
#[derive(Serialize, Deserialize)]
struct SlowCall {
    thread: ThreadIndex,
    place: u32,
    span: Range<Time>,
    partner: ThreadIndex,
    bytes: u64,
}

/// Marks the stalled calls of a round, in the shards that this process works on.
pub fn find(threads: &WorldThreads, mut shards: Vec<ShardQueues>) {
    let questions: Vec<_> = shards.par_iter().map(|shard| shard.ask(threads)).collect();
    if !threads.cluster.gather(vec![questions.iter().any(Option::is_some)]).contains(&true) {
        return;
    }
    let questions = questions.into_iter().map(|outbox| outbox.unwrap_or_else(|| threads.outbox())).collect();
    let answers = shards.par_iter().zip(threads.deliver(questions)).map(|(shard, questions)| {
        let mut answers = threads.outbox();
        questions.drain(|slow: SlowCall| {
            if let Some(until) = return_to_mpi(&shard.queues[slow.partner.index() - shard.first.index()], &slow) {
                threads.send(&mut answers, slow.thread, (slow, until));
            }
        });
        answers
    });
    let answers = threads.deliver(answers.collect());
    shards.par_iter_mut().zip(answers).for_each(|(shard, answers)| {
        answers.drain(|(slow, until)| {
            let queue = &mut shard.queues[slow.thread.index() - shard.first.index()];
            queue.nodes[slow.place as usize].is_stalled = true;
            queue.stalls.push((slow.place, Wait { kind: WaitKind::NoProgress, late: slow.partner, until }));
        });
        // Of a call's stalls, the one that ended last is found.
        shard.queues.iter_mut().for_each(|queue| queue.stalls.sort_by_key(|(place, wait)| (*place, -wait.until)));
    });
}

impl ShardQueues<'_> {
    fn ask(&self, threads: &WorldThreads) -> Option<Outbox<SlowCall>> {
        let mut outbox = None;
        for (thread, queue) in self.first.onwards().zip(self.queues.iter()) {
            for &(place, came) in &queue.slow_nodes {
                let node = &queue.nodes[place as usize];
                for dependency in queue.dependencies_of(node) {
                    if let Operation::Send { bytes, .. } | Operation::Receive { bytes, .. } = dependency.operation
                        && let Some(partner) =
                            dependency.partner().filter(|it| it.thread != thread && it.entered <= came)
                        && bytes >= LEAST_BYTES
                        && threads.sites.get(partner.site).manner() == Manner::Local
                    {
                        let span = came..queue.calls[node.call as usize].exited;
                        let slow = SlowCall { thread, place, span, partner: partner.thread, bytes };
                        threads.send(outbox.get_or_insert_with(|| threads.outbox()), partner.thread, slow);
                    }
                }
            }
        }
        outbox
    }
}

/// When the partner last came back into MPI, if it was outside for most of the slow call.
fn return_to_mpi(partner: &CallQueue, SlowCall { span, bytes, .. }: &SlowCall) -> Option<Time> {
    let entered = partner.calls.partition_point(|call| call.entered <= span.end);
    let (mut outside_ns, mut returned) = (0, None);
    for index in (0..entered).rev().take(MOST_CALLS) {
        let left = index.checked_sub(1).map(|before| partner.calls[before].exited).or(partner.dropped_until);
        let absence = left?.max(span.start)..partner.calls[index].entered;
        if absence.end <= span.start {
            break;
        }
        outside_ns += (absence.end - absence.start).max(0);
        if absence.end - absence.start >= LEAST_STALL_NS / 2 {
            returned.get_or_insert(absence.end);
        }
        if absence.start == span.start {
            break;
        }
    }
    let is_stall = |&returned: &Time| (span.end - returned) as u64 >= bytes / MOST_BYTES_A_NS;
    returned.filter(|_| outside_ns >= (span.end - span.start) / 2).filter(is_stall)
}
