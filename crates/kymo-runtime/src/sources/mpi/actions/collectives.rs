//! Collectives, and the data that logically moves in them. What a rank sends to itself is left out.

use kymo_format::mpi::{Collective, Event, Pattern, Target};

use super::{Invocation, operation, point_to_point};
use crate::os::list::List;
use crate::sources::mpi::function::{Arguments, Role};
use crate::sources::mpi::handles::{self, Communicator, HandleTables, Key, Parameters, Request, Transfer, mix};
use crate::sources::mpi::kinds::{Shape, Start};
use crate::sources::mpi::library::MpiLibrary;
use crate::sources::mpi::log::MpiLog;

impl Shape {
    #[inline(always)]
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
pub struct AcceptedCollective {
    pub communicator: Communicator,
    pub ordinal: u64,
}

/// Makes the call as a collective on the communicator `key`, and takes over the reference to that.
pub fn run(
    call: &mut Invocation,
    mpi: &MpiLibrary,
    (mut tables, key): (handles::TablesGuard, Key),
    pattern: Pattern,
) -> (i32, Option<AcceptedCollective>) {
    call.log.enter();
    let (communicator, is_blocking) = (tables.communicators.get(key).copied(), !call.arguments.has(Role::Request));
    let collective = communicator.map(|communicator| describe(&call.arguments, mpi, &communicator, pattern));
    let mut request = Request::new(key, Parameters { collective, ..Parameters::default() });
    operation::begin(&mut tables, call.log, &mut request);
    drop(tables);
    let collective = request.parameters.collective;
    if let Some(collective) = collective {
        call.log.before(Event::Collective { collective, is_blocking });
    }

    let code = call.run();
    if !mpi.took_effect(code) {
        return (point_to_point::reject(&mut request, code), None);
    }
    match is_blocking {
        true => handles::lock().release(key),
        false => operation::store(&mut handles::lock(), call.log, mpi, call.request_handle(mpi), request),
    }
    let accepted =
        communicator.zip(collective).map(|(communicator, it)| AcceptedCollective { communicator, ordinal: it.ordinal });
    (code, accepted.filter(|_| code == 0))
}

#[inline(always)]
fn describe(arguments: &Arguments, mpi: &MpiLibrary, communicator: &Communicator, pattern: Pattern) -> Collective {
    let root = arguments.int(Role::Root).and_then(|root| match root == mpi.root {
        true => communicator.group.members.get(communicator.rank.index()).copied(),
        false => communicator.world_rank(root),
    });
    Collective { communicator: communicator.number, ordinal: 0, pattern, root }
}

/// A blocking collective needs no request, nor a reference to its communicator.
#[inline(always)]
pub fn collective(call: &mut Invocation, mpi: &MpiLibrary, shape: Shape, start: Start) -> i32 {
    if call.arguments.has(Role::Request) {
        return call.aside(|call| collective_with_request(call, mpi, shape, start));
    }
    let mut tables = handles::lock();
    let Some((key, found)) = call.find(&mut tables, mpi).and_then(|key| Some((key, tables.communicators.get(key)?)))
    else {
        drop(tables);
        return call.time_untracked();
    };
    let communicator = *found;
    found.next_collective += 1;
    drop(tables);
    let collective = Collective {
        ordinal: communicator.next_collective,
        ..describe(&call.arguments, mpi, &communicator, shape.pattern())
    };
    call.log.enter_with(Event::Collective { collective, is_blocking: true });
    let code = call.run();
    if code == 0 {
        let flow = DataFlow { arguments: &call.arguments, mpi, communicator: &communicator };
        // SAFETY: the call has succeeded.
        unsafe {
            flow.visit(
                shape,
                &mut call.scratch.ranks,
                #[inline(always)]
                |transfer| report(call.log, transfer),
            )
        };
    } else if !mpi.took_effect(code)
        && let Some(same) = handles::lock().communicators.get(key).filter(|it| it.number == communicator.number)
    {
        same.next_collective = same.next_collective.saturating_sub(1);
    }
    code
}

fn collective_with_request(call: &mut Invocation, mpi: &MpiLibrary, shape: Shape, start: Start) -> i32 {
    let Some(opened) = call.lock_communicator(mpi) else { return call.time_untracked() };
    if start == Start::Later {
        return init_persistent(call, mpi, opened, shape);
    }
    let (code, accepted) = run(call, mpi, opened, shape.pattern());
    if let Some(AcceptedCollective { communicator, .. }) = &accepted {
        let flow = DataFlow { arguments: &call.arguments, mpi, communicator };
        // SAFETY: the call has succeeded.
        unsafe { flow.visit(shape, &mut call.scratch.ranks, &mut |transfer| report(call.log, transfer)) };
    }
    code
}

/// Ranks may start their persistent collectives in different orders, so one counter for the communicator would not
/// match them. Each is therefore numbered as a communicator of its own.
#[cold]
fn init_persistent(
    call: &mut Invocation,
    mpi: &MpiLibrary,
    (mut tables, parent): (handles::TablesGuard, Key),
    shape: Shape,
) -> i32 {
    let parent_now = tables.communicators.get(parent).map(|parent| {
        parent.next_collective += 1;
        *parent
    });
    tables.release(parent);
    drop(tables);
    let code = call.time();
    let Some(parent) = parent_now.filter(|_| code == 0) else { return code };
    let mut first_transfer = None;
    let flow = DataFlow { arguments: &call.arguments, mpi, communicator: &parent };
    let mut keep = |transfer| {
        first_transfer = handles::lock().requests.transfers.add(Transfer { next: first_transfer, ..transfer })
    };
    // SAFETY: the call has succeeded.
    unsafe { flow.visit(shape, &mut call.scratch.ranks, &mut keep) };
    let (tables, id) = (&mut *handles::lock(), mix(parent.id, parent.next_collective - 1));
    let groups = (parent.group, parent.remote);
    if let Some(key) = tables.communicators.add(call.log.image, &mut tables.channels, id, groups, parent.rank) {
        let collective = tables.communicators.get(key).map(|own| describe(&call.arguments, mpi, own, shape.pattern()));
        let request = Request::new(key, Parameters { collective, first_transfer, ..Parameters::default() });
        let handle = call.request_handle(mpi);
        operation::store(tables, call.log, mpi, handle, Request { is_persistent: true, ..request });
    }
    code
}

pub fn report_transfers(tables: &mut HandleTables, log: &mut MpiLog, mut next: Option<Key>) {
    while let Some(transfer) = next.and_then(|key| tables.requests.transfers.get(key)) {
        report(log, *transfer);
        next = transfer.next;
    }
}

#[inline(always)]
fn report(log: &mut MpiLog, Transfer { to, bytes, ranks, .. }: Transfer) {
    match to {
        Some(to) => log.after_for_each(Event::Contributed { to, bytes }, ranks),
        None => log.after(Event::Collected { bytes }),
    }
}

/// The arguments that describe the send buffer or the receive buffer. A function has a count or counts, and a type or
/// types.
#[derive(Clone, Copy)]
struct BufferRoles {
    count: Role,
    counts: Role,
    datatype: Role,
    types: Role,
}

const SENT: BufferRoles =
    BufferRoles { count: Role::Count, counts: Role::Counts, datatype: Role::Type, types: Role::Types };
const RECEIVED: BufferRoles =
    BufferRoles { count: Role::RecvCount, counts: Role::RecvCounts, datatype: Role::RecvType, types: Role::RecvTypes };

/// A closure takes an attribute only as an argument.
#[inline(always)]
fn inlined<F>(closure: F) -> F {
    closure
}

/// Works out who sends how much to whom in one collective.
struct DataFlow<'a> {
    arguments: &'a Arguments,
    mpi: &'a MpiLibrary,
    communicator: &'a Communicator,
}

