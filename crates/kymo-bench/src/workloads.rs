//! Debian's stock LAMMPS and Quantum ESPRESSO, on the tests' inputs. The melt runs for longer.

use crate::bench::Bench;

const SILICON_CARBIDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kymo/tests/programs/silicon_carbide.in");
const LONG_MELT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/long_melt.lammps");

/// Each one's name and command.
pub fn all(bench: &Bench) -> [(&'static str, Vec<&'static str>); 2] {
    [
        ("LAMMPS", vec!["lmp", "-in", LONG_MELT, "-var", "steps", bench.size("3000", "50"), "-log", "none"]),
        ("Quantum ESPRESSO", vec!["pw.x", "-in", SILICON_CARBIDE]),
    ]
}
