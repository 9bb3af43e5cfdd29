//! NVIDIA's CUPTI, which is loaded under `kymo run --cuda` when the program starts the CUDA driver.
//!
//! | Module | Does |
//! |---|---|
//! | `library` | Finds a CUPTI that starts, and keeps it out of the program's way. |
//! | `session` | Turns CUPTI's records on and off, and fetches them. |
//! | `sharing` | Leaves CUPTI, which serves one tool, to the program if that wants it. |
//! | `calls`, `roles`, `memory` | Get callbacks for the driver's calls on the program's threads. |
//! | `records`, `buffers` | Get the device's own times later, on any thread. |
//! | `correlation` | Where each call came from, which `calls` notes and `records` looks up. |

mod api;
mod buffers;
mod calls;
mod correlation;
mod library;
mod memory;
mod records;
mod roles;
mod session;
pub mod sharing;

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kymo_format::device::gap;
use kymo_format::layout::DEVICE_LIBRARY;
use kymo_format::settings::Flag;

use super::log;
use crate::os::atomic_ref::AtomicRef;
use crate::os::binary::Binary;
use crate::os::text::CStrBuffer;
use crate::os::{self, memory::leak};
use crate::recorder::{self, Image};
use api::Cupti;
use library::CuptiLibrary;

static WAS_TRIED: AtomicBool = AtomicBool::new(false);
/// Set while kymo is CUPTI's tool.
static CUPTI: AtomicRef<Cupti> = AtomicRef::new();

/// Something that is missing from the whole recording.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Gap {
    /// One of [`gap`].
    cause: u32,
    /// CUPTI's version or error, or 0.
    detail: u32,
}

impl Gap {
    const fn of(cause: u32) -> Self {
        Self { cause, detail: 0 }
    }

    #[cold]
    fn report(self, image: &Image) {
        let mut detail = CStrBuffer::<16>::new();
        let detail = detail.format(format_args!("{}", self.detail)).as_c_str().to_bytes();
        if let Some(counter) = log::gap(image, self.cause, detail) {
            counter.store(1, Relaxed);
        }
    }
}

/// `InitializeInjection` in `jumps/device_tool.c` calls this. So does the OpenACC side, for a driver that was not told
/// of kymo.
#[cfg_attr(not(test), unsafe(export_name = "__kymo_cupti_start"))]
pub extern "C" fn start() {
    if !WAS_TRIED.load(Relaxed)
        && !WAS_TRIED.swap(true, Relaxed)
        && let Some(image) = recorder::image()
        && let Err(gap) = os::preserving_errno(|| start_any(image))
    {
        gap.report(image);
    }
}

/// At exit, records why a program that loaded the driver has no device times. Nothing else would report it.
pub fn look_for_driver_at_exit() {
    extern "C" fn look() {
        // In a forked child, a thread that is gone may hold the loader's lock.
        if let Some(image) = recorder::own_image().filter(|image| image.fork_depth == 0)
            && !WAS_TRIED.load(Relaxed)
            && let Err(gap) = check_requested(image)
            && Binary::find(|binary| binary.stem() == b"libcuda").is_some()
        {
            gap.report(image);
        }
    }
    // SAFETY: the handler stays loaded.
    unsafe { libc::atexit(look) };
}

/// For a forked child, in which CUDA does not work.
pub fn forget() {
    CUPTI.set(None);
}

fn variable<'a>(name: &CStr) -> Option<&'a CStr> {
    // SAFETY: the name ends in a NUL, and so does a variable's value.
    unsafe { libc::getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }.filter(|it| !it.is_empty())
}

/// Whether the user asked for CUPTI, and for no other tool of the driver's.
fn check_requested(image: &Image) -> Result<(), Gap> {
    let is_another = |tool: &CStr| !tool.to_bytes().ends_with(DEVICE_LIBRARY.as_bytes());
    if !image.settings.has(Flag::CUDA) {
        Err(Gap::of(gap::CUDA_NOT_REQUESTED))
    } else if variable(c"CUDA_INJECTION64_PATH").is_some_and(is_another) {
        Err(Gap::of(gap::CUDA_OTHER_TOOL))
    } else {
        Ok(())
    }
}

#[cold]
fn start_any(image: &Image) -> Result<(), Gap> {
    check_requested(image)?;
    let (library, subscribed) = match variable(c"KYMO_CUPTI") {
        Some(chosen) => subscribe(chosen)?,
        None if Binary::find(sharing::holds_cupti).is_some() => return Err(Gap::of(gap::CUPTI_TAKEN)),
        None => library::search(subscribe)?,
    };
    // From here on it may have threads and exit handlers, so it stays loaded whatever happens.
    let library = library.keep_loaded();
    let cupti = leak(subscribed).ok_or(Gap::of(gap::NO_CUPTI))?;
    session::begin(image, cupti)?;
    // SAFETY: this CUPTI has just taken the subscription.
    if let Err(status) = unsafe { roles::enable(cupti) } {
        Gap { cause: gap::CUDA_CALLS_UNHEARD, detail: status }.report(image);
    }
    sharing::watch(&library);
    Ok(())
}

/// A library that refuses is unloaded again.
fn subscribe(path: &CStr) -> Result<(CuptiLibrary, Cupti), Gap> {
    let library = CuptiLibrary::open(path).ok_or(Gap::of(gap::NO_CUPTI))?;
    // SAFETY: these are the loader's addresses.
    let mut cupti = unsafe { Cupti::of(|name| library.symbol(name)) }.ok_or(Gap::of(gap::UNKNOWN_CUPTI))?;
    // SAFETY: CUPTI's own function.
    check(unsafe { (cupti.get_version)(&mut cupti.version) })?;
    if !api::is_known_version(cupti.version) {
        return Err(Gap { cause: gap::UNKNOWN_CUPTI, detail: cupti.version });
    }
    // SAFETY: CUPTI's own function, and the callback stays loaded.
    check(unsafe { (cupti.subscribe)(&mut cupti.subscriber, calls::on_call, core::ptr::null_mut()) })?;
    Ok((library, cupti))
}

fn check(status: api::Status) -> Result<(), Gap> {
    if status == api::SUCCESS { Ok(()) } else { Err(Gap { cause: gap::CUPTI_REFUSED, detail: status }) }
}
