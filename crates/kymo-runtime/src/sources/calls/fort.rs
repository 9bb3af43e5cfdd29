//! The profiling hooks of the classic Flang and PGI runtime.

use core::ffi::{c_char, c_int, c_long};

use kymo_format::calls::{Event, Hook, Transfer};
use kymo_format::fact::Name;
use rustix::io::Errno;

use super::thread::{self, Hooks};
use crate::recorder::live_file::Loss;
use crate::recorder::{self, Image, counts, names, program_text, state};

/// Any value but 0 switches the runtime's message and copy hooks on.
#[cfg_attr(kymo_preload, unsafe(no_mangle))]
extern "C" fn __fort_prof_init() -> c_int {
    recorder::image().is_some().into()
}

/// There is nothing to flush, and it may come without an `init`.
#[cfg_attr(kymo_preload, unsafe(no_mangle))]
extern "C" fn __fort_prof_term() {}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
unsafe extern "C" fn __fort_prof_function_entry(
    line: c_int,
    _lines: c_int,
    _calling_line: c_int,
    function: *const c_char,
    file: *const c_char,
    function_length: c_int,
    file_length: c_int,
) {
    let Some(image) = recorder::image() else { return };
    // SAFETY: the program's own arguments. Neither text ends in a NUL.
    let (text, file) = unsafe {
        (program_text::name(image, function, function_length.into()), program_text::text(file, file_length.into()))
    };
    let (text, file) = (program_text::or_unnamed(text.trim_ascii_end()), file.trim_ascii_end());
    let wanted = Name { kind: Name::FORT_FUNCTION, text, file, line: line.max(0) as u32, ..Name::default() };
    let done = thread::with(image, |hooks| hooks.calls.enter_named(image, names::intern(image, wanted)));
    if done.is_none() && state::current().is_recording() {
        counts::add_shared(image, wanted);
    }
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
extern "C" fn __fort_prof_function_exit() {
    let Some(image) = recorder::image() else { return };
    thread::with(image, |Hooks { calls, .. }| {
        match calls.stack.iter().rposition(|open| open.named(Name::FORT_FUNCTION).is_some()) {
            Some(index) => calls.close(image, index),
            None => counts::add_repair(image, Name::UNMATCHED_END, &[]),
        }
    });
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
extern "C" fn __fort_prof_line_entry(line: c_int) {
    with_hooks(|image, Hooks { calls, .. }| {
        let Some((open, function)) =
            calls.stack.iter().rev().find_map(|open| Some((open, open.named(Name::FORT_FUNCTION)?)))
        else {
            return counts::add_repair(image, Name::LINE_OUTSIDE_FUNCTION, &[]);
        };
        match names::intern(image, Name { kind: Name::FORT_LINE, line: line.max(0) as u32, ..function.fact }) {
            None => image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into()),
            Some(name) if open.is_recorded => _ = calls.note(image, Some(name), |id| Event::Line { id }),
            // With its function off the timeline, the line's time would go to another.
            Some(name) => calls.count(image, name.fact.id),
        }
    });
}

/// For events that mean nothing outside their thread's state, and are lost without it.
fn with_hooks(work: impl FnOnce(&'static Image, &mut Hooks)) {
    if let Some(image) = recorder::image()
        && thread::with(image, |hooks| work(image, hooks)).is_none()
        && state::current().is_recording()
    {
        image.live.count_loss(Loss::Events, 1, Errno::BUSY.into());
    }
}

fn transfer(hook: Hook, peer: c_int, bytes: c_long, request: c_int) {
    with_hooks(|image, hooks| {
        if bytes < 0 {
            counts::add_repair(image, Name::BAD_SIZE, &[]);
        }
        hooks.calls.note_unnamed(image, &Event::Transfer(Transfer { hook, peer, bytes: bytes.max(0) as u64, request }));
    });
}

macro_rules! transfer_hooks {
    ($($name:ident($($parameter:ident: $type:ty),*) => $hook:ident($peer:expr, $bytes:expr, $request:expr);)*) => {$(
        #[cfg_attr(kymo_preload, unsafe(no_mangle))]
        extern "C" fn $name($($parameter: $type),*) {
            transfer(Hook::$hook, $peer, $bytes, $request);
        }
    )*};
}

transfer_hooks! {
    __fort_prof_send(peer: c_int, bytes: c_long) => Send(peer, bytes, 0);
    __fort_prof_send_done(peer: c_int) => SendDone(peer, 0, 0);
    __fort_prof_recv(peer: c_int, bytes: c_long) => Recv(peer, bytes, 0);
    __fort_prof_recv_done(peer: c_int) => RecvDone(peer, 0, 0);
    __fort_prof_copy(bytes: c_long) => Copy(0, bytes, 0);
    __fort_prof_copy_done() => CopyDone(0, 0, 0);
    __fort_prof_asend(peer: c_int, bytes: c_long, request: c_int) => Asend(peer, bytes, request);
    __fort_prof_asend_done(peer: c_int) => AsendDone(peer, 0, 0);
    __fort_prof_arecv(peer: c_int, bytes: c_long, request: c_int) => Arecv(peer, bytes, request);
    __fort_prof_arecv_done(peer: c_int) => ArecvDone(peer, 0, 0);
    __fort_prof_await(request: c_int) => Await(0, 0, request);
    __fort_prof_await_done(request: c_int) => AwaitDone(0, 0, request);
}
