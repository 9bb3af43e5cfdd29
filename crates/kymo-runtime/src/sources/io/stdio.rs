//! The calls that take or make a `FILE`. Bytes are those that the program gave or got, buffered or not. The library of
//! jumps turns `printf` and `scanf` into the forms that take a list.

use core::ffi::{c_int, c_void};

use kymo_format::io::Measure;
use kymo_format::io::Op::{self, Read, Write};
use libc::EOF;

use super::c_types::{CFile, CText};
use super::files::{self, File, timed};
use super::posix;

type Data = *mut c_void;

type VaList = *mut c_void;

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

fn items(op: Op, stream: CFile, size: usize, call: impl FnOnce() -> usize) -> usize {
    count(op, stream.descriptor(), |items: usize| items.saturating_mul(size), call)
}

fn byte(op: Op, stream: CFile, call: impl FnOnce() -> c_int) -> c_int {
    count(op, stream.descriptor(), |byte| usize::from(byte != EOF), call)
}

/// What the inline `getc_unlocked` and `putc_unlocked` call at the end of the buffer.
fn inline_byte(op: Op, stream: CFile, call: impl FnOnce() -> c_int) -> c_int {
    let note = |byte| {
        if let Some(file) = stream.descriptor().and_then(File::known) {
            file.add_inline_call();
        }
        usize::from(byte != EOF)
    };
    count(op, stream.descriptor(), note, call)
}

fn unread(stream: CFile, call: impl FnOnce() -> c_int) -> c_int {
    let (byte, took) = timed(call);
    if let Some(file) = stream.descriptor().and_then(File::known).filter(|_| took.is_some() && byte != EOF) {
        file.add(Read, Measure::Bytes, -1i64 as u64);
    }
    byte
}

fn put_text(stream: CFile, text: CText, newlines: usize, call: impl FnOnce() -> c_int) -> c_int {
    count(Write, stream.descriptor(), |result| if result < 0 { 0 } else { text.length().unwrap_or(0) + newlines }, call)
}

fn get_text(stream: CFile, newlines: usize, call: impl FnOnce() -> CText) -> CText {
    count(Read, stream.descriptor(), |text: CText| text.length().map_or(0, |length| length + newlines), call)
}

fn get_line(stream: CFile, call: impl FnOnce() -> isize) -> isize {
    count(Read, stream.descriptor(), |bytes: isize| bytes.max(0) as usize, call)
}

fn print(descriptor: Option<c_int>, call: impl FnOnce() -> c_int) -> c_int {
    count(Write, descriptor, |bytes: c_int| bytes.max(0) as usize, call)
}

fn scan(stream: CFile, call: impl FnOnce() -> c_int) -> c_int {
    let before = stream.position();
    let bytes = |_| stream.position().zip(before).map_or(0, |(after, before)| after.bytes_since(before) as usize);
    count(Read, stream.descriptor(), bytes, call)
}

/// The bytes were counted when they were buffered, so this adds only the time.
fn flush(stream: CFile, call: impl FnOnce() -> c_int) -> c_int {
    let file = stream.descriptor().and_then(File::known);
    let (result, took) = timed(call);
    if let Some((file, (_, ticks))) = file.zip(took) {
        file.add(Write, Measure::Ticks, ticks);
    }
    result
}

fn opening(call: impl FnOnce() -> CFile) -> CFile {
    posix::opening_as(|stream: CFile| stream.descriptor().unwrap_or(-1), call)
}

fn reopening(old: CFile, call: impl FnOnce() -> CFile) -> CFile {
    files::forget(old.descriptor().unwrap_or(-1));
    opening(call)
}

fn closing(stream: CFile, call: impl FnOnce() -> c_int) -> c_int {
    let op = if stream.has_output_waiting() { Write } else { Op::Open };
    posix::closing(op, stream.descriptor().unwrap_or(-1), call)
}

