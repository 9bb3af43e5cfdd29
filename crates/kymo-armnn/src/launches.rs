//! The server's side of a registration: one launch that wants its processes' connections recorded.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, OnceLock, Weak};
use std::time::Instant;

use kymo_format::settings::Settings;

use crate::handshake::{Extent, Outcome, TIMEOUT, WELCOME};
use crate::lock;
use crate::peer_state::PeerState;
use crate::process::Process;

pub struct RegisteredLaunch {
    pub directory: PathBuf,
    pub settings: Settings,
    pub extent: Extent,
    /// When its program ended.
    pub ended_at: OnceLock<Instant>,
    peer_states: Mutex<HashMap<Process, Arc<Mutex<PeerState>>>>,
    /// How many recordings are open, and how the others went.
    progress: Mutex<(usize, Outcome)>,
    progressed: Condvar,
}

#[derive(Default)]
pub struct RegisteredLaunches(Mutex<Vec<Weak<RegisteredLaunch>>>);

impl RegisteredLaunches {
    pub fn find(&self, is_it: impl Fn(&RegisteredLaunch) -> bool) -> Option<Arc<RegisteredLaunch>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).find(|launch| launch.ended_at.get().is_none() && is_it(launch))
    }

    /// Returns when the launch has ended and its records are written.
    pub fn serve(&self, mut stream: UnixStream) -> io::Result<()> {
        stream.set_read_timeout(Some(TIMEOUT))?;
        let is_everything = read_field(&mut stream)? == [Extent::Everything as u8];
        let extent = if is_everything { Extent::Everything } else { Extent::Counters };
        let settings = Settings::from_file(&read_field(&mut stream)?).ok_or(ErrorKind::InvalidData)?;
        let launch = self.register(OsString::from_vec(read_field(&mut stream)?).into(), settings, extent);
        stream.set_read_timeout(None)?;
        stream.write_all(&[WELCOME])?;
        let _ = io::copy(&mut stream, &mut io::sink());
        launch.ended_at.get_or_init(Instant::now);
        let settled = launch.progressed.wait_while(lock(&launch.progress), |(open, _)| *open > 0);
        stream.write_all(&[settled.map_or(Outcome::Incomplete, |progress| progress.1) as u8])
    }

    fn register(&self, directory: PathBuf, settings: Settings, extent: Extent) -> Arc<RegisteredLaunch> {
        let mut all = lock(&self.0);
        all.retain(|launch| launch.strong_count() > 0);
        let launch = Arc::new(RegisteredLaunch {
            directory,
            settings,
            extent,
            ended_at: OnceLock::new(),
            peer_states: Mutex::default(),
            progress: Mutex::new((0, Outcome::NoPeer)),
            progressed: Condvar::new(),
        });
        all.push(Arc::downgrade(&launch));
        launch
    }
}

fn read_field(stream: &mut UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut field = vec![0; u16::from_le_bytes(length).into()];
    stream.read_exact(&mut field).map(|()| field)
}

impl RegisteredLaunch {
    pub fn state_of(&self, process: Process) -> Arc<Mutex<PeerState>> {
        let mut peer_states = lock(&self.peer_states);
        peer_states.retain(|process, _| process.is_alive());
        Arc::clone(peer_states.entry(process).or_default())
    }
}

/// One connection that is being recorded. While it exists, `kymo run` is not told that all is written.
pub struct Recording {
    pub launch: Arc<RegisteredLaunch>,
}

impl Recording {
    pub fn begin(launch: Arc<RegisteredLaunch>) -> Self {
        lock(&launch.progress).0 += 1;
        Self { launch }
    }

    pub fn end(self, is_accounted_for: bool) {
        let outcome = &mut lock(&self.launch.progress).1;
        *outcome = (*outcome).max(if is_accounted_for { Outcome::Recorded } else { Outcome::Incomplete });
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        lock(&self.launch.progress).0 -= 1;
        self.launch.progressed.notify_all();
    }
}
