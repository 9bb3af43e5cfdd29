//! Whom each open MPI call waits for.

use std::collections::{BTreeMap, BTreeSet};

use kymo_format::mpi::{ANY_RANK, ANY_TAG, Envelope, Event, OUTSIDE, Operation, Pattern, WORLD_ID};
use rustc_hash::FxHashMap;

use super::deadlock::{Demand, Need};
use super::mpi_state::{Channel, MpiState, OpenCall, tag_class};
use kymo_job::Ranks;

/// The ordinal under which `MPI_Finalize` counts as the world's last collective.
const FINALIZE: u64 = u64::MAX;

pub struct Member<'a> {
    pub mpi: &'a MpiState,
    /// Whether its counts of messages are whole.
    pub is_counted: bool,
    /// Whether it could be taking a message that none of its calls waits for.
    pub may_be_receiving: bool,
    /// Whether it could be in a call whose entry is not recorded.
    pub is_hidden: bool,
    pub has_ended: bool,
}

/// Ranks that some call waits for. A collective's members share one, so that the work is not the square of the ranks.
pub struct Peers {
    pub members: Vec<u32>,
    pub ranks: Ranks,
    /// What is odd about them, for the end of a sentence.
    remark: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PeersKey {
    One(u32),
    /// Whoever can send on a communicator; the two sides of an intercommunicator differ in their first member.
    Senders(u64, u32),
    Absent(u64, u64),
}

/// One call's needs, and the same in words.
pub struct Explained {
    pub demand: Demand,
    pub text: String,
}

pub struct World<'a> {
    members: BTreeMap<u32, Member<'a>>,
    size: u32,
    /// By receiver and communicator: the sender and tag class of messages that were offered and not yet received.
    offered: FxHashMap<(u32, u64), BTreeSet<(u32, i32)>>,
    pub peers: Vec<Peers>,
    indices: FxHashMap<PeersKey, usize>,
}

fn awaited(open: &OpenCall, sends: bool) -> impl Iterator<Item = Envelope> {
    open.events.iter().filter_map(move |event| match *event {
        Event::Awaits { envelope, is_send } if is_send == sends => Some(envelope),
        _ => None,
    })
}

impl<'a> World<'a> {
    pub fn new(members: BTreeMap<u32, Member<'a>>, size: u32) -> Self {
        let mut offered: FxHashMap<_, BTreeSet<_>> = FxHashMap::default();
        for (&sender, &Member { mpi, is_counted, .. }) in &members {
            let counted_peer = |to: &Channel| members.get(&to.peer).filter(|peer| is_counted && peer.is_counted);
            let is_unreceived = |to: &Channel, sent| {
                let received = |peer: &Member| peer.mpi.received.get(&Channel { peer: sender, ..*to }).copied();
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
                offered.entry((to.peer, to.communicator)).or_default().insert((sender, to.tag_class));
            }
        }
        Self { members, size, offered, peers: Vec::new(), indices: FxHashMap::default() }
    }

