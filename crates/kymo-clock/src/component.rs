//! The timer components and what each offers.

use crate::{counter, system};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Component {
    /// x86-64's time-stamp counter, where it is invariant and the kernel keeps time with it too.
    Tsc,
    /// AArch64's virtual counter.
    Cntvct,
    /// `CLOCK_MONOTONIC`, as a counter of 1 GHz.
    ClockGetTime,
    /// The time of day, as a counter of 1 MHz. It jumps when the system's time is set.
    GetTimeOfDay,
}

/// Whether a component gives a unit at all, and whether it reads it directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Support {
    pub supported: bool,
    pub native: bool,
}

impl Component {
    /// Highest priority first.
    pub const ALL: [Self; 4] = [Self::Tsc, Self::Cntvct, Self::ClockGetTime, Self::GetTimeOfDay];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tsc => "tsc",
            Self::Cntvct => "cntvct",
            Self::ClockGetTime => "clock_gettime",
            Self::GetTimeOfDay => "gettimeofday",
        }
    }

    /// Ignores letter case and surrounding spaces, and takes `-` for `_`.
    pub fn from_name(name: &str) -> Option<Self> {
        let typed = || name.trim().bytes().map(|byte| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() });
        Self::ALL.into_iter().find(|component| component.name().bytes().eq(typed()))
    }

    pub fn priority(self) -> u8 {
        match self {
            Self::Tsc => 100,
            Self::Cntvct => 90,
            Self::ClockGetTime => 50,
            Self::GetTimeOfDay => 10,
        }
    }

    /// Whether this machine can use the component, and if not, why.
    pub fn check(self) -> Result<(), &'static str> {
        match self {
            Self::Tsc if !cfg!(target_arch = "x86_64") => Err("only x86-64 has it"),
            Self::Cntvct if !cfg!(target_arch = "aarch64") => Err("only AArch64 has it"),
            Self::Tsc if !counter::is_invariant() => Err("its rate changes with the processor's"),
            Self::Tsc if !system::kernel_uses_tsc() => Err("the kernel does not keep time with it"),
            _ => Ok(()),
        }
    }

    pub fn cycle_support(self) -> Support {
        let supported = self.check().is_ok();
        Support { supported, native: supported && self.is_hardware() }
    }

    pub fn microsecond_support(self) -> Support {
        let supported = self.check().is_ok();
        Support { supported, native: supported && !self.is_hardware() }
    }

    /// Whether [`Self::hardware_cycles`] reads this component.
    pub fn is_hardware(self) -> bool {
        self.defined_frequency().is_none()
    }

    /// The processor's own counter, for hot paths that have chosen it already. Not ordered with nearby instructions.
    #[inline(always)]
    pub fn hardware_cycles() -> u64 {
        counter::read()
    }

    #[inline(always)]
    pub(crate) fn cycles(self) -> u64 {
        match self {
            Self::Tsc | Self::Cntvct => counter::read(),
            Self::ClockGetTime => system::monotonic_ns(),
            Self::GetTimeOfDay => system::time_of_day_us(),
        }
    }

    pub(crate) fn defined_frequency(self) -> Option<u64> {
        match self {
            Self::Tsc | Self::Cntvct => None,
            Self::ClockGetTime => Some(1_000_000_000),
            Self::GetTimeOfDay => Some(1_000_000),
        }
    }
}
