//! The image's threads: their numbers, and how the scheduler treated them.

mod sums;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use kymo_format::fact::{OpenMpThread, ThreadEnd, ThreadUsage};

use super::Image;
use super::facts::FactBatch;
use super::situation::SharedSituation;
use crate::os::atomic_ref::AtomicRef;
use crate::os::stack::StackBounds;
use crate::os::text::{self, CStrBuffer};
use crate::os::usage::cpu_ns;
use crate::os::{self, AtomicTid, Tid, file};

static NEXT_NUMBER: AtomicU32 = AtomicU32::new(0);
/// How many threads `pthread_create` has made that have yet to call [`start`].
static EXPECTED: AtomicU32 = AtomicU32::new(0);
/// A moving mean of the CPU time of the threads that have ended, plus one. 0 until one has.
static RECENT_CPU_NS: AtomicU64 = AtomicU64::new(0);
static ADOPT: AtomicRef<fn(&'static Image)> = AtomicRef::new();
per_thread!(THREAD_RECORD: ThreadRecord);
thread_variable!(THREAD_HAS_ENDED: bool);

/// The values of [`ThreadRecord::listing`].
const UNDECIDED: u8 = 0;
const LISTED: u8 = 1;
const SUMMED: u8 = 2;

/// A thread, as sources know it.
#[derive(Clone, Copy)]
pub struct ThreadInfo {
    pub number: u32,
    pub stack: StackBounds,
}

#[derive(zerocopy::FromZeros)]
pub struct ThreadRecord {
    /// `None` while the other fields are not valid.
    tid: AtomicTid,
    number: AtomicU32,
    stack: (AtomicU64, AtomicU64),
    first_tick: AtomicU64,
    /// What the thread had used in earlier images.
    earlier_cpu_ns: AtomicU64,
    earlier_preempted_ns: AtomicU64,
    /// Whether it has facts of its own, or is part of the `sums`. It must never be both.
    listing: AtomicU8,
    reported_cpu_ns: AtomicU64,
    reported_affinity: AtomicU32,
    reported_openmp_number: AtomicU32,
    pub situation: SharedSituation,
    /// For the helper: where it keeps what it remembers of the thread, plus one. It outlasts the thread.
    pub watch_index: AtomicU32,
}

/// A running thread, as another sees it at one moment.
#[derive(Clone, Copy, PartialEq)]
pub struct ThreadSnapshot {
    pub tid: Tid,
    pub number: u32,
    pub cpu_ns: u64,
}

pub fn all() -> impl Iterator<Item = &'static ThreadRecord> {
    THREAD_RECORD.pool.in_use()
}

/// The calling thread's. Safe in a signal handler.
#[inline(always)]
pub fn own_situation() -> Option<&'static SharedSituation> {
    THREAD_RECORD.get().map(|thread| &thread.situation)
}

pub fn number_of(tid: Tid) -> Option<u32> {
    all().find(|thread| thread.tid.load(Acquire) == Some(tid)).and_then(ThreadRecord::number)
}

/// Drawn by the creating thread, so that threads are numbered in the order that the program made them.
pub fn next_number() -> u32 {
    NEXT_NUMBER.fetch_add(1, Relaxed)
}

pub fn numbers_drawn() -> u32 {
    NEXT_NUMBER.load(Relaxed)
}

/// Before a thread is made. [`stop_expecting_thread`] follows once it has started, or could not be made.
pub fn expect_new_thread() {
    EXPECTED.fetch_add(1, Relaxed);
}

pub fn stop_expecting_thread() {
    // A handler may have forked in between.
    let _ = EXPECTED.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
}

pub fn forget_all() {
    THREAD_RECORD.forget_all();
    NEXT_NUMBER.store(0, Relaxed);
    EXPECTED.store(0, Relaxed);
    RECENT_CPU_NS.store(0, Relaxed);
    sums::forget();
}

/// The CPU time that the last few threads to end had used, on average.
fn recent_cpu_ns() -> Option<u64> {
    RECENT_CPU_NS.load(Relaxed).checked_sub(1)
}

