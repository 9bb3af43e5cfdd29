//! Timers on a thread's CPU time, which signal that thread. Safe in a signal handler.

use rustix::io::Errno;

use super::Tid;

#[derive(Clone, Copy, zerocopy::FromZeros)]
pub struct Timer(pub i32);

impl Timer {
    /// Its signals carry `mark`, which tells them from those of the program's timers.
    pub fn new(clock: i32, tid: Tid, signal: i32, mark: u64) -> Result<Self, Errno> {
        let mut id = 0i32;
        // SAFETY: all zeros is a valid `sigevent`, and both pointers are to live values of the types that the call takes.
        unsafe {
            let mut event: libc::sigevent = core::mem::zeroed();
            (event.sigev_signo, event.sigev_notify) = (signal, libc::SIGEV_THREAD_ID);
            (event.sigev_value.sival_ptr, event.sigev_notify_thread_id) = (mark as *mut _, tid.0 as i32);
            super::syscall(libc::SYS_timer_create, [clock as usize, &raw const event as usize, &raw mut id as usize])?;
        }
        Ok(Self(id))
    }

    /// Deletes it if it cannot be set.
    pub fn started(self, first_ns: u64, period_ns: u64) -> Result<Self, Errno> {
        self.set(first_ns, period_ns).map(|()| self).inspect_err(|_| self.delete())
    }

    /// A `first_ns` of 0 stops it.
    pub fn set(self, first_ns: u64, period_ns: u64) -> Result<(), Errno> {
        let time = |ns: u64| libc::timespec { tv_sec: (ns / 1_000_000_000) as _, tv_nsec: (ns % 1_000_000_000) as _ };
        let times = libc::itimerspec { it_value: time(first_ns), it_interval: time(period_ns) };
        // SAFETY: the pointer is to a live `itimerspec`.
        unsafe { super::syscall(libc::SYS_timer_settime, [self.0 as usize, 0, &raw const times as usize, 0]) }.map(drop)
    }

    pub fn delete(self) {
        // SAFETY: it takes no pointer.
        let _ = unsafe { super::syscall(libc::SYS_timer_delete, [self.0 as usize]) };
    }
}

/// A place for a timer that several threads may delete. Only one of them gets it, since its id may be used again.
#[derive(zerocopy::FromZeros)]
pub struct SharedTimer(core::sync::atomic::AtomicI32);

impl SharedTimer {
    pub fn take(&self) -> Option<Timer> {
        self.swap(None)
    }

    /// Deletes the one that was there.
    pub fn replace(&self, timer: Option<Timer>) {
        if let Some(old) = self.swap(timer) {
            old.delete();
        }
    }

    fn swap(&self, timer: Option<Timer>) -> Option<Timer> {
        let old = self.0.swap(timer.map_or(0, |timer| timer.0 + 1), core::sync::atomic::Ordering::SeqCst);
        (old != 0).then_some(Timer(old - 1))
    }
}
