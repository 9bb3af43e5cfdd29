//! Runs every pass over an experiment, alone or in a team, so that all of its answers can be stored.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kymo_format::read::{Experiment, OpenError};

use crate::fingerprint::Fingerprint;
use crate::team::{Network, Team};
use crate::{Analysis, Options, Store};

pub struct Whole {
    pub analysis: Analysis,
    pub store: Store,
}

impl Whole {
    pub fn alone(path: &Path, options: Options) -> Result<Self, OpenError> {
        let (experiment, launches) = Experiment::list(path)?;
        Ok(Self::read(experiment, &launches, options, Team::default()))
    }

    /// The processes of `network` share every pass that reads records. Only the first gets the result, or the error of any.
    pub fn shared(path: &Path, options: Options, network: Arc<dyn Network>) -> Option<Result<Self, String>> {
        let (team, listed) = (Team::new(network), Experiment::list(path));
        let errors = team.gather(vec![listed.as_ref().err().map(OpenError::to_string)]);
        if let Some((rank, error)) = errors.into_iter().enumerate().find_map(|(rank, error)| Some((rank, error?))) {
            let error = if rank == 0 { error } else { format!("on the host of rank {rank}, {error}") };
            return team.is_first().then_some(Err(error));
        }
        let (experiment, launches) = listed.ok()?;
        // A job that is still starting may look different to each.
        let launches = launches.into_iter().filter(|_| team.is_first()).map(PathBuf::into_os_string).collect();
        let launches = Vec::from_iter(team.gather(launches).into_iter().map(PathBuf::from));
        let mut whole = Self::read(experiment, &launches, options, team);
        std::mem::take(&mut whole.analysis.team).is_first().then_some(Ok(whole))
    }

    fn read(experiment: Experiment, launches: &[PathBuf], options: Options, team: Team) -> Self {
        let fingerprint = Fingerprint::of_listed(&experiment, launches, &team);
        let store = Store::new(fingerprint, &experiment.run_directory, &options);
        let analysis = Analysis::read(experiment, launches, options, team);
        // Each would otherwise run when a table first needs it, when the team has gone.
        if let Some(process) = analysis.job.processes.first() {
            analysis.mpi_totals(process);
            analysis.measured(process);
        }
        analysis.critical_path();
        analysis.mpi_efficiency();
        _ = (analysis.openmp(), analysis.devices());
        Self { analysis, store }
    }
}
