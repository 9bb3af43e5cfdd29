//! Reads DWARF's entries: their attributes, the scopes that they lie in, and their children.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{AttributeValue, DwAt, DwLang, DwTag, Dwarf, DwoId, UnitHeader, UnitOffset, UnitRef, UnitType};

use super::dwarf::Reader;
use super::source_path;

/// Bounds the following of references, which in a damaged file may form a cycle.
const MAX_ORIGINS: usize = 8;

/// An index into `Entries::units`, and an offset in that unit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EntryId {
    pub unit: usize,
    pub offset: UnitOffset,
}

/// An entry that functions can be nested in.
struct Scope {
    offset: UnitOffset,
    tag: DwTag,
    parent: Option<UnitOffset>,
}

#[derive(Default)]
struct Outline {
    /// Ascending.
    scopes: Vec<Scope>,
    /// False of minimal debug information, where every function seems to take none.
    has_parameters: bool,
}

/// Parsed on first use: a profile touches few of a program's units.
struct LazyUnit<'a> {
    is_supplementary: bool,
    header: UnitHeader<Reader<'a>>,
    parsed: OnceCell<Option<Box<gimli::Unit<Reader<'a>>>>>,
    language: OnceCell<Option<DwLang>>,
    outline: OnceCell<Outline>,
    inlined_copies: OnceCell<HashMap<EntryId, Vec<UnitOffset>>>,
}

/// The attributes of an entry, completed from the entries that it is an instance or the definition of.
pub struct Entry {
    /// The last of those, which all instances of one function share.
    pub origin: EntryId,
    pub tag: DwTag,
    pub name: Option<String>,
    pub linkage_name: Option<String>,
    /// A unit and an index into its table of files.
    pub file: Option<(usize, u64)>,
    pub line: Option<u64>,
    pub column: Option<u64>,
    pub of_type: Option<EntryId>,
    language: Option<DwLang>,
    pub is_external: bool,
    pub is_program: bool,
    pub is_declaration: bool,
    pub is_artificial: bool,
}

impl Entry {
    pub fn symbol(&self) -> Option<&str> {
        self.linkage_name.as_deref().or(self.name.as_deref())
    }

    pub fn is_fortran(&self) -> bool {
        self.is_in("Fortran")
    }

    pub fn is_cpp(&self) -> bool {
        self.is_in("C_plus_plus")
    }

    pub fn is_rust(&self) -> bool {
        self.is_in("Rust")
    }

    fn is_in(&self, language: &str) -> bool {
        self.language.and_then(|language| language.static_string()).is_some_and(|name| name.contains(language))
    }
}

pub struct Entries<'a> {
    dwarf: Arc<Dwarf<Reader<'a>>>,
    /// Ascending, the supplementary file's last.
    units: Vec<LazyUnit<'a>>,
    /// For a split unit: the binary's sections, and the unit among them that has its table of files.
    skeleton: Option<(Arc<Dwarf<Reader<'a>>>, gimli::Unit<Reader<'a>>)>,
    /// Indices of `units`.
    skeletons: OnceCell<HashMap<DwoId, usize>>,
    /// How many units were compiled from each source.
    compilations: OnceCell<HashMap<PathBuf, u32>>,
}

impl<'a> Entries<'a> {
    pub fn new(dwarf: Arc<Dwarf<Reader<'a>>>) -> Self {
        let mut units = Vec::new();
        for (is_supplementary, file) in [(false, Some(&*dwarf)), (true, dwarf.sup())] {
            let Some(mut headers) = file.map(Dwarf::units) else { continue };
            while let Ok(Some(header)) = headers.next() {
                let (parsed, language, outline, inlined_copies) = Default::default();
                units.push(LazyUnit { is_supplementary, header, parsed, language, outline, inlined_copies });
            }
        }
        Self { dwarf, units, skeleton: None, skeletons: OnceCell::new(), compilations: OnceCell::new() }
    }

    /// The entries of a unit that was split from one of these.
    pub fn split(&self, sections: Arc<Dwarf<Reader<'a>>>, id: DwoId) -> Self {
        let id_of = |index: usize| match self.units[index].header.type_() {
            UnitType::Skeleton(id) => Some((id, index)),
            // Before DWARF 5 the id is an attribute.
            _ => Some((self.dwarf.unit(self.units[index].header).ok()?.dwo_id?, index)),
        };
        let own_units = 0..self.units.partition_point(|unit| !unit.is_supplementary);
        let index = self.skeletons.get_or_init(|| own_units.filter_map(id_of).collect()).get(&id);
        let skeleton = index.and_then(|&index| self.dwarf.unit(self.units[index].header).ok());
        Self { skeleton: skeleton.map(|unit| (Arc::clone(&self.dwarf), unit)), ..Self::new(sections) }
    }

