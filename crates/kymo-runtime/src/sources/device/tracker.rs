//! Follows one thread's open operations. An inner operation takes its site from the one around it.

use kymo_format::device::{Device, Event, Kind, Measure, Measures, Moment, Operation, gap};

use super::allocations::{self, Allocation, HostTransfer};
use super::log::{DeviceLog, Treatment, add_gap};
use super::sites::{SiteFinder, SiteHint};
use crate::os::list::List;
use crate::recorder::thread_state::{Exclusive, ThreadState};
use crate::recorder::threads::ThreadInfo;
use crate::recorder::{self, Image};

/// Only a runtime that loses the ends of data regions gets this deep.
const MAX_DATA_REGIONS: usize = 1024;

per_thread!(pub DEVICE_TRACKER: Exclusive<OperationTracker>);

/// Which interface reported an operation. It pairs an end with its start, since no two open operations have the same
/// origin.
#[derive(Clone, Copy, PartialEq)]
pub enum EventOrigin {
    /// OpenACC's number for the event that starts it.
    Event(u8),
    Plugin,
    WaitDirective,
    /// A synchronous construct waits from its launch to its next event.
    KernelWait,
    Driver,
}

#[derive(Clone, Copy)]
pub struct OpenOperation {
    origin: EventOrigin,
    pub kind: Kind,
    pub device: Device,
    pub site: u32,
    /// 0 for one that is merely a part of the enclosing one.
    pub id: u32,
    pub treatment: Treatment,
    tick: u64,
    pub measures: Measures,
}

#[derive(zerocopy::FromZeros)]
pub struct OperationTracker {
    open: List<OpenOperation>,
    /// The sites of the data regions that the thread is in. A region's end has no line of its own.
    data_regions: List<u32>,
    /// The device of the thread's last operation, for an event that names none.
    pub device: Device,
    pub log: DeviceLog,
    sites: SiteFinder,
}

/// Runs `work` on the calling thread's tracker, unless the image has ended.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut OperationTracker, &'static Image) -> T) -> Option<T> {
    let image = recorder::image().filter(|image| !image.has_ended())?;
    DEVICE_TRACKER.with(
        image,
        #[inline(always)]
        |tracker| work(tracker, image),
    )
}

impl ThreadState for OperationTracker {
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

impl OperationTracker {
    pub fn innermost(&self) -> Option<&OpenOperation> {
        self.open.last()
    }

    pub fn is_within(&self, kind: Kind) -> bool {
        self.open.iter().any(|open| open.kind == kind)
    }

    #[inline(always)]
    fn index_of(&self, origin: EventOrigin) -> Option<usize> {
        self.open.iter().rposition(|open| open.origin == origin)
    }

    #[inline(always)]
    pub fn site(&mut self, image: &Image, hint: SiteHint) -> u32 {
        self.sites.find(image, hint, self.open.last().map(|open| open.site))
    }

    #[inline(always)]
    pub fn treatment(&self, tick: u64) -> Treatment {
        self.open.first().map_or_else(|| self.log.treatment_at(tick), |outermost| outermost.treatment)
    }

    /// Begins an operation, and returns its site. The one in `operation` is ignored.
    #[inline(always)]
    pub fn begin(
        &mut self,
        image: &Image,
        origin: EventOrigin,
        operation: Operation,
        hint: SiteHint,
        measures: Measures,
    ) -> u32 {
        if let Some(stale) = self.index_of(origin) {
            self.abandon(image, stale);
        }
        let (Operation { kind, device, .. }, site) = (operation, self.site(image, hint));
        // Several interfaces may report one wait.
        let is_part = kind == Kind::Wait && self.is_within(kind);
        let id = if is_part { 0 } else { self.log.id(image, &Operation { site, ..operation }) };
        let tick = image.now();
        let treatment = self.treatment(tick);
        if self.open.is_empty() && treatment == Treatment::Recorded {
            self.log.add(image, treatment, tick, &Event { moment: Moment::Open, operation: id, measures });
        }
        self.device = device;
        self.open.push(OpenOperation { origin, kind, device, site, id, treatment, tick, measures });
        site
    }

