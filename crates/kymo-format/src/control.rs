//! The control file, through which a running job is steered. Reading it is safe in a signal handler.
//!
//! It is a CRC-32 of the rest, a [`Head`], and the recent marks: each its sequence number, kind and label. A writer
//! creates `control.part` exclusively, which keeps other writers out, reads the old file, and renames the new one
//! over it. Each action raises `sequence`. A process takes what is newer than the last sequence that it saw, and
//! answers with a [`crate::fact::Acknowledgement`]. An action changes only the settings that it names, and the others
//! stay as the program has set them through the API.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::capture::Capture;
use crate::settings::{Flag, Settings};
use crate::wire::Reader;

pub const VERSION: u32 = 2;
/// Old marks are dropped to keep the file within this, which a process reads into a fixed buffer.
pub const MAX_BYTES: usize = 16 << 10;
pub const MAX_MARKS_BYTES: usize = MAX_BYTES - size_of::<u32>() - size_of::<Head>();
/// How often one process on each host opens the file.
pub const POLL_NS: u64 = 500_000_000;

/// The settings that can change while a job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Steering {
    /// 0 or 1.
    pub is_paused: u32,
    pub rate_hz: u32,
    /// 0 or 1: whether the rate falls from `rate_hz` as the run lengthens.
    pub is_rate_auto: u32,
    pub unused: u32,
    pub capture: Capture,
}

impl From<&Settings> for Steering {
    fn from(settings: &Settings) -> Self {
        let is_paused = settings.has(Flag::START_PAUSED).into();
        let is_rate_auto = settings.has(Flag::AUTO_RATE).into();
        Self { is_paused, rate_hz: settings.rate_hz, is_rate_auto, unused: 0, capture: settings.capture }
    }
}

/// The sequence number at which each thing was last asked for, or 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Asked {
    pub pause: u64,
    pub stop: u64,
    pub rate: u64,
    pub period: u64,
    pub counters: u64,
    pub backends: u64,
    /// That open chunks be written to the stream, where other hosts see them.
    pub snapshot: u64,
    /// The newest mark that was dropped to make room for others.
    pub dropped_mark: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Head {
    pub version: u32,
    /// Backends that selecting a counter has switched on since `asked.backends`, as bits by number.
    pub implied_backends: u32,
    /// The writer's realtime in microseconds, or more. So it goes on rising after a damaged file is replaced.
    pub sequence: u64,
    pub asked: Asked,
    pub steering: Steering,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PostedMark<'a> {
    pub sequence: u64,
    /// As in [`crate::fact::Mark`].
    pub kind: u32,
    pub label: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control<'a> {
    pub head: Head,
    marks: &'a [u8],
}

impl Head {
    /// Before any action.
    pub fn new(settings: &Settings) -> Self {
        Self { version: VERSION, implied_backends: 0, sequence: 0, asked: Asked::default(), steering: settings.into() }
    }

    /// `current`, with what was asked for after sequence number `seen`.
    pub fn applied_to(&self, mut current: Steering, seen: u64) -> Steering {
        let (asked, wanted) = (&self.asked, &self.steering);
        if asked.pause > seen {
            current.is_paused = wanted.is_paused;
        }
        if asked.rate > seen {
            current.rate_hz = wanted.rate_hz.min(crate::settings::MAX_RATE_HZ);
            current.is_rate_auto = wanted.is_rate_auto;
        }
        if asked.period > seen {
            current.capture.period_us = wanted.capture.period_us;
        }
        if asked.backends > seen {
            current.capture.backends = wanted.capture.backends;
        }
        if asked.counters > seen {
            current.capture.names = wanted.capture.names;
            let implied = wanted.capture.backends().filter(|&backend| self.implied_backends >> backend as u32 & 1 != 0);
            for backend in implied {
                current.capture.activate(backend);
            }
        }
        current
    }
}

impl<'a> Control<'a> {
    /// `None` if the file is damaged, or of another version.
    pub fn from_file(file: &'a [u8]) -> Option<Self> {
        let (checksum, body) = file.split_first_chunk()?;
        let (head, marks) = Head::read_from_prefix(body).ok()?;
        (crc32fast::hash(body) == u32::from_le_bytes(*checksum) && head.version == VERSION)
            .then_some(Self { head, marks })
    }

    /// Oldest first.
    pub fn marks(&self) -> impl Iterator<Item = PostedMark<'a>> + use<'a> {
        let mut reader = Reader::new(self.marks);
        core::iter::from_fn(move || {
            let (sequence, kind) = (reader.number().ok()?, reader.number().ok()? as u32);
            Some(PostedMark { sequence, kind, label: reader.bytes().ok()? })
        })
    }
}

/// `None` if the marks do not fit.
#[cfg(feature = "std")]
pub fn to_file(head: &Head, marks: &[PostedMark]) -> Option<Vec<u8>> {
    let mut bytes = vec![0; MAX_MARKS_BYTES];
    let mut writer = crate::wire::Writer::new(&mut bytes);
    for mark in marks {
        writer.number(mark.sequence);
        writer.number(mark.kind.into());
        writer.bytes(mark.label);
    }
    let length = writer.finish()?;
    let body = [head.as_bytes(), &bytes[..length]].concat();
    Some([&crc32fast::hash(&body).to_le_bytes(), &body[..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_round_trips_and_any_change_or_cut_is_refused() {
        let head = Head { sequence: 9, ..Head::new(&Settings::default()) };
        let marks = [PostedMark { sequence: 9, kind: 1, label: b"pause" }];
        let file = to_file(&head, &marks).unwrap();
        let control = Control::from_file(&file).unwrap();
        assert_eq!((control.head, control.marks().collect::<Vec<_>>()), (head, marks.to_vec()));
        for index in 0..file.len() {
            let mut changed = file.clone();
            changed[index] ^= 1;
            assert_eq!((Control::from_file(&changed), Control::from_file(&file[..index])), (None, None));
        }
    }

    #[test]
    fn only_what_was_asked_for_since_is_taken() {
        let mut head = Head::new(&Settings::default());
        let own = Steering { rate_hz: 7, ..head.steering };
        (head.asked.rate, head.asked.period, head.steering.capture.period_us) = (3, 5, 2000);
        let taken = head.applied_to(own, 3);
        assert_eq!((taken.rate_hz, taken.capture.period_us), (7, 2000));
    }
}
