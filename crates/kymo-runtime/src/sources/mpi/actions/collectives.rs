//! Collectives, and the data that logically moves in them: never from a rank to itself.

use kymo_format::mpi::{Collective, Event, Pattern, Target};

use super::{Invocation, operation, point_to_point};
use crate::os::list::List;
use crate::sources::mpi::book::{self, Book, Communicator, Key, Plan, Request, Share, mix};
use crate::sources::mpi::function::{Arguments, Role};
use crate::sources::mpi::kinds::{Shape, Start};
use crate::sources::mpi::library::Library;
use crate::sources::mpi::log::Log;

impl Shape {
    fn pattern(self) -> Pattern {
        match self {
            Self::Nothing(pattern) => pattern,
            Self::FromRoot => Pattern::RootToAll,
            Self::ToRoot => Pattern::AllToRoot,
            Self::SameToAll | Self::OwnToEach | Self::ReduceScatter => Pattern::AllToAll,
            Self::Prefix => Pattern::Prefix,
            Self::Neighbours => Pattern::Neighbours,
        }
    }
}

/// A collective that MPI has accepted.
pub struct Joined {
    pub communicator: Communicator,
    pub ordinal: u64,
}

/// Makes the call as a collective on `communicator`, whose hold it takes over.
pub fn join(
    call: &mut Invocation,
    mpi: &Library,
    (mut book, key): (book::Guard, Key),
    pattern: Pattern,
) -> (i32, Option<Joined>) {
    call.log.enter();
    let (communicator, is_blocking) = (book.communicators.get(key).copied(), !call.arguments.has(Role::Request));
    let collective = communicator.map(|communicator| describe(call.arguments, mpi, &communicator, pattern));
    let mut request = Request::new(key, Plan { collective, ..Plan::default() });
    operation::begin(&mut book, call.log, &mut request);
    drop(book);
    let collective = request.plan.collective;
    collective.into_iter().for_each(|collective| call.log.before(Event::Collective { collective, is_blocking }));

    let code = call.run();
    if !mpi.took_place(code) {
        return (point_to_point::reject(&mut request, code), None);
    }
    match is_blocking {
        true => book::open().release(key),
        false => operation::keep(&mut book::open(), call.log, mpi, call.handle_in(Role::Request, mpi), request),
    }
    let joined = communicator.zip(collective).map(|(communicator, it)| Joined { communicator, ordinal: it.ordinal });
    (code, joined.filter(|_| code == 0))
}

fn describe(arguments: &Arguments, mpi: &Library, communicator: &Communicator, pattern: Pattern) -> Collective {
    let root = arguments.int(Role::Root).and_then(|root| match root == mpi.root {
        true => communicator.group.members.get(communicator.rank as usize).copied(),
        false => communicator.world_rank(root),
    });
    Collective { communicator: communicator.number, ordinal: 0, pattern, root }
}

pub fn collective(call: &mut Invocation, mpi: &Library, shape: Shape, start: Start) -> i32 {
    let Some(opened) = call.open(mpi) else { return call.time_unfollowed() };
    if start == Start::Later {
        return prepare(call, mpi, opened, shape);
    }
    let (code, joined) = join(call, mpi, opened, shape.pattern());
    if let Some(Joined { communicator, .. }) = &joined {
        let flow = Flow { arguments: call.arguments, mpi, communicator };
        flow.visit(shape, &mut call.scratch.ranks, &mut |share| report(call.log, share));
    }
    code
}

/// Ranks may start persistent collectives in different orders, so each is numbered as a communicator of its own.
#[cold]
fn prepare(call: &mut Invocation, mpi: &Library, (mut book, parent): (book::Guard, Key), shape: Shape) -> i32 {
    let taken = book.communicators.get(parent).map(|parent| {
        parent.next_collective += 1;
        *parent
    });
    book.release(parent);
    drop(book);
    let code = call.time();
    let Some(parent) = taken.filter(|_| code == 0) else { return code };
    let mut first_share = None;
    Flow { arguments: call.arguments, mpi, communicator: &parent }.visit(
        shape,
        &mut call.scratch.ranks,
        &mut |share| {
            first_share = book::open().requests.shares.add(Share { next: first_share, ..share });
        },
    );
    let (book, id) = (&mut *book::open(), mix(parent.id, parent.next_collective - 1));
    let groups = (parent.group, parent.remote);
    if let Some(key) = book.communicators.add(call.log.image, &mut book.channels, id, groups, parent.rank) {
        let collective = book.communicators.get(key).map(|own| describe(call.arguments, mpi, own, shape.pattern()));
        let request = Request::new(key, Plan { collective, first_share, ..Plan::default() });
        let handle = call.handle_in(Role::Request, mpi);
        operation::keep(book, call.log, mpi, handle, Request { is_persistent: true, ..request });
    }
    code
}

pub fn report_shares(book: &mut Book, log: &mut Log, mut next: Option<Key>) {
    while let Some(share) = next.and_then(|key| book.requests.shares.get(key)) {
        report(log, *share);
        next = share.next;
    }
}

fn report(log: &mut Log, Share { to, bytes, ranks, .. }: Share) {
    match to {
        Some(to) => log.after_for_each(Event::Contributed { to, bytes }, ranks),
        None => log.after(Event::Collected { bytes }),
    }
}

