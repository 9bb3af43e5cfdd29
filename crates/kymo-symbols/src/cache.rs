//! What was already resolved, kept so that an experiment opens quickly, and without its binaries.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kymo_format::{file, limits};
use serde::{Deserialize, Serialize};

use super::symbolizer::Detail;
use super::{Binary, SourceFrame};
use crate::replace_file::replace_file;

/// Raise this when the layout changes, and go on reading the older ones: once a binary is gone, its names are only
/// here.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Cache {
    #[serde(skip)]
    path: PathBuf,
    version: u32,
    build_id: Vec<u8>,
    /// What the frames were resolved from.
    pub detail: Detail,
    pub frames: BTreeMap<u64, Vec<SourceFrame>>,
}

impl Cache {
    /// Empty where the file is missing, damaged, of a later version or about another build.
    pub fn load(binary: &Binary, directory: &Path) -> Self {
        let path = directory.join(format!("{}.json", binary.key));
        let stored =
            file::read(&path, &limits::LIST_BYTES).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let (version, detail, frames) = stored
            .filter(|stored| stored.version <= VERSION && stored.build_id == binary.build_id)
            .filter(|stored| stored.frames.values().all(|frames| !frames.is_empty()))
            .map_or((VERSION, Detail::Nothing, BTreeMap::new()), |it| (it.version, it.detail, it.frames));
        Self { path, version, build_id: binary.build_id.clone(), detail, frames }
    }

    /// Whether an earlier release wrote it, which told fewer functions apart.
    pub fn is_outdated(&self) -> bool {
        self.version < VERSION
    }

    /// Best effort: a read-only experiment must still open.
    pub fn store(&mut self) {
        self.version = VERSION;
        let _ = serde_json::to_vec(self).map(|bytes| replace_file(&self.path, &bytes));
    }
}
