//! What can be asked of a job, and why it may not be.

use std::io;
use std::path::PathBuf;

use kymo_format::capture::Capture;
use kymo_format::read::OpenError;

#[derive(Clone, Debug)]
pub enum Action {
    /// Changes nothing, and has each process tell its settings.
    Status,
    /// Has each process write its open chunks, and what its sources know of this moment, to its stream.
    Snapshot,
    Pause,
    Resume,
    Stop,
    Mark(Vec<u8>),
    Set(Box<Changes>),
}

/// What is `None` stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub rate: Option<kymo_format::settings::Rate>,
    pub period_us: Option<u32>,
    /// Its selection replaces the old one, and its backends are switched on.
    pub counters: Option<Capture>,
    /// Its backends replace the old ones.
    pub backends: Option<Capture>,
    /// Of the mark that tells of the change.
    pub label: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("the job in {} has ended, so there is nothing to steer; see `kymo report`", .0.display())]
    Ended(PathBuf),
    #[error("{} is damaged, so the job ignores it and keeps its settings; any action but `status` replaces it", .0.display())]
    Damaged(PathBuf),
    #[error("cannot write {}: {}; steering a job needs write access to its experiment", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
}
