//! One thread's OpenMP records and counts, and how many records it can afford.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;

use kymo_format::chunk::Kind;
use kymo_format::fact::Name;
use kymo_format::openmp::{COUNTS_THREAD, Event, Measure, name};
use rustix::io::Errno;
use zerocopy::FromZeros;

use crate::os::list::List;
use crate::os::map::Map;
use crate::os::memory;

use crate::recorder::counts::{self, Counts};
use crate::recorder::event_writer::EventWriter;
use crate::recorder::live_file::Loss;
use crate::recorder::state::{self, State};
use crate::recorder::{Image, names};
use crate::unwind::site;

/// One thread's counters for one region, each made when it is first needed.
#[derive(Default)]
pub struct Tally {
    pub region: u32,
    /// Whether the last team that the thread opened here was soon over.
    pub was_short: Cell<bool>,
    counters: [Cell<Option<&'static AtomicU64>>; Measure::COUNT],
}

/// A place among the records that a pause holds back.
#[derive(Clone, Copy, Default, FromZeros)]
pub struct Held {
    /// If not, the record was written at once, and the other fields mean nothing.
    pub is_in_pause: bool,
    releases: u32,
    length: usize,
}

#[derive(FromZeros)]
pub struct Log {
    events: EventWriter,
    counts: Counts,

    /// What would have to be written if recording went on now.
    held: List<(u64, Event)>,
    releases: u32,
    state: State,
    sites: Map<u32>,
    tallies: Map<&'static Tally>,
}

impl Log {
    pub fn start(&mut self, image: &Image, thread: u32) {
        self.events.start(image, thread);
        self.counts.start(image, COUNTS_THREAD.wrapping_add(thread));
        self.held.truncate(0);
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
            self.release_held(image);
        }
    }

    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.state.is_recording()
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.events.budget.is_over_max_size
    }

    #[inline(always)]
    pub fn ticks_per_record(&self) -> u64 {
        self.events.budget.ticks_per_record
    }

    #[inline(always)]
    pub fn can_afford(&self, tick: u64) -> bool {
        self.events.budget.can_afford(tick)
    }

    /// Writes a record or, in a pause, holds it back.
    #[inline(always)]
    pub fn add(&mut self, image: &Image, tick: u64, event: Event) {
        if self.is_recording() { self.write(image, tick, event) } else { self.hold(tick, event) }
    }

    fn hold(&mut self, tick: u64, event: Event) {
        match (event, self.held.last()) {
            (Event::Join { .. } | Event::Follow { .. }, _) => self.held.truncate(0),
            (Event::Switch { .. }, Some((_, Event::Switch { .. }))) => self.held.pop(),
            _ => {}
        }
        self.held.push((tick, event));
    }

    /// Where the next record will be held, if it will.
    pub fn next_held(&self) -> Held {
        Held { is_in_pause: !self.is_recording(), releases: self.releases, length: self.held.len() }
    }

    /// A team that lay wholly in a pause leaves no trace. Any other has its close written, even in a pause.
    pub fn close_team(&mut self, image: &Image, tick: u64, open: Held) {
        if open.is_in_pause && open.releases == self.releases {
            self.held.truncate(open.length);
        } else {
            self.release_held(image);
            self.write(image, tick, Event::Close);
        }
    }

    fn release_held(&mut self, image: &Image) {
        let mut index = 0;
        while let Some(&(tick, event)) = self.held.get(index) {
            self.write(image, tick, event);
            index += 1;
        }
        self.held.truncate(0);
        self.releases = self.releases.wrapping_add(1);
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
        let site = Name { kind: name::SITE, frame: site::frame_of(image, address), ..Name::default() };
        self.sites.insert(address, names::intern(image, site)?.fact.id).copied()
    }

    pub fn tally(&mut self, region: u32) -> Option<&'static Tally> {
        let known = self.tallies.get(region.into()).copied();
        known.or_else(|| {
            self.tallies.insert(region.into(), memory::leak(Tally { region, ..Tally::default() })?).copied()
        })
    }

    /// Does nothing in a pause.
    #[inline(always)]
    pub fn count(&self, image: &Image, tally: &Tally, measure: Measure, amount: u64) {
        if self.is_recording()
            && let Some(place) = tally.counters.get(measure as usize)
            && let Some(counter) = place.get().or_else(|| self.add_counter(image, tally, measure))
        {
            counts::add(counter, amount);
        }
    }

    #[cold]
    fn add_counter(&self, image: &Image, tally: &Tally, measure: Measure) -> Option<&'static AtomicU64> {
        let wanted = Name { kind: name::FIRST_MEASURE + measure as u32, line: tally.region, ..Name::default() };
        let counter = names::intern(image, wanted).and_then(|name| self.counts.counter(image, name.fact.id));
        if counter.is_none() {
            image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
        }
        tally.counters.get(measure as usize)?.set(counter);
        counter
    }
}