    /// The unit itself, or the skeleton that it was split from.
    pub fn unit_with_files<'s>(&'s self, unit: UnitRef<'s, Reader<'a>>) -> UnitRef<'s, Reader<'a>> {
        self.skeleton.as_ref().map_or(unit, |(dwarf, skeleton)| skeleton.unit_ref(dwarf))
    }

    pub fn unit_count(&self) -> usize {
        self.units.len()
    }

    pub fn get(&self, start: EntryId) -> Option<Entry> {
        let mut entry = self.alone(start)?;
        let mut next = self.origin(start);
        for _ in 0..MAX_ORIGINS {
            let Some(id) = next else { break };
            let origin = self.alone(id)?;
            entry = Entry {
                origin: id,
                name: entry.name.or(origin.name),
                linkage_name: entry.linkage_name.or(origin.linkage_name),
                file: entry.file.or(origin.file),
                line: entry.line.or(origin.line),
                of_type: entry.of_type.or(origin.of_type),
                // Link-time optimisation mixes languages in a unit; the origin's is the true one.
                language: origin.language.or(entry.language),
                is_external: entry.is_external || origin.is_external,
                is_program: entry.is_program || origin.is_program,
                is_artificial: entry.is_artificial || origin.is_artificial,
                ..entry
            };
            next = self.origin(id);
        }
        Some(entry)
    }

    fn alone(&self, id: EntryId) -> Option<Entry> {
        let unit = self.unit(id.unit)?;
        let raw = unit.entry(id.offset).ok()?;
        let text = |name: DwAt| Some(unit.attr_string(raw.attr_value(name)?).ok()?.to_string_lossy().into_owned());
        let flag = |name: DwAt| raw.attr_value(name) == Some(AttributeValue::Flag(true));
        let number = |name: DwAt| raw.attr(name)?.udata_value();
        Some(Entry {
            origin: id,
            tag: raw.tag(),
            name: text(gimli::DW_AT_name),
            linkage_name: text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name)),
            file: number(gimli::DW_AT_decl_file).map(|index| (id.unit, index)),
            line: number(gimli::DW_AT_decl_line),
            column: number(gimli::DW_AT_decl_column),
            of_type: raw.attr_value(gimli::DW_AT_type).and_then(|reference| self.follow(id, reference)),
            language: self.language(id.unit),
            is_external: flag(gimli::DW_AT_external),
            is_program: flag(gimli::DW_AT_main_subprogram)
                || number(gimli::DW_AT_calling_convention) == Some(gimli::DW_CC_program.0.into()),
            is_declaration: flag(gimli::DW_AT_declaration),
            is_artificial: flag(gimli::DW_AT_artificial),
        })
    }

    fn origin(&self, id: EntryId) -> Option<EntryId> {
        let raw = self.unit(id.unit)?.entry(id.offset).ok()?;
        self.follow(id, raw.attr_value(gimli::DW_AT_abstract_origin).or(raw.attr_value(gimli::DW_AT_specification))?)
    }

    fn follow(&self, from: EntryId, reference: AttributeValue<Reader<'a>>) -> Option<EntryId> {
        match reference {
            AttributeValue::UnitRef(offset) => Some(EntryId { offset, ..from }),
            AttributeValue::DebugInfoRef(offset) => self.id_at(self.units[from.unit].is_supplementary, offset),
            AttributeValue::DebugInfoRefSup(offset) => self.id_at(true, offset),
            _ => None,
        }
    }

    /// Those of its direct children that have one of these tags.
    pub fn children(&self, id: EntryId, tags: &[DwTag]) -> Vec<Entry> {
        let read = || {
            let (unit, mut found) = (self.unit(id.unit)?, Vec::new());
            let mut tree = unit.entries_tree(Some(id.offset)).ok()?;
            let mut children = tree.root().ok()?.children();
            while let Some(child) = children.next().ok()? {
                if tags.contains(&child.entry().tag()) {
                    found.extend(self.get(EntryId { offset: child.entry().offset(), ..id }));
                }
            }
            Some(found)
        };
        read().unwrap_or_default()
    }

    /// The function, module, namespace or class that one of those lies in.
    pub fn parent(&self, id: EntryId) -> Option<(EntryId, DwTag)> {
        let parent = self.scope(EntryId { offset: self.scope(id)?.parent?, ..id })?;
        Some((EntryId { offset: parent.offset, ..id }, parent.tag))
    }

    /// The classes that a function declares, at any depth of its blocks.
    pub fn local_classes(&self, function: EntryId) -> impl Iterator<Item = EntryId> {
        let scopes = &self.outline(function.unit).scopes;
        (scopes[scopes.partition_point(|scope| scope.offset <= function.offset)..].iter())
            .take_while(move |scope| scope.parent >= Some(function.offset))
            .filter(move |scope| scope.parent == Some(function.offset) && scope.tag != gimli::DW_TAG_subprogram)
            .map(move |scope| EntryId { offset: scope.offset, ..function })
    }

    pub fn functions(&self, unit: usize) -> impl Iterator<Item = EntryId> {
        let functions = self.outline(unit).scopes.iter().filter(|scope| scope.tag == gimli::DW_TAG_subprogram);
        functions.map(move |scope| EntryId { unit, offset: scope.offset })
    }

    /// The places in a unit where a function is inlined.
    pub fn inlined_copies(&self, unit: usize, function: EntryId) -> &[UnitOffset] {
        let read = || {
            let (unit_ref, mut copies) = (self.unit(unit)?, HashMap::<_, Vec<_>>::new());
            let mut entries = unit_ref.entries();
            while let Some(entry) = entries.next_dfs().ok()? {
                let id = EntryId { unit, offset: entry.offset() };
                if entry.tag() == gimli::DW_TAG_inlined_subroutine
                    && let Some(origin) = self.origin(id)
                {
                    copies.entry(origin).or_default().push(id.offset);
                }
            }
            Some(copies)
        };
        let copies = self.units[unit].inlined_copies.get_or_init(|| read().unwrap_or_default());
        copies.get(&function).map_or(&[], Vec::as_slice)
    }

    pub fn has_parameters(&self, unit: usize) -> bool {
        self.outline(unit).has_parameters
    }

    fn scope(&self, id: EntryId) -> Option<&Scope> {
        let scopes = &self.outline(id.unit).scopes;
        scopes.binary_search_by_key(&id.offset, |scope| scope.offset).ok().map(|at| &scopes[at])
    }

    fn outline(&self, unit: usize) -> &Outline {
        (self.units[unit].outline)
            .get_or_init(|| self.unit(unit).and_then(|it| read_outline(it).ok()).unwrap_or_default())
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

    pub fn file(&self, entry: &Entry) -> Option<String> {
        let (unit, index) = entry.file?;
        Some(source_path::escaped(&file_path(self.unit_with_files(self.unit(unit)?), index)?))
    }

    /// The file that was given to the compiler.
    pub fn unit_name(&self, unit: usize) -> Option<String> {
        Some(source_path::escaped(OsStr::from_bytes(self.unit(unit)?.name?.slice()).as_ref()))
    }

    /// Whether several units were compiled from this file, as a rule with different macros.
    pub fn is_compiled_repeatedly(&self, file: &str) -> bool {
        let count = || {
            let mut counts = HashMap::new();
            let own_units = self.units.iter().filter(|unit| !unit.is_supplementary);
            for unit in own_units.filter_map(|unit| self.dwarf.unit(unit.header).ok()).filter(|it| it.name.is_some()) {
                let parts = unit.comp_dir.iter().chain(&unit.name).map(|part| OsStr::from_bytes(part.slice()));
                *counts.entry(parts.collect()).or_default() += 1;
            }
            counts
        };
        self.compilations.get_or_init(count).get(&source_path::unescaped(file.as_ref())).is_some_and(|&it| it > 1)
    }

    pub fn id_at(&self, is_supplementary: bool, offset: gimli::DebugInfoOffset) -> Option<EntryId> {
        let after = (self.units)
            .partition_point(|unit| (unit.is_supplementary, unit.header.offset().0) <= (is_supplementary, offset.0));
        let unit = after.checked_sub(1).filter(|&unit| self.units[unit].is_supplementary == is_supplementary)?;
        Some(EntryId { unit, offset: offset.to_unit_offset(&self.units[unit].header)? })
    }

    fn unit(&self, index: usize) -> Option<UnitRef<'_, Reader<'a>>> {
        let unit = &self.units[index];
        let dwarf = if unit.is_supplementary { self.dwarf.sup()? } else { &self.dwarf };
        Some(unit.parsed.get_or_init(|| dwarf.unit(unit.header).ok().map(Box::new)).as_ref()?.unit_ref(dwarf))
    }
}

