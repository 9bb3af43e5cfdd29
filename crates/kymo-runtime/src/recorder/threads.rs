//! The image's threads: their numbers, and how the scheduler treated them.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use kymo_format::fact::{ThreadEnd, ThreadUsage};

use super::Image;
use super::facts::Batch;
use crate::os::pool::{Pool, Zeroed};
use crate::os::published::Published;
use crate::os::text::{self, Text};
use crate::os::{self, file};

static THREADS: Pool<Thread> = Pool::new();
static NEXT_NUMBER: AtomicU32 = AtomicU32::new(0);
/// Threads that have been asked for, and have yet to start here.
static EXPECTED: AtomicU32 = AtomicU32::new(0);
static ADOPT: Published<fn(&'static Image)> = Published::new();
thread_slot!(this_thread: Thread = "kymo_thread");
thread_slot!(has_ended: () = "kymo_thread_has_ended");

/// A thread, as sources know it.
pub struct Identity {
    pub number: u32,
    /// Addresses that are known to be its stack. May be empty.
    pub stack: Range<u64>,
}

pub struct Thread {
    /// 0 while the other fields are not valid.
    tid: AtomicU32,
    number: AtomicU32,
    stack: (AtomicU64, AtomicU64),
    first_tick: AtomicU64,
    /// What the thread had used in earlier images.
    earlier_cpu_ns: AtomicU64,
    earlier_preempted_ns: AtomicU64,
    reported_cpu_ns: AtomicU64,
    reported_affinity: AtomicU32,
    pub sleep: Sleep,
}
// SAFETY: atomics only.
unsafe impl Zeroed for Thread {}

/// What the helper remembers of a thread, to tell that it sleeps.
pub struct Sleep {
    pub seen_cpu_ns: AtomicU64,
    pub written_cpu_ns: AtomicU64,
    pub written_checksum: AtomicU32,
}

/// A running thread, as another sees it at one moment.
#[derive(Clone, Copy, PartialEq)]
pub struct Glimpse {
    pub tid: u32,
    pub number: u32,
    pub cpu_ns: u64,
}

pub fn all() -> impl Iterator<Item = &'static Thread> {
    THREADS.in_use()
}

/// Drawn by the creating thread, so that threads are numbered in the order that the program made them.
pub fn next_number() -> u32 {
    NEXT_NUMBER.fetch_add(1, Relaxed)
}

/// Before a thread is made. [`stop_expecting`] follows once it has started, or could not be made.
pub fn expect_one() {
    EXPECTED.fetch_add(1, Relaxed);
}

pub fn stop_expecting() {
    // A handler may have forked in between.
    let _ = EXPECTED.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
}

pub fn forget_all() {
    THREADS.forget_all();
    NEXT_NUMBER.store(0, Relaxed);
    EXPECTED.store(0, Relaxed);
    this_thread::set(None);
}

/// Sets what starts a thread that no wrapper saw being made.
pub fn set_adoption(adopt: &'static fn(&'static Image)) {
    ADOPT.set(Some(adopt));
}

/// The calling thread, for a source that sets up its own state at a thread's first event. That source is then told of
/// the thread's end. `None` after that end.
pub fn identify(image: &'static Image) -> Option<Identity> {
    if this_thread::get().is_none() && has_ended::get().is_none() {
        os::keeping_errno(|| ADOPT.get().map(|adopt| adopt(image)));
    }
    let Thread { number, stack: (bottom, top), .. } = this_thread::get()?;
    Some(Identity { number: number.load(Relaxed), stack: bottom.load(Relaxed)..top.load(Relaxed) })
}

/// The same for what a signal handler may call. That can run on a new thread before its start, which would then be its
/// second, so no thread is adopted while one is expected.
pub fn identify_in_handler(image: &'static Image) -> Option<Identity> {
    (this_thread::get().is_some() || EXPECTED.load(Relaxed) == 0).then(|| identify(image))?
}

