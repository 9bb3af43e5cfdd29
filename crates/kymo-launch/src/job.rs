//! Which job this `kymo run` belongs to.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStringExt;

use kymo_format::rank::{Launcher, Placement};

use crate::process_stat::ProcessStat;

/// Wrapper scripts may stand between a launcher and its rank.
const MAX_ANCESTORS: usize = 32;

type Identity = Vec<Option<Vec<u8>>>;

pub struct Job {
    /// The same for all ranks. Where a launcher repeats it or gives none, the claim of a rank tells jobs apart.
    pub key: String,
    pub launcher: Option<Launcher>,
    pub rank: u32,
    pub ranks: Option<u32>,
}

impl Job {
    pub fn current() -> Self {
        let Some(Placement { launcher, rank, ranks }) = Placement::from_environment(variable) else {
            return Self { key: format!("{:016x}", random_id()), launcher: None, rank: 0, ranks: Some(1) };
        };
        // A hash, because Open MPI's part is the job's key to its network.
        let mut hasher = DefaultHasher::new();
        (launcher as u8, ranks, identity(launcher)).hash(&mut hasher);
        Self { key: format!("{:016x}", hasher.finish()), launcher: Some(launcher), rank, ranks }
    }
}

/// Seeded by the system, so that processes which start at the same moment differ.
pub fn random_id() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}

/// Slurm's variables come last: under an MPI launcher they differ between the first host and the others.
fn identity(launcher: Launcher) -> Option<Identity> {
    let own = match launcher {
        Launcher::OpenMpi => variables(&["OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE"]),
        Launcher::Pmi => variables(&["I_MPI_HYDRA_UUID"])
            .or_else(hydra_proxy)
            .or_else(|| with_restart_count(&["PMI_JOBID", "FLUX_JOB_ID", "PALS_APID", "ALPS_APP_ID"])),
        Launcher::Pmix => with_restart_count(&["PMIX_NAMESPACE"]),
        Launcher::Slurm => None,
    };
    own.or_else(|| with_restart_count(&["SLURM_JOB_ID", "SLURM_JOBID", "SLURM_STEP_ID", "SLURM_STEPID"]))
}

/// A requeued Slurm job keeps its id, and numbers its steps from 0 again.
fn with_restart_count(names: &[&str]) -> Option<Identity> {
    Some([variables(names)?, vec![variable("SLURM_RESTART_COUNT")]].concat())
}

/// Hydra puts nothing unique in the environment, but tells each host's proxy where `mpiexec` listens.
fn hydra_proxy() -> Option<Identity> {
    let parent = |pid: &u32| Some(ProcessStat::read(*pid)?.parent);
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent).take(MAX_ANCESTORS).find_map(|pid| {
        let command = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let words = || command.split(|byte| *byte == 0);
        let option = |name: &str| words().skip_while(|word| *word != name.as_bytes()).nth(1).map(<[u8]>::to_vec);
        String::from_utf8_lossy(words().next()?).contains("pmi_proxy").then_some(())?;
        Some(vec![Some(option("--control-port")?), option("--pgid")])
    })
}

/// The values, if any is set.
fn variables(names: &[&str]) -> Option<Identity> {
    let values: Identity = names.iter().copied().map(variable).collect();
    values.iter().any(Option::is_some).then_some(values)
}

fn variable(name: &str) -> Option<Vec<u8>> {
    std::env::var_os(name).map(OsString::into_vec)
}
