//! The files of one process image, and what every source needs to write to them.

mod affinity;
pub mod allowance;
pub mod chores;
pub mod counts;
pub mod facts;
pub mod lane;
pub mod losses;
pub mod names;
pub mod program_text;
pub mod slots;
pub mod state;
pub mod steering;
pub mod stream;
pub mod threads;
pub mod totals;

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use kymo_clock::Clock;
use kymo_format::chunk::{Header, Kind};
use kymo_format::fact::{Fact, Notice};
use kymo_format::layout::{LIVE_EXTENSION, STREAM_EXTENSION};
use kymo_format::live::Losses;
use kymo_format::settings::Settings;
use rustix::io::Errno;

use crate::os::published::Published;
use crate::os::text::{PATH_BYTES, Text};
use crate::os::{self, memory};
use facts::Batch;
use slots::LiveFile;
use stream::{Cause, Stream};

static IMAGE: Published<Image> = Published::new();

pub struct Image {
    pub pid: u32,
    /// Counts the forks since the last exec, so that what was inherited is known as such.
    pub serial: u32,
    pub launch_directory: &'static CStr,
    pub settings: Settings,
    pub clock: &'static Clock,
    pub stream: Stream,
    pub live: LiveFile,
    has_ended: AtomicBool,
    notices_given: AtomicU32,
}

/// The image being recorded, if there is one.
#[inline(always)]
pub fn image() -> Option<&'static Image> {
    IMAGE.get()
}

/// The same, but never the parent's in a child of `vfork` or a bare `clone`. It costs a system call.
pub fn own_image() -> Option<&'static Image> {
    image().filter(|image| image.pid == os::pid())
}

pub fn publish(image: Option<&'static Image>) {
    IMAGE.set(image);
}

impl Image {
    pub fn create(
        launch_directory: &'static CStr,
        settings: Settings,
        clock: &'static Clock,
        host: &[u8],
        serial: u32,
    ) -> Option<&'static Self> {
        let (pid, tick) = (os::pid(), clock.cycles());
        let path = |extension| {
            let mut path = Text::<PATH_BYTES>::new();
            path.push(launch_directory.to_bytes()).push(b"/");
            for &byte in host {
                path.push(&[if byte.is_ascii_graphic() && byte != b'/' { byte } else { b'_' }]);
            }
            memory::keep_c_str(path.format(format_args!(".{pid}.{tick:x}.{extension}")).as_c_str())
        };
        memory::keep(Self {
            pid,
            serial,
            launch_directory,
            settings,
            clock,
            stream: Stream::create(path(STREAM_EXTENSION)?).ok()?,
            live: LiveFile::new(path(LIVE_EXTENSION)?),
            has_ended: AtomicBool::new(false),
            notices_given: AtomicU32::new(0),
        })
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.clock.cycles()
    }

    pub fn is_over_max_size(&self) -> bool {
        self.stream.bytes() >= self.settings.max_size
    }

    /// Seals and stores a chunk. Samples stop at the size limit. Other sources look at the limit themselves, since
    /// what they do past it is to count.
    pub fn append(&self, header: &Header, records: &[u8]) -> Result<(), Cause> {
        if header.kind == Kind::SAMPLES && self.stream.bytes() + records.len() as u64 > self.settings.max_size {
            return Err(Cause(Losses::OVER_MAX_SIZE));
        }
        self.stream.append(&header.sealed(records, self.now()), records)
    }

    /// Writes one small fact, at once.
    pub fn write<'a>(&self, fact: impl Into<Fact<'a>>) {
        Batch::<{ facts::SMALL }>::new(self).add(fact);
    }

    /// Says, once an image, that something does not work as intended.
    pub fn notice(&self, kind: u32, errno: Option<Errno>) {
        if self.notices_given.fetch_or(1 << kind, Relaxed) & 1 << kind == 0 {
            self.write(Notice { kind, errno: errno.map_or(0, |errno| errno.raw_os_error() as u32) });
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed)
    }

    /// True for the one caller who is to write the end.
    pub fn end(&self) -> bool {
        !self.has_ended.swap(true, Relaxed)
    }
}
