//! What every case needs: its programs built, and commands run alone, under kymo or under MPI.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use kymo_format::layout;
use kymo_format::read::Experiment;
use serde_json::Value;
use tempfile::TempDir;

use crate::run::{Run, Running};

/// Where kymo records, in a run's directory.
pub const EXPERIMENT: &str = "experiment";
/// Each library's launcher, with a core for each rank, and kept to shared memory and loopback.
pub const OPEN_MPI: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to core:overload-allowed \
                            --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo";
pub const MPICH: &str = "mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo -genv UCX_TLS self,sm -bind-to core";

pub struct Bench {
    kymo: String,
    is_quick: bool,
    directory: TempDir,
}

impl Bench {
    pub fn new(kymo: &Path, is_quick: bool) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("kymo-bench-").tempdir()?;
        let bench = Self { kymo: text(kymo)?, is_quick, directory };
        // The first run unpacks the runtime, which no later one does.
        bench.run(&bench.under_kymo(&[], &["true"]))?;
        Ok(bench)
    }

    /// For another build of kymo.
    pub fn of_another(&self, kymo: &Path) -> Result<Self> {
        Self::new(kymo, self.is_quick)
    }

    pub fn kymo(&self) -> &str {
        &self.kymo
    }

    pub fn size<T>(&self, full: T, quick: T) -> T {
        if self.is_quick { quick } else { full }
    }

    pub fn rounds(&self, full: usize) -> usize {
        self.size(full, 2)
    }

    /// For a file that lasts as long as the case.
    pub fn scratch_path(&self, name: &str) -> Result<String> {
        text(&self.directory.path().join(name))
    }

    /// Builds `programs/NAME.c`, and gives the result's path.
    pub fn compile(&self, compiler: &str, name: &str, flags: &[&str]) -> Result<String> {
        let source = format!("{}/programs/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let (_, output) = tempfile::Builder::new().prefix(name).tempfile_in(&self.directory)?.keep()?;
        let output = text(&output)?;
        self.run(&[&[compiler, "-O2", "-g", &source, "-o", &output], flags].concat())?;
        Ok(output)
    }

    /// The flags that build a C program against kymo's API.
    pub fn api_flags(&self) -> Result<String> {
        Ok(self.run(&[&self.kymo, "config", "--cflags", "--libs"])?.stdout)
    }

    pub fn under_kymo<'a>(&'a self, options: &[&'a str], program: &[&'a str]) -> Vec<&'a str> {
        [&[&self.kymo, "run", "-q", "-o", EXPERIMENT], options, &["--"], program].concat()
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).env("KYMO_CACHE", self.directory.path().join("cache"));
        // Cargo's library path would lengthen every program's start.
        command.env_remove("LD_LIBRARY_PATH").env("LC_ALL", "C");
        command.env("OMP_NUM_THREADS", "1").env("OPENBLAS_NUM_THREADS", "1");
        command
    }

    pub fn run(&self, words: &[&str]) -> Result<Run> {
        Running::start(self.command(words))?.finish()
    }

    /// On two ranks of Open MPI.
    pub fn mpirun(&self, program: &[&str]) -> Result<Run> {
        self.run(&OPEN_MPI.split_whitespace().chain(["-np", "2"]).chain(program.iter().copied()).collect::<Vec<_>>())
    }

    /// One table of what `recorded` recorded, as JSON.
    pub fn report(&self, recorded: &Run, table: &str) -> Result<Run> {
        self.analyse(recorded, "report", &["--table", table, "--format", "json"])
    }

    /// `kymo VERB` on what `recorded` recorded, with no stored answer to go by.
    pub fn analyse(&self, recorded: &Run, verb: &str, options: &[&str]) -> Result<Run> {
        forget_answers(&recorded.path(EXPERIMENT))?;
        self.run(&[&[self.kymo.as_str(), verb, &text(&recorded.path(EXPERIMENT))?], options].concat())
    }
}

pub fn forget_answers(experiment: &Path) -> Result<()> {
    let stored = Experiment::list(experiment)?.0.run_directory.join(layout::SUMMARIES);
    if stored.exists() {
        fs::remove_dir_all(stored)?;
    }
    Ok(())
}

/// Of a table that kymo printed as JSON.
pub fn rows(table: &Run) -> Result<Vec<Value>> {
    Ok(serde_json::from_str(&table.stdout)?)
}

/// The rows of a [`Bench::report`] that have `text` in `column`.
pub fn rows_with(report: &Run, column: &str, text: &str) -> Result<Vec<Value>> {
    Ok(rows(report)?.into_iter().filter(|row| row[column] == text).collect())
}

pub fn text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).with_context(|| format!("{} is not UTF-8", path.display()))
}
