//! AArch64, by Arm's procedure call standard.
//!
//! `hint #34` is `bti c`, the landing pad of an indirect call, and `hint #7` is `xpaclri`, which takes the signature
//! off a return address. Processors without those extensions ignore both.

use core::arch::{asm, naked_asm};
use core::ffi::c_void;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gimli::{Register, RegisterRule, Vendor};

/// Knows the rule by which a function says that it has signed its return address.
pub const VENDOR: Vendor = Vendor::AArch64;
pub const RED_ZONE_BYTES: u64 = 0;
pub const ARGUMENT_REGISTERS: usize = 8;
/// The relocations that bind a symbol: `R_AARCH64_GLOB_DAT` and `R_AARCH64_JUMP_SLOT`.
pub const BINDING_RELOCATIONS: [u32; 2] = [1025, 1026];
/// `R_AARCH64_ABS64`, for an address among the data.
pub const ADDRESS_RELOCATION: u32 = 257;
pub const STUB_BYTES: usize = 12;
pub const FORWARDING_STUB_BYTES: usize = 20;

/// DWARF's register numbers.
pub mod register {
    /// The last two are not registers. The unwinder keeps values of its own there.
    pub const COUNT: usize = 35;
    pub const FRAME_POINTER: u8 = 29;
    pub const LINK: u8 = 30;
    pub const STACK_POINTER: u8 = 31;
    /// The program counter. Unwind rules give its value under the link register's number.
    pub const RETURN_ADDRESS: u8 = 32;
    /// What compilers find a frame through. Calls preserve x24 to x28 too, but a cached rule has no room for them.
    pub const RESTORED: [u8; 7] = [RETURN_ADDRESS, FRAME_POINTER, 19, 20, 21, 22, 23];
}

pub const OLD_CALLS_FOR_EVENTS: &[libc::c_long] = &[];
/// `svc #0`. A call's result is in the register with the DWARF number 0.
pub const SYSTEM_CALL_CODE: [u8; 4] = [0x01, 0x00, 0x00, 0xd4];
/// The registers, by DWARF number, that still hold these once a system call has returned.
pub const KEPT_CALL_NUMBER: Option<usize> = Some(8);
pub const KEPT_FIRST_ARGUMENT: Option<usize> = None;

