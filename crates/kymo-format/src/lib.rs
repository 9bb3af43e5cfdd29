//! The bytes of an experiment. These docs are the specification.
//!
//! ```text
//! EXPERIMENT/
//!   manifest.json              format version, job and the current run       `manifest`
//!   run-ID/                    all of one job; `--force` replaces it whole
//!     launch-RANK/             one `kymo run`; making it claims the rank
//!       origin                 who started it, for ranks of unknown launchers
//!       settings               what to record                                 `settings`
//!       filters.json           what to leave out, if anything                 `filters`
//!       HOST.PID.TICK.stream   one process image: chunks, only ever appended  `chunk`
//!       HOST.PID.TICK.live     its open chunks, mapped; gone after an exit    `live`
//!       HOST.PID.TICK.armnn    what it told the Arm NN server, if anything    `armnn`
//!       notices                chunks of notices about the whole launch, if any
//!       end                    one chunk: how the launched program ended
//!     launch-RANK.WORLD/       the same, for a spawned or restarted process
//!     launch-RANK+N/           the same, for a further rank of an unknown launcher
//!     control                  what `kymo ctl` has asked for, if anything     `control`
//!     binaries/KEY             copies of the user's own binaries              `layout`
//!     excluded/KEY             functions that are not to be recorded          `filters`
//!     symbols/KEY.json         addresses resolved so far, which outlast their binaries
//!     viewer.index             the timeline's index; only a cache
//! ```
//!
//! | Word | Meaning |
//! |---|---|
//! | image | A process from its start, fork or exec to its exit or next exec. |
//! | tick | A raw reading of the image's clock. [`fact::ClockPair`]s convert ticks afterwards. |
//! | record | One fact, sample or event. It never spans chunks. |
//! | chunk | A header and whole records of one kind. It decodes alone. |
//! | lane | The chunks of one kind from one thread, numbered from 0. |
//! | slot | The place in the live file where a lane's open chunk grows. |
//!
//! Numbers in headers are little-endian. Numbers in records are unsigned LEB128.
//!
//! A reader trusts none of it: see [`limits`] and `file`.
//!
//! # Why a kill loses nothing
//!
//! Only a lane's thread writes its slot. It writes a record, then raises the header's `length`. When the slot is
//! full it appends the chunk to the stream, sets `length` to 0 and then raises `sequence`. Facts go straight to the
//! stream, before anything that refers to them. So at every instant each record is in the stream, in a slot, or in
//! both. A reader takes the slots first, then the stream, and of two chunks with the same kind, thread and sequence
//! it keeps the longer.

#![cfg_attr(not(feature = "std"), no_std)]
#![forbid(unsafe_code)]

#[cfg(feature = "std")]
pub mod armnn;
pub mod calls;
pub mod capture;
pub mod chunk;
pub mod control;
pub mod counters;
pub mod counts;
pub mod device;
pub mod fact;
#[cfg(feature = "std")]
pub mod file;
#[cfg(feature = "std")]
pub mod filters;
pub mod heap;
pub mod io;
pub mod layout;
pub mod limits;
pub mod live;
#[cfg(feature = "std")]
pub mod manifest;
pub mod members;
pub mod mpi;
pub mod openmp;
pub mod rank;
#[cfg(feature = "std")]
pub mod read;
#[cfg(test)]
mod round_trips;
pub mod sample;
pub mod settings;
pub mod stat_line;
#[cfg(feature = "std")]
pub mod synthetic;
pub mod wire;

/// Raised by any change that an older reader would misread. New kinds of chunk or fact, and new fields at the end of
/// a fact, are skipped by older readers and need no new version. A new form of record within a known
/// kind of chunk does need one. Each version has a recorded experiment among the tests, which every release opens.
pub const VERSION: u32 = 1;

/// Spreads a number over the high bits of a word, for tables and for lots. Chunks of samples are coded with it, so it
/// never changes.
#[inline(always)]
pub const fn scatter(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
