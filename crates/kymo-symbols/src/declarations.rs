//! Names a function from its DWARF entries.
//!
//! A mangled name is often absent: GCC gives none to static functions, lambdas, and private or contained Fortran
//! procedures. Their names are built from the entries that enclose them.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::PathBuf;

use gimli::{AttributeValue, DwAt, DwLang, DwTag, Dwarf, UnitHeader, UnitOffset, UnitRef};

use super::dwarf::Reader;
use super::fortran::{self, Dialect};
use super::{SourceFrame, demangle, openmp};

/// Bounds on following references, which in a damaged file may form a cycle.
const MAX_ORIGINS: usize = 8;
const MAX_NESTING: usize = 16;

/// A function's name and defining file, with no line.
#[derive(Clone)]
pub struct Function {
    pub frame: SourceFrame,
    /// What the linker would call it, as far as DWARF tells.
    pub symbol: String,
}

/// A DWARF entry: an index into `Declarations::units`, and an offset in that unit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct EntryId {
    unit: usize,
    offset: UnitOffset,
}

/// An entry that functions can be nested in.
struct Scope {
    offset: UnitOffset,
    tag: DwTag,
    parent: Option<UnitOffset>,
}

/// Parsed on first use: a profile touches few of a program's units.
struct LazyUnit<'a> {
    is_supplementary: bool,
    header: UnitHeader<Reader<'a>>,
    parsed: OnceCell<Option<Box<gimli::Unit<Reader<'a>>>>>,
    language: OnceCell<Option<DwLang>>,
    scopes: OnceCell<Vec<Scope>>,
    definitions: OnceCell<Vec<(EntryId, Entry)>>,
}

/// The attributes of an entry, completed from the entries that it is an instance or the definition of.
#[derive(Default)]
struct Entry {
    name: Option<String>,
    linkage_name: Option<String>,
    /// A unit and an index into its table of files.
    file: Option<(usize, u64)>,
    line: Option<u64>,
    language: Option<DwLang>,
    is_external: bool,
    is_program: bool,
    is_declaration: bool,
    parent: Option<(EntryId, DwTag)>,
}

impl Entry {
    fn symbol(&self) -> Option<&str> {
        self.linkage_name.as_deref().or(self.name.as_deref())
    }

    /// See [`openmp::host`].
    fn outlined_from(&self) -> Option<&str> {
        [&self.linkage_name, &self.name].into_iter().flatten().find_map(|name| openmp::host(name))
    }

    fn is_fortran(&self) -> bool {
        self.language.and_then(|language| language.static_string()).is_some_and(|name| name.contains("Fortran"))
    }
}

pub struct Declarations<'a> {
    dwarf: &'a Dwarf<Reader<'a>>,
    /// Ascending, the supplementary file's last.
    units: Vec<LazyUnit<'a>>,
    known: HashMap<EntryId, Option<Function>>,
}

impl<'a> Declarations<'a> {
    pub fn new(dwarf: &'a Dwarf<Reader<'a>>) -> Self {
        let mut units = Vec::new();
        for (is_supplementary, file) in [(false, Some(dwarf)), (true, dwarf.sup())] {
            let Some(mut headers) = file.map(Dwarf::units) else { continue };
            while let Ok(Some(header)) = headers.next() {
                let (parsed, language, scopes, definitions) = Default::default();
                units.push(LazyUnit { is_supplementary, header, parsed, language, scopes, definitions });
            }
        }
        Self { dwarf, units, known: HashMap::new() }
    }

    /// The function that the subprogram or inlined subroutine at `offset` is an instance of.
    pub fn function(&mut self, unit: &UnitHeader<Reader<'a>>, offset: UnitOffset) -> Option<Function> {
        let id = self.id_at(false, offset.to_debug_info_offset(unit)?)?;
        if !self.known.contains_key(&id) {
            self.known.insert(id, self.describe(id, 0));
        }
        self.known[&id].clone()
    }

