//! A process's place in its job, as launchers put it in the environment.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    OpenMpi,
    /// MPICH's Hydra, and others that speak PMI.
    Pmi,
    Pmix,
    Slurm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub launcher: Launcher,
    pub rank: u32,
    pub ranks: Option<u32>,
}

/// Slurm numbers its batch, external and interactive steps from here. They are shells, not parallel tasks.
const FIRST_SPECIAL_SLURM_STEP: u32 = 0xffff_fff0;

impl Placement {
    /// An MPI launcher inside a Slurm step inherits Slurm's variables, so the innermost launcher is asked first.
    pub fn from_environment<V: AsRef<[u8]>>(variable: impl Fn(&str) -> Option<V>) -> Option<Self> {
        let number = |name: &str| core::str::from_utf8(variable(name)?.as_ref()).ok()?.trim().parse::<u32>().ok();
        let in_step =
            number("SLURM_STEP_ID").or(number("SLURM_STEPID")).is_some_and(|id| id < FIRST_SPECIAL_SLURM_STEP);
        let tasks = || number("SLURM_STEP_NUM_TASKS").or(number("SLURM_NTASKS")).filter(|_| in_step);
        let (launcher, rank, ranks) = if let Some(rank) = number("OMPI_COMM_WORLD_RANK") {
            (Launcher::OpenMpi, rank, number("OMPI_COMM_WORLD_SIZE"))
        } else if let Some(rank) = number("PMI_RANK") {
            (Launcher::Pmi, rank, number("PMI_SIZE"))
        } else if let Some(rank) = number("PMIX_RANK") {
            (Launcher::Pmix, rank, number("PMIX_SIZE").or_else(tasks))
        } else {
            (Launcher::Slurm, number("SLURM_PROCID").filter(|_| in_step)?, tasks())
        };
        let most = crate::limits::RANKS.most as u32;
        (rank < most).then_some(Self { launcher, rank, ranks: ranks.filter(|&ranks| ranks <= most) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(environment: &str) -> Option<(Launcher, u32, Option<u32>)> {
        let find = |name: &str| environment.split(' ').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
        Placement::from_environment(find).map(|found| (found.launcher, found.rank, found.ranks))
    }

    #[test]
    fn the_innermost_launcher_wins() {
        let step = "SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        assert_eq!(placed(step), Some((Launcher::Slurm, 1, Some(2))));
        assert_eq!(placed(&format!("{step} PMIX_RANK=1")), Some((Launcher::Pmix, 1, Some(2))));
        assert_eq!(placed(&format!("{step} PMI_RANK=5 PMI_SIZE=8")), Some((Launcher::Pmi, 5, Some(8))));
        let open_mpi = format!("{step} PMIX_RANK=3 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4");
        assert_eq!(placed(&open_mpi), Some((Launcher::OpenMpi, 3, Some(4))));
    }

    #[test]
    fn a_batch_script_or_interactive_shell_is_no_rank() {
        assert_eq!(placed("SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=64"), None);
        assert_eq!(placed("SLURM_STEP_ID=4294967290 SLURM_PROCID=0 SLURM_NTASKS=64"), None);
        assert_eq!(placed("PMI_RANK=first"), None);
    }

    #[test]
    fn what_is_past_the_limit_is_not_taken() {
        assert_eq!(placed("PMI_RANK=2097151 PMI_SIZE=2097152"), Some((Launcher::Pmi, 2_097_151, Some(2_097_152))));
        assert_eq!(placed("PMI_RANK=1 PMI_SIZE=2097153"), Some((Launcher::Pmi, 1, None)));
        assert_eq!(placed("PMI_RANK=2097152"), None);
    }
}
