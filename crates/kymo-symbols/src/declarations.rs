//! Names a function from its DWARF entries.
//!
//! A mangled name is often absent: GCC gives none to static functions, lambdas, and private or contained Fortran
//! procedures. Their names are built from the entries that enclose them.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{Dwarf, DwoId, UnitHeader, UnitOffset, UnitRef};

use super::dwarf::Reader;
use super::entries::{Entries, Entry, EntryId};
use super::fortran::{self, Dialect};
use super::{Linkage, SourceFrame, cpp_types, demangle, generated, openmp};

/// Bounds the following of references, which in a damaged file may form a cycle.
const MAX_NESTING: usize = 16;

/// A function's name and where it is defined, with no line of an address.
#[derive(Clone)]
pub struct Function {
    pub frame: SourceFrame,
    /// What the linker would call it, as far as DWARF tells.
    pub symbol: String,
    pub is_fortran: bool,
    /// For an outlined body whose name does not tell its host, so that `frame` is a guess: the line where it begins.
    pub unhosted_line: Option<u32>,
}

pub struct Declarations<'a> {
    entries: Entries<'a>,
    /// By unit: see [`Self::definitions`].
    definitions: Vec<OnceCell<Vec<(EntryId, Entry)>>>,
    known: HashMap<EntryId, Option<Function>>,
    /// By unit and function: see [`Self::line_of_namesake`].
    first_lines: HashMap<(usize, EntryId), Option<u32>>,
}

/// See [`openmp::host`].
fn outlined_from(entry: &Entry) -> Option<&str> {
    [&entry.linkage_name, &entry.name].into_iter().flatten().find_map(|name| openmp::host(name))
}

impl<'a> Declarations<'a> {
    pub fn new(dwarf: Arc<Dwarf<Reader<'a>>>) -> Self {
        Self::of(Entries::new(dwarf))
    }

    /// Those of a unit that was split from one of these.
    pub fn split(&self, sections: Arc<Dwarf<Reader<'a>>>, id: DwoId) -> Self {
        Self::of(self.entries.split(sections, id))
    }

    fn of(entries: Entries<'a>) -> Self {
        let definitions = (0..entries.unit_count()).map(|_| OnceCell::new()).collect();
        Self { entries, definitions, known: HashMap::new(), first_lines: HashMap::new() }
    }

