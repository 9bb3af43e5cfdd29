//! Function symbols by address, with one name chosen among aliases.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolFlags, SymbolKind, elf};

use super::unwind_ranges::UnwindRanges;
use super::{Linkage, demangle, entry_point, openmp, plt};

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
    /// A function that has variants. Its address is that of the resolver that chooses one.
    Indirect,
    /// A PLT stub that jumps to the named function.
    Stub,
}

#[derive(Clone)]
pub struct Symbol<'data> {
    pub range: Range<u64>,
    pub name: &'data str,
    pub kind: Kind,
    pub is_weak: bool,
    /// Of a local symbol: the object file that it came from, as its place in the table and its source's name.
    unit: Option<(u32, &'data str)>,
}

impl<'data> Symbol<'data> {
    fn new(range: Range<u64>, name: &'data str, kind: Kind) -> Self {
        Self { range, name, kind, is_weak: false, unit: None }
    }

    /// lld may move an indirect function's own symbol to its stub, and leave only the resolver's.
    fn is_indirect(&self) -> bool {
        self.kind == Kind::Indirect || self.name.ends_with(".resolver")
    }

    /// The symbol of the function that this is, or is a clone or a part of.
    pub fn whole_name(&self) -> &'data str {
        demangle::without_suffixes(openmp::host(self.name).unwrap_or(self.name))
    }

    /// The number by which the compiler tells it from another function of the same name and object file, or 0.
    fn copy(&self) -> u64 {
        let mut parts = self.name.strip_prefix(self.whole_name()).unwrap_or_default().split('.').skip(1).peekable();
        // gfortran puts it after a contained procedure's name. Link-time optimisation puts a word first.
        let direct = parts.peek().and_then(|part| part.parse().ok());
        let renamed = || parts.skip_while(|part| !["lto_priv", "llvm"].contains(part)).nth(1)?.parse().ok();
        direct.or_else(renamed).unwrap_or(0)
    }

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
    /// With the aliases, ascending.
    all: Vec<Symbol<'data>>,
    public_names: HashMap<&'data str, &'data str>,
    /// By the start of an indirect function's stub.
    resolvers: HashMap<u64, u64>,
    /// Indices of `all`, for each function and its clones and parts.
    by_whole_name: OnceCell<HashMap<&'data str, Vec<usize>>>,
    /// Indices of `all`. This is much quicker to make than the last.
    cold_by_hot_name: OnceCell<HashMap<&'data str, Vec<usize>>>,
}

impl<'data> SymbolTable<'data> {
    pub fn read(binary: &object::File<'data>, debug: Option<&object::File<'data>>, ranges: &UnwindRanges) -> Self {
        let exported = binary.dynamic_symbols().filter_map(|symbol| function(&symbol, Kind::Exported, ranges));
        let internal = [binary].into_iter().chain(debug).flat_map(|file| internal_functions(file, ranges));
        let inferred = (entry_point::find(binary).into_iter()).filter_map(|(address, name)| {
            Some(Symbol::new(ranges.starting_at(address)?.clone(), name, Kind::Inferred))
        });
        let stubs = plt::stubs(binary).into_iter().map(|(range, name)| Symbol::new(range, name, Kind::Stub));
        let mut all: Vec<Symbol> = exported.chain(internal).chain(inferred).chain(stubs).collect();
        let mut resolvers = HashMap::new();
        let indirect = Vec::from_iter(all.iter().filter(|symbol| symbol.is_indirect()).cloned());
        for (range, resolver) in plt::indirect_stubs(binary) {
            let functions = indirect.iter().filter(|symbol| symbol.range.start == resolver);
            if let Some(function) = functions.min_by_key(|symbol| symbol.preference_order()) {
                resolvers.insert(range.start, resolver);
                all.push(Symbol::new(range, function.name, Kind::Stub));
            }
        }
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
        let public_names = public_names.into_iter().map(|(alias, public)| (alias, public.name)).collect();
        Self {
            symbols,
            all,
            public_names,
            resolvers,
            by_whole_name: OnceCell::new(),
            cold_by_hot_name: OnceCell::new(),
        }
    }

