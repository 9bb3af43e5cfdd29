//! `manifest.json`: what makes a directory an experiment.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{VERSION, file, layout, limits};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// [`crate::VERSION`] of the writer. Every later version keeps this field.
    pub kymo_format: u32,
    /// The same for all ranks of a job, and for no other job.
    pub job: String,
    /// Names the run directory.
    /// A job that was replaced while it ran cannot write into its successor's, whose name differs.
    pub run: u64,
}

impl Manifest {
    /// An error of kind `NotFound` if there is none, and `InvalidData` or `UnexpectedEof` if it is not a manifest.
    /// Of a newer one, only the version is sure to be there.
    pub fn read(experiment: &Path) -> std::io::Result<Self> {
        #[derive(Deserialize)]
        struct AnyVersion {
            kymo_format: u32,
        }
        let bytes = file::read(&experiment.join(layout::MANIFEST), &limits::SETTINGS_BYTES)?;
        let AnyVersion { kymo_format } = serde_json::from_slice(&bytes)?;
        let newer = Self { kymo_format, job: String::new(), run: 0 };
        Ok(serde_json::from_slice(&bytes)
            .or_else(|error| if kymo_format > VERSION { Ok(newer) } else { Err(error) })?)
    }

    pub fn to_file(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }

    pub fn run_directory(&self, experiment: &Path) -> PathBuf {
        experiment.join(format!("{}{:016x}", layout::RUN_PREFIX, self.run))
    }
}
