//! The made-up program that a synthetic job runs, and the names of its code.

use std::fs;

use anyhow::Result;
use kymo_format::layout;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage};
use serde_json::{Map, json};

/// By module, from 1.
const BINARIES: [&str; 2] = ["/opt/ocean/ocean", "/opt/mpi/libmpi.so.40"];

/// An instruction, whose address is its line.
#[derive(Clone, Copy)]
pub struct Line {
    module: u16,
    function: &'static str,
    number: u64,
}

impl Line {
    pub const fn own(function: &'static str, number: u64) -> Self {
        Self { module: 1, function, number }
    }

    pub const fn in_mpi(function: &'static str, number: u64) -> Self {
        Self { module: 2, function, number }
    }

    pub fn frame(self) -> Frame {
        Frame::new(self.module, self.number)
    }
}

pub fn load(image: &mut SyntheticImage) {
    (1..).zip(BINARIES).for_each(|(module, path)| _ = image.module(module, path));
}

/// The binaries do not exist, so the names go where an experiment keeps those that it has resolved.
pub fn name(experiment: &SyntheticExperiment, lines: &[Line]) -> Result<()> {
    let directory = experiment.run_directory().join(layout::SYMBOLS);
    fs::create_dir_all(&directory)?;
    for module in 1..=BINARIES.len() as u16 {
        let named = |line: &Line| {
            let file = (module == 1).then_some("/src/ocean.f90");
            let frame = json!({
                "function": line.function, "file": file, "line": file.and(Some(line.number)), "function_file": file,
                "is_fortran_program": false, "is_outlined": false,
            });
            (line.number.to_string(), json!([frame]))
        };
        let frames: Map<_, _> = lines.iter().filter(|line| line.module == module).map(named).collect();
        let cache = json!({"version": 1, "build_id": module.to_le_bytes(), "detail": "Lines", "frames": frames});
        fs::write(directory.join(format!("{module:02x}00.json")), cache.to_string())?;
    }
    Ok(())
}