/// Joins the parts as addr2line does for lines, so that one file has one spelling.
pub fn file_path(unit: UnitRef<Reader>, index: u64) -> Option<PathBuf> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index).filter(|_| index > 0 || header.version() >= 5)?;
    let directory = file.directory(header).filter(|_| file.directory_index() != 0);
    let parts = directory.into_iter().chain([file.path_name()]).map(|part| unit.attr_string(part));
    unit.comp_dir.map(Ok).into_iter().chain(parts).map(|part| Some(OsStr::from_bytes(part.ok()?.slice()))).collect()
}

/// DWARF has no link from an entry to its parent, so one pass over the unit finds them all.
fn read_outline(unit: UnitRef<Reader>) -> gimli::Result<Outline> {
    const SCOPE_TAGS: &[DwTag] = &[
        gimli::DW_TAG_subprogram,
        gimli::DW_TAG_module,
        gimli::DW_TAG_namespace,
        gimli::DW_TAG_class_type,
        gimli::DW_TAG_structure_type,
        gimli::DW_TAG_union_type,
    ];
    let mut outline = Outline::default();
    let mut open: Vec<(isize, UnitOffset)> = Vec::new();
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        while open.pop_if(|(open_depth, _)| *open_depth >= depth).is_some() {}
        let tag = abbreviation.tag();
        outline.has_parameters |= tag == gimli::DW_TAG_formal_parameter;
        if SCOPE_TAGS.contains(&tag) {
            outline.scopes.push(Scope { offset, tag, parent: open.last().map(|&(_, parent)| parent) });
            open.push((depth, offset));
        }
    }
    Ok(outline)
}
