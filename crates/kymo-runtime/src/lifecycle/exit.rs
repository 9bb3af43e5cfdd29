//! The end of an image.

use core::ffi::{c_int, c_void};

use kymo_format::fact::{Exec, Exit, Fact, Lost};

use super::start_cost::Stopwatch;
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

/// Writes the totals so far.
pub fn write_totals(image: &Image, report: UsageScope) {
    write_totals_with(image, Some(report), None);
}

/// The same and then an image's last fact, as one chunk if they fit. Its stopwatch has run since the end began.
fn write_totals_with(image: &Image, report: Option<UsageScope>, end: Option<(Fact, Stopwatch)>) {
    let mut batch = FactBatch::<{ facts::SMALL }>::paced(image, recorder::room::Use::Totals);
    // From a second pair without an exit, readers conclude that there is a live file.
    if image.live.is_made() || image.has_ended() {
        batch.add_clock_pair();
    }
    batch.add_usage();
    if let Some(report) = report {
        threads::add_usage(image, &mut batch, report);
    }
    let (last, stopwatch) = end.unzip();
    if let Some(stopwatch) = stopwatch {
        stopwatch.charge(image);
    }
    cost::add_facts(image, &mut batch);
    if image.live.has_losses() {
        batch.add(Lost { losses: image.live.losses() });
    }
    if let Some(fact) = last {
        batch.add(fact);
    }
}

/// The open chunks stay in the live file, so recording can go on if the exec fails.
pub fn before_exec(image: &'static Image, path: &[u8], stopwatch: Stopwatch) {
    // Such a child is in no report, so it needs no counters and no figures for its thread.
    let only_spawns = image.fork_depth > 0 && !image.live.is_begun();
    if !only_spawns {
        end_sources(image);
        image.live.copy_private_slots(image);
    }
    let exec = Exec { tick: image.now(), failed: false, path };
    write_totals_with(image, (!only_spawns).then_some(UsageScope::All), Some((exec.into(), stopwatch)));
}

fn end_sources(image: &'static Image) {
    crate::sources::ALL.iter().for_each(|source| source.end_image(image));
    super::archive::finish_copies();
}

fn finish(status: c_int) {
    let stopwatch = Stopwatch::start();
    if let Some(image) = recorder::own_image().filter(|image| !image.has_ended()) {
        end_sources(image);
    }
    if let Some(image) = recorder::own_image().filter(|image| image.end()) {
        let all_stored =
            image.live.copy_all_slots(image, |header, records, cause| losses::count(image, header, records, cause));
        let exit = Exit { tick: image.now(), code: status as u32 & 0xff };
        write_totals_with(image, Some(UsageScope::All), Some((exit.into(), stopwatch)));
        image.send_to_server();
        super::relay::remove(image);
        if all_stored {
            image.live.remove(image);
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
