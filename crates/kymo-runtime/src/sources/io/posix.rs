//! The calls that take or make a descriptor. The variadic ones are declared with every argument that they may have,
//! which is passed in the same register.

use core::ffi::{c_char, c_int, c_uint, c_void};

use kymo_format::io::Measure;
use kymo_format::io::Op::{self, Read, Write};
use libc::{mode_t, off_t};

use super::c_types::CDirectory;
use super::files::{self, File, timed};

type Path = *const c_char;
type Data = *mut c_void;

fn transfer(op: Op, descriptor: c_int, call: impl FnOnce() -> isize) -> isize {
    let (bytes, took) = timed(call);
    if let Some((image, ticks)) = took
        && let Some(file) = File::of(image, descriptor)
    {
        file.add_call(op, bytes.max(0) as i64, ticks);
    }
    bytes
}

/// The time goes to the write.
fn copy(from: c_int, to: c_int, call: impl FnOnce() -> isize) -> isize {
    let (bytes, took) = timed(call);
    if let Some((image, ticks)) = took {
        for (op, descriptor, ticks) in [(Read, from, 0), (Write, to, ticks)] {
            if let Some(file) = File::of(image, descriptor) {
                file.add_call(op, bytes.max(0) as i64, ticks);
            }
        }
    }
    bytes
}

fn sync(descriptor: c_int, call: impl FnOnce() -> c_int) -> c_int {
    transfer(Op::Sync, descriptor, || call() as isize) as c_int
}

/// For a call that opens a file, whose descriptor, or -1, follows from its result.
pub fn opening_as<T: Copy>(descriptor_of: impl FnOnce(T) -> c_int, call: impl FnOnce() -> T) -> T {
    let (result, took) = timed(call);
    let descriptor = descriptor_of(result);
    files::forget(descriptor);
    if let Some((image, ticks)) = took {
        let file = if descriptor < 0 { File::labelled(image, b"[failed opens]") } else { File::of(image, descriptor) };
        if let Some(file) = file {
            file.add_call(Op::Open, 0, ticks);
        }
    }
    result
}

fn opening(call: impl FnOnce() -> c_int) -> c_int {
    opening_as(|descriptor| descriptor, call)
}

/// Forgets the descriptor before the call as well as after it. Another thread may get the number before the call
/// returns, and a cancelled call never returns.
pub fn closing(op: Op, descriptor: c_int, call: impl FnOnce() -> c_int) -> c_int {
    let file = File::known(descriptor);
    files::forget(descriptor);
    let (result, took) = timed(call);
    files::forget(descriptor);
    if let Some((file, (_, ticks))) = file.zip(took) {
        file.add(op, Measure::Ticks, ticks);
    }
    result
}

fn closing_range<T>(first: c_uint, last: c_uint, call: impl FnOnce() -> T) -> T {
    let result = call();
    files::forget_range(first..=last);
    result
}

fn duplicating(call: impl FnOnce() -> c_int) -> c_int {
    let descriptor = call();
    files::forget(descriptor);
    descriptor
}

