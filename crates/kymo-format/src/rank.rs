//! A process's place in its job, as launchers put it in the environment.

use rustix::fs::{Mode, OFlags};
use rustix::path::DecInt;

use crate::stat_line::StatLine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    OpenMpi,
    /// MPICH's Hydra, and others that speak PMI.
    Pmi,
    Pmix,
    Slurm,
    /// HPE Cray's.
    Pals,
    Flux,
    Torchrun,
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
    /// Of the calling process. A launcher inside another's task inherits that one's variables, so the launchers that
    /// usually run innermost are asked first.
    pub fn from_environment<V: AsRef<[u8]>>(variable: impl Fn(&str) -> Option<V>) -> Option<Self> {
        let number = |name: &str| core::str::from_utf8(variable(name)?.as_ref()).ok()?.trim().parse::<u32>().ok();
        let is_set = |name: &str| variable(name).is_some();
        // The shell of `srun --pty bash` is task 0 of a step, but what is typed into it is no part of that step.
        let in_shell = is_set("SLURM_PTY_PORT")
            && number("SLURM_PROCID") == Some(0)
            && number("SLURM_TASK_PID").is_none_or(is_command_of_shell);
        let step = number("SLURM_STEP_ID").or(number("SLURM_STEPID"));
        let in_step = !in_shell && step.is_some_and(|id| id < FIRST_SPECIAL_SLURM_STEP);
        let tasks = || number("SLURM_STEP_NUM_TASKS").or(number("SLURM_NTASKS")).filter(|_| in_step);
        // Slurm's plug-ins for MPI give that shell their variables too, and the steps that it starts inherit those.
        let is_stale = |name: &str, prefix: &str| {
            let named_step = variable(name).and_then(|value| step_of(value.as_ref().strip_prefix(prefix.as_bytes())?));
            named_step.is_some() && (in_shell || step.is_some() && step != named_step)
        };
        let is_stale_pmi = is_stale("PMI_JOBID", "") && !is_set("MPI_LOCALRANKID");
        let is_stale_pmix = is_stale("PMIX_NAMESPACE", "slurm.pmix.");

        // Many programs set a `RANK` of their own.
        let (launcher, rank, ranks) = if let Some(rank) = number("RANK").filter(|_| is_set("TORCHELASTIC_RUN_ID")) {
            (Launcher::Torchrun, rank, number("WORLD_SIZE"))
        } else if let Some(rank) = number("OMPI_COMM_WORLD_RANK") {
            (Launcher::OpenMpi, rank, number("OMPI_COMM_WORLD_SIZE"))
        } else if let Some(rank) = number("PMI_ID").filter(|_| is_set("PMI_PORT") && is_set("MPI_LOCALRANKID")) {
            (Launcher::Pmi, rank, None)
        } else if let Some(rank) = number("PMI_RANK").filter(|_| !is_stale_pmi) {
            (Launcher::Pmi, rank, number("PMI_SIZE"))
        } else if let Some(rank) = number("FLUX_TASK_RANK") {
            (Launcher::Flux, rank, number("FLUX_JOB_SIZE"))
        } else if let Some(rank) = number("PALS_RANKID").filter(|_| !in_shell) {
            (Launcher::Pals, rank, number("PMI_SIZE").or_else(tasks))
        } else if let Some(rank) = number("PMIX_RANK").filter(|_| !is_stale_pmix) {
            (Launcher::Pmix, rank, number("PMIX_SIZE").or_else(tasks))
        } else {
            (Launcher::Slurm, number("SLURM_PROCID").filter(|_| in_step)?, tasks())
        };
        let most = crate::limits::RANKS.most as u32;
        (rank < most).then_some(Self { launcher, rank, ranks: ranks.filter(|&ranks| ranks <= most) })
    }
}

/// Of `JOB.STEP`.
fn step_of(id: &[u8]) -> Option<u32> {
    core::str::from_utf8(id).ok()?.split_once('.')?.1.parse().ok()
}

/// The task that has Slurm's terminal leads a session, and an interactive shell gives each command a process group
/// of its own. The task of an `srun` that was typed there inherits the terminal's variables, but leads no session.
fn is_command_of_shell(task: u32) -> bool {
    let (own, tasks) = (group_and_session(b"self"), group_and_session(DecInt::new(task).as_bytes()));
    own.is_none_or(|(group, _)| group != task) && tasks.is_none_or(|(_, session)| session == task)
}

/// Of `/proc/PROCESS`.
fn group_and_session(process: &[u8]) -> Option<(u32, u32)> {
    let (mut path, mut line) = ([0; 32], [0; 128]);
    path.iter_mut().zip(b"/proc/".iter().chain(process).chain(b"/stat")).for_each(|(place, byte)| *place = *byte);
    let path = core::ffi::CStr::from_bytes_until_nul(&path).ok()?;
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let length = rustix::io::read(file, &mut line).ok()?;
    let line = StatLine::new(line.get(..length)?);
    line.group().zip(line.session())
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
    fn launchers_without_a_pmi_rank_are_known() {
        let hydra = "PMI_ID=3 PMI_PORT=node:7 MPI_LOCALRANKID=1";
        assert_eq!(placed(&format!("PMI_RANK=0 PMI_SIZE=2 {hydra}")), Some((Launcher::Pmi, 3, None)));
        assert_eq!(placed("PALS_RANKID=7 PMIX_RANK=7"), Some((Launcher::Pals, 7, None)));
        let flux_in_slurm = "SLURM_STEP_ID=0 SLURM_PROCID=1 PMIX_RANK=1 FLUX_TASK_RANK=5 FLUX_JOB_SIZE=6";
        assert_eq!(placed(flux_in_slurm), Some((Launcher::Flux, 5, Some(6))));
    }

    #[test]
    fn only_torchruns_own_rank_counts() {
        let step = "SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=5 WORLD_SIZE=8";
        assert_eq!(placed(&format!("{step} TORCHELASTIC_RUN_ID=none")), Some((Launcher::Torchrun, 5, Some(8))));
        assert_eq!(placed(step), Some((Launcher::Slurm, 1, Some(2))));
        assert_eq!(placed("RANK=5 WORLD_SIZE=8"), None);
    }

    #[test]
    fn the_shell_of_a_terminal_step_is_no_rank_but_a_launcher_in_it_makes_some() {
        let shell = "SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_PTY_PORT=7";
        let (pmix, pmi) = ("PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.9.0", "PMI_RANK=0 PMI_SIZE=4 PMI_JOBID=9.0");
        for plug_in in ["", pmix, pmi] {
            assert_eq!(placed(&format!("{shell} {plug_in}")), None);
            let task = format!("SLURM_STEP_ID=1 SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_PTY_PORT=7 {plug_in}");
            assert_eq!(placed(&task), Some((Launcher::Slurm, 1, Some(2))));
        }
        assert_eq!(placed(&format!("{shell} {pmi} MPI_LOCALRANKID=0")), Some((Launcher::Pmi, 0, Some(4))));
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
