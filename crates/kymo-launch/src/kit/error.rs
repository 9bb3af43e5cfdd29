//! Why the API's files could not be had.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum KitError {
    #[error(transparent)]
    NoCache(#[from] crate::Error),
    #[error("cannot run the Fortran compiler {0}: {1}; set FC to one that works")]
    CompilerMissing(String, io::Error),
    #[error("{0} did not build the Fortran module ({1}); set FC to a Fortran 2003 compiler")]
    CompilerFailed(String, String),
    #[error("{0} is another package's, so it is never replaced; choose another directory with --prefix")]
    Foreign(PathBuf),
    #[error("cannot write {0}: {1}; choose a writable directory")]
    Unwritable(PathBuf, io::Error),
}
