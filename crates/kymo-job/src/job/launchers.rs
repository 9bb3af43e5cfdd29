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
/// Scripts and modules.
const PYTHON_NAMES: [&str; 3] = ["torchrun", "torch.distributed.run", "torch.distributed.launch"];

/// The launcher that a command runs, with any suffix that a distribution gave it: `mpirun.openmpi`.
pub fn name(arguments: &[String]) -> Option<&str> {
    fn base_name(word: &String) -> Option<&str> {
        Path::new(word).file_name()?.to_str()
    }
    let name = base_name(arguments.first()?)?;
    if name.starts_with("python") {
        let script = arguments.iter().skip(1).find(|word| !word.starts_with('-')).and_then(base_name)?;
        return PYTHON_NAMES.contains(&script).then_some("torchrun");
    }
    (NAMES.contains(&name.split('.').next()?) || name.starts_with("mpiexec")).then_some(name)
}
