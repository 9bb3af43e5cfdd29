//! A thread's open regions, and whether each event is recorded, summed, counted or ignored.

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::calls::{self, Event};
use kymo_format::fact;
use kymo_format::live::Losses;
use rustix::io::Errno;

use super::budget::RegionBudget;
use super::log::RegionLog;
use super::sums::CallSums;
use crate::os::list::List;
use crate::os::stack::StackBounds;
use crate::recorder::counts::{self, Counts};
use crate::recorder::live_file::Loss;
use crate::recorder::names::Name;
use crate::recorder::room::Use;
use crate::recorder::stream::LossCause;
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{Image, state};

/// For an event that lists no open regions.
pub type NoIds = core::iter::Empty<u32>;

/// The machine's stack limits how deep functions go, but nothing limits regions that are never ended. Past this depth
/// they are only counted.
const MAX_NAMED_DEPTH: usize = 1 << 16;
/// A summed call is recursive if its name is among this many of the newest open regions.
const LONGEST_CYCLE: usize = 1024;

/// What is done with an event. The order matters: an event gets the lesser of its name's treatment and its thread's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, zerocopy::FromZeros)]
#[repr(u8)]
pub enum Treatment {
    Ignore = 0,
    Count,
    Sum,
    Record,
}

impl Treatment {
    /// An excluded function has no name.
    fn of(name: Option<&Name>) -> Self {
        match name {
            None => Self::Ignore,
            Some(name) if name.is_throttled.load(Relaxed) => Self::Count,
            Some(name) if name.is_summed.load(Relaxed) => Self::Sum,
            Some(_) => Self::Record,
        }
    }
}

/// Where on the machine's stack an instrumented function is. Comparing these finds the functions that an exception or a
/// jump has left without their exit hooks. Other regions copy the position of the function around them.
#[derive(Clone, Copy)]
pub struct StackPosition {
    pub frame: u64,
    /// Inlined functions share this and `frame` with the function that they are inlined into.
    pub return_address: u64,
    /// Where the entry hook was called from.
    pub hook_site: u64,
}

impl StackPosition {
    const BOTTOM: Self = Self { frame: u64::MAX, return_address: 0, hook_site: 0 };

    /// Whether a function here can still be running when one is entered at `inner`, on the same stack.
    #[inline(always)]
    pub fn encloses(&self, inner: &Self) -> bool {
        inner.frame < self.frame
            || inner.frame == self.frame
                && inner.return_address == self.return_address
                && inner.hook_site != self.hook_site
    }
}

#[derive(Clone, Copy)]
pub struct OpenRegion {
    /// The address of an instrumented function, else 0.
    pub function: u64,
    pub position: StackPosition,
    pub name: Option<&'static Name>,
    pub treatment: Treatment,
}

impl OpenRegion {
    pub fn is_recorded(&self) -> bool {
        self.treatment == Treatment::Record
    }

    /// Whether its end needs the clock.
    #[inline(always)]
    pub fn is_timed(&self) -> bool {
        self.treatment >= Treatment::Sum
    }

    pub fn named(&self, kind: u32) -> Option<&'static Name> {
        self.name.filter(|name| name.fact.kind == kind)
    }
}

#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct RegionStack {
    pub open: List<OpenRegion>,
    /// The thread's treatment: `Ignore` in a pause, and `Count` once no room is left.
    pub treatment: Treatment,
    pub log: RegionLog,
    own_stack: StackBounds,
    budget: RegionBudget,
    sums: CallSums,
    pub counts: Counts,
}

fn recorded_ids(stack: &[OpenRegion]) -> impl Iterator<Item = u32> + Clone {
    stack.iter().filter(|open| open.is_recorded()).filter_map(|open| Some(open.name?.fact.id))
}

impl RegionStack {
    pub fn start(&mut self, image: &Image, thread: ThreadInfo) {
        self.open.iter_mut().for_each(|open| open.treatment = Treatment::Ignore);
        self.sums.forget_counters();
        self.treatment = Treatment::Ignore;
        self.own_stack = thread.stack;
        self.log.start(image, thread.number);
        self.budget.start(image, thread.number);
        self.counts.start(image, thread.number);
    }

