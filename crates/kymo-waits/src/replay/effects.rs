//! What all scenarios do to one sample, or to one MPI call.
//!
//! Each scenario is a *lane*, and lane 0 changes nothing. So one replay gives them all.

use std::sync::{Arc, Mutex, PoisonError};

use kymo_format::mpi::Operation;
use kymo_job::mpi::{SiteId, Sites};
use kymo_job::{Code, Location, ProcessIndex, Time, hash};
use rustc_hash::FxHashMap;

use super::scenario::{Change, Scenario, Work};
use crate::activity::{Activities, Activity};
use crate::samples::{FunctionMarks, Sample};

/// Of all scenarios together.
const MOST_CHANGES: usize = u64::BITS as usize;

/// A bit for each change.
type Changes = u64;

fn each(mut changes: Changes) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (changes != 0).then(|| changes.trailing_zeros() as usize)?;
        changes &= changes - 1;
        Some(lowest)
    })
}

pub struct Plan<'a> {
    /// Those of the lanes from 1.
    pub scenarios: &'a [Scenario],
    pub marks: FunctionMarks,
    /// Each with its lane. Those of whole functions come first, so that their bits are those of `marks`.
    changes: Vec<(usize, &'a Change)>,
    /// By line, then by state.
    by_line: Vec<[Changes; 3]>,
    locking_by_line: Vec<Changes>,
    of_all: Changes,
    of_unplaced: Changes,
    timed: Changes,
    spread: Changes,
    /// By site: whether it completes operations that began earlier.
    completes: Vec<bool>,
    /// Most processes have the same.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    effects: FxHashMap<u64, Arc<Effects>>,
    transfers: FxHashMap<u64, Arc<Transfers>>,
}

/// What the changes do in one process.
pub struct Effects {
    /// The same in processes where they do the same.
    pub id: u64,
    held: Changes,
    /// By change.
    left: Vec<f32>,
    /// By lane: the share that is saved of time in no sample, and the size of the largest saving or loss.
    pub of_unplaced: Vec<f32>,
    pub scales: Vec<f32>,
    pub transfers: Arc<Transfers>,
}

/// The share of their transfer time that calls keep. Most sites have the same in every lane, and so share a row.
pub struct Transfers {
    row_of_site: Vec<u32>,
    rows: Vec<Vec<f32>>,
}

impl Transfers {
    #[inline]
    pub fn row_of(&self, site: SiteId) -> u32 {
        self.row_of_site[site.index()]
    }

    pub fn left(&self, row: u32) -> &[f32] {
        &self.rows[row as usize]
    }
}