    pub fn explain(&mut self, rank: u32, mpi: &'a MpiState, open: &OpenCall) -> Explained {
        let class = mpi.class(&open.call);
        let takes_any = class.operation == Operation::CompleteAny;
        // A call lists only so many of its requests.
        let is_cut = open.events.len() + 2 > Event::MAX_AWAITED;
        let mut demand = Demand { may_end_otherwise: is_cut || open.is_polling, ..Demand::default() };
        let (mut phrases, mut under_way) = (Vec::new(), Vec::new());
        let mut all = Vec::from_iter((class.operation == Operation::Finalize).then(|| self.finalize()));
        all.extend(open.events.iter().map(|&event| match event {
            Event::Awaits { envelope, is_send: false } => self.receive(rank, mpi, envelope),
            Event::Awaits { envelope, is_send: true } => self.send(rank, mpi, envelope),
            Event::Collective { collective: it, .. } => {
                let root = it.root.filter(|&root| it.pattern == Pattern::RootToAll && root != rank);
                self.collective(mpi, it.communicator, it.ordinal, root, class.needs_all_members())
            }
            Event::AwaitsCollective { communicator, ordinal } => {
                self.collective(mpi, communicator, ordinal, None, false)
            }
            _ => Found::Done,
        }));
        for found in all {
            match found {
                Found::Need(need, phrase) => {
                    phrases.push(phrase + &self.peers[need.peers].remark);
                    demand.needs.push(Need { is_unmet: need.is_unmet && !takes_any && !open.is_polling, ..need });
                }
                Found::Doubted(need, phrase) => {
                    phrases.push(phrase + &self.peers[need.peers].remark);
                    demand.needs.push(need);
                    demand.may_be_under_way = true;
                }
                Found::UnderWay(phrase) => {
                    demand.may_end_otherwise = true;
                    under_way.push(phrase);
                }
                Found::Done => demand.may_end_otherwise |= takes_any,
            }
        }
        phrases.dedup();
        under_way.dedup();
        let joined = phrases.join(if takes_any { ", or " } else { ", and " });
        let text = match (phrases.is_empty(), is_cut) {
            (true, _) => under_way.join("; "),
            (false, true) => format!("waits for {joined}, and perhaps for more"),
            (false, false) => format!("waits for {joined}"),
        };
        Explained { demand, text }
    }

    fn receive(&mut self, rank: u32, mpi: &MpiState, Envelope { communicator, peer, tag }: Envelope) -> Found {
        let Some(id) = mpi.id(communicator).filter(|_| peer != OUTSIDE) else { return Found::outside() };
        let fits = |&&(sender, class): &&(u32, i32)| {
            (peer == ANY_RANK || peer == sender) && (tag == ANY_TAG || tag_class(tag) == class)
        };
        if let Some((sender, _)) = self.offered.get(&(rank, id)).into_iter().flatten().find(fits) {
            return Found::UnderWay(format!("rank {sender} has sent its message"));
        }
        let tag = if tag == ANY_TAG { "any tag".to_owned() } else { format!("tag {tag}") };
        if peer != ANY_RANK {
            let is_unmet = self.is_counted(rank) && self.is_counted(peer);
            let need = Need { peers: self.one(peer), takes_each: true, is_unmet };
            return Found::Need(need, format!("rank {peer} to send ({tag})"));
        }
        let Some(group) = mpi.definitions.communicator(communicator) else { return Found::outside() };
        let senders = if group.remote.is_empty() { group.members } else { group.remote };
        let peers = self.intern(PeersKey::Senders(id, senders.first().copied().unwrap_or(0)), |_| senders.to_vec());
        let phrase = format!("any of {} to send ({tag})", self.peers[peers].ranks);
        Found::Need(Need { peers, takes_each: false, is_unmet: false }, phrase)
    }

    fn send(&mut self, rank: u32, mpi: &MpiState, envelope @ Envelope { peer, tag, .. }: Envelope) -> Found {
        let Some(to) = mpi.channel(envelope).filter(|_| peer != OUTSIDE) else { return Found::outside() };
        if !self.offered.get(&(peer, to.communicator)).is_some_and(|it| it.contains(&(rank, to.tag_class)))
            && self.is_counted(rank)
            && self.is_counted(peer)
        {
            return Found::Done;
        }
        let is_receiving = |theirs: &MpiState| {
            theirs.blocking_calls().flat_map(|open| awaited(open, false)).any(|wanted| {
                theirs.id(wanted.communicator) == Some(to.communicator)
                    && [ANY_RANK, rank].contains(&wanted.peer)
                    && [ANY_TAG, tag].contains(&wanted.tag)
            })
        };
        if self.members.get(&peer).is_some_and(|member| !member.has_ended && is_receiving(member.mpi)) {
            return Found::UnderWay(format!("rank {peer} is receiving its message"));
        }
        // The library may have buffered it, so among several requests it need not be the one that blocks.
        let need = Need { peers: self.one(peer), takes_each: true, is_unmet: false };
        let phrase = format!("rank {peer} to receive (tag {tag})");
        match self.members.get(&peer).is_some_and(|member| !member.has_ended && member.may_be_receiving) {
            true => Found::Doubted(need, phrase + " [unless a receive that it posted earlier is taking the message]"),
            false => Found::Need(need, phrase),
        }
    }

