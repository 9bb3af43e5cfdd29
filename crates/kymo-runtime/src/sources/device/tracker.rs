//! Keeps one thread's books: the operations that are open, and the sites that they pass on to those within.

use kymo_format::device::{Device, Event, Kind, Measure, Measures, Moment, Operation, gap};

use super::ledger::{self, Allocation, Crossing};
use super::log::{Fate, Log, add_gap};
use super::sites::{SiteFinder, SiteHint};
use crate::os::list::List;
use crate::recorder::thread_state::{Exclusive, ThreadState};
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{self, Image};

/// Only a runtime that loses the ends of data regions gets this deep.
const MOST_DATA_REGIONS: usize = 1024;

per_thread!(pub DEVICE_TRACKER: Exclusive<Tracker>);

/// Who told of an operation, which pairs an end with its start. No two that are open have the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Witness {
    /// OpenACC's number for the event that starts it.
    Event(u8),
    Plugin,
    WaitDirective,
    /// A synchronous construct waits from its launch to its next event.
    KernelWait,
    Driver,
}

#[derive(Clone, Copy)]
pub struct Open {
    witness: Witness,
    pub kind: Kind,
    pub device: Device,
    pub site: u32,
    /// 0 for one that is merely a part of the enclosing one.
    pub id: u32,
    pub fate: Fate,
    tick: u64,
    pub measures: Measures,
}

#[derive(zerocopy::FromZeros)]
pub struct Tracker {
    open: List<Open>,
    /// The sites of the data regions that the thread is in. A region's end has no line of its own.
    data_regions: List<u32>,
    /// That of the thread's last operation, for a witness that names none.
    pub device: Device,
    pub log: Log,
    sites: SiteFinder,
}

/// Runs `work` on the calling thread's tracker, unless the image has ended.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut Tracker, &'static Image) -> T) -> Option<T> {
    let image = recorder::image().filter(|image| !image.has_ended())?;
    DEVICE_TRACKER.with(
        image,
        #[inline(always)]
        |tracker| work(tracker, image),
    )
}

impl ThreadState for Tracker {
    fn start(&mut self, image: &Image, thread: ThreadInfo) {
        self.open.truncate(0);
        self.data_regions.truncate(0);
        self.device = Device::Unknown;
        self.log.start(image, thread.number);
        self.sites.start(thread.stack);
    }

    fn end(&mut self, image: &Image) {
        self.abandon(image, 0);
        self.log.end(image);
    }
}

impl Tracker {
    pub fn innermost(&self) -> Option<&Open> {
        self.open.last()
    }

    pub fn is_within(&self, kind: Kind) -> bool {
        self.open.iter().any(|open| open.kind == kind)
    }

    #[inline(always)]
    fn place_of(&self, witness: Witness) -> Option<usize> {
        self.open.iter().rposition(|open| open.witness == witness)
    }

    #[inline(always)]
    pub fn site(&mut self, image: &Image, hint: SiteHint) -> u32 {
        self.sites.find(image, hint, self.open.last().map(|open| open.site))
    }

    #[inline(always)]
    pub fn fate(&self, tick: u64) -> Fate {
        self.open.first().map_or_else(|| self.log.fate_at(tick), |outermost| outermost.fate)
    }

    /// Begins an operation whose `site` is yet to be found, and returns that.
    #[inline(always)]
    pub fn begin(
        &mut self,
        image: &Image,
        witness: Witness,
        operation: Operation,
        hint: SiteHint,
        measures: Measures,
    ) -> u32 {
        if let Some(stale) = self.place_of(witness) {
            self.abandon(image, stale);
        }
        let (Operation { kind, device, .. }, site) = (operation, self.site(image, hint));
        // Several witnesses may tell of one wait.
        let is_part = kind == Kind::Wait && self.is_within(kind);
        let id = if is_part { 0 } else { self.log.id(image, &Operation { site, ..operation }) };
        let tick = image.now();
        let fate = self.fate(tick);
        if self.open.is_empty() && fate == Fate::Recorded {
            self.log.add(image, fate, tick, &Event { moment: Moment::Open, operation: id, measures });
        }
        self.device = device;
        self.open.push(Open { witness, kind, device, site, id, fate, tick, measures });
        site
    }

