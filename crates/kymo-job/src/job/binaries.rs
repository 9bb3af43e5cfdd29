//! The job's binaries, each held once however many processes map it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use kymo_format::fact::{Fact, Module, Name};
use kymo_format::layout::BinaryKey;
use kymo_format::stack::{Frame, FrameKind};
use kymo_format::{file, limits};
use kymo_symbols::Binary;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::identity::text;
use crate::hash::hash;

/// A hash of the build and its path, so that all who read a part of the job agree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BinaryId(u64);

/// A hash of a [`NamedCode`], on which all readers agree too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NamedId(u64);

/// What a frame shows where no binary holds its code: a generated function, a script's, or something that is no code.
#[derive(Hash, Serialize, Deserialize)]
pub struct NamedCode {
    pub name: String,
    pub file: Option<String>,
    /// What stands in the place of a binary's name.
    pub module: Option<String>,
}

impl NamedCode {
    pub fn new(name: String, file: &[u8], module: Option<&str>) -> Self {
        Self { name, file: (!file.is_empty()).then(|| text(file)), module: module.map(str::to_owned) }
    }
}

/// The function name of generated code that the program did not name, and the module name of the rest.
pub const GENERATED: &str = "[generated code]";
const PYTHON: &str = "[python]";

#[derive(Default, Serialize, Deserialize)]
pub struct Binaries {
    files: BTreeMap<BinaryId, Binary>,
    named: BTreeMap<NamedId, NamedCode>,
}

impl Binaries {
    pub fn add(&mut self, module: &Module) -> BinaryId {
        let key = BinaryKey::from(module).to_string();
        let id = BinaryId(hash((&key, module.path)));
        self.files.entry(id).or_insert_with(|| Binary {
            path: OsStr::from_bytes(module.path).into(),
            key,
            build_id: module.build_id.to_vec(),
            size: module.size,
            modified_ns: module.modified_ns,
        });
        id
    }

    pub fn merged(mut self, other: Self) -> Self {
        self.files.extend(other.files);
        self.named.extend(other.named);
        self
    }

    pub fn get(&self, id: BinaryId) -> &Binary {
        &self.files[&id]
    }

    pub fn add_named(&mut self, code: NamedCode) -> NamedId {
        let id = NamedId(hash(&code));
        self.named.insert(id, code);
        id
    }

    pub fn named(&self, id: NamedId) -> &NamedCode {
        &self.named[&id]
    }

    /// The functions that the launcher listed in `directory` as not to be recorded.
    pub fn excluded(&self, directory: &Path) -> Vec<Instruction> {
        let mut excluded = Vec::new();
        for (&id, binary) in &self.files {
            let list = file::read(&directory.join(&binary.key), &limits::LIST_BYTES).unwrap_or_default();
            excluded.extend(list.as_chunks().0.iter().map(|&word| Instruction::At(id, u64::from_le_bytes(word))));
        }
        excluded
    }
}

/// A [`Frame`] that means the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Instruction {
    At(BinaryId, u64),
    /// In kymo's preloaded library.
    Runtime,
    Generated,
    /// With the line, if it has one.
    Named(NamedId, Option<u32>),
    Elided,
    Unknown,
}

/// What the ids in one image's frames stand for.
#[derive(Default, Serialize, Deserialize)]
pub struct Modules {
    /// By module id. The runtime's has no binary.
    binaries: FxHashMap<u32, Option<BinaryId>>,
    /// By name id.
    named: FxHashMap<u32, NamedId>,
}

impl Modules {
    /// Takes a fact if it defines such an id.
    pub fn define(&mut self, fact: &Fact, binaries: &Mutex<Binaries>) {
        let binaries = || binaries.lock().unwrap_or_else(PoisonError::into_inner);
        match fact {
            Fact::Module(module) => {
                _ = self.binaries.insert(module.id, (!module.is_runtime).then(|| binaries().add(module)))
            }
            Fact::Name(name) if matches!(name.kind, Name::FRAME | Name::PYTHON_CODE) => {
                let code =
                    NamedCode::new(text(name.text), name.file, (name.kind == Name::PYTHON_CODE).then_some(PYTHON));
                self.named.insert(name.id, binaries().add_named(code));
            }
            _ => {}
        }
    }

    pub fn binaries(&self) -> impl Iterator<Item = BinaryId> {
        self.binaries.values().flatten().copied()
    }

    pub fn instruction(&self, frame: Frame) -> Instruction {
        let named = |id, line| self.named.get(&id).map_or(Instruction::Unknown, |&code| Instruction::Named(code, line));
        match frame.kind() {
            FrameKind::Native { module: Frame::NO_MODULE, .. } => Instruction::Generated,
            FrameKind::Native { module, address } => match self.binaries.get(&module.into()) {
                Some(&Some(binary)) => Instruction::At(binary, address),
                Some(None) => Instruction::Runtime,
                None => Instruction::Unknown,
            },
            FrameKind::Named { .. } if frame == Frame::ELIDED => Instruction::Elided,
            FrameKind::Named { name } => named(name, None),
            FrameKind::Interpreted { code, line } => named(code, Some(line).filter(|&line| line > 0)),
        }
    }
}
