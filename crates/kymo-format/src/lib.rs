//! The bytes of an experiment. These docs are the specification.
//!
//! ```text
//! EXPERIMENT/
//!   manifest.json              format version, job and the current run       `manifest`
//!   run-ID/                    all of one job; `--force` replaces it whole
//!     rank-RANK.stream         a finished launch, with all its files inside   `finish`
//!     launch-RANK/             a launch that runs, was killed, or has several processes
//!       origin                 who started it, for ranks of unknown launchers
//!       settings               what to record                                 `settings`
//!       filters.json           what to leave out, if anything                 `filters`
//!       HOST.PID.TICK.stream   one image's chunks, only ever appended         `chunk`
//!       HOST.PID.TICK.live     its open chunks, mapped; gone after an exit    `live`
//!       HOST.PID.TICK.armnn    what it told the Arm NN server, if anything    `armnn`
//!       notices                facts about the whole launch, if any
//!       end                    facts: how the launched program ended
//!     control                  what `kymo ctl` has asked for, if anything     `control`
//!     binaries/KEY             copies of the user's own binaries              `layout`
//!     excluded/KEY             functions that are not to be recorded          `filters`
//!     symbols/KEY.json         addresses resolved so far, which outlast their binaries
//!     viewer.index             the timeline's index; only a cache
//! ```
//!
//! `RANK` is followed by `.WORLD` for a spawned or restarted process, and by `+N` for a further rank of an unknown
//! launcher. Numbers in headers are little-endian. Numbers in records are unsigned LEB128. A reader trusts none of it:
//! see [`limits`] and `file`.
//!
//! # Words
//!
//! | Word | Meaning |
//! |---|---|
//! | launch | One `kymo run`, with the program that it starts and that program's descendants. |
//! | image | A process from its start, fork or exec to its exit or next exec. |
//! | tick | A raw reading of the image's clock. [`fact::ClockPair`]s convert ticks afterwards. |
//! | record | One fact, sample or event. It never spans chunks. |
//! | fact | A record that is true of a whole image, such as a binary's path or the meaning of an id. |
//! | chunk | A header and whole records of one kind. It decodes alone. |
//! | stream | The file to which an image appends its chunks. |
//! | thread stream | The chunks of one kind from one thread, numbered from 0. Samples have one for each metric. |
//! | metric | What samples measure, with its unit. |
//! | slot | The place in the live file where a thread stream's open chunk grows. |
//! | rank file | The one file that takes the place of a finished launch's directory. |
//! | index | In a rank file: a stream's facts and the places of its chunks, so that opening need not read the stream. |
//!
//! # The way of a record
//!
//! ```text
//!            commit                 when full, and at the exit           when the launch ends
//! thread ──► slot of the live file ──────────────────────────► stream ──────────────────────► rank file
//!    └──────────────────────── facts, at once ───────────────────┘
//! ```
//!
//! | State | Who may change it | How |
//! |---|---|---|
//! | Manifest | The first rank to come, or to replace a run | Exclusive create; rename |
//! | Rank file | Its `kymo run` | An empty one, created exclusively, claims the rank. The finished one is renamed over it. |
//! | Launch's directory | Its `kymo run`, or a descendant that starts after its removal | `mkdir`; `rmdir` |
//! | `settings`, `filters.json`, `origin` | Its `kymo run`, before the program starts | Written once |
//! | Slot | The thread that has it | Records, then `length` |
//! | Stream | Any thread of its image. Once that has exited, its `kymo run`. | One append for each chunk |
//! | `.armnn` | The host's Arm NN server | The same |
//! | `end` | Its `kymo run`, after the program | Rename |
//! | `control` | One `kymo ctl` at a time | Rename |
//!
//! # Why a kill loses nothing
//!
//! Only one thread writes a slot. It writes a record, then raises the header's `length`. When the slot is
//! full it appends the chunk to the stream, sets `length` to 0 and then raises `sequence`. Facts go straight to the
//! stream, before anything that refers to them. So at every instant each record is in the stream, in a slot, or in
//! both. A reader takes the slots first, then the stream, and of two chunks with the same thread stream and sequence
//! it keeps the longer. `finish` has the same argument for the last step.
//!
//! # Adding a source
//!
//! Write its records in a module of `sources/`, and give its kinds their numbers in `sources/mod.rs`, the registry.

#![cfg_attr(not(feature = "std"), no_std)]
#![forbid(unsafe_code)]

#[macro_use]
mod field;

pub mod capture;
pub mod chunk;
#[cfg(feature = "std")]
pub mod codec;
mod common_facts;
pub mod control;
pub mod counts;
pub mod event;
pub mod fact;
#[cfg(feature = "std")]
pub mod file;
#[cfg(feature = "std")]
pub mod filters;
#[cfg(feature = "std")]
pub mod finish;
#[cfg(feature = "std")]
mod ids;
pub mod layout;
pub mod limits;
pub mod live;
#[cfg(feature = "std")]
pub mod manifest;
pub mod rank;
#[cfg(feature = "std")]
pub mod read;
#[cfg(test)]
mod round_trips;
pub mod runtime_libraries;
pub mod sample;
pub mod settings;
pub mod situation;
mod sources;
pub mod stack;
pub mod stat_line;
#[cfg(feature = "std")]
pub mod synthetic;
#[cfg(feature = "std")]
pub mod version_1;
pub mod wire;

pub use sources::*;

/// Raised by any change after a release that its reader would misread, such as a new field of a fact or a new form of
/// record. A new kind of chunk or fact needs no new version, since older readers skip it. Each version has a recorded
/// experiment among the tests, which every later release opens.
pub const VERSION: u32 = 2;

/// Spreads a number over the high bits of a word, for hash tables and pseudo-random choices. Stacks are coded with
/// it, so it never changes.
#[inline(always)]
pub const fn scatter(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
