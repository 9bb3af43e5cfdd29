//! One thread's OpenMP records and counters.
//!
//! In a pause, the events that describe the thread's present state are kept in memory. They are written if recording
//! resumes, so that a reader knows which team the thread is in.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;

use kymo_format::chunk::Kind;
use kymo_format::fact::Name;
use kymo_format::openmp::{COUNTS_THREAD, Event, Measure};
use rustix::io::Errno;
use zerocopy::FromZeros;

use crate::os::list::List;
use crate::os::map::Map;
use crate::os::memory;

use crate::recorder::budget::ThreadBudget;
use crate::recorder::counts::{self, Counts};
use crate::recorder::event_writer::EventWriter;
use crate::recorder::live_file::Loss;
use crate::recorder::state::{self, State};
use crate::recorder::stride::Stride;
use crate::recorder::{Image, names};
use crate::unwind::site;

/// One thread's counters for one region, each made when it is first needed.
#[derive(Default)]
pub struct RegionCounters {
    pub region: u32,
    /// The length of the last timed team that this thread started here.
    pub last_ticks: Cell<Option<u64>>,
    pub stride: Stride,
    by_measure: [Cell<Option<&'static AtomicU64>>; Measure::COUNT],
}

/// A position among the events that are kept during a pause.
#[derive(Clone, Copy, Default, FromZeros)]
pub struct PausePosition {
    /// If not, the record was written at once, and the other fields mean nothing.
    pub is_in_pause: bool,
    flushes: u32,
    length: usize,
}

#[derive(FromZeros)]
pub struct OpenMpLog {
    events: EventWriter,
    counts: Counts,

    /// The events that must be written if recording resumes now.
    paused_events: List<(u64, Event)>,
    flushes: u32,
    state: State,
    sites: Map<u32>,
    region_counters: Map<&'static RegionCounters>,
}

impl OpenMpLog {
    pub fn start(&mut self, image: &Image, thread: u32) {
        self.events.start(image, thread);
        self.counts.start(image, COUNTS_THREAD.wrapping_add(thread));
        self.paused_events.truncate(0);
        self.state = State::UNSEEN;
    }

    pub fn end(&mut self, image: &Image) {
        self.events.end(image);
        self.counts.end(image);
    }

    /// Before each event: notes a pause or a resume.
    #[inline(always)]
    pub fn refresh(&mut self, image: &Image) {
        if self.state != state::current() {
            self.state = state::current();
            self.sites.clear();
            self.write_paused_events(image);
        }
    }

    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.state.is_recording()
    }

    /// `None` without memory.
    #[inline(always)]
    pub fn budget(&self) -> Option<&'static ThreadBudget> {
        self.events.budget
    }

    /// What a record costs.
    pub fn event_ticks(&self) -> u64 {
        self.events.meter.event_ticks()
    }

    /// Writes a record or, in a pause, keeps the event.
    #[inline(always)]
    pub fn add(&mut self, image: &Image, tick: u64, event: Event) {
        if self.is_recording() { self.write(image, tick, event) } else { self.keep_for_resume(tick, event) }
    }

    fn keep_for_resume(&mut self, tick: u64, event: Event) {
        match (event, self.paused_events.last()) {
            (Event::Join { .. }, _) => self.paused_events.truncate(0),
            (Event::Switch { .. }, Some((_, Event::Switch { .. }))) => self.paused_events.pop(),
            _ => {}
        }
        self.paused_events.push((tick, event));
    }

    /// Where the next event will be kept, if this is a pause.
    pub fn position(&self) -> PausePosition {
        PausePosition { is_in_pause: !self.is_recording(), flushes: self.flushes, length: self.paused_events.len() }
    }

    /// A team that lay wholly in a pause leaves no record. Any other has its close written, even in a pause.
    pub fn close_team(&mut self, image: &Image, tick: u64, open: PausePosition) {
        if open.is_in_pause && open.flushes == self.flushes {
            self.paused_events.truncate(open.length);
        } else {
            self.write_paused_events(image);
            self.write(image, tick, Event::Close);
        }
    }

    fn write_paused_events(&mut self, image: &Image) {
        let mut index = 0;
        while let Some(&(tick, event)) = self.paused_events.get(index) {
            self.write(image, tick, event);
            index += 1;
        }
        self.paused_events.truncate(0);
        self.flushes = self.flushes.wrapping_add(1);
    }

    fn write(&mut self, image: &Image, tick: u64, event: Event) {
        self.events.write(image, Kind::OPENMP, tick, move |delta, writer| event.write(delta, writer));
    }

    /// The id of an address in the program's code, or 0.
    #[inline(always)]
    pub fn site(&mut self, image: &Image, address: u64) -> u32 {
        if address == 0 {
            return 0;
        }
        self.sites.get(address).copied().or_else(|| self.add_site(image, address)).unwrap_or(0)
    }

    #[cold]
    fn add_site(&mut self, image: &Image, address: u64) -> Option<u32> {
        let site = Name { kind: Name::OPENMP_SITE, frame: site::frame_of(image, address), ..Name::default() };
        self.sites.insert(address, names::intern(image, site)?.fact.id).copied()
    }

    #[inline]
    pub fn counters(&mut self, region: u32) -> Option<&'static RegionCounters> {
        let known = self.region_counters.get(region.into()).copied();
        known.or_else(|| {
            self.region_counters
                .insert(region.into(), memory::leak(RegionCounters { region, ..RegionCounters::default() })?)
                .copied()
        })
    }

    /// Does nothing in a pause.
    #[inline(always)]
    pub fn count(&self, image: &Image, counters: &RegionCounters, measure: Measure, amount: u64) {
        if self.is_recording()
            && amount > 0
            && let Some(place) = counters.by_measure.get(measure as usize)
            && let Some(counter) = place.get().or_else(|| self.add_counter(image, counters, measure))
        {
            counts::add(counter, amount);
        }
    }

    #[cold]
    fn add_counter(&self, image: &Image, counters: &RegionCounters, measure: Measure) -> Option<&'static AtomicU64> {
        let wanted =
            Name { kind: Name::OPENMP_FIRST_MEASURE + measure as u32, line: counters.region, ..Name::default() };
        let counter = names::intern(image, wanted).and_then(|name| self.counts.counter(image, name.fact.id));
        if counter.is_none() {
            image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
        }
        counters.by_measure.get(measure as usize)?.set(counter);
        counter
    }
}
