//! Walks of the tests' own stacks, against libgcc's unwinder.

use std::cell::RefCell;
use std::ffi::{CString, c_int, c_long, c_void};
use std::hint::black_box;

use kymo_clock::Clock;
use zerocopy::FromZeros;

use super::*;
use crate::arch::register::{RETURN_ADDRESS, STACK_POINTER};
use crate::os::{self, stack};

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut Vec<u64>) -> c_int, found: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, was_interrupted: &mut c_int) -> u64;
}

thread_local! {
    /// The stacks of the last signal, leaf first: from all registers, and from those that a sleeper shows.
    static INTERRUPTED: RefCell<[Vec<Frame>; 2]> = RefCell::default();
    static COMPARED: RefCell<Vec<[Vec<Frame>; 2]>> = RefCell::default();
}

fn image() -> &'static Image {
    static IMAGE: std::sync::OnceLock<&Image> = std::sync::OnceLock::new();
    IMAGE.get_or_init(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = CString::new(directory.path().as_os_str().as_encoded_bytes()).unwrap();
        let clock = Box::leak(Box::new(Clock::best()));
        Image::create(Box::leak(path.into_boxed_c_str()), FromZeros::new_zeroed(), clock, &<_>::default(), 0).unwrap()
    })
}

fn walk(unwinder: &mut Unwinder, registers: [u64; COUNT]) -> Stack<'_> {
    // SAFETY: the stack's bounds are unknown.
    unsafe { unwinder.walk(image(), registers, StackBounds::UNKNOWN) }
}

fn leaf_first(walk: impl FnOnce(&mut Unwinder) -> Stack<'_>) -> Vec<Frame> {
    let stack = walk(os::memory::leak_zeroed().unwrap());
    assert!(stack.reached_root);
    stack.frames.iter().rev().copied().collect()
}

/// Notes the callers as both unwinders see them.
#[inline(never)]
fn compare() {
    extern "C" fn note(context: *mut c_void, found: &mut Vec<u64>) -> c_int {
        let mut was_interrupted = 0;
        // SAFETY: libgcc's own context.
        let address = unsafe { _Unwind_GetIPInfo(context, &mut was_interrupted) };
        found.extend((address != 0).then(|| address - u64::from(was_interrupted == 0)));
        0
    }
    let mut addresses = Vec::<u64>::new();
    // SAFETY: `note` takes this type.
    unsafe { _Unwind_Backtrace(note, (&raw mut addresses).cast()) };
    let expected = addresses.iter().skip(1).map(|&address| site::frame_of(image(), address)).collect();
    let registers = crate::arch::current_registers();
    let found = leaf_first(|unwinder| walk(unwinder, registers)).split_off(1);
    COMPARED.with_borrow_mut(|compared| compared.push([found, expected]));
}

extern "C" fn comparison(_: *const c_void, _: *const c_void) -> c_int {
    compare();
    black_box(0)
}

extern "C" fn handler(_: c_int, _: &libc::siginfo_t, context: &libc::ucontext_t) {
    compare();
    let registers = crate::arch::interrupted_registers(context);
    let [stack, next] = [STACK_POINTER, RETURN_ADDRESS].map(|it| rule::get(&registers, it));
    INTERRUPTED.set([
        leaf_first(|unwinder| walk(unwinder, registers)),
        leaf_first(|unwinder| unwinder.walk_sleeper(image(), stack, next).unwrap()),
    ]);
}

/// The signal arrives in `syscall`, which has no frame.
fn interrupt_a_leaf() {
    #[inline(never)]
    fn send(pid: u32, tid: u32) -> c_long {
        // SAFETY: the signal has a handler.
        unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, libc::SIGUSR2) + 1 }
    }
    // SAFETY: all zeros is a valid action, and the handler runs at a known place.
    unsafe {
        let (sa_sigaction, sa_flags) = (handler as *const () as usize, libc::SA_SIGINFO);
        let action = libc::sigaction { sa_sigaction, sa_flags, ..core::mem::zeroed() };
        assert_eq!(libc::sigaction(libc::SIGUSR2, &action, core::ptr::null_mut()), 0);
    }
    assert_eq!(send(os::pid(), os::Tid::current().0), 1);
}

#[test]
fn callers_are_libgccs_through_the_c_library_a_signal_and_another_stack() {
    compare();
    // SAFETY: two elements of the size stated.
    unsafe { libc::qsort([1, 2u8].as_mut_ptr().cast(), 2, 1, Some(comparison)) };
    stack::on_spare(compare).unwrap();
    interrupt_a_leaf();
    let compared = COMPARED.take();
    assert_eq!(compared.len(), 4);
    for [found, expected] in compared {
        assert!(found.len() > 5);
        assert_eq!(found, expected);
    }
}

#[test]
fn a_sleepers_stack_lacks_at_most_what_was_in_the_link_register() {
    interrupt_a_leaf();
    let [mut expected, found] = INTERRUPTED.take();
    if cfg!(target_arch = "aarch64") {
        expected.splice(1..2, [Frame::ELIDED]);
    }
    assert_eq!(found, expected);
}