/// A kernel is built for 4, 16 or 64 KiB.
pub fn page_bytes() -> usize {
    // SAFETY: `getauxval` only reads, and this entry is always there, so `errno` stays.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// The interrupted registers, by DWARF number.
pub fn interrupted_registers(context: &libc::ucontext_t) -> [u64; register::COUNT] {
    let (machine, mut registers) = (&context.uc_mcontext, [0; register::COUNT]);
    let [general @ .., stack_pointer, next_instruction, _, _] = &mut registers;
    (*general, *stack_pointer, *next_instruction) = (machine.regs, machine.sp, machine.pc);
    registers
}

pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> u64 {
    context.uc_mcontext.sp
}

/// The registers that unwinding needs, as they are at this point of the caller.
#[inline(always)]
pub fn current_registers() -> [u64; register::COUNT] {
    let mut registers = [0; register::COUNT];
    // SAFETY: stores only inside the array. Taking the link register makes the caller save it first.
    unsafe {
        asm!(
            "stp x19, x20, [{0}, 8 * 19]", "stp x21, x22, [{0}, 8 * 21]", "str x23, [{0}, 8 * 23]",
            "str x29, [{0}, 8 * 29]", "mov x30, sp", "str x30, [{0}, 8 * 31]", "adr x30, .", "str x30, [{0}, 8 * 32]",
            in(reg) registers.as_mut_ptr(), out("x30") _, options(nostack, preserves_flags),
        );
    }
    registers
}

#[inline(always)]
pub fn stack_pointer() -> u64 {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// Differs between the threads that are alive.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags)) };
    pointer
}

/// A return address as it was before `-mbranch-protection` signed it.
#[inline(always)]
pub fn without_signature(mut address: u64) -> u64 {
    // SAFETY: only changes that register.
    unsafe { asm!("hint #7", inout("x30") address, options(nostack, pure, nomem, preserves_flags)) };
    address
}

/// Adds to a word that only this thread, and its signal handlers, add to. No plain instruction adds to memory.
#[inline(always)]
pub fn add_unlocked(word: &AtomicU64, amount: u64) {
    word.fetch_add(amount, Relaxed);
}

/// The stack pointer that a `jmp_buf` restores. glibc stores it xored with a guard that it keeps to itself.
///
/// # Safety
/// `buffer` must have been filled in by `setjmp`.
#[unsafe(naked)]
pub unsafe extern "C" fn jump_target_stack_pointer(buffer: *const c_void) -> u64 {
    naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "stp x29, x30, [sp, -352]!",
        ".cfi_def_cfa_offset 352; .cfi_offset x29, -352; .cfi_offset x30, -344",
        "mov x29, sp",
        "ldr x0, [x0, 8 * 13]",
        "str x0, [sp, 16]",
        // A buffer for a known stack pointer gives the guard away.
        "add x0, sp, 32",
        "bl _setjmp",
        "ldr x0, [sp, 32 + 8 * 13]",
        "eor x0, x0, x29",
        "ldr x1, [sp, 16]",
        "eor x0, x0, x1",
        "ldp x29, x30, [sp], 352",
        ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// With no rule, the return address is still in its register.
pub fn return_address_rule(column: Register, stated: Option<RegisterRule<usize>>) -> RegisterRule<usize> {
    match stated {
        None | Some(RegisterRule::SameValue) => RegisterRule::Register(column),
        Some(rule) => rule,
    }
}

/// The value of a register that rules name but that a thread does not change: SVE's vector length, in words.
pub fn constant_register(register: Register) -> Option<u64> {
    const VECTOR_WORDS: Register = Register(46);
    const PR_SVE_GET_VL: usize = 51;
    // SAFETY: this request takes no pointer.
    let ask = || u64::try_from(unsafe { system_call(libc::SYS_prctl, [PR_SVE_GET_VL, 0, 0, 0, 0, 0]) }).ok();
    (register == VECTOR_WORDS).then(ask)?.map(|answer| (answer & 0xffff) / 8)
}

/// The start of the kernel's code for returning from a signal handler, if `address` is in it or just before it.
pub fn signal_return_near(address: u64, read: fn(u64) -> Option<[u32; 2]>) -> Option<u64> {
    const CODE: [u32; 2] = [0xd280_1168, 0xd400_0001]; // mov x8, SYS_rt_sigreturn; svc 0
    let next = address.wrapping_add(1) & !3;
    [next, next.wrapping_sub(4)].into_iter().find(|&start| read(start) == Some(CODE))
}

/// # Safety
/// The arguments must suit the call.
pub unsafe fn system_call(number: libc::c_long, arguments: [usize; 6]) -> isize {
    let [a, b, c, d, e, f] = arguments;
    let result;
    // SAFETY: the caller's promise; the kernel changes only the result's register.
    unsafe {
        asm!("svc 0", in("x8") number, inlateout("x0") a as isize => result, in("x1") b, in("x2") c, in("x3") d,
            in("x4") e, in("x5") f, options(nostack));
    }
    result
}

/// # Safety
/// `top` must be the 16-byte aligned end of an unused stack that is large enough for `function`.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: *mut c_void, function: unsafe extern "C" fn(*mut c_void), top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// `clone`, for a thread that ends when `run` returns. The C library's would set `errno`, and may be wrapped.
///
/// # Safety
/// `top` must be the 16-byte aligned end of an unused stack, and the rest must suit `flags` and one another.
#[unsafe(naked)]
pub unsafe extern "C" fn start_thread(
    flags: i32,
    top: usize,
    tid: *mut u32,
    run: extern "C" fn(*mut c_void) -> i32,
    argument: *mut c_void,
) -> isize {
    naked_asm!(
        ".cfi_startproc",
        "hint #34",
        "mov w0, w0; mov x9, x3; mov x10, x4; mov x8, {clone}",
        "svc 0",
        "cbz x0, 2f",
        "ret",
        "2: .cfi_undefined x30",
        "mov x29, 0; mov x0, x10",
        "blr x9",
        "mov x8, {exit}",
        "svc 0",
        ".cfi_endproc",
        clone = const libc::SYS_clone,
        exit = const libc::SYS_exit,
    )
}

/// The body of a naked `f(a, b)` that goes on as `$target(a, b, stack_pointer, frame_pointer, return_address)`, with
/// the registers as its caller has them.
macro_rules! jump_with_caller_registers {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint #34",
            "mov x2, sp; mov x3, x29; mov x4, x30",
            "b {}",
            ".cfi_endproc",
            sym $target,
        )
    };
}

/// The body of a naked `f(a, b, c, _, e)` that calls `$chooser(a, b, c, return_address, e)`, and goes on as the function
/// whose address that returns, with the first three.
macro_rules! jump_to_chosen_function {
    ($chooser:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint #34",
            "stp x29, x30, [sp, -48]!",
            ".cfi_def_cfa_offset 48; .cfi_offset x29, -48; .cfi_offset x30, -40",
            "mov x29, sp",
            "stp x0, x1, [sp, 16]; str x2, [sp, 32]",
            "mov x3, x30",
            "bl {}",
            // A jump through x16 may land on `bti c`.
            "mov x16, x0",
            "ldp x0, x1, [sp, 16]; ldr x2, [sp, 32]",
            "ldp x29, x30, [sp], 48",
            ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
            "br x16",
            ".cfi_endproc",
            sym $chooser,
        )
    };
}

/// The body of a naked `f(a, b, c)` that returns its result in memory, and goes on as `$target(place, a, b, c)`.
macro_rules! jump_with_result_place {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint #34",
            "mov x3, x2; mov x2, x1; mov x1, x0; mov x0, x8",
            "b {}",
            ".cfi_endproc",
            sym $target,
        )
    };
}

