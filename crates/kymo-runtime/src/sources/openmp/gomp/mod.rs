//! Wrappers for the calls that GCC's code makes to libgomp.
//!
//! They hold nothing that needs dropping, so exceptions and thread cancellation unwind through them. A runtime that has
//! OMPT gets its calls as they came, and reports them itself.

/// Exports `$name`, which notes its return address for [`caller`] and then runs the body.
macro_rules! wrapper {
    ($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block) => {
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[unsafe(naked)]
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name() {
            #[allow(clippy::too_many_arguments, reason = "the runtime's signatures")]
            extern "C" fn wrapped($($argument: $type),*) $(-> $result)? $body
            jump_noting_return_address!(thread_symbol!(GOMP_RETURN_ADDRESS), wrapped)
        }
    };
}

/// Calls a library's own function with a wrapper's arguments. `None` if there is no such library or function.
macro_rules! call_real {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {
        $library.and_then(|library| library.function(GompFunction::$name)).map(|address| {
            // SAFETY: the function of this name has this signature, and the arguments are or stand for the program's.
            unsafe { core::mem::transmute::<usize, unsafe extern "C" fn($($type),*) $(-> $result)?>(address)($($argument),*) }
        })
    };
}

mod imports;
mod library;
mod locks;
mod regions;
mod tasks;
mod waits;

use core::ffi::c_void;

pub use locks::is_testing_a_lock;

/// What the compiler outlined from a construct.
type Body = unsafe extern "C" fn(*mut c_void);

thread_variable!(GOMP_RETURN_ADDRESS: u64);

/// Where the newest wrapper on this thread returns to. After a tail call, that is not in the code that made it.
#[inline(always)]
fn caller() -> u64 {
    GOMP_RETURN_ADDRESS.get()
}

/// A return address or, if it is a wrapper's, that of the call to the wrapper.
#[inline(always)]
pub fn caller_behind(address: u64) -> u64 {
    if imports::is_own(address) { caller() } else { address }
}
