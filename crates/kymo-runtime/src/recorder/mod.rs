//! The files of one process image, and what every source needs to write to them.

mod affinity;
pub mod allowance;
pub mod chores;
pub mod counts;
pub mod facts;
pub mod lane;
pub mod live_file;
pub mod losses;
pub mod names;
mod process_page;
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
use live_file::LiveFile;
use process_page::PAGE;
use stream::{Cause, Stream};

/// The same as the page's, but a child process inherits it.
static INHERITED_IMAGE: Published<Image> = Published::new();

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
    PAGE.image.get()
}

/// The same, or in a child that has none, the image of the process that forked it.
pub fn inherited_image() -> Option<&'static Image> {
    INHERITED_IMAGE.get()
}

/// The same, but never the parent's in a child that shares its memory, as that of `vfork` does. It costs a system call.
pub fn own_image() -> Option<&'static Image> {
    image().filter(|image| image.pid == os::pid())
}

pub fn publish(image: Option<&'static Image>) {
    INHERITED_IMAGE.set(image);
    PAGE.image.set(image);
}

/// Once a program, before its first image.
pub fn prepare() {
    process_page::empty_in_children();
    state::start();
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
            stream: Stream::create(path(STREAM_EXTENSION)?, clock).ok()?,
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
        let result = self.stream.append(&header.sealed(records, self.now()), records);
        // A network file system may have accepted earlier chunks, and dropped them.
        if result.is_err() && !self.live.has_losses() && self.stream.has_lost_writes() {
            self.live.doubt_losses();
        }
        result
    }

    /// Has other hosts see the stream, and learns of writes that failed after they were accepted.
    pub fn send_to_server(&self) {
        if let Err(errno) = self.stream.send_to_server() {
            self.live.count_loss(live_file::Loss::Facts, 1, errno.into());
            self.live.doubt_losses();
        }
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
