//! What raises a thread's samples of user time: at first a CPU-time timer, then a perf event.
//!
//! Both count only time in user mode, so the signal never interrupts a system call. The
//! timer is cheap to set up, but fires only on the kernel's tick. Perf events hold any rate,
//! but a machine's first takes some 10 ms to open, so only a process that proves busy gets them. Later ones take
//! a trip to the file thread, so while threads tend to end within one period, each must prove busy by itself.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicI32, AtomicU8, AtomicU64, fence};

use kymo_format::fact::Notice;
use kymo_format::settings::Flag;
use rustix::fd::{IntoRawFd, OwnedFd};
use rustix::io::Errno;
use zerocopy::FromZeros;

use super::cause::{RATE_CHANGE_MARK, USER_TIMER_MARK};
use super::detuning::Detuning;
use crate::arch::PAGE_BYTES;
use crate::os::perf::Overflows;
use crate::os::pool::Pool;
use crate::os::timer::{SharedTimer, Timer};
use crate::os::{self, AtomicTid, Tid, descriptors, memory, perf};
use crate::recorder::{Image, helper_wakeup, steering, threads};
use crate::signals;

const BUSY_AFTER_NS: u64 = 20_000_000;
const NEVER: u64 = u64::MAX;

static TIMER_SAMPLED_NS: AtomicU64 = AtomicU64::new(0);
static PERF: AtomicU8 = AtomicU8::new(UNTRIED);
const UNTRIED: u8 = 0;
const READY: u8 = 1;
const REFUSED: u8 = 2;

#[derive(Clone, Copy, Default, FromZeros)]
#[repr(u8)]
enum State {
    #[default]
    Off = 0,
    Timer {
        id: Timer,
        /// How much of its time is to be sampled before it gives way to a perf event.
        switch_after_ns: u64,
        progress: TimerProgress,
    },
    Perf {
        page: *mut u8,
        is_one_shot: bool,
    },
}

/// How far a timer has got, in nanoseconds of the thread's user time.
#[derive(Clone, Copy, FromZeros)]
struct TimerProgress {
    at_start: u64,
    signalled: u64,
    sampled: u64,
}

#[derive(FromZeros)]
pub struct Trigger {
    state: Cell<State>,
    /// The process's period when it was started; 0 for a rate of 0.
    nominal_period_ns: Cell<u64>,
    detuning: Cell<Detuning>,
    /// The CPU time since the last signal that found the process recording.
    paused_ns: Cell<u64>,
    target: Cell<Option<&'static SignalTarget>>,
}

/// The part of a trigger that the helper uses too, to tell the thread of a new rate.
#[derive(FromZeros)]
struct SignalTarget {
    /// The thread, while its trigger is armed.
    tid: AtomicTid,
    signal: AtomicI32,
    /// The one-shot timer that signals the change.
    rate_change_timer: SharedTimer,
}

/// Each belongs to one trigger for good, and passes with it from thread to thread.
static TARGETS: Pool<SignalTarget> = Pool::new();

/// On the helper thread: has each thread signalled when it next runs in user mode, and so never inside a system call.
pub fn announce_rate_change(image: &Image) {
    // Pairs with the fence in `Trigger::arm`.
    fence(SeqCst);
    for target in TARGETS.in_use() {
        let Some(tid) = target.tid.load(SeqCst) else { continue };
        match new_timer(tid, target.signal.load(SeqCst), RATE_CHANGE_MARK, 1, 0) {
            Ok(id) => target.rate_change_timer.replace(Some(id)),
            // The thread has just ended.
            Err(Errno::INVAL | Errno::SRCH) => {}
            Err(errno) => image.notice(Notice::TIMER_REFUSED, Some(errno)),
        }
    }
}

impl Trigger {
    /// Before a thread first arms it. `None` without memory.
    pub fn prepare(&self, detuning: Detuning) -> Option<()> {
        self.detuning.set(detuning);
        self.target.set(Some(self.target.get().or_else(|| TARGETS.take())?));
        Some(())
    }

