//! x86-64, System V.

use core::arch::{asm, naked_asm};
use core::ffi::c_void;

pub const PAGE_BYTES: usize = 4096;
/// Bytes below the stack pointer that a function may use without moving it.
pub const RED_ZONE_BYTES: u64 = 128;

/// DWARF's register numbers.
pub mod register {
    pub const COUNT: usize = 17;
    pub const FRAME_POINTER: u8 = 6;
    pub const STACK_POINTER: u8 = 7;
    pub const RETURN_ADDRESS: u8 = 16;
    /// What a caller may rely on after a call, and so all that its unwind rules can name.
    pub const RESTORED: [u8; 7] = [RETURN_ADDRESS, FRAME_POINTER, 3, 12, 13, 14, 15];
}

/// The interrupted registers, by DWARF number. The return address column holds the instruction pointer.
pub fn interrupted_registers(context: &libc::ucontext_t) -> [u64; register::COUNT] {
    use libc::*;
    [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9, REG_R10, REG_R11,
        REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ]
    .map(|index| context.uc_mcontext.gregs.get(index as usize).map_or(0, |&value| value as u64))
}

/// The registers that unwinding needs, as they are at this point of the caller.
#[inline(always)]
pub fn current_registers() -> [u64; register::COUNT] {
    let mut registers = [0; register::COUNT];
    // SAFETY: stores only inside the array.
    unsafe {
        asm!(
            "mov [{0} + 8 * 3], rbx", "mov [{0} + 8 * 6], rbp", "mov [{0} + 8 * 7], rsp", "mov [{0} + 8 * 12], r12",
            "mov [{0} + 8 * 13], r13", "mov [{0} + 8 * 14], r14", "mov [{0} + 8 * 15], r15",
            "lea rax, [rip - 1]", "mov [{0} + 8 * 16], rax",
            in(reg) registers.as_mut_ptr(), out("rax") _, options(nostack, preserves_flags),
        );
    }
    registers
}

#[inline(always)]
pub fn stack_pointer() -> u64 {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// Adds to a word that only this thread adds to. It is one instruction, so a signal handler may add to it too.
#[inline(always)]
pub fn add_unlocked(word: &core::sync::atomic::AtomicU64, amount: u64) {
    // SAFETY: the word is aligned, so other threads read either its old value or its new one.
    unsafe { asm!("add [{}], {}", in(reg) word.as_ptr(), in(reg) amount, options(nostack)) };
}

/// The stack pointer that a `jmp_buf` restores. glibc stores it rotated and xored with the thread's pointer guard.
///
/// # Safety
/// `buffer` must have been filled in by `setjmp`.
pub unsafe fn jump_target_stack_pointer(buffer: *const c_void) -> u64 {
    let guard: u64;
    // SAFETY: the guard is at this place in glibc's thread descriptor, and the stack pointer is the seventh word.
    unsafe {
        asm!("mov {}, fs:[0x30]", out(reg) guard, options(nostack, readonly, preserves_flags));
        buffer.cast::<u64>().add(6).read().rotate_right(17) ^ guard
    }
}

/// The body of a naked `f(a, b)` that goes on as `$target(a, b, stack_pointer, frame_pointer, return_address)`, with
/// the registers as its caller has them.
macro_rules! jump_with_caller_registers {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "lea rdx, [rsp + 8]",
            "mov rcx, rbp",
            "mov r8, [rsp]",
            "jmp {}",
            ".cfi_endproc",
            sym $target,
        )
    };
}

/// The body of a naked function that stores its return address in the `thread_slot!` called `$symbol`, and goes on as
/// `$target` with all of its arguments.
macro_rules! jump_noting_return_address {
    ($symbol:literal, $target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            concat!("mov r11, [rip + ", $symbol, "@GOTTPOFF]"),
            "mov r10, [rsp]",
            "mov fs:[r11], r10",
            "jmp {}",
            ".cfi_endproc",
            sym $target,
        )
    };
}

pub const STUB_BYTES: usize = 10;

/// The body of a naked function that is `$count` functions `f(a)`, [`STUB_BYTES`] apart. Each goes on as
/// `$target(a, its_number)`.
macro_rules! numbered_stubs {
    ($count:expr, $target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lstub_number, 0",
            ".rept {count}",
            // `mov esi` and `jmp`, spelled out so that the assembler cannot shorten them.
            ".byte 0xbe; .long .Lstub_number",
            ".byte 0xe9; .long {target} - . - 4",
            ".set .Lstub_number, .Lstub_number + 1",
            ".endr",
            ".cfi_endproc",
            count = const $count,
            target = sym $target,
        )
    };
}