    pub fn containing(&self, address: u64) -> Option<&Symbol<'data>> {
        let after = self.symbols.partition_point(|symbol| symbol.range.start <= address);
        self.symbols[..after].iter().rev().take(MAX_NESTED).find(|symbol| symbol.range.contains(&address))
    }

    /// The name by which callers know the function that `internal` names.
    pub fn public_name(&self, internal: &str) -> Option<&'data str> {
        self.public_names.get(internal).copied()
    }

    /// For an address in the stub of one of the file's own indirect functions, where its resolver begins.
    pub fn resolver(&self, address: u64) -> Option<u64> {
        self.resolvers.get(&self.containing(address)?.range.start).copied()
    }

    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.symbols.iter().map(|symbol| symbol.range.start)
    }

    /// The code of the functions that begin in a range.
    pub fn ranges_within(&self, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<'_, 'data> {
        let before = |address| self.symbols.partition_point(|symbol| symbol.range.start < address);
        self.symbols.get(before(range.start)..before(range.end)).into_iter().flatten().map(|it| it.range.clone())
    }

    /// With the aliases.
    pub fn starting_at(&self, start: u64) -> impl Iterator<Item = &Symbol<'data>> {
        let first = self.all.partition_point(|symbol| symbol.range.start < start);
        self.all[first..].iter().take_while(move |symbol| symbol.range.start == start)
    }

    /// Where the function begins, if this is the start of its cold part. Otherwise the same address.
    pub fn start_of_whole(&self, start: u64) -> u64 {
        self.containing(start).and_then(|symbol| self.hot_part(symbol)).map_or(start, |symbol| symbol.range.start)
    }

    /// Of the function that begins here.
    pub fn cold_parts(&self, start: u64) -> Vec<Range<u64>> {
        let by_hot_name = self.cold_by_hot_name.get_or_init(|| {
            let mut indices: HashMap<_, Vec<_>> = HashMap::new();
            for (index, symbol) in self.all.iter().enumerate().filter(|(_, symbol)| symbol.name.contains(".cold")) {
                indices.entry(symbol.name.rsplit_once(".cold").unwrap_or_default().0).or_default().push(index);
            }
            indices
        });
        let of_alias = |hot: &Symbol<'data>| {
            let parts = by_hot_name.get(hot.name).map_or(&[][..], Vec::as_slice);
            // Static functions of different files may share a name. The linker lists hidden ones under no file.
            let is_global = hot.unit.is_none_or(|(_, file)| file.is_empty());
            let is_own = |cold: &&Symbol| parts.len() == 1 && is_global || cold.unit == hot.unit;
            Vec::from_iter(parts.iter().map(|&index| &self.all[index]).filter(is_own).map(|cold| cold.range.clone()))
        };
        self.starting_at(start).flat_map(of_alias).collect()
    }

    fn hot_part(&self, cold: &Symbol<'data>) -> Option<&Symbol<'data>> {
        let (name, _) = cold.name.rsplit_once(".cold")?;
        self.relatives(cold).filter(|other| other.name == name).max_by_key(|other| other.unit == cold.unit)
    }

    /// What tells a function without debug information from others of its name.
    pub fn linkage(&self, symbol: &Symbol<'data>) -> Linkage {
        let symbol = self.hot_part(symbol).unwrap_or(symbol);
        let (whole_name, copy) = (symbol.whole_name(), symbol.copy());
        // The linker makes hidden symbols local, and lists them under a file without a name.
        let unit_of = |symbol: &Symbol<'data>| symbol.unit.filter(|(_, file)| !["", "<artificial>"].contains(file));
        // A clone is local, even where its function is not.
        let is_of_external = || match whole_name.strip_prefix("_Z") {
            Some(mangled) => !has_internal_linkage(mangled),
            None if whole_name == symbol.name => false,
            None => {
                let wholes = Vec::from_iter(self.relatives(symbol).filter(|other| other.name == whole_name));
                wholes.iter().all(|it| it.unit != symbol.unit) && wholes.iter().any(|it| unit_of(it).is_none())
            }
        };
        match unit_of(symbol).filter(|_| !is_of_external()) {
            Some((unit, file)) => Linkage::InUnit { file: file.to_owned(), unit, copy },
            None if copy > 0 => Linkage::InUnit { file: String::new(), unit: 0, copy },
            None => Linkage::External,
        }
    }

    /// Where the bodies start that GCC outlined from the same function as the one at `start`, in the source's order.
    pub fn bodies_beside(&self, start: u64) -> Vec<u64> {
        let Some(body) = self.containing(start) else { return Vec::new() };
        let numbered = |symbol: &Symbol<'data>| {
            let (host, number) = symbol.name.rsplit_once("._omp_fn.")?;
            Some(((host, symbol.unit), number.parse::<u32>().ok()?, symbol.range.start))
        };
        let host = numbered(body).map(|(host, ..)| host);
        let mut bodies = Vec::from_iter(self.relatives(body).filter_map(numbered).filter(|it| Some(it.0) == host));
        bodies.sort_unstable();
        bodies.dedup();
        bodies.into_iter().map(|(.., start)| start).collect()
    }

    /// The symbols of all functions of the same name, with their clones and parts.
    fn relatives(&self, symbol: &Symbol<'data>) -> impl Iterator<Item = &Symbol<'data>> {
        let by_whole_name = self.by_whole_name.get_or_init(|| {
            let mut indices: HashMap<_, Vec<_>> = HashMap::new();
            for (index, symbol) in self.all.iter().enumerate().filter(|(_, symbol)| symbol.kind != Kind::Stub) {
                indices.entry(symbol.whole_name()).or_default().push(index);
            }
            indices
        });
        by_whole_name.get(symbol.whole_name()).into_iter().flatten().map(|&index| &self.all[index])
    }
}

/// Whether a mangled C++ name mentions an anonymous namespace, one of clang's local types, or a static function: `L`
/// before a name's length.
fn has_internal_linkage(mangled: &str) -> bool {
    let is_static = |pair: &[u8]| pair[0] == b'L' && pair[1].is_ascii_digit();
    mangled.contains("_GLOBAL__N") || mangled.contains("$_") || mangled.as_bytes().windows(2).any(is_static)
}

/// Those of `.symtab`, where each object file's local symbols follow the symbol of its source.
fn internal_functions<'data>(file: &object::File<'data>, ranges: &UnwindRanges) -> impl Iterator<Item = Symbol<'data>> {
    let mut unit = None;
    file.symbols().filter_map(move |symbol| {
        if symbol.kind() == SymbolKind::File {
            unit = Some((symbol.index().0 as u32, symbol.name().unwrap_or_default()));
        }
        match symbol.is_local() {
            true => Some(Symbol { unit, ..function(&symbol, Kind::Local, ranges)? }),
            false => function(&symbol, Kind::Global, ranges),
        }
    })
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
    let is_indirect =
        matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info.st_type() == elf::STT_GNU_IFUNC);
    let kind = if is_indirect { Kind::Indirect } else { kind };
    Some(Symbol { is_weak: symbol.is_weak(), ..Symbol::new(start..end, name, kind) })
}
