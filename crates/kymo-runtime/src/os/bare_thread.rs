//! kymo's own two threads, which the C library does not know of.
//!
//! They are made with a raw `clone`, so the C library still takes the process for single-threaded. It keeps its cheaper
//! locks, and it ends the process when the program's last thread ends. They have no thread-local storage of their own,
//! and must not touch their creator's.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use super::signal::{bit, change_mask};
use super::{AtomicTid, Tid, memory, signal, usage};

const STACK_BYTES: usize = 128 << 10;

/// Does what is periodic or slow.
pub static HELPER: BareThread = BareThread::new();
/// Uses descriptors on behalf of the program's threads, and nothing else, so that none of them waits for long.
pub static FILE_THREAD: BareThread = BareThread::new();

pub struct BareThread {
    tid: AtomicTid,
    stack: AtomicUsize,
    /// The CPU time of the threads that had this job before it, in this image.
    earlier_cpu_ns: AtomicU64,
    /// The same with its own, as last read.
    total_cpu_ns: AtomicU64,
}

#[derive(PartialEq)]
pub enum Descriptors {
    Shared,
    Copied,
}

/// `None` on a thread of the program's.
pub fn current() -> Option<&'static BareThread> {
    // The file thread lives only while the helper does.
    let tid = HELPER.tid().map(|_| Tid::current())?;
    [&HELPER, &FILE_THREAD].into_iter().find(|thread| thread.tid() == Some(tid))
}

/// The CPU time of both, and of their predecessors in this image.
pub fn cpu_ns() -> u64 {
    HELPER.cpu_ns() + FILE_THREAD.cpu_ns()
}

/// For a forked child, which inherits neither.
pub fn after_fork() {
    for thread in [&HELPER, &FILE_THREAD] {
        thread.forget();
        thread.earlier_cpu_ns.store(0, SeqCst);
        thread.total_cpu_ns.store(0, SeqCst);
    }
}

/// These threads write to the live file, so they must be able to take SIGBUS. They start with it blocked, and block it
/// again to pass one that was sent to the process on to a thread of the program's.
pub fn unblock_sigbus() {
    change_mask(libc::SIG_UNBLOCK, bit(libc::SIGBUS));
}

impl BareThread {
    const fn new() -> Self {
        Self {
            tid: AtomicTid(AtomicU32::new(0)),
            stack: AtomicUsize::new(0),
            earlier_cpu_ns: AtomicU64::new(0),
            total_cpu_ns: AtomicU64::new(0),
        }
    }

    /// `None` if it is not running.
    pub fn tid(&self) -> Option<Tid> {
        self.tid.load(SeqCst)
    }

    /// It starts with every signal blocked. `None` if the system allows no further thread.
    ///
    /// # Safety
    /// It must not be running, and `run` must take `argument`.
    pub unsafe fn start(
        &self,
        descriptors: Descriptors,
        run: extern "C" fn(*mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> Option<()> {
        use libc::{CLONE_FILES, CLONE_FS, CLONE_PARENT_SETTID, CLONE_SIGHAND, CLONE_SYSVSEM, CLONE_THREAD, CLONE_VM};
        let stack = Some(self.stack.load(SeqCst)).filter(|&it| it != 0).or_else(|| memory::map_stack(STACK_BYTES))?;
        self.stack.store(stack, SeqCst);
        self.earlier_cpu_ns.store(self.total_cpu_ns.load(SeqCst), SeqCst);
        let flags = CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_PARENT_SETTID;
        let flags = if descriptors == Descriptors::Shared { flags | CLONE_FILES } else { flags };
        let mask = signal::change_mask(libc::SIG_SETMASK, u64::MAX);
        // SAFETY: the stack is unused, and the kernel stores the id before the thread runs.
        let tid = unsafe { crate::arch::start_thread(flags, stack + STACK_BYTES, self.tid.0.as_ptr(), run, argument) };
        signal::change_mask(libc::SIG_SETMASK, mask);
        (tid > 0).then_some(())
    }

    fn cpu_ns(&self) -> u64 {
        let total_ns = self.earlier_cpu_ns.load(SeqCst) + self.tid().and_then(usage::cpu_ns).unwrap_or(0);
        self.total_cpu_ns.fetch_max(total_ns, SeqCst).max(total_ns)
    }

    /// The last thing that it does, since its clock ends with it.
    pub fn note_stop(&self) {
        self.cpu_ns();
    }

    /// After it has been told to end.
    pub fn wait_until_gone(&self) {
        // The kernel counts a thread until it can no longer be signalled, which is later than any notice of its end.
        // SAFETY: signal 0 only asks whether the thread exists.
        while unsafe { super::syscall(libc::SYS_tgkill, [super::pid() as usize, self.tid.0.load(SeqCst) as usize, 0]) }
            .is_ok()
        {
            super::sleep_briefly();
        }
        self.forget();
    }

    fn forget(&self) {
        self.tid.store(None, SeqCst);
    }
}
