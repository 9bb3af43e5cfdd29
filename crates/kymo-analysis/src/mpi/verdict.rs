//! Splits one account's waiting among what the late lane did more of than the waiting one.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::activity::{Activities, Activity};
use super::evidence::{Account, Doing, LaneReport};
use crate::code::FunctionId;

/// No excess is put down to chance beyond this many standard deviations.
const MOST_DEVIATIONS: f64 = 2.0;

/// The shares of both lists together add up to 1, unless nothing is known.
#[derive(Default)]
pub struct Verdict {
    /// What the late lane did itself.
    pub own: Vec<(Activity, f32)>,
    /// The accounts of its own waits, which it passed on.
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
    pub fn new(account: &Account, lanes: &[LaneReport], activities: &Activities) -> Self {
        let Some(late) = account.key.late.filter(|_| account.examined_ns > 0.0) else { return Self::default() };
        let (late, coarseness) = (&lanes[late as usize], account.explained_ns / account.examined_ns);
        let mut groups: BTreeMap<Group, BTreeMap<Doing, Sides>> = BTreeMap::new();
        for (side, (sums, lane)) in
            [(&account.late, late), (&account.own, &lanes[account.lane as usize])].iter().enumerate()
        {
            for (doing, nanoseconds) in wall_times(sums, lane, coarseness) {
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

/// Replaces `Work` and the samples by one account of the time outside MPI.
fn wall_times(sums: &FxHashMap<Doing, f64>, lane: &LaneReport, coarseness: f64) -> Vec<(Doing, f64)> {
    let (mut times, mut sampled, mut work_ns) = (Vec::new(), Vec::new(), 0.0);
    for (&doing, &nanoseconds) in sums {
        match doing {
            Doing::Work => work_ns = nanoseconds.max(0.0),
            Doing::Known(Activity::Call(_) | Activity::Paused) | Doing::Waiting(_) => times.push((doing, nanoseconds)),
            Doing::Known(activity) => sampled.push((activity, nanoseconds)),
        }
    }
    lane.unsampled.fill(&mut sampled, work_ns, coarseness);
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