/// The relocations that bind a symbol: `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
pub const BINDING_RELOCATIONS: [u32; 2] = [6, 7];

/// Differs between the threads that are alive.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the thread's descriptor starts with its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, readonly, preserves_flags)) };
    pointer
}

/// The function that the direct call before a return address went to, past any stub of the linker's.
pub fn call_target(return_address: u64) -> Option<u64> {
    use crate::os::memory::read;
    let relative = |end: u64, offset: [u8; 4]| end.wrapping_add_signed(i32::from_le_bytes(offset).into());
    let [0xe8, offset @ ..] = read::<[u8; 5]>(return_address.checked_sub(5)?)? else { return None };
    let target = relative(return_address, offset);
    let code = read::<[u8; 11]>(target)?;
    // A stub is `jmp [rip + offset]`, perhaps after `endbr64` and `bnd`.
    let rest = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(&code);
    match *rest.strip_prefix(&[0xf2]).unwrap_or(rest) {
        [0xff, 0x25, a, b, c, d, ref after @ ..] => {
            read(relative(target + (code.len() - after.len()) as u64, [a, b, c, d]))
        }
        _ => Some(target),
    }
}

/// Where a call leaves its return address, from the caller's stack pointer before it.
pub fn return_address_place(stack_pointer: u64) -> u64 {
    stack_pointer - 8
}

/// Whether `code`, the eight bytes before an address, ends in a call instruction.
pub fn ends_in_call(code: [u8; 8]) -> bool {
    let [_, b7, b6, b5, b4, b3, b2, b1] = code;
    let indirect = |opcode: u8, operand: u8| opcode == 0xff && operand & 0x38 == 0x10;
    b5 == 0xe8 || indirect(b2, b1) || indirect(b3, b2) || indirect(b4, b3) || indirect(b6, b5) || indirect(b7, b6)
}

