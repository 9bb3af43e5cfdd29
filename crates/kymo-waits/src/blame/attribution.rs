//! Splits each group's waiting among what the late thread did more of than the waiting one.
//!
//! Groups are kept apart by phase and by whether they are selected, which leaves some with few samples. So groups whose
//! evidence agrees share one attribution. That also makes the blame of a run's parts add up to that of the whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::collector::Groups;
use super::group::{ActivitySums, Doing, Evidence, GroupKey, ThreadReport};
use super::history::GRAIN_NS;
use super::mix::{Category, Mix, SIGNIFICANT};
use crate::activity::{Activities, Activity};

/// No excess is put down to chance beyond this many standard deviations.
const MOST_DEVIATIONS: f64 = 2.0;
/// Of the late thread's time in a function: what stray samples may put on a thread that has none of it.
const STRAY_SHARE: f64 = 0.05;

/// The shares of both lists together add up to 1, unless nothing is known.
#[derive(Default, Serialize, Deserialize)]
pub struct Attribution {
    /// What the late thread did itself.
    pub own: Vec<(Activity, f32)>,
    /// The late thread's own waits, which it passed on. Groups are by their index among that thread's, until
    /// `WorldBlame::new` numbers them through the whole world.
    pub passed_on: Vec<(u32, f32)>,
    /// Whether the waiting thread had done next to none of the late one's chief work since they were synchronised.
    pub is_one_sided: bool,
}

impl Attribution {
    /// `shares` may come from more evidence than the group's own, but what was passed on is measured, not sampled.
    fn new(shares: &[(Doing, f32)], late: &ActivitySums) -> Self {
        let mut all = Self::default();
        for &(doing, share) in shares {
            match doing {
                Doing::Known(activity) => all.own.push((activity, share)),
                Doing::Waiting(group) => all.passed_on.push((group, share)),
                Doing::Work => {}
            }
        }
        let waits = late
            .parts
            .iter()
            .filter_map(|&(doing, ns)| if let Doing::Waiting(group) = doing { Some((group, ns)) } else { None });
        let (waited_ns, share) =
            (waits.clone().map(|it| it.1).sum::<f64>(), all.passed_on.iter().map(|it| it.1).sum::<f32>());
        if waited_ns > 0.0 && share > 0.0 {
            all.passed_on = waits.map(|(group, ns)| (group, share * (ns / waited_ns) as f32)).collect();
        }
        if all.own.is_empty() && all.passed_on.is_empty() {
            all.own.push((Activity::Unsampled, 1.0));
        }
        all
    }

    pub fn own_share(&self) -> f32 {
        self.own.iter().map(|(_, share)| share).sum()
    }
}

/// One for each of a thread's groups. `reports` are those of all threads.
pub fn attribute(
    groups: &Groups,
    own: &ThreadReport,
    reports: &[ThreadReport],
    activities: &Activities,
) -> Vec<Attribution> {
    let mut attributions = Vec::from_iter(groups.keys().map(|_| Attribution::default()));
    let evidence = |index: usize| &groups[index].evidence;
    let mut order =
        Vec::from_iter(groups.keys().copied().zip(0..).filter(|&(_, index)| evidence(index).examined_ns > 0.0));
    order.sort_unstable();
    let but_for_phases = |key: GroupKey| (key.site, key.kind, key.late, key.steepness);
    for alike in order.chunk_by(|a, b| but_for_phases(a.0) == but_for_phases(b.0)) {
        let Some(late) = alike[0].0.late else { continue };
        let pair = Pair { late: &reports[late.index()], own, activities };
        // A phase's selected and unselected waits start in one pool, so that pools do not depend on the selection.
        let phases = alike.chunk_by(|a, b| a.0.phases == b.0.phases).map(|phase| {
            let mut sum = evidence(phase[0].1).clone();
            phase[1..].iter().for_each(|&(_, index)| sum.add(evidence(index), 1.0));
            Pool { evidence: sum, phases: vec![phase] }
        });
        for pool in pair.merged(phases.collect()) {
            let shared = pair.shares(&pool.evidence);
            for phase in pool.phases {
                for &(_, index) in phase {
                    let is_unlike_the_rest = phase.len() > 1 && {
                        let mut rest = pool.evidence.clone();
                        rest.add(evidence(index), -1.0);
                        pair.difference(evidence(index), &rest) >= SIGNIFICANT
                    };
                    let shares = if is_unlike_the_rest { &pair.shares(evidence(index)) } else { &shared };
                    let mut attribution = Attribution::new(shares, &evidence(index).late);
                    attribution.is_one_sided = pair.is_one_sided(&attribution, &pool.evidence);
                    attributions[index] = attribution;
                }
            }
        }
    }
    attributions
}

