//! Decides when one thread is visited, and what a sleep that is found weighs.
//!
//! A thread that often goes to sleep is visited once a period. A visit that finds it asleep then stands for all the time
//! since the last, which is right on average however short the sleeps are. A thread that stays busy, or stays in one sleep,
//! is visited less and less often. A sleep found after such a gap weighs what the kernel says that the thread has slept.

use kymo_format::sample::Sample;
use kymo_format::situation::{LockKind, Situation, SleepKind};
use kymo_format::stack::Frame;
use zerocopy::FromZeros;

use super::Sampling;
use super::current::CurrentSleep;
use super::outside::{self, Sleep};
use crate::os::Tid;
use crate::os::list::List;
use crate::recorder::threads::{Scheduling, ThreadRecord, ThreadSnapshot};
use crate::recorder::{Image, contended_locks, state};
use crate::unwind::modules::{self, Module};

/// The time to the next visit is this part of the time that the thread has been busy, or in its sleep.
const BUSY_PARTS: u64 = 8;
const SLEEP_PARTS: u64 = 32;
/// A busy thread's visits are at most this part of the run apart, within these bounds.
const BUSY_RUN_PARTS: u64 = 32;
const LONGEST_BUSY_NS: [u64; 2] = [64_000_000, 256_000_000];
const LONGEST_ASLEEP_NS: u64 = 500_000_000;
/// Sleep earns a thread a visit each period for this many times as long, so it takes 2% of its time to keep them.
const CREDIT_FACTOR: u64 = 50;
/// It keeps no more than twice its longest gap between sleeps, so that one spell, as in `MPI_Init`, costs the work after it
/// little. The upper bound covers the gaps between sleeps that are 3% of its time, and too short for a busy thread's visits.
const LEAST_KEPT_CREDIT_NS: u64 = 100_000_000;
const MOST_KEPT_BUSY_GAPS: u64 = 32;
/// One sleep of a thread that has woken more often between two visits stands for at most this part of the run so far. The rest
/// of that time gets no stack.
const FEW_TURNS: u64 = 4;
const RUN_PARTS: u64 = 32;
/// Weights are stored in this unit.
const UNIT_NS: u64 = 1000;

/// One round of visits. Times are nanoseconds of the image's age.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now_ns: u64,
    /// The least time between two visits of a thread.
    pub period_ns: u64,
    tick: u64,
    ticks_per_ns: f64,
}

impl Moment {
    pub fn new(image: &Image, period_ns: u64) -> Self {
        let ticks_per_ns = image.clock.frequency_so_far().max(1) as f64 / 1e9;
        Self { now_ns: image.age_us() * 1000, period_ns, tick: image.now(), ticks_per_ns }
    }

    pub fn with_period(self, period_ns: u64) -> Self {
        Self { period_ns, ..self }
    }

    /// Between two visits of a busy thread.
    pub fn longest_busy_ns(self) -> u64 {
        (self.now_ns / BUSY_RUN_PARTS).clamp(LONGEST_BUSY_NS[0], LONGEST_BUSY_NS[1])
    }

    fn nanoseconds(self, ticks: u64) -> u64 {
        (ticks as f64 / self.ticks_per_ns) as u64
    }

    pub fn tick_before(self, nanoseconds: u64) -> u64 {
        self.tick.saturating_sub((nanoseconds as f64 * self.ticks_per_ns) as u64)
    }

    fn since_ns(self, tick: u64) -> u64 {
        self.nanoseconds(self.tick.saturating_sub(tick))
    }

    /// From three to five quarters of `interval_ns`, so as not to keep step with the program. All threads of a round get
    /// the same factor, and so share the next.
    fn varied(self, interval_ns: u64) -> u64 {
        interval_ns * 3 / 4 + interval_ns * (kymo_format::scatter(self.tick) >> 56) / 512
    }
}

/// Each round looks at all of these, so they are kept small and side by side.
#[derive(FromZeros)]
#[repr(C)]
pub struct Watch {
    /// The thread's number, plus one.
    number: u32,
    pub current: CurrentSleep,
    visits: Visits,
    sleep: FoundSleep,
}

#[derive(Default, FromZeros)]
struct Visits {
    due_ns: u64,
    /// How much sooner the visit may come.
    slack_ns: u64,
    /// The period, if that is only one after the last visit. Else 0.
    steady_period_ns: u64,
    /// At the last visit, and 0 before the first.
    tick: u64,
    cpu_ns: u64,
    /// As last read. Steady visits do without.
    scheduling: Scheduling,
    /// Until then it is visited each period.
    steady_until_ns: u64,
    /// When it last earned credit, or 0.
    credited_ns: u64,
    longest_gap_ns: u64,
    /// When the sleep that the last visit found began, plus one, or 0 if it found none.
    asleep_since_ns: u64,
    /// Of that sleep, what is in no sample yet.
    unwritten_ns: u64,
    /// How often it had slept by its last sample, plus one. 0 until it has waited for a lock, since asking is slow.
    sleeps: u64,
    lock_tick: u64,
    still_ns: u64,
}

