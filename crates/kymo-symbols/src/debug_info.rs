//! What DWARF says of an address, whichever files it is spread over.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult};
use gimli::{Dwarf, DwoId, UnitOffset, UnitRef};

use super::declarations::{Declarations, Function};
use super::dwarf::{self, Reader, Sections, Storage};
use super::locate::Files;
use super::split_dwarf::{self, SplitFiles};
use super::{entries, optimisation, source_path};

/// One level of inlining.
#[derive(Default)]
pub struct InlineLevel {
    pub function: Option<Function>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The offset of its entry, which tells apart the inlined copies of one function.
    pub instance: Option<usize>,
}

pub struct DebugInfo<'a> {
    lines: Context<Reader<'a>>,
    units: Units<'a>,
}

/// The binary's own units, and the split ones that have been asked for.
struct Units<'a> {
    own_sections: Arc<Dwarf<Reader<'a>>>,
    own: Declarations<'a>,
    files: SplitFiles<'a>,
    split: HashMap<DwoId, Declarations<'a>>,
    missing: HashMap<DwoId, PathBuf>,
}

impl<'a> Units<'a> {
    /// Finishes a look-up, loading the split units that it needs.
    fn finish<L: LookupContinuation<Buf = Reader<'a>>>(&mut self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            let (load, continuation) = match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => (load, continuation),
            };
            let sections = self.files.load(&load).map(Arc::new);
            match &sections {
                Some(sections) => _ = self.split.insert(load.dwo_id, self.own.split(Arc::clone(sections), load.dwo_id)),
                None => _ = self.missing.insert(load.dwo_id, split_dwarf::recorded_path(&load)),
            }
            lookup = continuation.resume(sections);
        }
    }

    fn declarations(&mut self, unit: UnitRef<Reader<'a>>) -> &mut Declarations<'a> {
        let id = unit.dwo_id.filter(|_| !std::ptr::eq(unit.dwarf, &*self.own_sections));
        id.and_then(|id| self.split.get_mut(&id)).unwrap_or(&mut self.own)
    }
}

impl<'a> DebugInfo<'a> {
    /// `None` where there is none, or it is damaged. The error says why it is refused, in a sentence.
    pub fn read(files: &'a Files, storage: &'a Storage) -> Result<Option<Self>, String> {
        let described = files.debug.as_ref().unwrap_or(&files.binary);
        let load = |elf| Sections::new(elf, storage).dwarf().map_err(|limit| limit.refusal(&elf.path));
        let mut sections = load(described)?;
        if let Some(supplement) = &files.supplement {
            sections.set_sup(load(supplement)?);
        }
        if !described.is_system_file() {
            dwarf::check_nesting(&sections).map_err(|limit| limit.refusal(&described.path))?;
        }
        let own_sections = Arc::new(sections);
        Ok(Context::from_arc_dwarf(Arc::clone(&own_sections)).ok().map(|lines| {
            let (own, files) = (Declarations::new(Arc::clone(&own_sections)), SplitFiles::new(files, storage));
            Self { lines, units: Units { own_sections, own, files, split: HashMap::new(), missing: HashMap::new() } }
        }))
    }

    /// Innermost first. Empty where DWARF is absent or damaged.
    pub fn inline_levels(&mut self, address: u64) -> Vec<InlineLevel> {
        let Self { lines, units } = self;
        let Some(unit) = unit_at(lines, units, address) else { return Vec::new() };
        let Ok(mut frames) = units.finish(lines.find_frames(address)) else { return Vec::new() };
        let declarations = units.declarations(unit);
        let first_line = |copy| first_line(lines, unit, copy);
        let mut levels = Vec::new();
        loop {
            let frame = match frames.next() {
                Ok(Some(frame)) => frame,
                Ok(None) => return levels,
                Err(_) => return Vec::new(),
            };
            let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            levels.push(InlineLevel {
                function: frame
                    .dw_die_offset
                    .and_then(|offset| declarations.function(&unit.header, offset, first_line)),
                file: file.map(|file| with_lost_bytes(file, declarations.unit_with_files(unit))),
                line: line.filter(|&line| line != 0),
                instance: frame.dw_die_offset.map(|offset| offset.0),
            });
        }
    }

    /// Where rows of the line table begin, ascending.
    pub fn line_starts(&self, code: &Range<u64>) -> Vec<u64> {
        let rows = self.lines.find_location_range(code.start, code.end).ok();
        rows.into_iter().flatten().map(|(start, ..)| start).filter(|start| code.contains(start)).collect()
    }

    pub fn is_optimised(&mut self, address: u64) -> Option<bool> {
        let function = UnitOffset(self.inline_levels(address).pop()?.instance?);
        optimisation::is_on(unit_at(&self.lines, &mut self.units, address)?, function)
    }

    pub fn compiler_flags(&mut self, address: u64) -> Option<String> {
        optimisation::flags(unit_at(&self.lines, &mut self.units, address)?)
    }

    /// All the code that was compiled together with this address.
    pub fn unit_ranges(&mut self, address: u64) -> Vec<Range<u64>> {
        let unit = unit_at(&self.lines, &mut self.units, address);
        let Some(mut ranges) =
            unit.and_then(|unit| self.units.declarations(unit).unit_with_files(unit).unit_ranges().ok())
        else {
            return Vec::new();
        };
        std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end).collect()
    }

    /// The split file that would describe this address, if it was not found.
    pub fn missing_file(&mut self, address: u64) -> Option<&PathBuf> {
        if self.units.missing.is_empty() {
            return None;
        }
        let id = unit_at(&self.lines, &mut self.units, address)?.dwo_id?;
        self.units.missing.get(&id)
    }
}

fn unit_at<'c, 'a>(
    lines: &'c Context<Reader<'a>>,
    units: &mut Units<'a>,
    address: u64,
) -> Option<UnitRef<'c, Reader<'a>>> {
    // addr2line computes `address + 1`.
    if address == u64::MAX { None } else { units.finish(lines.find_dwarf_and_unit(address)) }
}

/// The lowest line of an inlined subroutine's code, where what is inlined in it counts as the line of its call.
fn first_line<'a>(lines: &Context<Reader<'a>>, unit: UnitRef<Reader<'a>>, copy: UnitOffset) -> Option<u32> {
    let line_at = |address| {
        // Its unit is loaded already.
        let mut frames = lines.find_frames(address).skip_all_loads().ok()?;
        let frame = std::iter::from_fn(|| frames.next().ok()?).find(|frame| frame.dw_die_offset == Some(copy))?;
        frame.location?.line.filter(|&line| line != 0)
    };
    let mut ranges = unit.die_ranges(&unit.entry(copy).ok()?).ok()?;
    let rows = std::iter::from_fn(|| ranges.next().ok()?).flat_map(|range| {
        let rows = lines.find_location_range(range.begin, range.end).into_iter().flatten();
        rows.map(move |(start, ..)| start.max(range.begin))
    });
    rows.filter(|&address| address != u64::MAX).filter_map(line_at).min()
}

/// addr2line replaces the bytes of a path that are not UTF-8. The unit's table of files still has them.
fn with_lost_bytes(file: &str, unit: UnitRef<Reader>) -> String {
    let original = || {
        let count = unit.line_program.as_ref()?.header().file_names().len() as u64;
        (0..=count).filter_map(|index| entries::file_path(unit, index)).find(|path| path.to_string_lossy() == file)
    };
    let original = if file.contains(char::REPLACEMENT_CHARACTER) { original() } else { None };
    original.map_or_else(|| file.to_owned(), |path| source_path::escaped(&path))
}
