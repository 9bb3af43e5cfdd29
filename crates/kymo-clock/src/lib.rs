//! Cycles, microseconds and their frequency behind one interface.
//!
//! ```
//! let clock = kymo_clock::Clock::best();
//! let start = clock.cycles();
//! let seconds = (clock.cycles() - start) as f64 / clock.frequency() as f64;
//! assert!(seconds < 10.0);
//! ```
//!
//! Nothing here allocates or locks, so all of it may run in a signal handler.

#![cfg_attr(not(test), no_std)]
#![allow(unsafe_code)]

mod component;
mod counter;
mod system;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use component::{Component, Support};

/// Two readings this far apart, each good to some 30 ns, give the frequency to about 1 ppm.
const CALIBRATION_NS: u64 = 50_000_000;

/// One moment on the cycle counter and on both system clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub cycles: u64,
    pub monotonic_ns: u64,
    pub realtime_ns: u64,
}

/// A timer component that works on this machine.
#[derive(Debug)]
pub struct Clock {
    component: Component,
    created: Reading,
    frequency: AtomicU64,
}

impl Clock {
    /// The usable component of the highest priority. Never pauses.
    pub fn best() -> Self {
        let usable = Component::ALL.into_iter().find(|component| component.check().is_ok());
        Self::start(usable.unwrap_or(Component::GetTimeOfDay))
    }

    /// A given component, or the reason why this machine cannot use it.
    pub fn new(component: Component) -> Result<Self, &'static str> {
        component.check().map(|()| Self::start(component))
    }

    fn start(component: Component) -> Self {
        Self { component, created: read_together(component), frequency: AtomicU64::new(0) }
    }

    pub fn component(&self) -> Component {
        self.component
    }

    #[inline(always)]
    pub fn cycles(&self) -> u64 {
        self.component.cycles()
    }

    /// Microseconds from an arbitrary origin. They come from the system, so they need no calibration.
    pub fn microseconds(&self) -> u64 {
        match self.component {
            Component::GetTimeOfDay => system::time_of_day_us(),
            _ => system::monotonic_ns() / 1000,
        }
    }

    /// Cycles a second. A hardware counter is measured against the system clock over the time since this clock was
    /// made, so the first call waits until that is 50 ms.
    pub fn frequency(&self) -> u64 {
        if let Some(hertz) = self.component.defined_frequency() {
            return hertz;
        }
        if self.frequency.load(Relaxed) == 0 {
            system::sleep_until(self.created.monotonic_ns + CALIBRATION_NS);
            // The first measurement stands, so that every caller gets one answer.
            let _ = self.frequency.compare_exchange(0, self.frequency_so_far(), Relaxed, Relaxed);
        }
        self.frequency.load(Relaxed)
    }

    /// Cycles a second since this clock was made. It never waits, so it is rough at first.
    pub fn frequency_so_far(&self) -> u64 {
        let now = self.read();
        let cycles = u128::from(now.cycles.wrapping_sub(self.created.cycles));
        let nanoseconds = u128::from(now.monotonic_ns.saturating_sub(self.created.monotonic_ns).max(1));
        (cycles * 1_000_000_000 / nanoseconds) as u64
    }

    /// Ties the counter to the system clocks. Two readings convert any cycles between them.
    pub fn read(&self) -> Reading {
        read_together(self.component)
    }
}

/// Keeps the tightest of a few tries, since an interrupt or a cold cache can separate the reads.
fn read_together(component: Component) -> Reading {
    let mut best = (u64::MAX, Reading::default());
    for _ in 0..4 {
        let before = system::monotonic_ns();
        let cycles = component.cycles();
        let realtime_ns = system::realtime_ns();
        let spread = system::monotonic_ns().saturating_sub(before);
        if spread < best.0 {
            best = (spread, Reading { cycles, monotonic_ns: before + spread / 3, realtime_ns });
        }
    }
    best.1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_clock_is_the_usable_one_of_highest_priority() {
        let usable = Component::ALL.into_iter().filter(|component| component.check().is_ok());
        assert_eq!(Some(Clock::best().component()), usable.max_by_key(|component| component.priority()));
    }

    #[test]
    fn the_counter_of_another_architecture_is_refused() {
        let foreign = if cfg!(target_arch = "x86_64") { Component::Cntvct } else { Component::Tsc };
        assert!(Clock::new(foreign).unwrap_err().contains("only"));
    }

    fn least_step(clock: &Clock) -> u64 {
        let readings: Vec<_> = (0..10_000).map(|_| clock.cycles()).collect();
        readings.windows(2).map(|pair| pair[1].abs_diff(pair[0])).filter(|&step| step > 0).min().unwrap()
    }

    #[test]
    fn timed_cycles_over_frequency_agree_with_the_system_clock() {
        let clocks: Vec<Clock> = Component::ALL.into_iter().filter_map(|found| Clock::new(found).ok()).collect();
        assert!(clocks.len() >= 2);
        let starts: Vec<_> = clocks.iter().map(|clock| (clock.frequency(), clock.read())).collect();
        std::thread::sleep(std::time::Duration::from_secs(2));
        for (clock, (frequency, start)) in clocks.iter().zip(starts) {
            let end = clock.read();
            let counted = (end.cycles - start.cycles) as f64 / frequency as f64;
            let passed = (end.monotonic_ns - start.monotonic_ns) as f64 / 1e9;
            // A calibration can be off by one step, and an emulator's counter steps by a whole microsecond.
            let is_calibrated = clock.component.defined_frequency().is_none();
            let step_ns = if is_calibrated { least_step(clock) * 1_000_000_000 / frequency } else { 0 };
            let tolerance = 5e-6 + step_ns as f64 / CALIBRATION_NS as f64;
            assert!((counted / passed - 1.0).abs() < tolerance, "{clock:?}: {counted} s against {passed} s");
            assert_eq!(clock.frequency(), frequency);
        }
    }

    #[test]
    fn names_read_as_people_type_them() {
        assert_eq!(Component::from_name(" TSC "), Some(Component::Tsc));
        assert_eq!(Component::from_name("clock-gettime"), Some(Component::ClockGetTime));
        assert_eq!(Component::from_name("sundial"), None);
    }
}
