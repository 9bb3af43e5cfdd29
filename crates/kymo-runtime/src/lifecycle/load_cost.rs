//! Measures what loading this library costs a program, before any of its code can read a clock.
//!
//! The loader's work is done again on a second copy, which never runs: open the file, map its segments, and write where
//! it has relocations. Unmapping it stands for the work at the exit. Only a process that lives on does this, once, and
//! the analysis applies the result to the launch's other programs too.

use core::ffi::CStr;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use libc::{Elf64_Phdr, PF_W, PT_LOAD};
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use rustix::mm::{MapFlags, ProtFlags};

use super::environment;
use super::start_cost::Stopwatch;
use crate::arch::page_bytes;
use crate::os::atomic_ref::AtomicRef;
use crate::os::binary::{self, Binary};
use crate::os::{file, memory};
use crate::recorder::Image;

static RUNTIME: AtomicRef<Runtime> = AtomicRef::new();

struct Runtime(Binary);

// SAFETY: it points only to this library's own headers, which stay and never change.
unsafe impl Sync for Runtime {}

/// At the start, since the helper may not call the loader.
pub fn prepare() {
    let own = Binary::find(|binary| binary::is_own(binary.addresses.start));
    RUNTIME.set(own.and_then(|own| memory::leak(Runtime(own))));
}

/// On the helper thread.
#[inline(never)]
pub fn measure(image: &Image) {
    let stopwatch = Stopwatch::start();
    if let Some((Runtime(runtime), inherited)) = RUNTIME.get().zip(environment::inherited())
        && load_copy(runtime, inherited.library).is_some()
    {
        image.cost.load_ns.store(stopwatch.elapsed_ns(), Relaxed);
    }
}

fn load_copy(runtime: &Binary, path: &CStr) -> Option<()> {
    let segments = || runtime.segments().iter().filter(|segment| segment.p_type == PT_LOAD);
    let file = file::open(path, OFlags::RDONLY).ok()?;
    // A page past the file's end would fault, and another file may have the name by now.
    let size = rustix::fs::fstat(&file).ok()?.st_size as u64;
    if segments().any(|segment| segment.p_offset + segment.p_filesz > size) {
        return None;
    }
    let bytes = (runtime.addresses.end - runtime.bias) as usize;
    let copy = memory::map(bytes)?;
    // SAFETY: the copy is new, and as large as all the segments together. Nothing refers to it afterwards.
    unsafe {
        let loaded = segments().try_for_each(|segment| load_segment(runtime, segment, &file, copy));
        memory::unmap(copy, bytes);
        loaded
    }
}

/// # Safety
/// `copy` must be unused memory with room for the segment at its address, and the file must hold all of the segment.
unsafe fn load_segment(runtime: &Binary, segment: &Elf64_Phdr, file: &OwnedFd, copy: NonNull<u8>) -> Option<()> {
    let (slack, is_writable) = (segment.p_vaddr % page_bytes() as u64, segment.p_flags & PF_W != 0);
    let in_file = segment.p_vaddr..segment.p_vaddr + segment.p_filesz;
    let rights = if is_writable { memory::READ_WRITE } else { ProtFlags::READ };
    let at = |address: u64| copy.as_ptr().wrapping_add(address as usize);
    // SAFETY: the caller's promise. All accesses lie in the part that is mapped from the file, and the mapping is private.
    unsafe {
        let (start, bytes) = (at(in_file.start - slack).cast(), (slack + segment.p_filesz) as usize);
        rustix::mm::mmap(start, bytes, rights, MapFlags::PRIVATE | MapFlags::FIXED, file, segment.p_offset - slack)
            .ok()?;
        at(in_file.start).read_volatile();
        if is_writable {
            // The loader also clears the rest of the last page.
            let written = runtime.relocated_places().chain([in_file.end - 1]);
            written.filter(|place| in_file.contains(place)).for_each(|place| at(place).write_volatile(0));
        }
    }
    Some(())
}
