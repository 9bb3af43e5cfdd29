//! Keeps kymo's file descriptors out of the program's table, where the program could close them, or get a different
//! number from its own `open` because of them.
//!
//! kymo's two threads share a descriptor table of their own. A thread of the program sends its file work to one of
//! them, the *file thread*, and sleeps until it is done. A single-threaded program does the work itself, which is
//! quicker: with signals blocked, nothing can see the descriptor before it is closed again.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};
use rustix::thread::futex;

use super::bare_thread::{self, Descriptors, FILE_THREAD};
use super::{idle_helper, signal, text};

/// The requests that wait, newest first.
static QUEUE: AtomicPtr<FileRequest> = AtomicPtr::new(CLOSED);
const CLOSED: *mut FileRequest = core::ptr::dangling_mut();
/// Changes with each request, to wake the thread that serves them.
static WAKE_UPS: AtomicU32 = AtomicU32::new(0);
static MUST_STOP: AtomicBool = AtomicBool::new(false);
/// The process that has the thread. A child of a bare `fork` inherits the queue without it.
static SERVED_PID: AtomicU32 = AtomicU32::new(0);
static PROGRAM_HAS_THREADS: AtomicBool = AtomicBool::new(false);

/// The table that a piece of work finds itself running with.
#[derive(Clone, Copy, PartialEq)]
pub enum DescriptorTable {
    /// Descriptors may be kept, for as long as kymo's threads run.
    Kymo,
    /// Descriptors must be closed before the work returns.
    Program,
}

/// It lies on the stack of the thread that waits for it.
struct FileRequest {
    work: *mut dyn FnMut(),
    next: *mut FileRequest,
    is_done: AtomicU32,
}

/// Before the program's second thread runs.
pub fn note_program_thread() {
    PROGRAM_HAS_THREADS.store(true, Relaxed);
}

/// Runs `work` where its descriptors are hidden from the program, perhaps on another thread, so it must not use
/// thread-local storage or name the calling thread.
pub fn with_private_table<T>(work: impl FnOnce(DescriptorTable) -> T) -> T {
    if PROGRAM_HAS_THREADS.load(Relaxed) || bare_thread::current().is_some() {
        with_kymo_table(work)
    } else {
        signal::with_all_blocked(|| work(DescriptorTable::Program))
    }
}

/// The same, but always on the file thread if that is running.
pub fn with_kymo_table<T>(work: impl FnOnce(DescriptorTable) -> T) -> T {
    if bare_thread::current().is_some() {
        return work(DescriptorTable::Kymo);
    }
    // A handler must not leave by a jump while the request is queued.
    signal::with_all_blocked(|| {
        let (mut work, mut result) = (Some(work), None);
        run_on_file_thread(&mut || result = work.take().map(|work| work(DescriptorTable::Kymo)));
        loop {
            // The work has run or it has not, so one of the two is there.
            if let Some(result) = result.take().or_else(|| work.take().map(|work| work(DescriptorTable::Program))) {
                return result;
            }
        }
    })
}

/// Returns without running `work` if there is no thread for it.
#[inline(never)]
fn run_on_file_thread(work: &mut dyn FnMut()) {
    // SAFETY: only the lifetime changes, and the request is done with before this returns.
    let work = unsafe { core::mem::transmute::<&mut dyn FnMut(), *mut dyn FnMut()>(work) };
    let mut request = FileRequest { work, next: null_mut(), is_done: AtomicU32::new(0) };
    let request = &raw mut request;
    let push = |newest| {
        // SAFETY: no other thread has the request yet.
        unsafe { (*request).next = newest };
        (newest != CLOSED).then_some(request)
    };
    if SERVED_PID.load(SeqCst) == super::pid() && QUEUE.fetch_update(SeqCst, SeqCst, push).is_ok() {
        idle_helper::activate();
        wake();
        // SAFETY: it is the local above.
        let is_done = unsafe { &(*request).is_done };
        while is_done.load(Acquire) == 0 {
            let _ = futex::wait(is_done, futex::Flags::PRIVATE, 0, None);
        }
    }
}

