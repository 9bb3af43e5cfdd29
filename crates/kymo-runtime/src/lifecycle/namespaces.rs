//! Follows the libraries that `dlmopen` loads into a namespace of their own.
//!
//! Nothing is preloaded there, and the namespace has its own copy of the C library. So no hook tells of these libraries
//! before their constructors have run. Afterwards, their references are redirected to wrappers that go on to that copy.
//!
//! | The file's name | The libraries are followed |
//! |---|---|
//! | Is a plain path | As `dlmopen` returns |
//! | Is searched for, or has `$ORIGIN` | At the caller's first `dlsym` in them. The search depends on who calls, so `dlmopen` must return to its caller directly. |
//! | Is given to `dlopen` inside the namespace | At the first `dlsym` in them |

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::mem::transmute;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{exports, libraries, thread_creation, threads};
use crate::os::binary::link_map::LinkMap;
use crate::os::binary::{self, Binary};
use crate::os::{self, forwarding};
use crate::unwind::file::held;
use crate::{recorder, sources};

type Handle = *mut c_void;

next_functions! {
    fn dlmopen(c_long, *const c_char, c_int) -> Handle;
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn dlmopen() {
    jump_to_chosen_function!(before_opening)
}

unsafe extern "C" fn before_opening(namespace: c_long, file: *const c_char, _: c_int, caller: u64) -> usize {
    let real = next::dlmopen().map_or(0, |real| real as usize);
    if namespace == libc::LM_ID_BASE || file.is_null() || recorder::image().is_none() {
        return real;
    }
    // SAFETY: `dlmopen` takes a C string.
    let file = unsafe { CStr::from_ptr(file) }.to_bytes();
    if file.contains(&b'/') && !file.contains(&b'$') {
        return open_and_follow as *const () as usize;
    }
    intercept_look_ups(caller);
    real
}

unsafe extern "C" fn open_and_follow(namespace: c_long, file: *const c_char, flags: c_int) -> Handle {
    let library = call_next!(dlmopen(namespace, file, flags) else core::ptr::null_mut());
    // SAFETY: it has just been opened.
    unsafe { follow(library) };
    library
}

fn intercept_look_ups(caller: u64) -> Option<()> {
    let stub = forwarding::stub(dlsym as *const (), exports::dlsym::real_if_interceptable()? as u64)?;
    let caller = Binary::at(caller)?;
    // SAFETY: the stub goes on to the real function, and the lock keeps other threads out.
    binary::with_list_locked(|| unsafe { caller.redirect(c"dlsym", stub as *const ()) });
    Some(())
}

/// It leaves no frame, since the real function's answer depends on its caller.
#[unsafe(naked)]
unsafe extern "C" fn dlsym() {
    unsafe extern "C" fn before_look_up(scope: Handle, name: *const c_char, _: u64, _: u64, real: usize) -> usize {
        // SAFETY: the program's own arguments.
        unsafe {
            exports::dlsym::show_if_global(scope, name);
            follow(scope);
        }
        real
    }
    jump_to_chosen_function!(before_look_up)
}

unsafe extern "C" fn dlclose(
    library: Handle,
    _: u64,
    _: u64,
    _: u64,
    real: unsafe extern "C" fn(Handle) -> c_int,
) -> c_int {
    // SAFETY: the program's own argument.
    libraries::unload(|| unsafe { real(library) })
}

/// Redirects the references of a library in another namespace, and of those that it needs. Others there may be half way
/// through their relocation.
///
/// # Safety
/// `handle` must be that of an open library, or one of the loader's constants.
unsafe fn follow(handle: Handle) {
    /// The last library that was followed, and the loader's count of loads at the time.
    static LAST: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    if [libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&handle) || recorder::image().is_none() {
        return;
    }
    // SAFETY: the caller's promise.
    let opened = unsafe { LinkMap::of_handle(handle) };
    let redirect_all = || {
        let ([last_handle, last_loads], loads) = (&LAST, binary::loads_so_far());
        if opened.is_in_programs_namespace()
            || [last_handle.swap(handle as u64, Relaxed), last_loads.swap(loads, Relaxed)] == [handle as u64, loads]
        {
            return;
        }
        for map in opened.with_dependencies() {
            if let Some(library) = map.binary().filter(|library| !library.is_loader()) {
                held::hold(&library);
                redirect(map, &library);
            }
        }
    };
    os::preserving_errno(|| binary::with_list_locked(redirect_all));
}

fn redirect(map: LinkMap, library: &Binary) {
    // C++ has by far the most names, and none that is wrapped.
    for reference in library.address_references().filter(|reference| !reference.text().starts_with(b"_Z")) {
        let real = || map.definition_of(library, &reference).filter(|&real| real != 0 && !binary::is_own(real));
        if let Some(replacement) = replacement(map, reference.name(), &real) {
            // SAFETY: it goes on to the real function, and the lock keeps other threads out.
            unsafe { library.bind(&reference, replacement) };
        }
    }
}

fn replacement(map: LinkMap, name: &CStr, real: &dyn Fn() -> Option<u64>) -> Option<u64> {
    if let Some(wrapper) = thread_creation::forwarding_wrapper(name) {
        return forwarding::stub(wrapper, real().filter(|_| tells_of_thread_ends(map))?);
    }
    match name.to_bytes() {
        b"dlsym" => forwarding::stub(dlsym as *const (), real()?),
        b"dlclose" => forwarding::stub(dlclose as *const (), real()?),
        _ => sources::replacement(name, real),
    }
}

/// A thread whose end went unseen would keep its timer and its signal stack.
fn tells_of_thread_ends(map: LinkMap) -> bool {
    let functions = map.look_up(c"pthread_key_create").zip(map.look_up(c"pthread_key_delete"));
    // SAFETY: those are the functions of these names, in the C library that `map` uses.
    functions.is_some_and(|(create, delete)| unsafe {
        threads::share_end_key(
            transmute::<u64, threads::CreateKey>(create),
            transmute::<u64, threads::DeleteKey>(delete),
        )
    })
}
