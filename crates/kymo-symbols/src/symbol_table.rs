//! Function symbols by address, with one name chosen among aliases.

use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};

use super::unwind_ranges::UnwindRanges;
use super::{entry_point, plt};

/// How many symbols may begin inside another, as an assembly routine's extra entry points do.
const MAX_NESTED: usize = 8;

/// In order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Exported,
    Global,
    Local,
    /// Read from the start-up code.
    Inferred,
    /// A PLT stub that jumps to the named function.
    Stub,
}

#[derive(Clone)]
pub struct Symbol<'data> {
    pub range: Range<u64>,
    pub name: &'data str,
    pub kind: Kind,
}

impl Symbol<'_> {
    /// Lowest for the name that callers write: `malloc`, not `__libc_malloc`; `MPI_Send`, not `PMPI_Send`.
    fn preference_order(&self) -> impl Ord {
        (self.kind, leading_underscores(self.name), self.name.len(), self.name)
    }

    /// False between two equally public names. Those are often unrelated functions that the linker merged because their
    /// code is identical.
    fn is_internal_alias_of(&self, public: &Symbol) -> bool {
        (self.kind == Kind::Local && public.kind < Kind::Local)
            || leading_underscores(self.name) > leading_underscores(public.name)
            || self.name.strip_prefix(['P', 'p']) == Some(public.name)
    }
}

fn leading_underscores(name: &str) -> usize {
    name.bytes().take_while(|&byte| byte == b'_').count()
}

pub struct SymbolTable<'data> {
    /// One for each start address, ascending.
    symbols: Vec<Symbol<'data>>,
    public_names: HashMap<&'data str, &'data str>,
}

impl<'data> SymbolTable<'data> {
    pub fn read(binary: &object::File<'data>, debug: Option<&object::File<'data>>, ranges: &UnwindRanges) -> Self {
        let exported = binary.dynamic_symbols().filter_map(|symbol| function(&symbol, Kind::Exported, ranges));
        let internal = binary
            .symbols()
            .chain(debug.into_iter().flat_map(|file| file.symbols()))
            .filter_map(|symbol| function(&symbol, if symbol.is_local() { Kind::Local } else { Kind::Global }, ranges));
        let inferred = entry_point::find(binary).into_iter().filter_map(|(address, name)| {
            Some(Symbol { range: ranges.starting_at(address)?.clone(), name, kind: Kind::Inferred })
        });
        let stubs = plt::stubs(binary).into_iter().map(|(range, name)| Symbol { range, name, kind: Kind::Stub });
        let mut all: Vec<Symbol> = exported.chain(internal).chain(inferred).chain(stubs).collect();
        all.sort_unstable_by(|a, b| {
            a.range.start.cmp(&b.range.start).then_with(|| a.preference_order().cmp(&b.preference_order()))
        });

        let mut symbols = Vec::new();
        let mut public_names = HashMap::new();
        for aliases in all.chunk_by(|a, b| a.range.start == b.range.start) {
            let public = &aliases[0];
            let end = aliases.iter().map(|alias| alias.range.end).fold(0, u64::max);
            symbols.push(Symbol { range: public.range.start..end, ..public.clone() });
            let internal =
                aliases.iter().filter(|alias| alias.name != public.name && alias.is_internal_alias_of(public));
            public_names.extend(internal.map(|alias| (alias.name, public)));
        }
        // Static functions of different files may share a name, which then stands for none of them.
        for symbol in all.iter().filter(|symbol| symbol.kind != Kind::Stub) {
            if public_names.get(symbol.name).is_some_and(|public| public.range.start != symbol.range.start) {
                public_names.remove(symbol.name);
            }
        }
        Self { symbols, public_names: public_names.into_iter().map(|(alias, public)| (alias, public.name)).collect() }
    }

    pub fn containing(&self, address: u64) -> Option<&Symbol<'data>> {
        let after = self.symbols.partition_point(|symbol| symbol.range.start <= address);
        self.symbols[..after].iter().rev().take(MAX_NESTED).find(|symbol| symbol.range.contains(&address))
    }

    /// The name by which callers know the function that `internal` names.
    pub fn public_name(&self, internal: &str) -> Option<&'data str> {
        self.public_names.get(internal).copied()
    }

    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.symbols.iter().map(|symbol| symbol.range.start)
    }
}

fn function<'data>(symbol: &object::Symbol<'data, '_>, kind: Kind, ranges: &UnwindRanges) -> Option<Symbol<'data>> {
    symbol.section_index()?;
    let start = symbol.address();
    let unwound = || ranges.starting_at(start).map(|range| range.end);
    // Hand-written assembly often declares neither a type nor a size.
    let end = match (symbol.kind(), symbol.size()) {
        (SymbolKind::Text, 0) => unwound().unwrap_or(start.saturating_add(1)),
        (SymbolKind::Text, size) => start.saturating_add(size),
        (SymbolKind::Unknown, _) if kind != Kind::Local => unwound()?,
        _ => return None,
    };
    let name = symbol.name().ok()?.split('@').next().filter(|name| !name.is_empty())?;
    Some(Symbol { range: start..end, name, kind })
}
