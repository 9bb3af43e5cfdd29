//! x86-64: a call pushes its return address, and the C library has rules for signal frames.

use crate::arch::register::{COUNT, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use crate::os::foreign_memory::read;
use crate::recorder::Image;
use crate::unwind::modules;
use crate::unwind::rule::{Rule, get, set};
use crate::unwind::stack_memory::StackMemory;

/// A frame of varying size is searched in this many blocks.
const SEARCHED_BLOCKS: u64 = 64;
const BLOCK_BYTES: usize = 1024;
/// Each word that could be a return address costs a system call.
const MOST_CANDIDATES: usize = 256;
/// `add rsp, 8; ret`, which follows the call of kymo's hook in every library's `_init`. That has no unwind rules.
const END_OF_INIT: [u8; 5] = [0x48, 0x83, 0xc4, 0x08, 0xc3];

/// Follows a rule for a call or a signal.
#[inline(always)]
pub fn leave_frame(rule: &Rule, registers: &mut [u64; COUNT], memory: &mut StackMemory) -> Option<()> {
    rule.apply(registers, memory)
}

/// Where the address in [`RETURN_ADDRESS`] was read.
#[inline(always)]
pub fn return_address_place(registers: &[u64; COUNT]) -> u64 {
    get(registers, STACK_POINTER).wrapping_sub(8)
}

/// For start-up stubs, linkage tables, assembly and generated code: a frameless leaf, or a frame-pointer chain.
#[cold]
pub fn guess(registers: &mut [u64; COUNT], stack: &mut StackMemory, was_interrupted: bool) -> Option<()> {
    let (stack_pointer, frame_pointer) = (get(registers, STACK_POINTER), get(registers, FRAME_POINTER));
    let on_top = [stack_pointer, stack_pointer.wrapping_add(8)].into_iter().filter(|_| was_interrupted);
    let is_in_init = !was_interrupted && stack.bytes(get(registers, RETURN_ADDRESS)) == Some(END_OF_INIT);
    let on_top = on_top.chain(is_in_init.then_some(stack_pointer.wrapping_add(8)));
    let chained = frame_pointer.checked_add(8).filter(|_| frame_pointer >= stack_pointer);
    let (place, return_address) = on_top.chain(chained).find_map(|place| {
        let address = stack.word(place)?;
        ends_in_call(stack.bytes(address.wrapping_sub(8))?).then_some((place, address))
    })?;
    if Some(place) == chained {
        set(registers, FRAME_POINTER, stack.word(frame_pointer)?);
    }
    set(registers, STACK_POINTER, place + 8);
    set(registers, RETURN_ADDRESS, return_address);
    Some(())
}

/// Fills in what `rule` needs and the kernel does not tell of a sleeping thread.
pub fn complete_sleeper(image: &Image, rule: &Rule, address: u64, registers: &mut [u64; COUNT], memory: &StackMemory) {
    // The frame pointer is known once some frame has saved it. If it is left at 0, the walk ends.
    if rule.frame_address.register == FRAME_POINTER && get(registers, FRAME_POINTER) == 0 {
        let found = find_frame_pointer(image, address, get(registers, STACK_POINTER), memory);
        set(registers, FRAME_POINTER, found.unwrap_or(0));
    }
}

/// A frame pointer points just below its function's return address. Stale return addresses lie about in any frame, so
/// one counts only where the prologue puts it, or if it follows a call of this very function.
fn find_frame_pointer(image: &Image, address: u64, stack_pointer: u64, memory: &StackMemory) -> Option<u64> {
    let function = modules::find(image, address)?.function_at(address)?.start;
    let code_before = |return_address: u64| memory.bytes::<8>(return_address.wrapping_sub(8));
    let calls_function = |word| code_before(word).and_then(|code| called_directly(code, word)) == Some(function);
    let fixed_bytes = memory.bytes::<32>(function).and_then(|code| fixed_frame_bytes(&code));
    let lowest = stack_pointer.wrapping_add(fixed_bytes.unwrap_or(0));
    let word_at_lowest = u64::from_ne_bytes(memory.bytes(lowest.wrapping_add(8))?);
    if calls_function(word_at_lowest) {
        return Some(lowest);
    }
    let first_block = lowest - lowest % BLOCK_BYTES as u64;
    let blocks = (0..SEARCHED_BLOCKS).map(|index| first_block.wrapping_add(index * BLOCK_BYTES as u64));
    let words =
        blocks.map_while(|start| Some((start, memory.bytes::<BLOCK_BYTES>(start)?))).flat_map(|(start, block)| {
            let word = move |at: usize| Some((start + at as u64, u64::from_ne_bytes(*block.get(at..)?.first_chunk()?)));
            (0..BLOCK_BYTES).step_by(8).filter_map(word)
        });
    // A direct call reaches no farther than this.
    let candidates = words.filter(|&(place, word)| place > lowest && word.abs_diff(function) <= 1 << 31);
    let searched = candidates.take(MOST_CANDIDATES).find(|&(_, word)| calls_function(word));
    // `main` and thread routines are called through pointers.
    let is_plain = fixed_bytes.is_some() && code_before(word_at_lowest).is_some_and(ends_in_call);
    match searched {
        // A function that was reached both ways, or an array of varying size over stale frames: either could be right.
        Some(_) if is_plain && code_before(word_at_lowest).is_some_and(is_indirect) => None,
        Some((place, _)) => Some(place - 8),
        None => is_plain.then_some(lowest),
    }
}

fn is_indirect(code: [u8; 8]) -> bool {
    called_directly(code, 0).is_none()
}

fn relative(end: u64, offset: [u8; 4]) -> u64 {
    end.wrapping_add_signed(i32::from_le_bytes(offset).into())
}

/// The function that the direct call before a return address went to, past any stub of the linker's.
pub fn call_target(return_address: u64) -> Option<u64> {
    let [0xe8, offset @ ..] = read::<[u8; 5]>(return_address.checked_sub(5)?)? else { return None };
    past_stub(relative(return_address, offset))
}

/// The same for `code` at `address`, if it starts with a jump out of a function. `is_near` says whether an address is in
/// the code of the same binary.
pub fn jump_target(address: u64, code: &[u8], is_near: impl Fn(u64) -> bool) -> Option<u64> {
    let direct = |length: u64, offset| past_stub(Some(relative(address + length, offset)).filter(|&it| is_near(it))?);
    match *code {
        [0xe9, a, b, c, d, ..] => direct(5, [a, b, c, d]),
        // clang's conditional tail call.
        [0x0f, 0x80..=0x8f, a, b, c, d, ..] => direct(6, [a, b, c, d]),
        [0xff, 0x25, a, b, c, d, ..] => read(relative(address + 6, [a, b, c, d])),
        _ => None,
    }
}

fn past_stub(target: u64) -> Option<u64> {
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

/// Whether `code`, the eight bytes before an address, ends in a call instruction.
fn ends_in_call(code: [u8; 8]) -> bool {
    let [_, b7, b6, b5, b4, b3, b2, b1] = code;
    let indirect = |opcode: u8, operand: u8| opcode == 0xff && operand & 0x38 == 0x10;
    b5 == 0xe8 || indirect(b2, b1) || indirect(b3, b2) || indirect(b4, b3) || indirect(b6, b5) || indirect(b7, b6)
}

/// Where the call before `return_address` goes, if `code`, which ends there, ends in a direct one.
fn called_directly(code: [u8; 8], return_address: u64) -> Option<u64> {
    let [.., 0xe8, a, b, c, d] = code else { return None };
    Some(return_address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
}

/// How far the stack pointer is below the frame pointer after a function's prologue, if that is the plain kind.
fn fixed_frame_bytes(function: &[u8]) -> Option<u64> {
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

/// Only unoptimised code keeps a frame pointer, as a rule.
pub fn may_be_unoptimised(rule: &Rule) -> bool {
    rule.frame_address.register == FRAME_POINTER
}
