//! Writing facts straight to the stream, where a kill cannot take them.

use kymo_format::chunk::{Header, Kind};
use kymo_format::fact::{ClockPair, Fact, Usage};
use kymo_format::wire::Writer;

use super::Image;
use super::slots::Loss;
use crate::os;

/// Little enough for a program's signal stack, from which it may call `_exit`.
pub const SMALL: usize = 512;
/// Room for a fact that holds a path.
pub const LARGE: usize = 5 << 10;

/// Gathers facts, and writes them as one chunk when it is full or dropped.
pub struct Batch<'a, const BYTES: usize> {
    image: &'a Image,
    records: [u8; BYTES],
    length: usize,
    facts: u64,
}

impl<'a, const BYTES: usize> Batch<'a, BYTES> {
    pub fn new(image: &'a Image) -> Self {
        Self { image, records: [0; BYTES], length: 0, facts: 0 }
    }

    pub fn add<'f>(&mut self, fact: impl Into<Fact<'f>>) -> &mut Self {
        let fact = fact.into();
        if self.try_add(&fact).is_none() {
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
        if let Some(records @ [_, ..]) = self.records.get(..length)
            && let Err(cause) = self.image.append(&Header::new(Kind::FACTS, 0, 0, 0), records)
        {
            self.image.live.count_loss(Loss::Facts, facts, cause);
        }
    }
}

impl<const BYTES: usize> Drop for Batch<'_, BYTES> {
    fn drop(&mut self) {
        self.flush();
    }
}

pub fn usage(image: &Image) -> Usage {
    // SAFETY: all zeros is a valid `rusage`, and the kernel fills one in.
    let usage = unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        let _ = os::call(libc::SYS_getrusage, [libc::RUSAGE_SELF as usize, &raw mut usage as usize]);
        usage
    };
    let nanoseconds = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    Usage {
        tick: image.now(),
        user_ns: nanoseconds(usage.ru_utime),
        system_ns: nanoseconds(usage.ru_stime),
        max_rss_bytes: usage.ru_maxrss as u64 * 1024,
    }
}
