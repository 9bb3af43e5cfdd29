//! Totals of the calls that are not recorded. Calls and bytes are exact.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kymo_format::mpi::{Counter, Event, Target, Traffic, size_class};
use rustix::io::Errno;

use crate::os::map::Map;
use crate::os::memory;
use crate::recorder::counts::{self, Counts};
use crate::recorder::live_file::Loss;
use crate::recorder::stride::Stride;
use crate::recorder::{Image, names};

/// A counter in the live file, which is made when it is first needed.
type Lazy = Cell<Option<&'static AtomicU64>>;

/// One thread's state for one site. Its methods take the thread's [`CallCounts`], in which they make its counters.
#[derive(Default)]
pub struct Site {
    /// 0 where no more names can be defined.
    pub id: u32,
    pub stride: Stride,
    calls: Lazy,
    pub failed_polls: Lazy,
    ticks: Lazy,
    failed_poll_ticks: Lazy,
    /// What its last call counted bytes and messages under, by their keys. The next one usually does the same.
    last_bytes: Cell<Option<(u32, &'static AtomicU64)>>,
    last_messages: Cell<Option<(u64, [&'static AtomicU64; 2])>>,
    /// Whether its last timed call was a failed poll, as the skipped ones are then taken to be.
    pub is_polling: Cell<bool>,
    /// Whether its calls leave an event to be written if they are recorded after all.
    pub has_deferred: Cell<bool>,
    /// Whether it is among those that the end of a stretch must look at.
    pub is_listed: Cell<bool>,
    /// The calls that an [`Event::Counted`] has told of, and the ticks that none has.
    placed_calls: Cell<u64>,
    pub unplaced_ticks: Cell<u64>,
    /// How many more of its calls are recorded for being its first.
    pub first_calls_left: Cell<u8>,
}

#[derive(zerocopy::FromZeros)]
pub struct CallCounts {
    counts: Counts,
    /// By id, plus one.
    sites: Map<&'static Site>,
    bytes: Map<&'static AtomicU64>,
    /// The number of messages and their bytes, by a key of their kind, target and size.
    messages: Map<[&'static AtomicU64; 2]>,
}

impl CallCounts {
    pub fn start(&mut self, image: &Image, thread: u32) {
        self.counts.start(image, thread);
        for (_, site) in self.sites.entries() {
            site.placed_calls.set(site.calls.get().map_or(0, |calls| calls.load(Relaxed)));
        }
    }

    pub fn end(&mut self, image: &Image) {
        self.counts.end(image);
    }

    /// `None` without memory. `first_calls` is for a site that is new.
    pub fn site(&mut self, id: u32, first_calls: u8) -> Option<&'static Site> {
        self.sites.get(u64::from(id) + 1).copied().or_else(|| {
            let site = memory::leak(Site { id, first_calls_left: Cell::new(first_calls), ..Site::default() })?;
            self.sites.insert(u64::from(id) + 1, site).copied()
        })
    }

    #[inline(always)]
    fn add(&self, image: &Image, place: &Lazy, counter: impl FnOnce() -> Counter, amount: u64) {
        match place.get() {
            Some(counter) => counts::add(counter, amount),
            None => self.add_first(image, place, counter, amount),
        }
    }

    #[cold]
    #[inline(never)]
    fn add_first(&self, image: &Image, place: &Lazy, counter: impl FnOnce() -> Counter, amount: u64) {
        place.set(self.define(image, counter()));
        if let Some(counter) = place.get() {
            counts::add(counter, amount);
        }
    }

    fn define(&self, image: &Image, counter: Counter) -> Option<&'static AtomicU64> {
        let id = match counter {
            Counter::Calls { site } => Some(site),
            _ => counter.name().and_then(|name| names::intern(image, name)).map(|name| name.fact.id),
        };
        let defined = id.and_then(|id| self.counts.counter(image, id));
        if defined.is_none() {
            image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
        }
        defined
    }

    #[inline(never)]
    fn look_up_bytes(&mut self, image: &Image, site: u32) -> Option<&'static AtomicU64> {
        let known = self.bytes.get(site.into()).copied();
        known.or_else(|| self.bytes.insert(site.into(), self.define(image, Counter::Bytes { site })?).copied())
    }

    #[inline(never)]
    fn look_up_messages(
        &mut self,
        image: &Image,
        key: u64,
        traffic: Traffic,
        to: Target,
    ) -> Option<[&'static AtomicU64; 2]> {
        self.messages.get(key).copied().or_else(|| {
            let size_class = (key >> 32) as u8;
            let count = self.define(image, Counter::Messages { traffic, to, size_class })?;
            let bytes = self.define(image, Counter::MessageBytes { traffic, to, size_class })?;
            self.messages.insert(key, [count, bytes]).copied()
        })
    }
}

impl Site {
    #[inline(always)]
    pub fn count_call(&self, image: &Image, all: &CallCounts) {
        all.add(image, &self.calls, || Counter::Calls { site: self.id }, 1);
    }

