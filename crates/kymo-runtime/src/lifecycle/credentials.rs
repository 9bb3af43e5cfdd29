//! Wraps the calls that the helper thread would get in the way of.
//!
//! A process with a second thread cannot enter a user or mount namespace. And the C library changes credentials only
//! in the threads that it knows, which would leave the helper with privileges that the program gave up.

use core::ffi::{c_char, c_int};

use libc::{gid_t, uid_t};

use super::helper;

macro_rules! wrap_without_helper {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {
        next_functions! { $(fn $name($($type),*) -> c_int;)* }
        $(
            #[cfg_attr(kymo_preload, unsafe(no_mangle))]
            unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
                helper::without(|| call_next!($name($($parameter),*)))
            }
        )*
    };
}

wrap_without_helper! {
    unshare(flags: c_int);
    setns(namespace: c_int, kind: c_int);
    setuid(user: uid_t);
    setgid(group: gid_t);
    setreuid(real: uid_t, effective: uid_t);
    setregid(real: gid_t, effective: gid_t);
    setresuid(real: uid_t, effective: uid_t, saved: uid_t);
    setresgid(real: gid_t, effective: gid_t, saved: gid_t);
    setgroups(count: usize, groups: *const gid_t);
    initgroups(user: *const c_char, group: gid_t);
}
