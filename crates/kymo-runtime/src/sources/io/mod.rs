//! `--io`: calls, bytes and time by file.
//!
//! The C library's streams reach the kernel without passing any wrapper, so both layers are wrapped and nothing is
//! counted twice. Fortran's and C++'s runtimes use one or the other. A wrapper holds nothing across its call, which
//! may block for good or be cancelled.

/// Declares wrappers, each of which hands its call of the next definition to a function, as the last argument.
macro_rules! wrap_io {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $how:ident($($argument:expr),*);)*) => {
        next_functions! { $(fn $name($($type),*) -> $result;)* }

        pub fn look_up_next() {
            $(let _ = next::$name();)*
        }

        $(
            #[cfg_attr(not(test), unsafe(export_name = concat!("__kymo_io_", stringify!($name))))]
            #[allow(non_snake_case)]
            unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
                let call = move || call_next!($name($($parameter),*) else $crate::os::wrapped::fail_with(libc::ENOSYS));
                if super::image().is_some() { $how($($argument,)* call) } else { call() }
            }
        )*
    };
}

mod c_types;
mod files;
mod posix;
mod stdio;

use kymo_format::settings::Flag;

use crate::recorder::{self, Image};

/// The image, if its I/O is being followed.
#[inline(always)]
fn image() -> Option<&'static Image> {
    recorder::image().filter(|image| image.settings.has(Flag::IO))
}

/// The library of jumps calls this as it is loaded. Later, a lookup could come in a signal handler, or free the
/// message of `dlerror` that the program is about to print.
#[cfg_attr(not(test), unsafe(export_name = "__kymo_prepare_io"))]
extern "C" fn prepare() {
    stdio::look_up_next();
    posix::look_up_next();
}
