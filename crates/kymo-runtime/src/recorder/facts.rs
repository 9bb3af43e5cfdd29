//! Writes *facts*, the rare records that describe a run, straight to the stream, where a kill cannot take them.

use kymo_format::chunk::{Header, Kind};
use kymo_format::fact::{ClockPair, Fact, Usage};
use kymo_format::limits;
use kymo_format::wire::Writer;

use super::Image;
use super::live_file::Loss;
use super::room::Use;
use crate::os;

/// A batch size that fits on a program's signal stack, from which the program may call `_exit`.
pub const SMALL: usize = 512;
/// A batch size with room for a fact that holds a path.
pub const LARGE: usize = 5 << 10;

/// Gathers facts, and writes them as one chunk when it is full or dropped.
pub struct FactBatch<'a, const BYTES: usize> {
    image: &'a Image,
    records: [u8; BYTES],
    length: usize,
    facts: u64,
    has_name: bool,
    /// The room that it takes, if its facts could have been left out.
    paced_as: Option<Use>,
}

impl<'a, const BYTES: usize> FactBatch<'a, BYTES> {
    pub fn new(image: &'a Image) -> Self {
        const { assert!(BYTES <= limits::FACT_BYTES.most) };
        Self { image, records: [0; BYTES], length: 0, facts: 0, has_name: false, paced_as: None }
    }

    /// For facts that are written only if the room admits them.
    pub fn paced(image: &'a Image, kind: Use) -> Self {
        let mut batch = Self::new(image);
        batch.paced_as = Some(kind);
        batch
    }

    pub fn add<'f>(&mut self, fact: impl Into<Fact<'f>>) -> &mut Self {
        let fact = fact.into();
        if fact.check().is_err() {
            self.image.live.count_loss(Loss::Facts, 1, rustix::io::Errno::OVERFLOW.into());
        } else if self.try_add(&fact).is_none() {
            self.flush();
            if self.try_add(&fact).is_none() {
                self.image.live.count_loss(Loss::Facts, 1, rustix::io::Errno::NAMETOOLONG.into());
            }
        }
        self
    }

    fn try_add(&mut self, fact: &Fact) -> Option<()> {
        let mut writer = Writer::new(self.records.get_mut(self.length..)?);
        fact.write(&mut writer);
        self.length += writer.finish()?;
        self.facts += 1;
        self.has_name |= matches!(fact, Fact::Name(_));
        Some(())
    }

    pub fn add_clock_pair(&mut self) -> &mut Self {
        let now = self.image.clock.read();
        self.add(ClockPair { tick: now.cycles, monotonic_ns: now.monotonic_ns, realtime_ns: now.realtime_ns })
    }

    pub fn add_usage(&mut self) -> &mut Self {
        self.add(usage(self.image))
    }

    fn flush(&mut self) {
        let (length, facts) = (core::mem::take(&mut self.length), core::mem::take(&mut self.facts));
        let has_name = core::mem::take(&mut self.has_name);
        let Some(records @ [_, ..]) = self.records.get(..length) else { return };
        // The index of a finished stream has them again, deflated.
        let bytes = (length + length / 2) as u64;
        match self.paced_as {
            Some(kind) => self.image.spend_on_chunk(kind, bytes),
            None => self.image.room.spend_unpaced(bytes + super::room::CHUNK_BYTES),
        }
        if let Err(cause) = self.image.append(&Header::new(Kind::FACTS, 0, 0, 0), records) {
            self.image.live.count_loss(Loss::Facts, facts, cause);
            // What is recorded or counted under a lost name cannot be read.
            if has_name {
                self.image.live.mark_losses_incomplete();
            }
        }
    }
}

impl<const BYTES: usize> Drop for FactBatch<'_, BYTES> {
    fn drop(&mut self) {
        self.flush();
    }
}

pub fn usage(image: &Image) -> Usage {
    let os::usage::Usage { user_ns, system_ns, max_rss_bytes, .. } = os::usage::of(libc::RUSAGE_SELF);
    Usage { tick: image.now(), user_ns, system_ns, max_rss_bytes }
}