fn wake() {
    WAKE_UPS.fetch_add(1, SeqCst);
    let _ = futex::wake(&WAKE_UPS, futex::Flags::PRIVATE, 1);
}

/// Does the requests that wait, and leaves `rest` as the queue.
fn serve_waiting(rest: *mut FileRequest) {
    let mut request = QUEUE.swap(rest, SeqCst);
    while !request.is_null() && request != CLOSED {
        // SAFETY: its thread waits until it is marked as done. After that only its address is used, and a stray wake-up
        // is something that every user of a futex allows for.
        unsafe {
            let (next, is_done) = ((*request).next, &raw const (*request).is_done);
            (*(*request).work)();
            (*is_done).store(1, Release);
            let wake = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
            let _ = super::syscall(libc::SYS_futex, [is_done as usize, wake as usize, 1]);
            request = next;
        }
    }
}

/// Call it as the helper is started. Requests then queue until the helper calls [`start_serving`].
pub fn accept_requests() {
    SERVED_PID.store(super::pid(), SeqCst);
    QUEUE.store(null_mut(), SeqCst);
}

/// Closes the queue, if there will be no thread to serve it. The requests that are in it run on the calling thread.
pub fn refuse_requests() {
    serve_waiting(CLOSED);
}

/// On the helper, in its own table.
pub fn start_serving() {
    extern "C" fn serve(_: *mut c_void) -> c_int {
        let _ = rustix::thread::set_name(c"kymo-files");
        bare_thread::unblock_sigbus();
        loop {
            let wake_ups = WAKE_UPS.load(SeqCst);
            if MUST_STOP.load(SeqCst) {
                refuse_requests();
                FILE_THREAD.note_stop();
                return 0;
            }
            serve_waiting(null_mut());
            if futex::wait(&WAKE_UPS, futex::Flags::PRIVATE, wake_ups, None) == Err(rustix::io::Errno::INTR) {
                bare_thread::unblock_sigbus();
            }
        }
    }
    MUST_STOP.store(false, SeqCst);
    // SAFETY: only the helper starts it, once, and `serve` takes no argument.
    if unsafe { FILE_THREAD.start(Descriptors::Shared, serve, null_mut()) }.is_none() {
        refuse_requests();
    }
}

/// On the helper, before it ends.
pub fn stop_serving() {
    MUST_STOP.store(true, SeqCst);
    wake();
    FILE_THREAD.wait_until_gone();
}

/// For a forked child, which has one thread.
pub fn after_fork() {
    QUEUE.store(CLOSED, SeqCst);
    PROGRAM_HAS_THREADS.store(false, Relaxed);
}

/// Whether a thread can swap the program's table for an empty one of its own, as it can from Linux 5.9 on.
pub fn can_unshare_table() -> bool {
    // SAFETY: no descriptor has this number.
    unsafe { super::syscall(libc::SYS_close_range, [u32::MAX as usize, u32::MAX as usize, 0]) }.is_ok()
}

/// On a thread of kymo's that shares the program's table.
pub fn unshare_table() -> Result<(), rustix::io::Errno> {
    // SAFETY: the table is this thread's own before anything is closed.
    unsafe { super::syscall(libc::SYS_close_range, [0, u32::MAX as usize, libc::CLOSE_RANGE_UNSHARE as usize]) }
        .map(drop)
}

/// Closes every descriptor but `kept`, on a thread of kymo's that was given a copy of the program's table. The copies
/// would keep the program's pipes open.
pub fn close_copies(kept: Option<c_int>) {
    let mut status = [0; 1024];
    let file = rustix::fs::open(c"/proc/thread-self/status", OFlags::RDONLY, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut status)).unwrap_or(0);
    let mut lines = status.get(..length).unwrap_or_default().split(|&byte| byte == b'\n');
    let size = lines.find_map(|line| text::number(line.strip_prefix(b"FDSize:")?, 10));
    let size = size.or(getrlimit(Resource::Nofile).current).unwrap_or(0);
    for descriptor in (0..size as c_int).filter(|&descriptor| Some(descriptor) != kept) {
        // SAFETY: the table is this thread's own.
        let _ = unsafe { super::syscall(libc::SYS_close, [descriptor as usize]) };
    }
}
