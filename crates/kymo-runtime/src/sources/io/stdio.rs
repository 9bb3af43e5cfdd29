//! The calls that take or make a `FILE`. Bytes are those that the program gave or got, buffered or not. The library of
//! jumps turns `printf` and `scanf` into the forms that take a list.

use core::ffi::{c_char, c_int, c_void};

use kymo_format::io::Measure;
use kymo_format::io::Op::{self, Read, Write};
use libc::EOF;

use super::files::{self, File, timed};
use super::posix;
use super::stream::Stream;

type CStrBuffer = *mut c_char;
type Data = *mut c_void;
/// A `va_list`.
type List = *mut c_void;

#[inline(always)]
fn count<T: Copy>(op: Op, descriptor: Option<c_int>, bytes: impl FnOnce(T) -> usize, call: impl FnOnce() -> T) -> T {
    let (result, took) = timed(call);
    if let Some(((image, ticks), descriptor)) = took.zip(descriptor)
        && let Some(file) = File::of(image, descriptor)
    {
        file.add_call(op, bytes(result) as i64, ticks);
    }
    result
}

fn length(text: CStrBuffer) -> usize {
    // SAFETY: the C library has just read or written it as a string.
    if text.is_null() { 0 } else { unsafe { libc::strlen(text) } }
}

fn items(op: Op, stream: Stream, size: usize, call: impl FnOnce() -> usize) -> usize {
    count(op, stream.descriptor(), |items: usize| items.saturating_mul(size), call)
}

fn byte(op: Op, stream: Stream, call: impl FnOnce() -> c_int) -> c_int {
    count(op, stream.descriptor(), |byte| usize::from(byte != EOF), call)
}

/// What the inline `getc_unlocked` and `putc_unlocked` call at the end of the buffer.
fn inline_byte(op: Op, stream: Stream, call: impl FnOnce() -> c_int) -> c_int {
    let note = |byte| {
        stream.descriptor().and_then(File::known).inspect(|file| file.add_inline_call());
        usize::from(byte != EOF)
    };
    count(op, stream.descriptor(), note, call)
}

fn unread(stream: Stream, call: impl FnOnce() -> c_int) -> c_int {
    let (byte, took) = timed(call);
    if let Some(file) = stream.descriptor().and_then(File::known).filter(|_| took.is_some() && byte != EOF) {
        file.add(Read, Measure::Bytes, -1i64 as u64);
    }
    byte
}

fn put_text(stream: Stream, text: CStrBuffer, newlines: usize, call: impl FnOnce() -> c_int) -> c_int {
    count(Write, stream.descriptor(), |result| if result < 0 { 0 } else { length(text) + newlines }, call)
}

fn get_text(stream: Stream, newlines: usize, call: impl FnOnce() -> CStrBuffer) -> CStrBuffer {
    count(Read, stream.descriptor(), |text: CStrBuffer| if text.is_null() { 0 } else { length(text) + newlines }, call)
}

fn get_line(stream: Stream, call: impl FnOnce() -> isize) -> isize {
    count(Read, stream.descriptor(), |bytes: isize| bytes.max(0) as usize, call)
}

fn print(descriptor: Option<c_int>, call: impl FnOnce() -> c_int) -> c_int {
    count(Write, descriptor, |bytes: c_int| bytes.max(0) as usize, call)
}

fn scan(stream: Stream, call: impl FnOnce() -> c_int) -> c_int {
    let before = stream.position();
    let bytes = |_| stream.position().zip(before).map_or(0, |(after, before)| after.bytes_since(before) as usize);
    count(Read, stream.descriptor(), bytes, call)
}

/// The bytes were counted when they were buffered, so this adds only the time.
fn flush(stream: Stream, call: impl FnOnce() -> c_int) -> c_int {
    let file = stream.descriptor().and_then(File::known);
    let (result, took) = timed(call);
    if let Some((file, (_, ticks))) = file.zip(took) {
        file.add(Write, Measure::Ticks, ticks);
    }
    result
}

fn opening(call: impl FnOnce() -> Stream) -> Stream {
    posix::opening_as(|stream: Stream| stream.descriptor().unwrap_or(-1), call)
}

fn reopening(old: Stream, call: impl FnOnce() -> Stream) -> Stream {
    files::forget(old.descriptor().unwrap_or(-1));
    opening(call)
}

fn closing(stream: Stream, call: impl FnOnce() -> c_int) -> c_int {
    let op = if stream.has_output_waiting() { Write } else { Op::Open };
    posix::closing(op, stream.descriptor().unwrap_or(-1), call)
}