/// Groups that share an attribution, each with its index.
struct Pool<'a> {
    evidence: Evidence,
    phases: Vec<&'a [(GroupKey, usize)]>,
}

/// A late thread, and one that waited for it.
struct Pair<'a> {
    late: &'a ThreadReport,
    own: &'a ThreadReport,
    activities: &'a Activities,
}

impl Pair<'_> {
    /// From the largest down, each pool joins the one that it agrees with best. A pool without samples stays alone,
    /// since it would agree with any.
    fn merged<'a>(&self, mut pools: Vec<Pool<'a>>) -> Vec<Pool<'a>> {
        pools.sort_by(|a, b| b.evidence.explained_ns.total_cmp(&a.evidence.explained_ns));
        let mut merged: Vec<Pool> = Vec::new();
        for pool in pools {
            let others = merged
                .iter_mut()
                .filter(|other| other.evidence.late.variance_ns2.min(pool.evidence.late.variance_ns2) > 0.0);
            let differences = others.map(|other| (self.difference(&pool.evidence, &other.evidence), other));
            match differences.filter(|it| it.0 < SIGNIFICANT).min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, other)) => {
                    other.evidence.add(&pool.evidence, 1.0);
                    other.phases.extend(pool.phases);
                }
                None => merged.push(pool),
            }
        }
        merged
    }

    fn category(&self, doing: Doing) -> Category {
        if let Doing::Known(activity) = doing { Category::of(activity, self.activities) } else { Category::Waiting }
    }

    fn is_one_sided(&self, attribution: &Attribution, Evidence { late, own, .. }: &Evidence) -> bool {
        let chief = attribution.own.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        let chief = chief.map(|&(activity, _)| self.category(Doing::Known(activity)));
        let time_ns = |sums: &ActivitySums| -> f64 {
            match chief {
                Some(function @ Category::Function(_)) => {
                    sums.parts.iter().filter(|part| self.category(part.0) == function).map(|part| part.1).sum()
                }
                _ => sums.work_ns,
            }
        };
        time_ns(own) < STRAY_SHARE * time_ns(late)
    }

    /// How surely either thread's time differs between `one` and `other`, to compare with [`SIGNIFICANT`].
    fn difference(&self, one: &Evidence, other: &Evidence) -> f64 {
        let mixes = |evidence: &Evidence| {
            let coarseness = evidence.explained_ns / evidence.examined_ns;
            [(&evidence.late, self.late), (&evidence.own, self.own)].map(|(sums, thread)| {
                // The time that tells as much as one sample that is drawn at random.
                let period_ns = (thread.unsampled.period_s * 1e9).max(GRAIN_NS as f64) * coarseness;
                let sampled_ns: f64 = sums.parts.iter().filter(|part| is_sampled(part.0)).map(|part| part.1).sum();
                let unit_ns = (sums.variance_ns2 + period_ns * period_ns) / (sampled_ns + period_ns);
                let mut mix = Mix::default();
                for (doing, nanoseconds) in wall_times(sums, thread, coarseness) {
                    mix.add(self.category(doing), (nanoseconds / unit_ns) as f32);
                }
                mix
            })
        };
        mixes(one).iter().zip(&mixes(other)).map(|(one, other)| one.difference(other, 0.0)).fold(0.0, f64::max)
    }

    fn shares(&self, evidence: &Evidence) -> Vec<(Doing, f32)> {
        let coarseness = evidence.explained_ns / evidence.examined_ns;
        // Nanoseconds of the late thread, and of the waiting one.
        let mut times: BTreeMap<(Category, Doing), [f64; 2]> = BTreeMap::new();
        for (side, (sums, thread)) in [(&evidence.late, self.late), (&evidence.own, self.own)].into_iter().enumerate() {
            for (doing, nanoseconds) in wall_times(sums, thread, coarseness) {
                times.entry((self.category(doing), doing)).or_default()[side] += nanoseconds;
            }
        }
        let (times, unit_ns) = (Vec::from_iter(times), self.late.unsampled.period_s * 1e9 * coarseness);
        let categories = || {
            times.chunk_by(|a, b| a.0.0 == b.0.0).map(|parts| (matches!(parts[0].0.0, Category::Function(_)), parts))
        };
        let excesses = categories().map(|(is_function, parts)| {
            let [late, own] = parts.iter().fold([0.0; 2], |sum, (_, part)| [sum[0] + part[0], sum[1] + part[1]]);
            (late - own, if is_function { ((late + own) * unit_ns).sqrt() } else { 0.0 })
        });
        let (by_category, mut shares) = (beyond_chance(&Vec::from_iter(excesses), evidence.explained_ns), Vec::new());
        for ((is_function, parts), share) in categories().zip(by_category).filter(|(_, share)| *share > 0.0) {
            // Two threads wait and call MPI in different places, so there only the sums compare.
            let weigh = |[late, own]: [f64; 2]| if is_function { (late - own).max(0.0) } else { late };
            let all: f64 = parts.iter().map(|&(_, part)| weigh(part)).sum();
            let parts = parts.iter().filter(|&&(_, part)| weigh(part) > 0.0);
            shares.extend(parts.map(|&((_, doing), part)| (doing, (share * weigh(part) / all) as f32)));
        }
        shares
    }
}

