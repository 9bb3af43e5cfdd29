//! Holds a command up at a known moment.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use super::Scratch;

/// Runs a command with a standard error that takes nothing.
pub const FULL_PIPE: &str =
    "mkfifo pipe; exec 2<>pipe; dd if=/dev/zero of=pipe oflag=nonblock 2>/dev/null; exec \"$@\"";

impl Scratch {
    /// A script that becomes `command`, of which the thread that opens `file` by that name waits for [`Self::release`].
    pub fn stalled(&self, name: &str, file: &Path, command: &str) -> String {
        let tracer = "strace -D -f --quiet=all -o /dev/null -e trace=openat -e inject=openat:delay_enter=600s";
        format!("echo $$ >{name}.pid; exec {tracer} -P \"{}\" {command}", file.display())
    }

    pub fn release(&self, name: &str) {
        let pid = fs::read_to_string(self.join(format!("{name}.pid"))).unwrap();
        let status = fs::read_to_string(format!("/proc/{}/status", pid.trim())).unwrap();
        let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:")?.trim().parse().ok());
        kill_process(Pid::from_raw(tracer.unwrap()).unwrap(), Signal::KILL).unwrap();
    }
}
