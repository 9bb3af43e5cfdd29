//! What to record: one immutable snapshot, stored as a CRC-32 and then the struct's bytes.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::capture::Capture;

pub const FILE_BYTES: usize = size_of::<u32>() + size_of::<Settings>();
/// Past this, the interruptions alone take much of a core.
pub const MAX_RATE_HZ: u32 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Settings {
    /// Bytes of stream an image, past which samples and events are only counted.
    pub max_size: u64,
    /// In nanoseconds of realtime, so that every process agrees: record only from the first to the second. 0 for no
    /// bound.
    pub window: [u64; 2],
    /// Between marks taken on a timer; 0 for none.
    pub mark_period_ns: u64,
    /// The share of a thread's time, in millionths, above which its hot, short events are only counted.
    pub budget_ppm: u32,
    /// Pauses or resumes recording; 0 for none.
    pub toggle_signal: u16,
    /// Takes a mark; 0 for none.
    pub mark_signal: u16,
    /// Samples a CPU-second a thread; 0 is off.
    pub rate_hz: u32,
    pub flags: u32,
    /// A timer component's name, padded with NULs; empty for the best.
    pub clock: [u8; 16],
    pub capture: Capture,
}

impl Default for Settings {
    fn default() -> Self {
        // The rate is prime, so that it does not keep step with a program's own period.
        Self {
            max_size: 1 << 30,
            window: [0; 2],
            mark_period_ns: 0,
            budget_ppm: 50_000,
            toggle_signal: 0,
            mark_signal: 0,
            rate_hz: 499,
            flags: 0,
            clock: [0; 16],
            capture: Capture::default(),
        }
    }
}

impl Settings {
    /// Record only the launched process, through its execs.
    pub const NO_FOLLOW: u32 = 1;
    pub const NO_ARCHIVE: u32 = 1 << 1;
    /// Sample from the CPU-time timer even where perf events work.
    pub const TIMER_ONLY: u32 = 1 << 2;
    pub const START_PAUSED: u32 = 1 << 3;
    /// Lists of excluded functions may exist; see `filters`.
    pub const HAS_FILTERS: u32 = 1 << 4;
    /// The launch stands for election to print the summary, and so do those of the workers that it spawns.
    pub const SUMMARY: u32 = 1 << 5;
    pub const HEAP: u32 = 1 << 8;
    pub const IO: u32 = 1 << 9;
    /// CUPTI may be loaded.
    pub const CUDA: u32 = 1 << 10;

    /// The `budget_ppm` that throttles nothing.
    pub const NO_BUDGET: u32 = u32::MAX;

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    pub fn set(&mut self, flag: u32, on: bool) {
        self.flags = if on { self.flags | flag } else { self.flags & !flag };
    }

    pub fn clock_name(&self) -> &str {
        core::str::from_utf8(&self.clock).unwrap_or_default().trim_end_matches('\0')
    }

    pub fn set_clock_name(&mut self, name: &str) {
        self.clock = core::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0));
    }

    pub fn period_ns(&self) -> Option<u64> {
        1_000_000_000u64.checked_div(u64::from(self.rate_hz))
    }

    pub fn to_file(&self) -> [u8; FILE_BYTES] {
        let mut file = [0; FILE_BYTES];
        let (checksum, body) = file.split_at_mut(size_of::<u32>());
        checksum.copy_from_slice(&crc32fast::hash(self.as_bytes()).to_le_bytes());
        body.copy_from_slice(self.as_bytes());
        file
    }

    pub fn from_file(file: &[u8]) -> Option<Self> {
        let (checksum, body) = file.split_first_chunk()?;
        // An older file lacks the last fields.
        let mut settings = <Self as zerocopy::FromZeros>::new_zeroed();
        settings.as_mut_bytes().iter_mut().zip(body).for_each(|(place, &byte)| *place = byte);
        (!body.is_empty() && crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some(settings)
    }
}

#[cfg(feature = "std")]
impl serde::Serialize for Settings {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_bytes().serialize(serializer)
    }
}

#[cfg(feature = "std")]
impl<'de> serde::Deserialize<'de> for Settings {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read_from_bytes(&Vec::<u8>::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_round_trip_and_any_changed_byte_is_refused() {
        let mut settings = Settings::default();
        settings.set_clock_name("clock_gettime");
        assert_eq!(Settings::from_file(&settings.to_file()).unwrap().clock_name(), "clock_gettime");
        for index in 0..FILE_BYTES {
            let mut file = settings.to_file();
            file[index] ^= 1;
            assert_eq!(Settings::from_file(&file), None);
        }
    }
}