/// The body of a naked function that stores its return address in the `thread_variable!` whose symbol is `$symbol`, and
/// goes on as `$target` with all of its arguments.
macro_rules! jump_noting_return_address {
    ($symbol:expr, $target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint #34",
            locate_thread_word!($symbol, "x9", "x10"),
            "str x30, [x9, x10]",
            "b {}",
            ".cfi_endproc",
            sym $target,
        )
    };
}

/// The body of a naked function that is `$count` functions `f(a)`, [`STUB_BYTES`] apart. Each goes on as
/// `$target(a, its_number)`.
macro_rules! numbered_stubs {
    ($count:expr, $target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lstub_number, 0",
            ".rept {count}",
            "hint #34; mov x1, .Lstub_number; b {target}",
            ".set .Lstub_number, .Lstub_number + 1",
            ".endr",
            ".cfi_endproc",
            count = const $count,
            target = sym $target,
        )
    };
}

/// The body of a naked function that is `$count` functions `f(a, b, c, d)`, [`FORWARDING_STUB_BYTES`] apart. Each has a
/// pair of words in `$table`, `e` and `target`, and goes on as `target(a, b, c, d, e)`.
macro_rules! forwarding_stubs {
    ($count:expr, $table:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lpair_offset, 0",
            ".rept {count}",
            "hint #34",
            "adrp x16, {table} + .Lpair_offset",
            "add x16, x16, :lo12:{table} + .Lpair_offset",
            "ldp x4, x16, [x16]",
            "br x16",
            ".set .Lpair_offset, .Lpair_offset + 16",
            ".endr",
            ".cfi_endproc",
            count = const $count,
            table = sym $table,
        )
    };
}

/// The body of a naked `f(first, ...)` that calls `$target(first, list)`, with its other arguments as one array.
macro_rules! call_with_argument_list {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint #34",
            "stp x29, x30, [sp, -80]!",
            ".cfi_def_cfa_offset 80; .cfi_offset x29, -80; .cfi_offset x30, -72",
            "mov x29, sp",
            // The register arguments go right below those on the stack.
            "str x1, [sp, 24]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]",
            "add x1, sp, 24",
            "bl {}",
            "ldp x29, x30, [sp], 80",
            ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym $target,
        )
    };
}

macro_rules! load_weak_address {
    ($symbol:literal) => {{
        let address: usize;
        core::arch::asm!(concat!(".weak ", $symbol), concat!("adrp {0}, :got:", $symbol),
            concat!("ldr {0}, [{0}, :got_lo12:", $symbol, "]"),
            out(reg) address, options(nostack, readonly, preserves_flags));
        address
    }};
}

/// Instructions after which the thread's word is at the sum of two registers.
#[rustfmt::skip]
macro_rules! locate_thread_word {
    ($symbol:expr, $offset:literal, $thread:literal) => {
        concat!(
            "adrp ", $offset, ", :gottprel:", $symbol, "\n",
            "ldr ", $offset, ", [", $offset, ", :gottprel_lo12:", $symbol, "]\n",
            "mrs ", $thread, ", tpidr_el0",
        )
    };
}

macro_rules! load_thread_word {
    ($symbol:expr, $value:ident) => {
        core::arch::asm!(locate_thread_word!($symbol, "{0}", "{1}"), "ldr {0}, [{0}, {1}]",
            out(reg) $value, out(reg) _, options(nostack, readonly, preserves_flags))
    };
}

macro_rules! store_thread_word {
    ($symbol:expr, $value:ident) => {
        core::arch::asm!(locate_thread_word!($symbol, "{0}", "{1}"), "str {2}, [{0}, {1}]",
            out(reg) _, out(reg) _, in(reg) $value, options(nostack, preserves_flags))
    };
}

/// The body of a naked function of any integer arguments that returns `$target(&$context, frame)`.
macro_rules! jump_with_context {
    ($target:path, $context:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint #34",
            "adrp x9, {target}; add x9, x9, :lo12:{target}",
            "adrp x10, {context}; add x10, x10, :lo12:{context}",
            "b {call}",
            ".cfi_endproc",
            target = sym $target,
            context = sym $context,
            call = sym $crate::arch::call_with_frame,
        )
    };
}

/// # Safety
/// Only [`jump_with_context`] may come here.
#[unsafe(naked)]
pub unsafe extern "C" fn call_with_frame() {
    naked_asm!(
        ".cfi_startproc",
        "stp x0, x1, [sp, -80]!",
        ".cfi_def_cfa_offset 80",
        "stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]",
        "stp x29, x30, [sp, 64]",
        ".cfi_offset x29, -16; .cfi_offset x30, -8",
        "add x29, sp, 64",
        "mov x0, x10",
        "mov x1, sp",
        "blr x9",
        "ldp x29, x30, [sp, 64]",
        "add sp, sp, 80",
        ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}
