//! Splits one account's waiting among what the late lane did more of than the waiting one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::account::{Account, Doing, LaneReport, Testimony};
use crate::activity::{Activities, Activity};
use kymo_job::FunctionId;

/// No excess is put down to chance beyond this many standard deviations.
const MOST_DEVIATIONS: f64 = 2.0;

/// The shares of both lists together add up to 1, unless nothing is known.
#[derive(Default, Serialize, Deserialize)]
pub struct Verdict {
    /// What the late lane did itself.
    pub own: Vec<(Activity, f32)>,
    /// The accounts of its own waits, which it passed on: at first by their index among its own.
    pub passed_on: Vec<(u32, f32)>,
}

/// Lines are too fine to compare: most have a sample or none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Function(FunctionId),
    Mpi,
    Waiting,
    Other(Activity),
}

impl Group {
    fn of(doing: Doing, activities: &Activities) -> Self {
        match doing {
            Doing::Known(Activity::Call(_) | Activity::OtherMpi) => Self::Mpi,
            Doing::Known(activity) => {
                activities.location(activity).map_or(Self::Other(activity), |at| Self::Function(at.function))
            }
            Doing::Work | Doing::Waiting(_) => Self::Waiting,
        }
    }
}

/// Nanoseconds of the late lane, and of the waiting one.
type Sides = [f64; 2];

impl Verdict {
    pub fn new(account: &Account, own: &LaneReport, late: &LaneReport, activities: &Activities) -> Self {
        let coarseness = account.explained_ns / account.examined_ns;
        let mut groups: BTreeMap<Group, BTreeMap<Doing, Sides>> = BTreeMap::new();
        for (side, (testimony, lane)) in [(&account.late, late), (&account.own, own)].into_iter().enumerate() {
            for (doing, nanoseconds) in wall_times(testimony, lane, coarseness) {
                groups.entry(Group::of(doing, activities)).or_default().entry(doing).or_default()[side] += nanoseconds;
            }
        }
        let unit_ns = late.unsampled.period_s * 1e9 * coarseness;
        let excess = |(group, parts): (&Group, &BTreeMap<Doing, Sides>)| {
            let [late, own] = parts.values().fold([0.0; 2], |sum, part| [sum[0] + part[0], sum[1] + part[1]]);
            let deviation = if matches!(group, Group::Function(_)) { ((late + own) * unit_ns).sqrt() } else { 0.0 };
            (late - own, deviation)
        };
        let shares = beyond_chance(&Vec::from_iter(groups.iter().map(excess)), account.explained_ns);

        let mut verdict = Self::default();
        for ((group, parts), share) in groups.iter().zip(shares).filter(|(_, share)| *share > 0.0) {
            // Two lanes wait and call MPI in different places, so there only the sums compare.
            let weigh =
                |&[late, own]: &Sides| if let Group::Function(_) = group { (late - own).max(0.0) } else { late };
            let all: f64 = parts.values().map(weigh).sum();
            for (&doing, part) in parts.iter().filter(|(_, part)| weigh(part) > 0.0) {
                let share = (share * weigh(part) / all) as f32;
                match doing {
                    Doing::Known(activity) => verdict.own.push((activity, share)),
                    Doing::Waiting(account) => verdict.passed_on.push((account, share)),
                    Doing::Work => {}
                }
            }
        }
        if verdict.own.is_empty() && verdict.passed_on.is_empty() {
            verdict.own.push((Activity::Unsampled, 1.0));
        }
        verdict
    }

    pub fn own_share(&self) -> f32 {
        self.own.iter().map(|(_, share)| share).sum()
    }
}

/// Replaces the work and its samples by one account of the time outside MPI.
fn wall_times(testimony: &Testimony, lane: &LaneReport, coarseness: f64) -> Vec<(Doing, f64)> {
    let (mut times, mut sampled) = (Vec::new(), Vec::new());
    for &(doing, nanoseconds) in &testimony.parts {
        match doing {
            Doing::Known(Activity::Call(_) | Activity::Paused) | Doing::Work | Doing::Waiting(_) => {
                times.push((doing, nanoseconds));
            }
            Doing::Known(activity) => sampled.push((activity, nanoseconds)),
        }
    }
    lane.unsampled.fill(&mut sampled, testimony.work_ns.max(0.0), coarseness);
    times.extend(sampled.into_iter().map(|(activity, nanoseconds)| (Doing::Known(activity), nanoseconds)));
    times
}

/// Shares from excesses and their standard deviations. True excesses and shortfalls add up to `waited_ns`, so where
/// the excesses alone come to more, the noisiest give way first.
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
