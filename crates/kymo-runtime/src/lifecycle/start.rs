//! The start of an image, by exec or by fork. None of this is safe in a signal handler, except after a fork.

use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kymo_clock::{Clock, Component};
use kymo_format::fact::Start;
use kymo_format::rank::Placement;
use kymo_format::settings::{Flag, Settings};
use kymo_format::stat_line::StatLine;

use super::environment::{self, Environment};
use super::start_cost::Stopwatch;
use super::{children, control, exec, exit, fork, helper, load_cost, preparation, sanitizers, threads};
use crate::os::atomic_ref::AtomicRef;
use crate::os::{self, file, memory};
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::{self, Image, names, state, steering};
use crate::unwind::modules;
use crate::{regions, signals, sources};

const MAX_COMMAND_BYTES: usize = 4096;

/// The part of the start fact that a forked child shares with its parent.
static PROGRAM: AtomicRef<Start<'static>> = AtomicRef::new();

/// The library is linked to be initialised first, so that other libraries' constructors are sampled too.
#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, Environment, Environment) = construct;

/// The C library has not set `environ` yet, but passes it.
unsafe extern "C" fn construct(_: c_int, arguments: Environment, entries: Environment) {
    // SAFETY: the loader passes the process's arguments and environment, before there are other threads.
    unsafe { start_once(arguments, entries) };
}

/// For a thread that is made before the constructor has run, as can happen where another library comes first.
pub fn ensure_started() {
    // SAFETY: it does nothing unless this is still the only thread.
    unsafe { start_once(core::ptr::null(), environment::current()) };
}

/// # Safety
/// On the first call, each list must be null or the process's own, and there must be no other thread.
unsafe fn start_once(arguments: Environment, entries: Environment) {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !entries.is_null() && !STARTED.swap(true, SeqCst) {
        // SAFETY: the caller's promise.
        os::preserving_errno(|| unsafe { start(arguments, entries) });
    }
}

/// # Safety
/// As for [`start_once`].
unsafe fn start(arguments: Environment, entries: Environment) -> Option<()> {
    preparation::prepare();
    let stopwatch = Stopwatch::start();
    if !sanitizers::allow_recording() {
        return None;
    }
    exec::look_up_next();
    fork::look_up_next();
    children::look_up_next();
    // SAFETY: the caller's promise.
    let (inherited, placement) = unsafe {
        (environment::inherit(entries)?, Placement::from_environment(|name| environment::variable(entries, name)))
    };
    let settings = recorder::launch_directory::read_settings(inherited.launch_directory)?;
    let is_descendant = parent_pid() != inherited.launcher_pid;
    if settings.has(Flag::NO_FOLLOW) && is_descendant {
        return None;
    }
    let forced = Component::from_name(settings.clock_name());
    if forced.is_none_or(Component::is_hardware) {
        read_clocks_past_wrappers();
    }
    let clock = memory::leak(forced.and_then(|component| Clock::new(component).ok()).unwrap_or_else(Clock::best))?;
    PROGRAM.set(memory::leak(Start {
        rank: placement.map(|placement| placement.rank),
        ranks: placement.and_then(|placement| placement.ranks),
        host: memory::leak_bytes(rustix::system::uname().nodename().to_bytes())?,
        // SAFETY: the caller's promise.
        command: unsafe { command(arguments) }?,
        clock: clock.component().name().as_bytes(),
        ..Start::default()
    }));
    recorder::prepare();
    threads::prepare();
    regions::prepare();
    load_cost::prepare();
    steering::replace(|_| (&settings).into());
    let image = begin_image(inherited.launch_directory, settings, clock, 0, is_descendant)?;
    exit::register();
    // SAFETY: the handlers stay loaded, and do only what is safe after a fork.
    unsafe {
        libc::pthread_atfork(
            Some(fork::block_handled_signals),
            Some(fork::unblock_handled_signals),
            Some(in_forked_child),
        )
    };
    image.cost.starts_ns.fetch_add(preparation::preparing_ns(), SeqCst);
    stopwatch.charge(image);
    Some(())
}

