//! x86-64: the return address, the context, the signal's details, and the vector registers above them.

use super::SignalFrame;

/// The body of a naked signal handler that goes on as `$target`, with the fields of a [`SignalFrame`].
macro_rules! signal_entry {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov rcx, rsp",
            "mov r8, rbp",
            "xor r9d, r9d",
            "jmp {}",
            ".cfi_endproc",
            sym $target,
        )
    };
}

pub fn is_from_kernel(frame: &SignalFrame) -> bool {
    frame.context as usize == frame.start + 8
}

/// # Safety
/// `copy` must be a whole frame, `distance` from its original.
pub unsafe fn shift_pointers(copy: &mut SignalFrame, distance: usize) {
    // SAFETY: the caller's promise.
    let vectors = unsafe { &mut (*copy.context).uc_mcontext.fpregs };
    if !vectors.is_null() {
        *vectors = vectors.wrapping_byte_add(distance);
    }
}

/// # Safety
/// As for [`SignalFrame::enter`].
#[unsafe(naked)]
pub unsafe extern "C" fn enter(frame: &SignalFrame, handler: usize, mask: &u64) -> ! {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "mov r12d, [rdi]; mov r13, [rdi + 8]; mov r14, [rdi + 16]; mov r15, rsi",
        "mov rbp, [rdi + 32]",
        "mov rsp, [rdi + 24]",
        "mov eax, {call}; mov edi, {set}; mov rsi, rdx; xor edx, edx; mov r10d, 8",
        "syscall",
        "mov edi, r12d; mov rsi, r13; mov rdx, r14; xor eax, eax",
        "jmp r15",
        ".cfi_endproc",
        call = const libc::SYS_rt_sigprocmask,
        set = const libc::SIG_SETMASK,
    )
}