fn is_sampled(doing: Doing) -> bool {
    matches!(doing, Doing::Known(activity) if !matches!(activity, Activity::Call(_) | Activity::Paused))
}

/// Replaces the work and its samples by activities that add up to the wall time outside MPI.
fn wall_times(sums: &ActivitySums, thread: &ThreadReport, coarseness: f64) -> impl Iterator<Item = (Doing, f64)> {
    let activity = |&(doing, nanoseconds): &(Doing, f64)| match doing {
        Doing::Known(activity) if is_sampled(doing) && nanoseconds >= 1.0 => Some((activity, nanoseconds)),
        _ => None,
    };
    let mut sampled = sums.parts.iter().filter_map(activity).collect();
    thread.unsampled.fill(&mut sampled, sums.work_ns.max(0.0), coarseness);
    let measured = sums.parts.iter().copied().filter(|part| !is_sampled(part.0));
    measured.chain(sampled.into_iter().map(|(activity, nanoseconds)| (Doing::Known(activity), nanoseconds)))
}

/// Turns excesses, each with its standard deviation, into shares. True excesses and shortfalls add up to `waited_ns`,
/// so where the excesses alone come to more, the noisiest are reduced most.
fn beyond_chance(excesses: &[(f64, f64)], waited_ns: f64) -> Vec<f64> {
    let beyond =
        |deviations: f64| excesses.iter().map(move |(excess, deviation)| (excess - deviations * deviation).max(0.0));
    let (mut enough, mut too_many) = (0.0, MOST_DEVIATIONS);
    for _ in 0..12 {
        let middle = f64::midpoint(enough, too_many);
        *(if beyond(middle).sum::<f64>() >= waited_ns { &mut enough } else { &mut too_many }) = middle;
    }
    let all: f64 = beyond(enough).sum();
    beyond(enough).map(|excess| if all > 0.0 { excess / all } else { 0.0 }).collect()
}