    /// With signals blocked. The first period is random: otherwise a thread shorter than a period would never be sampled.
    pub fn arm(&self, image: &Image) {
        let Some((signal, target)) = signals::sampling_signal().zip(self.target.get()) else { return };
        self.stop();
        target.signal.store(signal, SeqCst);
        // Before the rate is read, so that either it is the new one or the helper finds this thread.
        target.tid.store(Some(Tid::current()), Relaxed);
        fence(SeqCst);
        self.nominal_period_ns.set(steering::sampling_period_ns());
        let period_ns = self.period_ns();
        if let Some(early_ns) = (kymo_format::scatter(image.now()) >> 32).checked_rem(period_ns) {
            let may_be_brief = threads::may_be_brief(period_ns);
            let is_perf_due = PERF.load(Relaxed) == READY && !may_be_brief;
            let perf = is_perf_due.then(|| start_perf(signal, 1 + early_ns, Overflows::One).ok()).flatten();
            let switch_after_ns = if may_be_brief { BUSY_AFTER_NS } else { 0 };
            let timer = || start_timer(image, signal, 1 + early_ns, period_ns, switch_after_ns);
            self.state.set(perf.unwrap_or_else(timer));
        }
    }

    /// The signal that it raises, while it is armed.
    pub fn signal(&self) -> Option<i32> {
        self.target.get().filter(|target| target.tid.load(Relaxed).is_some()).map(|it| it.signal.load(Relaxed))
    }

    pub fn disarm(&self) {
        if let Some(target) = self.target.get() {
            target.tid.store(None, SeqCst);
            target.rate_change_timer.replace(None);
        }
        self.stop();
    }

    pub fn period_ns(&self) -> u64 {
        self.detuning.get().apply(self.nominal_period_ns.get())
    }

    /// Whether it is armed, at a rate that has changed since.
    pub fn is_outdated(&self) -> bool {
        self.signal().is_some() && self.nominal_period_ns.get() != steering::sampling_period_ns()
    }

    fn stop(&self) {
        match self.state.take() {
            State::Off => {}
            State::Timer { id, .. } => id.delete(),
            // SAFETY: `start_perf` mapped the page for this trigger.
            State::Perf { page, .. } => unsafe { memory::unmap(NonNull::new_unchecked(page), PAGE_BYTES) },
        }
    }

    /// The periods that a signal stands for, given the number that the timer reported.
    ///
    /// The timer counts the kernel ticks that find the thread running. That is unbiased, even for a thread shorter than
    /// a tick. But on a busy machine a thread can run between ticks and never be counted, so the total is kept close to
    /// the scheduler's exact figure.
    pub fn corrected_periods(&self, periods: u64, period_ns: u64) -> u64 {
        const LONGEST_TICK_NS: u64 = 10_000_000;
        let State::Timer { id, switch_after_ns, mut progress } = self.state.get() else { return periods };
        let exact = thread_user_ns().saturating_sub(progress.at_start);
        progress.signalled += periods * period_ns;
        let due = progress.signalled.clamp(exact, exact + LONGEST_TICK_NS + period_ns);
        let periods = due.saturating_sub(progress.sampled) / period_ns;
        progress.sampled += periods * period_ns;
        self.state.set(State::Timer { id, switch_after_ns, progress });
        periods
    }

    /// Replaces the timer, or the first one-shot event, with a periodic perf event once those are available.
    pub fn after_signal(&self, image: &Image, periods: u64, period_ns: u64) {
        self.paused_ns.set(0);
        let is_due = match self.state.get() {
            State::Timer { switch_after_ns, progress, .. } if switch_after_ns != NEVER => {
                let sampled_ns = TIMER_SAMPLED_NS.fetch_add(periods * period_ns, Relaxed) + periods * period_ns;
                if sampled_ns >= BUSY_AFTER_NS && wants_perf(image) {
                    helper_wakeup::request();
                }
                PERF.load(Relaxed) == READY && progress.sampled >= switch_after_ns
            }
            State::Perf { is_one_shot, .. } => is_one_shot,
            _ => false,
        };
        if is_due && let Some(target) = self.target.get() {
            self.stop();
            let signal = target.signal.load(Relaxed);
            self.state.set(start_perf(signal, period_ns, Overflows::Any).unwrap_or_else(|errno| {
                image.notice(Notice::PERF_REFUSED, Some(errno));
                start_timer(image, signal, period_ns, period_ns, NEVER)
            }));
        }
    }

