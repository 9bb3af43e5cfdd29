//! Registers with a libgomp that was loaded with the program, even if something has changed `ACC_PROFLIB` since
//! `kymo run` set it.

use core::ffi::{CStr, c_char};

use super::openacc;
use crate::os::binary::Binary;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *mut c_char;
}

/// libgomp is not initialised yet. So its `secure_getenv` is redirected, and kymo registers when it reads the variable.
pub fn register_when_ready() {
    unsafe extern "C" fn read_variable(name: *const c_char) -> *mut c_char {
        // SAFETY: libgomp passes a C string, and is ready for registrations by now.
        unsafe {
            if CStr::from_ptr(name) == c"ACC_PROFLIB" {
                openacc::register(linked_register());
            }
            secure_getenv(name)
        }
    }
    let libgomp = linked_register().and_then(|register| Binary::at(register as usize as u64));
    if let Some(libgomp) = libgomp.filter(|binary| binary.stem() == b"libgomp") {
        // SAFETY: it returns what the real one does, and there is one thread.
        unsafe { libgomp.redirect(c"secure_getenv", read_variable as *const ()) };
    }
}

fn linked_register() -> Option<openacc::Register> {
    let function = weak_function!("acc_prof_register")?;
    // SAFETY: the symbol of this name has this signature.
    Some(unsafe { core::mem::transmute::<unsafe extern "C" fn(), openacc::Register>(function) })
}
