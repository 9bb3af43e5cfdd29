//! Turns a sample's instructions into its stack as the user thinks of it.

use kymo_job::{Code, Instruction, Location};

use super::runtime_libraries::RuntimeLibraries;
use super::{KYMO, MpiCalls, frame, openmp_frames, own_code, scaffolding};

/// What a stack shows of OpenMP.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum InOpenMp {
    #[default]
    No,
    /// It passes through the runtime, and no body is seen.
    Runtime,
    Body,
}

pub struct SampleNamer<'a> {
    code: &'a Code,
    calls: &'a MpiCalls,
    runtimes: RuntimeLibraries,
    internals: bool,
    incomplete: Location,
    wait: Location,
    /// The location of [`KYMO`].
    pub kymo: Location,
}

impl<'a> SampleNamer<'a> {
    pub fn new(code: &'a mut Code, calls: &'a MpiCalls, internals: bool) -> Self {
        let [incomplete, wait, kymo] = ["[incomplete]", openmp_frames::WAIT, KYMO].map(|it| code.sourceless(it, None));
        Self { runtimes: RuntimeLibraries::new(code), code, calls, internals, incomplete, wait, kymo }
    }

    /// All stacks are root first. `openers` are those that an OpenMP worker's own stack continues, innermost first.
    pub fn name(
        &self,
        own: Vec<Instruction>,
        reached_root: bool,
        openers: impl Iterator<Item = Vec<Instruction>>,
    ) -> (Vec<Location>, InOpenMp) {
        let Self { code, calls, internals, incomplete, wait, kymo, ref runtimes } = *self;
        let whole = openers.fold(own, |inner, opener| openmp_frames::join(opener, inner, code));
        let before_kymo = own_code::program_part(&whole, calls, code);
        let joined = before_kymo.unwrap_or(&whole);
        let joined = if internals { joined } else { calls.down_to_wrapper(joined) };
        let frames = frame::frames(joined, code);
        let folded;
        let frames = if internals {
            frame::named(&frames)
        } else {
            let kept = if reached_root { scaffolding::length(&frames, code) } else { 0 };
            folded = openmp_frames::fold(&runtimes.fold(&frames, kept, code), code, wait);
            folded.iter().map(Vec::as_slice).collect()
        };
        let mut stack = match reached_root {
            true => scaffolding::strip(&frames, code),
            false => [incomplete].into_iter().chain(frames.concat()).collect(),
        };
        if stack.is_empty() && before_kymo.is_none() {
            stack.extend(code.locations(Instruction::Unknown));
        }
        stack.extend(calls.in_wrapper(joined));
        if !internals {
            calls.fold(&mut stack);
        }
        if before_kymo.is_some() {
            // A hook that the OpenMP runtime calls in a wait is no part of that wait.
            stack.pop_if(|last| *last == wait);
            stack.push(kymo);
        }
        (stack, in_openmp(&whole, code))
    }
}

fn in_openmp(stack: &[Instruction], code: &Code) -> InOpenMp {
    let is_offloading = |at| code.locations(at).iter().any(|&it| openmp_frames::is_offloading(code.name(it)));
    match stack.iter().position(|&at| openmp_frames::is_in_runtime(code, at)) {
        Some(entry) if is_offloading(stack[entry]) => InOpenMp::No,
        Some(entry) if stack[entry..].iter().any(|&at| code.is_outlined(at)) => InOpenMp::Body,
        Some(_) => InOpenMp::Runtime,
        // The runtime is linked statically.
        None if stack.iter().any(|&at| is_offloading(at)) => InOpenMp::No,
        None if stack.iter().any(|&at| code.is_outlined(at)) => InOpenMp::Body,
        None => InOpenMp::No,
    }
}
