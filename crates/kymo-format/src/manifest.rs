//! `manifest.json`: what makes a directory an experiment.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::layout;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// [`crate::VERSION`] of the writer. Every later version keeps this field.
    pub kymo_format: u32,
    /// The same for all ranks of a job, and for no other job.
    #[serde(default)]
    pub job: String,
    /// Names the run directory. A replaced job that is still running so loses its directory, and cannot mix in.
    #[serde(default)]
    pub run: u64,
}

impl Manifest {
    /// An error of kind `NotFound` if there is none, and `InvalidData` or `UnexpectedEof` if it is not a manifest.
    pub fn read(experiment: &Path) -> std::io::Result<Self> {
        let file = std::fs::File::open(experiment.join(layout::MANIFEST))?;
        Ok(serde_json::from_reader(std::io::BufReader::new(std::io::Read::take(file, 1 << 16)))?)
    }

    pub fn to_file(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }

    pub fn run_directory(&self, experiment: &Path) -> PathBuf {
        experiment.join(format!("{}{:016x}", layout::RUN_PREFIX, self.run))
    }
}
