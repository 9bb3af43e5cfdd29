//! A directory to build and run programs in.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Compilation, Finished, Profile, Run};

pub const KYMO: &str = env!("CARGO_BIN_EXE_kymo");
/// Where [`Scratch::kymo_run`] records, relative to the scratch directory.
pub const EXPERIMENT: &str = "exp";
pub(super) const DIRECTORY_PREFIX: &str = "kymo-test-";
const PROGRAM_CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/programs");

/// Variables by which the tests' own surroundings, such as a batch job, would reach kymo or the programs.
const INHERITED_PREFIXES: [&str; 11] =
    ["ACC_", "CUDA_", "KYMO_", "OMPI_", "PMIX_", "PMI_", "SLURM_", "HYDRA_", "MPI_", "OMP_", "LD_PRELOAD"];

pub fn program_source(name: &str) -> String {
    format!("{}/tests/programs/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub struct Scratch {
    directory: tempfile::TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        Self { directory: tempfile::Builder::new().prefix(DIRECTORY_PREFIX).tempdir().unwrap() }
    }

    /// Leaves the directory for a person to look at.
    pub fn keep(self) -> PathBuf {
        self.directory.keep()
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    /// Builds `tests/programs/SOURCE`, and gives the absolute path of a program named as the source's stem.
    pub fn compile(&self, compiler: &str, source: &str, flags: &[&str]) -> String {
        self.compile_as(Path::new(source).file_stem().unwrap().to_str().unwrap(), compiler, source, flags)
    }

    /// The flags follow the source, so they may name libraries.
    pub fn compile_as(&self, output: &str, compiler: &str, source: &str, flags: &[&str]) -> String {
        let output = self.join(output).into_os_string().into_string().unwrap();
        Compilation { compiler, source: &program_source(source), flags }.build(self, &output, PROGRAM_CACHE.as_ref());
        output
    }

    /// Any command, to run in this directory with a clean environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if INHERITED_PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.path()).env("LC_ALL", "C");
        command.env("KYMO_CACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/kymo-cache"));
        command
    }

    /// A command from a program and its arguments.
    pub fn command_line(&self, words: &[&str]) -> Command {
        let mut command = self.command(words[0]);
        command.args(&words[1..]);
        command
    }

    pub fn kymo(&self) -> Command {
        self.command(KYMO)
    }

    /// `kymo run -o exp OPTIONS -- PROGRAM`.
    pub fn kymo_run(&self, options: &[&str], program: &[&str]) -> Command {
        self.kymo_run_under(&[], options, program)
    }

    /// The same, started by `wrapper`: a command such as `prlimit --nofile=64`.
    pub fn kymo_run_under(&self, wrapper: &[&str], options: &[&str], program: &[&str]) -> Command {
        self.command_line(&[wrapper, &[KYMO, "run", "-o", EXPERIMENT], options, &["--"], program].concat())
    }

    /// The experiment that [`Self::kymo_run`] records.
    pub fn profile(&self) -> Profile<'_> {
        self.profile_at(EXPERIMENT)
    }

    pub fn profile_at(&self, experiment: impl AsRef<Path>) -> Profile<'_> {
        Profile { scratch: self, path: self.join(experiment) }
    }

    /// Records a program that must succeed, with no summary.
    #[track_caller]
    pub fn record(&self, options: &[&str], program: &[&str]) -> Profile<'_> {
        self.kymo_run(&[&["-q"], options].concat(), program).succeed();
        self.profile()
    }

    /// Runs a program alone and under kymo: both must print the same and end alike. Gives the recorded run.
    #[track_caller]
    pub fn assert_ends_as_unprofiled(&self, options: &[&str], program: &[&str]) -> Finished {
        let alone = self.command_line(program).finish();
        let recorded = self.kymo_run(options, program).finish();
        recorded.assert_ends_as(&alone);
        recorded
    }

    /// The same for a program that must succeed, with no summary and so with the same standard error too.
    #[track_caller]
    pub fn assert_unharmed(&self, options: &[&str], program: &[&str]) -> Profile<'_> {
        let alone = self.command_line(program).succeed();
        let recorded = self.kymo_run(&[&["-q"], options].concat(), program).finish();
        recorded.assert_ends_as(&alone);
        assert_eq!(recorded.stderr, alone.stderr, "standard error differs from the unprofiled run's");
        self.profile()
    }
}
