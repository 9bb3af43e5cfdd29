//! The assembly that passes arguments on, with more of them than fit in registers.

use core::ffi::c_void;
use core::mem::transmute;

use super::CallFrame;

type Word = usize;
type TakesEleven = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> Word;

/// Each argument is a hexadecimal digit of the result.
fn digits(words: impl Iterator<Item = Word>) -> Word {
    words.fold(0, |number, digit| number << 4 | digit)
}

fn call_with_eleven(function: unsafe extern "C" fn()) -> Word {
    // SAFETY: both callers' functions take any integer arguments.
    unsafe { transmute::<unsafe extern "C" fn(), TakesEleven>(function)(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11) }
}

#[test]
fn a_call_frame_has_the_context_and_every_argument() {
    static CONTEXT: Word = 15;
    unsafe extern "C" fn target(context: &Word, frame: *const CallFrame) -> Word {
        // SAFETY: the call has eleven arguments.
        digits([*context].into_iter().chain((0..11).map(|index| unsafe { CallFrame::argument(frame, index).read() })))
    }
    #[unsafe(naked)]
    unsafe extern "C" fn wrapper() {
        jump_with_context!(target, CONTEXT)
    }
    assert_eq!(call_with_eleven(wrapper), 0xf123_4567_89ab);
}

#[test]
fn variadic_arguments_become_one_array() {
    extern "C" fn target(first: Word, rest: &[Word; 10]) -> Word {
        digits([first].into_iter().chain(*rest))
    }
    #[unsafe(naked)]
    unsafe extern "C" fn wrapper() {
        call_with_argument_list!(target)
    }
    assert_eq!(call_with_eleven(wrapper), 0x123_4567_89ab);
}

#[test]
fn the_place_for_a_result_becomes_the_first_argument() {
    #[repr(C)]
    struct Large([Word; 3]);
    extern "C" fn target(place: &mut Large, a: Word, b: Word, c: Word) -> &mut Large {
        place.0 = [a, b, c];
        place
    }
    #[unsafe(naked)]
    extern "C" fn wrapper(a: Word, b: Word, c: Word) -> Large {
        jump_with_result_place!(target)
    }
    assert_eq!(wrapper(1, 2, 3).0, [1, 2, 3]);
}

#[test]
fn each_stub_passes_its_number() {
    const STUBS: usize = 2048;
    extern "C" fn target(argument: Word, number: Word) -> Word {
        argument + number
    }
    #[unsafe(naked)]
    unsafe extern "C" fn stubs() {
        numbered_stubs!(STUBS, target)
    }
    for number in 0..STUBS {
        let address = stubs as *const () as usize + number * super::STUB_BYTES;
        // SAFETY: a stub starts there.
        assert_eq!(unsafe { transmute::<usize, extern "C" fn(Word) -> Word>(address) }(10_000), 10_000 + number);
    }
}

#[test]
fn a_jump_buffer_tells_its_stack_pointer() {
    unsafe extern "C" {
        fn _setjmp(buffer: *mut c_void) -> i32;
    }
    let mut buffer = [0u64; 64];
    let buffer = buffer.as_mut_ptr().cast();
    // SAFETY: the buffer is larger than a `jmp_buf`, and nothing jumps to it.
    unsafe {
        _setjmp(buffer);
        assert_eq!(super::jump_target_stack_pointer(buffer), super::stack_pointer());
    }
}