/// The roles of one direction's arguments: a count or counts, and a type or types.
type Side = [Role; 4];
const SENT: Side = [Role::Count, Role::Counts, Role::Type, Role::Types];
const RECEIVED: Side = [Role::RecvCount, Role::RecvCounts, Role::RecvType, Role::RecvTypes];

/// Reads only the arguments that MPI calls significant at this rank: the others may hold anything.
struct Flow<'a> {
    arguments: &'a Arguments,
    mpi: &'a Library,
    communicator: &'a Communicator,
}

impl Flow<'_> {
    /// The bytes of a side's block number `index`.
    fn block(&self, [count, counts, datatype, types]: Side, index: usize) -> u64 {
        let Self { arguments, mpi, .. } = *self;
        // SAFETY: callers pass the index of a peer or neighbour, for each of which the arrays have an element.
        let (count, datatype) = unsafe {
            let listed = || match arguments.function.is_large {
                true => arguments.element::<i64>(counts, index),
                false => arguments.element::<i32>(counts, index).map(i64::from),
            };
            (
                arguments.count(count).or_else(|| Some(listed()?.max(0) as u64)),
                arguments
                    .word(datatype)
                    .map(|it| mpi.handle(it))
                    .or_else(|| mpi.handle_at(arguments.word(types)?, index)),
            )
        };
        count.zip(datatype).map_or(0, |(count, datatype)| mpi.bytes(count, datatype))
    }

    /// Peers other than this rank: their indices and world ranks.
    fn others(&self) -> impl Iterator<Item = (usize, u32)> {
        let own = self.communicator.remote.is_none().then_some(self.communicator.rank as usize);
        self.communicator.peers().members.iter().copied().enumerate().filter(move |&(index, _)| Some(index) != own)
    }

    fn visit(&self, shape: Shape, room: &mut List<u32>, visit: &mut dyn FnMut(Share)) -> Option<()> {
        let Self { arguments, mpi, communicator } = *self;
        let (own, is_inter, peers) = (communicator.rank as usize, communicator.remote.is_some(), communicator.peers());
        let others = (peers.members.len() as u64).saturating_sub(u64::from(!is_inter));
        let received = if arguments.has(Role::RecvType) || arguments.has(Role::RecvTypes) { RECEIVED } else { SENT };
        let is_in_place = arguments.word(Role::SendBuf) == Some(mpi.in_place);
        let sent = if is_in_place { received } else { SENT };
        let is_uniform = |[count, ..]: Side| arguments.has(count);
        let from_all = || match is_uniform(received) {
            true => self.block(received, 0).saturating_mul(others),
            false => self.others().fold(0, |sum: u64, (index, _)| sum.saturating_add(self.block(received, index))),
        };
        let mut share = |to, bytes, ranks| {
            if bytes != 0 && ranks != 0 {
                visit(Share { to, bytes, ranks, next: None });
            }
        };
        let all = Some(Target::Others(peers.number));
        let to_each = |share: &mut dyn FnMut(Option<Target>, u64, u64)| match is_uniform(sent) {
            true => share(all, self.block(sent, 0), others),
            false => {
                self.others().for_each(|(index, rank)| share(Some(Target::Rank(rank)), self.block(sent, index), 1))
            }
        };
        let root = arguments.int(Role::Root);
        let is_root = root == Some(if is_inter { mpi.root } else { own as i32 });

        let collected = match shape {
            Shape::Nothing(_) => 0,
            Shape::FromRoot if is_root => {
                to_each(&mut share);
                0
            }
            Shape::FromRoot => communicator.world_rank(root?).map(|_| self.block(received, 0))?,
            Shape::ToRoot if is_root => from_all(),
            Shape::ToRoot => {
                share(Some(Target::Rank(communicator.world_rank(root?)?)), self.block(SENT, 0), 1);
                0
            }
            Shape::SameToAll => {
                share(all, self.block(sent, own), others);
                from_all()
            }
            Shape::OwnToEach => {
                to_each(&mut share);
                from_all()
            }
            Shape::ReduceScatter => {
                // How the other side splits the result is not known here, so its shares are taken to be equal.
                let whole = || (0..communicator.group.members.len()).map(|index| self.block(SENT, index)).sum::<u64>();
                if is_inter {
                    share(all, whole() / others.max(1), others)
                } else {
                    to_each(&mut share)
                }
                self.block(SENT, own).saturating_mul(others)
            }
            Shape::Prefix => {
                let bytes = self.block(SENT, 0);
                share(Some(Target::Higher(peers.number)), bytes, others.saturating_sub(own as u64));
                bytes.saturating_mul(own as u64)
            }
            Shape::Neighbours => {
                let handle = mpi.handle(arguments.word(Role::Comm)?);
                let [sources, destinations] = mpi.neighbours(handle, communicator.rank, room)?.map(|ranks| {
                    let real = ranks.iter().enumerate().filter(|&(_, &rank)| rank != communicator.rank);
                    real.filter_map(|(index, &rank)| Some((index, communicator.world_rank(rank as i32)?)))
                });
                destinations.for_each(|(index, rank)| share(Some(Target::Rank(rank)), self.block(SENT, index), 1));
                sources.fold(0, |sum: u64, (index, _)| sum.saturating_add(self.block(RECEIVED, index)))
            }
        };
        share(None, collected, 1);
        Some(())
    }
}