    #[inline(always)]
    pub fn count_failed_poll(&self, image: &Image, all: &CallCounts) {
        all.add(image, &self.failed_polls, || Counter::FailedPolls { site: self.id }, 1);
    }

    pub fn count_ticks(&self, image: &Image, all: &CallCounts, ticks: u64) {
        all.add(image, &self.ticks, || Counter::Ticks { site: self.id }, ticks);
        self.unplaced_ticks.set(self.unplaced_ticks.get().saturating_add(ticks));
    }

    pub fn count_failed_poll_ticks(&self, image: &Image, all: &CallCounts, ticks: u64) {
        all.add(image, &self.failed_poll_ticks, || Counter::FailedPollTicks { site: self.id }, ticks);
    }

    /// Tells of what has been counted since the last time.
    pub fn place(&self) -> Event {
        let all_calls = self.calls.get().map_or(0, |calls| calls.load(Relaxed));
        let calls = all_calls.saturating_sub(self.placed_calls.replace(all_calls));
        Event::Counted { site: self.id, calls, ticks: self.unplaced_ticks.take() }
    }

    /// `copies` is the number of ranks that a collective's target stands for.
    #[inline(always)]
    pub fn count_event(&self, image: &Image, all: &mut CallCounts, event: &Event, copies: u64) -> Option<()> {
        let (site, bytes, messages) = match *event {
            Event::Sent { message, .. } => {
                (self.id, message.bytes, Some((Traffic::PointToPoint, Target::Rank(message.envelope.peer))))
            }
            Event::Received { message, posted } => {
                (posted.map(|posted| posted.site).filter(|&site| site != 0).unwrap_or(self.id), message.bytes, None)
            }
            Event::Contributed { to, bytes } => (self.id, bytes, Some((Traffic::Collective, to))),
            Event::OneSided { target, bytes, is_get } => {
                (self.id, bytes, Some((if is_get { Traffic::Get } else { Traffic::Put }, Target::Rank(target))))
            }
            Event::Collected { bytes } | Event::File { bytes, .. } => (self.id, bytes, None),
            _ => return None,
        };
        let counter = match self.last_bytes.get() {
            Some((last, counter)) if last == site => counter,
            _ => all.look_up_bytes(image, site).inspect(|&counter| self.last_bytes.set(Some((site, counter))))?,
        };
        counts::add(counter, bytes.saturating_mul(copies));

        let (traffic, to) = messages?;
        let (which, number) = match to {
            Target::Rank(rank) => (1, rank),
            Target::Others(group) => (2, group),
            Target::Higher(group) => (3, group),
        };
        let key = (traffic as u64) << 48 | which << 40 | u64::from(size_class(bytes)) << 32 | u64::from(number);
        let [count, all_bytes] = match self.last_messages.get() {
            Some((last, counters)) if last == key => counters,
            _ => {
                all.look_up_messages(image, key, traffic, to).inspect(|&it| self.last_messages.set(Some((key, it))))?
            }
        };
        counts::add(count, 1);
        counts::add(all_bytes, bytes);
        Some(())
    }
}
