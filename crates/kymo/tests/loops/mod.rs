//! Loops in the machine code: the table, the listings and the findings. `kymo-symbols` compares widths with GCC's.

mod aarch64;
mod findings;
mod listings;
mod table;

use crate::support::{Profile, Scratch, program_source};

const KERNELS: &str = "loops/kernels.c";
/// Every processor has 128-bit vectors, and compilers use no wider ones unless told to.
const VECTORISED: &[&str] = &["-O3", "-g"];

/// The number of the line that ends in this comment.
fn line_of(source: &str, mark: &str) -> usize {
    let text = std::fs::read_to_string(program_source(source)).unwrap();
    1 + text.lines().position(|line| line.ends_with(&format!("// {mark}"))).unwrap()
}

fn site_of(kernel: &str) -> String {
    format!("{kernel} (kernels.c:{})", line_of(KERNELS, kernel))
}

fn record<'a>(scratch: &'a Scratch, compiler: &str, flags: &[&str], kernels: &[&str]) -> Profile<'a> {
    let program = scratch.compile(compiler, KERNELS, flags);
    scratch.record(&["--force"], &[&[program.as_str()], kernels].concat())
}
