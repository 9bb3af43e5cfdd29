//! The profiling hooks of the classic Flang and PGI runtime.

use core::ffi::{c_char, c_int, c_long};

use kymo_format::calls::{Event, Hook, Transfer};
use kymo_format::fact::Name;
use rustix::io::Errno;

use crate::recorder::live_file::Loss;
use crate::recorder::{self, Image, counts, names, program_text, state};
use crate::regions::{self, stack::RegionStack};

/// Any value but 0 switches the runtime's message and copy hooks on.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __fort_prof_init() -> c_int {
    recorder::image().is_some().into()
}

/// There is nothing to flush, and it may come without an `init`.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __fort_prof_term() {}

#[cfg_attr(not(test), unsafe(no_mangle))]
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
    regions::begin(image, Name { kind: Name::FORT_FUNCTION, text, file, line: line.max(0) as u32, ..Name::default() });
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __fort_prof_function_exit() {
    if let Some(image) = recorder::image() {
        regions::end_innermost(image, Name::FORT_FUNCTION);
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __fort_prof_line_entry(line: c_int) {
    with_stack(|image, stack| {
        let Some((open, function)) =
            stack.running().find_map(|(_, &open)| Some((open, open.named(Name::FORT_FUNCTION)?)))
        else {
            return counts::add_repair(image, Name::LINE_OUTSIDE_FUNCTION, &[]);
        };
        match names::intern(image, Name { kind: Name::FORT_LINE, line: line.max(0) as u32, ..function.fact }) {
            None => image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into()),
            Some(name) if open.is_recorded() => stack.record_or_count(image, name, |id| Event::Line { id }),
            // Its function is not recorded, so a record would give the line's time to another function.
            Some(name) => stack.count(image, name.fact.id),
        }
    });
}

/// For events that need the thread's stack. Where that is busy, they are counted as lost.
fn with_stack(work: impl FnOnce(&'static Image, &mut RegionStack)) {
    if let Some(image) = recorder::image()
        && regions::with_current_stack(image, |stack| work(image, stack)).is_none()
        && state::current().is_recording()
    {
        image.live.count_loss(Loss::Events, 1, Errno::BUSY.into());
    }
}

fn transfer(hook: Hook, peer: c_int, bytes: c_long, request: c_int) {
    with_stack(|image, stack| {
        if bytes < 0 {
            counts::add_repair(image, Name::BAD_SIZE, &[]);
        }
        stack.record_unnamed(image, &Event::Transfer(Transfer { hook, peer, bytes: bytes.max(0) as u64, request }));
    });
}

macro_rules! transfer_hooks {
    ($($name:ident($($parameter:ident: $type:ty),*) => $hook:ident($peer:expr, $bytes:expr, $request:expr);)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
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