/// Where the call before `return_address` goes, if `code`, which ends there, ends in a direct one.
pub fn called_directly(code: [u8; 8], return_address: u64) -> Option<u64> {
    let [.., 0xe8, a, b, c, d] = code else { return None };
    Some(return_address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
}

/// How far the stack pointer is below the frame pointer after a function's prologue, if that is the plain kind.
pub fn fixed_frame_bytes(function: &[u8]) -> Option<u64> {
    const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const SET_UP_FRAME_POINTER: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
    let mut rest = function.strip_prefix(END_BRANCH).unwrap_or(function).strip_prefix(SET_UP_FRAME_POINTER)?;
    let mut pushed = 0;
    while let [0x50..=0x57, after @ ..] | [0x41, 0x50..=0x57, after @ ..] = rest {
        (rest, pushed) = (after, pushed + 8);
    }
    Some(match *rest {
        [0x48, 0x83, 0xec, bytes, ..] => pushed + u64::from(bytes),
        [0x48, 0x81, 0xec, a, b, c, d, ..] => pushed + u64::from(u32::from_le_bytes([a, b, c, d])),
        // Adding -128 is shorter than subtracting 128.
        [0x48, 0x83, 0xc4, 0x80, ..] => pushed + 128,
        _ => pushed,
    })
}

/// What the kernel takes to interrupt a thread and deliver a signal. A hypervisor multiplies it.
pub fn interruption_ns() -> u64 {
    const HYPERVISOR: u32 = 1 << 31;
    if core::arch::x86_64::__cpuid(1).ecx & HYPERVISOR != 0 { 30_000 } else { 4_000 }
}

/// # Safety
/// The arguments must suit the call.
pub unsafe fn system_call(number: libc::c_long, arguments: [usize; 6]) -> isize {
    let [a, b, c, d, e, f] = arguments;
    let result;
    // SAFETY: the caller's promise; the kernel changes only the registers named here.
    unsafe {
        asm!("syscall", inlateout("rax") number as isize => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// # Safety
/// `top` must be the 16-byte aligned end of an unused stack that is large enough for `function`.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: *mut c_void, function: unsafe extern "C" fn(*mut c_void), top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The body of a naked `f(first, ...)` that calls `$target(first, list)`, with its other arguments as one array.
macro_rules! call_with_argument_list {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            // With the return address out of the way, the register arguments go right below those on the stack.
            "pop r11",
            ".cfi_adjust_cfa_offset -8",
            ".cfi_register rip, r11",
            "push r9; .cfi_adjust_cfa_offset 8",
            "push r8; .cfi_adjust_cfa_offset 8",
            "push rcx; .cfi_adjust_cfa_offset 8",
            "push rdx; .cfi_adjust_cfa_offset 8",
            "push rsi; .cfi_adjust_cfa_offset 8",
            "mov rsi, rsp",
            "push r11; .cfi_adjust_cfa_offset 8",
            ".cfi_offset rip, -48",
            "call {}",
            "mov r11, [rsp]",
            "mov [rsp + 40], r11",
            "add rsp, 40",
            ".cfi_def_cfa_offset 8",
            ".cfi_offset rip, -8",
            "ret",
            ".cfi_endproc",
            sym $target,
        )
    };
}

/// A function that was loaded with the program, if there is one. A failed `dlsym` would allocate its message.
macro_rules! weak_function {
    ($symbol:literal) => {{
        let address: usize;
        // SAFETY: reads the loader's table, where an absent weak symbol is null.
        unsafe {
            core::arch::asm!(concat!(".weak ", $symbol), concat!("mov {}, [rip + ", $symbol, "@GOTPCREL]"),
                out(reg) address, options(nostack, readonly, preserves_flags));
            core::mem::transmute::<usize, Option<unsafe extern "C" fn()>>(address)
        }
    }};
}

/// Declares a module with `get` and `set` for one thread-local reference, at first `None`.
///
/// `thread_local!` would go through `__tls_get_addr`, which can allocate. This is the initial-exec model.
macro_rules! thread_slot {
    ($name:ident: $type:ty = $symbol:literal) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            core::arch::global_asm!(
                ".pushsection .tbss, \"awT\", @nobits",
                ".balign 8",
                concat!(".globl ", $symbol),
                concat!(".hidden ", $symbol),
                concat!(".type ", $symbol, ", @tls_object"),
                concat!($symbol, ": .zero 8"),
                ".popsection",
            );

            #[inline(always)]
            pub fn get() -> Option<&'static $type> {
                let value: *const $type;
                // SAFETY: reads this thread's slot, which only `set` writes.
                unsafe {
                    core::arch::asm!(concat!("mov {0}, [rip + ", $symbol, "@GOTTPOFF]"), "mov {0}, fs:[{0}]",
                        out(reg) value, options(nostack, readonly, preserves_flags));
                    value.as_ref()
                }
            }

            #[inline(always)]
            #[allow(dead_code, reason = "assembly may be what sets it")]
            pub fn set(value: Option<&'static $type>) {
                // SAFETY: writes this thread's slot and nothing else.
                unsafe {
                    core::arch::asm!(concat!("mov {0}, [rip + ", $symbol, "@GOTTPOFF]"), "mov fs:[{0}], {1}",
                        out(reg) _, in(reg) value.map_or(0, |value| core::ptr::from_ref(value) as usize),
                        options(nostack, preserves_flags));
                }
            }
        }
    };
}

/// The integer arguments of a call that went through [`jump_with_context`], where they lie on the stack.
#[repr(C)]
pub struct CallFrame {
    in_registers: [usize; 6],
    padding: usize,
    pub return_address: u64,
}

impl CallFrame {
    /// # Safety
    /// `frame` must be a live call's, with more than `index` arguments or at most six.
    #[inline(always)]
    pub unsafe fn argument(frame: *const Self, index: usize) -> usize {
        // SAFETY: the caller's promise; arguments past the sixth follow the return address.
        unsafe { frame.cast::<usize>().add(if index < 6 { index } else { index + 2 }).read() }
    }
}

/// The body of a naked function of any integer arguments that returns `$target(&$context, frame)`.
macro_rules! jump_with_context {
    ($target:path, $context:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "lea r10, [rip + {}]",
            "lea r11, [rip + {}]",
            "jmp {}",
            ".cfi_endproc",
            sym $target,
            sym $context,
            sym $crate::arch::call_with_frame,
        )
    };
}

/// # Safety
/// Only [`jump_with_context`] may come here.
#[unsafe(naked)]
pub unsafe extern "C" fn call_with_frame() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 56",
        ".cfi_adjust_cfa_offset 56",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        "mov rdi, r11",
        "mov rsi, rsp",
        "call r10",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
    )
}
