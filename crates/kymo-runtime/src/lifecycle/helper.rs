//! The helper thread, for work that is periodic or slow. It also sets up kymo's descriptor table, and starts the file
//! thread.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicI32};

use kymo_format::stat_line::StatLine;
use rustix::fd::{AsRawFd, OwnedFd};

use super::{archive, control, exit, load_cost};
use crate::os::bare_thread::{self, Descriptors, FILE_THREAD, HELPER};
use crate::os::{self, descriptors, file, idle_helper};
use crate::recorder::threads::UsageScope;
use crate::recorder::{self, Image, helper_wakeup, steering};
use crate::{signals, sources};

/// Totals are written at doubling intervals, so that a short process that is killed has some too.
const FIRST_INTERVAL_US: u64 = 62_500;
const LONGEST_INTERVAL_US: u64 = 1_000_000;

/// The helper of a process that may be brief stays idle for so long, unless it is needed.
const IDLE_NS: u32 = 10_000_000;

static MUST_STOP: AtomicBool = AtomicBool::new(false);
/// Whether some thread of the program is between stopping the helper and starting the next.
static IS_RESTARTING: AtomicBool = AtomicBool::new(false);
/// Whether a new helper has a copy of the program's descriptors, and has yet to close them.
static HAS_COPIES: AtomicBool = AtomicBool::new(false);
/// The one among them that it is to keep, or -1.
static STREAM_COPY: AtomicI32 = AtomicI32::new(-1);

/// Without a helper, sampling stays on the timer and totals are written only at the end.
pub fn start(image: &'static Image, may_be_brief: bool) {
    let period_us = steering::current().capture.period_us;
    let has_early_work = image.settings.window != [0; 2]
        || image.settings.mark_period_ns != 0
        || (1..=IDLE_NS / 1000).contains(&period_us);
    let may_idle = may_be_brief && !has_early_work;
    idle_helper::prepare(may_idle);
    if !may_idle {
        image.live.create(image);
    }
    start_with(image, None);
}

fn start_with(image: &'static Image, stream: Option<OwnedFd>) {
    let needs_copies = stream.is_some() || !descriptors::can_unshare_table();
    HAS_COPIES.store(needs_copies, SeqCst);
    STREAM_COPY.store(stream.as_ref().map_or(-1, AsRawFd::as_raw_fd), SeqCst);
    MUST_STOP.store(false, SeqCst);
    descriptors::accept_requests();
    let table = if needs_copies { Descriptors::Copied } else { Descriptors::Shared };
    // SAFETY: no helper is running, and the image is never freed.
    if unsafe { HELPER.start(table, run, core::ptr::from_ref(image).cast_mut().cast()) }.is_none() {
        descriptors::refuse_requests();
        image.live.create(image);
        return image.notice(kymo_format::fact::Notice::HELPER_REFUSED, None);
    }
    // Until the copies are closed, a file that the program closes stays open.
    while stream.is_some() && HAS_COPIES.load(SeqCst) {
        os::sleep_briefly();
    }
}

/// For a forked child, which has no helper yet.
pub fn forget() {
    IS_RESTARTING.store(false, SeqCst);
}

/// Gives `work` a function that stops kymo's threads. If it calls that, they are started again afterwards, and so
/// inherit the credentials or namespaces that it changed.
pub fn allow_restart<T>(work: impl FnOnce(&mut dyn FnMut()) -> T) -> T {
    let image = recorder::own_image().filter(|_| HELPER.tid().is_some() && !IS_RESTARTING.swap(true, SeqCst));
    let Some(image) = image else { return work(&mut || ()) };
    image.live.create(image);
    // Opened now, since afterwards the process may have no right to open it, or no path to it.
    let stream = image.stream.open().ok();
    let result = work(&mut || {
        MUST_STOP.store(true, SeqCst);
        helper_wakeup::request();
        HELPER.wait_until_gone();
    });
    if HELPER.tid().is_none() {
        start_with(image, stream);
    }
    IS_RESTARTING.store(false, SeqCst);
    result
}

extern "C" fn run(image: *mut c_void) -> c_int {
    // SAFETY: `start` passes it.
    let image: &'static Image = unsafe { &*image.cast() };
    let stream = Some(STREAM_COPY.load(SeqCst)).filter(|&descriptor| descriptor >= 0);
    if HAS_COPIES.load(SeqCst) {
        descriptors::close_copies(stream);
        HAS_COPIES.store(false, SeqCst);
    } else if descriptors::unshare_table().is_err() {
        descriptors::refuse_requests();
        return 0;
    }
    let _ = rustix::thread::set_name(c"kymo-helper");
    bare_thread::unblock_sigbus();
    image.stream.move_to_new_table(stream);
    idle_helper::wait(IDLE_NS);
    descriptors::start_serving();
    image.live.create(image);
    let status = poll_until_stopped(image);
    descriptors::stop_serving();
    HELPER.note_stop();
    status
}

/// Returns the status for the process to end with, if this is its last thread.
fn poll_until_stopped(image: &'static Image) -> c_int {
    let mut poller = control::ControlPoller::new(image);
    let mut interval_us = FIRST_INTERVAL_US;
    let mut due_us = image.clock.microseconds() + interval_us;
    while !MUST_STOP.load(SeqCst) {
        let mut sleep_ns = u64::MAX;
        if !image.has_ended() {
            sleep_ns = poller.poll_if_due(image);
            sleep_ns = sources::ALL.iter().filter_map(|source| source.poll(image)).fold(sleep_ns, u64::min);
            archive::copy_new_modules(image);
        }
        helper_wakeup::wait(sleep_ns.min(due_us.saturating_sub(image.clock.microseconds()).min(interval_us) * 1000));
        let now_us = image.clock.microseconds();
        if now_us >= due_us {
            if let Some(status) = status_if_last_thread() {
                return status;
            }
            if !image.has_ended() {
                bare_thread::unblock_sigbus();
                signals::reinstall_handlers();
                if image.fork_depth == 0 && interval_us == FIRST_INTERVAL_US {
                    load_cost::measure(image);
                    crate::unwind::file::held::hold_initial_libraries();
                }
                image.live.copy_private_slots(image);
                if image.admits(recorder::room::Use::Totals) {
                    exit::write_totals(image, UsageScope::Changed);
                }
            }
            interval_us = LONGEST_INTERVAL_US.min(2 * interval_us);
            due_us = now_us + interval_us;
        }
    }
    0
}

/// If the program ended its last thread with a raw `exit` system call, only kymo's threads keep the process alive. The
/// helper then ends it, with that thread's status.
fn status_if_last_thread() -> Option<c_int> {
    let mut line = [0; 1024];
    let line = StatLine::new(file::read(c"/proc/self/stat", &mut line));
    (line.has_first_thread_ended() && line.threads()? == 2 + u64::from(FILE_THREAD.tid().is_some()))
        .then(|| line.wait_status().unwrap_or(0) >> 8)
}
