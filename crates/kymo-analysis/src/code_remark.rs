//! A few words on what a hot function's machine code spends its time on.

use std::fmt;

use kymo_profile::machine_code::{HotCode, Mix};
use kymo_symbols::loops::{Iterations, Width};
use serde::{Deserialize, Serialize};

use crate::Analysis;

/// Shares of fewer samples are mostly chance.
const LEAST_SAMPLES: f64 = 20.0;
/// What a remark says is true of at least this share of the function's own time in user code.
const LEAST_SHARE: f64 = 0.5;

/// It prints as `scalar`, `512-bit, 90% on memory` or `not optimised`, and never as nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CodeRemark {
    /// If so, nothing else is worth saying.
    pub is_unoptimised: bool,
    /// Of the vector loops or floating-point loops that have most of its time.
    pub width: Option<Width>,
    /// The kind of instruction that most of its samples are due to, and their share.
    pub mostly: Option<(InstructionKind, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InstructionKind {
    Memory,
    Divide,
    Atomic,
}

impl Analysis {
    /// `function` is a name as the tables give it. `None` if there is nothing to say, or it is not among the hottest.
    ///
    /// The first call decodes the hottest functions, unless the findings have. Never call this from a rayon task.
    pub fn code_remark(&self, function: &str) -> Option<CodeRemark> {
        let code = self.hot_code();
        let (mut mix, mut unoptimised_ns) = (Mix::default(), 0.0);
        for stack in code.stacks.iter().filter(|stack| self.code.function(stack.function).name == function) {
            mix.add(&code.decoded, stack.cause, stack.samples.user_ns);
            if code.decoded.function(stack.cause.function).unoptimised.is_some() {
                unoptimised_ns += stack.samples.user_ns as f64;
            }
        }
        if mix.all / 1e9 < LEAST_SAMPLES * self.job.selected().find_map(|process| self.job.period_s(process))? {
            return None;
        }
        if unoptimised_ns >= LEAST_SHARE * mix.all {
            return Some(CodeRemark { is_unoptimised: true, width: None, mostly: None });
        }
        let (width, mostly) = (width(code, &mix).map(|it| it.on_host(self.host_vector_bits())), mostly(code, &mix));
        (width.is_some() || mostly.is_some()).then_some(CodeRemark { is_unoptimised: false, width, mostly })
    }
}

fn width(code: &HotCode, mix: &Mix) -> Option<Width> {
    let width_of = |id| Some(code.decoded.machine_loop(id)).filter(|it| it.has_float || it.width != Width::Scalar);
    let width = width_of(mix.hottest_loop()?)?.width;
    let alike = mix.by_loop.iter().filter(|&(&id, _)| width_of(id).is_some_and(|it| it.width == width));
    (alike.map(|(_, amount)| amount).sum::<f64>() >= LEAST_SHARE * mix.all).then_some(width)
}

fn mostly(code: &HotCode, mix: &Mix) -> Option<(InstructionKind, f64)> {
    // In a chain of scalar arithmetic, an instruction that also loads may be waiting only for the one before.
    let is_chain = mix.hottest_loop().map(|id| code.decoded.machine_loop(id)).is_some_and(|it| {
        it.has_float
            && it.width == Width::Scalar
            && matches!(it.iterations, Iterations::Reduction | Iterations::Recurrence)
    });
    let memory = if is_chain { 0.0 } else { mix.memory };
    [(InstructionKind::Atomic, mix.atomic), (InstructionKind::Divide, mix.divide), (InstructionKind::Memory, memory)]
        .into_iter()
        .find_map(|(kind, amount)| Some((kind, mix.share(amount).filter(|&share| share > LEAST_SHARE)?)))
}

impl fmt::Display for CodeRemark {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mostly = self.mostly.map(|(kind, share)| {
            let kind = match kind {
                InstructionKind::Memory => "memory",
                InstructionKind::Divide => "divides",
                InstructionKind::Atomic => "atomics",
            };
            format!("{:.0}% on {kind}", 100.0 * share)
        });
        let parts =
            [self.is_unoptimised.then(|| "not optimised".to_owned()), self.width.map(|it| it.to_string()), mostly];
        out.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}
