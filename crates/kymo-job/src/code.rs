//! From instructions to the functions and source lines that they belong to.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use indexmap::IndexSet;
use kymo_symbols::{self as symbols, Basis, Search, SourceFrame};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::cluster::Cluster;
use crate::job::{Binaries, BinaryId, GENERATED, Instruction, NamedCode};
use crate::site::SourceSite;

/// Ids are the same in every process of a cluster, but their order means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FunctionId(u32);

impl FunctionId {
    pub fn number(self) -> u32 {
        self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId(u32);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    /// The binary's base name.
    pub module: Option<String>,
    /// Where it is defined.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub function: FunctionId,
    pub file: Option<FileId>,
    pub line: Option<u32>,
}

#[derive(Default)]
pub struct Code {
    functions: IndexSet<Function, FxBuildHasher>,
    files: IndexSet<String, FxBuildHasher>,
    locations: FxHashMap<Instruction, Vec<Location>>,
    fortran_programs: BTreeSet<FunctionId>,
    outlined: FxHashSet<Instruction>,
    /// Base names of the binaries that were found, and have no line table.
    pub without_lines: BTreeSet<String>,
    /// One sentence for each binary whose names are missing.
    pub problems: BTreeSet<String>,
    pub bases: Vec<(BinaryId, Basis)>,
}

fn intern<T: Hash + Eq>(set: &mut IndexSet<T, FxBuildHasher>, value: T) -> u32 {
    set.insert_full(value).0 as u32
}

impl Code {
    /// Reads each binary once, for all of its addresses. Only the `instructions` of the cluster's first process count.
    pub fn resolve(
        binaries: &Binaries,
        instructions: impl Iterator<Item = Instruction>,
        search: &Search,
        cluster: &Cluster,
    ) -> Self {
        let (mut wanted, mut named) = (BTreeMap::<BinaryId, BTreeSet<u64>>::new(), BTreeSet::new());
        for instruction in cluster.broadcast(|| FxHashSet::from_iter(instructions)) {
            match instruction {
                Instruction::At(binary, address) => _ = wanted.entry(binary).or_default().insert(address),
                Instruction::Named(function, line) => _ = named.insert((function, line)),
                _ => {}
            }
        }
        let mut code = Self::default();
        for (id, line) in named {
            let NamedCode { name, file, module } = binaries.named(id);
            let (function, file) = (name.clone(), file.clone());
            let frame = SourceFrame { function, function_file: file.clone(), file, line, ..<_>::default() };
            let location = match module {
                Some(module) => code.add(frame, module),
                None => code.sourceless(name, None),
            };
            code.locations.insert(Instruction::Named(id, line), vec![location]);
        }
        let wanted = Vec::from_iter(wanted.into_iter().map(|(id, addresses)| (id, Vec::from_iter(addresses))));
        let resolve = |(id, addresses): &(_, Vec<_>)| (*id, symbols::resolve(binaries.get(*id), addresses, search));
        for (id, resolved) in cluster.map("Naming functions", &wanted, resolve) {
            code.bases.push((id, resolved.basis));
            let module = binaries.get(id).path.file_name().unwrap_or_default().to_string_lossy();
            if !resolved.has_lines && resolved.problem.is_none() {
                code.without_lines.insert(module.to_string());
            }
            code.problems.extend(resolved.problem);
            for (address, frames) in resolved.frames {
                if frames.first().is_some_and(|frame| frame.is_outlined) {
                    code.outlined.insert(Instruction::At(id, address));
                }
                let locations = frames.into_iter().map(|frame| code.add(frame, &module)).collect();
                code.locations.insert(Instruction::At(id, address), locations);
            }
        }
        for (instruction, name) in [
            (Instruction::Generated, GENERATED),
            (Instruction::Elided, "[elided]"),
            (Instruction::Unknown, "[unknown]"),
        ] {
            let location = code.sourceless(name, None);
            code.locations.insert(instruction, vec![location]);
        }
        code
    }

    fn add(&mut self, frame: SourceFrame, module: &str) -> Location {
        let function = Function { name: frame.function, module: Some(module.to_owned()), file: frame.function_file };
        let function = FunctionId(intern(&mut self.functions, function));
        if frame.is_fortran_program {
            self.fortran_programs.insert(function);
        }
        Location { function, file: frame.file.map(|file| FileId(intern(&mut self.files, file))), line: frame.line }
    }

    /// A location that stands for something other than a line of source.
    pub fn sourceless(&mut self, name: &str, module: Option<String>) -> Location {
        let function = Function { name: name.to_owned(), module, file: None };
        Location { function: FunctionId(intern(&mut self.functions, function)), file: None, line: None }
    }

    /// The real function first, then those inlined into it. Empty for kymo's own code.
    pub fn locations(&self, instruction: Instruction) -> &[Location] {
        self.locations.get(&instruction).map_or(&[], Vec::as_slice)
    }

    /// Of every instruction that has one.
    pub fn innermost_locations(&self) -> impl Iterator<Item = (Instruction, Location)> {
        self.locations.iter().filter_map(|(&instruction, locations)| Some((instruction, *locations.last()?)))
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    pub fn functions(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        (0..).map(FunctionId).zip(&self.functions)
    }

    pub fn name(&self, location: Location) -> &str {
        &self.function(location.function).name
    }

    pub fn file(&self, location: Location) -> Option<&str> {
        location.file.map(|file| self.files[file.0 as usize].as_str())
    }

    pub fn is_fortran_program(&self, location: Location) -> bool {
        self.fortran_programs.contains(&location.function)
    }

    /// Whether it is in the body of an OpenMP or OpenACC construct, which goes by its source function's name.
    pub fn is_outlined(&self, instruction: Instruction) -> bool {
        self.outlined.contains(&instruction)
    }

    pub fn source_site(&self, location: Location) -> SourceSite {
        let (function, file) = (self.name(location).to_owned(), self.file(location).map(str::to_owned));
        SourceSite { text: self.site(location), function, file, line: location.line }
    }

    /// `function (file:line)`, or the function alone without debug information.
    pub fn site(&self, location: Location) -> String {
        match (self.file(location).and_then(|path| path.rsplit('/').next()), location.line) {
            (Some(file), Some(line)) => format!("{} ({file}:{line})", self.name(location)),
            _ => self.name(location).to_owned(),
        }
    }
}
