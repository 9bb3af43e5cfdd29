//! The server's side of a tenancy: one launch that wants its processes' connections recorded.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, OnceLock, Weak};
use std::time::Instant;

use kymo_format::settings::Settings;

use crate::ledger::Ledger;
use crate::lock;
use crate::process::Process;
use crate::terms::{Extent, Outcome, PATIENCE, WELCOME};

pub struct Tenant {
    pub launch: PathBuf,
    pub settings: Settings,
    pub extent: Extent,
    /// When its program ended.
    pub left: OnceLock<Instant>,
    ledgers: Mutex<HashMap<Process, Arc<Mutex<Ledger>>>>,
    /// How many recordings are open, and how the others went.
    progress: Mutex<(usize, Outcome)>,
    progressed: Condvar,
}

#[derive(Default)]
pub struct Tenants(Mutex<Vec<Weak<Tenant>>>);

impl Tenants {
    pub fn find(&self, is_it: impl Fn(&Tenant) -> bool) -> Option<Arc<Tenant>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).find(|tenant| tenant.left.get().is_none() && is_it(tenant))
    }

    /// Returns when the tenant has left and its records are written.
    pub fn serve(&self, mut stream: UnixStream) -> io::Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        let is_everything = read_field(&mut stream)? == [Extent::Everything as u8];
        let extent = if is_everything { Extent::Everything } else { Extent::Counters };
        let settings = Settings::from_file(&read_field(&mut stream)?).ok_or(ErrorKind::InvalidData)?;
        let tenant = self.admit(OsString::from_vec(read_field(&mut stream)?).into(), settings, extent);
        stream.set_read_timeout(None)?;
        stream.write_all(&[WELCOME])?;
        let _ = io::copy(&mut stream, &mut io::sink());
        tenant.left.get_or_init(Instant::now);
        let settled = tenant.progressed.wait_while(lock(&tenant.progress), |(open, _)| *open > 0);
        stream.write_all(&[settled.map_or(Outcome::Incomplete, |progress| progress.1) as u8])
    }

    fn admit(&self, launch: PathBuf, settings: Settings, extent: Extent) -> Arc<Tenant> {
        let mut all = lock(&self.0);
        all.retain(|tenant| tenant.strong_count() > 0);
        let tenant = Arc::new(Tenant {
            launch,
            settings,
            extent,
            left: OnceLock::new(),
            ledgers: Mutex::default(),
            progress: Mutex::new((0, Outcome::NoPeer)),
            progressed: Condvar::new(),
        });
        all.push(Arc::downgrade(&tenant));
        tenant
    }
}

fn read_field(stream: &mut UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut field = vec![0; u16::from_le_bytes(length).into()];
    stream.read_exact(&mut field).map(|()| field)
}

impl Tenant {
    pub fn ledger_of(&self, process: Process) -> Arc<Mutex<Ledger>> {
        let mut ledgers = lock(&self.ledgers);
        ledgers.retain(|process, _| process.is_alive());
        Arc::clone(ledgers.entry(process).or_default())
    }
}

/// While one exists, its tenant is not told that all is written.
pub struct Recording {
    pub tenant: Arc<Tenant>,
}

impl Recording {
    pub fn begin(tenant: Arc<Tenant>) -> Self {
        lock(&tenant.progress).0 += 1;
        Self { tenant }
    }

    pub fn end(self, is_accounted_for: bool) {
        let outcome = &mut lock(&self.tenant.progress).1;
        *outcome = (*outcome).max(if is_accounted_for { Outcome::Recorded } else { Outcome::Incomplete });
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        lock(&self.tenant.progress).0 -= 1;
        self.tenant.progressed.notify_all();
    }
}