/// As `/proc/self/cmdline` has it. That is read only where the arguments are not known, since opening it is slow.
///
/// # Safety
/// `arguments` must be null or the process's.
unsafe fn command(arguments: Environment) -> Option<&'static [u8]> {
    let mut command = [0; MAX_COMMAND_BYTES];
    // SAFETY: the caller's promise.
    let bytes = unsafe { environment::entries_of(arguments) }.flat_map(CStr::to_bytes_with_nul);
    match command.iter_mut().zip(bytes).map(|(place, &byte)| *place = byte).count() {
        0 => memory::leak_bytes(file::read(c"/proc/self/cmdline", &mut command)),
        length => memory::leak_bytes(command.get(..length)?),
    }
}

/// Bypasses wrappers of `clock_gettime`, such as libfaketime's. One would run in the signal handler and on kymo's
/// threads, where it must not lock, allocate or use thread-local storage. `--clock` can still choose the function that
/// the program sees.
fn read_clocks_past_wrappers() {
    if let Some(address) = os::binary::symbol_table::in_c_library(c"clock_gettime") {
        // SAFETY: it is the C library's function of that name.
        unsafe { Clock::read_system_clocks_with(address as *const ()) };
    }
}

/// For SIGBUS.
fn recover_from_fault(info: &libc::siginfo_t, _: &libc::ucontext_t) -> bool {
    // SAFETY: a fault has an address.
    let address = (info.si_code == libc::BUS_ADRERR).then(|| unsafe { info.si_addr() }.addr());
    recorder::image().zip(address).is_some_and(|(image, address)| image.live.recover_from_fault(image, address))
}

fn parent_pid() -> u32 {
    rustix::process::Pid::as_raw(rustix::process::getppid()) as u32
}

/// A launch has only one launched process, but may have thousands of descendants that end at once.
fn begin_image(
    launch_directory: &'static CStr,
    settings: Settings,
    clock: &'static Clock,
    fork_depth: u32,
    is_descendant: bool,
) -> Option<&'static Image> {
    let program = PROGRAM.get()?;
    let image = Image::create(launch_directory, settings, clock, program, fork_depth)?;
    let mut status = [0; 1024];
    // `thread-self`, since QEMU makes up what `/proc/self/stat` says. This is the process's first thread, so the two
    // agree.
    let birth = StatLine::new(file::read(c"/proc/thread-self/stat", &mut status)).birth().unwrap_or(0);
    let start = Start { pid: image.pid, parent_pid: parent_pid(), birth, forked: fork_depth > 0, ..*program };
    FactBatch::<{ facts::LARGE }>::new(image).add(start).add_clock_pair().add_usage();
    define_inherited_names(image);
    state::write_if_paused(image);
    recorder::publish(Some(image));
    signals::claim(libc::SIGBUS, recover_from_fault);
    sources::ALL.iter().for_each(|source| source.start_image(image));
    control::inherit(image);
    helper::start(image, is_descendant);
    threads::start_first(image);
    image.stream.finish_start();
    Some(image)
}

/// A forked child goes on using its parent's ids, so its own stream must define them again.
fn define_inherited_names(image: &Image) {
    if names::all().next().is_some() {
        let mut batch = FactBatch::<{ facts::LARGE }>::new(image);
        modules::all().filter(|module| module.is_file()).for_each(|module| _ = batch.add(module.fact()));
        names::all().for_each(|name| _ = batch.add(name.fact));
    }
}

unsafe extern "C" fn in_forked_child() {
    let stopwatch = Stopwatch::start();
    os::preserving_errno(|| {
        if let Some(parent) = fork::after_fork()
            && !parent.settings.has(Flag::NO_FOLLOW)
            && !parent.has_ended()
            && !state::current().is_stopped()
            && let Some(image) =
                begin_image(parent.launch_directory, parent.settings, parent.clock, parent.fork_depth + 1, true)
        {
            stopwatch.charge(image);
        }
    });
    fork::unblock_handled_signals();
}
