//! Gives each address the best name there is: from DWARF, else a symbol, else its unwind range.

mod folding;
mod hosts;
mod ordinals;

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::calls::Calls;
use crate::debug_info::{DebugInfo, InlineLevel};
use crate::declarations::Function;
use crate::dwarf::Storage;
use crate::fortran::Dialect;
use crate::libraries::Library;
use crate::locate::{Elf, Files};
use crate::machine_code::Operand;
use crate::symbol_table::{Kind, SymbolTable};
use crate::unwind_ranges::UnwindRanges;
use crate::{SourceFrame, TailCalls, UNKNOWN_HOST, demangle, generated};
use folding::Aliases;
use hosts::Hosts;

/// Of bodies that are used by other bodies.
const MOST_NESTED_SEARCHES: usize = 16;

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
            Some(elf) if elf.supplement_link().is_some() && files.supplement.is_none() => Self::LinesWithoutSupplement,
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
    let storage = Storage::default();
    let (debug, refusal) = DebugInfo::read(files, &storage).map_or_else(|why| (None, Some(why)), |debug| (debug, None));
    lend(files, module, debug, refusal, work)
}

/// The same without the debug information.
pub fn with_symbols_only<T>(files: &Files, module: &str, work: impl FnOnce(&mut Symbolizer) -> T) -> T {
    lend(files, module, None, None, work)
}

fn lend<T>(
    files: &Files,
    module: &str,
    debug: Option<DebugInfo>,
    refusal: Option<String>,
    work: impl FnOnce(&mut Symbolizer) -> T,
) -> T {
    let (binary, debug_file) = (files.binary.object(), files.debug.as_ref().map(Elf::object));
    let ranges = UnwindRanges::read(&binary);
    let symbols = SymbolTable::read(&binary, debug_file.as_ref(), &ranges);
    let aliases = match Library::of(module) {
        Some(_) => Aliases::OneFunction,
        None if files.binary.is_system_file() => Aliases::FoldedIfMangled,
        None => Aliases::Folded,
    };
    work(&mut Symbolizer {
        module,
        dialect: Dialect::of(&binary, debug_file.as_ref()),
        symbols: &symbols,
        ranges: &ranges,
        calls: Calls::new(&binary, &symbols, &ranges),
        debug,
        refusal,
        aliases,
        folded: HashMap::new(),
        thunks: None,
        hosts: Hosts::default(),
        nested_searches: 0,
    })
}

pub struct Symbolizer<'a, 'debug> {
    module: &'a str,
    dialect: Dialect,
    symbols: &'a SymbolTable<'a>,
    ranges: &'a UnwindRanges,
    calls: Calls<'a>,
    debug: Option<DebugInfo<'debug>>,
    /// Why the debug information is not used, in a sentence.
    pub refusal: Option<String>,
    aliases: Aliases,
    /// By the start of a symbol: its name, if several functions were folded there.
    folded: HashMap<u64, Option<String>>,
    /// The functions that are only a jump, by where they jump to.
    thunks: Option<HashMap<u64, Vec<u64>>>,
    hosts: Hosts,
    nested_searches: usize,
}

impl Symbolizer<'_, '_> {
    /// [`Self::frames`], with what is known of the instruction there in the innermost.
    pub fn site(&mut self, address: u64) -> Vec<SourceFrame> {
        let mut frames = self.frames(address);
        let Some(innermost) = frames.last_mut() else { return frames };
        if innermost.is_outlined && self.is_start(address) {
            innermost.ordinal = self.ordinal_of_body(address, innermost);
        } else if Library::of(self.module).is_none_or(|library| library == Library::Mpi) {
            let call = self.calls.ending_at(address);
            innermost.ordinal = call.and_then(|target| self.ordinal_of_call(address, target, innermost));
            if let Some(target) = call.or_else(|| self.calls.jump_ending_at(address)) {
                innermost.callee = self.calls.import(target);
                innermost.tail_calls = self.tail_calls(target);
            }
        }
        frames
    }

    fn tail_calls(&mut self, called: Operand) -> Option<TailCalls> {
        let tail_calls = self.calls.tail_calls(called).filter(|_| Library::of(self.module).is_none())?;
        // A function that was folded into its twin is named with that.
        (!self.is_folded_thunk(tail_calls.entry)).then_some(tail_calls)
    }

