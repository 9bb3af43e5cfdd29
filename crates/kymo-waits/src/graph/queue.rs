//! One thread's calls that have been read ahead, and what each depends on.

use std::ops::Range;

use kymo_job::Time;
use kymo_job::mpi::{Call, Form, Manner};
use rustc_hash::FxHashMap;

use super::node::{CallId, Dependency, Node, Operation, Wait};

/// Moving this many calls to the front of the queue costs next to nothing.
const FEW_CALLS: usize = 256;

/// Numbers a thread's dependencies for as long as they wait for their partners. It may wrap around.
pub type Serial = u32;

/// A [`Node`], as it is kept. Most calls return without needing another thread, and have none.
#[derive(Clone)]
pub(super) struct StoredNode {
    pub call: u32,
    pub dependencies: Range<u32>,
    /// The dependency whose partner it waited for.
    pub awaited: Option<u32>,
    pub lacks_partner: bool,
    /// Whether it is among the queue's `stalls`.
    pub is_stalled: bool,
}

/// A place in each of the queue's lists.
#[derive(Clone, Copy, Default)]
struct Cursor {
    call: usize,
    node: usize,
}

/// A dependency whose partner was read only after its call had gone to the consumers.
pub struct LatePair {
    pub call: Call,
    pub operation: Operation,
    pub partner: CallId,
}

#[derive(Default)]
pub struct CallQueue {
    pub(super) calls: Vec<Call>,
    pub(super) nodes: Vec<StoredNode>,
    pub(super) dependencies: Vec<Dependency>,
    /// The serial of `dependencies[0]`.
    pub(super) first_serial: Serial,
    /// How many `dependencies` belong to calls that have been pushed, and how many to calls that rounds have taken.
    assigned: u32,
    settled: u32,
    /// This round's calls.
    round: Range<Cursor>,
    /// Dependencies that rounds took without their partners.
    pub(super) overdue: FxHashMap<Serial, (Call, Operation)>,
    /// The overdue dependencies that got their partners in this round.
    pub late_pairs: Vec<LatePair>,
    /// The places of this round's nodes that went on for long after their partners had come, and when that was.
    pub(super) slow_nodes: Vec<(u32, Time)>,
    /// By the places of this round's nodes, ascending.
    pub(super) stalls: Vec<(u32, Wait)>,
    /// When the last call that has been dropped returned.
    pub(super) dropped_until: Option<Time>,
}

impl CallQueue {
    /// All of this round's calls, in order.
    #[inline]
    pub fn calls(&self) -> &[Call] {
        &self.calls[self.round.start.call..self.round.end.call]
    }