#[derive(FromZeros)]
#[repr(C)]
struct FoundSleep {
    situation: Situation,
    reached_root: bool,
    frames: List<Frame>,
}

impl Watch {
    /// Starts afresh if the record has passed to another thread. `None` while it has none.
    pub fn follow(&mut self, thread: &ThreadRecord) -> Option<()> {
        let number = thread.number()?.wrapping_add(1);
        if core::mem::replace(&mut self.number, number) != number {
            (self.current, self.visits) = (CurrentSleep::default(), Visits::default());
        }
        Some(())
    }

    pub fn due_ns(&self) -> u64 {
        self.visits.due_ns
    }

    /// For how long its visits have found that it has not run.
    pub fn still_ns(&self) -> u64 {
        self.visits.still_ns
    }

    /// When it was last found waiting for a lock, or 0.
    pub fn lock_tick(&self) -> u64 {
        self.visits.lock_tick
    }

    /// For one of the program's, as of its last visit.
    pub fn waits_for_thread(&self) -> bool {
        let is_in_kymo = |frame: &Frame| modules::by_id(frame.module()).is_some_and(Module::is_runtime);
        self.visits.asleep_since_ns > 0
            && self.sleep.situation.sleep_kind == SleepKind::Thread
            && !self.sleep.frames.last().is_some_and(is_in_kymo)
    }

    pub fn visit_if_due(
        &mut self,
        image: &Image,
        record: &ThreadRecord,
        sampling: &mut Sampling,
        moment: Moment,
    ) -> bool {
        // A visit that is nearly due saves a wake-up of its own.
        if self.visits.due_ns > moment.now_ns + self.visits.slack_ns.max(moment.period_ns / 4) {
            return false;
        }
        match record.snapshot().filter(|thread| thread.number.wrapping_add(1) == self.number) {
            Some(thread) => self.visit(image, record, thread, sampling, moment),
            None => self.visits.due_ns = moment.now_ns + moment.longest_busy_ns(),
        }
        true
    }

    fn visit(
        &mut self,
        image: &Image,
        record: &ThreadRecord,
        thread: ThreadSnapshot,
        sampling: &mut Sampling,
        moment: Moment,
    ) {
        let last_tick = core::mem::replace(&mut self.visits.tick, moment.tick).max(record.first_tick());
        let used_ns = thread.cpu_ns.saturating_sub(core::mem::replace(&mut self.visits.cpu_ns, thread.cpu_ns));
        let (elapsed_ns, recorded_ns) =
            (moment.since_ns(last_tick), moment.since_ns(last_tick.max(state::change_tick())));
        if used_ns == 0 && self.visits.asleep_since_ns > 0 {
            self.visits.unwritten_ns += recorded_ns;
            self.visits.still_ns += elapsed_ns;
            contended_locks::keep_listed(self.sleep.situation.awaited_lock, moment.now_ns);
            if self.visits.unwritten_ns >= self.visits.asleep_ns(moment) / (2 * SLEEP_PARTS) {
                self.visits.add_credit(self.visits.unwritten_ns, moment);
                self.write(image, thread.tid, sampling, moment);
            }
        } else {
            self.write(image, thread.tid, sampling, moment);
            (self.visits.asleep_since_ns, self.visits.still_ns) = (0, 0);
            let weight_ns = self.visits.weight_ns(record, thread.tid, elapsed_ns, used_ns, moment).min(recorded_ns);
            if weight_ns > 0
                && let Some(sleep) = outside::find_sleep(image, record, thread.tid, &mut sampling.walker)
            {
                self.take(record, sleep, moment);
                self.visits.add_credit(weight_ns, moment);
                (self.visits.asleep_since_ns, self.visits.unwritten_ns) =
                    (moment.now_ns.saturating_sub(weight_ns) + 1, weight_ns);
                self.write(image, thread.tid, sampling, moment);
            }
        }
        if self.visits.asleep_since_ns > 0 && self.sleep.situation.awaited_lock.is_some() {
            self.visits.lock_tick = moment.tick;
        }
        let was_steady = self.visits.steady_period_ns > 0;
        self.visits.plan(moment);
        if was_steady && self.visits.steady_period_ns == 0 {
            self.visits.scheduling = record.scheduling(thread.tid);
        }
    }

