//! Recognises the samples that landed in kymo's own code, so that its time is never taken for the program's.

use kymo_job::{Code, Instruction};

use super::MpiCalls;

/// The function that such samples end in.
pub const KYMO: &str = "[kymo]";

/// If a stack, root first, ends in kymo: the part of it that is the program's.
pub fn program_part<'a>(stack: &'a [Instruction], calls: &MpiCalls, code: &Code) -> Option<&'a [Instruction]> {
    let last_own = stack.iter().rposition(|&at| at == Instruction::Runtime)?;
    let program = &stack[..stack[..last_own].iter().rposition(|&at| at != Instruction::Runtime).map_or(0, |at| at + 1)];
    // Other wrappers pass calls on to the C library, but MPI's call it only for their own ends.
    let is_c_library = |&at: &Instruction| {
        let module = code.locations(at).last().and_then(|it| code.function(it.function).module.as_deref());
        module.is_some_and(|name| name.starts_with("libc.") || name.starts_with("libc-"))
    };
    let callees = &stack[last_own + 1..];
    (callees.is_empty() || program.last().is_some_and(|&site| calls.is_site(site)) && callees.iter().all(is_c_library))
        .then_some(program)
}