/// Whether threads tend to end within one period of sampling.
pub fn may_be_brief(period_ns: u64) -> bool {
    recent_cpu_ns().is_some_and(|cpu_ns| cpu_ns < period_ns)
}

/// Sets the function that *adopts* a thread: starts one that no wrapper saw being made, at its first event.
pub fn set_adoption(adopt: &'static fn(&'static Image)) {
    ADOPT.set(Some(adopt));
}

/// The calling thread, which is adopted if it is not known yet. `None` once it has ended. Not safe in a signal handler.
pub fn current(image: &'static Image) -> Option<ThreadInfo> {
    if THREAD_RECORD.get().is_none() && !THREAD_HAS_ENDED.get() {
        os::preserving_errno(|| ADOPT.get().map(|adopt| adopt(image)));
    }
    let ThreadRecord { number, stack: (bottom, top), .. } = THREAD_RECORD.get()?;
    // SAFETY: `start` stored them from such bounds.
    let stack = unsafe { StackBounds::new(bottom.load(Relaxed), top.load(Relaxed)) };
    Some(ThreadInfo { number: number.load(Relaxed), stack })
}

/// The same, for code that a signal handler may call. A handler can run on a new thread before [`start`] has, and
/// adopting it then would start it twice. So no thread is adopted while a new one is expected.
pub fn current_in_handler(image: &'static Image) -> Option<ThreadInfo> {
    (THREAD_RECORD.get().is_some() || EXPECTED.load(Relaxed) == 0).then(|| current(image))?
}

pub fn start(image: &Image, ThreadInfo { number, stack }: ThreadInfo) -> Option<()> {
    let (tid, stack) = (Tid::current(), stack.range());
    let cpu_ns = if number == 0 { os::usage::own_cpu_ns() } else { 0 };
    let preempted_ns = if number == 0 && image.fork_depth == 0 { Scheduling::of(tid).preempted_ns } else { 0 };
    let prepare = |thread: &ThreadRecord| {
        thread.number.store(number, Relaxed);
        thread.stack.0.store(stack.start, Relaxed);
        thread.stack.1.store(stack.end, Relaxed);
        thread.first_tick.store(image.now(), Relaxed);
        thread.earlier_cpu_ns.store(cpu_ns, Relaxed);
        thread.earlier_preempted_ns.store(preempted_ns, Relaxed);
        thread.listing.store(if number == 0 { LISTED } else { UNDECIDED }, SeqCst);
        thread.reported_cpu_ns.store(0, Relaxed);
        thread.reported_affinity.store(0, Relaxed);
        thread.reported_openmp_number.store(0, Relaxed);
        thread.situation.clear();
        thread.tid.store(Some(tid), Release);
        Some(())
    };
    THREAD_RECORD.start(prepare).map(drop)
}

/// After the sources have stored the thread's last chunks. `cpu_ns` is all that it has used.
pub fn end(image: &Image, cpu_ns: u64) {
    const MEAN_OF: u64 = 8;
    // A race only leaves one thread out of the mean.
    let mean_ns = recent_cpu_ns().map_or(cpu_ns, |mean_ns| (mean_ns * (MEAN_OF - 1) + cpu_ns) / MEAN_OF);
    RECENT_CPU_NS.store(mean_ns + 1, Relaxed);
    THREAD_HAS_ENDED.set(true);
    let finish = |thread: &ThreadRecord| {
        let is_summed = !super::stream::has_thread_appended_records()
            && thread.listing.compare_exchange(UNDECIDED, SUMMED, SeqCst, SeqCst).is_ok()
            && sums::try_add(image, cpu_ns);
        if !is_summed {
            thread.listing.store(LISTED, SeqCst);
            // One request to the file thread covers both reading `/proc` and writing the stream.
            os::descriptors::with_private_table(|_| {
                let mut batch = FactBatch::<{ super::facts::SMALL }>::new(image);
                thread.add_usage(image, &mut batch, UsageScope::All);
                batch.add(ThreadEnd { thread: thread.number.load(Relaxed), tick: image.now() });
            });
        }
        thread.tid.store(None, Release);
    };
    // SAFETY: it holds only atomics, which any thread may use.
    unsafe { THREAD_RECORD.end(finish) };
}

