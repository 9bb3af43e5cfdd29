//! Debian's stock LAMMPS and Quantum ESPRESSO, on the tests' inputs. The melt runs for longer.

use crate::bench::Bench;

const SILICON_CARBIDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kymo/tests/programs/silicon_carbide.in");
const LONG_MELT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/long_melt.lammps");
const MEDIUM_SILICON_CARBIDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/medium_silicon_carbide.in");
const LONG_SILICON_CARBIDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/long_silicon_carbide.in");

pub fn lammps(steps: &str) -> Vec<&str> {
    vec!["lmp", "-in", LONG_MELT, "-var", "steps", steps, "-log", "none"]
}

/// With a finer grid and more k-points.
pub fn long_espresso() -> Vec<&'static str> {
    vec!["pw.x", "-in", LONG_SILICON_CARBIDE]
}

/// With the long one's grid and fewer k-points, to run about as long as the melt.
pub fn medium_espresso() -> Vec<&'static str> {
    vec!["pw.x", "-in", MEDIUM_SILICON_CARBIDE]
}

/// Each one's name and command.
pub fn all(bench: &Bench) -> [(&'static str, Vec<&'static str>); 2] {
    [("LAMMPS", lammps(bench.size("3000", "50"))), ("Quantum ESPRESSO", vec!["pw.x", "-in", SILICON_CARBIDE])]
}
