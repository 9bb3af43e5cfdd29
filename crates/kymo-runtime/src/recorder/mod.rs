//! The files of one process image, and what every source needs to write to them.
//!
//! An *image* is a process from one exec or fork to the next exec or its exit.
//!
//! | To store | Use |
//! |---|---|
//! | Timed events | `event_writer`, or `chunk_writer` for a hot path with its own encoding |
//! | Samples of any metric | `sample_writer` |
//! | Exact totals, for events that cost too much to record | `counts` |
//! | A small id for a function, region or site | `names` |
//! | Something rare, at once | `facts` |
//! | What a source keeps for each thread | `thread_state` |
//!
//! | To bound | Use |
//! |---|---|
//! | A thread's time | `budget`, which follows `windows`, and is charged through a `meter` |
//! | The readings of the clock at a hot site | `stride` |
//! | The image's bytes | `room`, and for samples `thinning` |

mod affinity;
pub mod budget;
pub mod chunk_writer;
pub mod contended_locks;
pub mod cost;
pub mod counts;
pub mod event_writer;
pub mod facts;
pub mod helper_wakeup;
pub mod launch_directory;
pub mod live_file;
pub mod losses;
pub mod meter;
pub mod names;
mod process_page;
pub mod program_text;
pub mod room;
pub mod sample_writer;
pub mod situation;
pub mod slots;
pub mod state;
pub mod steering;
pub mod stream;
pub mod stride;
mod thinning;
pub mod thread_state;
pub mod threads;
pub mod totals;
pub mod windows;

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kymo_clock::Clock;
use kymo_format::chunk::{Header, Kind};
use kymo_format::fact::{Fact, Notice};
use kymo_format::layout::{LIVE_EXTENSION, STREAM_EXTENSION};
use kymo_format::settings::Settings;
use rustix::io::Errno;

use crate::os::atomic_ref::AtomicRef;
use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::os::{self, memory};
use cost::ImageCost;
use facts::FactBatch;
use live_file::LiveFile;
use process_page::PAGE;
use room::{Room, Use};
use stream::{LossCause, Stream};

/// A copy of the process page's pointer. That page is emptied in a child process, and this is not.
static INHERITED_IMAGE: AtomicRef<Image> = AtomicRef::new();

pub struct Image {
    pub pid: u32,
    /// As the launcher's environment tells it.
    pub rank: Option<u32>,
    /// How many forks lie between the last exec and this image. Above 0, statics hold what the parent left in them.
    pub fork_depth: u32,
    pub launch_directory: &'static CStr,
    pub settings: Settings,
    pub clock: &'static Clock,
    pub stream: Stream,
    pub live: LiveFile,
    pub cost: ImageCost,
    pub room: Room,
    passed_over: thinning::PassedOver,
    start_us: u64,
    has_ended: AtomicBool,
    /// By kind.
    notices_given: [AtomicBool; Notice::LAST_NUMBER as usize + 1],
}

/// The image being recorded, if there is one.
#[inline(always)]
pub fn image() -> Option<&'static Image> {
    PAGE.image.get()
}

/// The image being recorded or, in a child that has none, the image of the process that forked it.
pub fn inherited_image() -> Option<&'static Image> {
    INHERITED_IMAGE.get()
}

/// Like [`image`], but `None` in a child that shares its parent's memory, as that of `vfork` does. It costs a system
/// call.
pub fn own_image() -> Option<&'static Image> {
    image().filter(|image| image.pid == os::pid())
}

pub fn publish(image: Option<&'static Image>) {
    INHERITED_IMAGE.set(image);
    PAGE.image.set(image);
}

/// Runs once after each exec, before the first image.
pub fn prepare() {
    process_page::empty_in_children();
    state::start();
}

