//! One run of a command, in a directory of its own, and what it cost.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::ffi;

/// Only one may exist at a time: it accounts for every child of this process.
pub struct Running {
    command: String,
    child: Child,
    started: Instant,
    directory: TempDir,
}

/// Dropping it deletes what the command wrote.
pub struct Run {
    pub wall_s: f64,
    /// User and system time of every process that the command started.
    pub cpu_s: f64,
    /// Of the largest process.
    pub peak_bytes: f64,
    pub stdout: String,
    directory: TempDir,
}

impl Running {
    pub fn start(mut command: Command) -> Result<Self> {
        ffi::adopt_orphans()?;
        ffi::forget_own_peak()?;
        let directory = tempfile::Builder::new().prefix("kymo-bench-").tempdir()?;
        let output = |name| File::create(directory.path().join(name));
        command.current_dir(&directory).stdin(Stdio::piped()).stdout(output("stdout")?).stderr(output("stderr")?);
        let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
        let words = words.join(" ".as_ref()).to_string_lossy().into_owned();
        let started = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot start `{words}`"))?;
        Ok(Self { command: words, child, started, directory })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> Result<String> {
        self.output("stdout")
    }

    /// Closes the command's input and waits for all of its processes. It must succeed.
    pub fn finish(mut self) -> Result<Run> {
        drop(self.child.stdin.take());
        let (mut cpu_s, mut peak_bytes, mut end) = (0.0, 0.0, None);
        while let Some(process) = ffi::reap() {
            cpu_s += process.cpu_s;
            peak_bytes = process.peak_bytes.max(peak_bytes);
            if process.pid == self.pid() {
                end = Some((process.status, self.started.elapsed().as_secs_f64()));
            }
        }
        let (status, wall_s) = end.context("the command's end was not seen")?;
        ensure!(status.success(), "`{}` ended with {status}\n{}", self.command, self.output("stderr")?);
        Ok(Run { wall_s, cpu_s, peak_bytes, stdout: self.stdout()?, directory: self.directory })
    }

    fn output(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.directory.path().join(name))?).into_owned())
    }
}

impl Run {
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The number after `label` on a line of the output.
    pub fn printed(&self, label: &str) -> Result<f64> {
        let number = self.stdout.lines().find_map(|line| line.strip_prefix(label)?.trim().parse().ok());
        number.with_context(|| format!("no `{label}` in the output:\n{}", self.stdout))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_does_not_inherit_the_peak_of_the_benchmarks_memory() {
        const HELD_BYTES: usize = 200_000_000;
        drop(std::hint::black_box(vec![1_u8; HELD_BYTES]));
        let run = Running::start(Command::new("true")).unwrap().finish().unwrap();
        assert!((1.0..HELD_BYTES as f64 / 2.0).contains(&run.peak_bytes), "{}", run.peak_bytes);
    }
}
