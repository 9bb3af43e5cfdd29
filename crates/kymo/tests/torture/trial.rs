//! One run: its directory, its random choices and kymo's options.

use std::fs;
use std::process::Command;

use super::audit::{EXPECTED_COUNTS_BYTES, Totals};
use super::builder::{ProgramBuilder, ProgramSpec};
use crate::support::{KYMO, Namespaces, Run, Scratch, wait_until};

const EVERY_SOURCE: &str = "--rate 10000 --heap --io --period 10ms --backends process,user,mpi";

#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    None,
    Budget,
    MaxSize,
}

/// A case's runs take these in turn.
pub const LIMITS: [Limit; 3] = [Limit::None, Limit::Budget, Limit::MaxSize];

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

pub struct Trial<'a> {
    pub builder: &'a ProgramBuilder,
    pub scratch: Scratch,
    pub random: fastrand::Rng,
    pub is_quick: bool,
    /// What was chosen and what came of it, for the run's line of output.
    pub notes: Vec<String>,
    pub totals: Totals,
    limit: Limit,
    host: Option<Namespaces>,
}

impl<'a> Trial<'a> {
    /// `seed` is the same for all of a case's runs.
    pub fn new(builder: &'a ProgramBuilder, seed: u64, number: u32, is_quick: bool) -> Self {
        let limit = LIMITS[((seed >> 8) as usize + number as usize) % LIMITS.len()];
        let random = fastrand::Rng::with_seed(kymo_format::scatter(seed ^ u64::from(number)));
        let (scratch, totals) = (Scratch::new(), Totals::default());
        Self { builder, scratch, random, is_quick, notes: Vec::new(), totals, limit, host: None }
    }

    /// A directory for the same program to run in without kymo.
    pub fn unprofiled(&self) -> Self {
        Self::new(self.builder, 0, 0, self.is_quick)
    }

    /// Puts the program here as `./app`, so that a kept directory is whole.
    pub fn install(&self, program: ProgramSpec) {
        self.copy(&self.builder.program(program), "app");
        self.reset();
    }

    /// In a child: a file that this process had open for writing could be busy when it is run.
    pub fn copy(&self, from: &str, to: &str) {
        self.scratch.command_line(&["cp", from, to]).succeed();
    }

    /// Makes the files that the program's counting and its rounds need, as they are before a run.
    pub fn reset(&self) {
        for (name, bytes) in [("expected-counts", EXPECTED_COUNTS_BYTES), ("sink", 0), ("mpi-is-unclaimed", 0)] {
            fs::write(self.scratch.join(name), vec![0; bytes]).unwrap();
        }
    }

    /// From now on commands have a network of their own, where kymo can be Arm NN's server, and may mount things.
    pub fn isolate(&mut self) {
        self.host = Some(Namespaces::new(&self.scratch, &["--net", "--mount"], "ip link set lo up"));
    }

    /// `kymo run` and its options, up to the output directory.
    pub fn kymo_run(&mut self) -> Vec<String> {
        let limit = match self.limit {
            Limit::None => "--budget off".to_owned(),
            Limit::Budget => "--budget 0.1".to_owned(),
            Limit::MaxSize => format!("--max-size {}KiB", 1 << self.random.u32(..10)),
        };
        let sampler = ["auto", "auto", "timer"][self.random.usize(..3)];
        let chosen = format!("{limit} --sampler {sampler}{}", if self.host.is_some() { " --armnn" } else { "" });
        let options = words(&format!("run {EVERY_SOURCE} {chosen}"));
        self.notes.push(chosen);
        [vec![KYMO.to_owned()], options].concat()
    }

    pub fn is_limited(&self) -> bool {
        self.limit != Limit::None
    }

    pub fn command(&self, words: &[String]) -> Command {
        let mut command = match &self.host {
            Some(host) => host.command(&self.scratch, "prlimit"),
            None => self.scratch.command("prlimit"),
        };
        // Waiting threads sleep, and UCX leaves crashes and the network alone.
        command.envs([("OMP_WAIT_POLICY", "passive"), ("UCX_ERROR_SIGNALS", ""), ("UCX_TLS", "self,sm")]);
        command.arg("--core=0").args(words).env("TMPDIR", self.scratch.path());
        command
    }

    /// Orphans go on recording and counting, so an audit waits for them.
    #[track_caller]
    pub fn wait_for_every_process(&self) {
        let (here, namespace_holder) =
            (self.scratch.path().canonicalize().unwrap(), self.host.as_ref().map(Namespaces::pid));
        let is_here = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str().and_then(|name| name.parse().ok());
            pid.is_some()
                && pid != namespace_holder
                && fs::read_link(entry.path().join("cwd")).is_ok_and(|it| it == here)
        };
        wait_until("every process has ended", || !fs::read_dir("/proc").unwrap().flatten().any(is_here));
    }
}