// The last is in every C library, so that no failed lookup is left for `dlerror`.
wrap_io! {
    fn read(file: c_int, to: Data, bytes: usize) -> isize = transfer(Read, file);
    fn __read_chk(file: c_int, to: Data, bytes: usize, room: usize) -> isize = transfer(Read, file);
    fn pread(file: c_int, to: Data, bytes: usize, at: off_t) -> isize = transfer(Read, file);
    fn pread64(file: c_int, to: Data, bytes: usize, at: off_t) -> isize = transfer(Read, file);
    fn __pread_chk(file: c_int, to: Data, bytes: usize, at: off_t, room: usize) -> isize = transfer(Read, file);
    fn __pread64_chk(file: c_int, to: Data, bytes: usize, at: off_t, room: usize) -> isize = transfer(Read, file);
    fn readv(file: c_int, to: Data, parts: c_int) -> isize = transfer(Read, file);
    fn preadv(file: c_int, to: Data, parts: c_int, at: off_t) -> isize = transfer(Read, file);
    fn preadv64(file: c_int, to: Data, parts: c_int, at: off_t) -> isize = transfer(Read, file);
    fn preadv2(file: c_int, to: Data, parts: c_int, at: off_t, flags: c_int) -> isize = transfer(Read, file);
    fn preadv64v2(file: c_int, to: Data, parts: c_int, at: off_t, flags: c_int) -> isize = transfer(Read, file);

    fn write(file: c_int, from: Data, bytes: usize) -> isize = transfer(Write, file);
    fn pwrite(file: c_int, from: Data, bytes: usize, at: off_t) -> isize = transfer(Write, file);
    fn pwrite64(file: c_int, from: Data, bytes: usize, at: off_t) -> isize = transfer(Write, file);
    fn writev(file: c_int, from: Data, parts: c_int) -> isize = transfer(Write, file);
    fn pwritev(file: c_int, from: Data, parts: c_int, at: off_t) -> isize = transfer(Write, file);
    fn pwritev64(file: c_int, from: Data, parts: c_int, at: off_t) -> isize = transfer(Write, file);
    fn pwritev2(file: c_int, from: Data, parts: c_int, at: off_t, flags: c_int) -> isize = transfer(Write, file);
    fn pwritev64v2(file: c_int, from: Data, parts: c_int, at: off_t, flags: c_int) -> isize = transfer(Write, file);

    fn sendfile(to: c_int, from: c_int, at: Data, bytes: usize) -> isize = copy(from, to);
    fn sendfile64(to: c_int, from: c_int, at: Data, bytes: usize) -> isize = copy(from, to);
    fn copy_file_range(from: c_int, from_at: Data, to: c_int, to_at: Data, bytes: usize, flags: c_uint) -> isize
        = copy(from, to);

    fn fsync(file: c_int) -> c_int = sync(file);
    fn fdatasync(file: c_int) -> c_int = sync(file);
    fn syncfs(file: c_int) -> c_int = sync(file);
    fn sync_file_range(file: c_int, at: off_t, bytes: off_t, flags: c_uint) -> c_int = sync(file);

    fn open(path: Path, flags: c_int, mode: mode_t) -> c_int = opening();
    fn open64(path: Path, flags: c_int, mode: mode_t) -> c_int = opening();
    fn __open_2(path: Path, flags: c_int) -> c_int = opening();
    fn __open64_2(path: Path, flags: c_int) -> c_int = opening();
    fn openat(directory: c_int, path: Path, flags: c_int, mode: mode_t) -> c_int = opening();
    fn openat64(directory: c_int, path: Path, flags: c_int, mode: mode_t) -> c_int = opening();
    fn __openat_2(directory: c_int, path: Path, flags: c_int) -> c_int = opening();
    fn __openat64_2(directory: c_int, path: Path, flags: c_int) -> c_int = opening();
    fn creat(path: Path, mode: mode_t) -> c_int = opening();
    fn creat64(path: Path, mode: mode_t) -> c_int = opening();
    fn mkstemp(path: Path) -> c_int = opening();
    fn mkstemp64(path: Path) -> c_int = opening();
    fn mkostemp(path: Path, flags: c_int) -> c_int = opening();
    fn mkostemp64(path: Path, flags: c_int) -> c_int = opening();

    fn dup(file: c_int) -> c_int = duplicating();
    fn dup2(file: c_int, copy: c_int) -> c_int = duplicating();
    fn dup3(file: c_int, copy: c_int, flags: c_int) -> c_int = duplicating();

    fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int = closing_range(first, last);
    fn closefrom(first: c_int) -> () = closing_range(first.max(0) as c_uint, c_uint::MAX);
    fn daemon(keep_directory: c_int, keep_files: c_int) -> c_int = closing_range(0, 2);
    fn closedir(directory: CDirectory) -> c_int = closing(Op::Open, directory.descriptor());
    fn close(file: c_int) -> c_int = closing(Op::Open, file);
}
