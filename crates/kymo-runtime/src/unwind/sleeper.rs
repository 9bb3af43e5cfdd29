//! Walking the stack of another thread, of which the kernel tells only the stack and instruction pointers.

use rustix::fd::BorrowedFd;

use super::frames::Visit;
use super::stack_memory::StackMemory;
use super::{Stack, Unwinder, modules, rule};
use crate::arch;
use crate::arch::register::{COUNT, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use crate::recorder::Image;

/// A frame of varying size is searched in this many blocks.
const SEARCHED_BLOCKS: u64 = 64;
const BLOCK_BYTES: usize = 1024;
/// Each word that could be a return address costs a system call.
const MOST_CANDIDATES: usize = 256;

impl Unwinder {
    /// `memory` is the process's `mem` file. The result means nothing if the thread has run meanwhile.
    pub fn walk_sleeper(&mut self, image: &Image, memory: BorrowedFd, stack: u64, next: u64) -> Option<Stack<'_>> {
        let mut registers = [0; COUNT];
        rule::set(&mut registers, STACK_POINTER, stack);
        rule::set(&mut registers, RETURN_ADDRESS, next);
        modules::while_pinned(|| {
            self.walk_through(image, registers, StackMemory::through(memory), |visit| {
                let Visit { address, entry, registers, memory, .. } = visit;
                // It is known from the first frame on that saved it. Left at 0, it ends the walk.
                if entry.rule.frame_address.register == FRAME_POINTER && rule::get(registers, FRAME_POINTER) == 0 {
                    let found = find_frame_pointer(image, address, rule::get(registers, STACK_POINTER), memory);
                    rule::set(registers, FRAME_POINTER, found.unwrap_or(0));
                }
            })
        })
    }
}

/// A frame pointer points just below its function's return address. Stale return addresses lie about in any frame, so
/// one counts only where the prologue puts it, or if it follows a call of this very function.
fn find_frame_pointer(image: &Image, address: u64, stack_pointer: u64, memory: &StackMemory) -> Option<u64> {
    let function = modules::find(image, address)?.function_start(address)?;
    let code_before = |return_address: u64| memory.bytes::<8>(return_address.wrapping_sub(8));
    let calls_function = |word| code_before(word).and_then(|code| arch::called_directly(code, word)) == Some(function);
    let fixed_bytes = memory.bytes::<32>(function).and_then(|code| arch::fixed_frame_bytes(&code));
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
    let is_plain = fixed_bytes.is_some() && code_before(word_at_lowest).is_some_and(arch::ends_in_call);
    match searched {
        // A function that was reached both ways, or an array of varying size over stale frames: either could be right.
        Some(_) if is_plain && code_before(word_at_lowest).is_some_and(is_indirect) => None,
        Some((place, _)) => Some(place - 8),
        None => is_plain.then_some(lowest),
    }
}

fn is_indirect(code: [u8; 8]) -> bool {
    arch::called_directly(code, 0).is_none()
}
