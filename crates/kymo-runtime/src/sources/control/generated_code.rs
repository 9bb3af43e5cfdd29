//! The collector API's calls that name code which the program generated. They are recorded while paused too.

use core::ffi::{c_char, c_int};

use kymo_format::fact::{GeneratedCode, GeneratedLines, Name};

use super::collector;
use crate::os::stack;
use crate::os::text::CStrBuffer;
use crate::recorder::facts::{self, FactBatch};
use crate::recorder::{counts, program_text};
use crate::unwind::site;

/// gprofng's `Lineno`: an offset and a line.
const LINE_BYTES: usize = 8;
const MAX_LINES: usize = 1 << 20;
const TABLE_BYTES_PER_FACT: usize = 512 * LINE_BYTES;

macro_rules! under_both_names {
    ($($load:ident $unload:ident;)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C" fn $load(
            name: *const c_char,
            _alias: *const c_char,
            file: *const c_char,
            start: u64,
            bytes: c_int,
            lines: c_int,
            table: *const u8,
        ) {
            // SAFETY: the program's own arguments.
            unsafe { load(name, file, start, bytes, lines, table) }
        }

        #[cfg_attr(not(test), unsafe(no_mangle))]
        extern "C" fn $unload(start: u64) {
            if let Some(image) = collector::image() {
                image.write(GeneratedCode { tick: image.now(), start: site::frame_of(image, start), ..GeneratedCode::default() });
            }
        }
    )*};
}

under_both_names! {
    collector_func_load collector_func_unload;
    __collector_func_load __collector_func_unload;
}

/// # Safety
/// The pointers must be null, or two C strings and a table of `lines` entries.
unsafe fn load(name: *const c_char, file: *const c_char, address: u64, bytes: c_int, lines: c_int, table: *const u8) {
    let Some(image) = collector::image() else { return };
    if bytes < 0 || lines < 0 {
        counts::add_repair(image, Name::BAD_SIZE, &[]);
    }
    let table_bytes = (lines.max(0) as usize).min(MAX_LINES) * LINE_BYTES;
    // SAFETY: the program passes C strings and a table of `lines` entries, or nulls.
    let (name, file, table) = unsafe {
        let text = |start| program_text::text(start, program_text::length_of(start));
        (text(name), text(file), if table.is_null() { &[] } else { core::slice::from_raw_parts(table, table_bytes) })
    };
    let mut by_address = CStrBuffer::<24>::new();
    let name =
        if name.is_empty() { by_address.format(format_args!("{address:#x}")).as_c_str().to_bytes() } else { name };
    let start = site::frame_of(image, address);
    stack::on_spare(|| {
        let mut batch = FactBatch::<{ facts::LARGE }>::new(image);
        batch.add(GeneratedCode { tick: image.now(), start, bytes: bytes.max(0) as u64, name, file });
        table.chunks(TABLE_BYTES_PER_FACT).for_each(|table| _ = batch.add(GeneratedLines { start, table }));
    });
}
