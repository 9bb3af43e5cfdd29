//! Synthetic experiments, whose right answers are exact.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use kymo_analysis::symbols;
use kymo_format::fact::Module;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage};

use super::{EXPERIMENT, Run, Scratch, program_source};

pub const APP: u16 = 1;
const MPI: u16 = 2;
const RUNTIME: u16 = 3;

/// A real program and a real library, for samples to point into.
pub struct Fixture {
    pub scratch: Scratch,
    pub experiment: SyntheticExperiment,
    pub binaries: [String; 2],
}

impl Fixture {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        let app = scratch.compile_as("app", "gcc", "named_functions.c", &["-g"]);
        let mpi = scratch.compile_as("libmpi.so.40", "gcc", "named_functions.c", &["-shared", "-fPIC"]);
        let experiment = SyntheticExperiment::create(&scratch.join(EXPERIMENT)).unwrap();
        Self { scratch, experiment, binaries: [app, mpi] }
    }

    pub fn rank(&self, rank: u32, ranks: u32) -> SyntheticImage {
        let mut image = SyntheticImage::rank(rank, ranks);
        image.fact(self.module(APP)).fact(self.module(MPI));
        image.fact(Module { id: RUNTIME.into(), is_runtime: true, ..Module::default() });
        image
    }

    pub fn module(&self, id: u16) -> Module<'_> {
        let path = &self.binaries[usize::from(id) - 1];
        let file = fs::metadata(path).unwrap();
        let modified_ns = (file.mtime() * 1_000_000_000 + file.mtime_nsec()) as u64;
        Module { id: id.into(), size: file.len(), modified_ns, path: path.as_bytes(), ..Module::default() }
    }

    pub fn stack(&self, names: &str) -> Vec<Frame> {
        let frame = |name: &str| {
            let (module, name) = name.strip_prefix("mpi:").map_or((APP, name), |name| (MPI, name));
            let functions = symbols::functions(Path::new(&self.binaries[usize::from(module) - 1]), &[]).unwrap();
            let is_it = |found: &str| found.trim_end_matches('_') == name.trim_end_matches('_');
            Frame::new(module, functions.iter().find(|(_, found)| is_it(found)).expect(name).0)
        };
        names.split(' ').map(|name| if name == "runtime" { Frame::new(RUNTIME, 1) } else { frame(name) }).collect()
    }

    #[track_caller]
    pub fn report(&self, options: &str) -> String {
        let stdout = self.scratch.kymo().arg("report").args(options.split_whitespace()).succeed().stdout;
        stdout.replace(&program_source(""), "")
    }

    #[track_caller]
    pub fn assert_csv(&self, options: &str, lines: &[&str]) {
        assert_eq!(self.report(&format!("{options} --format csv")).lines().collect::<Vec<_>>(), lines);
    }
}
