//! Whom each open MPI call waits for.

use std::collections::{BTreeMap, BTreeSet};

use kymo_format::mpi::{ANY_RANK, ANY_TAG, Envelope, Event, OUTSIDE, Operation, Pattern, WORLD_ID};
use kymo_job::{Rank, Ranks};
use rustc_hash::FxHashMap;

use super::deadlock::{CallNeeds, Need};
use super::mpi_state::{Channel, MpiState, OpenCall, tag_class};

/// The ordinal under which `MPI_Finalize` counts as the world's last collective.
const FINALIZE: u64 = u64::MAX;

pub struct RankState<'a> {
    pub mpi: &'a MpiState,
    /// False if some of its messages went unrecorded, as in a pause.
    pub has_exact_counts: bool,
    /// Whether it could be taking a message that none of its calls waits for.
    pub may_be_receiving: bool,
    /// Whether it could be in a call whose entry is not recorded.
    pub may_be_in_unrecorded_call: bool,
    pub has_ended: bool,
}

/// Ranks that some call waits for. A collective's members all share one such list, so that the work does not grow with
/// the square of the ranks.
pub struct Peers {
    pub members: Vec<Rank>,
    pub ranks: Ranks,
    /// Anything unusual about them, such as that one has ended, to go at the end of a sentence.
    remark: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PeersKey {
    One(Rank),
    /// Whoever can send on a communicator; the two sides of an intercommunicator differ in their first member.
    Senders(u64, Rank),
    Absent(u64, u64),
}

/// One call's needs, and the same in words.
pub struct ExplainedCall {
    pub call_needs: CallNeeds,
    pub text: String,
}

/// What all ranks have done so far, from which each open call's peers are worked out.
pub struct Dependencies<'a> {
    members: BTreeMap<Rank, RankState<'a>>,
    size: u32,
    /// By receiver and communicator: the sender and tag class of messages that were sent and not yet received.
    unreceived_messages: FxHashMap<(Rank, u64), BTreeSet<(Rank, i32)>>,
    pub peers: Vec<Peers>,
    indices: FxHashMap<PeersKey, usize>,
}

fn awaited(open: &OpenCall, sends: bool) -> impl Iterator<Item = Envelope> {
    open.events.iter().filter_map(move |event| match *event {
        Event::Awaits { envelope, is_send } if is_send == sends => Some(envelope),
        _ => None,
    })
}

impl<'a> Dependencies<'a> {
    pub fn new(members: BTreeMap<Rank, RankState<'a>>, size: u32) -> Self {
        let mut unreceived_messages: FxHashMap<_, BTreeSet<_>> = FxHashMap::default();
        for (&sender, &RankState { mpi, has_exact_counts, .. }) in &members {
            let counted_peer =
                |to: &Channel| members.get(&to.peer).filter(|peer| has_exact_counts && peer.has_exact_counts);
            let is_unreceived = |to: &Channel, sent| {
                let received = |peer: &RankState| peer.mpi.received.get(&Channel { peer: sender, ..*to }).copied();
                counted_peer(to).is_some_and(|peer| received(peer).unwrap_or(0) < sent)
            };
            let unreceived = mpi.sent.iter().filter(|&(to, &sent)| is_unreceived(to, sent)).map(|(&to, _)| to);
            // A blocking send is counted only once it returns.
            let in_progress = mpi.blocking_calls().flat_map(|open| {
                let is_wait = mpi.class(&open.call).is_wait();
                let channels = awaited(open, true).filter_map(|envelope| mpi.channel(envelope));
                channels.filter(move |to| !is_wait || counted_peer(to).is_none())
            });
            for to in unreceived.chain(in_progress) {
                unreceived_messages.entry((to.peer, to.communicator)).or_default().insert((sender, to.tag_class));
            }
        }
        Self { members, size, unreceived_messages, peers: Vec::new(), indices: FxHashMap::default() }
    }

