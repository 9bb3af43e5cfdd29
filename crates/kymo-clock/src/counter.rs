//! The processor's cycle counter.

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn read() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { core::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "x86_64")]
pub fn is_invariant() -> bool {
    const POWER_MANAGEMENT_LEAF: u32 = 0x8000_0007;
    const INVARIANT_TSC: u32 = 1 << 8;
    core::arch::x86_64::__cpuid(POWER_MANAGEMENT_LEAF).edx & INVARIANT_TSC != 0
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub fn read() -> u64 {
    let cycles;
    // SAFETY: Linux lets user code read this register, and reading it has no effect.
    unsafe { core::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) cycles, options(nomem, nostack, preserves_flags)) };
    cycles
}

/// The architecture fixes the counter's rate.
#[cfg(target_arch = "aarch64")]
pub fn is_invariant() -> bool {
    true
}
