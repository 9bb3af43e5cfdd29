//! Follows one thread: the teams that it is in, and what it is doing.
//!
//! Each change of activity is a record, while the budget allows. Over the budget the times are *summed* by activity in
//! the region's counters, and a team that is likely to be short is only counted.

use kymo_format::openmp::{Activity, Event, Measure};
use zerocopy::FromZeros;

use super::log::{OpenMpLog, PausePosition, RegionCounters};
use super::stacks::{RegionIds, RegionKey};
use crate::os::list::List;
use crate::recorder::thread_state::{Exclusive, ThreadState};
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{self, Image};

/// Over the budget, a team is only counted if its region's last one took less than a second divided by this.
const SHORT_TEAMS_PER_SECOND: u64 = 10_000;
/// Over the budget, the clock is read for only one in this many brief tasks and task waits.
const UNTIMED_RUN: u32 = 64;

per_thread!(pub OPENMP_TRACKER: Exclusive<TeamTracker>);

/// What the primary thread tells its workers, packed into the one word that OMPT has for it. 0 is a team that is not
/// tracked.
#[derive(Clone, Copy, Default, FromZeros, PartialEq)]
#[repr(transparent)]
pub struct TeamToken(u64);

impl TeamToken {
    fn new(region: u32, primary: u32, is_counted: bool) -> Self {
        Self(u64::from(primary) << 32 | u64::from(region) << 1 | u64::from(is_counted))
    }

    fn region(self) -> u32 {
        self.0 as u32 >> 1
    }

    /// The primary thread's number.
    fn primary(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn is_counted(self) -> bool {
        self.0 & 1 != 0
    }
}

/// An activity, and the address of the code that it is at, or 0.
#[derive(Clone, Copy, Default, FromZeros)]
pub struct ThreadActivity {
    pub kind: Activity,
    pub address: u64,
}

impl ThreadActivity {
    pub const WORK: Self = Self::at(Activity::Work, 0);
    pub const FORK_OR_JOIN: Self = Self::at(Activity::ForkOrJoin, 0);

    pub const fn at(kind: Activity, address: u64) -> Self {
        Self { kind, address }
    }

    /// What to go back to after an interruption. A task that goes on is plain work, so that it is not counted twice.
    pub fn resumed(self) -> Self {
        if self.kind == Activity::Task { Self::at(Activity::Work, self.address) } else { self }
    }
}

/// The thread's part in one team.
#[derive(Clone, Copy, Default, FromZeros)]
struct Membership {
    /// `None` outside any team.
    counters: Option<&'static RegionCounters>,
    /// Whether the team has no records at all.
    is_counted: bool,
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
    short_team_ticks: u64,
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
        self.short_team_ticks = image.clock.frequency_so_far() / SHORT_TEAMS_PER_SECOND;
        self.outer.truncate(0);
        self.log.start(image, thread.number);
        self.stacks.start(thread.stack);
    }

    fn end(&mut self, image: &Image) {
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

/// On each thread of the team, before the body.
pub fn join(token: TeamToken) {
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
        let counters = self.log.counters(self.stacks.region(image, region_key)?)?;
        self.switch(image, ThreadActivity::at(Activity::Nested, 0));
        self.outer.push(self.membership)?;
        let tick = image.now();
        let is_counted = self.log.is_over_max_size() || counters.was_short.get() && !self.log.can_afford(tick);
        self.membership = Membership {
            open_tick: tick,
            open_position: self.log.position(),
            ..Membership::new(counters, is_counted, tick)
        };
        self.membership.activity = ThreadActivity::FORK_OR_JOIN;
        if is_counted {
            self.log.count(image, counters, Measure::Calls, 1);
            self.log.count(image, counters, Measure::Teams, 1);
        } else {
            self.log.add(image, tick, Event::Open { region: counters.region });
        }
        Some(TeamToken::new(counters.region, self.number, is_counted))
    }

    fn close(&mut self, image: &Image, token: TeamToken) -> Option<()> {
        let counters = self.membership.counters.filter(|counters| counters.region == token.region())?;
        let (outer, tick) = (*self.outer.last()?, image.now());
        let ticks = tick.saturating_sub(self.membership.open_tick);
        self.add_elapsed_time(image, counters, tick);
        counters.was_short.set(ticks < self.short_team_ticks);
        if !self.membership.is_counted {
            self.log.close_team(image, tick, self.membership.open_position);
        } else if !self.membership.open_position.is_in_pause {
            self.log.count(image, counters, Measure::Ticks, ticks);
        }
        self.outer.pop();
        self.membership = outer;
        self.switch(image, ThreadActivity::WORK).map(drop)
    }

    fn join(&mut self, image: &Image, token: TeamToken) -> Option<()> {
        let (region, primary, is_counted) = (token.region(), token.primary(), token.is_counted());
        if token == TeamToken::default() {
            return None;
        } else if primary == self.number {
            return self.switch(image, ThreadActivity::WORK).map(drop);
        }
        let (counters, tick) = (self.log.counters(region)?, image.now());
        self.membership = Membership::new(counters, is_counted, tick);
        self.untimed_left = 0;
        let is_same_region = core::mem::replace(&mut self.joined_region, region) == region;
        if !is_counted {
            self.log.add(image, tick, Event::Join { region, opener: primary });
            return Some(());
        }
        self.log.count(image, counters, Measure::Teams, 1);
        if !is_same_region && !self.log.is_over_max_size() {
            self.log.add(image, tick, Event::Follow { region });
        }
        Some(())
    }

    #[inline(always)]
    fn switch(&mut self, image: &Image, to: ThreadActivity) -> Option<ThreadActivity> {
        let (counters, before) = (self.membership.counters?, self.membership.activity);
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
        self.switch_timed(image, counters, to);
        Some(before)
    }

    fn switch_timed(&mut self, image: &Image, counters: &RegionCounters, to: ThreadActivity) {
        let tick = image.now();
        let was_brief = tick.saturating_sub(self.membership.since_tick) < self.log.ticks_per_record();
        self.add_elapsed_time(image, counters, tick);
        (self.membership.activity, self.membership.since_tick) = (to, tick);
        let was_summed = self.membership.is_summed;
        let is_affordable = self.log.can_afford(tick) || !self.log.is_recording();
        self.membership.is_summed = self.membership.is_counted || !is_affordable;
        if !self.membership.is_summed {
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
        self.untimed_left = if was_brief { UNTIMED_RUN } else { 0 };
    }

    /// Adds the time since the last switch to the counters, if no record covers it.
    #[inline(always)]
    fn add_elapsed_time(&self, image: &Image, counters: &RegionCounters, tick: u64) {
        if self.membership.is_summed
            && let Some(measure) = self.membership.activity.kind.measure()
        {
            self.log.count(image, counters, measure, tick.saturating_sub(self.membership.since_tick));
        }
    }
}

impl Membership {
    fn new(counters: &'static RegionCounters, is_counted: bool, since_tick: u64) -> Self {
        Self { counters: Some(counters), is_counted, is_summed: is_counted, since_tick, ..Self::default() }
    }
}
