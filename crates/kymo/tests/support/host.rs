//! Namespaces that stand in for another machine.

use std::process::Command;

use super::{Job, KYMO, Run, Scratch, is_root};

pub struct Namespaces {
    kinds: &'static [&'static str],
    keeper: Job,
}

impl Namespaces {
    /// `kinds` are `unshare`'s flags, and `setup` is a shell command to run inside.
    pub fn new(scratch: &Scratch, kinds: &'static [&'static str], setup: &str) -> Self {
        let user: &[&str] = if is_root() { &[] } else { &["--user", "--map-root-user"] };
        let script = format!("{setup} && echo up && exec sleep 600");
        let keeper = scratch.command("unshare").args(user).args(kinds).args(["sh", "-c", &script]).start();
        keeper.wait_for_output("up");
        Self { kinds, keeper }
    }

    /// A host with a name and a `/dev/shm` of its own, which sees the same files otherwise.
    pub fn host(scratch: &Scratch, name: &str) -> Self {
        let setup = format!("hostname {name} && mount -t tmpfs shm /dev/shm");
        Self::new(scratch, &["--uts", "--ipc", "--mount"], &setup)
    }

    /// `line` is split at spaces, and `kymo` in it is the one under test.
    pub fn command(&self, scratch: &Scratch, line: &str) -> Command {
        let user: &[&str] = if is_root() { &[] } else { &["--user", "--preserve-credentials"] };
        let mut command = scratch.command("nsenter");
        command.arg(format!("--target={}", self.pid())).arg("--wd").args(user).args(self.kinds);
        command.args(line.split(' ').map(|word| if word == "kymo" { KYMO } else { word }));
        command
    }

    /// Of a process inside.
    pub fn pid(&self) -> i32 {
        self.keeper.pid().as_raw_pid()
    }
}
