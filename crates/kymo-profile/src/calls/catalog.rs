//! The job's regions as the report shows them. Ids of the same kind and name are one region.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use kymo_format::fact;
use kymo_format::filters::Filters;
use kymo_job::{Code, FunctionId, Job, Location, Name, Process};
use kymo_symbols::filters::{Shown, is_fortran_file};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::is_throttling;

/// Ids count up from 1. An id far beyond what the names could own is damage, and must not size an array.
const IDS_A_NAME: usize = 16;
const LOST_NAMES: usize = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegionKind {
    Function,
    Fort,
    /// A span that the program or one of its libraries named, and no function. With its `kind` in the tables.
    Named(&'static str),
}

impl RegionKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Fort => "fort",
            Self::Named(kind) => kind,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RegionId(pub(super) u32);

impl RegionId {
    /// Stands for whatever has no row or no time of its own.
    pub const NONE: Self = Self(0);
    /// Stands for the ids whose names were lost.
    const UNKNOWN: Self = Self(1);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counted {
    /// In any selected process, since a sum of some processes' times would mislead.
    pub is_throttled: bool,
    /// Throttled in a process of which only a part is selected, so that the number of calls in it is unknown.
    pub is_unplaced: bool,
}

#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub kind: RegionKind,
    pub name: &'a str,
    pub counted: Counted,
}

/// What an id's events add to.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Meaning {
    /// For a line: the function that it is in.
    pub region: RegionId,
    /// `region`, unless that is throttled.
    pub timed: RegionId,
    /// `region`, unless the id is a part of it, such as an outlined body.
    pub called: RegionId,
    /// Whether it is a user region, which is no callee of the line that opens it.
    pub is_user: bool,
}

/// What each of one process's ids means.
#[derive(Serialize, Deserialize)]
pub struct Meanings(Vec<Meaning>);

impl Meanings {
    #[inline(always)]
    pub fn get(&self, id: u32) -> Meaning {
        self.0.get(id as usize).copied().unwrap_or(UNKNOWN)
    }
}

const UNKNOWN: Meaning =
    Meaning { region: RegionId::UNKNOWN, timed: RegionId::UNKNOWN, called: RegionId::UNKNOWN, is_user: false };

pub struct Catalog {
    regions: IndexMap<(RegionKind, String), Counted, FxBuildHasher>,
    /// For each process and id: the region, and whether an entry is a call of it.
    ids: Vec<Vec<(RegionId, bool)>>,
    /// The `--include` and `--exclude` patterns that matched a function.
    matched: BTreeSet<String>,
    /// The region that each instrumented function is.
    function_names: FxHashMap<FunctionId, String>,
}

fn location(code: &Code, process: &Process, name: &Name) -> Option<Location> {
    code.locations(process.recorded.modules.instruction(name.frame)).first().copied()
}

/// Filters match plain names, since the launcher applies them before any other name is known.
fn as_filtered(code: &Code, function: FunctionId) -> Shown<'_> {
    Shown::function(code.plain_name(function), code.function(function).file.as_deref())
}

impl Catalog {
    pub fn new(job: &Job, code: &Code) -> Self {
        let reserved = ["", "[unknown]"].map(|name| ((RegionKind::Function, name.to_owned()), Counted::default()));
        let mut catalog = Self {
            regions: reserved.into_iter().collect(),
            ids: Vec::new(),
            matched: BTreeSet::new(),
            function_names: <_>::default(),
        };
        let mut kept_by_filters: Vec<(&Filters, FxHashMap<Shown, bool>)> = Vec::new();
        // Named among themselves, since `--region` looks one up before it is known which others were sampled.
        let mut instrumented = BTreeSet::new();
        for process in &job.processes {
            let functions = process.recorded.names.by_id.values().filter(|name| name.kind == fact::Name::FUNCTION);
            instrumented.extend(functions.filter_map(|name| Some(location(code, process, name)?.function)));
        }
        catalog.function_names = code.names_among(&instrumented);
        for process in &job.processes {
            let filters = &job.filters[process.recorded.launch].filters;
            let known = kept_by_filters.iter().position(|(known, _)| *known == filters).unwrap_or_else(|| {
                kept_by_filters.push((filters, FxHashMap::default()));
                kept_by_filters.len() - 1
            });
            catalog.add(process, code, filters, &mut kept_by_filters[known].1);
            if job.is_selected(process) {
                catalog.note_counts(process);
            }
        }
        // What the launcher kept from being recorded has no name here.
        for function in job.excluded.iter().filter_map(|&at| code.locations(at).first()) {
            let shown = as_filtered(code, function.function);
            kept_by_filters.iter().for_each(|(filters, _)| catalog.note_matches(shown, &filters.exclude));
        }
        catalog
    }

