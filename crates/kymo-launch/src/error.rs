//! Why a program was not started. Each message names the cause, then the remedy.

use std::io;
use std::path::PathBuf;

/// The exit code for kymo's own failures. It and the two after it are those of `env`.
pub const OWN_FAILURE: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}: no such program; check its spelling and PATH")]
    NotFound(PathBuf),
    #[error("{0}: no such program in PATH; for the one in this directory, write ./{0}")]
    NotInPath(PathBuf),
    #[error("{program} needs the interpreter {interpreter}, which does not exist; install it or correct its name")]
    NoInterpreter { program: PathBuf, interpreter: PathBuf },
    #[error("{0} is a directory; name a program")]
    Directory(PathBuf),
    #[error("{0} is not executable; check its permissions (chmod +x), and that its file system allows programs")]
    NotExecutable(PathBuf),
    #[error("cannot start {0}: {1}; check that it runs without kymo")]
    CannotStart(PathBuf, io::Error),

    #[error("{0} is statically linked, so kymo cannot load into it; link it without -static")]
    Static(PathBuf),
    #[error("{0} is {1}, so the system keeps kymo out of it; record a copy without that bit")]
    Privileged(PathBuf, &'static str),
    #[error("{0} is built for another {1} than this kymo; rebuild it for 64-bit {arch} with glibc", arch = std::env::consts::ARCH)]
    OtherPlatform(PathBuf, &'static str),
    #[error("there is no place for kymo's library ({0}); set KYMO_CACHE to a directory of your own")]
    NoCache(String),

    #[error("{0} already holds an experiment; choose another with -o, or replace it with --force")]
    Taken(PathBuf),
    #[error(
        "{0} exists and is not a kymo experiment, so it is never replaced; choose a new or empty directory with -o"
    )]
    NotAnExperiment(PathBuf),
    #[error("{0} has the newer format version {1}, so it is never replaced; choose another directory with -o")]
    Newer(PathBuf, u32),
    #[error("another `kymo run --force` left {0} behind; remove that file, or choose another directory with -o")]
    ReplacementStalled(PathBuf),
    #[error("cannot write {0}: {1}; choose a writable directory with -o")]
    Unwritable(PathBuf, io::Error),
}

impl Error {
    /// Whether the program would not have started without kymo either.
    pub(crate) fn is_the_programs(&self) -> bool {
        self.exit_code() != OWN_FAILURE
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::NotFound(_) | Self::NotInPath(_) | Self::NoInterpreter { .. } => NOT_FOUND,
            Self::CannotStart(_, cause) if cause.kind() == io::ErrorKind::NotFound => NOT_FOUND,
            Self::Directory(_) | Self::NotExecutable(_) | Self::CannotStart(..) => NOT_EXECUTABLE,
            _ => OWN_FAILURE,
        }
    }
}
