//! The process at the other end of a connection.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use kymo_format::layout::RECORD_VARIABLE;

const BIRTH_FIELD_AFTER_NAME: usize = 19;

/// With its birth, since pids are reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Process {
    pub pid: u32,
    birth: u64,
}

impl Process {
    pub fn find(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        Some(Self { pid, birth: after_name.split_whitespace().nth(BIRTH_FIELD_AFTER_NAME)?.parse().ok()? })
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
