//! Samples where threads sleep. A signal would interrupt their system calls, so the helper walks their stacks from
//! outside. Everything here runs on the helper thread.
//!
//! | Module | Job |
//! |---|---|
//! | `outside` | Looks at one thread through `/proc`. |
//! | `known_stacks` | Recognises the stack of a sleep that ended under that look. |
//! | `priority` | Tells working threads from idle ones. |
//! | `watch` | Decides when a thread is next visited, and what a sleep that is found weighs. |
//! | `allowance` | Bounds what the visits cost. |
//! | `current` | Tells live views where threads sleep now. |

mod allowance;
mod current;
mod known_stacks;
mod outside;
mod priority;
mod watch;

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::chunk::MetricId;
use zerocopy::FromZeros;

use self::allowance::Allowance;
use self::priority::Priority;
use self::watch::{Moment, Watch};
use super::Source;
use crate::os::atomic_ref::AtomicRef;
use crate::os::list::List;
use crate::os::{self, memory};
use crate::recorder::sample_writer::SampleWriter;
use crate::recorder::thread_state::Exclusive;
use crate::recorder::threads::{self, ThreadRecord};
use crate::recorder::{Image, contended_locks, state, steering};

/// Idle threads are visited at most once in this many periods, so that their first moments do not use up their allowance.
const IDLE_PERIODS: u64 = 16;
/// How often it looks whether a pause is over.
const PAUSED_NS: u64 = 64_000_000;

static STATE: AtomicRef<HelperOnly> = AtomicRef::new();

#[derive(FromZeros)]
struct HelperOnly(Exclusive<State>);

// SAFETY: only the helper uses it, and there is one helper at a time.
unsafe impl Sync for HelperOnly {}

#[derive(FromZeros)]
#[repr(C)]
struct State {
    /// By [`ThreadRecord::watch_index`].
    watches: List<*mut Watch>,
    allowance: Allowance,
    current: current::Schedule,
    /// The helper that was last made punctual.
    punctual_tid: u32,
    /// The place of the next idle thread to visit, where the allowance did not cover them all.
    next_idle: usize,
    /// When a leading thread was last found waiting for another thread.
    waited_tick: u64,
    sampling: Sampling,
}

#[derive(FromZeros)]
#[repr(C)]
pub struct Sampling {
    writer: SampleWriter,
    walker: outside::Walker,
}

pub struct Sleepers;

impl Source for Sleepers {
    fn after_fork(&self) {
        // Its cache names modules that the child's stream has yet to define.
        STATE.set(None);
        contended_locks::after_fork();
    }

    fn poll(&self, image: &'static Image) -> Option<u64> {
        with_state(|own| {
            let is_recording = state::current().is_recording();
            if is_recording && let Some(mut turn) = own.current.take_turn(image) {
                own.for_each_thread(|thread, watch, sampling| turn.check(image, thread, &mut watch.current, sampling));
            }
            let period_ns = Some(steering::sampling_period_ns()).filter(|&period_ns| period_ns > 0)?;
            if is_recording { Some(own.visit_due_threads(image, period_ns)) } else { Some(PAUSED_NS) }
        })
        .filter(|_| !state::current().is_stopped())
    }

    fn write_snapshot(&self, image: &'static Image) {
        if !state::current().is_stopped() {
            with_state(|own| {
                own.for_each_thread(|thread, watch, sampling| watch.current.write(image, thread, sampling));
                Some(())
            });
        }
    }
}

fn with_state<T>(work: impl FnOnce(&mut State) -> Option<T>) -> Option<T> {
    let new = || {
        let state = STATE.set_if_empty(memory::leak_zeroed()?);
        state.0.with(|state| state.sampling.writer.start(0, MetricId::BLOCKED)).map(|()| state)
    };
    STATE.get().or_else(new)?.0.with(work)?
}

