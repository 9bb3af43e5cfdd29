//! Messages that stalled while their other end computed.

use std::collections::BTreeMap;

use kymo_job::mpi::SiteId;
use kymo_job::{ProcessIndex, SourceSite};
use kymo_waits::graph::WaitKind;
use kymo_waits::replay::Scenario;
use kymo_waits::{Activity, WorldBlame};
use serde::Serialize;

use super::mpi_call::MpiCall;
use super::rank_loads::largest;
use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::fixes::{Fix, Suspects};
use crate::wording::subject;

const LEAST_GAIN_SHARE: f64 = 0.01;
/// A rank with less of the worst one's blame is not named.
const LEAST_SHARE_OF_WORST: f64 = 0.25;

pub fn suspects(analysis: &Analysis) -> Suspects {
    let has_partners = analysis.job.worlds().any(|world| world.members.len() > 1);
    Vec::from_iter(has_partners.then(|| (Fix::Progress, Scenario { has_progress: true, ..Scenario::default() })))
}

#[derive(Default)]
struct Stalls {
    by_cause: Vec<(Activity, f64)>,
    by_culprit: BTreeMap<ProcessIndex, f64>,
    by_site: BTreeMap<SiteId, f64>,
}

impl Stalls {
    fn add(&mut self, world: &WorldBlame) {
        for waits in world.waits.iter().filter(|waits| waits.key.kind == WaitKind::NoProgress) {
            self.by_cause
                .extend(waits.direct_causes.iter().map(|&(it, share)| (it, waits.waited_s * f64::from(share))));
            *self.by_site.entry(waits.key.site).or_default() += waits.waited_s;
            if let Some(late) = waits.key.late {
                *self.by_culprit.entry(world.thread(late).process).or_default() += waits.waited_s;
            }
        }
    }
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    Vec::from_iter(in_experiment(analysis))
}

fn in_experiment(analysis: &Analysis) -> Option<Finding> {
    let gain_s = analysis.gains().get(&Fix::Progress).filter(|&it| it >= analysis.least_gain_s(LEAST_GAIN_SHARE))?;
    let mut stalls = Stalls::default();
    analysis.blame().worlds.iter().for_each(|world| stalls.add(world));
    let location = |activity| analysis.activities().location(activity);
    stalls.by_cause.retain(|it| location(it.0).is_some());
    let function = largest(&stalls.by_cause, |it| location(it).map(|it| it.function)).flatten();
    stalls.by_cause.retain(|it| location(it.0).map(|it| it.function) == function);
    let site = largest(&stalls.by_cause, location).flatten().map(|it| analysis.code.source_site(it));
    let site = site.unwrap_or_else(|| SourceSite::named(kymo_profile::UNSAMPLED));
    let most_s = stalls.by_culprit.values().copied().fold(0.0, f64::max);
    stalls.by_culprit.retain(|_, caused_s| *caused_s >= most_s * LEAST_SHARE_OF_WORST);
    let culprits = stalls.by_culprit.keys().map(|process| &analysis.job.processes[process.0]);
    let call = MpiCall::new(analysis, *stalls.by_site.iter().max_by(|a, b| a.1.total_cmp(b.1))?.0);
    let function = kymo_symbols::shorten(&site.function);
    let finding = Finding {
        ranks: ranks_of(culprits.clone()),
        sites: [site].into_iter().chain(call.sites()).collect(),
        gain_s: Some(gain_s),
        advice: Some(format!("Call MPI_Test on the request now and then during {function}, or complete it before.")),
        ..Finding::default()
    };
    let (who, stalled_s) = (subject::ranks(culprits)?, stalls.by_site.values().sum());
    Some(finding.with_evidence(NoProgress { who, stalled_s, call }))
}

#[derive(Serialize)]
struct NoProgress {
    who: String,
    /// Over all ranks.
    stalled_s: f64,
    /// Where most of that was.
    call: MpiCall,
}

impl Evidence for NoProgress {
    const KIND: &str = "no_progress";

    fn text(&self, finding: &Finding) -> String {
        let Self { who, stalled_s, call } = self;
        format!(
            "Messages stall while {who} compute{} in {}: once begun, they move only when both ends are inside MPI. The \
             other end waits {stalled_s:.2} s for that, in {call}. Letting them move would save about {:.2} s.",
            if finding.ranks.count() == 1 { "s" } else { "" },
            finding.sites[0].short(),
            finding.saves_s(),
        )
    }
}
