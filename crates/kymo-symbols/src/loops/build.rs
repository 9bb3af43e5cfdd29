//! How a function was built, from the compiler's flags where the debug information has them, and from its code.

use std::collections::BTreeSet;

use super::decoded::Decoded;
use crate::machine_code::Flow;
use crate::operation::Registers;

/// Unoptimised code loads each variable from its frame for each use. These are shares of a function's instructions: the
/// first is enough to bear out the flags, and the second is needed without them.
const SOME_IN_FRAME: f64 = 0.05;
const MUCH_IN_FRAME: f64 = 0.1;
/// An optimiser leaves values in the frame only once its registers run out, and every processor has 16 of each kind.
const MOST_REGISTERS_UNOPTIMISED: u32 = 14;
/// Values of `-march` that lack AVX-512.
const WITHOUT_AVX_512: [&str; 12] = [
    "x86-64",
    "x86-64-v2",
    "x86-64-v3",
    "sandybridge",
    "ivybridge",
    "core-avx2",
    "haswell",
    "broadwell",
    "skylake",
    "znver1",
    "znver2",
    "znver3",
];

/// What shows that a function was built without optimisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unoptimised {
    ByShape,
    ByFlags,
}

/// `flags` are GCC's, and `is_described_as_optimised` is what the debug information of any compiler implies.
pub fn unoptimised(code: &Decoded, flags: Option<&str>, is_described_as_optimised: bool) -> Option<Unoptimised> {
    let share = share_in_frame(code);
    match flags {
        _ if is_described_as_optimised => None,
        Some(_) => may_be_unoptimised(code).then_some(Unoptimised::ByFlags),
        None => (share >= MUCH_IN_FRAME && uses_few_registers(code) && reloads_needlessly(code))
            .then_some(Unoptimised::ByShape),
    }
}

pub fn may_be_unoptimised(code: &Decoded) -> bool {
    share_in_frame(code) >= SOME_IN_FRAME && reloads_needlessly(code)
}

fn share_in_frame(code: &Decoded) -> f64 {
    let in_frame = code.operations.iter().filter(|it| it.access.is_some_and(|access| access.is_in_frame)).count();
    in_frame as f64 / code.operations.len() as f64
}

fn uses_few_registers(code: &Decoded) -> bool {
    let written = Registers::from_iter(code.operations.iter().map(|operation| operation.writes));
    [Registers::GENERAL, Registers::VECTOR].iter().all(|&kind| (written & kind).count() <= MOST_REGISTERS_UNOPTIMISED)
}

/// Whether it loads a variable that it has just stored or loaded, with no call or branch between.
fn reloads_needlessly(code: &Decoded) -> bool {
    let mut used = BTreeSet::new();
    code.instructions.iter().zip(&code.operations).any(|(instruction, operation)| {
        if ![Flow::Next, Flow::Jump(instruction.range.end)].contains(&instruction.flow) {
            used.clear();
        }
        let Some(access) = operation.access.filter(|access| access.is_in_frame) else { return false };
        access.address.is_some_and(|address| !used.insert(address.constant)) && access.is_load
    })
}

/// Whether GCC's flags rule out AVX-512. Its absence from the code does not, since compilers often prefer 256 bits.
pub fn excludes_avx_512(flags: &str) -> bool {
    let processor = flags.split(' ').filter_map(|flag| flag.strip_prefix("-march=")).next_back();
    !flags.contains(" -mavx512")
        && (flags.contains(" -mno-avx512f ") || processor.is_some_and(|name| WITHOUT_AVX_512.contains(&name)))
}
