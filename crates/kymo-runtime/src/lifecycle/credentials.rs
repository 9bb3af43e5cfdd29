//! Wraps the calls that kymo's own threads would break or escape: those that change namespaces or credentials.

use core::ffi::{c_char, c_int};

use libc::{gid_t, uid_t};

use super::helper;
use crate::os;

macro_rules! wrap {
    ($($how:ident { $($name:ident($($parameter:ident: $type:ty),*);)* })*) => {
        next_functions! { $($(fn $name($($type),*) -> c_int;)*)* }
        $($(
            #[cfg_attr(not(test), unsafe(no_mangle))]
            unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
                $how(|| call_next!($name($($parameter),*)))
            }
        )*)*
    };
}

wrap! {
    single_threaded {
        unshare(flags: c_int);
        setns(namespace: c_int, kind: c_int);
    }
    changing_ids {
        setuid(user: uid_t);
        setgid(group: gid_t);
        seteuid(user: uid_t);
        setegid(group: gid_t);
        setreuid(real: uid_t, effective: uid_t);
        setregid(real: gid_t, effective: gid_t);
        setresuid(real: uid_t, effective: uid_t, saved: uid_t);
        setresgid(real: gid_t, effective: gid_t, saved: gid_t);
    }
    changing_groups {
        setgroups(count: usize, groups: *const gid_t);
        initgroups(user: *const c_char, group: gid_t);
    }
}

/// A process with a second thread cannot enter a user or mount namespace.
fn single_threaded(call: impl FnOnce() -> c_int) -> c_int {
    helper::allow_restart(|stop| {
        stop();
        call()
    })
}

/// The C library changes credentials only in the threads that it knows, which would leave kymo's with privileges that
/// the program gave up.
fn changing_ids(call: impl FnOnce() -> c_int) -> c_int {
    helper::allow_restart(|stop| {
        let (before, result) = (ids(), call());
        if ids() != before {
            stop();
        }
        result
    })
}

fn changing_groups(call: impl FnOnce() -> c_int) -> c_int {
    helper::allow_restart(|stop| {
        let result = call();
        if result == 0 {
            stop();
        }
        result
    })
}

/// The real, effective and saved ids of the user and of the group.
fn ids() -> [[u32; 3]; 2] {
    [libc::SYS_getresuid, libc::SYS_getresgid].map(|call| {
        let mut ids = [0; 3];
        // SAFETY: each pointer is to room for an id.
        let _ = unsafe { os::syscall(call, ids.each_mut().map(|id| core::ptr::from_mut(id) as usize)) };
        ids
    })
}
