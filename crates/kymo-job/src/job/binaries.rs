//! The job's binaries, each held once however many processes map it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use kymo_format::fact::Module;
use kymo_format::layout::BinaryKey;
use kymo_format::sample::Frame;
use kymo_format::{file, limits};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::hash::hash;
use kymo_symbols::Binary;

/// A hash of the build and its path, so that all who read a part of the job agree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BinaryId(u64);

/// The same for a function that the program generated and named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GeneratedId(u64);

#[derive(Default, Serialize, Deserialize)]
pub struct Binaries {
    files: BTreeMap<BinaryId, Binary>,
    /// Names and source files.
    generated: BTreeMap<GeneratedId, (String, String)>,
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
        self.generated.extend(other.generated);
        self
    }

    pub fn get(&self, id: BinaryId) -> &Binary {
        &self.files[&id]
    }

    pub fn add_generated(&mut self, name: String, file: String) -> GeneratedId {
        let id = GeneratedId(hash((&name, &file)));
        self.generated.insert(id, (name, file));
        id
    }

    /// Its name and source file.
    pub fn generated(&self, id: GeneratedId) -> (&str, Option<&str>) {
        let (name, file) = &self.generated[&id];
        (name, Some(file.as_str()).filter(|file| !file.is_empty()))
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
    /// In generated code that the program named, with the line.
    Named(GeneratedId, Option<u32>),
    Elided,
    Unknown,
}

/// One image's module ids. The runtime's has no binary.
#[derive(Default, Serialize, Deserialize)]
pub struct Modules(pub FxHashMap<u32, Option<BinaryId>>);

impl Modules {
    pub fn instruction(&self, frame: Frame) -> Instruction {
        match self.0.get(&frame.module().into()) {
            _ if frame == Frame::ELIDED => Instruction::Elided,
            _ if frame.module() == Frame::NO_MODULE => Instruction::Generated,
            Some(&Some(binary)) => Instruction::At(binary, frame.address()),
            Some(None) => Instruction::Runtime,
            None => Instruction::Unknown,
        }
    }
}