    fn describe(&self, id: EntryId, nesting: usize) -> Option<Function> {
        let entry = self.entry(id).filter(|_| nesting < MAX_NESTING)?;
        let symbol = entry.symbol()?.to_owned();
        let function_file = entry.file.and_then(|(unit, index)| self.file(unit, index));
        let dialect = if entry.is_fortran() { Dialect::OtherFortran } else { Dialect::Unknown };

        if let Some(host) = entry.outlined_from() {
            let found = self.host(id, &entry, host).and_then(|host| self.describe(host, nesting + 1));
            let mut host = found.unwrap_or_else(|| {
                let outlined = entry.linkage_name.iter().chain(&entry.name).find(|name| openmp::host(name).is_some());
                let frame = SourceFrame { function_file, ..demangle::function(outlined.unwrap_or(&symbol), dialect) };
                Function { frame, symbol: host.to_owned() }
            });
            host.frame.is_outlined = true;
            return Some(host);
        }

        let mut frame = SourceFrame { function_file, ..demangle::function(&symbol, dialect) };
        match entry.name.as_deref().map(demangle::without_suffixes) {
            Some(name) if entry.is_fortran() => {
                frame.is_fortran_program |= entry.is_program;
                // A main program without a name, or a name that is mangled, is best left to the demangler.
                if name.starts_with(char::is_alphabetic) && !name.starts_with("MAIN_") {
                    frame.function = self.fortran_name(&entry, name, frame.function, nesting);
                }
            }
            Some(name) if entry.linkage_name.is_none() && !name.starts_with("_Z") => {
                // Only `extern "C"` makes a function visible without a mangled name, whatever its namespace.
                let is_in_namespace = entry.parent.is_some_and(|(_, tag)| tag == gimli::DW_TAG_namespace);
                let is_c = entry.is_external && is_in_namespace && !name.contains('<');
                frame.function = if is_c { name.to_owned() } else { self.qualify(&entry, name, nesting) };
            }
            // The demangler does not know every construct.
            Some(name) if frame.function.starts_with("_Z") => frame.function = self.qualify(&entry, name, nesting),
            _ => {}
        }
        Some(Function { frame, symbol })
    }

    fn fortran_name(&self, entry: &Entry, name: &str, demangled: String, nesting: usize) -> String {
        let is_external = entry.linkage_name.as_deref().and_then(|symbol| symbol.strip_suffix('_')) == Some(name);
        match &entry.linkage_name {
            Some(_) if demangled.contains("::") && !is_external => demangled,
            // A `bind(c)` procedure has only this name where there is no debug information.
            Some(symbol) if *symbol == demangled && !entry.is_program && entry.is_external => demangled,
            _ => self.qualify(entry, &name.to_lowercase(), nesting),
        }
    }

    /// Puts the enclosing modules, namespaces, classes and functions before `name`.
    fn qualify(&self, entry: &Entry, name: &str, nesting: usize) -> String {
        let scope = entry.parent.filter(|_| nesting < MAX_NESTING).and_then(|(id, tag)| {
            if tag == gimli::DW_TAG_subprogram {
                // No compiler's symbols put the main program's name before a procedure that it contains, so neither
                // does this.
                let host = self.describe(id, nesting + 1)?.frame;
                return (!host.is_fortran_program).then_some(host.function);
            }
            let scope = self.entry(id)?;
            let scope_name = match (&scope.name, tag) {
                (Some(module), gimli::DW_TAG_module) => fortran::without_submodule(module).to_lowercase(),
                (Some(name), _) => name.clone(),
                (None, gimli::DW_TAG_namespace) => "(anonymous namespace)".to_owned(),
                (None, _) if name.starts_with("operator()") => {
                    scope.line.map_or("{lambda}".to_owned(), |line| format!("{{lambda:{line}}}"))
                }
                (None, _) => "{unnamed type}".to_owned(),
            };
            Some(self.qualify(&scope, &scope_name, nesting + 1))
        });
        scope.map_or_else(|| name.to_owned(), |scope| format!("{scope}::{name}"))
    }