impl Image {
    pub fn create(
        launch_directory: &'static CStr,
        settings: Settings,
        clock: &'static Clock,
        program: &kymo_format::fact::Start,
        fork_depth: u32,
    ) -> Option<&'static Self> {
        let (pid, tick) = (os::pid(), clock.cycles());
        let path = |extension| {
            let mut path = CStrBuffer::<PATH_BYTES>::new();
            path.push(launch_directory.to_bytes()).push(b"/");
            for &byte in program.host {
                path.push(&[if byte.is_ascii_graphic() && byte != b'/' { byte } else { b'_' }]);
            }
            memory::leak_c_str(path.format(format_args!(".{pid}.{tick:x}.{extension}")).as_c_str())
        };
        let stream = path(STREAM_EXTENSION)?;
        memory::leak(Self {
            pid,
            rank: program.rank,
            fork_depth,
            launch_directory,
            settings,
            clock,
            stream: launch_directory::create_in(launch_directory, || Stream::create(stream, clock)).ok()?,
            live: LiveFile::new(path(LIVE_EXTENSION)?),
            cost: ImageCost::default(),
            room: Room::new(settings.max_size),
            passed_over: <_>::default(),
            start_us: clock.microseconds(),
            has_ended: AtomicBool::new(false),
            notices_given: [const { AtomicBool::new(false) }; _],
        })
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.clock.cycles()
    }

    pub fn age_us(&self) -> u64 {
        self.clock.microseconds().saturating_sub(self.start_us)
    }

    /// Appends a chunk that was filled in a slot, and will not grow any more. Samples are thinned to fit their room. Other
    /// records were paid for as they were written.
    pub fn append_whole(&self, header: &Header, records: &[u8]) -> Result<(), LossCause> {
        if header.kind == Kind::SAMPLES {
            return thinning::append(self, header, records);
        }
        self.room.spend_unpaced(room::CHUNK_BYTES);
        self.append(header, records)
    }

    /// Appends a copy of a chunk that is still in its slot. At the image's end that is its last one.
    pub fn append_copy(&self, header: &Header, records: &[u8]) -> Result<(), LossCause> {
        if self.has_ended() {
            return self.append_whole(header, records);
        }
        self.spend_on_chunk(Use::Copies, records.len() as u64);
        self.append(header, records)
    }

    /// Checksums a chunk and appends it to the stream. The caller tells the room.
    pub fn append(&self, header: &Header, records: &[u8]) -> Result<(), LossCause> {
        let result = self.stream.append(&header.sealed(records, self.now()), records);
        // A network file system may have accepted earlier chunks, and dropped them.
        if result.is_err() && !self.live.has_losses() && self.stream.has_lost_writes() {
            self.live.mark_losses_incomplete();
        }
        result
    }

    /// Flushes the stream to a network file system's server, so that other hosts see it and delayed write errors come
    /// to light.
    pub fn send_to_server(&self) {
        if let Err(errno) = self.stream.send_to_server() {
            self.live.count_loss(live_file::Loss::Facts, 1, errno.into());
            self.live.mark_losses_incomplete();
        }
    }

    /// Writes one small fact, at once.
    pub fn write<'a>(&self, fact: impl Into<Fact<'a>>) {
        FactBatch::<{ facts::SMALL }>::new(self).add(fact);
    }

    /// The same for one that the room has admitted.
    pub fn write_paced<'a>(&self, kind: Use, fact: impl Into<Fact<'a>>) {
        FactBatch::<{ facts::SMALL }>::paced(self, kind).add(fact);
    }

    /// Records that something does not work as intended. Each kind is written once for an image.
    pub fn notice(&self, kind: u32, errno: Option<Errno>) {
        if self.notices_given.get(kind as usize).is_some_and(|is_given| !is_given.swap(true, Relaxed)) {
            self.write(Notice { kind, errno: errno.map_or(0, |errno| errno.raw_os_error() as u32) });
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed)
    }

    /// Marks the image as ended. True only for the first caller, who then writes the last facts.
    pub fn end(&self) -> bool {
        !self.has_ended.swap(true, Relaxed)
    }
}
