//! From instructions to the functions and source lines that they belong to.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::path::Path;

use indexmap::IndexSet;
use kymo_symbols::{self as symbols, Basis, Import, Linkage, Search, SourceFrame, libraries};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::cluster::Cluster;
use crate::job::{Binaries, BinaryId, GENERATED, Instruction, NamedCode};
use crate::location::{FileId, FunctionId, Location};
use crate::namesakes::{self, Identity, Owner};
use crate::site::{SourceSite, site_text};
use crate::tail_calls::TailCallers;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// With its parameters or its file, where another function would have the same.
    pub name: String,
    /// The binary's base name.
    pub module: Option<String>,
    /// Where it is defined.
    pub file: Option<String>,
}

#[derive(Default)]
pub struct Code {
    functions: IndexSet<Function, FxBuildHasher>,
    /// Of the functions that are in a binary or a script.
    identities: FxHashMap<FunctionId, Identity>,
    files: IndexSet<String, FxBuildHasher>,
    /// For each call of a language's runtime library, the function that it calls.
    callees: FxHashMap<Instruction, FunctionId>,
    pub tail_callers: TailCallers,
    locations: FxHashMap<Instruction, Vec<Location>>,
    fortran_programs: BTreeSet<FunctionId>,
    outlined: FxHashSet<Instruction>,
    shared_by_entries: FxHashSet<Instruction>,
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
        let (mut code, mut sourceless, mut tail_calls) = (Self::default(), Vec::new(), Vec::new());
        // Until all functions are known and have been named, a function's id is an index of these.
        let mut identities = IndexSet::default();
        for (id, line) in named {
            let NamedCode { name, file, module } = binaries.named(id);
            let (instruction, function, file) = (Instruction::Named(id, line), name.clone(), file.clone());
            let frame = SourceFrame { function, function_file: file.clone(), file, line, ..<_>::default() };
            match module {
                Some(module) => code.add(instruction, vec![frame], (module, Owner::User), &mut identities),
                None => sourceless.push((instruction, name.as_str())),
            }
        }
        let wanted = Vec::from_iter(wanted.into_iter().map(|(id, addresses)| (id, Vec::from_iter(addresses))));
        let modules = Vec::from_iter(wanted.iter().map(|&(id, _)| module_name(binaries, id)));
        let by_stem = FxHashMap::from_iter(modules.iter().map(|module| (libraries::stem(module), module.as_str())));
        let resolve = |(id, addresses): &(_, Vec<_>)| (*id, symbols::resolve(binaries.get(*id), addresses, search));
        for (id, resolved) in cluster.map("Naming functions", &wanted, resolve) {
            code.bases.push((id, resolved.basis));
            let (module, owner) = (module_name(binaries, id), Owner::of(&binaries.get(id).path));
            if !resolved.has_lines && resolved.problem.is_none() {
                code.without_lines.insert(module.clone());
            }
            code.problems.extend(resolved.problem);
            for (address, mut frames) in resolved.frames {
                let instruction = Instruction::At(id, address);
                if let Some(import) = frames.last_mut().and_then(|frame| frame.callee.take()) {
                    code.callees.insert(
                        instruction,
                        FunctionId(intern(&mut identities, imported(import, (&module, owner), &by_stem))),
                    );
                }
                tail_calls.extend(frames.last_mut().and_then(|frame| Some((id, address, frame.tail_calls.take()?))));
                code.add(instruction, frames, (&module, owner), &mut identities);
            }
        }
        code.name_functions(&identities);
        code.tail_callers = TailCallers::new(tail_calls, &code.locations);
        sourceless.extend([
            (Instruction::Generated, GENERATED),
            (Instruction::Elided, "[elided]"),
            (Instruction::Unknown, "[unknown]"),
        ]);
        for (instruction, name) in sourceless {
            let location = code.sourceless(name, None);
            code.locations.insert(instruction, vec![location]);
        }
        code
    }

    fn add(
        &mut self,
        instruction: Instruction,
        frames: Vec<SourceFrame>,
        (module, owner): (&str, Owner),
        identities: &mut IndexSet<Identity, FxBuildHasher>,
    ) {
        if frames.first().is_some_and(|frame| frame.is_outlined) {
            self.outlined.insert(instruction);
        }
        if frames.first().is_some_and(|frame| frame.is_shared_by_entries) {
            self.shared_by_entries.insert(instruction);
        }
        let location = |mut frame: SourceFrame| {
            let file = frame.file.take().map(|file| FileId(intern(&mut self.files, file)));
            let (line, ordinal) = (frame.line, frame.ordinal.and_then(|ordinal| ordinal.try_into().ok()));
            let function = FunctionId(intern(identities, Identity::new(frame, module, owner)));
            Location { function, file, line, ordinal }
        };
        let locations = frames.into_iter().map(location).collect();
        self.locations.insert(instruction, locations);
    }

    /// Makes functions of the identities, and puts their ids in the place of the indices.
    fn name_functions(&mut self, identities: &IndexSet<Identity, FxBuildHasher>) {
        let mut ids = Vec::new();
        for (identity, named) in identities.iter().zip(namesakes::name_all(&Vec::from_iter(identities))) {
            let fullest = &identities[named.fullest];
            let function =
                Function { name: named.name, module: Some(fullest.module.clone()), file: fullest.file.clone() };
            let id = FunctionId(intern(&mut self.functions, function));
            self.identities.entry(id).or_insert_with(|| fullest.clone());
            self.fortran_programs.extend(identity.is_fortran_program.then_some(id));
            ids.push(id);
        }
        let in_locations = self.locations.values_mut().flatten().map(|location| &mut location.function);
        for function in in_locations.chain(self.callees.values_mut()) {
            *function = ids[function.0 as usize];
        }
    }

    /// A location that stands for something other than a line of source.
    pub fn sourceless(&mut self, name: &str, module: Option<String>) -> Location {
        let function = Function { name: name.to_owned(), module, file: None };
        Location::of(FunctionId(intern(&mut self.functions, function)))
    }

    /// The function of this plain name in a binary. It is added if no instruction is in it.
    pub fn function_called(&mut self, name: &str, module: &str) -> FunctionId {
        let known =
            self.functions().find(|&(id, it)| it.module.as_deref() == Some(module) && self.plain_name(id) == name);
        known.map(|(id, _)| id).unwrap_or_else(|| self.sourceless(name, Some(module.to_owned())).function)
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

    /// As in the source, which other functions may share.
    pub fn plain_name(&self, id: FunctionId) -> &str {
        self.identities.get(&id).map_or(&self.function(id).name, |identity| &identity.name)
    }

    /// Of a C++ function.
    pub fn parameters(&self, id: FunctionId) -> Option<&str> {
        self.identities.get(&id)?.parameters.as_deref()
    }

    /// The names that these functions would have if there were no others.
    pub fn names_among(&self, ids: &BTreeSet<FunctionId>) -> FxHashMap<FunctionId, String> {
        let mut names = FxHashMap::from_iter(ids.iter().map(|&id| (id, self.function(id).name.clone())));
        let renamed = ids.iter().filter_map(|id| Some((*id, self.identities.get(id)?)));
        let (ids, identities): (Vec<_>, Vec<_>) = renamed.filter(|&(id, it)| it.name != self.function(id).name).unzip();
        names.extend(ids.into_iter().zip(namesakes::name_all(&identities)).map(|(id, named)| (id, named.name)));
        names
    }

    /// Gives frames of one binary that were resolved elsewhere the names that their functions have here.
    pub fn rename<'a>(&self, binary: &Path, frames: impl Iterator<Item = &'a mut SourceFrame>) {
        let (module, owner) = (binary.file_name().unwrap_or_default().to_string_lossy(), Owner::of(binary));
        let mut namesakes: FxHashMap<&str, Vec<(&Identity, &str)>> = FxHashMap::default();
        for (id, function) in self.functions() {
            if let Some(identity) = self.identities.get(&id) {
                namesakes.entry(&identity.name).or_default().push((identity, &function.name));
            }
        }
        for frame in frames {
            let Some(known) = namesakes.get(frame.function.as_str()) else { continue };
            let identity = Identity::new(frame.clone(), &module, owner);
            frame.function = match known.iter().find(|(other, _)| other.is_same_function(&identity)) {
                Some(&(_, name)) => name.to_owned(),
                // It never ran, and must not be taken for one that did.
                None => namesakes::name_beside(&identity, known.iter().map(|&(other, _)| other)),
            };
        }
    }

    /// What the call at this instruction calls, if that is in a language's runtime library.
    pub fn callee(&self, call: Instruction) -> Option<FunctionId> {
        self.callees.get(&call).copied()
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

    /// Whether it is in code that goes by a function's name, though entering it is no call of that function.
    pub fn is_in_part_of_function(&self, instruction: Instruction) -> bool {
        self.is_outlined(instruction) || self.shared_by_entries.contains(&instruction)
    }

    pub fn source_site(&self, location: Location) -> SourceSite {
        let (function, file) = (self.name(location).to_owned(), self.file(location).map(str::to_owned));
        SourceSite { text: self.site(location), function, file, line: location.line }
    }

    /// `function (file:line)`, or the function alone without debug information. `#2` follows the line, or else the
    /// function, for the second of several there.
    pub fn site(&self, location: Location) -> String {
        let (name, ordinal) = (self.name(location), location.ordinal.map(|it| format!(" #{it}")).unwrap_or_default());
        site_text(name, self.file(location), location.line, &ordinal)
    }
}

fn module_name(binaries: &Binaries, id: BinaryId) -> String {
    binaries.get(id).path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn imported(import: Import, caller: (&str, Owner), modules_by_stem: &FxHashMap<&str, &str>) -> Identity {
    let Import { function, parameters, library } = import;
    // The linker knew a library as `libgfortran.so.5`, whose file is `libgfortran.so.5.0.0`.
    let module = library.as_deref().map(|it| modules_by_stem.get(libraries::stem(it)).copied().unwrap_or(it));
    let (module, owner) = module.map_or(caller, |module| (module, Owner::of(Path::new(module))));
    Identity::new(SourceFrame { function, parameters, linkage: Linkage::External, ..<_>::default() }, module, owner)
}