    pub fn explain(&mut self, rank: Rank, mpi: &'a MpiState, open: &OpenCall) -> ExplainedCall {
        let class = mpi.class(&open.call);
        let takes_any = class.operation == Operation::CompleteAny;
        // A call lists only so many of its requests.
        let is_cut = open.events.len() + 2 > Event::MAX_AWAITED;
        let mut call_needs = CallNeeds { may_end_otherwise: is_cut || open.is_polling, ..CallNeeds::default() };
        let (mut phrases, mut in_progress) = (Vec::new(), Vec::new());
        let mut all = Vec::from_iter((class.operation == Operation::Finalize).then(|| self.finalize()));
        all.extend(open.events.iter().map(|&event| match event {
            Event::Awaits { envelope, is_send: false } => self.receive(rank, mpi, envelope),
            Event::Awaits { envelope, is_send: true } => self.send(rank, mpi, envelope),
            Event::Collective { collective: it, .. } => {
                let root = it.root.filter(|&root| it.pattern == Pattern::RootToAll && root != rank.0);
                self.collective(mpi, it.communicator, it.ordinal, root.map(Rank), class.needs_all_members())
            }
            Event::AwaitsCollective { communicator, ordinal } => {
                self.collective(mpi, communicator, ordinal, None, false)
            }
            _ => Dependency::Done,
        }));
        for found in all {
            match found {
                Dependency::Need(need, phrase) => {
                    phrases.push(phrase + &self.peers[need.peers].remark);
                    call_needs.needs.push(Need { is_unmet: need.is_unmet && !takes_any && !open.is_polling, ..need });
                }
                Dependency::PossiblyMet(need, phrase) => {
                    phrases.push(phrase + &self.peers[need.peers].remark);
                    call_needs.needs.push(need);
                    call_needs.may_be_in_progress = true;
                }
                Dependency::InProgress(phrase) => {
                    call_needs.may_end_otherwise = true;
                    in_progress.push(phrase);
                }
                Dependency::Done => call_needs.may_end_otherwise |= takes_any,
            }
        }
        phrases.dedup();
        in_progress.dedup();
        let joined = phrases.join(if takes_any { ", or " } else { ", and " });
        let text = match (phrases.is_empty(), is_cut) {
            (true, _) => in_progress.join("; "),
            (false, true) => format!("waits for {joined}, and perhaps for more"),
            (false, false) => format!("waits for {joined}"),
        };
        ExplainedCall { call_needs, text }
    }

    fn receive(&mut self, rank: Rank, mpi: &MpiState, Envelope { communicator, peer, tag }: Envelope) -> Dependency {
        let Some(id) = mpi.id(communicator).filter(|_| peer != OUTSIDE) else { return Dependency::outside() };
        let fits = |&&(sender, class): &&(Rank, i32)| {
            (peer == ANY_RANK || peer == sender.0) && (tag == ANY_TAG || tag_class(tag) == class)
        };
        if let Some((sender, _)) = self.unreceived_messages.get(&(rank, id)).into_iter().flatten().find(fits) {
            return Dependency::InProgress(format!("rank {sender} has sent its message"));
        }
        let tag = if tag == ANY_TAG { "any tag".to_owned() } else { format!("tag {tag}") };
        if peer != ANY_RANK {
            let is_unmet = self.has_exact_counts(rank) && self.has_exact_counts(Rank(peer));
            let need = Need { peers: self.one(Rank(peer)), needs_every_peer: true, is_unmet };
            return Dependency::Need(need, format!("rank {peer} to send ({tag})"));
        }
        let Some(group) = mpi.definitions.communicator(communicator) else { return Dependency::outside() };
        let senders = if group.remote.is_empty() { group.members } else { group.remote };
        let peers = self.intern(PeersKey::Senders(id, Rank(senders.first().copied().unwrap_or(0))), |_| {
            senders.iter().copied().map(Rank).collect()
        });
        let phrase = format!("any of {} to send ({tag})", self.peers[peers].ranks);
        Dependency::Need(Need { peers, needs_every_peer: false, is_unmet: false }, phrase)
    }

    fn send(&mut self, rank: Rank, mpi: &MpiState, envelope @ Envelope { peer, tag, .. }: Envelope) -> Dependency {
        let Some(to) = mpi.channel(envelope).filter(|_| peer != OUTSIDE) else { return Dependency::outside() };
        let peer = Rank(peer);
        if !self.unreceived_messages.get(&(peer, to.communicator)).is_some_and(|it| it.contains(&(rank, to.tag_class)))
            && self.has_exact_counts(rank)
            && self.has_exact_counts(peer)
        {
            return Dependency::Done;
        }
        let is_receiving = |theirs: &MpiState| {
            theirs.blocking_calls().flat_map(|open| awaited(open, false)).any(|wanted| {
                theirs.id(wanted.communicator) == Some(to.communicator)
                    && [ANY_RANK, rank.0].contains(&wanted.peer)
                    && [ANY_TAG, tag].contains(&wanted.tag)
            })
        };
        if self.members.get(&peer).is_some_and(|member| !member.has_ended && is_receiving(member.mpi)) {
            return Dependency::InProgress(format!("rank {peer} is receiving its message"));
        }
        // The library may have buffered it, so among several requests it need not be the one that blocks.
        let need = Need { peers: self.one(peer), needs_every_peer: true, is_unmet: false };
        let phrase = format!("rank {peer} to receive (tag {tag})");
        match self.members.get(&peer).is_some_and(|member| !member.has_ended && member.may_be_receiving) {
            true => Dependency::PossiblyMet(
                need,
                phrase + " [unless a receive that it posted earlier is taking the message]",
            ),
            false => Dependency::Need(need, phrase),
        }
    }

