//! Which file a descriptor refers to, and that file's totals in the live file.
//!
//! The kernel is asked at a descriptor's first use, so it does not matter how the process came by it. The answer is
//! kept until the descriptor is closed or replaced.

use core::ffi::c_int;
use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use kymo_format::fact::Name;
use kymo_format::io::{self, Measure, Op};

use crate::os::stack;
use crate::os::text::{CStrBuffer, PATH_BYTES};
use crate::recorder::{self, Image, counts, names, state};

/// Bounds the memory of a program that makes up file names for hours.
const MAX_FILES: u32 = 1 << 14;

/// Ids by descriptor, 0 where unknown. A higher descriptor is looked up at every call.
#[unsafe(link_section = ".bss.tables")]
static IDS: [AtomicU32; 1 << 16] = [const { AtomicU32::new(0) }; 1 << 16];
static HIGHEST_DESCRIPTOR: AtomicU32 = AtomicU32::new(0);
static FILE_COUNT: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
pub struct File {
    image: &'static Image,
    id: u32,
}

/// Runs `call`. While recording, gives the image and the ticks that the call took as well.
#[inline(always)]
pub fn timed<T>(call: impl FnOnce() -> T) -> (T, Option<(&'static Image, u64)>) {
    let start = super::image().filter(|_| state::current().is_recording()).map(|image| (image, image.now()));
    let result = call();
    (result, start.map(|(image, start)| (image, image.now().saturating_sub(start))))
}

pub fn forget(descriptor: c_int) {
    if let Ok(descriptor) = u32::try_from(descriptor) {
        forget_range(descriptor..=descriptor);
    }
}

pub fn forget_range(descriptors: RangeInclusive<u32>) {
    let known = *descriptors.start() as usize..=HIGHEST_DESCRIPTOR.load(Relaxed).min(*descriptors.end()) as usize;
    IDS.get(known).unwrap_or_default().iter().for_each(|id| id.store(0, Relaxed));
}

impl File {
    #[inline]
    pub fn of(image: &'static Image, descriptor: c_int) -> Option<Self> {
        Self::known(descriptor).or_else(|| Self::look_up(image, descriptor))
    }

    /// Only if the descriptor has been used before.
    #[inline]
    pub fn known(descriptor: c_int) -> Option<Self> {
        let id = IDS.get(usize::try_from(descriptor).ok()?)?.load(Relaxed);
        super::image().filter(|_| id != 0).map(|image| Self { image, id })
    }

    /// A row that stands for no one file.
    pub fn labelled(image: &'static Image, label: &[u8]) -> Option<Self> {
        Some(Self { image, id: names::intern(image, name(label))?.fact.id })
    }

    #[cold]
    fn look_up(image: &'static Image, descriptor: c_int) -> Option<Self> {
        // A child of `vfork` has descriptors of its own, and its parent's memory.
        recorder::own_image()?;
        let found = stack::on_spare(|| {
            let (mut link, mut target) = (CStrBuffer::<48>::new(), [0; PATH_BYTES]);
            let link = link.format(format_args!("/proc/thread-self/fd/{descriptor}")).as_c_str();
            let length = rustix::fs::readlinkat_raw(rustix::fs::CWD, link, &mut target).ok()?;
            match names::intern_within(image, name(path_of(target.get(..length)?)), &FILE_COUNT, MAX_FILES) {
                Some(name) => Some(Self { image, id: name.fact.id }),
                None => Self::labelled(image, b"[other files]"),
            }
        });
        let Some(file) = found.flatten() else { return Self::labelled(image, b"[unknown]") };
        if let Some(place) = IDS.get(descriptor as usize) {
            HIGHEST_DESCRIPTOR.fetch_max(descriptor as u32, Relaxed);
            place.store(file.id, Relaxed);
        }
        Some(file)
    }

    #[inline]
    pub fn add_call(self, op: Op, bytes: i64, ticks: u64) {
        self.add(op, Measure::Calls, 1);
        self.add(op, Measure::Bytes, bytes as u64);
        self.add(op, Measure::Ticks, ticks);
    }

    #[inline]
    pub fn add(self, op: Op, measure: Measure, amount: u64) {
        self.add_at(op.index(measure), amount);
    }

    pub fn add_inline_call(self) {
        self.add_at(io::INLINE_CALLS, 1);
    }

    #[inline]
    fn add_at(self, index: usize, amount: u64) {
        if let Some(counter) = counts::shared(self.image, self.id + index as u32) {
            counter.fetch_add(amount, Relaxed);
        }
    }
}

fn name(text: &[u8]) -> Name<'_> {
    Name { kind: Name::IO_FILE, text, ..Name::default() }
}

/// A pipe or a socket is named by its kind alone. With its number, every connection would get a row.
fn path_of(link: &[u8]) -> &[u8] {
    match link {
        [b'/', ..] => link.strip_suffix(b" (deleted)").unwrap_or(link),
        _ if link.starts_with(b"pipe:") => b"[pipe]",
        _ if link.starts_with(b"socket:") => b"[socket]",
        _ => b"[events]",
    }
}
