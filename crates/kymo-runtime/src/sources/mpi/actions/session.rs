//! The start and end of MPI, and `MPI_Pcontrol`.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kymo_format::fact::{Fact, MpiFinalize, MpiStart, Notice};
use kymo_format::mpi::WORLD_ID;

use super::{Invocation, creation};
use crate::recorder::Image;
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::state::{self, Change};
use crate::recorder::threads::{self, UsageScope};
use crate::sources::mpi::function::Role;
use crate::sources::mpi::handles::mix;
use crate::sources::mpi::library::{self, MpiLibrary};

static WAS_INITIALISED: AtomicBool = AtomicBool::new(false);

pub fn init(call: &mut Invocation) -> i32 {
    let (code, image) = (call.time(), call.log.image);
    // A plug-in's serial stubs may be initialised before the real library, or after it.
    if code != 0 || library::current().is_some() {
        return code;
    }
    WAS_INITIALISED.store(true, Relaxed);
    let mut start = MpiStart { tick: call.log.call().exited, ..MpiStart::default() };
    match MpiLibrary::recognise(image, call.caller) {
        Some(mpi) => {
            let parent = mpi.parent();
            ([start.rank, start.ranks], start.is_spawned) = (mpi.world_rank_and_size(), parent.is_some());
            // SAFETY: two are predefined, and the library has just returned the third.
            unsafe {
                creation::register_new(call, mpi, mpi.predefined.world, |_| Some(WORLD_ID));
                creation::register_new(call, mpi, mpi.predefined.self_communicator, |(group, _)| {
                    Some(mix(0, group.hash))
                });
                if let Some(parent) = parent {
                    creation::register_new(call, mpi, parent, |(group, _)| Some(mix(1, group.hash)));
                }
            }
            library::publish(Some(mpi));
        }
        None => image.notice(Notice::MPI_UNKNOWN_ABI, None),
    }
    write_after_usage(image, start.into());
    code
}

/// A library sleeps and uses the kernel while it starts and stops. Writing the threads' usage at those two moments lets
/// a reader tell that time from the program's own.
fn write_after_usage(image: &Image, fact: Fact) {
    let mut batch = FactBatch::<{ facts::SMALL }>::new(image);
    threads::add_usage(image, &mut batch, UsageScope::All);
    batch.add(fact);
}

pub fn finalize(call: &mut Invocation) -> i32 {
    write_after_usage(call.log.image, MpiFinalize { tick: call.log.call().entered }.into());
    call.log.insist();
    let code = call.time();
    if library::current().is_some_and(|mpi| !mpi.is_running()) {
        library::publish(None);
    }
    code
}

/// For a call while no library is known. One that succeeds without `MPI_Init` uses an MPI session's communicator.
pub fn time_uninitialised(call: &mut Invocation) -> i32 {
    if WAS_INITIALISED.load(Relaxed) { call.time() } else { call.time_untracked() }
}

pub fn control(call: &mut Invocation) -> i32 {
    let code = call.time();
    let label = |is_recording| if is_recording { "MPI_Pcontrol(1)" } else { "MPI_Pcontrol(0)" };
    match call.arguments.int(Role::Level) {
        Some(0) => state::change_and_mark(call.log.image, Change::Pause, label),
        Some(1) => state::change_and_mark(call.log.image, Change::Resume, label),
        _ => {}
    }
    code
}
