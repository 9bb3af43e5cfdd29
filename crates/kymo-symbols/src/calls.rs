//! What a call instruction calls. That tells what a stack cannot: a library's entry point often jumps on to a variant
//! for the processor, and leaves no frame of its own.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use object::Object;

use super::fortran::Dialect;
use super::libraries::{self, Library};
use super::machine_code::{Code, Disassembler, Flow, Instruction, Operand, bytes_from};
use super::symbol_table::{Kind, SymbolTable};
use super::unwind_ranges::UnwindRanges;
use super::{Import, TailCalls, TailJump, arch, demangle, plt};

const LONGEST_CALL_BYTES: u64 = 6;
/// A larger function is not searched for its tail calls, since that would slow all naming.
const MOST_SEARCHED_BYTES: u64 = 2048;

pub struct Calls<'a> {
    file: &'a object::File<'a>,
    disassembler: Option<&'static dyn Disassembler>,
    symbols: &'a SymbolTable<'a>,
    ranges: &'a UnwindRanges,
    slots: OnceCell<HashMap<u64, &'a str>>,
    /// For each import from a language's runtime, the library that the linker found it in.
    libraries: OnceCell<HashMap<&'a str, &'a str>>,
    /// By the start of their function.
    exits: HashMap<u64, Vec<Call>>,
}

/// One call instruction, or a jump that stands for one.
#[derive(Clone, Copy)]
pub struct Call {
    /// Its last byte, which is what a stack records.
    pub address: u64,
    pub target: Operand,
}

impl<'a> Calls<'a> {
    pub fn new(file: &'a object::File<'a>, symbols: &'a SymbolTable<'a>, ranges: &'a UnwindRanges) -> Self {
        let (slots, libraries, exits) = Default::default();
        Self { file, disassembler: arch::disassembler(file), symbols, ranges, slots, libraries, exits }
    }

