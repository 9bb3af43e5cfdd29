//! Follows one thread: the teams that it is in, and what it is doing.
//!
//! Each change of activity is a record, while the budget allows. Between windows the times are *summed* by activity in
//! the region's counters, and a team that is likely to be short is only counted. Of those that come fast, most read no
//! clock, and each one that does stands for them with its *weight*.

mod timed_waits;

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::openmp::{Activity, Event, Measure};
use zerocopy::FromZeros;

use super::activity::ThreadActivity;
use super::log::{OpenMpLog, PausePosition, RegionCounters};
use super::stacks::{RegionIds, RegionKey};
use super::wait_state::{OpenWait, WaitKind, Waits};
use crate::os::list::List;
use crate::os::memory;
use crate::recorder::budget::{Stamp, ThreadBudget};
use crate::recorder::stride::Stride;
use crate::recorder::thread_state::{Exclusive, ThreadState};
use crate::recorder::threads::{self, ThreadInfo};
use crate::recorder::{self, Image};

/// Between windows, the clock is read for only one in this many brief tasks and task waits.
const UNTIMED_RUN: u32 = 64;
/// How many records a team would take on each of its threads.
const RECORDS_A_TEAM: u64 = 3;

per_thread!(pub OPENMP_TRACKER: Exclusive<TeamTracker>);

/// What the primary thread tells its workers, packed into the one word that OMPT has for it. 0 is a team that is not
/// tracked.
#[derive(Clone, Copy, Default, FromZeros, PartialEq)]
#[repr(transparent)]
pub struct TeamToken(u64);

impl TeamToken {
    const WEIGHT_BITS: u32 = 13;
    const REGION_BITS: u32 = recorder::names::MAX_NAMES.ilog2();
    /// The primary thread's number has the rest, and wraps.
    const PRIMARY_SHIFT: u32 = 1 + Self::WEIGHT_BITS + Self::REGION_BITS;

    fn new(region: u32, primary: u32, Timing { is_counted, weight }: Timing) -> Self {
        let low = (u64::from(region) << Self::WEIGHT_BITS | u64::from(weight)) << 1 | u64::from(is_counted);
        Self(u64::from(primary) << Self::PRIMARY_SHIFT | low)
    }

    fn region(self) -> u32 {
        (self.0 >> (1 + Self::WEIGHT_BITS)) as u32 % (1 << Self::REGION_BITS)
    }

    /// The primary thread's number.
    fn primary(self) -> u32 {
        (self.0 >> Self::PRIMARY_SHIFT) as u32
    }

    fn timing(self) -> Timing {
        Timing { is_counted: self.0 & 1 != 0, weight: (self.0 >> 1) as u16 % (1 << Self::WEIGHT_BITS) }
    }
}

#[derive(Clone, Copy, Default, FromZeros)]
struct Timing {
    /// Whether the team has no records at all.
    is_counted: bool,
    /// How many teams its times stand for. With 0 it reads no clock.
    weight: u16,
}

/// The thread's part in one team.
#[derive(Clone, Copy, Default, FromZeros)]
struct Membership {
    /// `None` outside any team.
    counters: Option<&'static RegionCounters>,
    timing: Timing,
    /// Whether the thread has run a task in it. Its barriers may then hold work, so they are all timed.
    has_tasks: bool,
    /// Whether the time from `since_tick` on is added to the counters, in place of a record.
    is_summed: bool,
    activity: ThreadActivity,
    since_tick: u64,
    /// Only the primary thread uses this field and the next.
    open_tick: u64,
    open_position: PausePosition,
}

#[derive(FromZeros)]
pub struct TeamTracker {
    number: u32,
    /// A worker stays in its team until it joins the next, since it runs tasks in the closing barrier.
    membership: Membership,
    /// What the thread goes back to as it closes the teams that it opened.
    outer: List<Membership>,
    /// The region that it last joined as a worker.
    joined_region: u32,
    untimed_left: u32,
    /// The last reading of the clock, the stamp at that moment, and the time between the last two timed teams.
    last_tick: u64,
    last_stamp: Stamp,
    timed_team_spacing: u64,
    /// While the stamp is this, a team that it opens may skip the clock.
    teams_stamp: Stamp,
    /// Whether any kind of wait may skip the clock.
    is_skipping_waits: bool,
    /// `None` without memory.
    waits: Option<&'static Waits>,
    log: OpenMpLog,
    stacks: RegionIds,
}