wrap_io! {
    fn fwrite(from: Data, size: usize, count: usize, to: Stream) -> usize = items(Write, to, size);
    fn fwrite_unlocked(from: Data, size: usize, count: usize, to: Stream) -> usize = items(Write, to, size);
    fn fread(to: Data, size: usize, count: usize, from: Stream) -> usize = items(Read, from, size);
    fn fread_unlocked(to: Data, size: usize, count: usize, from: Stream) -> usize = items(Read, from, size);
    fn __fread_chk(to: Data, room: usize, size: usize, count: usize, from: Stream) -> usize = items(Read, from, size);
    fn __fread_unlocked_chk(to: Data, room: usize, size: usize, count: usize, from: Stream) -> usize
        = items(Read, from, size);

    fn fputc(value: c_int, to: Stream) -> c_int = byte(Write, to);
    fn fputc_unlocked(value: c_int, to: Stream) -> c_int = byte(Write, to);
    fn putc(value: c_int, to: Stream) -> c_int = byte(Write, to);
    fn putc_unlocked(value: c_int, to: Stream) -> c_int = byte(Write, to);
    fn _IO_putc(value: c_int, to: Stream) -> c_int = byte(Write, to);
    fn putchar(value: c_int) -> c_int = byte(Write, Stream::output());
    fn putchar_unlocked(value: c_int) -> c_int = byte(Write, Stream::output());
    fn __overflow(to: Stream, value: c_int) -> c_int = inline_byte(Write, to);

    fn fgetc(from: Stream) -> c_int = byte(Read, from);
    fn fgetc_unlocked(from: Stream) -> c_int = byte(Read, from);
    fn getc(from: Stream) -> c_int = byte(Read, from);
    fn getc_unlocked(from: Stream) -> c_int = byte(Read, from);
    fn _IO_getc(from: Stream) -> c_int = byte(Read, from);
    fn getchar() -> c_int = byte(Read, Stream::input());
    fn getchar_unlocked() -> c_int = byte(Read, Stream::input());
    fn __uflow(from: Stream) -> c_int = inline_byte(Read, from);
    fn ungetc(value: c_int, to: Stream) -> c_int = unread(to);

    fn fputs(text: CStrBuffer, to: Stream) -> c_int = put_text(to, text, 0);
    fn fputs_unlocked(text: CStrBuffer, to: Stream) -> c_int = put_text(to, text, 0);
    fn puts(text: CStrBuffer) -> c_int = put_text(Stream::output(), text, 1);

    fn fgets(to: CStrBuffer, most: c_int, from: Stream) -> CStrBuffer = get_text(from, 0);
    fn fgets_unlocked(to: CStrBuffer, most: c_int, from: Stream) -> CStrBuffer = get_text(from, 0);
    fn __fgets_chk(to: CStrBuffer, room: usize, most: c_int, from: Stream) -> CStrBuffer = get_text(from, 0);
    fn __fgets_unlocked_chk(to: CStrBuffer, room: usize, most: c_int, from: Stream) -> CStrBuffer = get_text(from, 0);
    fn gets(to: CStrBuffer) -> CStrBuffer = get_text(Stream::input(), 1);
    fn __gets_chk(to: CStrBuffer, room: usize) -> CStrBuffer = get_text(Stream::input(), 1);
    fn getline(line: Data, room: Data, from: Stream) -> isize = get_line(from);
    fn getdelim(line: Data, room: Data, end: c_int, from: Stream) -> isize = get_line(from);
    fn __getdelim(line: Data, room: Data, end: c_int, from: Stream) -> isize = get_line(from);

    fn vfprintf(to: Stream, format: CStrBuffer, list: List) -> c_int = print(to.descriptor());
    fn __vfprintf_chk(to: Stream, level: c_int, format: CStrBuffer, list: List) -> c_int = print(to.descriptor());
    fn vprintf(format: CStrBuffer, list: List) -> c_int = print(Stream::output().descriptor());
    fn __vprintf_chk(level: c_int, format: CStrBuffer, list: List) -> c_int = print(Stream::output().descriptor());
    fn vdprintf(to: c_int, format: CStrBuffer, list: List) -> c_int = print(Some(to));
    fn __vdprintf_chk(to: c_int, level: c_int, format: CStrBuffer, list: List) -> c_int = print(Some(to));

    fn vfscanf(from: Stream, format: CStrBuffer, list: List) -> c_int = scan(from);
    fn __isoc99_vfscanf(from: Stream, format: CStrBuffer, list: List) -> c_int = scan(from);
    fn __isoc23_vfscanf(from: Stream, format: CStrBuffer, list: List) -> c_int = scan(from);
    fn vscanf(format: CStrBuffer, list: List) -> c_int = scan(Stream::input());
    fn __isoc99_vscanf(format: CStrBuffer, list: List) -> c_int = scan(Stream::input());
    fn __isoc23_vscanf(format: CStrBuffer, list: List) -> c_int = scan(Stream::input());

    fn fflush(stream: Stream) -> c_int = flush(stream);
    fn fflush_unlocked(stream: Stream) -> c_int = flush(stream);

    fn fopen(path: CStrBuffer, mode: CStrBuffer) -> Stream = opening();
    fn fopen64(path: CStrBuffer, mode: CStrBuffer) -> Stream = opening();
    fn tmpfile() -> Stream = opening();
    fn tmpfile64() -> Stream = opening();
    fn freopen(path: CStrBuffer, mode: CStrBuffer, old: Stream) -> Stream = reopening(old);
    fn freopen64(path: CStrBuffer, mode: CStrBuffer, old: Stream) -> Stream = reopening(old);
    fn fclose(stream: Stream) -> c_int = closing(stream);
    fn pclose(stream: Stream) -> c_int = closing(stream);
    fn endmntent(stream: Stream) -> c_int = closing(stream);
}
