//! Keeps one thread's books: the teams that it is in, and what it is doing.

use kymo_format::openmp::{Activity, Event, Measure};
use zerocopy::FromZeros;

use super::log::{Held, Log, Tally};
use super::stacks::{Opening, Stacks};
use crate::os::list::List;
use crate::recorder::thread_state::{Exclusive, ThreadState};
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{self, Image};

/// Over the budget, a region is only counted if its last team took less than one over this many seconds.
const SHORT_TEAMS_A_SECOND: u64 = 10_000;
/// Over the budget, this many tasks and waits for them pass before the clock is read for one.
const UNTIMED_RUN: u32 = 64;

per_thread!(pub OPENMP_TRACKER: Exclusive<Tracker>);

/// What an opener tells its workers, in the one word that OMPT has for it. 0 is a team that is not tracked.
#[derive(Clone, Copy, Default, FromZeros, PartialEq)]
#[repr(transparent)]
pub struct Ticket(u64);

impl Ticket {
    fn new(region: u32, opener: u32, is_counted: bool) -> Self {
        Self(u64::from(opener) << 32 | u64::from(region) << 1 | u64::from(is_counted))
    }

    fn parts(self) -> (u32, u32, bool) {
        (self.0 as u32 >> 1, (self.0 >> 32) as u32, self.0 & 1 != 0)
    }
}

/// An activity, and the address of the code that it is at, or 0.
#[derive(Clone, Copy, Default, FromZeros)]
pub struct Doing(pub Activity, pub u64);

impl Doing {
    pub const WORK: Self = Self(Activity::Work, 0);
    pub const FORK_OR_JOIN: Self = Self(Activity::ForkOrJoin, 0);

    /// What to go on with after an interruption: a task does not begin twice.
    pub fn resumed(self) -> Self {
        if self.0 == Activity::Task { Self(Activity::Work, self.1) } else { self }
    }
}

/// The thread's part in one team.
#[derive(Clone, Copy, Default, FromZeros)]
struct Part {
    /// `None` outside any team.
    tally: Option<&'static Tally>,
    /// Whether the team has no records at all.
    is_counted: bool,
    /// Whether the time from `since_tick` on goes to the counts.
    is_mixed: bool,
    doing: Doing,
    since_tick: u64,
    /// The rest is the opener's.
    open_tick: u64,
    held_open: Held,
}

#[derive(FromZeros)]
pub struct Tracker {
    number: u32,
    /// A worker stays in its team until it joins the next, since it runs tasks in the closing barrier.
    part: Part,
    /// What the thread goes back to as it closes the teams that it opened.
    outer: List<Part>,
    /// The region that it last joined as a worker.
    joined: u32,
    untimed_left: u32,
    short_team_ticks: u64,
    log: Log,
    stacks: Stacks,
}

