//! The job's binaries, each held once however many processes map it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use kymo_format::fact::Module;
use kymo_format::layout::BinaryKey;
use kymo_format::sample::Frame;
use kymo_format::{file, limits};
use rustc_hash::FxHashMap;

use crate::symbols::Binary;

/// Which binary gets which id varies between readings, so no output may depend on their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BinaryId(u32);

/// A function that the program generated and named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GeneratedId(u32);

#[derive(Default)]
pub struct Binaries {
    files: IndexMap<(String, PathBuf), Binary>,
    /// Names and source files.
    generated: IndexSet<(String, String)>,
}

impl Binaries {
    pub fn add(&mut self, module: &Module) -> BinaryId {
        let entry = self.files.entry((BinaryKey::from(module).to_string(), OsStr::from_bytes(module.path).into()));
        let id = BinaryId(entry.index() as u32);
        entry.or_insert_with_key(|(key, path)| Binary {
            path: path.clone(),
            key: key.clone(),
            build_id: module.build_id.to_vec(),
            size: module.size,
            modified_ns: module.modified_ns,
        });
        id
    }

    pub fn get(&self, id: BinaryId) -> &Binary {
        &self.files[id.0 as usize]
    }

    pub fn add_generated(&mut self, name: String, file: String) -> GeneratedId {
        GeneratedId(self.generated.insert_full((name, file)).0 as u32)
    }

    /// Its name and source file.
    pub fn generated(&self, id: GeneratedId) -> (&str, Option<&str>) {
        let (name, file) = &self.generated[id.0 as usize];
        (name, Some(file.as_str()).filter(|file| !file.is_empty()))
    }

    /// The functions that the launcher listed in `directory` as not to be recorded.
    pub fn excluded(&self, directory: &Path) -> Vec<Instruction> {
        let mut excluded = Vec::new();
        for (id, binary) in (0..).map(BinaryId).zip(self.files.values()) {
            let list = file::read(&directory.join(&binary.key), &limits::LIST_BYTES).unwrap_or_default();
            excluded.extend(list.as_chunks().0.iter().map(|&word| Instruction::At(id, u64::from_le_bytes(word))));
        }
        excluded
    }
}

/// A [`Frame`] that means the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
#[derive(Default)]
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