/// Runs `work` on the calling thread's tracker, if it has one.
#[inline(always)]
fn with<T>(work: impl FnOnce(&mut TeamTracker, &'static Image) -> Option<T>) -> Option<T> {
    let (tracker, image) = (OPENMP_TRACKER.get()?, recorder::image().filter(|image| !image.has_ended())?);
    tracker.with(
        #[inline(always)]
        |tracker| {
            tracker.log.refresh(image);
            work(tracker, image)
        },
    )?
}

#[inline(always)]
fn ensure_tracker() {
    if let (None, Some(image)) = (OPENMP_TRACKER.get(), recorder::image()) {
        OPENMP_TRACKER.with(image, |_| ());
    }
}

impl ThreadState for TeamTracker {
    fn start(&mut self, image: &Image, thread: ThreadInfo) {
        (self.number, self.membership, self.joined_region) = (thread.number, Membership::default(), 0);
        (self.last_stamp, self.teams_stamp) = (Stamp::NONE, Stamp::NONE);
        self.outer.truncate(0);
        self.log.start(image, thread.number);
        self.stacks.start(thread.stack);
        let Some(budget) = self.log.budget() else { return };
        self.waits = self.waits.or_else(|| memory::leak(Waits::new(budget)));
        if let Some(waits) = self.waits {
            waits.install(budget);
        }
    }

    fn end(&mut self, image: &Image) {
        self.stop_skipping_waits(image);
        self.log.end(image);
    }
}

/// Before a team starts. `body` is 0 where it is not known.
pub fn open(body: u64, caller: u64) -> TeamToken {
    ensure_tracker();
    with(|tracker, image| tracker.open(image, body, caller)).unwrap_or_default()
}

/// After the team has ended.
pub fn close(token: TeamToken) {
    with(|tracker, image| tracker.close(image, token));
}

/// On each thread of the team, before the body. `number` gives the thread's own in the team.
#[inline(always)]
pub fn join(token: TeamToken, number: impl FnOnce() -> Option<u32>) {
    join_team(token);
    if let Some(situation) = threads::own_situation().filter(|it| it.openmp_number.load(Relaxed) == 0) {
        situation.openmp_number.store(number().map_or(0, |number| number.saturating_add(1)), Relaxed);
    }
}

fn join_team(token: TeamToken) {
    ensure_tracker();
    with(|tracker, image| tracker.join(image, token));
}

/// Returns what the thread did before, unless it is in no team.
#[inline(always)]
pub fn switch(to: ThreadActivity) -> Option<ThreadActivity> {
    with(|tracker, image| tracker.switch(image, to))
}

/// The same, for going back to an activity that was interrupted. A task wait that was timed goes on being timed.
#[inline(always)]
pub fn resume(to: ThreadActivity) -> Option<ThreadActivity> {
    with(|tracker, image| {
        if to.kind == Activity::Taskwait {
            tracker.untimed_left = 0;
        }
        tracker.switch(image, to)
    })
}

#[inline(never)]
pub fn begin_wait(kind: WaitKind, activity: ThreadActivity) -> OpenWait {
    with(|tracker, image| tracker.begin_wait(image, kind, activity)).unwrap_or_default()
}

/// For one that was timed, or nudged.
#[inline(never)]
pub fn end_wait(kind: WaitKind, waits: &Waits) {
    let open = waits.open.take();
    with(|tracker, image| tracker.end_wait(image, kind, open));
}

/// Runs `call` as an activity, and then goes back to the previous one.
#[inline(always)]
pub fn during<T>(activity: ThreadActivity, call: impl FnOnce() -> T) -> T {
    let before = switch(activity);
    let result = call();
    if let Some(before) = before {
        resume(before.resumed());
    }
    result
}

impl TeamTracker {
    fn open(&mut self, image: &Image, body: u64, caller: u64) -> Option<TeamToken> {
        let region_key = RegionKey {
            body,
            caller,
            is_nested: self.membership.counters.is_some(),
            joined_region: self.joined_region,
        };
        let (counters, budget) = (self.log.counters(self.stacks.region(image, region_key)?)?, self.log.budget()?);
        self.switch(image, ThreadActivity::at(Activity::Nested, 0));
        self.stop_skipping_waits(image);
        self.outer.push(self.membership)?;
        let mut timing = Timing { is_counted: true, weight: 0 };
        if self.teams_stamp == budget.stamp() && counters.stride.skip() {
            self.last_stamp = self.teams_stamp;
            self.log.count(image, counters, Measure::UntimedTeams, 1);
        } else {
            let tick = self.read_clock(image, budget);
            // A region's first team is recorded, since it may be long.
            let is_short = counters.last_ticks.get().is_some_and(|ticks| ticks < budget.long_ticks.get());
            let is_counted = !budget.allows(image, tick) && (is_short || image.room.bytes_left() == 0);
            timing = Timing { is_counted, weight: if is_counted { counters.stride.skipped() as u16 + 1 } else { 1 } };
        }
        self.membership = Membership {
            activity: ThreadActivity::FORK_OR_JOIN,
            open_tick: self.last_tick,
            open_position: self.log.position(),
            ..Membership::new(counters, timing, self.last_tick)
        };
        if timing.is_counted {
            self.log.count(image, counters, Measure::Calls, 1);
            self.log.count(image, counters, Measure::Teams, 1);
        } else {
            self.teams_stamp = Stamp::NONE;
            self.log.count(image, counters, Measure::Ticks, counters.stride.stop().ticks);
            self.log.add(image, self.last_tick, Event::Open { region: counters.region });
        }
        Some(TeamToken::new(counters.region, self.number, timing))
    }

    fn close(&mut self, image: &Image, token: TeamToken) -> Option<()> {
        let counters = self.membership.counters.filter(|counters| counters.region == token.region())?;
        let (outer, budget) = (*self.outer.last()?, self.log.budget()?);
        if token.timing().weight > 0 || self.teams_stamp != budget.stamp() {
            self.close_timed(image, budget, counters, token.timing());
        }
        self.stop_skipping_waits(image);
        self.outer.pop();
        self.membership = outer;
        self.switch(image, ThreadActivity::WORK).map(drop)
    }

    fn close_timed(&mut self, image: &Image, budget: &ThreadBudget, counters: &RegionCounters, timing: Timing) {
        let (Membership { open_tick, open_position, .. }, was_nudged) =
            (self.membership, self.last_stamp != budget.stamp());
        let tick = self.add_elapsed_time(image, budget, counters);
        let ticks = tick.saturating_sub(open_tick);
        counters.last_ticks.set(Some(ticks));
        if !timing.is_counted {
            return self.log.close_team(image, tick, open_position);
        }
        let ticks = if timing.weight == 0 {
            Stride::nudged_ticks(budget, ticks)
        } else {
            self.teams_stamp = self.last_stamp;
            self.note_timed_team(budget, timing);
            counters.stride.timed(budget, tick, ticks, was_nudged).ticks
        };
        if !open_position.is_in_pause {
            self.log.count(image, counters, Measure::Ticks, ticks);
        }
    }

    fn join(&mut self, image: &Image, token: TeamToken) -> Option<()> {
        let (region, primary, timing) = (token.region(), token.primary(), token.timing());
        if token == TeamToken::default() {
            return None;
        } else if primary == TeamToken::new(0, self.number, timing).primary() {
            return self.switch(image, ThreadActivity::WORK).map(drop);
        }
        let (counters, budget) = (self.log.counters(region)?, self.log.budget()?);
        self.stop_skipping_waits(image);
        if timing.weight > 0 || self.last_stamp != budget.stamp() {
            let last_tick = self.last_tick;
            self.timed_team_spacing = self.read_clock(image, budget).saturating_sub(last_tick);
        }
        self.membership = Membership::new(counters, timing, self.last_tick);
        (self.untimed_left, self.joined_region) = (0, region);
        if let Some(situation) = threads::own_situation() {
            situation.region.store(region, Relaxed);
        }
        if !timing.is_counted {
            self.log.add(image, self.last_tick, Event::Join { region, opener: primary });
            return Some(());
        }
        self.log.count(image, counters, Measure::Teams, 1);
        if timing.weight > 0 {
            self.note_timed_team(budget, timing);
            // A worker follows its primary's windows, but its own budget must pass the points of the grid too.
            budget.allows(image, self.last_tick);
        }
        Some(())
    }

    fn note_timed_team(&self, budget: &ThreadBudget, timing: Timing) {
        budget.count(RECORDS_A_TEAM * u64::from(timing.weight), RECORDS_A_TEAM * budget.clock_ticks.get());
        if timing.weight > 1 {
            budget.ask_for_nudges();
        }
    }

    fn read_clock(&mut self, image: &Image, budget: &ThreadBudget) -> u64 {
        (self.last_stamp, self.last_tick) = (budget.stamp(), image.now());
        self.last_tick
    }

    #[inline(always)]
    fn switch(&mut self, image: &Image, to: ThreadActivity) -> Option<ThreadActivity> {
        let (counters, budget) = (self.membership.counters?, self.log.budget()?);
        if to.kind == Activity::Task && !self.membership.has_tasks {
            self.note_first_task(image);
        }
        let before = self.membership.activity;
        if self.membership.timing.weight == 0 && self.last_stamp == budget.stamp() {
            if to.kind == Activity::Task {
                self.log.count(image, counters, Measure::Tasks, 1);
            }
            self.membership.activity = to;
            return Some(before);
        }
        let is_working = |activity: ThreadActivity| matches!(activity.kind, Activity::Work | Activity::Task);
        if self.membership.is_summed && self.untimed_left > 0 && is_working(before) {
            // Only a wait inside a task goes untimed. A wait in the region's own body may last for the whole
            // computation.
            let is_inner_wait = to.kind == Activity::Taskwait && before.address != 0;
            if is_inner_wait || to.kind == Activity::Task {
                self.untimed_left -= 1;
                self.log.count(image, counters, if is_inner_wait { Measure::UntimedWaits } else { Measure::Tasks }, 1);
            }
            if is_working(to) {
                self.membership.activity = to;
            }
            if is_inner_wait || is_working(to) {
                return Some(before);
            }
        }
        self.switch_timed(image, budget, counters, to);
        Some(before)
    }

    #[inline(never)]
    fn switch_timed(&mut self, image: &Image, budget: &ThreadBudget, counters: &RegionCounters, to: ThreadActivity) {
        let since_tick = self.membership.since_tick;
        let tick = self.add_elapsed_time(image, budget, counters);
        self.switch_at(image, budget, counters, to, tick);
        if !self.membership.is_summed {
            return;
        }
        // A thread that did nothing but such brief things could not afford to time them all.
        let brief_ticks = self.log.event_ticks() as f64 / image.settings.budget().unwrap_or(f64::MAX);
        let was_brief = (tick.saturating_sub(since_tick) as f64) < brief_ticks;
        let events = 1 + if self.membership.has_tasks && was_brief { u64::from(UNTIMED_RUN) } else { 0 };
        budget.count(events, self.log.event_ticks());
        self.untimed_left = if was_brief { UNTIMED_RUN } else { 0 };
        if to.kind == Activity::ForkOrJoin {
            self.stop_skipping_waits(image);
        }
    }

    /// After the time until `tick` has been added.
    fn switch_at(
        &mut self,
        image: &Image,
        budget: &ThreadBudget,
        counters: &RegionCounters,
        to: ThreadActivity,
        tick: u64,
    ) {
        (self.membership.activity, self.membership.since_tick) = (to, tick);
        let was_summed = self.membership.is_summed;
        self.membership.is_summed =
            self.membership.timing.is_counted || self.log.is_recording() && !budget.allows(image, tick);
        if !self.membership.is_summed {
            if was_summed || to.kind == Activity::ForkOrJoin {
                self.stop_skipping_waits(image);
            }
            let site = self.log.site(image, to.address);
            return self.log.add(image, tick, Event::Switch { activity: to.kind, site });
        }
        if !was_summed {
            self.log.add(image, tick, Event::Switch { activity: Activity::Mixed, site: 0 });
        }
        if to.kind == Activity::Task {
            self.log.count(image, counters, Measure::Tasks, 1);
        }
        if !self.log.is_recording() {
            self.membership.since_tick = u64::MAX;
        }
    }

    /// Reads the clock, and adds the time since the last switch to the counters if no record covers it.
    #[inline(always)]
    fn add_elapsed_time(&mut self, image: &Image, budget: &ThreadBudget, counters: &RegionCounters) -> u64 {
        let tick = self.read_clock(image, budget);
        self.add_time_until(image, budget, counters, tick);
        tick
    }

    fn add_time_until(&mut self, image: &Image, budget: &ThreadBudget, counters: &RegionCounters, tick: u64) {
        let Membership { is_summed: true, since_tick, activity, timing, .. } = self.membership else { return };
        let ticks = tick.saturating_sub(since_tick);
        let is_long = Stride::is_long(budget, ticks);
        let weighted_ticks = match timing.weight {
            // Its start is only known to lie after the last timed team.
            0 if ticks > 2 * self.timed_team_spacing => Stride::nudged_ticks(budget, ticks),
            weight @ 2.. if !is_long => ticks.saturating_sub(budget.clock_ticks.get()) * u64::from(weight),
            0 => 0,
            _ => ticks,
        };
        // The rest of a team that has proved long is timed, and stands for itself.
        if is_long {
            self.membership.timing.weight = 1;
        }
        if let Some(measure) = activity.kind.measure() {
            self.log.count(image, counters, measure, weighted_ticks);
        }
    }
}

impl Membership {
    fn new(counters: &'static RegionCounters, timing: Timing, since_tick: u64) -> Self {
        Self { counters: Some(counters), timing, is_summed: timing.is_counted, since_tick, ..Self::default() }
    }
}
