//! One thread's records and counts of devices.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use kymo_format::chunk::Kind;
use kymo_format::device::{Event, FIRST_MAXIMUM, Operation};
use kymo_format::fact::Name;
use kymo_format::wire::Writer;
use rustix::io::Errno;

use crate::os::map::Map;
use crate::os::stack;

use crate::recorder::counts::{self, Counts};
use crate::recorder::event_writer::EventWriter;
use crate::recorder::live_file::Loss;
use crate::recorder::{self, Image, names, state};

/// Whether an operation, and all that it causes, is recorded. That is decided when the outermost one begins.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Treatment {
    #[default]
    Skipped,
    Counted,
    Recorded,
}

#[derive(zerocopy::FromZeros)]
pub struct DeviceLog {
    events: EventWriter,
    counts: Counts,

    /// By a hash of the operation.
    ids: Map<u32>,
}

/// The counter of one of `kymo_format::device::gap`.
#[cold]
pub fn gap(image: &Image, cause: u32, detail: &[u8]) -> Option<&'static AtomicU64> {
    let wanted = Name { kind: Name::DEVICE_GAP, line: cause, text: detail, ..Name::default() };
    counts::shared(image, names::intern(image, wanted)?.fact.id)
}

/// Counts a *gap*, something that is missing from the recording, for an event that happens now. In a pause nothing is
/// missing.
#[cold]
pub fn add_gap(image: &Image, cause: u32, amount: u64) {
    if amount > 0 && state::current().is_recording() {
        count_gap(image, cause, amount);
    }
}

/// The same, for a gap that is found some time after its events, perhaps in a pause.
pub fn count_gap(image: &Image, cause: u32, amount: u64) {
    if amount > 0
        && let Some(counter) = gap(image, cause, &[])
    {
        counter.fetch_add(amount, Relaxed);
    }
}

impl DeviceLog {
    pub fn start(&mut self, image: &Image, thread: u32) {
        self.events.start(image, thread);
        self.counts.start(image, thread);
    }

    pub fn end(&mut self, image: &Image) {
        self.events.end(image);
        self.counts.end(image);
    }

    #[inline(always)]
    pub fn treatment_at(&self, tick: u64) -> Treatment {
        match state::current().is_recording() {
            true if recorder::image().is_some_and(|image| self.events.allows(image, tick)) => Treatment::Recorded,
            true => Treatment::Counted,
            false => Treatment::Skipped,
        }
    }

    /// 0 where no more names can be defined.
    #[inline(always)]
    pub fn id(&mut self, image: &Image, operation: &Operation) -> u32 {
        let Operation { kind, device, site, stream, echoes, name } = *operation;
        let place = u64::from(site) << 32 | device.to_number() << 8 | kind as u64;
        let side = stream.map_or(0, |stream| (u64::from(stream) + 1) << 24) | u64::from(echoes);
        let key = names::hash_with(name, place.wrapping_mul(0xd6e8_feb8_6659_fd93) ^ side);
        self.ids.get(key).copied().or_else(|| self.define(image, key, operation)).unwrap_or(0)
    }

    #[cold]
    fn define(&mut self, image: &Image, key: u64, operation: &Operation) -> Option<u32> {
        let id = stack::on_spare(|| {
            let mut text = [0; Name::MAX_TEXT_BYTES];
            let mut writer = Writer::new(&mut text);
            operation.write(&mut writer);
            let text = writer.finish().and_then(|length| text.get(..length))?;
            Some(names::intern(image, Name { kind: Name::DEVICE_OPERATION, text, ..Name::default() })?.fact.id)
        })??;
        self.ids.insert(key, id);
        Some(id)
    }

    #[inline(always)]
    pub fn add(&mut self, image: &Image, treatment: Treatment, tick: u64, event: &Event) {
        let stored = match treatment {
            Treatment::Skipped => return,
            _ if event.operation == 0 => None,
            Treatment::Counted => self.count(image, event),
            Treatment::Recorded => return self.record(image, tick, event),
        };
        if stored.is_none() {
            image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
        }
    }

    #[inline(always)]
    fn count(&self, image: &Image, event: &Event) -> Option<()> {
        self.events.budget?.count(1, 0);
        for (index, &value) in event.measures.0.iter().enumerate().filter(|&(_, &value)| value != 0) {
            let counter = self.counts.counter(image, event.operation + index as u32)?;
            let rise = if index < FIRST_MAXIMUM { value } else { value.saturating_sub(counter.load(Relaxed)) };
            counts::add(counter, rise);
        }
        Some(())
    }

    fn record(&mut self, image: &Image, tick: u64, event: &Event) {
        self.events.write(image, Kind::DEVICE, tick, |delta, writer| event.write(delta, writer));
    }
}
