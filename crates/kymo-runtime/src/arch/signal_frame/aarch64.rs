//! AArch64: the signal's details, the context with its records of further registers, and a frame record above them.

use super::SignalFrame;

/// Of the record that points to those which did not fit into the context.
const EXTRA_MAGIC: u32 = 0x4558_5401;
/// The records follow the general registers, at the next multiple of 16.
const RECORDS_OFFSET: usize = 288;

/// The body of a naked signal handler that goes on as `$target`, with the fields of a [`SignalFrame`].
macro_rules! signal_entry {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint #34",
            "mov x3, sp; mov x4, x29; mov x5, x30",
            "b {}",
            ".cfi_endproc",
            sym $target,
        )
    };
}

pub fn is_from_kernel(frame: &SignalFrame) -> bool {
    frame.info as usize == frame.start
}

/// # Safety
/// `copy` must be a whole frame, `distance` from its original.
pub unsafe fn shift_pointers(copy: &mut SignalFrame, distance: usize) {
    copy.frame_pointer = copy.frame_pointer.wrapping_add(distance);
    // SAFETY: the caller's promise. Each record starts with its magic number and size, and one of size 0 is the last.
    unsafe {
        let mut record = (&raw mut (*copy.context).uc_mcontext).byte_add(RECORDS_OFFSET).cast::<[u32; 2]>();
        while let [magic, bytes @ (1..)] = *record {
            if magic == EXTRA_MAGIC {
                let further = record.add(1).cast::<usize>();
                *further = (*further).wrapping_add(distance);
            }
            record = record.byte_add(bytes as usize);
        }
    }
}

/// # Safety
/// As for [`SignalFrame::enter`].
#[unsafe(naked)]
pub unsafe extern "C" fn enter(frame: &SignalFrame, handler: usize, mask: &u64) -> ! {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "ldr w9, [x0]; ldp x10, x11, [x0, 8]; mov x16, x1",
        "ldr x12, [x0, 24]; ldp x29, x30, [x0, 32]",
        "mov sp, x12",
        "mov x8, {call}; mov x0, {set}; mov x1, x2; mov x2, 0; mov x3, 8",
        "svc 0",
        "mov w0, w9; mov x1, x10; mov x2, x11",
        "br x16",
        ".cfi_endproc",
        call = const libc::SYS_rt_sigprocmask,
        set = const libc::SIG_SETMASK,
    )
}
