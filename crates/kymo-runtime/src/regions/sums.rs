//! Adds up the calls that there is time to measure and no room to record, by name and caller.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::calls::{SUMS, Sum};
use kymo_format::fact;
use kymo_format::stack::Frame;

use crate::os::list::List;
use crate::os::map::Map;
use crate::recorder::counts::{self, Counts};
use crate::recorder::{Image, names};

type Counters = [&'static AtomicU64; SUMS];

pub struct SummedCall {
    pub id: u32,
    /// 0 for none.
    pub caller: u32,
    /// 1, or 0 for a call that goes on after its fiber was suspended.
    pub calls: u64,
    pub is_outermost: bool,
}

#[derive(Clone, Copy)]
struct OpenCall {
    counters: Counters,
    since_tick: u64,
    is_outermost: bool,
}

#[derive(zerocopy::FromZeros)]
pub struct CallSums {
    open: List<OpenCall>,
    by_name_and_caller: Map<Counters>,
}

impl CallSums {
    pub fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// The open calls stay counted, and get no time.
    pub fn forget_open(&mut self) {
        self.open.truncate(0);
    }

    /// For a new thread, or a forked child.
    pub fn forget_counters(&mut self) {
        self.forget_open();
        self.by_name_and_caller.clear();
    }

    /// `None` without memory.
    pub fn enter(&mut self, image: &Image, counts: &Counts, call: SummedCall) -> Option<()> {
        let SummedCall { id, caller, is_outermost, .. } = call;
        let key = u64::from(id) << 32 | u64::from(caller);
        let counters = self.by_name_and_caller.get(key).copied().or_else(|| {
            let frame = Frame::new(0, caller.into());
            let name = fact::Name { kind: fact::Name::SUMMED_CALLS, line: id, frame, ..fact::Name::default() };
            let first_id = names::intern(image, name)?.fact.id;
            let counter = |sum: Sum| counts.counter(image, first_id + sum as u32);
            let counters = [counter(Sum::Calls)?, counter(Sum::Ticks)?, counter(Sum::OutermostTicks)?];
            self.by_name_and_caller.insert(key, counters).copied()
        })?;
        self.open.push(OpenCall { counters, since_tick: image.now(), is_outermost })?;
        let [calls, ..] = counters;
        counts::add(calls, call.calls);
        Some(())
    }

    /// Ends the call that has `newer` open ones above it. Returns the mean time of its like.
    pub fn exit(&mut self, image: &Image, newer: usize) -> Option<u64> {
        let index = self.open.len().checked_sub(newer + 1)?;
        let OpenCall { counters: [calls, ticks, outermost_ticks], since_tick, is_outermost } = *self.open.get(index)?;
        let elapsed = image.now().saturating_sub(since_tick);
        self.open.remove(index);
        counts::add(ticks, elapsed);
        counts::add(outermost_ticks, if is_outermost { elapsed } else { 0 });
        Some(ticks.load(Relaxed) / calls.load(Relaxed).max(1))
    }
}