    pub fn unit_with_files<'s>(&'s self, unit: UnitRef<'s, Reader<'a>>) -> UnitRef<'s, Reader<'a>> {
        self.entries.unit_with_files(unit)
    }

    /// The function that the subprogram or inlined subroutine at `offset` is an instance of.
    ///
    /// `first_line` gives the lowest line of the code of an inlined subroutine in that unit.
    pub fn function(
        &mut self,
        unit: &UnitHeader<Reader<'a>>,
        offset: UnitOffset,
        first_line: impl Fn(UnitOffset) -> Option<u32>,
    ) -> Option<Function> {
        let id = self.entries.id_at(false, offset.to_debug_info_offset(unit)?)?;
        if !self.known.contains_key(&id) {
            let mut function = self.describe(id, 0);
            if let Some(function) = function.as_mut().filter(|it| it.frame.function_line.is_none()) {
                function.frame.function_line = self.line_of_namesake(id, first_line);
            }
            self.known.insert(id, function);
        }
        self.known[&id].clone()
    }

    /// Minimal debug information may give an inlined C++ function neither scopes nor a line, so every lambda is
    /// `operator()`. The first line of its code then tells it from the others. Each copy may have lost different lines.
    fn line_of_namesake(&mut self, copy: EntryId, first_line: impl Fn(UnitOffset) -> Option<u32>) -> Option<u32> {
        let entry = self.entries.get(copy).filter(|it| it.tag == gimli::DW_TAG_inlined_subroutine)?;
        let name = entry.name.as_deref().filter(|_| entry.is_cpp() && entry.linkage_name.is_none())?;
        let key = (copy.unit, entry.origin);
        if !self.first_lines.contains_key(&key) {
            let has_namesake = || {
                let mut others = self.definitions(entry.origin.unit).iter().map(|(_, other)| other);
                others.any(|other| other.name == entry.name && other.origin != entry.origin)
            };
            // An artificial function with a namesake is a part of that, as a coroutine's is.
            let is_ambiguous = name.starts_with("operator()") || !entry.is_artificial && has_namesake();
            let copies = if is_ambiguous { self.entries.inlined_copies(copy.unit, entry.origin) } else { &[] };
            self.first_lines.insert(key, copies.iter().copied().filter_map(first_line).min());
        }
        self.first_lines[&key]
    }

    fn describe(&self, id: EntryId, nesting: usize) -> Option<Function> {
        let entry = self.entries.get(id).filter(|_| nesting < MAX_NESTING)?;
        let (symbol, is_fortran) = (entry.symbol()?.to_owned(), entry.is_fortran());
        let function_file = self.entries.file(&entry);
        let function_line = entry.line.and_then(|line| line.try_into().ok());
        let dialect = if is_fortran { Dialect::OtherFortran } else { Dialect::Unknown };

        if openmp::is_declared_helper(&symbol) {
            let frame = SourceFrame { function_file, ..demangle::function(&symbol, dialect) };
            return Some(Function { frame, symbol, is_fortran, unhosted_line: None });
        }
        if let Some(host) = outlined_from(&entry) {
            let found = self.host(id, &entry, host).and_then(|host| self.describe(host, nesting + 1));
            let mut function = found.unwrap_or_else(|| {
                let outlined = entry.linkage_name.iter().chain(&entry.name).find(|name| openmp::host(name).is_some());
                let frame = SourceFrame { function_file, ..demangle::function(outlined.unwrap_or(&symbol), dialect) };
                Function { frame, symbol: host.to_owned(), is_fortran, unhosted_line: None }
            });
            function.frame.is_outlined = true;
            function.unhosted_line = function_line.filter(|_| host.is_empty());
            return Some(function);
        }

        if let Some(coroutine) = self.coroutine(&entry) {
            return self.describe(coroutine, nesting + 1);
        }

        let mut frame = SourceFrame { function_file, ..demangle::function(&symbol, dialect) };
        // All of a file's initialisers count as one function, wherever the compiler places each.
        if generated::is_stand_in(&frame.function) {
            return Some(Function { frame, symbol, is_fortran, unhosted_line: None });
        }
        match entry.name.as_deref().map(demangle::without_suffixes) {
            Some(name) if is_fortran => {
                frame.is_fortran_program |= entry.is_program;
                // A main program without a name, or a name that is mangled, is best left to the demangler.
                if name.starts_with(char::is_alphabetic) && !name.starts_with("MAIN_") {
                    frame.function = self.fortran_name(&entry, name, frame.function, nesting);
                }
            }
            // The demangler does not know every construct.
            Some(name)
                if entry.linkage_name.is_none() && !name.starts_with("_Z") || frame.function.starts_with("_Z") =>
            {
                let name =
                    if name.contains('<') { cpp_types::name_with_lambdas(&self.entries, &entry)? } else { name.into() };
                // Only `extern "C"` makes a function visible without a mangled name, whatever its namespace.
                let is_in_namespace =
                    self.entries.parent(entry.origin).is_some_and(|it| it.1 == gimli::DW_TAG_namespace);
                let is_c = entry.linkage_name.is_none() && entry.is_external && is_in_namespace && !name.contains('<');
                frame.function = if is_c { name } else { self.qualify(&entry, &name, nesting) };
                if entry.is_cpp() && !entry.is_external {
                    frame.parameters = cpp_types::parameters(&self.entries, &entry);
                }
            }
            // Rust's older mangling leaves out a generic function's types, which tell its instances apart.
            Some(name) if entry.is_rust() && !frame.function.ends_with('>') => {
                frame.parameters = name.find('<').map(|start| name[start..].to_owned());
            }
            _ => {}
        }
        frame.linkage = self.linkage(&entry, &frame);
        // The code that a procedure's ENTRY statements share is given the line where its module ends.
        frame.function_line = function_line.filter(|_| !frame.is_shared_by_entries);
        Some(Function { frame, symbol, is_fortran, unhosted_line: None })
    }

    fn linkage(&self, entry: &Entry, SourceFrame { function: name, function_file, .. }: &SourceFrame) -> Linkage {
        let is_own_to_unit = |file: &String| !entry.is_external && self.entries.is_compiled_repeatedly(file);
        let is_local_type =
            |text: &str| ["<lambda(", "{lambda", "{anonymous}", "(anonymous"].iter().any(|it| text.contains(it));
        // One line of a template makes a function for each type, and types of different files may be spelt alike.
        if name.split_once('<').is_some_and(|(_, arguments)| is_local_type(arguments)) && !entry.is_external {
            let file = self.entries.unit_name(entry.origin.unit).unwrap_or_default();
            // A mangled name tells the instances of one unit apart, and a constructor has one entry for each variant.
            let copy = if entry.linkage_name.is_some() { 0 } else { entry.origin.offset.0 as u64 };
            return Linkage::InUnit { file, unit: entry.origin.unit as u32, copy };
        }
        if let Some(file) = function_file.clone().filter(is_own_to_unit) {
            return Linkage::InUnit { file, unit: entry.origin.unit as u32, copy: 0 };
        }
        // A class inside a function is spelt without that function's parameters, so only its line tells which it is.
        let is_in_function = entry.linkage_name.as_ref().is_some_and(|symbol| symbol.starts_with("_ZZ"));
        if entry.is_external && !is_in_function && !is_local_type(name) { Linkage::External } else { Linkage::InFile }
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
        let scope = self.entries.parent(entry.origin).filter(|_| nesting < MAX_NESTING).and_then(|(id, tag)| {
            if tag == gimli::DW_TAG_subprogram {
                // No compiler's symbols put the main program's name before a procedure that it contains, so neither
                // does this.
                let host = self.describe(id, nesting + 1)?.frame;
                return (!host.is_fortran_program).then_some(host.function);
            }
            let scope = self.entries.get(id)?;
            let scope_name = match (&scope.name, tag) {
                (Some(module), gimli::DW_TAG_module) => fortran::without_submodule(module).to_lowercase(),
                (Some(_), _) => cpp_types::name_with_lambdas(&self.entries, &scope)?,
                (None, gimli::DW_TAG_namespace) => "(anonymous namespace)".to_owned(),
                (None, _) if name.starts_with("operator()") || name.ends_with("<lambda>") || name == "_FUN" => {
                    cpp_types::closure_name(&self.entries, &scope)
                }
                (None, _) => "{unnamed type}".to_owned(),
            };
            Some(self.qualify(&scope, &scope_name, nesting + 1))
        });
        scope.map_or_else(|| name.to_owned(), |scope| format!("{scope}::{}", generated::member_of_closure(name)))
    }

    /// The coroutine that GCC split this function from: the one that keeps a pointer to the same frame.
    fn coroutine(&self, part: &Entry) -> Option<EntryId> {
        let name = part.name.as_deref().filter(|_| part.is_artificial && part.linkage_name.is_none())?;
        let frame_of = |function: &Entry, tag| {
            self.entries.children(function.origin, &[tag]).into_iter().find_map(|pointer| {
                let pointee = self.entries.get(self.entries.get(pointer.of_type?)?.of_type?)?;
                pointee.name.filter(|name| name.ends_with(demangle::COROUTINE_FRAME))
            })
        };
        let frame = frame_of(part, gimli::DW_TAG_formal_parameter)?;
        let is_coroutine = |other: Entry| {
            other.name.as_ref().is_some_and(|other| other.starts_with(name))
                && (other.linkage_name.as_deref() == frame.strip_suffix(demangle::COROUTINE_FRAME)
                    || frame_of(&other, gimli::DW_TAG_formal_parameter).is_none()
                        && frame_of(&other, gimli::DW_TAG_variable).as_ref() == Some(&frame))
        };
        self.entries.functions(part.origin.unit).find(|&id| self.entries.get(id).is_some_and(is_coroutine))
    }

    /// The function that an outlined body was written in.
    fn host(&self, id: EntryId, body: &Entry, host_symbol: &str) -> Option<EntryId> {
        if let Some((parent, gimli::DW_TAG_subprogram)) = self.entries.parent(body.origin) {
            return Some(parent);
        }
        let mut definitions = self.definitions(id.unit).iter();
        let host = if host_symbol.is_empty() {
            // clang may list one file twice.
            let path = |entry: &Entry| self.entries.file(entry).map(PathBuf::from);
            let (body_path, mut is_same_file) = (path(body), HashMap::new());
            // The name does not tell, so take the last function that begins above the body in the same file.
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
            let class = self.entries.parent(entry.origin).and_then(|(class, _)| self.entries.parent(class));
            class.is_some_and(|(_, tag)| tag == gimli::DW_TAG_subprogram)
        };
        self.definitions[unit].get_or_init(|| {
            (self.entries.functions(unit).filter_map(|id| Some((id, self.entries.get(id)?))))
                .filter(|(_, entry)| !entry.is_declaration && outlined_from(entry).is_none() && !is_local(entry))
                .collect()
        })
    }
}
