//! Numbers the calls and parallel constructs of one function that the line table does not tell apart.

use super::Symbolizer;
use crate::SourceFrame;
use crate::machine_code::Operand;

/// How code that LLVM's compilers made opens a parallel region. Its body is among the arguments.
const FORK: &str = "__kmpc_fork_call";

impl Symbolizer<'_, '_> {
    /// For the first address of a body that GCC outlined: a macro may hold several, or there may be no lines at all.
    pub(super) fn ordinal_of_body(&mut self, start: u64, frame: &SourceFrame) -> Option<u32> {
        let mut bodies = self.symbols.bodies_beside(start);
        if bodies.len() > 1 {
            bodies.retain(|&other| self.frames(other)[0].line == frame.line);
        }
        ordinal(start, &bodies)
    }

    /// `frame` is the innermost at the call.
    pub(super) fn ordinal_of_call(&mut self, address: u64, target: Operand, frame: &SourceFrame) -> Option<u32> {
        if self.calls.symbol(target) == Some(FORK) {
            return self.ordinal_of_fork(address, target, frame);
        }
        // gfortran gives a call the line where its procedure begins, if the callee has no explicit interface for its
        // arguments. Many of MPI's have none.
        if frame.line.is_none() || frame.line != frame.function_line {
            return None;
        }
        let level = self.inline_levels(address).into_iter().next()?;
        level.function.filter(|function| function.is_fortran)?;
        let mut calls = self.calls_like(address, target);
        calls.retain(|&other| {
            self.inline_levels(other).first().is_some_and(|it| (it.instance, it.line) == (level.instance, level.line))
        });
        ordinal(address, &calls)
    }

    /// Forks are told apart by their bodies, since unrolling or inlining may copy one.
    fn ordinal_of_fork(&mut self, address: u64, target: Operand, frame: &SourceFrame) -> Option<u32> {
        let mut forks = self.calls_like(address, target);
        let is_alike = |other: &SourceFrame| (&other.function, other.line) == (&frame.function, frame.line);
        forks.retain(|&other| self.frames(other).last().is_some_and(is_alike));
        if forks.len() < 2 {
            return None;
        }
        let pointers = self.calls.pointers_taken(&self.calls.function_at(address)?);
        let body = |fork: u64| pointers.iter().rfind(|&&(at, _)| at < fork).map(|&(_, body)| body);
        let mut bodies = Vec::from_iter(forks.into_iter().filter_map(body));
        bodies.sort_unstable();
        bodies.dedup();
        ordinal(body(address)?, &bodies)
    }

    /// The calls of `target` in the function that `address` is in, ascending.
    fn calls_like(&self, address: u64, target: Operand) -> Vec<u64> {
        let calls = self.calls.function_at(address).map(|function| self.calls.within(&function)).unwrap_or_default();
        calls.into_iter().filter(|call| call.target == target).map(|call| call.address).collect()
    }
}

/// From 1. `None` for one that is alone.
fn ordinal(address: u64, all: &[u64]) -> Option<u32> {
    all.iter().position(|&other| other == address).filter(|_| all.len() > 1).map(|index| index as u32 + 1)
}
