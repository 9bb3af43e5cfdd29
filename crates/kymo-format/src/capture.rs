//! Which counters are captured, and how often. Safe in a signal handler.
//!
//! A counter is captured if its backend is active and it is selected. An empty selection selects every counter.
//! Selections hold names, since a program's own counters may be selected before they have ids.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::counters::{BUILT_IN, Backend};
use crate::fact::Counter;

pub const MIN_PERIOD_US: u32 = 1000;
/// Of all the selected names, with the commas between them.
pub const MAX_NAMES_BYTES: usize = 1012;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Capture {
    /// 0 captures nothing.
    pub period_us: u32,
    /// [`Backend`] numbers, padded with zeros.
    pub backends: [u8; 8],
    /// Comma-separated, padded with NULs.
    pub names: [u8; MAX_NAMES_BYTES],
}

/// Why a list was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal<'a> {
    UnknownCounter(&'a [u8]),
    UnknownBackend(&'a [u8]),
    TooManyNames,
}

impl Default for Capture {
    fn default() -> Self {
        let mut capture = Self { period_us: 1_000_000, ..Self::new_zeroed() };
        capture.activate(Backend::Process);
        capture
    }
}

impl Capture {
    pub fn backends(&self) -> impl Iterator<Item = Backend> {
        self.backends.iter().filter_map(|&number| Backend::from_number(number.into()))
    }

    pub fn is_active(&self, backend: Backend) -> bool {
        self.backends.contains(&(backend as u8))
    }

    pub fn activate(&mut self, backend: Backend) {
        if let Some(place) = self.backends.iter_mut().find(|number| [0, backend as u8].contains(number)) {
            *place = backend as u8;
        }
    }

    /// The selection, comma-separated.
    pub fn names(&self) -> &[u8] {
        self.names.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Whether the counter is captured, whenever the period is not 0.
    pub fn selects(&self, counter: &Counter) -> bool {
        Backend::from_number(counter.backend).is_some_and(|backend| self.is_active(backend))
            && (self.names().is_empty() || items(self.names()).any(|name| is_same_name(name, counter.name)))
    }

    /// Replaces the active backends with a comma-separated list.
    pub fn with_backends(mut self, list: &[u8]) -> Result<Self, Refusal<'_>> {
        self.backends = [0; 8];
        for name in items(list) {
            self.activate(Backend::from_name(name).ok_or(Refusal::UnknownBackend(name))?);
        }
        Ok(self)
    }

    /// Replaces the selection with a comma-separated list, or with `all`.
    ///
    /// `accept` is asked about each name, with its backend if it is built in. It may activate backends. It is not asked
    /// about a name that only pretends to be built in, such as `process.rs`.
    pub fn with_counters(
        mut self,
        list: &[u8],
        mut accept: impl FnMut(&mut Self, &[u8], Option<Backend>) -> bool,
    ) -> Result<Self, Refusal<'_>> {
        self.names = [0; MAX_NAMES_BYTES];
        if list.trim_ascii().eq_ignore_ascii_case(b"all") {
            return Ok(self);
        }
        for typed in items(list) {
            let built_in = built_in(typed);
            let backend = built_in.and_then(|counter| Backend::from_number(counter.backend));
            if (built_in.is_none() && has_reserved_prefix(typed)) || !accept(&mut self, typed, backend) {
                return Err(Refusal::UnknownCounter(typed));
            }
            let name = built_in.map_or(typed, |counter| counter.name);
            if !items(self.names()).any(|listed| is_same_name(listed, name)) {
                let end = self.names().len();
                let comma: &[u8] = if end == 0 { b"" } else { b"," };
                let place = self.names.get_mut(end..end + comma.len() + name.len()).ok_or(Refusal::TooManyNames)?;
                place.iter_mut().zip(comma.iter().chain(name)).for_each(|(place, &byte)| *place = byte);
            }
        }
        Ok(self)
    }
}

pub fn built_in(name: &[u8]) -> Option<&'static Counter<'static>> {
    BUILT_IN.iter().find(|counter| is_same_name(counter.name, name))
}

fn has_reserved_prefix(name: &[u8]) -> bool {
    let prefix = name.iter().position(|&byte| byte == b'.').and_then(|dot| name.get(..dot));
    prefix.and_then(Backend::from_name).is_some_and(|backend| !backend.is_open())
}

/// Letter case does not matter, and `-` reads as `_`.
pub fn is_same_name(one: &[u8], other: &[u8]) -> bool {
    let plain = |byte: &u8| if *byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    one.iter().map(plain).eq(other.iter().map(plain))
}

/// The items of a comma-separated list, without the spaces around them.
pub fn items(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selecting(list: &str) -> Result<Capture, Refusal<'_>> {
        Capture::default().with_counters(list.as_bytes(), |_, _, _| true)
    }

    #[test]
    fn lists_read_as_people_type_them() {
        let capture = selecting(" Process.RSS , process.cpu-time,,Steps,process.rss").unwrap();
        assert_eq!(capture.names(), b"process.rss,process.cpu_time,Steps");
        assert_eq!(selecting(" ALL ").unwrap().names(), b"");
        let backends: Vec<_> = capture.with_backends(b"User, process,user").unwrap().backends().collect();
        assert_eq!(backends, [Backend::User, Backend::Process]);
    }

    #[test]
    fn a_counter_needs_both_its_backend_and_its_name() {
        let capture = selecting("process.rss,perf.cycles").unwrap();
        let selected: Vec<_> = BUILT_IN.iter().filter(|counter| capture.selects(counter)).collect();
        assert_eq!(selected, [built_in(b"process.rss").unwrap()]);
    }

    #[test]
    fn bad_lists_are_refused() {
        assert_eq!(selecting("steps,process.rs"), Err(Refusal::UnknownCounter(b"process.rs")));
        assert_eq!(Capture::default().with_backends(b"perv"), Err(Refusal::UnknownBackend(b"perv")));
        assert!(selecting(&"x".repeat(MAX_NAMES_BYTES)).is_ok());
        assert_eq!(selecting(&"x".repeat(MAX_NAMES_BYTES + 1)), Err(Refusal::TooManyNames));
    }
}