    /// This round's calls that can depend on others.
    #[inline]
    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let places = self.round.start.node..self.round.end.node;
        self.nodes[places.clone()].iter().zip(places).map(
            #[inline(always)]
            |(stored, place)| {
                let call = &self.calls[stored.call as usize];
                let wait = match stored.is_stalled {
                    true => Some(self.stalls[self.stalls.partition_point(|it| (it.0 as usize) < place)].1),
                    false => stored.awaited.and_then(|awaited| {
                        let dependency = &self.dependencies[awaited as usize];
                        let (late, kind) = (dependency.partner()?, dependency.wait_kind());
                        Some(Wait { kind, late: late.thread, until: late.entered.min(call.exited) })
                    }),
                };
                Node {
                    call,
                    index: stored.call as usize - self.round.start.call,
                    dependencies: self.dependencies_of(stored),
                    wait,
                    lacks_partner: stored.lacks_partner,
                }
            },
        )
    }

    /// The calls that have been read, and are left for later rounds.
    #[inline]
    pub fn calls_ahead(&self) -> &[Call] {
        &self.calls[self.round.end.call..]
    }

    /// Those of the first call ahead. Their partners may be yet to come.
    pub fn dependencies_ahead(&self) -> &[Dependency] {
        let next = self.nodes.get(self.round.end.node).filter(|node| node.call as usize == self.round.end.call);
        next.map_or(&[], |node| self.dependencies_of(node))
    }

    #[inline(always)]
    pub(super) fn dependencies_of(&self, node: &StoredNode) -> &[Dependency] {
        &self.dependencies[node.dependencies.start as usize..node.dependencies.end as usize]
    }

    /// Adds a dependency of the call that is pushed next.
    #[inline(always)]
    pub(super) fn push_dependency(&mut self, operation: Operation) -> Serial {
        if self.dependencies.len() == self.dependencies.capacity() {
            self.dependencies.reserve_exact((self.dependencies.len() / 8).max(16));
        }
        // Pushing a whole `Dependency` would build it on the stack, and copying from there stalls.
        self.dependencies.push(Dependency::UNKNOWN);
        if let Some(last) = self.dependencies.last_mut() {
            last.operation = operation;
        }
        self.serial(self.dependencies.len() as u32 - 1)
    }

    /// Like `push_dependency`, where the partner is already known.
    pub(super) fn push_paired(&mut self, operation: Operation, partner: CallId) {
        let index = self.push_dependency(operation).wrapping_sub(self.first_serial);
        self.dependencies[index as usize].set_partner(partner);
    }

    #[inline(always)]
    pub(super) fn push_call(&mut self, call: Call) {
        if self.assigned as usize != self.dependencies.len() || call.manner != Manner::Local {
            let dependencies = self.assigned..self.dependencies.len() as u32;
            self.assigned = dependencies.end;
            // Failed polls waited for whatever the call after them completed.
            if self.calls_ahead().last().is_some_and(|before| before.form == Form::Polls)
                && let Some(polls) = self.nodes.last_mut().filter(|node| node.call as usize + 1 == self.calls.len())
            {
                polls.dependencies = dependencies.clone();
            }
            let lacks_partner = call.form == Form::Unfinished && call.manner != Manner::Local;
            let call = self.calls.len() as u32;
            self.nodes.push(StoredNode { call, dependencies, awaited: None, lacks_partner, is_stalled: false });
        }
        self.calls.push(call);
    }

    #[inline(always)]
    fn serial(&self, index: u32) -> Serial {
        self.first_serial.wrapping_add(index)
    }

    /// Whether the dependency belongs to a call that no round has taken yet.
    #[inline(always)]
    pub(super) fn is_pending(&self, serial: Serial) -> bool {
        (self.settled..self.assigned).contains(&serial.wrapping_sub(self.first_serial))
    }

    #[inline(always)]
    pub(super) fn pair(&mut self, serial: Serial, partner: CallId) {
        if self.is_pending(serial) {
            self.dependencies[serial.wrapping_sub(self.first_serial) as usize].set_partner(partner);
        } else if let Some((call, operation)) = self.overdue.remove(&serial) {
            self.late_pairs.push(LatePair { call, operation, partner });
        }
    }

    /// The first moment by which a round could take one of its calls.
    pub(super) fn earliest(&self) -> Option<Time> {
        (!self.calls_ahead().is_empty()).then(|| settled_at(&self.calls, self.round.end.call))
    }

    pub(super) fn begin_round(&mut self) {
        self.round.start = self.round.end;
        self.late_pairs.clear();
        self.slow_nodes.clear();
        self.stalls.clear();
    }

    /// Gives the round the calls that are over by `horizon`, and returns the places of their nodes.
    pub(super) fn take_until(&mut self, horizon: Time) -> Range<usize> {
        let Cursor { mut call, mut node } = self.round.start;
        // The calls are seldom in the cache, so a scan beats a binary search, and fetches them for what follows.
        let returned = self.calls_ahead().iter().take_while(|call| call.exited <= horizon).count();
        call += returned - usize::from(returned > 0 && settled_at(&self.calls, call + returned - 1) > horizon);
        node += self.nodes[node..].iter().take_while(|node| (node.call as usize) < call).count();
        self.settled = self.nodes.get(node).map_or(self.assigned, |next| next.dependencies.start);
        self.round.end = Cursor { call, node };
        self.round.start.node..node
    }

    /// Makes room for `calls` more. There may be a hundred thousand queues, so each keeps little spare capacity.
    pub(super) fn make_room(&mut self, calls: usize) {
        self.drop_taken();
        if self.calls.capacity() <= self.calls.len() + calls {
            self.calls.reserve_exact(calls + calls / 16 + 1);
        }
    }

    /// Drops what rounds have taken, unless that is little beside what would have to move.
    fn drop_taken(&mut self) {
        fn drop_front<T>(list: &mut Vec<T>, count: usize) {
            // One round is much like the last.
            let enough = list.len() + list.len() / 8;
            list.drain(..count);
            if list.capacity() > 2 * enough {
                list.shrink_to(enough);
            }
        }
        let (Cursor { call, node }, settled, ahead) = (self.round.end, self.settled, self.calls_ahead().len());
        if ahead > FEW_CALLS && call < 2 * ahead {
            return;
        }
        self.dropped_until = self.calls[..call].last().map(|last| last.exited).or(self.dropped_until);
        drop_front(&mut self.calls, call);
        drop_front(&mut self.nodes, node);
        drop_front(&mut self.dependencies, settled as usize);
        (self.round, self.settled) = <_>::default();
        (self.first_serial, self.assigned) = (self.serial(settled), self.assigned - settled);
        for node in &mut self.nodes {
            node.call -= call as u32;
            node.dependencies = node.dependencies.start - settled..node.dependencies.end - settled;
        }
    }
}

/// When the call at `index` is known to be over: a run of polls only once the call after it is.
#[inline(always)]
pub(super) fn settled_at(calls: &[Call], index: usize) -> Time {
    let call = &calls[index];
    if call.form == Form::Polls { calls.get(index + 1).unwrap_or(call).exited } else { call.exited }
}
