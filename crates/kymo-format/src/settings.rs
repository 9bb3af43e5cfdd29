//! What to record: one immutable snapshot, stored as a chunk that holds the struct's bytes.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::capture::Capture;
use crate::chunk::{HEADER_BYTES, Header, Kind};
use crate::event::{Event, MOST_EVENTS};
pub use crate::sources::Flag;

pub const FILE_BYTES: usize = HEADER_BYTES + size_of::<Settings>();
/// Past this, the interruptions alone take much of a core.
pub const MAX_RATE_HZ: u32 = 10_000;

/// How often a thread is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// It starts at the default, and falls as the run lengthens.
    Auto,
    /// Samples a CPU-second; 0 is off.
    Held(u32),
}

impl Rate {
    /// At the start of a run.
    pub fn hertz(self) -> u32 {
        match self {
            // It is prime, so that it does not keep step with a program's own period.
            Self::Auto => 499,
            Self::Held(hertz) => hertz,
        }
    }
}

impl core::fmt::Display for Rate {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::Held(hertz) => hertz.fmt(out),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Settings {
    /// Bytes of stream an image. Records are thinned to stay within it.
    pub max_size: u64,
    /// In nanoseconds of realtime, so that every process agrees: record only from the first to the second. 0 for no
    /// bound.
    pub window: [u64; 2],
    /// Between marks taken on a timer; 0 for none.
    pub mark_period_ns: u64,
    /// The share of a thread's time, in millionths, that sampling and recording may take together.
    pub budget_ppm: u32,
    /// Pauses or resumes recording; 0 for none.
    pub toggle_signal: u16,
    /// Takes a mark; 0 for none.
    pub mark_signal: u16,
    /// Samples a CPU-second a thread; 0 is off.
    pub rate_hz: u32,
    /// A bit for each [`Flag`] that is on.
    pub flags: u32,
    /// A timer component's name, padded with NULs; empty for the best.
    pub clock: [u8; 16],
    pub capture: Capture,
    /// Sampled beside time. Version 1 ends before this field.
    pub events: [Event; MOST_EVENTS],
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_size: 1 << 30,
            window: [0; 2],
            mark_period_ns: 0,
            budget_ppm: 50_000,
            toggle_signal: 0,
            mark_signal: 0,
            rate_hz: Rate::Auto.hertz(),
            flags: 1 << Flag::AUTO_RATE.0,
            clock: [0; 16],
            capture: Capture::default(),
            events: <_>::default(),
        }
    }
}

impl Settings {
    /// The `budget_ppm` that throttles nothing.
    pub const NO_BUDGET: u32 = u32::MAX;

    pub fn has(&self, flag: Flag) -> bool {
        self.flags >> flag.0 & 1 != 0
    }

    pub fn set(&mut self, flag: Flag, on: bool) {
        self.flags = self.flags & !(1 << flag.0) | u32::from(on) << flag.0;
    }

    pub fn set_rate(&mut self, rate: Rate) {
        self.rate_hz = rate.hertz();
        self.set(Flag::AUTO_RATE, rate == Rate::Auto);
    }

    /// The budget as a share of the time, unless it is off.
    pub fn budget(&self) -> Option<f64> {
        (self.budget_ppm != Self::NO_BUDGET).then(|| f64::from(self.budget_ppm) / 1e6)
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
        let (header, body) = file.split_at_mut(HEADER_BYTES);
        header.copy_from_slice(Header::new(Kind::SETTINGS, 0, 0, 0).sealed(self.as_bytes(), 0).as_bytes());
        body.copy_from_slice(self.as_bytes());
        file
    }

    pub fn from_file(file: &[u8]) -> Option<Self> {
        let (header, body) = Header::read_from_prefix(file).ok()?;
        Self::read_from_bytes(body).ok().filter(|_| header.is_plausible() && header.matches(body))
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
