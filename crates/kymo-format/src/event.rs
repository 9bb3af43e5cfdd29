//! The perf events that can be sampled beside time.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// For one launch. Processors have few counters.
pub const MOST_EVENTS: usize = 4;

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const CACHE: u32 = 3;
const RAW: u32 = 4;

/// By `perf`'s names, the usual one first. The kernel's own events of scheduling are absent, since none of those happens in
/// user mode.
const NAMED: &[(&str, u32, u64)] = &[
    ("page-faults", SOFTWARE, 2),
    ("minor-faults", SOFTWARE, 5),
    ("major-faults", SOFTWARE, 6),
    ("alignment-faults", SOFTWARE, 7),
    ("cycles", HARDWARE, 0),
    ("instructions", HARDWARE, 1),
    ("cache-references", HARDWARE, 2),
    ("cache-misses", HARDWARE, 3),
    ("branches", HARDWARE, 4),
    ("branch-misses", HARDWARE, 5),
    ("stalled-cycles-frontend", HARDWARE, 7),
    ("stalled-cycles-backend", HARDWARE, 8),
    ("ref-cycles", HARDWARE, 9),
    ("L1-dcache-loads", CACHE, 0),
    ("L1-dcache-load-misses", CACHE, 0x10000),
    ("L1-icache-load-misses", CACHE, 0x10001),
    ("LLC-loads", CACHE, 2),
    ("LLC-load-misses", CACHE, 0x10002),
    ("LLC-store-misses", CACHE, 0x10102),
    ("dTLB-load-misses", CACHE, 0x10003),
    ("dTLB-store-misses", CACHE, 0x10103),
    ("iTLB-load-misses", CACHE, 0x10004),
    ("node-load-misses", CACHE, 0x10006),
];
const OTHER_NAMES: [(&str, &str); 3] =
    [("faults", "page-faults"), ("cpu-cycles", "cycles"), ("branch-instructions", "branches")];

/// All zeros is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Event {
    is_set: u32,
    /// The `type` and `config` of `perf_event_attr`.
    pub kind: u32,
    pub config: u64,
}

impl Event {
    pub fn names() -> impl Iterator<Item = &'static str> + Clone {
        NAMED.iter().map(|&(name, ..)| name)
    }

    /// One of [`Self::names`], or `r` and a processor's own number in hexadecimal. Letter case, `_` or a space for `-`, and
    /// perf's `:u` make no difference.
    pub fn from_name(typed: &str) -> Option<Self> {
        let typed = typed.trim();
        let typed = typed.strip_suffix(":u").unwrap_or(typed);
        let plain = |byte: u8| if matches!(byte, b'_' | b' ') { b'-' } else { byte.to_ascii_lowercase() };
        let is_typed = |name: &str| name.bytes().map(plain).eq(typed.bytes().map(plain));
        let usual = OTHER_NAMES.iter().find(|(other, _)| is_typed(other)).map(|&(_, usual)| usual);
        let (kind, config) = match NAMED.iter().find(|&&(name, ..)| is_typed(name) || usual == Some(name)) {
            Some(&(_, kind, config)) => (kind, config),
            // A word such as `read` is no number.
            None if !typed.contains(|it: char| it.is_ascii_digit()) => return None,
            None => (RAW, u64::from_str_radix(typed.strip_prefix(['r', 'R'])?, 16).ok()?),
        };
        Some(Self { is_set: 1, kind, config })
    }

    pub fn is_set(&self) -> bool {
        self.is_set != 0
    }

    /// Whether the kernel counts it, and not the processor.
    pub fn is_software(&self) -> bool {
        self.kind == SOFTWARE
    }
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match NAMED.iter().find(|&&(_, kind, config)| (kind, config) == (self.kind, self.config)) {
            Some((name, ..)) => out.write_str(name),
            None => write!(out, "r{:x}", self.config),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_usual_name() {
        let usual = |typed| Event::from_name(typed).map(|event| event.to_string());
        for typed in ["page-faults", " Page_Faults ", "page faults", "faults", "page-faults:u"] {
            assert_eq!(usual(typed).as_deref(), Some("page-faults"), "{typed}");
        }
        assert!(Event::names().all(|name| usual(name).as_deref() == Some(name)));
        assert_eq!([usual("R01C2"), usual("ref"), usual("r"), usual("")], [Some("r1c2".to_owned()), None, None, None]);
    }
}