    fn collective(&mut self, mpi: &MpiState, number: u32, ordinal: u64, root: Option<u32>, is_strict: bool) -> Found {
        let Some(id) = mpi.id(number) else { return Found::outside() };
        let is_absent = move |world: &Self, rank: &u32| {
            let entered = world.members.get(rank).and_then(|member| member.mpi.collectives.get(&id));
            entered.is_none_or(|&entered| entered <= ordinal)
        };
        if let Some(root) = root.filter(|root| is_absent(self, root)) {
            let need = Need { peers: self.one(root), takes_each: true, is_unmet: self.is_counted(root) };
            return Found::Need(need, format!("the root, rank {root}, to arrive"));
        }
        let peers = self.intern(PeersKey::Absent(id, ordinal), |world| {
            let sides = mpi.definitions.communicator(number).map(|group| [group.members, group.remote]);
            sides.into_iter().flatten().flatten().filter(|rank| is_absent(world, rank)).copied().collect()
        });
        self.arrivals(peers, is_strict)
    }

    fn finalize(&mut self) -> Found {
        let peers = self.intern(PeersKey::Absent(WORLD_ID, FINALIZE), |world| {
            (0..world.size).filter(|rank| !world.members.get(rank).is_some_and(|it| it.mpi.is_finalizing)).collect()
        });
        self.arrivals(peers, true)
    }

    fn arrivals(&self, peers: usize, is_strict: bool) -> Found {
        match &self.peers[peers] {
            Peers { members, .. } if members.is_empty() => Found::UnderWay("all members have arrived".to_owned()),
            Peers { ranks, .. } => {
                Found::Need(Need { peers, takes_each: is_strict, is_unmet: is_strict }, format!("{ranks} to arrive"))
            }
        }
    }

    fn is_counted(&self, rank: u32) -> bool {
        self.members.get(&rank).is_some_and(|member| member.is_counted)
    }

    fn one(&mut self, rank: u32) -> usize {
        self.intern(PeersKey::One(rank), |_| vec![rank])
    }

    fn intern(&mut self, key: PeersKey, list: impl FnOnce(&Self) -> Vec<u32>) -> usize {
        if let Some(&index) = self.indices.get(&key) {
            return index;
        }
        let members = list(self);
        let inside = || members.iter().copied().filter(|&rank| rank != OUTSIDE);
        let remark = |test: fn(Option<&Member>) -> bool, one: &str, many: &str| {
            let ranks: Ranks = inside().filter(|rank| test(self.members.get(rank))).collect();
            (ranks.count() > 0).then(|| format!(" [{ranks} {}]", if ranks.count() == 1 { one } else { many }))
        };
        let remarks = [
            remark(|it| it.is_some_and(|it| it.has_ended), "has ended", "have ended"),
            remark(|it| it.is_none(), "is not recorded", "are not recorded"),
            remark(
                |it| it.is_some_and(|it| it.is_hidden),
                "may be in an unrecorded call",
                "may be in unrecorded calls",
            ),
        ];
        self.peers.push(Peers { ranks: inside().collect(), remark: remarks.into_iter().flatten().collect(), members });
        *self.indices.entry(key).or_insert(self.peers.len() - 1)
    }
}

enum Found {
    Need(Need, String),
    /// A need that may be being met, unseen.
    Doubted(Need, String),
    /// Nothing is known to be in the way.
    UnderWay(String),
    Done,
}

impl Found {
    fn outside() -> Self {
        Self::UnderWay("its peer is not known".to_owned())
    }
}
