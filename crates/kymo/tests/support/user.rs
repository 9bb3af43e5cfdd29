//! Running without root's privileges, whoever runs the tests.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{KYMO, Scratch};

const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

impl Scratch {
    /// kymo as an ordinary user, who may write to this directory and perhaps cannot reach the build's.
    pub fn kymo_unprivileged(&self) -> Command {
        if !is_root() {
            return self.kymo();
        }
        fs::set_permissions(self.path(), Permissions::from_mode(0o777)).unwrap();
        if !self.join("kymo").exists() {
            // In a child: a file that this process had open for writing could be busy when it is run.
            super::Run::succeed(&mut self.command_line(&["cp", KYMO, "kymo"]));
        }
        let mut command = self.command_line(&AS_NOBODY);
        command.arg("./kymo").env("KYMO_CACHE", self.join("cache"));
        command
    }
}