wrap_io! {
    fn fwrite(from: Data, size: usize, count: usize, to: CFile) -> usize = items(Write, to, size);
    fn fwrite_unlocked(from: Data, size: usize, count: usize, to: CFile) -> usize = items(Write, to, size);
    fn fread(to: Data, size: usize, count: usize, from: CFile) -> usize = items(Read, from, size);
    fn fread_unlocked(to: Data, size: usize, count: usize, from: CFile) -> usize = items(Read, from, size);
    fn __fread_chk(to: Data, room: usize, size: usize, count: usize, from: CFile) -> usize = items(Read, from, size);
    fn __fread_unlocked_chk(to: Data, room: usize, size: usize, count: usize, from: CFile) -> usize
        = items(Read, from, size);

    fn fputc(value: c_int, to: CFile) -> c_int = byte(Write, to);
    fn fputc_unlocked(value: c_int, to: CFile) -> c_int = byte(Write, to);
    fn putc(value: c_int, to: CFile) -> c_int = byte(Write, to);
    fn putc_unlocked(value: c_int, to: CFile) -> c_int = byte(Write, to);
    fn _IO_putc(value: c_int, to: CFile) -> c_int = byte(Write, to);
    fn putchar(value: c_int) -> c_int = byte(Write, CFile::output());
    fn putchar_unlocked(value: c_int) -> c_int = byte(Write, CFile::output());
    fn __overflow(to: CFile, value: c_int) -> c_int = inline_byte(Write, to);

    fn fgetc(from: CFile) -> c_int = byte(Read, from);
    fn fgetc_unlocked(from: CFile) -> c_int = byte(Read, from);
    fn getc(from: CFile) -> c_int = byte(Read, from);
    fn getc_unlocked(from: CFile) -> c_int = byte(Read, from);
    fn _IO_getc(from: CFile) -> c_int = byte(Read, from);
    fn getchar() -> c_int = byte(Read, CFile::input());
    fn getchar_unlocked() -> c_int = byte(Read, CFile::input());
    fn __uflow(from: CFile) -> c_int = inline_byte(Read, from);
    fn ungetc(value: c_int, to: CFile) -> c_int = unread(to);

    fn fputs(text: CText, to: CFile) -> c_int = put_text(to, text, 0);
    fn fputs_unlocked(text: CText, to: CFile) -> c_int = put_text(to, text, 0);
    fn puts(text: CText) -> c_int = put_text(CFile::output(), text, 1);

    fn fgets(to: Data, most: c_int, from: CFile) -> CText = get_text(from, 0);
    fn fgets_unlocked(to: Data, most: c_int, from: CFile) -> CText = get_text(from, 0);
    fn __fgets_chk(to: Data, room: usize, most: c_int, from: CFile) -> CText = get_text(from, 0);
    fn __fgets_unlocked_chk(to: Data, room: usize, most: c_int, from: CFile) -> CText = get_text(from, 0);
    fn gets(to: Data) -> CText = get_text(CFile::input(), 1);
    fn __gets_chk(to: Data, room: usize) -> CText = get_text(CFile::input(), 1);
    fn getline(line: Data, room: Data, from: CFile) -> isize = get_line(from);
    fn getdelim(line: Data, room: Data, end: c_int, from: CFile) -> isize = get_line(from);
    fn __getdelim(line: Data, room: Data, end: c_int, from: CFile) -> isize = get_line(from);

    fn vfprintf(to: CFile, format: CText, list: VaList) -> c_int = print(to.descriptor());
    fn __vfprintf_chk(to: CFile, level: c_int, format: CText, list: VaList) -> c_int = print(to.descriptor());
    fn vprintf(format: CText, list: VaList) -> c_int = print(CFile::output().descriptor());
    fn __vprintf_chk(level: c_int, format: CText, list: VaList) -> c_int = print(CFile::output().descriptor());
    fn vdprintf(to: c_int, format: CText, list: VaList) -> c_int = print(Some(to));
    fn __vdprintf_chk(to: c_int, level: c_int, format: CText, list: VaList) -> c_int = print(Some(to));

    fn vfscanf(from: CFile, format: CText, list: VaList) -> c_int = scan(from);
    fn __isoc99_vfscanf(from: CFile, format: CText, list: VaList) -> c_int = scan(from);
    fn __isoc23_vfscanf(from: CFile, format: CText, list: VaList) -> c_int = scan(from);
    fn vscanf(format: CText, list: VaList) -> c_int = scan(CFile::input());
    fn __isoc99_vscanf(format: CText, list: VaList) -> c_int = scan(CFile::input());
    fn __isoc23_vscanf(format: CText, list: VaList) -> c_int = scan(CFile::input());

    fn fflush(stream: CFile) -> c_int = flush(stream);
    fn fflush_unlocked(stream: CFile) -> c_int = flush(stream);

    fn fopen(path: CText, mode: CText) -> CFile = opening();
    fn fopen64(path: CText, mode: CText) -> CFile = opening();
    fn tmpfile() -> CFile = opening();
    fn tmpfile64() -> CFile = opening();
    fn freopen(path: CText, mode: CText, old: CFile) -> CFile = reopening(old);
    fn freopen64(path: CText, mode: CText, old: CFile) -> CFile = reopening(old);
    fn fclose(stream: CFile) -> c_int = closing(stream);
    fn pclose(stream: CFile) -> c_int = closing(stream);
    fn endmntent(stream: CFile) -> c_int = closing(stream);
}