    /// The code of the function that an address is in.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.symbols.containing(address).map(|symbol| &symbol.range).or(self.ranges.containing(address)).cloned()
    }

    fn code(&self, range: &Range<u64>) -> Code<'a> {
        let bytes = bytes_from(self.file, range.start);
        let length = usize::try_from(range.end.saturating_sub(range.start)).unwrap_or(usize::MAX);
        Code { address: range.start, bytes: &bytes[..length.min(bytes.len())] }
    }

    pub fn within(&self, range: &Range<u64>) -> Vec<Call> {
        let instructions = self.disassembler.map(|it| it.instructions(self.code(range))).unwrap_or_default();
        let call = |(range, flow): (Range<u64>, _)| match flow {
            Flow::Call(target) => Some(Call { address: range.end.wrapping_sub(1), target }),
            _ => None,
        };
        instructions.into_iter().map(|it| (it.range, it.flow)).filter_map(call).collect()
    }

    /// The instructions that take a function's address, ascending, each with that address.
    pub fn pointers_taken(&self, range: &Range<u64>) -> Vec<(u64, u64)> {
        let mut taken = self.disassembler.map(|it| it.addresses_taken(self.code(range))).unwrap_or_default();
        taken.retain(|&(_, address)| self.function_at(address).is_some_and(|function| function.start == address));
        taken
    }

    /// Where a function goes, if all that it does is jump.
    pub fn sole_jump(&self, function: &Range<u64>) -> Option<u64> {
        self.disassembler?.sole_jump(self.code(function))
    }

    /// The direct call whose last byte is at this address.
    pub fn ending_at(&self, address: u64) -> Option<Operand> {
        let end = address.checked_add(1)?;
        let code = self.code(&(end.saturating_sub(LONGEST_CALL_BYTES).max(self.function_at(address)?.start)..end));
        self.disassembler.filter(|_| code.address + code.bytes.len() as u64 == end)?.last_call(code)
    }

    /// The symbol of what is called.
    pub fn symbol(&self, target: Operand) -> Option<&'a str> {
        match target {
            Operand::Address(address) => {
                self.symbols.containing(address).filter(|it| it.range.start == address).map(|it| it.name)
            }
            Operand::Slot(slot) => self.slots.get_or_init(|| plt::slots(self.file)).get(&slot).copied(),
            Operand::Unknown => None,
        }
    }

    /// The function of a language's runtime library that a call enters, if it enters one.
    pub fn import(&mut self, target: Operand) -> Option<Import> {
        let (symbol, library) = match target {
            Operand::Address(address) if self.stub(address).is_none() => match self.symbol(target) {
                Some(symbol) if libraries::is_of_fortran_runtime(symbol) => (symbol, None),
                _ => self.forwards_to(address).and_then(|symbol| self.with_library(symbol))?,
            },
            _ => self.with_library(self.symbol(target)?)?,
        };
        let frame = demangle::function(demangle::as_in_source(symbol), Dialect::Unknown);
        Some(Import { function: frame.function, parameters: frame.parameters, library: library.map(str::to_owned) })
    }

    fn with_library(&self, import: &'a str) -> Option<(&'a str, Option<&'a str>)> {
        Some((import, Some(*self.libraries.get_or_init(|| runtime_imports(self.file)).get(import)?)))
    }

    fn stub(&self, address: u64) -> Option<&'a str> {
        self.symbols.containing(address).filter(|symbol| symbol.kind == Kind::Stub).map(|symbol| symbol.name)
    }

    /// The import that a function leaves for by a tail call, if it can leave for nothing else.
    fn forwards_to(&mut self, start: u64) -> Option<&'a str> {
        let targets = Vec::from_iter(self.exits(start)?.iter().map(|exit| exit.target));
        let stub = |target| if let Operand::Address(address) = target { self.stub(address) } else { None };
        let first = stub(*targets.first()?)?;
        targets.into_iter().all(|target| stub(target) == Some(first)).then_some(first)
    }

    /// Where the jump out of its function whose last byte is at this address goes.
    pub fn jump_ending_at(&mut self, address: u64) -> Option<Operand> {
        let exits = self.exits(self.function_at(address)?.start)?;
        exits.iter().find(|exit| exit.address == address).map(|exit| exit.target)
    }

    /// `None` if the called function is in another binary, or always returns.
    pub fn tail_calls(&mut self, called: Operand) -> Option<TailCalls> {
        let Operand::Address(entry) = called else { return None };
        self.function_at(entry).filter(|function| function.start == entry && self.stub(entry).is_none())?;
        let Some(exits) = self.exits(entry).map(<[_]>::to_vec) else {
            return Some(TailCalls { entry, jumps: Vec::new() });
        };
        let jump = |Call { address, target }| {
            let into = if let Operand::Address(target) = target { self.function_at(target) } else { None };
            TailJump { address, into: into.unwrap_or_default() }
        };
        (!exits.is_empty()).then(|| TailCalls { entry, jumps: exits.into_iter().map(jump).collect() })
    }

    /// The jumps that may leave the function which begins here. `None` if it is too large to search.
    fn exits(&mut self, start: u64) -> Option<&[Call]> {
        if !self.exits.contains_key(&start) {
            let function =
                self.function_at(start).filter(|it| it.start == start && it.end - start <= MOST_SEARCHED_BYTES)?;
            let is_own =
                |target| self.function_at(target).is_some_and(|part| self.symbols.start_of_whole(part.start) == start);
            let exit = |instruction: Instruction| {
                let target = match instruction.flow {
                    Flow::Jump(target) | Flow::Branch(target) if !function.contains(&target) && !is_own(target) => {
                        Operand::Address(target)
                    }
                    Flow::IndirectJump => Operand::Unknown,
                    _ => return None,
                };
                Some(Call { address: instruction.range.end.wrapping_sub(1), target })
            };
            let exits = self.disassembler?.instructions(self.code(&function)).into_iter().filter_map(exit).collect();
            self.exits.insert(start, exits);
        }
        self.exits.get(&start).map(Vec::as_slice)
    }
}

fn runtime_imports<'a>(file: &object::File<'a>) -> HashMap<&'a str, &'a str> {
    let with_library = |import: object::Import<'a>| {
        let object::NameOrOrdinal::Name(name) = import.name() else { return None };
        let (name, library) = (str::from_utf8(name).ok()?, str::from_utf8(import.library()).ok()?);
        // Only a symbol with a version names its library. The C library has empty hooks, which kymo's replace.
        let is_runtime = matches!(Library::of(library), Some(Library::Language | Library::Loader));
        (is_runtime && !name.starts_with("__cyg_profile_")).then_some((name, library))
    };
    file.imports().into_iter().flatten().map_while(Result::ok).filter_map(with_library).collect()
}
