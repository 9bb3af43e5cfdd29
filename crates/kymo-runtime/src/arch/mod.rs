//! What differs between processors.

#[cfg(not(target_arch = "x86_64"))]
compile_error!("kymo's runtime supports only x86-64");

#[macro_use]
mod x86_64;
pub use x86_64::*;
