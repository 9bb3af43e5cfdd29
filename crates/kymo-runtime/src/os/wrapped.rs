//! Support for the wrappers that are in place only when their source is asked for: those of `--heap` and `--io`.
//!
//! This library exports them under a prefix. A small library of jumps, made from those exports when kymo is built and
//! preloaded ahead of this one, gives them the C library's names.

/// What a C function returns when it fails.
pub trait Failure {
    const FAILURE: Self;
}

macro_rules! failures {
    ($($type:ty = $value:expr),*) => {$(
        impl Failure for $type {
            const FAILURE: Self = $value;
        }
    )*};
}
failures!(() = (), i32 = -1, isize = -1, usize = 0);

impl<T> Failure for *mut T {
    const FAILURE: Self = core::ptr::null_mut();
}

pub fn fail_with<T: Failure>(errno: i32) -> T {
    super::fail_with_errno(errno);
    T::FAILURE
}
