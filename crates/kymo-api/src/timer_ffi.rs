//! The timer calls of `kymo.h`. Built alone, as one object of `libkymo.a`.

use core::ffi::c_uint;

use crate::timer;

#[unsafe(no_mangle)]
extern "C" fn kymo_timer_get_cycles() -> u64 {
    timer::cycles()
}

#[unsafe(no_mangle)]
extern "C" fn kymo_timer_get_usec() -> u64 {
    timer::microseconds()
}

#[unsafe(no_mangle)]
extern "C" fn kymo_timer_get_freq() -> u64 {
    timer::frequency()
}

#[unsafe(no_mangle)]
extern "C" fn kymo_timer_flags() -> c_uint {
    let bits = |support: timer::Support| c_uint::from(support.native) | c_uint::from(support.supported) << 1;
    bits(timer::cycle_support()) | bits(timer::microsecond_support()) << 2
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}
