//! The instructions and loops of single functions. `docs/loops.md` says what users see of them.
//!
//! | Module | Job |
//! |---|---|
//! | `decoded`, `graph` | A function's instructions, the flow between them, and its loops |
//! | `widths`, `dependences` | A loop's vector width, and whether it could have one |
//! | `source`, `do_statements` | A loop's function and line |
//! | `skid` | The instruction that a sample is due to |
//! | `build` | Whether a function was optimised, and for which vector unit |
//! | `describe` | Puts those together |

mod build;
mod decoded;
mod dependences;
mod describe;
mod do_statements;
mod graph;
mod skid;
mod source;
mod widths;

use std::collections::BTreeSet;
use std::ops::Range;

pub use build::Unoptimised;
use decoded::Decoded;
pub use dependences::Iterations;

use crate::locate::Files;
use crate::machine_code::{Disassembler, Flow};
pub use crate::operation::{Arithmetic, Width, Work};
use crate::symbolizer::{self, Symbolizer};
use crate::{Binary, Search, SourceFrame, arch, module_name};

/// A larger function would take seconds.
const MOST_FUNCTION_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// Loops, with empty frames. It reads no debug information and names nothing, which are the slow parts.
    Shapes,
    Loops,
    /// Also each instruction's text and frames.
    Listing,
}

#[derive(Default)]
pub struct Functions {
    pub functions: Vec<Function>,
    /// Why some code is missing, and any remedy, a sentence each.
    pub problems: BTreeSet<String>,
}

/// One function of the machine code, with its cold part and all that is inlined in it.
pub struct Function {
    /// At its entry.
    pub frame: SourceFrame,
    /// Ascending by address, and never empty.
    pub instructions: Vec<Instruction>,
    /// Each comes after those inside it.
    pub loops: Vec<Loop>,
    pub unoptimised: Option<Unoptimised>,
    /// Whether its code leaves room for the compiler's flags to say so.
    pub may_be_unoptimised: bool,
}

pub struct Instruction {
    pub range: Range<u64>,
    pub work: Work,
    /// The index of its innermost loop. An unrolled remainder belongs to its vector loop.
    pub in_loop: Option<usize>,
    /// Whether it lies outside that loop's cycle, as such a remainder does.
    pub is_peeled: bool,
    /// How many cycles it lies in.
    pub depth: u32,
    /// The index of the instruction that a sample which lands here is due to.
    pub cause: usize,
    /// Only in a listing.
    pub text: String,
    /// Outermost first. Only in a listing, and for an atomic instruction.
    pub frames: Vec<SourceFrame>,
}

/// A loop of the machine code. A compiler may make several of one in the source.
#[derive(Default)]
pub struct Loop {
    /// Where it is entered.
    pub header: u64,
    pub parent: Option<usize>,
    /// 1 for a loop that is in no other of its function.
    pub depth: u32,
    /// Of its own statement, outermost first.
    pub frames: Vec<SourceFrame>,
    /// Of most of its arithmetic. Like the next two, it leaves out the loops inside it.
    pub width: Width,
    pub widest: Width,
    pub has_float: bool,
    /// Whether the compiler made its vectors as wide as the processor that it built for allows.
    pub is_limited_by_target: bool,
    pub iterations: Iterations,
    /// Whether it tests a square root's argument, so as to set `errno`. `iterations` leaves that test out.
    pub sets_errno: bool,
}

impl Function {
    /// The index of the instruction that holds this address.
    pub fn instruction_at(&self, address: u64) -> Option<usize> {
        let index = self.instructions.partition_point(|it| it.range.start <= address).checked_sub(1)?;
        self.instructions[index].range.contains(&address).then_some(index)
    }

    /// Every frame that it holds, for renaming.
    pub fn frames_mut(&mut self) -> impl Iterator<Item = &mut SourceFrame> {
        let of_instructions = self.instructions.iter_mut().flat_map(|it| &mut it.frames);
        self.loops.iter_mut().flat_map(|it| &mut it.frames).chain(of_instructions).chain([&mut self.frame])
    }
}

/// The functions that hold these addresses.
pub fn read(binary: &Binary, addresses: &BTreeSet<u64>, search: &Search, wanted: Wanted) -> Functions {
    let module = module_name(&binary.path);
    let refused = |why: &str| Functions {
        functions: Vec::new(),
        problems: [format!("The machine code of {module} cannot be read: {why}.")].into(),
    };
    let Ok(files) = Files::of_recorded(binary, search) else {
        return refused("the build that ran is missing, damaged or rebuilt; restore it, or record again");
    };
    let file = files.binary.object();
    let Some(disassembler) = arch::disassembler(&file) else { return refused("kymo knows only x86-64 and AArch64") };
    let lend = if wanted == Wanted::Shapes { symbolizer::with_symbols_only } else { symbolizer::with };
    lend(&files, &module, |symbolizer: &mut Symbolizer| {
        let (mut read, mut entries) = (Functions::default(), BTreeSet::new());
        for &address in addresses {
            let parts = symbolizer.parts_of_function(address);
            let Some(entry) = parts.first().map(|part| part.start) else {
                read.problems.insert(format!(
                    "Some code of {module} has no symbol or unwind entry to tell where its function begins, so it is \
                     left out."
                ));
                continue;
            };
            if entries.insert(entry) {
                match read_function(&file, disassembler, parts, symbolizer, wanted) {
                    Ok(function) => read.functions.push(function),
                    Err(why) => {
                        let name = crate::shorten(&symbolizer.frames(entry)[0].function);
                        read.problems.insert(format!("The machine code of {name} is left out: {why}."));
                    }
                }
            }
        }
        read
    })
}

/// The first of `parts` has the entry.
fn read_function(
    file: &object::File,
    disassembler: &dyn Disassembler,
    mut parts: Vec<Range<u64>>,
    symbolizer: &mut Symbolizer,
    wanted: Wanted,
) -> Result<Function, &'static str> {
    const ABSENT: &str = "its file does not hold it; restore the binary that ran";
    let entry = parts[0].start;
    parts.sort_by_key(|part| part.start);
    parts.dedup_by(|later, earlier| later.start < earlier.end);
    let parts: Vec<_> = parts.iter().map(|part| decoded::code_of(file, part)).collect::<Option<_>>().ok_or(ABSENT)?;
    if parts.iter().map(|part| part.bytes.len() as u64).sum::<u64>() > MOST_FUNCTION_BYTES {
        return Err("it is over 1 MiB long");
    }
    let code = Decoded::new(disassembler, file, (&parts, entry), |it| symbolizer.symbol_called(it)).ok_or(ABSENT)?;
    let mut texts = Vec::new();
    if wanted == Wanted::Listing {
        texts.extend(parts.iter().flat_map(|&part| disassembler.texts(part)));
        for (text, instruction) in texts.iter_mut().zip(&code.instructions) {
            let callee = match instruction.flow {
                Flow::Call(target) => symbolizer.name_called(target),
                _ => None,
            };
            text.extend(callee.map(|name| format!(" <{name}>")));
        }
    }
    Ok(describe::function(&code, texts, symbolizer, wanted))
}
