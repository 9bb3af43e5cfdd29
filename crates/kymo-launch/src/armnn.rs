//! `--armnn`: one launch's use of its host's Arm NN server.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kymo_armnn::{Extent, Outcome, Registration};
use kymo_format::fact::{self, Notice};
use kymo_format::layout;
use kymo_format::settings::Settings;
use rustix::io::Errno;

use crate::ffi::process;
use crate::files;

/// How long the launcher itself waits for the last records. It handles no signal meanwhile.
const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Service {
    registration: Registration,
    launch: PathBuf,
}

impl Service {
    /// The error is a warning: the run goes on without a server.
    pub fn begin(launch: &Path, settings: &Settings, extent: Extent) -> Result<Self, String> {
        let begin = |launch: PathBuf| {
            Registration::begin(&launch, settings, extent, process::start_server)
                .map(|registration| Self { registration, launch })
        };
        std::path::absolute(launch).and_then(begin).map_err(|error: io::Error| {
            let (errno, cause) = match error.kind() {
                ErrorKind::AddrInUse => (
                    Errno::ADDRINUSE.raw_os_error(),
                    "another process, such as gatord or another user's kymo, holds its socket; end that one first"
                        .into(),
                ),
                _ => (error.raw_os_error().unwrap_or(0), format!("its server did not start: {error}")),
            };
            note(launch, Notice { kind: Notice::ARMNN_NO_SERVER, errno: errno as u32 });
            format!("running on without Arm NN's profile: {cause}")
        })
    }

    /// Returns the service if the timeout passed first, so that a worker can wait for the rest.
    pub fn end_soon(self) -> Option<Self> {
        self.end_within(Some(TIMEOUT)).is_none().then_some(self)
    }

    pub fn end(&self) {
        self.end_within(None);
    }

    fn end_within(&self, timeout: Option<Duration>) -> Option<()> {
        match self.registration.end(timeout)? {
            Outcome::Recorded => {}
            Outcome::NoPeer => note(&self.launch, Notice { kind: Notice::ARMNN_NO_PEER, errno: 0 }),
            Outcome::Incomplete => note(&self.launch, Notice { kind: Notice::ARMNN_INCOMPLETE, errno: 0 }),
        }
        Some(())
    }
}

/// A launch has at most one. If it cannot be written, nor can the launch's end, and that is reported.
fn note(launch: &Path, notice: Notice) {
    let _ = files::overwrite(&launch.join(layout::NOTICES), &fact::to_chunk(&[notice.into()]));
}