#[derive(Clone, Copy, PartialEq)]
pub enum UsageScope {
    All,
    /// Leaves out the threads that have not run since their last report. The first thread is always reported, since its
    /// sleep is the process's blocked time.
    Changed,
}

pub fn add_usage<const BYTES: usize>(image: &Image, batch: &mut FactBatch<BYTES>, scope: UsageScope) {
    THREAD_RECORD.pool.in_use().for_each(|thread| thread.add_usage(image, batch, scope));
}

impl ThreadRecord {
    /// Before any fact about the thread is written. False if it has ended and been summed. The record may pass to a new
    /// thread meanwhile, so check the tid afterwards.
    pub fn list(&self) -> bool {
        self.listing.compare_exchange(UNDECIDED, LISTED, SeqCst, SeqCst) != Err(SUMMED)
    }

    /// `None` while it has no thread.
    pub fn number(&self) -> Option<u32> {
        self.tid.load(Acquire).map(|_| self.number.load(Relaxed))
    }

    pub fn first_tick(&self) -> u64 {
        self.first_tick.load(Relaxed)
    }

    pub fn scheduling(&self, tid: Tid) -> Scheduling {
        let Scheduling { preempted_ns, turns } = Scheduling::of(tid);
        Scheduling { preempted_ns: preempted_ns.saturating_sub(self.earlier_preempted_ns.load(Relaxed)), turns }
    }

    pub fn snapshot(&self) -> Option<ThreadSnapshot> {
        let tid = self.tid.load(Acquire)?;
        let cpu_ns = cpu_ns(tid)?.saturating_sub(self.earlier_cpu_ns.load(Relaxed));
        Some(ThreadSnapshot { tid, number: self.number.load(Relaxed), cpu_ns })
    }

    fn add_usage<const BYTES: usize>(&self, image: &Image, batch: &mut FactBatch<BYTES>, scope: UsageScope) {
        if let Some(tid) = self.tid.load(Acquire)
            && let Some(usage) = self.usage(image, tid, scope)
        {
            super::affinity::add_if_changed(batch.add(usage), usage.thread, tid, &self.reported_affinity);
            let number = self.situation.openmp_number.load(Relaxed);
            if number > 0 && self.reported_openmp_number.swap(number, Relaxed) != number {
                batch.add(OpenMpThread { thread: usage.thread, number: number - 1 });
            }
        }
    }

    fn usage(&self, image: &Image, tid: Tid, scope: UsageScope) -> Option<ThreadUsage> {
        let (thread, cpu_ns) = (self.number.load(Relaxed), cpu_ns(tid)?);
        if self.reported_cpu_ns.swap(cpu_ns, Relaxed) == cpu_ns && scope == UsageScope::Changed && thread != 0 {
            return None;
        }
        let usage = ThreadUsage {
            thread,
            first_tick: self.first_tick.load(Relaxed),
            last_tick: image.now(),
            cpu_ns: cpu_ns.saturating_sub(self.earlier_cpu_ns.load(Relaxed)),
            preempted_ns: self.scheduling(tid).preempted_ns,
        };
        core::sync::atomic::fence(Acquire);
        (self.list() && self.tid.load(SeqCst) == Some(tid)).then_some(usage)
    }
}

#[derive(Clone, Copy, Default, zerocopy::FromZeros)]
pub struct Scheduling {
    /// Time ready to run with no core.
    pub preempted_ns: u64,
    /// How often the thread has been given one.
    pub turns: u64,
}

impl Scheduling {
    fn of(Tid(tid): Tid) -> Self {
        let (mut path, mut line) = (CStrBuffer::<48>::new(), [0; 64]);
        let line = file::read(path.format(format_args!("/proc/self/task/{tid}/schedstat")).as_c_str(), &mut line);
        let mut numbers = line.split(u8::is_ascii_whitespace).skip(1).map(|word| text::number(word, 10));
        let mut next = || numbers.next().flatten().unwrap_or(0);
        Self { preempted_ns: next(), turns: next() }
    }
}
