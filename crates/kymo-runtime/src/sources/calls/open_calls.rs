//! A thread's open calls, and what becomes of each event: recorded, counted or neither.

use core::sync::atomic::Ordering::Relaxed;

use kymo_format::calls::{self, Event};
use kymo_format::fact;
use kymo_format::live::Losses;
use rustix::io::Errno;

use super::budget::Budget;
use super::log::{Log, NoIds};
use crate::os::list::List;
use crate::os::stack::StackBounds;
use crate::recorder::counts::{self, Counts};
use crate::recorder::live_file::Loss;
use crate::recorder::names::Name;
use crate::recorder::stream::LossCause;
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{Image, state};

/// The real stack bounds functions. Nothing bounds regions that are never ended, so past this they are only counted.
const MAX_NAMED_DEPTH: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, zerocopy::FromZeros)]
#[repr(u8)]
pub enum Treatment {
    Ignore = 0,
    Count,
    Record,
}

impl Treatment {
    /// The most that a name gets. An excluded function has none.
    fn of(name: Option<&Name>) -> Self {
        name.map_or(Self::Ignore, |name| if name.is_throttled.load(Relaxed) { Self::Count } else { Self::Record })
    }
}

/// Where on the machine's stack an instrumented function is. Other calls take the place of the function below them.
#[derive(Clone, Copy)]
pub struct Place {
    pub frame: u64,
    /// Inlined functions share this and `frame` with the function that they are inlined into.
    pub return_address: u64,
    /// Where the entry hook was called from.
    pub hook_site: u64,
}

impl Place {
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
pub struct Open {
    /// The address of an instrumented function, else 0.
    pub function: u64,
    pub place: Place,
    pub name: Option<&'static Name>,
    pub is_recorded: bool,
}

impl Open {
    pub fn named(&self, kind: u32) -> Option<&'static Name> {
        self.name.filter(|name| name.fact.kind == kind)
    }
}

#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct OpenCalls {
    pub stack: List<Open>,
    /// The most that any event gets for now.
    pub treatment: Treatment,
    pub log: Log,
    own_stack: StackBounds,
    budget: Budget,
    pub counts: Counts,
}

fn recorded_ids(stack: &[Open]) -> impl Iterator<Item = u32> + Clone {
    stack.iter().filter(|open| open.is_recorded).filter_map(|open| Some(open.name?.fact.id))
}

impl OpenCalls {
    pub fn start(&mut self, image: &Image, thread: ThreadInfo) {
        self.stack.iter_mut().for_each(|open| open.is_recorded = false);
        self.treatment = Treatment::Ignore;
        self.own_stack = thread.stack;
        self.log.start(image, thread.number);
        self.budget.start(image);
        self.counts.start(image, thread.number);
    }

    pub fn end(&mut self, image: &Image) {
        self.log.close(image, |_| {});
        self.stack.truncate(0);
        self.counts.end(image);
    }

    /// Takes up a pause or a resume. The stack has not changed since that happened, or a hook would have seen it.
    pub fn follow_state(&mut self, image: &Image, state: state::State) {
        let was = core::mem::replace(&mut self.treatment, Treatment::Ignore);
        if state.is_recording() {
            self.treatment = if image.is_over_max_size() { Treatment::Count } else { Treatment::Record };
        }
        if was != Treatment::Ignore && self.treatment == Treatment::Ignore && recorded_ids(&self.stack).next().is_some()
        {
            self.write(image, &Event::Stack { depth: 0, listed: NoIds::default() });
            self.stack.iter_mut().for_each(|open| open.is_recorded = false);
        } else if was == Treatment::Ignore && self.treatment == Treatment::Record && !self.stack.is_empty() {
            self.make_room(image);
            self.stack.iter_mut().for_each(|open| open.is_recorded = Treatment::of(open.name) == Treatment::Record);
            // Dated as the previous record, which is inside the pause.
            self.log.write_stack(image, recorded_ids(&self.stack));
        }
    }

    /// Whether a function that is entered at `place` goes on top of the stack as it stands.
    #[inline(always)]
    pub fn can_push(&self, place: &Place) -> bool {
        !self.stack.is_full() && if let Some(top) = self.stack.newest() { top.place.encloses(place) } else { true }
    }

