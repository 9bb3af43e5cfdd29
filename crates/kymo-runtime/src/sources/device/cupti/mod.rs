//! NVIDIA's CUPTI, which is loaded when the program starts the CUDA driver.
//!
//! `calls` hears the driver's calls on the program's threads, and notes in `causes` where each came from. `records`
//! gets the device's own times later, on any thread, and looks the cause up.

mod api;
mod buffers;
mod calls;
mod causes;
mod records;

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kymo_format::device::gap;

use super::log;
use crate::os::binary::Binary;
use crate::os::published::Published;
use crate::os::text::{PATH_BYTES, Text};
use crate::os::{self, memory, resolve};
use crate::recorder::{self, Image};
use api::Cupti;

/// Newest first. One that is too new for the driver refuses to start, and the next is tried.
const LIBRARIES: [&CStr; 4] = [c"libcupti.so.13", c"libcupti.so.12", c"libcupti.so.11.8", c"libcupti.so"];
/// Under a toolkit's root.
const DIRECTORIES: [&[u8]; 2] = [b"/extras/CUPTI/lib64/", b"/lib64/"];

static WAS_TRIED: AtomicBool = AtomicBool::new(false);
static CUPTI: Published<Cupti> = Published::new();

/// One of `gap`, with a number for its detail.
type Failure = (u32, u32);

/// What `InitializeInjection` leads to. OpenACC calls it too, for a driver that was not told of kymo.
#[cfg_attr(kymo_preload, unsafe(export_name = "__kymo_cupti_start"))]
pub extern "C" fn start() {
    if !WAS_TRIED.load(Relaxed)
        && !WAS_TRIED.swap(true, Relaxed)
        && let Some(image) = recorder::image()
        && let Err((cause, number)) = os::keeping_errno(|| start_any(image))
    {
        let mut detail = Text::<16>::new();
        let counter = log::gap(image, cause, detail.format(format_args!("{number}")).as_c_str().to_bytes());
        counter.into_iter().for_each(|counter| counter.store(1, Relaxed));
    }
}

/// For a forked child, in which CUDA does not work.
pub fn forget() {
    CUPTI.set(None);
}

fn variable<'a>(name: &CStr) -> Option<&'a CStr> {
    // SAFETY: the name ends in a NUL, and so does a variable's value.
    unsafe { libc::getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }.filter(|it| !it.is_empty())
}

#[cold]
fn start_any(image: &Image) -> Result<(), Failure> {
    let chosen = variable(c"KYMO_CUPTI");
    if chosen.is_some_and(|chosen| chosen.to_bytes().trim_ascii().eq_ignore_ascii_case(b"off")) {
        return Ok(());
    } else if let Some(path) = chosen {
        return start_with(image, path);
    } else if Binary::find(|binary| binary.stem() == b"libcupti").is_some() {
        // It serves one tool, and taking it would break the one that loaded it.
        return Err((gap::CUPTI_TAKEN, 0));
    }
    let roots = [variable(c"CUDA_HOME"), variable(c"CUDA_PATH"), Some(c"/usr/local/cuda")].into_iter().flatten();
    let places = roots.flat_map(|root| DIRECTORIES.map(|directory| (root, directory)));
    let mut failure = (gap::NO_CUPTI, 0);
    for (root, directory) in [(c"", &b""[..])].into_iter().chain(places) {
        for name in LIBRARIES {
            let mut path = Text::<PATH_BYTES>::new();
            match start_with(image, path.push(root.to_bytes()).push(directory).push(name.to_bytes()).as_c_str()) {
                Err(other) => failure = failure.max(other),
                Ok(()) => return Ok(()),
            }
        }
    }
    Err(failure)
}

fn start_with(image: &Image, path: &CStr) -> Result<(), Failure> {
    // SAFETY: the path ends in a NUL. The library stays loaded, since it may have threads and exit handlers.
    let library = resolve::quietly(|| unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) });
    let cupti = Cupti::of(library.ok_or((gap::NO_CUPTI, 0))?).and_then(memory::keep).ok_or((gap::UNKNOWN_CUPTI, 0))?;
    let check = |status| if status == 0 { Ok(()) } else { Err((gap::CUPTI_REFUSED, status)) };
    let (mut version, mut subscriber) = (0, core::ptr::null_mut());
    // SAFETY: CUPTI's own functions, in the order that it asks for. The callbacks stay loaded.
    unsafe {
        check((cupti.version)(&mut version))?;
        api::is_known_version(version).then_some(()).ok_or((gap::UNKNOWN_CUPTI, version))?;
        check((cupti.subscribe)(&mut subscriber, calls::on_call, core::ptr::null_mut()))?;
        let enabled = check((cupti.register_buffers)(buffers::give, records::take_buffer))
            .and_then(|()| check((cupti.enable_records)(api::KERNEL_RECORD)))
            .and_then(|()| check((cupti.enable_records)(api::COPY_RECORD)));
        enabled.inspect_err(|_| _ = (cupti.unsubscribe)(subscriber))?;
        (cupti.enable_records)(api::PEER_COPY_RECORD);
        causes::prepare();
        CUPTI.set(Some(cupti));
        calls::enable(cupti, subscriber);
        set_unflushed(image, true);
        // Registered after the driver's own exit handlers, so it runs while the driver still works.
        libc::atexit(flush_at_exit);
    }
    Ok(())
}

fn set_unflushed(image: &Image, is_unflushed: bool) {
    log::gap(image, gap::CUPTI_UNFLUSHED, &[]).into_iter().for_each(|flag| flag.store(is_unflushed.into(), Relaxed));
}

extern "C" fn flush_at_exit() {
    if let Some((cupti, image)) = CUPTI.get().zip(recorder::own_image()) {
        // SAFETY: CUPTI has started, and this is none of its callbacks.
        set_unflushed(image, unsafe { (cupti.flush)(api::FORCED_FLUSH) } != 0 || !buffers::are_all_back());
    }
}
