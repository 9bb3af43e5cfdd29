//! The allocator's functions. Where nothing is to be recorded, each ends in a jump and leaves no frame.

use core::ffi::{CStr, c_int};
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use super::allocator::{self, Address};
use super::blocks::Block;
use super::{sites, totals};
use crate::os::wrapped::fail_with;
use crate::recorder::{Image, state};

// An allocator may make one of its functions from another, which is still one allocation.
thread_variable!(IS_IN_ALLOCATOR: bool);

#[inline(always)]
fn image_if_outermost() -> Option<&'static Image> {
    super::image().filter(|_| !IS_IN_ALLOCATOR.get())
}

/// Records `call`, which makes a block of `bytes` out of `old`, or out of nothing if that is null.
#[inline(never)]
fn record(image: &Image, old: Address, bytes: usize, call: impl FnOnce() -> Address) -> Address {
    IS_IN_ALLOCATOR.set(true);
    compiler_fence(SeqCst);
    let before = if old.is_null() { None } else { totals::release(image, old as u64) };
    let new = call();
    if !new.is_null() {
        let site = if state::current().is_recording() { sites::current(image) } else { 0 };
        let bytes = Block::MAX_BYTES.min(bytes as u64);
        let new_bytes = bytes.saturating_sub(before.map_or(0, |block| block.bytes));
        totals::allocate(image, new as u64, Block { site, bytes }, new_bytes);
    } else if let Some(block) = before.filter(|_| bytes != 0) {
        // A `realloc` that fails leaves the block, and one to no bytes frees it.
        totals::add_live_block(image, old as u64, block);
    }
    compiler_fence(SeqCst);
    IS_IN_ALLOCATOR.set(false);
    new
}

/// Declares for each function a wrapper of the program's allocator, and a module of the same name with one that is told
/// which function to go on to.
macro_rules! wrap_allocation {
    ($($name:ident($($parameter:ident: $type:ty),*) makes $bytes:expr $(, from $old:ident)?;)*) => {$(
        #[cfg_attr(not(test), unsafe(export_name = concat!("__kymo_heap_", stringify!($name))))]
        unsafe extern "C" fn $name($($parameter: $type),*) -> Address {
            let Some(next) = allocator::$name() else { return fail_with(libc::ENOMEM) };
            // SAFETY: the program's own arguments.
            unsafe { $name::through(next, $($parameter),*) }
        }

        mod $name {
            use super::*;

            type Function = unsafe extern "C" fn($($type),*) -> Address;

            #[inline(always)]
            pub unsafe fn through(next: Function, $($parameter: $type),*) -> Address {
                // SAFETY: the program's own arguments.
                let call = move || unsafe { next($($parameter),*) };
                let [old, ..] = [$($old,)? core::ptr::null_mut()];
                match image_if_outermost() {
                    Some(image) => record(image, old, $bytes, call),
                    None => call(),
                }
            }

            pub unsafe extern "C" fn forward(a: usize, b: usize, c: usize, _: usize, next: Function) -> Address {
                let [$($parameter,)* ..] = [a, b, c];
                // SAFETY: the program's own arguments, each of which is one word.
                unsafe { through(next, $($parameter as $type),*) }
            }
        }
    )*};
}

wrap_allocation! {
    malloc(bytes: usize) makes bytes;
    calloc(count: usize, size: usize) makes count.saturating_mul(size);
    realloc(block: Address, bytes: usize) makes bytes, from block;
    reallocarray(block: Address, count: usize, size: usize) makes count.saturating_mul(size), from block;
    aligned_alloc(alignment: usize, bytes: usize) makes bytes;
    memalign(alignment: usize, bytes: usize) makes bytes;
    valloc(bytes: usize) makes bytes;
    pvalloc(bytes: usize) makes bytes;
}

#[cfg_attr(not(test), unsafe(export_name = "__kymo_heap_posix_memalign"))]
unsafe extern "C" fn posix_memalign(result: *mut Address, alignment: usize, bytes: usize) -> c_int {
    let Some(next) = allocator::posix_memalign() else { return libc::ENOMEM };
    // SAFETY: the program's own arguments.
    unsafe { forward_posix_memalign(result, alignment, bytes, 0, next) }
}

#[inline(always)]
unsafe extern "C" fn forward_posix_memalign(
    result: *mut Address,
    alignment: usize,
    bytes: usize,
    _: usize,
    next: unsafe extern "C" fn(*mut Address, usize, usize) -> c_int,
) -> c_int {
    /// A function of its own, so that its local variable does not keep the wrapper from ending in a jump.
    ///
    /// # Safety
    /// `call` must write to `result` when it returns 0.
    #[inline(never)]
    unsafe fn recorded(image: &Image, result: *mut Address, bytes: usize, call: impl FnOnce() -> c_int) -> c_int {
        let mut error = 0;
        record(image, core::ptr::null_mut(), bytes, || {
            error = call();
            // SAFETY: on success the allocator has just written it.
            if error == 0 { unsafe { *result } } else { core::ptr::null_mut() }
        });
        error
    }
    // SAFETY: the program's own arguments.
    let call = move || unsafe { next(result, alignment, bytes) };
    match image_if_outermost() {
        // SAFETY: that is what `posix_memalign` does.
        Some(image) => unsafe { recorded(image, result, bytes, call) },
        None => call(),
    }
}

#[cfg_attr(not(test), unsafe(export_name = "__kymo_heap_free"))]
unsafe extern "C" fn free(block: Address) {
    if let Some(next) = allocator::free() {
        // SAFETY: the program's own argument.
        unsafe { forward_free(block, 0, 0, 0, next) }
    }
}

#[inline(always)]
unsafe extern "C" fn forward_free(block: Address, _: usize, _: usize, _: usize, next: unsafe extern "C" fn(Address)) {
    if let Some(image) = super::image().filter(|_| !block.is_null()) {
        totals::release(image, block as u64);
    }
    // SAFETY: the program's own argument.
    unsafe { next(block) }
}

/// The wrapper of `name` in another allocator than the program's, for [`crate::os::forwarding`].
pub fn forwarding_wrapper(name: &CStr) -> Option<*const ()> {
    Some(match name.to_bytes() {
        b"malloc" => malloc::forward as *const (),
        b"calloc" => calloc::forward as *const (),
        b"realloc" => realloc::forward as *const (),
        b"reallocarray" => reallocarray::forward as *const (),
        b"aligned_alloc" => aligned_alloc::forward as *const (),
        b"memalign" => memalign::forward as *const (),
        b"valloc" => valloc::forward as *const (),
        b"pvalloc" => pvalloc::forward as *const (),
        b"posix_memalign" => forward_posix_memalign as *const (),
        b"free" => forward_free as *const (),
        _ => return None,
    })
}
