//! Finds a function that has left no frame, because it ended in a jump to another.

use kymo_format::stack::Frame;

use super::{arch, modules};
use crate::os::foreign_memory;
use crate::recorder::Image;

const BLOCK_BYTES: usize = 512;
/// A function that ends so is a small one, as a rule.
const SEARCHED_BYTES: usize = 16 << 10;

/// If `caller` is a direct call of a function that has a jump to one that `is_target` accepts: that jump or, of several,
/// the function's start. `is_target` must not accept the function itself. Takes some 30 KiB of stack.
pub fn find(image: &Image, caller: Frame, is_target: impl Fn(Frame) -> bool) -> Option<Frame> {
    let is_target_at = |address| modules::find(image, address).is_some_and(|module| is_target(module.frame(address)));
    let called = arch::call_target(modules::by_id(caller.module())?.address(caller) + 1)?;
    let module = modules::find(image, called).filter(|module| !is_target(module.frame(called)))?;
    let function = module.function_at(called).filter(|function| function.start == called)?;
    let mut found = None;
    for start in function.clone().step_by(BLOCK_BYTES).take(SEARCHED_BYTES / BLOCK_BYTES) {
        // Blocks overlap, so that an instruction at the end of one is whole.
        let mut block = [0; BLOCK_BYTES + 8];
        let block = block.get_mut(..(BLOCK_BYTES + 8).min((function.end - start) as usize))?;
        foreign_memory::read_into(start, block)?;
        for (address, offset) in (start..).zip(0..block.len().min(BLOCK_BYTES)) {
            let target = arch::jump_target(address, block.get(offset..)?, |near| module.has_code_at(near));
            if target.is_some_and(|target| !function.contains(&target) && is_target_at(target)) {
                found = Some(if found.is_none() { address } else { called });
            }
        }
    }
    found.map(|address| module.frame(address))
}