    fn collective(
        &mut self,
        mpi: &MpiState,
        number: u32,
        ordinal: u64,
        root: Option<Rank>,
        is_strict: bool,
    ) -> Dependency {
        let Some(id) = mpi.id(number) else { return Dependency::outside() };
        let is_absent = move |graph: &Self, rank: &Rank| {
            let entered = graph.members.get(rank).and_then(|member| member.mpi.collectives.get(&id));
            entered.is_none_or(|&entered| entered <= ordinal)
        };
        if let Some(root) = root.filter(|root| is_absent(self, root)) {
            let need = Need { peers: self.one(root), needs_every_peer: true, is_unmet: self.has_exact_counts(root) };
            return Dependency::Need(need, format!("the root, rank {root}, to arrive"));
        }
        let peers = self.intern(PeersKey::Absent(id, ordinal), |graph| {
            let sides = mpi.definitions.communicator(number).map(|group| [group.members, group.remote]);
            sides.into_iter().flatten().flatten().copied().map(Rank).filter(|rank| is_absent(graph, rank)).collect()
        });
        self.arrivals(peers, is_strict)
    }

    fn finalize(&mut self) -> Dependency {
        let peers = self.intern(PeersKey::Absent(WORLD_ID, FINALIZE), |graph| {
            (0..graph.size)
                .map(Rank)
                .filter(|rank| !graph.members.get(rank).is_some_and(|it| it.mpi.is_finalizing))
                .collect()
        });
        self.arrivals(peers, true)
    }

    fn arrivals(&self, peers: usize, is_strict: bool) -> Dependency {
        match &self.peers[peers] {
            Peers { members, .. } if members.is_empty() => {
                Dependency::InProgress("all members have arrived".to_owned())
            }
            Peers { ranks, .. } => Dependency::Need(
                Need { peers, needs_every_peer: is_strict, is_unmet: is_strict },
                format!("{ranks} to arrive"),
            ),
        }
    }

    fn has_exact_counts(&self, rank: Rank) -> bool {
        self.members.get(&rank).is_some_and(|member| member.has_exact_counts)
    }

    fn one(&mut self, rank: Rank) -> usize {
        self.intern(PeersKey::One(rank), |_| vec![rank])
    }

    fn intern(&mut self, key: PeersKey, list: impl FnOnce(&Self) -> Vec<Rank>) -> usize {
        if let Some(&index) = self.indices.get(&key) {
            return index;
        }
        let members = list(self);
        let inside = || members.iter().copied().filter(|&rank| rank != Rank::OUTSIDE);
        let remark = |test: fn(Option<&RankState>) -> bool, one: &str, many: &str| {
            let ranks: Ranks = inside().filter(|rank| test(self.members.get(rank))).collect();
            (ranks.count() > 0).then(|| format!(" [{ranks} {}]", if ranks.count() == 1 { one } else { many }))
        };
        let remarks = [
            remark(|it| it.is_some_and(|it| it.has_ended), "has ended", "have ended"),
            remark(|it| it.is_none(), "is not recorded", "are not recorded"),
            remark(
                |it| it.is_some_and(|it| it.may_be_in_unrecorded_call),
                "may be in an unrecorded call",
                "may be in unrecorded calls",
            ),
        ];
        self.peers.push(Peers { ranks: inside().collect(), remark: remarks.into_iter().flatten().collect(), members });
        *self.indices.entry(key).or_insert(self.peers.len() - 1)
    }
}

enum Dependency {
    Need(Need, String),
    /// A need that a receive of which nothing is recorded may be meeting.
    PossiblyMet(Need, String),
    /// Nothing is known to be in the way.
    InProgress(String),
    Done,
}

impl Dependency {
    fn outside() -> Self {
        Self::InProgress("its peer is not known".to_owned())
    }
}