    fn add<'a>(
        &mut self,
        process: &'a Process,
        code: &'a Code,
        filters: &Filters,
        kept_by_filters: &mut FxHashMap<Shown<'a>, bool>,
    ) {
        let location = |name: &Name| location(code, process, name);
        let by_id = &process.recorded.names.by_id;
        let names = || by_id.range(1..((by_id.len() + LOST_NAMES) * IDS_A_NAME).try_into().unwrap_or(u32::MAX));
        let functions = names().filter(|(_, name)| name.kind == fact::Name::FUNCTION);
        let has_program = functions.filter_map(|(_, name)| location(name)).any(|it| code.is_fortran_program(it));
        let mut ids = vec![(RegionId::NONE, false)];
        for (&id, name) in names() {
            let (kind, shown, is_call) = match (name.kind, location(name)) {
                (fact::Name::FUNCTION, Some(location)) => {
                    let function = code.function(location.function);
                    let is_in_fortran = has_program || function.file.as_deref().is_some_and(is_fortran_file);
                    // gfortran's own `main`, which only calls the program.
                    if code.plain_name(location.function) == "main"
                        && is_in_fortran
                        && !code.is_fortran_program(location)
                    {
                        ids.resize(id as usize, (RegionId::UNKNOWN, true));
                        ids.push((RegionId::NONE, false));
                        continue;
                    }
                    let is_part = code.is_in_part_of_function(process.recorded.modules.instruction(name.frame));
                    (RegionKind::Function, as_filtered(code, location.function), !is_part)
                }
                (fact::Name::FORT_FUNCTION, _) => (RegionKind::Fort, Shown::fortran(&name.text), true),
                (fact::Name::FORT_LINE, _) => (RegionKind::Fort, Shown::fortran(&name.text), false),
                (fact::Name::FUNCTION, None) => continue,
                (kind, _) => match fact::Name::region_kind(kind) {
                    Some(kind) => (RegionKind::Named(kind), Shown::fortran(&name.text), true),
                    None => continue,
                },
            };
            let is_kept = matches!(kind, RegionKind::Named(_))
                || *kept_by_filters.entry(shown).or_insert_with(|| {
                    self.note_matches(shown, &filters.include);
                    self.note_matches(shown, &filters.exclude);
                    shown.is_kept(filters)
                });
            ids.resize(id as usize, (RegionId::UNKNOWN, true));
            let function = location(name).filter(|_| kind == RegionKind::Function);
            let distinct = function.and_then(|it| self.function_names.get(&it.function));
            let name = distinct.map_or(shown.name, |name| name.strip_suffix("@plt").unwrap_or(name)).to_owned();
            ids.push((if is_kept { self.intern(kind, name) } else { RegionId::NONE }, is_call));
        }
        self.ids.push(ids);
    }

    fn intern(&mut self, kind: RegionKind, name: String) -> RegionId {
        let entry = self.regions.entry((kind, name));
        let id = RegionId(entry.index() as u32);
        entry.or_default();
        id
    }

    fn note_matches(&mut self, shown: Shown, globs: &[String]) {
        for glob in globs {
            if !self.matched.contains(glob) && shown.matches(glob) {
                self.matched.insert(glob.clone());
            }
        }
    }

    fn note_counts(&mut self, process: &Process) {
        for (count, name) in process.recorded.names.counted() {
            if is_throttling(count.thread) && name.is_region() {
                let region = self.meaning(process, count.id).region;
                let counted = &mut self.regions[region.index()];
                counted.is_throttled = true;
                counted.is_unplaced |= !process.is_whole();
            }
        }
        for summed in process.recorded.names.summed_calls() {
            let region = self.meaning(process, summed.id).region;
            let counted = &mut self.regions[region.index()];
            // Sums have no place in time.
            counted.is_throttled |= !process.is_whole();
            counted.is_unplaced |= !process.is_whole();
        }
    }

    pub fn meaning(&self, process: &Process, id: u32) -> Meaning {
        let Some(&(region, is_call)) = self.ids[process.index.0].get(id as usize) else { return UNKNOWN };
        let Region { kind, counted, .. } = self.region(region);
        let only_if = |condition| if condition { region } else { RegionId::NONE };
        Meaning {
            region,
            timed: only_if(!counted.is_throttled),
            called: only_if(is_call),
            is_user: matches!(kind, RegionKind::Named(_)),
        }
    }

    pub fn meanings(&self, process: &Process) -> Meanings {
        Meanings((0..self.ids[process.index.0].len() as u32).map(|id| self.meaning(process, id)).collect())
    }

    pub fn region(&self, id: RegionId) -> Region<'_> {
        let ((kind, name), &counted) = self.regions.get_index(id.index()).expect("ids come from this catalog");
        Region { kind: *kind, name, counted }
    }

    /// By id, the reserved ones included.
    pub fn regions(&self) -> impl ExactSizeIterator<Item = Region<'_>> + Clone {
        self.regions.iter().map(|((kind, name), &counted)| Region { kind: *kind, name, counted })
    }

    /// The regions that the program defined and the filters kept.
    pub fn named(&self) -> impl Iterator<Item = Region<'_>> + Clone {
        self.regions().skip(RegionId::UNKNOWN.index() + 1)
    }

    /// The instrumented functions, each with its region's name.
    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, &str)> {
        self.function_names.iter().map(|(&id, name)| (id, name.as_str()))
    }

    pub fn has_match(&self, glob: &str) -> bool {
        self.matched.contains(glob)
    }
}
