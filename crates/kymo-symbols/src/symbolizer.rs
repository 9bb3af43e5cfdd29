//! Gives each address the best name there is: from DWARF, else a symbol, else its unwind range.

use std::ops::Range;
use std::sync::Arc;

use addr2line::{Context, Location};
use gimli::EndianSlice;
use serde::{Deserialize, Serialize};

use super::declarations::{Declarations, Function};
use super::dwarf::{self, Reader};
use super::fortran::Dialect;
use super::locate::{Elf, Files};
use super::symbol_table::{Kind, SymbolTable};
use super::unwind_ranges::UnwindRanges;
use super::{SourceFrame, demangle, optimisation};

/// How much the files of a binary tell about its addresses, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Detail {
    Nothing,
    ExportedSymbols,
    Symbols,
    /// The `dwz` file that holds many of the names is missing.
    LinesWithoutSupplement,
    Lines,
}

impl Detail {
    pub fn of(files: &Files) -> Self {
        match files.dwarf() {
            Some(elf) if elf.has_section(".gnu_debugaltlink") && files.supplement.is_none() => {
                Self::LinesWithoutSupplement
            }
            Some(_) => Self::Lines,
            None if files.debug.is_some() || files.binary.has_section(".symtab") => Self::Symbols,
            None => Self::ExportedSymbols,
        }
    }
}

pub fn unnamed(module: &str, address: u64) -> SourceFrame {
    SourceFrame { function: format!("[{module}+{address:#x}]"), ..SourceFrame::default() }
}

/// Lends a symbolizer to `work`; it borrows decompressed sections that live only as long as this call.
pub fn with<T>(files: &Files, module: &str, work: impl FnOnce(&mut Symbolizer) -> T) -> T {
    let binary = files.binary.object();
    let debug = files.debug.as_ref().map(Elf::object);
    let (described, mut refusal) = (files.debug.as_ref().unwrap_or(&files.binary), None);
    let [sections, supplement] = [Some(described), files.supplement.as_ref()].map(|elf| {
        let elf = elf?;
        dwarf::load(elf).map_err(|limit| refusal = Some(limit.refusal(&elf.path))).ok()
    });
    let sections = sections.unwrap_or_default();
    let endian = dwarf::endian(&binary);
    let dwarf = Arc::new(sections.borrow_with_sup(supplement.as_ref(), |section| EndianSlice::new(section, endian)));
    if refusal.is_none() && !described.is_system_file() {
        refusal = dwarf::check_nesting(&dwarf).err().map(|limit| limit.refusal(&described.path));
    }
    let ranges = UnwindRanges::read(&binary);
    work(&mut Symbolizer {
        module,
        dialect: Dialect::of(&binary, debug.as_ref()),
        symbols: SymbolTable::read(&binary, debug.as_ref(), &ranges),
        ranges,
        lines: refusal.is_none().then(|| Context::from_arc_dwarf(Arc::clone(&dwarf)).ok()).flatten(),
        refusal,
        declarations: Declarations::new(&dwarf),
    })
}

pub struct Symbolizer<'a> {
    module: &'a str,
    dialect: Dialect,
    symbols: SymbolTable<'a>,
    ranges: UnwindRanges,
    lines: Option<Context<Reader<'a>>>,
    /// Why the debug information is not used, in a sentence.
    pub refusal: Option<String>,
    declarations: Declarations<'a>,
}

/// One level of inlining, as DWARF has it.
#[derive(Default)]
struct InlineLevel {
    function: Option<Function>,
    file: Option<String>,
    line: Option<u32>,
}