/// `None` without memory, or while the record has no thread.
fn watch_of<'a>(watches: &'a mut List<*mut Watch>, thread: &ThreadRecord) -> Option<&'a mut Watch> {
    if thread.watch_index.load(Relaxed) == 0 {
        watches.push(memory::leak_zeroed::<Watch>()?)?;
        thread.watch_index.store(watches.len() as u32, Relaxed);
    }
    // SAFETY: it is never freed, and is reached only through the list.
    let watch = unsafe { &mut **watches.at(thread.watch_index.load(Relaxed) - 1)? };
    watch.follow(thread)?;
    Some(watch)
}

impl State {
    fn for_each_thread<T>(&mut self, mut visit: impl FnMut(&ThreadRecord, &mut Watch, &mut Sampling) -> T) {
        for thread in threads::all() {
            if let Some(watch) = watch_of(&mut self.watches, thread) {
                visit(thread, watch, &mut self.sampling);
            }
        }
    }

    /// Returns the nanoseconds until the next visit.
    fn visit_due_threads(&mut self, image: &Image, period_ns: u64) -> u64 {
        self.become_punctual();
        let Self { watches, allowance, next_idle, waited_tick, sampling, .. } = self;
        let moment = Moment::new(image, allowance.begin_round(image.age_us() * 1000, period_ns));
        contended_locks::unlist_old(moment.now_ns);
        let priority = Priority::new(moment, *waited_tick);

        let (mut due_ns, mut idle_due_ns, mut has_visited) =
            (moment.now_ns + moment.longest_busy_ns(), u64::MAX, false);
        for thread in threads::all() {
            let Some(watch) = watch_of(watches, thread) else { continue };
            if priority.is_working(thread, watch) {
                has_visited |= watch.visit_if_due(image, thread, sampling, moment);
                due_ns = due_ns.min(watch.due_ns());
                if watch.waits_for_thread() && priority.leads(thread) {
                    *waited_tick = image.now();
                }
            } else {
                idle_due_ns = idle_due_ns.min(watch.due_ns());
            }
        }
        allowance.charge_working(has_visited);

        if idle_due_ns <= moment.now_ns && allowance.idle_wait_ns() == 0 {
            let moment = moment.with_period(IDLE_PERIODS * period_ns);
            let in_turn =
                threads::all().enumerate().skip(*next_idle).chain(threads::all().enumerate().take(*next_idle));
            for (place, thread) in in_turn {
                let idle = watch_of(watches, thread).filter(|watch| !priority.is_working(thread, watch));
                if idle.is_some_and(|watch| watch.visit_if_due(image, thread, sampling, moment)) {
                    *next_idle = place + 1;
                    if !allowance.charge_idle() {
                        break;
                    }
                }
            }
        }
        let idle_due_ns = idle_due_ns.max(moment.now_ns + moment.period_ns.max(allowance.idle_wait_ns()));
        due_ns.min(idle_due_ns).saturating_sub(image.age_us() * 1000)
    }

    /// A helper that woke late, or together with the program's own timers, would find threads in some states more often
    /// than they are in them.
    fn become_punctual(&mut self) {
        /// `struct sched_attr`.
        #[derive(Default)]
        #[repr(C)]
        struct Scheduling {
            size: u32,
            policy: u32,
            flags: u64,
            nice_and_priority: [i32; 2],
            slice_ns: u64,
            deadline_and_period: [u64; 2],
        }
        const SHORTEST_SLICE_NS: u64 = 100_000;
        let tid = os::Tid::current().0;
        if core::mem::replace(&mut self.punctual_tid, tid) == tid {
            return;
        }
        let _ = rustix::thread::set_current_timer_slack(core::num::NonZeroU64::new(1));
        let mut scheduling = Scheduling::default();
        // SAFETY: the structure is of the size stated. Since Linux 6.12, a short slice lets a thread run as it wakes.
        unsafe {
            let arguments = [0, &raw mut scheduling as usize, size_of::<Scheduling>()];
            if os::syscall(libc::SYS_sched_getattr, arguments).is_ok() && scheduling.slice_ns > SHORTEST_SLICE_NS {
                scheduling.slice_ns = SHORTEST_SLICE_NS;
                let _ = (scheduling.policy == libc::SCHED_OTHER as u32)
                    .then(|| os::syscall(libc::SYS_sched_setattr, [0, &raw const scheduling as usize]));
            }
        }
    }
}