impl<'a> Plan<'a> {
    pub fn new(scenarios: &'a [Scenario], code: &Code, activities: &Activities, sites: &Sites) -> Self {
        let with_lane = |(lane, scenario): (usize, &'a Scenario)| scenario.changes.iter().map(move |it| (lane, it));
        let mut changes = Vec::from_iter((1..).zip(scenarios).flat_map(with_lane));
        changes.sort_by_key(|(_, change)| !matches!(change.work, Work::Within(_)));
        let functions = changes.iter().map_while(|(_, change)| match &change.work {
            Work::Within(functions) => Some(&functions[..]),
            _ => None,
        });
        let functions = Vec::from_iter(functions);
        assert!(changes.len() <= MOST_CHANGES && functions.len() <= FunctionMarks::MOST, "too many changes");
        let that = |is_so: &dyn Fn(&Change) -> bool| -> Changes {
            changes.iter().enumerate().filter(|(_, (_, change))| is_so(change)).map(|(bit, _)| 1 << bit).sum()
        };
        let own = |at: &Location| that(&|it| matches!(it.work, Work::Own(function) if function == at.function));
        let mut by_line = Vec::from_iter(activities.all_locations().iter().map(|at| [own(at); 3]));
        for (bit, (_, change)) in changes.iter().enumerate() {
            if let Work::Lines(lines) = &change.work {
                for (line, state) in lines.iter().filter_map(|it| Some((it.line_index()?, it.state()))) {
                    by_line[line][state as usize] |= 1 << bit;
                }
            }
        }
        // The body of a parallel region may go by another function in the tables than here.
        let is_near = |a: &Location, b: &Location| {
            a.function == b.function || a.line.is_some() && (a.file, a.line) == (b.file, b.line)
        };
        let locking = |at: &Location| that(&|it| matches!(&it.work, Work::Locking(site) if is_near(site, at)));
        Self {
            scenarios,
            marks: FunctionMarks::new(code, &functions),
            by_line,
            locking_by_line: activities.all_locations().iter().map(locking).collect(),
            of_all: that(&|it| matches!(it.work, Work::All)),
            of_unplaced: that(&|it| matches!(it.work, Work::All | Work::Unplaced)),
            timed: that(&|it| !it.during.is_empty()),
            spread: that(&|it| it.is_spread),
            completes: sites
                .all()
                .map(|it| matches!(it.class.operation, Operation::Complete | Operation::CompleteAny))
                .collect(),
            changes,
            known: Mutex::default(),
        }
    }

    #[inline]
    pub fn lanes(&self) -> usize {
        self.scenarios.len() + 1
    }

    pub fn completes(&self, site: SiteId) -> bool {
        self.completes[site.index()]
    }

    pub fn effects_in(&self, process: ProcessIndex) -> Arc<Effects> {
        let left = Vec::from_iter(self.changes.iter().map(|(_, change)| change.left.of(process)));
        let id_of = |is_counted: fn(&Work) -> bool| {
            let counted = left.iter().zip(&self.changes).filter(|(_, (_, change))| is_counted(&change.work));
            hash(Vec::from_iter(counted.map(|(left, _)| left.map(f32::to_bits))))
        };
        let (id, transfers_id) = (id_of(|_| true), id_of(|work| matches!(work, Work::Transfers(_))));
        let Known { effects, transfers } = &mut *self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || {
            let held = left.iter().enumerate().filter(|(_, left)| left.is_some()).map(|(bit, _)| 1 << bit).sum();
            let left = Vec::from_iter(left.iter().map(|left| left.unwrap_or(1.0)));
            let (mut of_unplaced, mut scales) = (vec![0.0; self.lanes()], vec![0.0; self.lanes()]);
            for (bit, (&left, &(lane, change))) in left.iter().zip(&self.changes).enumerate() {
                scales[lane] = f32::max(scales[lane], if change.is_spread { 1.0 } else { (1.0 - left).abs() });
                if self.of_unplaced & !self.timed & 1 << bit != 0 {
                    of_unplaced[lane] = 1.0 - (1.0 - of_unplaced[lane]) * left;
                }
            }
            let transfers = transfers.entry(transfers_id).or_insert_with(|| Arc::new(self.transfers(&left))).clone();
            Arc::new(Effects { id, held, left, of_unplaced, scales, transfers })
        };
        effects.entry(id).or_insert_with(new).clone()
    }

    fn transfers(&self, left: &[f32]) -> Transfers {
        let mut by_site = vec![vec![1.0; self.lanes()]; self.completes.len()];
        for (&(lane, change), left) in self.changes.iter().zip(left) {
            if let Work::Transfers(sites) = &change.work {
                sites.iter().for_each(|(site, share)| by_site[site.index()][lane] *= 1.0 - share * (1.0 - left));
            }
        }
        let mut rows: Vec<Vec<f32>> = Vec::new();
        let row_of = |row: Vec<f32>| {
            let known = rows.iter().position(|known| *known == row);
            known.unwrap_or_else(|| {
                rows.push(row);
                rows.len() - 1
            }) as u32
        };
        Transfers { row_of_site: by_site.into_iter().map(row_of).collect(), rows }
    }

    /// The changes that are limited in time, and do not hold at `time`.
    #[inline]
    pub fn dormant_at(&self, time: Time) -> Changes {
        let is_dormant = |&bit: &usize| {
            let during = &self.changes[bit].1.during;
            during.get(during.partition_point(|span| span.end <= time)).is_none_or(|span| time < span.start)
        };
        each(self.timed).filter(is_dormant).map(|bit| 1 << bit).sum()
    }

    /// Sets `saved` to the share of the sample that each lane saves. Adds to `spread_ns` what it spreads of that.
    pub fn savings(&self, effects: &Effects, sample: &Sample, saved: &mut [f32], mut spread_ns: Option<&mut [f64]>) {
        let changes = match sample.activity {
            Activity::Kymo => return saved.fill(1.0),
            Activity::OtherMpi => 0,
            _ if sample.setting.is_waiting => self.of_all | Changes::from(sample.setting.functions),
            activity => {
                let of_line = activity.line_index().map_or(0, |line| self.by_line[line][activity.state() as usize]);
                self.of_all | of_line | Changes::from(sample.setting.functions)
            }
        };
        let changes = changes & effects.held & !self.dormant_at(sample.time);
        saved.fill(0.0);
        for bit in each(changes) {
            let saved = &mut saved[self.changes[bit].0];
            *saved = 1.0 - (1.0 - *saved) * effects.left[bit];
        }
        for lane in each(changes & self.spread).map(|bit| self.changes[bit].0) {
            let left = 1.0 - std::mem::replace(&mut saved[lane], 1.0);
            if let Some(spread_ns) = &mut spread_ns {
                spread_ns[lane] += sample.weight_ns as f64 * f64::from(left);
            }
        }
    }

    /// The lanes in which there is no lock at the sample's line.
    pub fn unlocked_lanes(&self, effects: &Effects, sample: &Sample) -> impl Iterator<Item = usize> {
        let changes = sample.activity.line_index().map_or(0, |line| self.locking_by_line[line]);
        each(changes & effects.held).map(|bit| self.changes[bit].0)
    }

    pub fn removes_locks(&self, lane: usize) -> bool {
        self.changes.iter().any(|&(of, change)| of == lane && matches!(change.work, Work::Locking(_)))
    }
}
