//! Wrappers for functions of which a process has several, such as the `malloc` of each copy of the C library.
//!
//! A *forwarding wrapper* is an `extern "C"` function with five arguments: the wrapped function's own, padded to four
//! words, and then the function to go on to. A library calls it through a *stub*, which adds the fifth.

use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::foreign_memory;
use crate::arch::FORWARDING_STUB_BYTES;

/// The loader has room for 15 further namespaces, and each takes up to 14.
const STUBS: usize = 256;

/// Each stub's real function and wrapper.
#[unsafe(link_section = ".bss.tables")]
static TARGETS: [[AtomicU64; 2]; STUBS] = [const { [const { AtomicU64::new(0) }; 2] }; STUBS];

#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    forwarding_stubs!(STUBS, TARGETS)
}

/// The address of a function that calls `wrapper` with `real`. `None` if all stubs are in use.
pub fn stub(wrapper: *const (), real: u64) -> Option<u64> {
    let wanted = [real, wrapper as u64];
    let is_wanted = |targets: &[AtomicU64; 2]| targets.each_ref().map(|target| target.load(SeqCst)) == wanted;
    let claim = |[its_real, its_wrapper]: &[AtomicU64; 2]| {
        // Nothing can call the stub of a function that has been unloaded.
        let old = its_real.load(SeqCst);
        let is_claimed = (old == 0 || !foreign_memory::is_readable(old))
            && its_real.compare_exchange(old, real, SeqCst, SeqCst).is_ok();
        if is_claimed {
            its_wrapper.store(wrapper as u64, SeqCst);
        }
        is_claimed
    };
    let number = TARGETS.iter().position(is_wanted).or_else(|| TARGETS.iter().position(claim))?;
    Some(stubs as *const () as u64 + (number * FORWARDING_STUB_BYTES) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    type Function = extern "C" fn(u64, u64, u64, u64) -> u64;

    #[test]
    fn each_stub_passes_its_own_function_on() {
        extern "C" fn sum(a: u64, b: u64, c: u64, d: u64) -> u64 {
            a + b + c + d
        }
        extern "C" fn product(a: u64, b: u64, c: u64, d: u64) -> u64 {
            a * b * c * d
        }
        extern "C" fn doubled(a: u64, b: u64, c: u64, d: u64, real: Function) -> u64 {
            2 * real(a, b, c, d)
        }
        let stubs = [sum, product, sum].map(|real: Function| stub(doubled as *const (), real as usize as u64).unwrap());
        // SAFETY: a stub has the signature of its function.
        let results = stubs.map(|stub| unsafe { core::mem::transmute::<u64, Function>(stub) }(1, 2, 3, 4));
        assert_eq!((results, stubs[0]), ([20, 48, 20], stubs[2]));
    }
}
