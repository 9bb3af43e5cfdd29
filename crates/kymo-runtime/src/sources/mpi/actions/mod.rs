//! What is done around each kind of call. Arguments are read before it only where no value can do harm.

pub mod blocking;
mod collectives;
mod completion;
mod creation;
mod operation;
mod point_to_point;
mod session;
mod spawning;
mod transfers;

use kymo_format::fact::Notice;
use kymo_mpi_abi::{Handle, Status};

use super::book::{self, Book, Key};
use super::function::{Arguments, Role};
use super::kinds::{Action, Completion};
use super::library::{self, Library};
use super::log::Log;
use crate::os::list::List;

/// Room for one call.
#[derive(zerocopy::FromZeros)]
pub struct Scratch {
    claims: List<Option<completion::Claim>>,
    /// Words, which hold statuses of the size that the ABI gives them.
    statuses: List<u64>,
    ranks: List<u32>,
}

/// One of the program's calls, whose entry time has been taken.
pub struct Invocation<'a> {
    pub arguments: &'a mut Arguments,
    pub log: &'a mut Log,
    pub scratch: &'a mut Scratch,
    /// The return address.
    pub caller: u64,
}

/// Makes the call, and returns its result.
pub fn perform(call: &mut Invocation, library: Option<&'static Library>) -> i32 {
    match (call.arguments.function.action, library) {
        (Action::Init, _) => session::init(call),
        (Action::Finalize, _) => session::finalize(call),
        (Action::Control, _) => session::control(call),
        (Action::Poll, _) | (Action::Probe | Action::Complete(Completion::Test), None) => call.time_poll(),
        (Action::Time, _) => call.time(),
        (_, None) => session::time_uninitialised(call),
        (Action::Exchange { is_synchronous, start }, Some(mpi)) => {
            point_to_point::exchange(call, mpi, is_synchronous, start)
        }
        (Action::Probe, Some(mpi)) => point_to_point::probe(call, mpi),
        (Action::ReceiveProbed, Some(mpi)) => point_to_point::receive_probed(call, mpi),
        (Action::StartRequests, Some(mpi)) => completion::start(call, mpi),
        (Action::Complete(completion), Some(mpi)) => completion::complete(call, mpi, completion),
        (Action::Cancel, Some(mpi)) => completion::cancel(call, mpi),
        (Action::FreeRequest, Some(mpi)) => completion::free(call, mpi),
        (Action::Collective(shape, start), Some(mpi)) => collectives::collective(call, mpi, shape, start),
        (Action::Duplicate | Action::OpenFile, Some(mpi)) => creation::duplicate(call, mpi),
        (Action::Derive | Action::Assemble, Some(mpi)) => creation::derive(call, mpi),
        (Action::Spawn, Some(mpi)) => spawning::spawn(call, mpi),
        (Action::Free | Action::CloseFile, Some(mpi)) => creation::free(call, mpi),
        (Action::OneSided(access), Some(mpi)) => transfers::one_sided(call, mpi, access),
        (Action::FileAccess(access), Some(mpi)) => transfers::file(call, mpi, access),
    }
}

/// For a call that a callback makes within another. Its messages and collectives take their ordinals, and its requests
/// and communicators are followed, since calls outside callbacks may be their partners.
pub fn perform_unrecorded(call: &mut Invocation, mpi: &'static Library) -> i32 {
    let has_communicator = [Role::Comm, Role::Win, Role::File].into_iter().any(|role| call.arguments.has(role));
    if has_communicator && call.find(&mut book::open(), mpi).is_none() {
        return call.arguments.pass_on();
    }
    if !matches!(call.arguments.function.action, Action::Free | Action::CloseFile | Action::FreeRequest) {
        call.log.image.notice(Notice::MPI_IN_CALLBACK, None);
    }
    call.log.prepare(0, false);
    perform(call, Some(mpi))
}

