//! Records a worker of `MPI_Comm_spawn`.
//!
//! MPI's launcher starts workers, and not the process that asks for them, so they inherit nothing of kymo's. The
//! runtime therefore puts kymo in front of their command. The user did not, so nothing here may keep a worker from
//! running as it would have.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use kymo_format::layout;
use kymo_format::read::Launch;
use kymo_format::settings::Flag;

use crate::Error;
use crate::cache::Cache;
use crate::directory::Claim;
use crate::exclusions::FindExcluded;
use crate::ffi::process;
use crate::ffi::signal::Inherited;
use crate::job::Job;
use crate::program::Program;
use crate::record::{self, Message, Request};

pub struct SpawnedWorker {
    /// The launch directory of the process that spawned it.
    spawner: PathBuf,
    world: String,
    command: Vec<OsString>,
}

impl SpawnedWorker {
    /// `None` unless this process was started for one.
    pub fn from_arguments() -> Option<Self> {
        let mut words = std::env::args_os().skip(1);
        words.next().filter(|verb| verb.as_bytes() == layout::SPAWN_VERB.to_bytes())?;
        let (spawner, world) = (words.next()?.into(), words.next()?.into_string().ok()?);
        Some(Self { spawner, world, command: words.collect() }).filter(|worker| !worker.command.is_empty())
    }

    /// As [`record`](crate::record), with the spawner's options. Returns only if the worker cannot run at all.
    pub fn record(self, find_excluded: FindExcluded, tell: impl Fn(Message)) -> Error {
        let inherited = Inherited::block_all();
        let job = Job { later_world: Some(self.world.clone()), ..Job::current() };
        let file = self.file();
        // Where the launcher itself runs under kymo, the worker is recorded already.
        if std::env::var_os(layout::RECORD_VARIABLE).is_none() {
            let cause = self.supervise(&file, &job, inherited, find_excluded, &tell);
            if job.rank == 0 && !cause.is_the_programs() {
                tell(Message::Warning(format!("spawned workers run unrecorded: {cause}")));
            }
        }
        Error::CannotStart(file.clone().into(), process::exec(&file, &self.command, &inherited))
    }

    /// Hydra searches `PATH` for a plain name. Open MPI then tries the working directory.
    fn file(&self) -> OsString {
        let name = self.command.first().cloned().unwrap_or_default();
        let is_hydra = std::env::var_os("MPI_LOCALRANKID").is_some();
        match !is_hydra && matches!(Program::find(&name), Err(Error::NotInPath(_))) {
            true => Path::new(".").join(name).into(),
            false => name,
        }
    }

    fn supervise(
        &self,
        file: &OsStr,
        job: &Job,
        inherited: Inherited,
        find_excluded: FindExcluded,
        tell: impl Fn(Message),
    ) -> Error {
        let prepare = || {
            let (program, cache) = (Program::find(file)?, Cache::unpack()?);
            let unwritable = |cause| Error::Unwritable(self.spawner.clone(), cause);
            let request = self.request(find_excluded).map_err(unwritable)?;
            Ok((request, program, cache, Claim::beside(&self.spawner, job).map_err(unwritable)?))
        };
        match prepare() {
            Ok((request, program, cache, claim)) => {
                record::supervise(&request, &program, &cache, job, claim, inherited, tell)
            }
            Err(error) => error,
        }
    }

    fn request(&self, find_excluded: FindExcluded) -> io::Result<Request> {
        let spawner = Launch::open(&self.spawner)?;
        let settings = spawner.settings.ok_or(io::ErrorKind::InvalidData)?;
        Ok(Request {
            command: self.command.clone(),
            output: None,
            force: false,
            summary: settings.has(Flag::SUMMARY),
            armnn: None,
            settings,
            filters: spawner.filters,
            find_excluded,
        })
    }
}