    pub fn end(&mut self, image: &Image) {
        self.log.close(image, |records| image.spend(Use::Events, records.len() as u64));
        while self.sums.exit(image, 0).is_some() {}
        self.open.truncate(0);
        self.counts.end(image);
    }

    /// Applies a pause or a resume that happened since the last event. The stack is still as it was at that moment.
    pub fn apply_state(&mut self, image: &Image, state: state::State) {
        let was = core::mem::replace(&mut self.treatment, Treatment::Ignore);
        if state.is_recording() {
            self.treatment = if image.room.bytes_left() == 0 { Treatment::Count } else { Treatment::Record };
        }
        if was != Treatment::Ignore && self.treatment == Treatment::Ignore {
            if recorded_ids(&self.open).next().is_some() {
                self.write(image, &Event::Stack { depth: 0, listed: NoIds::default() });
            }
            self.open.iter_mut().for_each(|open| open.treatment = Treatment::Ignore);
            self.sums.forget_open();
            self.log.allow_packing(image, true);
        } else if was == Treatment::Ignore && self.treatment == Treatment::Record && !self.open.is_empty() {
            self.ensure_chunk(image);
            for open in self.open.iter_mut().filter(|open| Treatment::of(open.name) >= Treatment::Sum) {
                open.treatment = Treatment::Record;
            }
            // It gets the time of the previous record, which lies inside the pause.
            self.log.write_stack(image, recorded_ids(&self.open));
        }
    }

    /// Whether a function that is entered at `position` goes on top of the stack as it stands.
    #[inline(always)]
    pub fn can_push(&self, position: &StackPosition) -> bool {
        !self.open.is_full()
            && if let Some(top) = self.open.last_fast() { top.position.encloses(position) } else { true }
    }

    pub fn treatment_of(&self, name: Option<&Name>) -> Treatment {
        self.treatment.min(Treatment::of(name))
    }

    fn ensure_chunk(&mut self, image: &Image) {
        if self.log.is_full() {
            let (started, thread_budget) = (image.now(), self.budget.thread);
            self.log.close(image, |records| {
                thread_budget.inspect(|budget| budget.charge_storing(image, started));
                self.budget.review(image, records);
            });
            if image.room.bytes_left() == 0 && self.treatment == Treatment::Record {
                self.treatment = Treatment::Count;
                state::invalidate_caches();
            }
            self.log.open(image, recorded_ids(&self.open));
        }
    }

    fn write(&mut self, image: &Image, event: &Event<NoIds>) {
        self.ensure_chunk(image);
        self.log.write(image, event);
    }

    /// For an event that has no length.
    pub fn record_or_count(&mut self, image: &Image, name: &'static Name, event: fn(u32) -> Event<NoIds>) {
        match self.treatment_of(Some(name)) {
            Treatment::Record if !self.sums.has_open() => self.write(image, &event(name.fact.id)),
            _ => self.count(image, name.fact.id),
        }
    }

    /// For the newest open region. Returns how it was treated.
    fn note_entry(&mut self, image: &Image, name: &'static Name) -> Treatment {
        let id = name.fact.id;
        match self.treatment_of(Some(name)) {
            // Inside a summed call a record would take its time from the wrong caller.
            Treatment::Record if !self.sums.has_open() => {
                self.write(image, &Event::Enter { id });
                return Treatment::Record;
            }
            Treatment::Record | Treatment::Sum => {
                let timed = self.open.iter().rev().take(LONGEST_CYCLE).filter(|open| open.is_timed());
                let mut callers = timed.filter_map(|open| Some(open.name?.fact.id));
                let caller = callers.clone().next().unwrap_or(0);
                if self.sums.enter(image, &self.counts, id, caller, !callers.any(|it| it == id)).is_some() {
                    self.log.allow_packing(image, false);
                    return Treatment::Sum;
                }
            }
            Treatment::Count | Treatment::Ignore => {}
        }
        self.count(image, id);
        Treatment::Count
    }