    fn take(&mut self, record: &ThreadRecord, Sleep { thread, stack, kind, futex, .. }: Sleep, moment: Moment) {
        let mut situation = Situation { thread: thread.number, sleep_kind: kind, ..record.situation.get() };
        if let Some(futex) = futex {
            contended_locks::note_awaited(&mut situation, futex, moment.now_ns);
        }
        let is_at_lock = situation.awaited_lock.kind() == Some(LockKind::Futex);
        if (is_at_lock || self.visits.sleeps > 0)
            && let Some(sleeps) = outside::sleeps_so_far(thread.tid).map(|sleeps| sleeps + 1)
        {
            let earlier = core::mem::replace(&mut self.visits.sleeps, sleeps);
            situation.sleeps = if earlier == 0 { 1 } else { sleeps.saturating_sub(earlier) as u32 };
        }
        self.visits.cpu_ns = thread.cpu_ns;
        let FoundSleep { situation: kept, reached_root, frames } = &mut self.sleep;
        frames.truncate(0);
        let is_whole = stack.frames.iter().all(|&frame| frames.push(frame).is_some());
        (*kept, *reached_root) = (situation, stack.reached_root && is_whole);
    }

    fn write(&mut self, image: &Image, tid: Tid, sampling: &mut Sampling, moment: Moment) {
        let periods @ 1.. = core::mem::take(&mut self.visits.unwritten_ns) / UNIT_NS else { return };
        let FoundSleep { mut situation, reached_root, ref frames } = self.sleep;
        contended_locks::note_held(&mut situation, || tid);
        let (tick, stack) = (moment.tick, &frames[..]);
        let sample = Sample { tick, periods, period: UNIT_NS, reached_root, situation, previous_cost_ticks: 0, stack };
        sampling.writer.add(image, &sample);
        self.sleep.situation.sleeps = 0;
    }
}

impl Visits {
    fn asleep_ns(&self, moment: Moment) -> u64 {
        moment.now_ns.saturating_sub(self.asleep_since_ns)
    }

    /// What a sleep that is found now stands for, or 0 if none is worth looking for.
    fn weight_ns(&mut self, record: &ThreadRecord, tid: Tid, elapsed_ns: u64, used_ns: u64, moment: Moment) -> u64 {
        let off_core_ns = elapsed_ns.saturating_sub(used_ns);
        if elapsed_ns <= 2 * self.steady_period_ns {
            return if off_core_ns > 0 { elapsed_ns } else { 0 };
        } else if off_core_ns < elapsed_ns / CREDIT_FACTOR {
            return 0;
        }
        let scheduling = record.scheduling(tid);
        let earlier = core::mem::replace(&mut self.scheduling, scheduling);
        let slept_ns = off_core_ns.saturating_sub(scheduling.preempted_ns.saturating_sub(earlier.preempted_ns));
        // A sleep has come and gone, and more may follow. Without a new turn, the time went to a hypervisor.
        if scheduling.turns > earlier.turns && slept_ns >= elapsed_ns / CREDIT_FACTOR {
            self.add_credit(slept_ns, moment);
        }
        let is_one_of_many = scheduling.turns > earlier.turns + FEW_TURNS;
        if is_one_of_many { slept_ns.min((moment.now_ns / RUN_PARTS).max(2 * moment.period_ns)) } else { slept_ns }
    }

    fn add_credit(&mut self, slept_ns: u64, moment @ Moment { now_ns, period_ns, .. }: Moment) {
        // A long sleep needs few visits, and so earns few.
        let credit_ns = slept_ns.min(2 * period_ns) * CREDIT_FACTOR;
        if let earlier_ns @ 1.. = core::mem::replace(&mut self.credited_ns, now_ns) {
            self.longest_gap_ns = self.longest_gap_ns.max(now_ns.saturating_sub(earlier_ns).saturating_sub(slept_ns));
        }
        let kept_ns =
            (2 * self.longest_gap_ns).min(MOST_KEPT_BUSY_GAPS * moment.longest_busy_ns()).max(LEAST_KEPT_CREDIT_NS);
        self.steady_until_ns = (self.steady_until_ns.max(now_ns) + credit_ns).min(now_ns + kept_ns);
    }

    fn plan(&mut self, moment: Moment) {
        let interval_ns = match self.asleep_since_ns {
            0 => (moment.now_ns.saturating_sub(self.steady_until_ns) / BUSY_PARTS).min(moment.longest_busy_ns()),
            _ => (self.asleep_ns(moment) / SLEEP_PARTS).min(LONGEST_ASLEEP_NS),
        };
        self.steady_period_ns = if interval_ns <= moment.period_ns { moment.period_ns } else { 0 };
        self.slack_ns = if self.steady_period_ns == 0 { interval_ns / 3 } else { 0 };
        self.due_ns = moment.now_ns + moment.varied(interval_ns.max(moment.period_ns));
    }
}
