//! The program's own counters, and what is captured.

use core::fmt;
use core::time::Duration;

use crate::ffi::counters as runtime;

/// A number that is captured each period, once the `user` backend is active. Any thread may update it.
#[derive(Clone, Copy, Debug)]
pub struct Counter(usize);

impl Counter {
    /// The same name gives the same counter.
    pub fn new(name: &str, unit: &str) -> Self {
        Self(runtime::new(name, unit))
    }

    #[inline]
    pub fn add(self, amount: i64) {
        runtime::add(self.0, amount);
    }

    /// Makes it a level, and no longer a running total.
    #[inline]
    pub fn set(self, value: f64) {
        runtime::set(self.0, value);
    }
}

/// One snapshot of what is captured. Without kymo the period is 0 and the lists are empty.
#[derive(Clone, PartialEq, Eq)]
pub struct Capture(runtime::CaptureSettings);

/// An unknown name, or a period outside 1 ms to 71 minutes. Nothing was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused;

impl Capture {
    pub fn get() -> Self {
        Self(runtime::capture())
    }

    /// Names are comma-separated. No counters means all of the backends', and no backends those of the counters. A
    /// period of 0 stops capture.
    pub fn set(period: Duration, counters: &str, backends: &str) -> Result<(), Refused> {
        let period_us = period.as_nanos().div_ceil(1000).try_into().map_err(|_| Refused)?;
        if runtime::set_capture(period_us, counters, backends) { Ok(()) } else { Err(Refused) }
    }

    pub fn period(&self) -> Duration {
        Duration::from_micros(self.0.period_us.into())
    }

    pub fn counters(&self) -> &str {
        text(&self.0.counters)
    }

    pub fn backends(&self) -> &str {
        text(&self.0.backends)
    }
}

fn text(padded: &[u8]) -> &str {
    padded.utf8_chunks().next().map_or("", |chunk| chunk.valid().trim_end_matches('\0'))
}

impl fmt::Debug for Capture {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Capture").field(&self.period()).field(&self.counters()).field(&self.backends()).finish()
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("kymo refused the capture settings; its report names the cause")
    }
}

impl core::error::Error for Refused {}
