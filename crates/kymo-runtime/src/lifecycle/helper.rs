//! The one helper thread, for what is periodic or slow.
//!
//! It is made with a bare `clone`. The C library so still takes the process for single-threaded and keeps its
//! cheaper locks, and it ends the process when the program's last thread ends. The helper has its own descriptor
//! table, so that it never takes a number that the program expects, and it must not touch thread-local storage.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use rustix::process::{Resource, getrlimit};

use super::{archive, control, exit};
use crate::os::{self, file, memory, text};
use crate::recorder::threads::Report;
use crate::recorder::{self, Image, chores};
use crate::sources;

const STACK_BYTES: usize = 128 << 10;
/// Totals are written at doubling intervals, so that a short process that is killed has some too.
const FIRST_INTERVAL_US: u64 = 62_500;
const LONGEST_INTERVAL_US: u64 = 1_000_000;

static TID: AtomicU32 = AtomicU32::new(0);
static STACK: AtomicUsize = AtomicUsize::new(0);
static MUST_STOP: AtomicBool = AtomicBool::new(false);

/// Without a helper, sampling stays on the timer and totals are written only at the end.
pub fn start(image: &'static Image) {
    use libc::{CLONE_FILES, CLONE_FS, CLONE_SIGHAND, CLONE_SYSVSEM, CLONE_THREAD, CLONE_VM};
    let Some(stack) = Some(STACK.load(SeqCst)).filter(|&stack| stack != 0).or_else(|| memory::map_stack(STACK_BYTES))
    else {
        return;
    };
    STACK.store(stack, SeqCst);
    let flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
    let argument = core::ptr::from_ref(image).cast_mut().cast();
    // SAFETY: the stack is unused, since no helper is running, and the image is never freed.
    let tid = os::signal::with_all_blocked(|| unsafe {
        libc::clone(run, (stack + STACK_BYTES) as *mut c_void, flags, argument)
    });
    TID.store(tid.max(0) as u32, SeqCst);
}

/// For a forked child, which has no helper yet.
pub fn forget() {
    TID.store(0, SeqCst);
    MUST_STOP.store(false, SeqCst);
}

/// Runs `work` while the process has no helper. The next one inherits what `work` changed.
pub fn without<T>(work: impl FnOnce() -> T) -> T {
    let Some(image) = recorder::own_image() else { return work() };
    let tid = TID.swap(0, SeqCst) as usize;
    if tid == 0 {
        return work();
    }
    MUST_STOP.store(true, SeqCst);
    chores::request();
    // The kernel counts a thread until it can no longer be signalled, which is later than any notice of its end.
    // SAFETY: signal 0 only asks whether the thread exists.
    while unsafe { os::call(libc::SYS_tgkill, [image.pid as usize, tid, 0]) }.is_ok() {
        let _ = rustix::thread::nanosleep(&rustix::thread::Timespec { tv_sec: 0, tv_nsec: 20_000 });
    }
    MUST_STOP.store(false, SeqCst);
    let result = work();
    os::keeping_errno(|| start(image));
    result
}

extern "C" fn run(image: *mut c_void) -> c_int {
    // SAFETY: `start` passes it.
    let image: &'static Image = unsafe { &*image.cast() };
    if !leave_descriptor_table() {
        return 0;
    }
    let _ = rustix::thread::set_name(c"kymo-helper");
    image.stream.set_helper(os::tid());
    let (mut archived, mut watch) = (0, control::Watch::new(image));
    let mut interval_us = FIRST_INTERVAL_US;
    let mut due_us = image.clock.microseconds() + interval_us;
    while !MUST_STOP.load(SeqCst) {
        let mut sleep_ns = u64::MAX;
        if !image.has_ended() {
            sleep_ns = watch.look_if_due(image);
            sleep_ns = sources::ALL.iter().filter_map(|source| source.do_chores(image)).fold(sleep_ns, u64::min);
            archive::copy_new_modules(image, &mut archived);
        }
        chores::wait(sleep_ns.min(due_us.saturating_sub(image.clock.microseconds()).min(interval_us) * 1000));
        let now_us = image.clock.microseconds();
        if now_us >= due_us {
            if let Some(status) = status_if_left_alone() {
                return status;
            }
            if !image.has_ended() {
                image.live.copy_private_slots(image);
                exit::write_totals(image, Report::Changed, None);
            }
            interval_us = LONGEST_INTERVAL_US.min(2 * interval_us);
            due_us = now_us + interval_us;
        }
    }
    image.stream.set_helper(0);
    0
}

fn leave_descriptor_table() -> bool {
    // SAFETY: these calls affect only this thread's table, which is its own before anything is closed.
    unsafe {
        os::call(libc::SYS_close_range, [0, u32::MAX as usize, libc::CLOSE_RANGE_UNSHARE as usize]).is_ok() || {
            // Before Linux 5.9. The copies must go, or they would keep the program's pipes open.
            let is_own = os::call(libc::SYS_unshare, [libc::CLONE_FILES as usize]).is_ok();
            let limit = if is_own { table_size() } else { 0 };
            (0..limit).for_each(|descriptor| _ = os::call(libc::SYS_close, [descriptor as usize]));
            is_own
        }
    }
}

fn table_size() -> u64 {
    let mut status = [0; 1024];
    let mut lines = file::read(c"/proc/thread-self/status", &mut status).split(|&byte| byte == b'\n');
    let size = lines.find_map(|line| text::number(line.strip_prefix(b"FDSize:")?, 10));
    size.or(getrlimit(Resource::Nofile).current).unwrap_or(0)
}

/// A program that ends its last thread with a bare `exit` system call leaves the helper to end the process.
fn status_if_left_alone() -> Option<c_int> {
    const STATE: usize = 3;
    const THREADS: usize = 20;
    const WAIT_STATUS: usize = 52;
    let mut line = [0; 1024];
    let line = file::read(c"/proc/self/stat", &mut line);
    let number = |field| text::number(file::stat_field(line, field)?, 10);
    (file::stat_field(line, STATE)? == b"Z" && number(THREADS)? == 2)
        .then(|| (number(WAIT_STATUS).unwrap_or(0) >> 8) as c_int)
}