    /// Begins what is merely a part of the innermost operation.
    pub fn begin_part(&mut self, image: &Image, origin: EventOrigin) {
        if let Some(stale) = self.index_of(origin) {
            self.abandon(image, stale);
        }
        if let Some(&whole) = self.open.last() {
            self.open.push(OpenOperation { origin, id: 0, ..whole });
        }
    }

    /// The open operation of this origin, which is about to end. Any that were left open inside it are closed first.
    #[inline(always)]
    pub fn ending(&mut self, image: &Image, origin: EventOrigin) -> Option<&mut OpenOperation> {
        let index = self.index_of(origin)?;
        if index + 1 < self.open.len() {
            self.abandon(image, index + 1);
        }
        self.open.last_mut()
    }

    /// False if no operation of this origin is open.
    #[inline(always)]
    pub fn end(&mut self, image: &Image, origin: EventOrigin) -> bool {
        let Some(open) = self.ending(image, origin) else { return false };
        let tick = image.now();
        open.measures[Measure::Ticks] = tick.saturating_sub(open.tick);
        self.close(image, tick);
        true
    }

    #[inline(always)]
    fn close(&mut self, image: &Image, tick: u64) {
        let Some(&OpenOperation { id, treatment, measures, .. }) = self.open.last() else { return };
        self.open.pop();
        let moment = if self.open.is_empty() { Moment::Close } else { Moment::CloseInner };
        if id != 0 || moment == Moment::Close {
            self.log.add(image, treatment, tick, &Event { moment, operation: id, measures });
        }
    }

    /// Counts, with no time, the operations from `index` inwards, whose ends never came.
    #[cold]
    fn abandon(&mut self, image: &Image, index: usize) {
        let unended = self.open.len().saturating_sub(index);
        add_gap(image, gap::START_WITHOUT_END, unended as u64);
        (0..unended).for_each(|_| self.close(image, image.now()));
    }

    pub fn enter_data_region(&mut self, site: u32) {
        if self.data_regions.len() == MAX_DATA_REGIONS {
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
    pub fn end_allocation(&mut self, image: &Image, origin: EventOrigin, address: u64) {
        if let Some(OpenOperation { device, site, measures, .. }) = self.ending(image, origin) {
            let allocation = Allocation::new(*device, measures[Measure::Bytes], *site);
            measures[Measure::HeldBytes] = allocations::with(|table| table.allocate(address, allocation));
        }
        self.end(image, origin);
    }

    /// Begins a free, unless the memory is unknown. A runtime's own thread has no site, so it takes the allocation's.
    pub fn begin_free(&mut self, image: &Image, origin: EventOrigin, address: u64, name: &[u8]) -> Option<()> {
        let (Allocation { device, bytes, site, .. }, held_bytes) =
            allocations::with(|table| table.free(address).map(|freed| (freed, table.held_bytes(freed.device))))?;
        let hint = SiteHint::Known(self.innermost().map_or(site, |open| open.site));
        let measures = Measures::ONCE.with(Measure::Bytes, bytes).with(Measure::HeldBytes, held_bytes);
        let operation = Operation { kind: Kind::Free, device, name, ..Operation::default() };
        self.begin(image, origin, operation, hint, measures);
        Some(())
    }

    /// Whether a transfer now is a data clause's, and not one that the program asks for by name.
    pub fn is_in_clause(&self) -> bool {
        self.open.first().is_some_and(|open| matches!(open.kind, Kind::Compute | Kind::Data))
    }

    /// Marks the innermost operation, a transfer, if it is a needless repeat. One that the program asks for by name
    /// never is.
    pub fn check_for_repeat(&mut self, transfer: &HostTransfer) {
        if self.is_in_clause()
            && allocations::with(|table| table.is_repeat(transfer))
            && let Some(OpenOperation { measures, .. }) = self.open.last_mut()
        {
            *measures = measures.with(Measure::Repeats, 1).with(Measure::RepeatedBytes, transfer.bytes);
        }
    }
}