    /// The function that an outlined body was written in.
    fn host(&self, id: EntryId, body: &Entry, host_symbol: &str) -> Option<EntryId> {
        if let Some((parent, gimli::DW_TAG_subprogram)) = body.parent {
            return Some(parent);
        }
        let mut definitions = self.definitions(id.unit).iter();
        let host = if host_symbol.is_empty() {
            // clang may list one file twice.
            let path = |entry: &Entry| entry.file.and_then(|(unit, index)| self.file(unit, index)).map(PathBuf::from);
            let (body_path, mut is_same_file) = (path(body), HashMap::new());
            // The name does not tell, so take the last function that begins above the body in the same file. Instances
            // of a template tie, and each is emitted just before its bodies.
            definitions
                .filter(|(_, entry)| entry.line.is_some() && entry.line <= body.line)
                .filter(|(_, entry)| *is_same_file.entry(entry.file).or_insert_with(|| path(entry) == body_path))
                .max_by_key(|(other, entry)| (entry.line, (other.offset < id.offset).then_some(other.offset)))
        } else {
            definitions.find(|(_, entry)| entry.symbol() == Some(host_symbol))
        };
        host.map(|(id, _)| *id)
    }

    /// The functions that a body could have been outlined from. Lambdas are left out: a body further down the file is
    /// seldom inside one.
    fn definitions(&self, unit: usize) -> &[(EntryId, Entry)] {
        let is_local = |entry: &Entry| {
            let class = entry.parent.and_then(|(class, _)| self.parent(class));
            class.is_some_and(|(_, tag)| tag == gimli::DW_TAG_subprogram)
        };
        self.units[unit].definitions.get_or_init(|| {
            (self.scopes(unit).iter().filter(|scope| scope.tag == gimli::DW_TAG_subprogram))
                .map(|scope| EntryId { unit, offset: scope.offset })
                .filter_map(|id| Some((id, self.entry(id)?)))
                .filter(|(_, entry)| !entry.is_declaration && entry.outlined_from().is_none() && !is_local(entry))
                .collect()
        })
    }

    fn entry(&self, start: EntryId) -> Option<Entry> {
        let mut entry = Entry::default();
        let mut id = start;
        for _ in 0..MAX_ORIGINS {
            let unit = self.unit(id.unit)?;
            let raw = unit.entry(id.offset).ok()?;
            let text = |name: DwAt| Some(unit.attr_string(raw.attr_value(name)?).ok()?.to_string_lossy().into_owned());
            let flag = |name: DwAt| raw.attr_value(name) == Some(AttributeValue::Flag(true));

            entry.name = entry.name.or_else(|| text(gimli::DW_AT_name));
            entry.linkage_name = (entry.linkage_name)
                .or_else(|| text(gimli::DW_AT_linkage_name))
                .or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
            if let (None, Some(AttributeValue::FileIndex(index))) = (entry.file, raw.attr_value(gimli::DW_AT_decl_file))
            {
                entry.file = Some((id.unit, index));
            }
            entry.line = entry.line.or_else(|| raw.attr(gimli::DW_AT_decl_line)?.udata_value());
            // Link-time optimisation mixes languages in a unit; the origin's is the true one.
            entry.language = self.language(id.unit).or(entry.language);
            entry.is_external |= flag(gimli::DW_AT_external);
            entry.is_declaration |= id == start && flag(gimli::DW_AT_declaration);
            entry.is_program |= flag(gimli::DW_AT_main_subprogram)
                || raw.attr_value(gimli::DW_AT_calling_convention)
                    == Some(AttributeValue::CallingConvention(gimli::DW_CC_program));

            id = match raw.attr_value(gimli::DW_AT_abstract_origin).or(raw.attr_value(gimli::DW_AT_specification)) {
                Some(AttributeValue::UnitRef(offset)) => EntryId { offset, ..id },
                Some(AttributeValue::DebugInfoRef(offset)) => {
                    self.id_at(self.units[id.unit].is_supplementary, offset)?
                }
                Some(AttributeValue::DebugInfoRefSup(offset)) => self.id_at(true, offset)?,
                _ => break,
            };
        }
        entry.parent = self.parent(id);
        Some(entry)
    }