/// For a call that MPI or another tool makes within one of the program's.
#[inline(always)]
pub fn pass_on_inner(arguments: &Arguments) -> i32 {
    match (arguments.function.action, library::current()) {
        // Whoever frees a handle, MPI may give it to another communicator.
        (Action::Free, Some(mpi)) if !book::is_open_here() => {
            creation::forgetting(arguments, mpi, || arguments.pass_on())
        }
        _ => arguments.pass_on(),
    }
}

impl Invocation<'_> {
    /// After `Log::enter`.
    #[inline(always)]
    fn run(&mut self) -> i32 {
        let code = self.arguments.pass_on();
        self.log.exit();
        code
    }

    fn time(&mut self) -> i32 {
        self.log.enter();
        self.run()
    }

    /// `Err` for a poll that found nothing.
    #[inline(always)]
    fn run_poll(&mut self) -> Result<i32, ()> {
        let code = self.arguments.pass_on();
        if code == 0 && self.arguments.output(Role::Flag).or_else(|| self.arguments.output(Role::Outcount)) == Some(0) {
            self.log.fail_poll();
            return Err(());
        }
        self.log.exit();
        Ok(code)
    }

    fn is_poll(&self) -> bool {
        self.arguments.has(Role::Flag) || matches!(self.arguments.function.action, Action::Complete(Completion::Test))
    }

    fn time_poll(&mut self) -> i32 {
        if self.is_poll() { self.run_poll().unwrap_or(0) } else { self.time() }
    }

    /// For a call whose communicator is not in the book, which is no news if MPI rejects it.
    #[cold]
    fn time_unfollowed(&mut self) -> i32 {
        let code = self.time_poll();
        if code == 0 {
            self.log.image.notice(Notice::MPI_UNKNOWN_COMMUNICATOR, None);
        }
        code
    }

    /// The call's communicator, window or file.
    #[inline(always)]
    fn find(&self, book: &mut Book, mpi: &Library) -> Option<Key> {
        let small = self.arguments.word(Role::Comm).or(self.arguments.word(Role::Win)).map(|word| mpi.handle(word));
        book.communicators.find(small.or(self.arguments.word(Role::File).map(|pointer| pointer as Handle))?)
    }

    /// The handle that an argument points to.
    #[inline(always)]
    fn handle_in(&self, role: Role, mpi: &Library) -> Option<Handle> {
        // SAFETY: callers name only arguments that point to a handle.
        unsafe { mpi.handle_at(self.arguments.word(role)?, 0) }
    }

    /// Lends the call statuses where the program wants none, since sizes and sources come from them.
    #[inline(always)]
    fn ask_for_statuses(&mut self, mpi: &Library, count: usize) {
        let statuses = &mut self.scratch.statuses;
        if self.arguments.word(Role::Status) == Some(mpi.status_ignore)
            && statuses.lengthen(mpi.status_words(count)).is_some()
        {
            self.arguments.replace(Role::Status, statuses.as_mut_ptr() as usize);
        }
    }

    #[inline(always)]
    fn status_address(&self, mpi: &Library, index: usize) -> Option<usize> {
        mpi.status_address(self.arguments.word(Role::Status)?, index)
    }

    /// It may call MPI, so the book must be closed.
    #[inline(always)]
    fn status(&self, mpi: &Library, index: usize) -> Option<Status> {
        // SAFETY: callers ask only for a status that the call has filled in.
        Some(unsafe { mpi.status_at(self.status_address(mpi, index)?) })
    }

    /// The size of a count and type that the call has accepted.
    #[inline(always)]
    fn bytes(&self, mpi: &Library, count: Role, datatype: Role) -> Option<u64> {
        Some(mpi.bytes(self.arguments.count(count)?, mpi.handle(self.arguments.word(datatype)?)))
    }

    /// Opens the book at the call's communicator, and keeps that alive until it is released.
    #[inline(always)]
    fn open(&self, mpi: &Library) -> Option<(book::Guard, Key)> {
        let mut book = book::open();
        let key = self.find(&mut book, mpi)?;
        book.communicators.retain(key);
        Some((book, key))
    }
}