    /// Begins what is merely a part of the innermost operation.
    pub fn begin_part(&mut self, image: &Image, witness: Witness) {
        if let Some(stale) = self.place_of(witness) {
            self.abandon(image, stale);
        }
        self.open.last().copied().and_then(|whole| self.open.push(Open { witness, id: 0, ..whole }));
    }

    /// The operation that a witness is about to end, once those left open within it are closed.
    #[inline(always)]
    pub fn ending(&mut self, image: &Image, witness: Witness) -> Option<&mut Open> {
        let place = self.place_of(witness)?;
        if place + 1 < self.open.len() {
            self.abandon(image, place + 1);
        }
        self.open.last_mut()
    }

    /// False if the witness has begun nothing.
    #[inline(always)]
    pub fn end(&mut self, image: &Image, witness: Witness) -> bool {
        let Some(open) = self.ending(image, witness) else { return false };
        let tick = image.now();
        open.measures[Measure::Ticks] = tick.saturating_sub(open.tick);
        self.close(image, tick);
        true
    }

    #[inline(always)]
    fn close(&mut self, image: &Image, tick: u64) {
        let Some(&Open { id, fate, measures, .. }) = self.open.last() else { return };
        self.open.pop();
        let moment = if self.open.is_empty() { Moment::Close } else { Moment::CloseInner };
        if id != 0 || moment == Moment::Close {
            self.log.add(image, fate, tick, &Event { moment, operation: id, measures });
        }
    }

    /// Counts, with no time, the operations from `place` inwards, whose ends never came.
    #[cold]
    fn abandon(&mut self, image: &Image, place: usize) {
        let unended = self.open.len().saturating_sub(place);
        add_gap(image, gap::START_WITHOUT_END, unended as u64);
        (0..unended).for_each(|_| self.close(image, image.now()));
    }

    pub fn enter_data_region(&mut self, site: u32) {
        if self.data_regions.len() == MOST_DATA_REGIONS {
            self.data_regions.remove(0);
        }
        self.data_regions.push(site);
    }

    pub fn leave_data_region(&mut self) -> Option<u32> {
        let site = *self.data_regions.last()?;
        self.data_regions.pop();
        Some(site)
    }

    /// Ends an allocation that gave `address`, or 0 if it failed.
    pub fn end_allocation(&mut self, image: &Image, witness: Witness, address: u64) {
        if let Some(Open { device, site, measures, .. }) = self.ending(image, witness) {
            let allocation = Allocation::new(*device, measures[Measure::Bytes], *site);
            measures[Measure::HeldBytes] = ledger::with(|ledger| ledger.allocate(address, allocation));
        }
        self.end(image, witness);
    }

    /// Begins a free, unless the memory is unknown. A runtime's own thread has no site, so it takes the allocation's.
    pub fn begin_free(&mut self, image: &Image, witness: Witness, address: u64, name: &[u8]) -> Option<()> {
        let (Allocation { device, bytes, site, .. }, held_bytes) =
            ledger::with(|ledger| ledger.free(address).map(|freed| (freed, ledger.held_bytes(freed.device))))?;
        let hint = SiteHint::Known(self.innermost().map_or(site, |open| open.site));
        let measures = Measures::ONCE.with(Measure::Bytes, bytes).with(Measure::HeldBytes, held_bytes);
        let operation = Operation { kind: Kind::Free, device, name, ..Operation::default() };
        self.begin(image, witness, operation, hint, measures);
        Some(())
    }

    /// Whether a transfer now is a data clause's, and not one that the program asks for by name.
    pub fn is_in_clause(&self) -> bool {
        self.open.first().is_some_and(|open| matches!(open.kind, Kind::Compute | Kind::Data))
    }

    /// Judges the transfer that is innermost. Only a clause's is ever taken for waste.
    pub fn note_crossing(&mut self, crossing: &Crossing) {
        if self.is_in_clause()
            && ledger::with(|ledger| ledger.is_repeat(crossing))
            && let Some(Open { measures, .. }) = self.open.last_mut()
        {
            *measures = measures.with(Measure::Repeats, 1).with(Measure::RepeatedBytes, crossing.bytes);
        }
    }
}