    fn parent(&self, id: EntryId) -> Option<(EntryId, DwTag)> {
        let scopes = self.scopes(id.unit);
        let find = |offset| scopes.binary_search_by_key(&offset, |scope| scope.offset).ok().map(|at| &scopes[at]);
        let parent = find(find(id.offset)?.parent?)?;
        Some((EntryId { offset: parent.offset, ..id }, parent.tag))
    }

    fn scopes(&self, unit: usize) -> &[Scope] {
        self.units[unit]
            .scopes
            .get_or_init(|| self.unit(unit).and_then(|unit| read_scopes(unit).ok()).unwrap_or_default())
    }

    fn language(&self, unit: usize) -> Option<DwLang> {
        *self.units[unit].language.get_or_init(|| {
            let unit = self.unit(unit)?;
            match unit.entry(unit.header.root_offset()).ok()?.attr_value(gimli::DW_AT_language)? {
                AttributeValue::Language(language) => Some(language),
                _ => None,
            }
        })
    }

    /// Joins the parts as addr2line does for lines, so that one file has one spelling.
    fn file(&self, unit: usize, index: u64) -> Option<String> {
        let unit = self.unit(unit)?;
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(index).filter(|_| index > 0 || header.version() >= 5)?;
        let directory = file.directory(header).filter(|_| file.directory_index() != 0);
        let mut path = PathBuf::new();
        let parts = directory.into_iter().chain([file.path_name()]).map(|part| unit.attr_string(part));
        for part in unit.comp_dir.map(Ok).into_iter().chain(parts) {
            path.push(&*part.ok()?.to_string_lossy());
        }
        path.into_os_string().into_string().ok()
    }

    fn id_at(&self, is_supplementary: bool, offset: gimli::DebugInfoOffset) -> Option<EntryId> {
        let after = (self.units)
            .partition_point(|unit| (unit.is_supplementary, unit.header.offset().0) <= (is_supplementary, offset.0));
        let unit = after.checked_sub(1).filter(|&unit| self.units[unit].is_supplementary == is_supplementary)?;
        Some(EntryId { unit, offset: offset.to_unit_offset(&self.units[unit].header)? })
    }

    fn unit(&self, index: usize) -> Option<UnitRef<'_, Reader<'a>>> {
        let unit = &self.units[index];
        let dwarf = if unit.is_supplementary { self.dwarf.sup()? } else { self.dwarf };
        Some(unit.parsed.get_or_init(|| dwarf.unit(unit.header).ok().map(Box::new)).as_ref()?.unit_ref(dwarf))
    }
}

/// DWARF has no link from an entry to its parent, so one pass over the unit finds them all.
fn read_scopes(unit: UnitRef<Reader>) -> gimli::Result<Vec<Scope>> {
    const SCOPE_TAGS: &[DwTag] = &[
        gimli::DW_TAG_subprogram,
        gimli::DW_TAG_module,
        gimli::DW_TAG_namespace,
        gimli::DW_TAG_class_type,
        gimli::DW_TAG_structure_type,
        gimli::DW_TAG_union_type,
    ];
    let mut scopes = Vec::new();
    let mut open: Vec<(isize, UnitOffset)> = Vec::new();
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        while open.pop_if(|(open_depth, _)| *open_depth >= depth).is_some() {}
        if SCOPE_TAGS.contains(&abbreviation.tag()) {
            scopes.push(Scope { offset, tag: abbreviation.tag(), parent: open.last().map(|&(_, parent)| parent) });
            open.push((depth, offset));
        }
    }
    Ok(scopes)
}