    /// A pause that lasts goes back to the timer. That needs no interrupt of its own, which is most of a sample's cost,
    /// and still misses nothing after a resume.
    pub fn after_paused_signal(&self, image: &Image, periods: u64, period_ns: u64) {
        self.paused_ns.update(|paused_ns| paused_ns + periods * period_ns);
        match (self.state.get(), self.target.get()) {
            (State::Timer { id, switch_after_ns, progress }, _) if switch_after_ns != NEVER => {
                self.state.set(State::Timer { id, switch_after_ns: progress.sampled + BUSY_AFTER_NS, progress });
            }
            (State::Perf { is_one_shot, .. }, Some(target)) if is_one_shot || self.paused_ns.get() >= BUSY_AFTER_NS => {
                self.stop();
                self.state.set(start_timer(image, target.signal.load(Relaxed), period_ns, period_ns, BUSY_AFTER_NS));
            }
            _ => {}
        }
    }
}

fn wants_perf(image: &Image) -> bool {
    PERF.load(Relaxed) == UNTRIED && !image.settings.has(Flag::TIMER_ONLY)
}

/// Opens the slow first event on the helper thread, and keeps it open so that later ones stay quick.
pub fn prepare_perf(image: &Image) {
    if wants_perf(image) && TIMER_SAMPLED_NS.load(Relaxed) >= BUSY_AFTER_NS {
        let opened = open_event(Tid(0), 1_000_000_000).map(IntoRawFd::into_raw_fd);
        if let Err(errno) = opened {
            image.notice(Notice::PERF_REFUSED, Some(errno));
        }
        PERF.store(if opened.is_ok() { READY } else { REFUSED }, Relaxed);
    }
}

/// A forked child inherits neither timers nor perf mappings. It starts on timers again, until it has used enough CPU
/// time.
pub fn after_fork() {
    TARGETS.forget_all();
    TIMER_SAMPLED_NS.store(0, Relaxed);
    PERF.store(UNTRIED, Relaxed);
}

/// A timer on a thread's user time, which signals that thread.
fn new_timer(tid: Tid, signal: i32, mark: u64, first_ns: u64, period_ns: u64) -> Result<Timer, Errno> {
    Timer::new(tid.user_clock(), tid, signal, mark)?.started(first_ns, period_ns)
}

fn start_timer(image: &Image, signal: i32, first_ns: u64, period_ns: u64, switch_after_ns: u64) -> State {
    let started = new_timer(Tid::current(), signal, USER_TIMER_MARK, first_ns, period_ns);
    if let Err(errno) = started {
        image.notice(Notice::TIMER_REFUSED, Some(errno));
    }
    let progress = TimerProgress { at_start: thread_user_ns(), signalled: 0, sampled: 0 };
    started.map_or(State::Off, |id| State::Timer { id, switch_after_ns, progress })
}

fn thread_user_ns() -> u64 {
    os::usage::of(libc::RUSAGE_THREAD).user_ns
}

fn start_perf(signal: i32, period_ns: u64, overflows: Overflows) -> Result<State, Errno> {
    let tid = Tid::current();
    descriptors::with_private_table(|_| {
        let event = open_event(tid, period_ns)?;
        perf::signal_overflows(&event, tid, signal)?;
        let page = perf::map_and_enable(event, PAGE_BYTES, overflows)?.as_ptr();
        Ok(State::Perf { page, is_one_shot: overflows == Overflows::One })
    })
}

/// A disabled CPU clock for a thread, or for the calling one if `tid` is 0.
fn open_event(tid: Tid, period_ns: u64) -> Result<OwnedFd, Errno> {
    let (kind, flags) = (perf::SOFTWARE, perf::DISABLED | perf::USER_ONLY);
    let attributes = perf::Attributes { kind, sample_period: period_ns, flags, ..Default::default() };
    perf::open(attributes, perf::REMOVE_ON_EXEC, tid)
}
