//! The end of an image.

use core::ffi::{c_int, c_void};

use kymo_format::fact::{Exit, Fact, Lost};

use crate::os;
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::threads::{self, UsageScope};
use crate::recorder::{self, Image, cost, losses};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    /// What `at_quick_exit` calls. glibc passes such a handler the status.
    fn __cxa_at_quick_exit(handler: extern "C" fn(*mut c_void, c_int), library: *mut c_void) -> c_int;
}

/// Registered before `main` starts, so it runs after every other exit handler and every library's destructor.
pub fn register() {
    extern "C" fn after_everything(status: c_int, _: *mut c_void) {
        finish(status);
    }
    extern "C" fn after_quick_exit_handlers(_: *mut c_void, status: c_int) {
        finish(status);
    }
    // SAFETY: the handlers stay loaded.
    unsafe {
        on_exit(after_everything, core::ptr::null_mut());
        __cxa_at_quick_exit(after_quick_exit_handlers, core::ptr::null_mut());
    }
}

/// Writes the totals so far and then `last`, as one chunk if they fit.
pub fn write_totals(image: &Image, report: UsageScope, last: Option<Fact>) {
    let mut batch = FactBatch::<{ facts::SMALL }>::new(image);
    threads::add_usage(image, batch.add_clock_pair().add_usage(), report);
    cost::add_facts(image, &mut batch);
    if image.live.has_losses() {
        batch.add(Lost { losses: image.live.losses() });
    }
    if let Some(fact) = last {
        batch.add(fact);
    }
}

/// Before an exit or an exec.
pub fn end_sources(image: &'static Image) {
    crate::sources::ALL.iter().for_each(|source| source.end_image(image));
}

fn finish(status: c_int) {
    if let Some(image) = recorder::own_image().filter(|image| !image.has_ended()) {
        end_sources(image);
    }
    if let Some(image) = recorder::own_image().filter(|image| image.end()) {
        let all_stored =
            image.live.copy_all_slots(image, |header, records, cause| losses::count(image, header, records, cause));
        write_totals(image, UsageScope::All, Some(Exit { tick: image.now(), code: status as u32 & 0xff }.into()));
        image.send_to_server();
        super::relay::remove(image);
        if all_stored {
            image.live.remove();
        }
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn _exit(status: c_int) -> ! {
    finish(status);
    loop {
        // SAFETY: ends the process, which is all that the C library's `_exit` does.
        let _ = unsafe { os::syscall(libc::SYS_exit_group, [status as usize]) };
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[allow(non_snake_case)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}
