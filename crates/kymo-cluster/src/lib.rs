//! The same analysis as an MPI job. The MPI library is the site's own, and is loaded only under a launcher.

#[allow(unsafe_code)]
mod ffi;
mod world;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use kymo_analysis::{Network, Options, Whole};
use kymo_format::rank::{Launcher, Placement};
use kymo_format::read::OpenError;

use ffi::Mpi;
use world::World;

/// Names the library, in place of the usual ones.
const LIBRARY_VARIABLE: &str = "KYMO_MPI";
const OPEN_MPI: [&str; 1] = ["libmpi.so.40"];
const MPICH: [&str; 3] = ["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"];
const ANY_MPI: &str = "libmpi.so";
const STANDARD_ABI: &str = "libmpi_abi.so.1";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Open(#[from] OpenError),
    /// An error that one of the ranks met, as its message.
    #[error("{0}")]
    Shared(String),
    #[error("cannot load an MPI library ({0}); load your MPI's module, or set {LIBRARY_VARIABLE} to its path")]
    NoLibrary(String),
    #[error(
        "{0} is not the MPI library of the launcher, whose ranks it does not see; set {LIBRARY_VARIABLE} to the path of that one"
    )]
    OtherLauncher(String),
}

/// Opens an experiment and runs every pass over its records. Under a launcher the ranks share that work, and only
/// rank 0 gets the result.
pub fn analyse(path: &Path, options: Options) -> Result<Option<Whole>, Error> {
    let placement = Placement::from_environment(|name| std::env::var_os(name).map(OsString::into_vec));
    let Some(placement) = placement.filter(|placement| placement.ranks != Some(1)) else {
        return Ok(Some(Whole::alone(path, options)?));
    };
    let (name, mpi) = load(placement.launcher)?;
    let world = World::join(mpi);
    if world.rank() != placement.rank as usize || placement.ranks.is_some_and(|ranks| ranks as usize != world.size()) {
        return if placement.rank == 0 { Err(Error::OtherLauncher(name)) } else { Ok(None) };
    }
    Whole::shared(path, options, Arc::new(world)).transpose().map_err(Error::Shared)
}

/// The first library that loads of those that this launcher is usually run with, and its name.
fn load(launcher: Launcher) -> Result<(String, Mpi), Error> {
    let usual = match launcher {
        Launcher::OpenMpi => [&OPEN_MPI[..], &[ANY_MPI, STANDARD_ABI]].concat(),
        Launcher::Pmi | Launcher::Pals => [&MPICH[..], &[ANY_MPI, STANDARD_ABI]].concat(),
        // Any MPI can run under these. The one whose module is loaded has the plain name.
        Launcher::Pmix | Launcher::Slurm | Launcher::Flux | Launcher::Torchrun => {
            [&[ANY_MPI], &OPEN_MPI[..], &MPICH, &[STANDARD_ABI]].concat()
        }
    };
    let named = std::env::var_os(LIBRARY_VARIABLE).filter(|name| !name.is_empty());
    let mut first_cause = None;
    for name in named.map_or_else(|| usual.into_iter().map(OsString::from).collect(), |name| vec![name]) {
        match Mpi::load(&name) {
            Ok(mpi) => return Ok((name.display().to_string(), mpi)),
            Err(cause) => _ = first_cause.get_or_insert(cause),
        }
    }
    Err(Error::NoLibrary(first_cause.unwrap_or_default()))
}