impl DataFlow<'_> {
    /// The bytes of a buffer's block for one peer or neighbour.
    ///
    /// # Safety
    /// The call must have taken effect, the buffer must be significant at this rank, and `index` must be one of its
    /// blocks.
    #[inline(always)]
    unsafe fn block_bytes(&self, BufferRoles { count, counts, datatype, types }: BufferRoles, index: usize) -> u64 {
        let Self { arguments, mpi, .. } = *self;
        // SAFETY: by the caller's promise, the arrays have that element and MPI has accepted the type.
        unsafe {
            let listed_count = || match arguments.function.is_large {
                true => arguments.element::<i64>(counts, index),
                false => arguments.element::<i32>(counts, index).map(i64::from),
            };
            let listed_type = || mpi.handle_at(arguments.word(types)?, index);
            let count = arguments.count(count).or_else(|| Some(listed_count()?.max(0) as u64));
            let datatype = arguments.word(datatype).map(|word| mpi.handle(word)).or_else(listed_type);
            count.zip(datatype).map_or(0, |(count, datatype)| mpi.bytes(count, datatype))
        }
    }

    /// Peers other than this rank: their indices and world ranks.
    fn others(&self) -> impl Iterator<Item = (usize, u32)> {
        let own = self.communicator.remote.is_none().then_some(self.communicator.rank.index());
        self.communicator.peers().members.iter().copied().enumerate().filter(move |&(index, _)| Some(index) != own)
    }

    /// # Safety
    /// The call must have succeeded, and be of this shape.
    #[inline(always)]
    unsafe fn visit(&self, shape: Shape, room: &mut List<u32>, mut visit: impl FnMut(Transfer)) -> Option<()> {
        let Self { arguments, mpi, communicator } = *self;
        let (own, is_inter, peers) = (communicator.rank.index(), communicator.remote.is_some(), communicator.peers());
        let others = (peers.members.len() as u64).saturating_sub(u64::from(!is_inter));
        let received = if arguments.has(Role::RecvType) || arguments.has(Role::RecvTypes) { RECEIVED } else { SENT };
        let is_in_place = arguments.word(Role::SendBuf) == Some(mpi.in_place);
        let sent = if is_in_place { received } else { SENT };
        // SAFETY: each shape below reads only the buffers that MPI calls significant at this rank, by the index of a
        // peer or neighbour. The other arguments may hold anything.
        let block = inlined(
            #[inline(always)]
            |buffer, index| unsafe { self.block_bytes(buffer, index) },
        );
        let is_uniform = |buffer: BufferRoles| arguments.has(buffer.count);
        let from_all = || match is_uniform(received) {
            true => block(received, 0).saturating_mul(others),
            false => self.others().fold(0, |sum: u64, (index, _)| sum.saturating_add(block(received, index))),
        };
        let mut transfer = inlined(
            #[inline(always)]
            |to, bytes, ranks| {
                if bytes != 0 && ranks != 0 {
                    visit(Transfer { to, bytes, ranks, next: None });
                }
            },
        );
        let all = Some(Target::Others(peers.number));
        let to_each = |transfer: &mut dyn FnMut(Option<Target>, u64, u64)| match is_uniform(sent) {
            true => transfer(all, block(sent, 0), others),
            false => self.others().for_each(|(index, rank)| transfer(Some(Target::Rank(rank)), block(sent, index), 1)),
        };
        let root = arguments.int(Role::Root);
        let is_root = root == Some(if is_inter { mpi.root } else { own as i32 });

        let collected = match shape {
            Shape::Nothing(_) => 0,
            Shape::FromRoot if is_root => {
                to_each(&mut transfer);
                0
            }
            Shape::FromRoot => communicator.world_rank(root?).map(|_| block(received, 0))?,
            Shape::ToRoot if is_root => from_all(),
            Shape::ToRoot => {
                transfer(Some(Target::Rank(communicator.world_rank(root?)?)), block(SENT, 0), 1);
                0
            }
            Shape::SameToAll if !arguments.has(Role::RecvType) => {
                // A reduction has one count and type for both directions.
                let bytes = block(SENT, 0);
                transfer(all, bytes, others);
                bytes.saturating_mul(others)
            }
            Shape::SameToAll => {
                transfer(all, block(sent, own), others);
                from_all()
            }
            Shape::OwnToEach => {
                to_each(&mut transfer);
                from_all()
            }
            Shape::ReduceScatter => {
                // How the other side splits the result is not known here, so its shares are taken to be equal.
                let whole = || (0..communicator.group.members.len()).map(|index| block(SENT, index)).sum::<u64>();
                if is_inter {
                    transfer(all, whole() / others.max(1), others)
                } else {
                    to_each(&mut transfer)
                }
                block(SENT, own).saturating_mul(others)
            }
            Shape::Prefix => {
                let bytes = block(SENT, 0);
                transfer(Some(Target::Higher(peers.number)), bytes, others.saturating_sub(own as u64));
                bytes.saturating_mul(own as u64)
            }
            Shape::Neighbours => {
                let handle = mpi.handle(arguments.word(Role::Comm)?);
                // SAFETY: the call has accepted it as a communicator with a topology.
                let neighbours = unsafe { mpi.neighbours(handle, communicator.rank, room) }?;
                let [sources, destinations] = neighbours.map(|ranks| {
                    let real = ranks.iter().enumerate().filter(|&(_, &rank)| rank != communicator.rank.0);
                    real.filter_map(|(index, &rank)| Some((index, communicator.world_rank(rank as i32)?)))
                });
                destinations.for_each(|(index, rank)| transfer(Some(Target::Rank(rank)), block(SENT, index), 1));
                sources.fold(0, |sum: u64, (index, _)| sum.saturating_add(block(RECEIVED, index)))
            }
        };
        transfer(None, collected, 1);
        Some(())
    }
}