/// Runs `work` on the calling thread's tracker, if it has one.
#[inline(always)]
fn with<T>(work: impl FnOnce(&mut Tracker, &'static Image) -> Option<T>) -> Option<T> {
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

impl ThreadState for Tracker {
    fn start(&mut self, image: &Image, thread: ThreadInfo) {
        (self.number, self.part, self.joined) = (thread.number, Part::default(), 0);
        self.short_team_ticks = image.clock.frequency_so_far() / SHORT_TEAMS_A_SECOND;
        self.outer.truncate(0);
        self.log.start(image, thread.number);
        self.stacks.start(thread.stack);
    }

    fn end(&mut self, image: &Image) {
        self.log.end(image);
    }
}

/// Before a team starts. `body` is 0 where it is not known.
pub fn open(body: u64, caller: u64) -> Ticket {
    ensure_tracker();
    with(|tracker, image| tracker.open(image, body, caller)).unwrap_or_default()
}

/// After the team has ended.
pub fn close(ticket: Ticket) {
    with(|tracker, image| tracker.close(image, ticket));
}

/// On each thread of the team, before the body.
pub fn join(ticket: Ticket) {
    ensure_tracker();
    with(|tracker, image| tracker.join(image, ticket));
}

/// Returns what the thread did before, unless it is in no team.
#[inline(always)]
pub fn switch(to: Doing) -> Option<Doing> {
    with(|tracker, image| tracker.switch(image, to))
}

/// The same, for what was interrupted. A wait that was timed goes on being timed.
#[inline(always)]
pub fn resume(to: Doing) -> Option<Doing> {
    with(|tracker, image| {
        if to.0 == Activity::Taskwait {
            tracker.untimed_left = 0;
        }
        tracker.switch(image, to)
    })
}

/// Runs `call` as an activity, and then goes back to the previous one.
#[inline(always)]
pub fn during<T>(doing: Doing, call: impl FnOnce() -> T) -> T {
    let before = switch(doing);
    let result = call();
    if let Some(before) = before {
        resume(before.resumed());
    }
    result
}

impl Tracker {
    fn open(&mut self, image: &Image, body: u64, caller: u64) -> Option<Ticket> {
        let opening = Opening { body, caller, is_nested: self.part.tally.is_some(), joined: self.joined };
        let tally = self.log.tally(self.stacks.region(image, opening)?)?;
        self.switch(image, Doing(Activity::Nested, 0));
        self.outer.push(self.part)?;
        let tick = image.now();
        let is_counted = self.log.is_full() || tally.was_short.get() && !self.log.can_afford(tick);
        self.part = Part { open_tick: tick, held_open: self.log.next_held(), ..Part::new(tally, is_counted, tick) };
        self.part.doing = Doing::FORK_OR_JOIN;
        if is_counted {
            self.log.count(image, tally, Measure::Calls, 1);
            self.log.count(image, tally, Measure::Teams, 1);
        } else {
            self.log.add(image, tick, Event::Open { region: tally.region });
        }
        Some(Ticket::new(tally.region, self.number, is_counted))
    }

    fn close(&mut self, image: &Image, ticket: Ticket) -> Option<()> {
        let tally = self.part.tally.filter(|tally| tally.region == ticket.parts().0)?;
        let (outer, tick) = (*self.outer.last()?, image.now());
        let ticks = tick.saturating_sub(self.part.open_tick);
        self.settle(image, tally, tick);
        tally.was_short.set(ticks < self.short_team_ticks);
        if !self.part.is_counted {
            self.log.close_team(image, tick, self.part.held_open);
        } else if !self.part.held_open.is_in_pause {
            self.log.count(image, tally, Measure::Ticks, ticks);
        }
        self.outer.pop();
        self.part = outer;
        self.switch(image, Doing::WORK).map(drop)
    }

    fn join(&mut self, image: &Image, ticket: Ticket) -> Option<()> {
        let (region, opener, is_counted) = ticket.parts();
        if ticket == Ticket::default() {
            return None;
        } else if opener == self.number {
            return self.switch(image, Doing::WORK).map(drop);
        }
        let (tally, tick) = (self.log.tally(region)?, image.now());
        self.part = Part::new(tally, is_counted, tick);
        self.untimed_left = 0;
        let is_same_region = core::mem::replace(&mut self.joined, region) == region;
        if !is_counted {
            self.log.add(image, tick, Event::Join { region, opener });
            return Some(());
        }
        self.log.count(image, tally, Measure::Teams, 1);
        if !is_same_region && !self.log.is_full() {
            self.log.add(image, tick, Event::Follow { region });
        }
        Some(())
    }

    #[inline(always)]
    fn switch(&mut self, image: &Image, to: Doing) -> Option<Doing> {
        let (tally, before) = (self.part.tally?, self.part.doing);
        let is_working = |doing: Doing| matches!(doing.0, Activity::Work | Activity::Task);
        if self.part.is_mixed && self.untimed_left > 0 && is_working(before) {
            // Only inside a task: the wait of a region's body may be for the whole computation.
            let is_inner_wait = to.0 == Activity::Taskwait && before.1 != 0;
            if is_inner_wait || to.0 == Activity::Task {
                self.untimed_left -= 1;
                self.log.count(image, tally, if is_inner_wait { Measure::UntimedWaits } else { Measure::Tasks }, 1);
            }
            if is_working(to) {
                self.part.doing = to;
            }
            if is_inner_wait || is_working(to) {
                return Some(before);
            }
        }
        self.switch_timed(image, tally, to);
        Some(before)
    }

    fn switch_timed(&mut self, image: &Image, tally: &Tally, to: Doing) {
        let tick = image.now();
        let was_brief = tick.saturating_sub(self.part.since_tick) < self.log.ticks_per_record();
        self.settle(image, tally, tick);
        (self.part.doing, self.part.since_tick) = (to, tick);
        let was_mixed = self.part.is_mixed;
        let is_affordable = self.log.can_afford(tick) || !self.log.is_recording();
        self.part.is_mixed = self.part.is_counted || !is_affordable;
        if !self.part.is_mixed {
            let site = self.log.site(image, to.1);
            return self.log.add(image, tick, Event::Switch { activity: to.0, site });
        }
        if !was_mixed {
            self.log.add(image, tick, Event::Switch { activity: Activity::Mixed, site: 0 });
        }
        if to.0 == Activity::Task {
            self.log.count(image, tally, Measure::Tasks, 1);
        }
        if !self.log.is_recording() {
            self.part.since_tick = u64::MAX;
        }
        self.untimed_left = if was_brief { UNTIMED_RUN } else { 0 };
    }

    /// Adds the time since the last switch to the counts, if the records lack it.
    #[inline(always)]
    fn settle(&self, image: &Image, tally: &Tally, tick: u64) {
        if self.part.is_mixed
            && let Some(measure) = self.part.doing.0.measure()
        {
            self.log.count(image, tally, measure, tick.saturating_sub(self.part.since_tick));
        }
    }
}

impl Part {
    fn new(tally: &'static Tally, is_counted: bool, since_tick: u64) -> Self {
        Self { tally: Some(tally), is_counted, is_mixed: is_counted, since_tick, ..Self::default() }
    }
}
