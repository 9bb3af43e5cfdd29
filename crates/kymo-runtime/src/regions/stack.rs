//! A thread's open regions, and whether each event is recorded, summed, counted or ignored.

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::calls::{self, Event};
use kymo_format::fact;
use kymo_format::live::Losses;
use rustix::io::Errno;

use super::budget::RegionBudget;
use super::log::RegionLog;
use super::open_region::{NEAR_BYTES, OpenRegion, StackPosition, Treatment};
use super::sums::{CallSums, SummedCall};
use crate::arch;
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

#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct RegionStack {
    pub open: List<OpenRegion>,
    /// The thread's treatment: `Ignore` in a pause, and `Count` once no room is left.
    pub treatment: Treatment,
    /// The lowest address that is known to be on the stack that the thread runs on.
    pub(super) lowest_address: u64,
    pub log: RegionLog,
    pub(super) own_stack: StackBounds,
    /// While the thread runs a fiber: the index of that fiber's first region, which follows its
    /// [`OpenRegion::start_of_fiber`]. Else 0.
    pub(super) fiber_start: usize,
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
        self.forget_lowest_address();
        self.log.start(image, thread.number);
        self.budget.start(image, thread.number);
        self.counts.start(image, thread.number);
    }

    pub fn end(&mut self, image: &Image) {
        self.log.close(image, |records| image.spend(Use::Events, records.len() as u64));
        while self.sums.exit(image, 0).is_some() {}
        self.open.truncate(0);
        self.fiber_start = 0;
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
            for (index, open) in self.open.iter_mut().enumerate() {
                if Treatment::of(open.name) >= Treatment::Sum && (index >= self.fiber_start || !open.is_call()) {
                    open.treatment = Treatment::Record;
                }
            }
            // It gets the time of the previous record, which lies inside the pause.
            self.log.write_stack(image, recorded_ids(&self.open));
        }
    }

    /// Whether a function that is entered at `position` goes on top of the stack as it stands.
    #[inline(always)]
    pub fn is_callee(&self, position: &StackPosition) -> bool {
        let Some(OpenRegion { position: top, .. }) = self.open.last_fast() else {
            return self.is_own_stack(position.frame);
        };
        top.stack_pointer.wrapping_sub(position.frame) <= NEAR_BYTES
            || top.has_inlined(position)
            || (self.lowest_address..top.stack_pointer).contains(&position.frame)
    }

    /// Whether an exit hook at `stack_pointer` is that of the newest open region. Several fibers may be in one function.
    #[inline(always)]
    pub fn is_exit_of_top(&self, function: u64, stack_pointer: u64) -> bool {
        self.open.last_fast().is_some_and(|OpenRegion { function: top_function, position: top, .. }| {
            *top_function == function
                && (top.is_near_stack_pointer(stack_pointer)
                    || (self.lowest_address.min(top.stack_pointer)..=top.frame).contains(&stack_pointer))
        })
    }

    /// The open regions with their indices, newest first, but for the calls that wait beneath a fiber.
    pub fn running(&self) -> impl Iterator<Item = (usize, &OpenRegion)> {
        self.open.iter().enumerate().rev().filter(|(index, open)| *index >= self.fiber_start || !open.is_call())
    }

    pub(super) fn forget_lowest_address(&mut self) {
        self.lowest_address = if self.fiber_start == 0 { self.own_stack.range().start } else { u64::MAX };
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
                if self.begin_sum(image, self.open.len(), id, 1).is_some() {
                    return Treatment::Sum;
                }
            }
            Treatment::Count | Treatment::Ignore => {}
        }
        self.count(image, id);
        Treatment::Count
    }

    /// For the region above the oldest `callers`. `None` without memory.
    fn begin_sum(&mut self, image: &Image, callers: usize, id: u32, calls: u64) -> Option<()> {
        let timed = self.open.get(..callers)?.iter().rev().take(LONGEST_CYCLE).filter(|open| open.is_timed());
        let mut callers = timed.filter_map(|open| Some(open.name?.fact.id));
        let caller = callers.clone().next().unwrap_or(0);
        self.sums.enter(
            image,
            &self.counts,
            SummedCall { id, caller, calls, is_outermost: !callers.any(|it| it == id) },
        )?;
        self.log.allow_packing(image, false);
        Some(())
    }

    /// Stops the time of the regions from `first` on that `is_chosen` accepts. They stay open.
    pub(super) fn suspend_from(&mut self, image: &Image, first: usize, is_chosen: fn(&OpenRegion) -> bool) {
        let (mut newer_recorded, mut newer_summed) = (0, 0);
        for index in (first..self.open.len()).rev() {
            let Some(&open) = self.open.get(index).filter(|open| open.is_timed()) else { continue };
            if is_chosen(&open) {
                self.stop_time(image, open, if open.is_recorded() { newer_recorded } else { newer_summed });
                self.set_treatment(index, Treatment::Ignore);
            } else {
                *if open.is_recorded() { &mut newer_recorded } else { &mut newer_summed } += 1;
            }
        }
    }

    /// Lets the time of the regions from `first` on run again. All of them must be suspended.
    pub(super) fn resume_from(&mut self, image: &Image, first: usize) {
        if self.treatment == Treatment::Ignore {
            return;
        }
        for index in first..self.open.len() {
            let timed = self.open.get(index).filter(|open| open.treatment != Treatment::Count);
            let Some(name) = timed.and_then(|open| open.name) else { continue };
            // A call that was timed so far stays so, even if its name has been throttled since. Otherwise its total
            // would be cut short, with nothing to show that.
            if self.treatment == Treatment::Record && !name.is_summed.load(Relaxed) && !self.sums.has_open() {
                self.write(image, &Event::Resume { id: name.fact.id });
                self.set_treatment(index, Treatment::Record);
            } else if self.begin_sum(image, index, name.fact.id, 0).is_some() {
                self.set_treatment(index, Treatment::Sum);
            }
        }
    }

    fn set_treatment(&mut self, index: usize, treatment: Treatment) {
        if let Some(open) = self.open.get_mut(index) {
            open.treatment = treatment;
        }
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

    /// Enters a region that is not an instrumented function. `None` is a name that there was no room for.
    pub fn enter_named(&mut self, image: &Image, name: Option<&'static Name>) {
        if name.is_none() {
            return image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
        }
        let mut position = self.position_of(self.open.len().checked_sub(1));
        if position.is_bottom() && self.fiber_start > 0 {
            // The fiber is found again by it.
            position.stack_pointer = arch::stack_pointer();
        }
        self.enter(image, 0, position, name);
    }

    /// `None` is beneath all regions.
    fn position_of(&self, index: Option<usize>) -> StackPosition {
        let top_of_stack = if self.own_stack.range().is_empty() { u64::MAX } else { self.own_stack.range().end };
        index.and_then(|index| self.open.get(index)).map_or(StackPosition::bottom(top_of_stack), |open| open.position)
    }

    pub fn close(&mut self, image: &Image, index: usize) {
        if let Some([open, newer @ ..]) = self.open.get(index..) {
            self.stop_time(image, *open, newer.iter().filter(|it| it.treatment == open.treatment).count());
            self.open.remove(index);
            self.fiber_start -= usize::from(index < self.fiber_start);
        }
    }

    /// `newer` open regions have the same treatment.
    fn stop_time(&mut self, image: &Image, open: OpenRegion, newer: usize) {
        match open {
            OpenRegion { treatment: Treatment::Record, .. } => self.write(image, &Event::Close { newer }),
            OpenRegion { treatment: Treatment::Sum, name: Some(name), .. } => {
                if let Some(mean_ticks) = self.sums.exit(image, newer) {
                    self.budget.charge_summed(image, name, mean_ticks);
                }
                self.log.allow_packing(image, !self.sums.has_open());
            }
            _ => {}
        }
    }

    /// Closes the functions of the current stack above `index`, whose exit hooks never ran.
    pub fn close_missed_above(&mut self, image: &Image, index: Option<usize>) {
        let index = index.max(self.fiber_start.checked_sub(1));
        let position = self.position_of(index);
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

    /// Closes the functions that cannot be running now that the thread is at `frame`, on the current stack.
    pub fn close_missed(&mut self, image: &Image, frame: u64, is_running: impl Fn(&StackPosition) -> bool) {
        // Addresses on a signal stack say nothing about those on the stack beneath it.
        let survives = |open: &OpenRegion| match (self.is_own_stack(open.position.frame), self.is_own_stack(frame)) {
            (true, false) => true,
            (false, true) => false,
            _ => is_running(&open.position),
        };
        let near = self.open.iter().rposition(|open| open.function != 0 && open.position.is_near(frame));
        let candidates = near.and_then(|near| self.open.get(..=near)).unwrap_or(&self.open);
        self.close_missed_above(image, candidates.iter().rposition(|open| open.function != 0 && survives(open)));
    }

    #[inline(always)]
    pub fn is_own_stack(&self, address: u64) -> bool {
        self.own_stack.contains(address) || self.own_stack.range().is_empty()
    }
}
