//! What to record: one immutable snapshot, stored as a CRC-32 and then the struct's bytes.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub const FILE_BYTES: usize = size_of::<u32>() + size_of::<Settings>();
/// Past this, the interruptions alone take much of a core.
pub const MAX_RATE_HZ: u32 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Settings {
    /// Bytes of stream an image, past which samples and events are only counted.
    pub max_size: u64,
    /// Samples a CPU-second a thread; 0 is off.
    pub rate_hz: u32,
    pub flags: u32,
    /// A timer component's name, padded with NULs; empty for the best.
    pub clock: [u8; 16],
}

impl Default for Settings {
    fn default() -> Self {
        // The rate is prime, so that it does not keep step with a program's own period.
        Self { max_size: 1 << 30, rate_hz: 499, flags: 0, clock: [0; 16] }
    }
}

impl Settings {
    /// Record only the launched process, through its execs.
    pub const NO_FOLLOW: u32 = 1;
    pub const NO_ARCHIVE: u32 = 1 << 1;
    /// Sample from the CPU-time timer even where perf events work.
    pub const TIMER_ONLY: u32 = 1 << 2;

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
        let (settings, _) = Self::read_from_prefix(body).ok()?;
        (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some(settings)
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
