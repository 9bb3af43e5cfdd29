//! Which job this `kymo run` belongs to.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStringExt;

use kymo_format::layout;
use kymo_format::rank::{Launcher, Placement};

use crate::process_stat;

#[derive(Clone)]
pub struct Job {
    /// The same for all ranks. Where a launcher repeats it or gives none, the claim of a rank tells jobs apart.
    pub key: String,
    pub uniqueness: Uniqueness,
    pub launcher: Option<Launcher>,
    pub rank: u32,
    pub ranks: Option<u32>,
    /// Names the processes that were spawned or restarted together, since their ranks repeat the job's first ones.
    pub later_world: Option<String>,
}

/// Which other jobs are sure to have another key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Uniqueness {
    #[default]
    None,
    /// Those that run at the same time from the same directory.
    InDirectory,
    /// All of the user's, on any cluster.
    Everywhere,
}

#[derive(Default, Hash)]
struct Identity {
    values: Vec<Option<Vec<u8>>>,
    uniqueness: Uniqueness,
}

impl Job {
    pub fn current() -> Self {
        let Some(Placement { launcher, rank, ranks }) = Placement::from_environment(variable) else {
            return Self::alone(format!("{:016x}", random_id()));
        };
        let identity = identity(launcher).unwrap_or_default();
        // A hash, because Open MPI's part is the job's key to its network.
        let key = format!("{:016x}", hash(&(launcher as u8, ranks, &identity)));
        let restarts = std::env::var("TORCHELASTIC_RESTART_COUNT").ok().and_then(|count| count.parse::<u32>().ok());
        let restarts = restarts.filter(|&count| count > 0 && launcher == Launcher::Torchrun);
        let later_world = restarts.map(|count| format!("restart-{count}"));
        Self { key, uniqueness: identity.uniqueness, launcher: Some(launcher), rank, ranks, later_world }
    }

    /// Under no known launcher.
    pub fn alone(key: String) -> Self {
        Self { key, uniqueness: Uniqueness::None, launcher: None, rank: 0, ranks: Some(1), later_world: None }
    }

    /// Of this rank's directory in a run.
    pub fn launch_name(&self) -> String {
        let world = self.later_world.as_ref().map(|name| format!("{}{name}", layout::WORLD_SEPARATOR));
        format!("{}{}{}", layout::LAUNCH_PREFIX, self.rank, world.unwrap_or_default())
    }
}

/// Seeded by the system, so that processes which start at the same moment differ.
pub fn random_id() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}

/// The same in every process.
pub fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Slurm's variables come last: under an MPI launcher they differ between the first host and the others.
fn identity(launcher: Launcher) -> Option<Identity> {
    let unique = |names| variables(names, Uniqueness::Everywhere);
    let own = match launcher {
        Launcher::OpenMpi => unique(&["OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE"]),
        Launcher::Pmi => unique(&["I_MPI_HYDRA_UUID"])
            .or_else(hydra_proxy)
            .or_else(|| scheduled(&["PMI_JOBID", "FLUX_JOB_ID", "PALS_APID", "ALPS_APP_ID"])),
        Launcher::Pmix => scheduled(&["PMIX_NAMESPACE"]),
        Launcher::Pals => scheduled(&["PALS_APID"]),
        Launcher::Flux => scheduled(&["FLUX_JOB_ID"]),
        Launcher::Torchrun => torchrun(),
        Launcher::Slurm => None,
    };
    own.or_else(|| scheduled(&["SLURM_JOB_ID", "SLURM_JOBID", "SLURM_STEP_ID", "SLURM_STEPID"]))
}

/// A scheduler's numbers repeat on another cluster, and a requeued Slurm job numbers its steps from 0 again. But `srun`
/// says where it listens, and the ids of PALS and Flux come from chance and from the time.
fn scheduled(names: &[&str]) -> Option<Identity> {
    let mut identity = variables(names, Uniqueness::InDirectory)?;
    identity.values.push(variable("SLURM_RESTART_COUNT"));
    let is_set = |name| variable(name).is_some();
    if ["SLURM_SRUN_COMM_PORT", "PALS_SPOOL_DIR", "FLUX_URI"].into_iter().any(is_set) {
        identity.values.extend(["SLURM_CLUSTER_NAME", "SLURM_SRUN_COMM_PORT"].map(variable));
        identity.uniqueness = Uniqueness::Everywhere;
    }
    Some(identity)
}

/// Without torchrun's rendezvous the run's id is `none`, so the master's address identifies the job. With one, that
/// address changes at a restart, so the id is used.
fn torchrun() -> Option<Identity> {
    let names = ["TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "MASTER_ADDR", "MASTER_PORT"];
    let has_id = variable(names[0]).is_some_and(|id| id != b"none");
    variables(if has_id { &names[..2] } else { &names }, Uniqueness::InDirectory)
}

/// Hydra puts nothing unique in the environment, but tells each host's proxy where `mpiexec` listens.
fn hydra_proxy() -> Option<Identity> {
    process_stat::self_and_ancestors().skip(1).find_map(|(pid, proxy)| {
        let command = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let words = || command.split(|byte| *byte == 0);
        let option = |name: &str| words().skip_while(|word| *word != name.as_bytes()).nth(1).map(<[u8]>::to_vec);
        if !String::from_utf8_lossy(words().next()?).contains("pmi_proxy") {
            return None;
        }
        // A site may fix the port for its firewall, and then it repeats from job to job. The proxy's pid and start time
        // do not, but can be used only where all ranks are on one host.
        let has_all_ranks = variable("PMI_SIZE").is_some_and(|size| Some(size) == variable("MPI_LOCALNRANKS"));
        let process = has_all_ranks.then(|| format!("{pid} {}", proxy.birth).into_bytes());
        let values = vec![Some(option("--control-port")?), option("--pgid"), process];
        Some(Identity { values, uniqueness: Uniqueness::Everywhere })
    })
}

/// The values, if any is set.
fn variables(names: &[&str], uniqueness: Uniqueness) -> Option<Identity> {
    let values: Vec<_> = names.iter().copied().map(variable).collect();
    values.iter().any(Option::is_some).then_some(Identity { values, uniqueness })
}

fn variable(name: &str) -> Option<Vec<u8>> {
    std::env::var_os(name).map(OsString::into_vec)
}
