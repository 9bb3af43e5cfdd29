//! Runs every pass over an experiment, alone or in a cluster, so that all of its answers can be stored.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kymo_format::read::{Experiment, OpenError};
use kymo_job::{Cluster, Network};

use crate::fingerprint::Fingerprint;
use crate::{Analysis, Options, Passes, Store};

pub struct Whole {
    pub analysis: Analysis,
    pub store: Store,
}

impl Whole {
    pub fn alone(path: &Path, options: Options) -> Result<Self, OpenError> {
        let (experiment, launches) = Experiment::list(path)?;
        Ok(Self::read(experiment, &launches, options, Cluster::default()))
    }

    /// The processes of `network` share every pass that reads records. Only the first gets the result, or the error of any.
    ///
    /// `options` must select no region.
    pub fn shared(path: &Path, options: Options, network: Arc<dyn Network>) -> Option<Result<Self, String>> {
        assert!(options.selection.region.is_none(), "a cluster cannot select a region");
        let (cluster, listed) = (Cluster::new(network), Experiment::list(path));
        let errors = cluster.gather(vec![listed.as_ref().err().map(OpenError::to_string)]);
        if let Some((rank, error)) = errors.into_iter().enumerate().find_map(|(rank, error)| Some((rank, error?))) {
            let error = if rank == 0 { error } else { format!("on the host of rank {rank}, {error}") };
            return cluster.is_first().then_some(Err(error));
        }
        let (experiment, launches) = listed.ok()?;
        // All use the first process's list of launches, since a job that is still starting may look different to each.
        let launches = launches.into_iter().filter(|_| cluster.is_first()).map(PathBuf::into_os_string).collect();
        let launches = Vec::from_iter(cluster.gather(launches).into_iter().map(PathBuf::from));
        let mut whole = Self::read(experiment, &launches, options, cluster);
        std::mem::take(&mut whole.analysis.cluster).is_first().then_some(Ok(whole))
    }

    fn read(experiment: Experiment, launches: &[PathBuf], options: Options, cluster: Cluster) -> Self {
        let fingerprint = Fingerprint::of_listed(&experiment, launches, &cluster);
        let store = Store::new(fingerprint, &experiment.run_directory, &options);
        let analysis = Analysis::read(experiment, launches, options, cluster);
        // A pass would otherwise run when a table first needs it, by which time the cluster has gone.
        analysis.run(Passes::all());
        analysis.job.gather_damage(&analysis.cluster);
        Self { analysis, store }
    }
}
