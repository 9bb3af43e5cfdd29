//! What is done around each kind of call.
//!
//! A program may pass anything, and it is for MPI to reject that. So before the real call, arguments are only compared
//! and looked up. kymo passes one to MPI only after the call has accepted it.

mod collectives;
mod completion;
mod creation;
mod operation;
mod plain;
mod point_to_point;
pub mod polling;
mod session;
mod spawning;
mod transfers;

use kymo_format::fact::Notice;
use kymo_mpi_abi::{Handle, Status};

use super::function::{Arguments, Role};
use super::handles::{self, HandleTables, Key};
use super::kinds::{Action, Completion, Start};
use super::library::{self, MpiLibrary};
use super::log::MpiLog;
use crate::os::list::List;

/// Buffers that one call uses, and that the thread keeps for the next.
#[derive(zerocopy::FromZeros)]
pub struct Scratch {
    /// The handles of a call's requests as they were before it, since MPI overwrites those that it frees.
    handles: List<u64>,
    started: List<Key>,
    /// Words, which hold statuses of the size that the ABI gives them.
    statuses: List<u64>,
    ranks: List<u32>,
    /// For a quick poll that has one status, and whose caller ignores it.
    status: [u64; kymo_mpi_abi::MAX_STATUS_WORDS],
}

/// One of the program's calls, whose entry time has been taken.
pub struct Invocation<'a> {
    pub arguments: Arguments,
    pub log: &'a mut MpiLog,
    pub scratch: &'a mut Scratch,
    /// The return address.
    pub caller: u64,
}

/// Makes the call, and returns its result.
#[inline(never)]
pub fn perform_any(call: &mut Invocation) -> i32 {
    match (call.arguments.function.action, library::current()) {
        (Action::Init, _) => session::init(call),
        (Action::Finalize, _) => session::finalize(call),
        (Action::Control, _) => session::control(call),
        (Action::Poll, _) | (Action::Probe | Action::Complete(Completion::Test), None) => call.time_poll(),
        (Action::Time, _) => call.time(),
        (_, None) => session::time_uninitialised(call),
        (Action::Exchange { .. } | Action::StartRequests | Action::Complete(_) | Action::Collective(..), _) => {
            perform(call)
        }
        (Action::Probe, Some(mpi)) => point_to_point::probe(call, mpi),
        (Action::ReceiveProbed, Some(mpi)) => point_to_point::receive_probed(call, mpi),
        (Action::Cancel, Some(mpi)) => completion::cancel(call, mpi),
        (Action::FreeRequest, Some(mpi)) => completion::free(call, mpi),
        (Action::Duplicate | Action::OpenFile, Some(mpi)) => creation::duplicate(call, mpi),
        (Action::Derive | Action::Assemble, Some(mpi)) => creation::derive(call, mpi),
        (Action::Spawn, Some(mpi)) => spawning::spawn(call, mpi),
        (Action::Free | Action::CloseFile, Some(mpi)) => creation::free(call, mpi),
        (Action::OneSided(access), Some(mpi)) => transfers::one_sided(call, mpi, access),
        (Action::FileAccess(access), Some(mpi)) => transfers::file(call, mpi, access),
    }
}

/// The same, with the actions of the hot functions inlined.
#[inline(always)]
pub fn perform(call: &mut Invocation) -> i32 {
    match (call.arguments.function.action, library::current()) {
        (Action::Exchange { is_synchronous, start }, Some(mpi)) => {
            let exchange = |call: &mut Invocation| point_to_point::exchange(call, mpi, is_synchronous, start);
            let arguments = call.arguments;
            let done = match (arguments.has(Role::Request), arguments.has(Role::Dest), arguments.has(Role::Source)) {
                _ if start == Start::Later => None,
                (false, true, false) => plain::send(call, mpi, is_synchronous),
                (false, false, true) => plain::receive(call, mpi),
                (false, true, true) => plain::send_and_receive(call, mpi),
                (true, true, false) => plain::begin_send(call, mpi, is_synchronous),
                (true, false, true) => plain::begin_receive(call, mpi),
                _ => None,
            };
            match done {
                Some(code) => code,
                None => call.aside(exchange),
            }
        }
        (Action::StartRequests, Some(mpi)) => completion::start(call, mpi),
        (Action::Complete(completion), Some(mpi)) => completion::complete(call, mpi, completion),
        (Action::Collective(shape, start), Some(mpi)) => collectives::collective(call, mpi, shape, start),
        _ => call.aside(perform_any),
    }
}

/// For a call that a callback makes within another. It is not recorded, but its messages and collectives take their
/// ordinals, and its requests and communicators are tracked: their partners may be ordinary calls.
pub fn perform_unrecorded(call: &mut Invocation, mpi: &'static MpiLibrary) -> i32 {
    let has_communicator = [Role::Comm, Role::Win, Role::File].into_iter().any(|role| call.arguments.has(role));
    if has_communicator && call.find(&mut handles::lock(), mpi).is_none() {
        return call.arguments.call_real();
    }
    if !matches!(call.arguments.function.action, Action::Free | Action::CloseFile | Action::FreeRequest) {
        call.log.image.notice(Notice::MPI_IN_CALLBACK, None);
    }
    call.log.prepare_unrecorded();
    perform_any(call)
}

