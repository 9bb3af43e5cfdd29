//! Recognises the programs that start ranks.

use std::path::Path;

const NAMES: [&str; 10] = [
    "mpirun",
    "mpiexec",
    "orterun",
    "orted",
    "prterun",
    "prted",
    "prte",
    "hydra_pmi_proxy",
    "hydra_bstrap_proxy",
    "srun",
];

/// The launcher that a command runs, with any suffix that a distribution gave it: `mpirun.openmpi`.
pub fn name(arguments: &[String]) -> Option<&str> {
    let name = Path::new(arguments.first()?).file_name()?.to_str()?;
    (NAMES.contains(&name.split('.').next()?) || name.starts_with("mpiexec")).then_some(name)
}