impl Symbolizer<'_> {
    /// Outermost first, and never empty.
    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        let mut inline_levels = self.inline_levels(address);
        let InlineLevel { function, file, line } = inline_levels.pop().unwrap_or_default();
        let mut frames = vec![SourceFrame { file, line, ..self.outermost(address, function) }];
        // A body's first address stands for its construct, even where it happens to belong to an inlined function.
        if frames[0].is_outlined && self.symbols.containing(address).is_some_and(|symbol| symbol.range.start == address)
        {
            return frames;
        }
        for InlineLevel { function, file, line } in inline_levels.into_iter().rev() {
            // Without a name, inlined code stays with its caller, at the line of the call.
            let Some(Function { mut frame, symbol }) = function else { continue };
            if symbol.starts_with("__") {
                self.prefer_public_name(&mut frame, &symbol);
            }
            // clang wraps an outlined body in a second outlined function.
            frames.pop_if(|outer| outer.is_outlined && frame.is_outlined && outer.function == frame.function);
            frames.push(SourceFrame { file, line, ..frame });
        }
        frames
    }

    /// Where functions begin, ascending.
    pub fn entries(&self) -> Vec<u64> {
        let is_entry = |&address: &u64| {
            self.symbols.containing(address).is_none_or(|symbol| {
                symbol.range.start == address && symbol.kind != Kind::Stub && !symbol.name.contains(".cold")
            })
        };
        let mut entries: Vec<u64> = self.symbols.starts().chain(self.ranges.starts()).filter(is_entry).collect();
        entries.sort_unstable();
        entries.dedup();
        entries
    }

    /// The code of each function, ascending. A function's cold part is one of its own.
    pub fn function_ranges(&self) -> Vec<Range<u64>> {
        let range_of = |start| match self.symbols.containing(start) {
            Some(symbol) => Some(symbol.range.clone()).filter(|_| symbol.kind != Kind::Stub),
            None => self.ranges.starting_at(start).cloned(),
        };
        let mut ranges: Vec<_> = self.symbols.starts().chain(self.ranges.starts()).filter_map(range_of).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup();
        ranges
    }

    /// Where a function and its PLT stubs begin.
    pub fn addresses_of(&self, name: &str) -> Vec<u64> {
        self.symbols
            .starts()
            .filter(|&start| self.symbols.containing(start).is_some_and(|it| it.name == name))
            .collect()
    }

    /// Where rows of the line table begin, ascending.
    pub fn line_starts(&self, code: &Range<u64>) -> Vec<u64> {
        let rows = self.lines.as_ref().and_then(|lines| lines.find_location_range(code.start, code.end).ok());
        rows.into_iter().flatten().map(|(start, ..)| start).filter(|start| code.contains(start)).collect()
    }

    /// The DWARF offsets of the functions at an address, innermost first. They tell apart the inlined copies of one
    /// function.
    pub fn inlined_instances(&self, address: u64) -> Vec<usize> {
        let frames = self.lines.as_ref().and_then(|lines| lines.find_frames(address).skip_all_loads().ok());
        let Some(mut frames) = frames else { return Vec::new() };
        std::iter::from_fn(|| Some(frames.next().ok()??.dw_die_offset?.0)).collect()
    }

    pub fn is_optimised(&self, address: u64) -> bool {
        let unit = self.lines.as_ref().and_then(|lines| lines.find_dwarf_and_unit(address).skip_all_loads());
        let function = self.inlined_instances(address).pop().map(gimli::UnitOffset);
        unit.zip(function).and_then(|(unit, function)| optimisation::is_on(unit, function)).unwrap_or(false)
    }

    /// Innermost first. Empty where DWARF is absent or damaged.
    fn inline_levels(&mut self, address: u64) -> Vec<InlineLevel> {
        // addr2line computes `address + 1`.
        let Some(lines) = self.lines.as_ref().filter(|_| address < u64::MAX) else { return Vec::new() };
        let Some(unit) = lines.find_dwarf_and_unit(address).skip_all_loads() else { return Vec::new() };
        let Ok(mut frames) = lines.find_frames(address).skip_all_loads() else { return Vec::new() };
        let mut inline_levels = Vec::new();
        loop {
            let frame = match frames.next() {
                Ok(Some(frame)) => frame,
                Ok(None) => return inline_levels,
                Err(_) => return Vec::new(),
            };
            let function = frame.dw_die_offset.and_then(|offset| self.declarations.function(&unit.header, offset));
            let (file, line) = frame.location.map_or((None, None), |Location { file, line, .. }| (file, line));
            inline_levels.push(InlineLevel {
                function,
                file: file.map(str::to_owned),
                line: line.filter(|&line| line != 0),
            });
        }
    }

    fn outermost(&mut self, address: u64, function: Option<Function>) -> SourceFrame {
        let Some(Function { mut frame, symbol }) = function else { return self.without_declaration(address) };
        self.prefer_public_name(&mut frame, &symbol);
        // Minimal debug information (`-g1`) leaves out the scopes that the symbol still has.
        if !frame.function.contains("::")
            && let Some(symbol) = self.symbols.containing(address)
        {
            let scoped = demangle::function(symbol.name, Dialect::Gfortran).function;
            if scoped.contains(&format!("::{}", frame.function)) {
                frame.function = scoped;
            }
        }
        frame
    }

    fn without_declaration(&mut self, address: u64) -> SourceFrame {
        let (start, mut frame) = match self.symbols.containing(address) {
            Some(symbol) => {
                let whole = demangle::without_suffixes(symbol.name);
                let name = self.symbols.public_name(whole).filter(|_| whole != symbol.name).unwrap_or(symbol.name);
                let mut frame = demangle::function(name, self.dialect);
                if symbol.kind == Kind::Stub {
                    frame.function.push_str("@plt");
                    frame.is_fortran_program = false;
                }
                (symbol.range.start, frame)
            }
            None => {
                let start = self.ranges.containing(address).map_or(address, |range| range.start);
                (start, unnamed(self.module, start))
            }
        };
        frame.function_file = self.inline_levels(start).pop().and_then(|level| level.file);
        frame
    }

    fn prefer_public_name(&self, frame: &mut SourceFrame, symbol: &str) {
        // A scoped name is the source's own; its aliases are other functions with identical code.
        if !frame.function.contains("::")
            && !frame.is_fortran_program
            && let Some(public) = self.symbols.public_name(symbol)
        {
            frame.function = demangle::function(public, self.dialect).function;
        } else if let Some(name) = frame.function.strip_prefix("__GI_") {
            frame.function = name.to_owned();
        }
    }
}