    /// Outermost first, and never empty.
    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        if let Some(frames) = self.clone_behind_stub(address).and_then(|clone| self.nested_frames(clone)) {
            return frames.into_iter().take(1).collect();
        }
        let mut inline_levels = self.inline_levels(address);
        let InlineLevel { function, file, line, .. } = inline_levels.pop().unwrap_or_default();
        let mut frames = vec![SourceFrame { file, line, ..self.outermost(address, function) }];
        // A body's first address stands for its construct, even where it happens to belong to an inlined function.
        if frames[0].is_outlined && self.is_start(address) {
            return frames;
        }
        let mut is_thunk = self.symbols.containing(address).is_some_and(|symbol| symbol.name.starts_with("_ZT"));
        for InlineLevel { function, file, line, .. } in inline_levels.into_iter().rev() {
            // Without a name, inlined code stays with its caller, at the line of the call.
            let Some(Function { mut frame, symbol, unhosted_line, .. }) = function else { continue };
            // What OpenMP made and no function owns counts as the function that it is inlined in.
            if let Some(outer) = frames.last_mut().filter(|_| frame.function == UNKNOWN_HOST) {
                (outer.file, outer.line) = (file, line);
                continue;
            }
            if symbol.starts_with("__") {
                self.prefer_public_name(&mut frame, &symbol);
            }
            if let Some((outer, body_line)) = frames.last().zip(unhosted_line)
                && hosts::can_be_host(outer, &frame, body_line)
            {
                frame = SourceFrame { is_outlined: true, ..outer.clone() };
            }
            // Minimal debug information does not say where a function is defined.
            frame.function_file = frame.function_file.or_else(|| file.clone());
            // clang wraps an outlined body in a second outlined function. Initialisers are wrapped too, and a thunk may
            // hold the function that it stands for.
            let is_wrapper =
                |outer: &SourceFrame| outer.is_outlined && frame.is_outlined || generated::is_stand_in(&outer.function);
            let is_in_thunk = std::mem::take(&mut is_thunk);
            frames.pop_if(|outer| outer.function == frame.function && (is_in_thunk || is_wrapper(outer)));
            frames.push(SourceFrame { file, line, ..frame });
        }
        frames
    }

    /// [`Self::frames`], for use while those of another address are sought. A made-up file could nest that without end.
    fn nested_frames(&mut self, address: u64) -> Option<Vec<SourceFrame>> {
        self.nested_searches += 1;
        let frames = (self.nested_searches < MOST_NESTED_SEARCHES).then(|| self.frames(address));
        self.nested_searches -= 1;
        frames
    }

    /// A function with `target_clones` has the address of its stub, and passes that to the hooks. Any of the clones that
    /// its resolver chooses among tells its parameters and file.
    fn clone_behind_stub(&self, address: u64) -> Option<u64> {
        let resolver = self.calls.function_at(self.symbols.resolver(address)?)?;
        let function = |address| self.symbols.containing(address).map(|symbol| symbol.whole_name());
        let mut choices = self.calls.pointers_taken(&resolver).into_iter().map(|(_, choice)| choice);
        choices.find(|&choice| choice != resolver.start && function(choice) == function(address))
    }

    fn is_start(&self, address: u64) -> bool {
        self.symbols.containing(address).is_some_and(|symbol| symbol.range.start == address)
    }

    /// Why the frames at this address are poorer than its build provided for, and the remedy, in a sentence.
    pub fn shortfall(&mut self, address: u64) -> Option<String> {
        let (module, path) = (self.module, self.debug.as_mut()?.missing_file(address)?.display());
        Some(format!(
            "{path} is missing or of another build, so inlined functions of {module} count as their callers: restore \
             it, or give --debug-dir."
        ))
    }

    /// Where functions begin, ascending.
    pub fn entries(&self) -> Vec<u64> {
        let is_entry = |&address: &u64| {
            self.symbols.containing(address).is_none_or(|symbol| {
                let is_own = symbol.kind != Kind::Stub || self.clone_behind_stub(address).is_some();
                symbol.range.start == address && is_own && !symbol.name.contains(".cold")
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
        self.debug.as_ref().map(|debug| debug.line_starts(code)).unwrap_or_default()
    }

    /// The DWARF offsets of the functions at an address, innermost first. They tell apart the inlined copies of one
    /// function.
    pub fn inlined_instances(&mut self, address: u64) -> Vec<usize> {
        self.inline_levels(address).into_iter().map_while(|level| level.instance).collect()
    }

    pub fn is_optimised(&mut self, address: u64) -> bool {
        self.debug.as_mut().and_then(|debug| debug.is_optimised(address)).unwrap_or(false)
    }

    /// Those that GCC built this address with.
    pub fn compiler_flags(&mut self, address: u64) -> Option<String> {
        self.debug.as_mut()?.compiler_flags(address)
    }

    /// The code of the function that holds an address, and then its cold parts. Empty if nothing tells its bounds.
    pub fn parts_of_function(&self, address: u64) -> Vec<Range<u64>> {
        let part = self.calls.function_at(address);
        let whole = part.and_then(|part| self.calls.function_at(self.symbols.start_of_whole(part.start)));
        whole.map(|whole| [vec![whole.clone()], self.symbols.cold_parts(whole.start)].concat()).unwrap_or_default()
    }

    pub fn symbol_called(&self, target: Operand) -> Option<&str> {
        self.calls.symbol(target)
    }

    /// As a person wrote it, and shortened.
    pub fn name_called(&self, target: Operand) -> Option<String> {
        Some(crate::shorten(&demangle::function(self.calls.symbol(target)?, self.dialect).function))
    }

    /// Innermost first. Empty where DWARF is absent or damaged.
    fn inline_levels(&mut self, address: u64) -> Vec<InlineLevel> {
        self.debug.as_mut().map(|debug| debug.inline_levels(address)).unwrap_or_default()
    }

    fn outermost(&mut self, address: u64, function: Option<Function>) -> SourceFrame {
        let has_declaration = function.is_some();
        let mut frame = match function {
            Some(function) => self.with_declaration(address, function),
            None => self.without_declaration(address),
        };
        if frame.function_file.is_none() {
            let start = self.calls.function_at(address).map_or(address, |it| self.symbols.start_of_whole(it.start));
            frame.function_file = self.inline_levels(start).pop().and_then(|level| level.file);
        }
        self.name_folded(address, &mut frame, has_declaration);
        frame
    }

    fn with_declaration(&mut self, address: u64, function: Function) -> SourceFrame {
        let Function { mut frame, symbol, unhosted_line, .. } = function;
        if let Some(body_line) = unhosted_line
            && let Some(user) = self.user_of_body(address).filter(|user| hosts::can_be_host(user, &frame, body_line))
        {
            return SourceFrame { is_outlined: true, ..user };
        }
        self.prefer_public_name(&mut frame, &symbol);
        // Minimal debug information (`-g1`) leaves out the scopes and parameters that the symbol still has.
        if !frame.function.contains("::")
            && let Some(symbol) = self.symbols.containing(address)
        {
            let whole = demangle::function(symbol.name, Dialect::Gfortran);
            // A part of a coroutine lacks its template arguments too.
            let rest = whole.function.strip_prefix(&frame.function);
            let is_same = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('<'))
                || whole.function.contains(&format!("::{}", frame.function));
            if is_same && frame.parameters.is_none() {
                (frame.function, frame.parameters) = (whole.function, whole.parameters);
            }
        }
        frame
    }

    fn without_declaration(&self, address: u64) -> SourceFrame {
        let Some(symbol) = self.symbols.containing(address) else {
            return unnamed(self.module, self.ranges.containing(address).map_or(address, |range| range.start));
        };
        let whole = demangle::without_suffixes(symbol.name);
        let name = self.symbols.public_name(whole).filter(|_| whole != symbol.name).unwrap_or(symbol.name);
        let mut frame = demangle::function(name, self.dialect);
        if symbol.kind == Kind::Stub {
            frame.function.push_str("@plt");
            (frame.is_fortran_program, frame.parameters) = (false, None);
        }
        if !generated::is_stand_in(&frame.function) && !frame.function.starts_with('[') {
            frame.linkage = self.symbols.linkage(symbol);
        }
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
