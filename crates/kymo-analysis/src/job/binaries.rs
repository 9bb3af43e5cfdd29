//! The job's binaries, each held once however many processes map it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use indexmap::IndexMap;
use kymo_format::fact::Module;
use kymo_format::layout::BinaryKey;
use kymo_format::sample::Frame;
use rustc_hash::FxHashMap;

use crate::symbols::Binary;

/// Which binary gets which id varies between readings, so no output may depend on their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BinaryId(u32);

#[derive(Default)]
pub struct Binaries(IndexMap<(String, PathBuf), Binary>);

impl Binaries {
    pub fn add(&mut self, module: &Module) -> BinaryId {
        let entry = self.0.entry((BinaryKey::from(module).to_string(), OsStr::from_bytes(module.path).into()));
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
        &self.0[id.0 as usize]
    }
}

/// A [`Frame`] that means the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    At(BinaryId, u64),
    /// In kymo's preloaded library.
    Runtime,
    Generated,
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