pub fn start(image: &Image, &Identity { number, ref stack }: &Identity) -> Option<()> {
    let (thread, tid) = (THREADS.take()?, os::tid());
    let (cpu_ns, preempted_ns) = if number == 0 { (cpu_ns(tid).unwrap_or(0), preempted_ns(tid)) } else { (0, 0) };
    thread.number.store(number, Relaxed);
    thread.stack.0.store(stack.start, Relaxed);
    thread.stack.1.store(stack.end, Relaxed);
    thread.first_tick.store(image.now(), Relaxed);
    thread.earlier_cpu_ns.store(cpu_ns, Relaxed);
    thread.earlier_preempted_ns.store(preempted_ns, Relaxed);
    thread.reported_cpu_ns.store(0, Relaxed);
    thread.reported_affinity.store(0, Relaxed);
    thread.sleep.seen_cpu_ns.store(u64::MAX, Relaxed);
    thread.sleep.written_cpu_ns.store(u64::MAX, Relaxed);
    thread.tid.store(tid, Release);
    this_thread::set(Some(thread));
    Some(())
}

pub fn end(image: &Image) {
    let Some(thread) = this_thread::get() else { return };
    this_thread::set(None);
    has_ended::set(Some(&()));
    // One hand-over for the file that is read and the one that is written.
    os::descriptors::privately(|_| {
        let mut batch = Batch::<{ super::facts::SMALL }>::new(image);
        thread.add_usage(image, &mut batch, Report::All);
        batch.add(ThreadEnd { thread: thread.number.load(Relaxed), tick: image.now() });
    });
    thread.tid.store(0, Release);
    // SAFETY: taken in `start`, and the slot is cleared.
    unsafe { THREADS.give_back(thread) };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Report {
    All,
    /// Leaves out sleeping threads, but for the first, whose sleep is the process's blocked time.
    Changed,
}

pub fn add_usage<const BYTES: usize>(image: &Image, batch: &mut Batch<BYTES>, report: Report) {
    THREADS.in_use().for_each(|thread| thread.add_usage(image, batch, report));
}

impl Thread {
    pub fn glimpse(&self) -> Option<Glimpse> {
        let tid = Some(self.tid.load(Acquire)).filter(|&tid| tid != 0)?;
        let cpu_ns = cpu_ns(tid)?.saturating_sub(self.earlier_cpu_ns.load(Relaxed));
        Some(Glimpse { tid, number: self.number.load(Relaxed), cpu_ns })
    }

    fn add_usage<const BYTES: usize>(&self, image: &Image, batch: &mut Batch<BYTES>, report: Report) {
        let tid = self.tid.load(Acquire);
        if let Some(usage) = self.usage(image, report) {
            super::affinity::add_if_changed(batch.add(usage), usage.thread, tid, &self.reported_affinity);
        }
    }

    fn usage(&self, image: &Image, report: Report) -> Option<ThreadUsage> {
        let tid = Some(self.tid.load(Acquire)).filter(|&tid| tid != 0)?;
        let (thread, cpu_ns) = (self.number.load(Relaxed), cpu_ns(tid)?);
        if self.reported_cpu_ns.swap(cpu_ns, Relaxed) == cpu_ns && report == Report::Changed && thread != 0 {
            return None;
        }
        let usage = ThreadUsage {
            thread,
            first_tick: self.first_tick.load(Relaxed),
            last_tick: image.now(),
            cpu_ns: cpu_ns.saturating_sub(self.earlier_cpu_ns.load(Relaxed)),
            preempted_ns: preempted_ns(tid).saturating_sub(self.earlier_preempted_ns.load(Relaxed)),
        };
        core::sync::atomic::fence(Acquire);
        (self.tid.load(Relaxed) == tid).then_some(usage)
    }
}

fn cpu_ns(tid: u32) -> Option<u64> {
    // The kernel's encoding of a thread's scheduler clock.
    let clock = !(tid as i32) << 3 | 6;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { os::call(libc::SYS_clock_gettime, [clock as usize, &raw mut time as usize]) }.ok()?;
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

fn preempted_ns(tid: u32) -> u64 {
    let (mut path, mut line) = (Text::<48>::new(), [0; 64]);
    let line = file::read(path.format(format_args!("/proc/self/task/{tid}/schedstat")).as_c_str(), &mut line);
    line.split(|&byte| byte == b' ').nth(1).and_then(|waited| text::number(waited, 10)).unwrap_or(0)
}