    pub fn treatment_of(&self, name: Option<&Name>) -> Treatment {
        self.treatment.min(Treatment::of(name))
    }

    fn make_room(&mut self, image: &Image) {
        if self.log.is_full() {
            self.log.close(image, |records| self.budget.review(image, records));
            if image.is_over_max_size() && self.treatment == Treatment::Record {
                self.treatment = Treatment::Count;
                state::invalidate_caches();
            }
            self.log.open(image, recorded_ids(&self.stack));
        }
    }

    fn write(&mut self, image: &Image, event: &Event<NoIds>) {
        self.make_room(image);
        self.log.write(image, event);
    }

    /// Records or counts an event of a name, and says whether it was recorded.
    pub fn note(&mut self, image: &Image, name: Option<&'static Name>, event: fn(u32) -> Event<NoIds>) -> bool {
        let (treatment, id) = (self.treatment_of(name), name.map_or(0, |name| name.fact.id));
        match treatment {
            Treatment::Ignore => {}
            Treatment::Count => self.count(image, id),
            Treatment::Record => self.write(image, &event(id)),
        }
        treatment == Treatment::Record
    }

    /// Records an event that has no name to be counted under.
    pub fn note_unnamed(&mut self, image: &Image, event: &Event<NoIds>) {
        match self.treatment {
            Treatment::Ignore => {}
            Treatment::Count => image.live.count_loss(Loss::Events, 1, LossCause(Losses::OVER_MAX_SIZE)),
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

    pub fn enter(&mut self, image: &Image, function: u64, place: Place, name: Option<&'static Name>) {
        let open = Open { function, place, name, is_recorded: false };
        let limit = if function == 0 { MAX_NAMED_DEPTH } else { calls::MAX_DEPTH };
        if self.stack.len() < limit && self.stack.push(open).is_some() {
            let is_recorded = self.note(image, name, |id| Event::Enter { id });
            self.stack.last_mut().into_iter().for_each(|open| open.is_recorded = is_recorded);
        } else if let Some(name) = name {
            self.count(image, name.fact.id);
        }
    }

    pub fn enter_function(&mut self, image: &Image, function: u64, place: Place, name: Option<&'static Name>) {
        self.close_missed(image, place.frame, |outer| outer.encloses(&place));
        self.enter(image, function.max(1), place, name);
    }

    /// Enters a region or a Flang function. `None` is a name that there was no room for.
    pub fn enter_named(&mut self, image: &Image, name: Option<&'static Name>) {
        match name {
            Some(_) => self.enter(image, 0, self.stack.last().map_or(Place::BOTTOM, |open| open.place), name),
            None => image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into()),
        }
    }

    pub fn close(&mut self, image: &Image, index: usize) {
        if let Some([Open { is_recorded: true, .. }, newer @ ..]) = self.stack.get(index..) {
            self.write(image, &Event::Close { newer: recorded_ids(newer).count() });
        }
        self.stack.remove(index);
    }

    /// Closes the functions above `index`, whose exit hooks never ran.
    pub fn close_missed_above(&mut self, image: &Image, index: Option<usize>) {
        let place = index.and_then(|index| self.stack.get(index)).map_or(Place::BOTTOM, |open| open.place);
        for index in (index.map_or(0, |index| index + 1)..self.stack.len()).rev() {
            match self.stack.get_mut(index) {
                Some(region @ Open { function: 0, .. }) => region.place = place,
                _ => {
                    self.close(image, index);
                    counts::add_repair(image, fact::Name::MISSED_EXIT, &[]);
                }
            }
        }
    }

    /// Closes the functions that cannot be running now that the thread is at `frame`.
    pub fn close_missed(&mut self, image: &Image, frame: u64, is_running: impl Fn(&Place) -> bool) {
        // Addresses on a signal or coroutine stack say nothing about those on another.
        let survives = |open: &Open| match (self.is_own_stack(open.place.frame), self.is_own_stack(frame)) {
            (true, true) => is_running(&open.place),
            (_, is_back_on_own_stack) => !is_back_on_own_stack,
        };
        self.close_missed_above(image, self.stack.iter().rposition(|open| open.function != 0 && survives(open)));
    }

    pub fn is_own_stack(&self, address: u64) -> bool {
        self.own_stack.range().is_empty() || self.own_stack.contains(address)
    }
}
