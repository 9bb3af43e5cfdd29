//! The experiments that releases really recorded, one for each version of the format.

use std::fmt::Display;
use std::path::PathBuf;

use kymo_format::read::Experiment;

use super::{EXPERIMENT, Run, Scratch, repository};

/// It holds `experiment`, and what is `expected` of that.
pub fn fixture_directory(version: impl Display) -> PathBuf {
    repository().join(format!("crates/kymo-format/fixtures/version-{version}"))
}

impl Scratch {
    /// A copy becomes this directory's experiment, since reading one may add to it.
    pub fn copy_fixture(&self, version: impl Display) -> Experiment {
        self.command("cp").arg("-R").arg(fixture_directory(version).join("experiment")).arg(EXPERIMENT).succeed();
        Experiment::open(&self.join(EXPERIMENT)).unwrap()
    }
}
