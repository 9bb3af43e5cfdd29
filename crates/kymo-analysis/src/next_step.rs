//! Chooses the command that tells most about a run, after its summary.

use crate::{Analysis, Finding, Tuning};

impl Analysis {
    /// The arguments of `kymo report`. What they show is never empty.
    pub(crate) fn next_step(&self, fault: Option<&Finding>, tuning: Option<&Tuning>, has_regions: bool) -> Vec<String> {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(str::to_owned));
        let has_samples = self.profile.locations().next().is_some();
        let has_devices = self.device_overview().is_some_and(|overview| !overview.devices.is_empty());
        let has_waits = self.blame().worlds.iter().flat_map(|world| &world.waits).any(|waits| waits.waited_s > 0.0);
        let source =
            |site: &kymo_job::SourceSite| site.line.map(|_| vec!["--source".to_owned(), site.function.clone()]);
        let of_fault = fault.and_then(|fault| {
            Some(words(match fault.kind {
                "straggler" | "moving_imbalance" | "serialised" | "no_progress" => "--table waits",
                "unexplained_wait" if has_waits => "--table waits",
                "unexplained_wait" | "serial" if has_samples => "--table critical_path",
                "transfer" | "tiny_messages" => "--table mpi",
                "thread_imbalance" | "tiny_regions" | "serial" => "--table openmp --by thread",
                "lock_contention" if fault.gain_s.is_some() => "--table locks",
                "lock_contention" | "unoptimised" => return source(fault.sites.first()?),
                "system_time" => "--tree --metric system",
                "blocked" => "--tree --metric blocked",
                "slow_steps" => "--table steps --sort time_s",
                "scalar_loop" => "--table loops",
                "shared_core" => "--table processes",
                "heap" => "--table heap",
                "io" => "--table io",
                _ => return None,
            }))
        });
        let of_devices = || has_devices.then(|| words("--table device"));
        of_fault.or_else(of_devices).or_else(|| source(&tuning?.site)).unwrap_or_else(|| {
            words(match (has_samples, has_regions) {
                (true, _) => "--tree",
                (false, true) => "--table regions",
                (false, false) if has_waits => "--table waits",
                (false, false) => "--table processes",
            })
        })
    }
}
