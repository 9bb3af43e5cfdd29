//! The process at the other end of a connection.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use kymo_format::layout::RECORD_VARIABLE;
use kymo_format::stat_line::StatLine;

/// With its birth, since pids are reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Process {
    pub pid: u32,
    birth: u64,
}

impl Process {
    pub fn find(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        Some(Self { pid, birth: StatLine::new(&stat).birth()? })
    }

    pub fn is_alive(self) -> bool {
        Self::find(self.pid) == Some(self)
    }

    pub fn launch(self) -> Option<PathBuf> {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).ok()?;
        let mut entries = environment.rsplit(|&byte| byte == 0);
        let value = entries.find_map(|entry| entry.strip_prefix(RECORD_VARIABLE.as_bytes())?.strip_prefix(b"="))?;
        Some(OsStr::from_bytes(value.splitn(2, |&byte| byte == b':').nth(1)?).into())
    }
}