/// For a call that MPI or another tool makes within one of the program's.
#[inline(always)]
pub fn call_real_from_inside(arguments: &Arguments) -> i32 {
    match (arguments.function.action, library::current()) {
        // No matter who frees a handle, MPI may reuse it for another communicator.
        (Action::Free, Some(mpi)) if !handles::is_locked_by_this_thread() => {
            creation::unregister_after(arguments, mpi, || arguments.call_real())
        }
        _ => arguments.call_real(),
    }
}

impl Invocation<'_> {
    /// Runs a rare path on a copy of the call, so that the usual path can keep it in registers and its function constant.
    #[inline(always)]
    fn aside<T>(&mut self, work: impl FnOnce(&mut Invocation) -> T) -> T {
        #[cold]
        #[inline(never)]
        fn run<T>(mut call: Invocation, work: impl FnOnce(&mut Invocation) -> T) -> T {
            work(&mut call)
        }
        let Self { arguments, log, scratch, caller } = self;
        run(Invocation { arguments: *arguments, log, scratch, caller: *caller }, work)
    }

    #[inline(always)]
    fn call_real(&mut self) -> i32 {
        self.log.pass_on();
        self.arguments.call_real()
    }

    /// Makes the real call and logs its exit. `MpiLog::enter` must come first.
    #[inline(always)]
    fn run(&mut self) -> i32 {
        let code = self.call_real();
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
        let code = self.call_real();
        if self.arguments.found_nothing(code) {
            self.log.fail_poll();
            return Err(());
        }
        self.log.exit();
        Ok(code)
    }

    fn time_poll(&mut self) -> i32 {
        if self.arguments.function.is_poll() { self.run_poll().unwrap_or(0) } else { self.time() }
    }

    /// For a call whose communicator is not in the tables. If MPI accepts it, the user is told that something is
    /// missing.
    #[inline(always)]
    fn time_untracked(&mut self) -> i32 {
        let code = self.aside(|call| call.time_poll());
        if code == 0 {
            self.log.image.notice(Notice::MPI_UNKNOWN_COMMUNICATOR, None);
        }
        code
    }

    /// The call's communicator, window or file.
    #[inline(always)]
    fn find(&self, tables: &mut HandleTables, mpi: &MpiLibrary) -> Option<Key> {
        let small = self.arguments.word(Role::Comm).or(self.arguments.word(Role::Win)).map(|word| mpi.handle(word));
        tables.communicators.find(small.or(self.arguments.word(Role::File).map(|pointer| pointer as Handle))?)
    }

    /// The handle that the `MPI_Request *` argument points to. `None` for a function that takes an array.
    #[inline(always)]
    fn request_handle(&self, mpi: &MpiLibrary) -> Option<Handle> {
        let pointer = self.arguments.word(Role::Request).filter(|_| !self.arguments.has(Role::Length))?;
        // SAFETY: without a `Length`, the role is a pointer to one handle.
        unsafe { mpi.handle_at(pointer, 0) }
    }

    fn message_handle(&self, mpi: &MpiLibrary) -> Option<Handle> {
        // SAFETY: the role is a pointer to one handle.
        unsafe { mpi.handle_at(self.arguments.word(Role::Message)?, 0) }
    }

    /// Passes statuses of kymo's own where the program ignores them, since they tell a message's size and source.
    #[inline(always)]
    fn provide_statuses(&mut self, mpi: &MpiLibrary, count: usize) {
        let statuses = &mut self.scratch.statuses;
        if self.arguments.word(Role::Status) == Some(mpi.status_ignore)
            && statuses.lengthen(mpi.status_words(count)).is_some()
        {
            // SAFETY: it has room for `count` statuses, and nothing else uses it during this call.
            unsafe { self.arguments.replace(Role::Status, statuses.as_mut_ptr() as usize) };
        }
    }

    #[inline(always)]
    fn status_address(&self, mpi: &MpiLibrary, index: usize) -> Option<usize> {
        mpi.status_address(self.arguments.word(Role::Status)?, index)
    }

    /// The status of a function that has just one. It may call MPI, so the tables must not be locked.
    #[inline(always)]
    fn status(&self, mpi: &MpiLibrary) -> Option<Status> {
        let address = self.status_address(mpi, 0).filter(|_| !self.arguments.has(Role::Length))?;
        // SAFETY: without a `Length`, the role is a pointer to one status.
        Some(unsafe { mpi.status_at(address) })
    }

    /// The size of the buffer that two arguments describe.
    ///
    /// # Safety
    /// The call must have taken effect, with these two arguments significant in it.
    #[inline(always)]
    unsafe fn bytes(&self, mpi: &MpiLibrary, count: Role, datatype: Role) -> Option<u64> {
        // SAFETY: by the caller's promise, MPI has accepted the type.
        Some(unsafe { mpi.bytes(self.arguments.count(count)?, mpi.handle(self.arguments.word(datatype)?)) })
    }

    /// Locks the tables and finds the call's communicator. It takes a reference to that, which the caller must release.
    #[inline(always)]
    fn lock_communicator(&self, mpi: &MpiLibrary) -> Option<(handles::TablesGuard, Key)> {
        let mut tables = handles::lock();
        let key = self.find(&mut tables, mpi)?;
        tables.communicators.retain(key);
        Some((tables, key))
    }
}
