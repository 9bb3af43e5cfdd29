//! x86-64, System V.

use core::arch::{asm, naked_asm};
use core::ffi::c_void;

use gimli::{Register, RegisterRule, Vendor};

pub const VENDOR: Vendor = Vendor::Default;
/// Bytes below the stack pointer that a function may use without moving it.
pub const RED_ZONE_BYTES: u64 = 128;
pub const ARGUMENT_REGISTERS: usize = 6;

/// DWARF's register numbers.
pub mod register {
    pub const COUNT: usize = 17;
    pub const FRAME_POINTER: u8 = 6;
    pub const STACK_POINTER: u8 = 7;
    pub const RETURN_ADDRESS: u8 = 16;
    /// What a caller may rely on after a call, and so all that its unwind rules can name.
    pub const RESTORED: [u8; 7] = [RETURN_ADDRESS, FRAME_POINTER, 3, 12, 13, 14, 15];
}

pub fn page_bytes() -> usize {
    super::PAGE_BYTES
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

/// The calls that wait for descriptors or signals, and that newer processors lack.
pub const OLD_CALLS_FOR_EVENTS: &[libc::c_long] =
    &[libc::SYS_poll, libc::SYS_select, libc::SYS_epoll_wait, libc::SYS_pause];
/// `syscall`. A call's result is in the register with the DWARF number 0.
pub const SYSTEM_CALL_CODE: [u8; 2] = [0x0f, 0x05];
/// The registers, by DWARF number, that still hold these once a system call has returned.
pub const KEPT_CALL_NUMBER: Option<usize> = None;
pub const KEPT_FIRST_ARGUMENT: Option<usize> = Some(5);

pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> u64 {
    context.uc_mcontext.gregs.get(libc::REG_RSP as usize).map_or(0, |&value| value as u64)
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

/// The body of a naked `f(a, b, c, _, e)` that calls `$chooser(a, b, c, return_address, e)`, and goes on as the function
/// whose address that returns, with the first three.
macro_rules! jump_to_chosen_function {
    ($chooser:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 24; .cfi_adjust_cfa_offset 24",
            "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
            "mov rcx, [rsp + 24]",
            "call {}",
            "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]",
            "add rsp, 24; .cfi_adjust_cfa_offset -24",
            "jmp rax",
            ".cfi_endproc",
            sym $chooser,
        )
    };
}

/// The body of a naked `f(a, b, c)` that returns its result in memory, and goes on as `$target(place, a, b, c)`.
macro_rules! jump_with_result_place {
    ($target:path) => {
        core::arch::naked_asm!(".cfi_startproc", "jmp {}", ".cfi_endproc", sym $target)
    };
}

/// The body of a naked function that stores its return address in the `thread_variable!` whose symbol is `$symbol`, and
/// goes on as `$target` with all of its arguments.
macro_rules! jump_noting_return_address {
    ($symbol:expr, $target:path) => {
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

pub const FORWARDING_STUB_BYTES: usize = 13;

/// The body of a naked function that is `$count` functions `f(a, b, c, d)`, [`FORWARDING_STUB_BYTES`] apart. Each has a
/// pair of words in `$table`, `e` and `target`, and goes on as `target(a, b, c, d, e)`.
macro_rules! forwarding_stubs {
    ($count:expr, $table:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lpair_offset, 0",
            ".rept {count}",
            "mov r8, [rip + {table} + .Lpair_offset]",
            "jmp [rip + {table} + .Lpair_offset + 8]",
            ".set .Lpair_offset, .Lpair_offset + 16",
            ".endr",
            ".cfi_endproc",
            count = const $count,
            table = sym $table,
        )
    };
}

/// The relocations that bind a symbol: `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
pub const BINDING_RELOCATIONS: [u32; 2] = [6, 7];
/// `R_X86_64_64`, for an address among the data.
pub const ADDRESS_RELOCATION: u32 = 1;

/// Differs between the threads that are alive.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the thread's descriptor starts with its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, readonly, preserves_flags)) };
    pointer
}

pub fn return_address_rule(_: Register, stated: Option<RegisterRule<usize>>) -> RegisterRule<usize> {
    stated.unwrap_or(RegisterRule::Undefined)
}

pub fn constant_register(_: Register) -> Option<u64> {
    None
}

/// The C library's code for returning from a signal handler has rules of its own.
pub fn signal_return_near(_: u64, _: fn(u64) -> Option<[u32; 2]>) -> Option<u64> {
    None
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
        "mov edi, edi; mov r9, rcx; mov eax, {clone}",
        "syscall",
        "test rax, rax",
        "jz 2f",
        "ret",
        "2: .cfi_undefined rip",
        "xor ebp, ebp; mov rdi, r8",
        "call r9",
        "mov edi, eax; mov eax, {exit}",
        "syscall",
        ".cfi_endproc",
        clone = const libc::SYS_clone,
        exit = const libc::SYS_exit,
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

macro_rules! load_weak_address {
    ($symbol:literal) => {{
        let address: usize;
        core::arch::asm!(concat!(".weak ", $symbol), concat!("mov {}, [rip + ", $symbol, "@GOTPCREL]"),
            out(reg) address, options(nostack, readonly, preserves_flags));
        address
    }};
}

macro_rules! load_thread_word {
    ($symbol:expr, $value:ident) => {
        core::arch::asm!(concat!("mov {0}, [rip + ", $symbol, "@GOTTPOFF]"), "mov {0}, fs:[{0}]",
            out(reg) $value, options(nostack, readonly, preserves_flags))
    };
}

macro_rules! store_thread_word {
    ($symbol:expr, $value:ident) => {
        core::arch::asm!(concat!("mov {0}, [rip + ", $symbol, "@GOTTPOFF]"), "mov fs:[{0}], {1}",
            out(reg) _, in(reg) $value, options(nostack, preserves_flags))
    };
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