    /// Records an event that has no name to be counted under.
    pub fn record_unnamed(&mut self, image: &Image, event: &Event<NoIds>) {
        match self.treatment {
            Treatment::Ignore => {}
            Treatment::Count | Treatment::Sum => {
                image.live.count_loss(Loss::Events, 1, LossCause(Losses::OVER_MAX_SIZE))
            }
            Treatment::Record => self.write(image, event),
        }
    }

    pub fn count(&mut self, image: &Image, id: u32) {
        if self.treatment == Treatment::Ignore {
            return;
        }
        match self.counts.counter(image, id) {
            Some(counter) => counts::add(counter, 1),
            None => image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into()),
        }
    }

    pub fn enter(&mut self, image: &Image, function: u64, position: StackPosition, name: Option<&'static Name>) {
        let open = OpenRegion { function, position, name, treatment: Treatment::Ignore };
        let limit = if function == 0 { MAX_NAMED_DEPTH } else { calls::MAX_DEPTH };
        if self.open.len() < limit && self.open.push(open).is_some() {
            let treatment = name.map_or(Treatment::Ignore, |name| self.note_entry(image, name));
            if let Some(entered) = self.open.last_mut() {
                entered.treatment = treatment;
            }
        } else if let Some(name) = name {
            self.count(image, name.fact.id);
        }
    }

    pub fn enter_function(
        &mut self,
        image: &Image,
        function: u64,
        position: StackPosition,
        name: Option<&'static Name>,
    ) {
        self.close_missed(image, position.frame, |outer| outer.encloses(&position));
        self.enter(image, function.max(1), position, name);
    }

    /// Enters a region that is not an instrumented function. `None` is a name that there was no room for.
    pub fn enter_named(&mut self, image: &Image, name: Option<&'static Name>) {
        match name {
            Some(_) => self.enter(image, 0, self.open.last().map_or(StackPosition::BOTTOM, |open| open.position), name),
            None => image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into()),
        }
    }

    pub fn close(&mut self, image: &Image, index: usize) {
        match self.open.get(index..) {
            Some([OpenRegion { treatment: Treatment::Record, .. }, newer @ ..]) => {
                self.write(image, &Event::Close { newer: recorded_ids(newer).count() });
            }
            Some([OpenRegion { treatment: Treatment::Sum, name: Some(name), .. }, newer @ ..]) => {
                let newer = newer.iter().filter(|open| open.treatment == Treatment::Sum).count();
                if let Some(mean_ticks) = self.sums.exit(image, newer) {
                    self.budget.charge_summed(image, name, mean_ticks);
                }
                self.log.allow_packing(image, !self.sums.has_open());
            }
            _ => {}
        }
        self.open.remove(index);
    }

    /// Closes the functions above `index`, whose exit hooks never ran.
    pub fn close_missed_above(&mut self, image: &Image, index: Option<usize>) {
        let position = index.and_then(|index| self.open.get(index)).map_or(StackPosition::BOTTOM, |open| open.position);
        for index in (index.map_or(0, |index| index + 1)..self.open.len()).rev() {
            match self.open.get_mut(index) {
                Some(region @ OpenRegion { function: 0, .. }) => region.position = position,
                _ => {
                    self.close(image, index);
                    counts::add_repair(image, fact::Name::MISSED_EXIT, &[]);
                }
            }
        }
    }

    /// Closes the functions that cannot be running now that the thread is at `frame`.
    pub fn close_missed(&mut self, image: &Image, frame: u64, is_running: impl Fn(&StackPosition) -> bool) {
        // Addresses on a signal or coroutine stack say nothing about those on another.
        let survives = |open: &OpenRegion| match (self.is_own_stack(open.position.frame), self.is_own_stack(frame)) {
            (true, true) => is_running(&open.position),
            (_, is_back_on_own_stack) => !is_back_on_own_stack,
        };
        self.close_missed_above(image, self.open.iter().rposition(|open| open.function != 0 && survives(open)));
    }

    pub fn is_own_stack(&self, address: u64) -> bool {
        self.own_stack.range().is_empty() || self.own_stack.contains(address)
    }
}
