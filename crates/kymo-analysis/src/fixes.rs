//! The fixes that findings may propose, and what each would gain.

use std::collections::BTreeMap;

use kymo_job::{FunctionId, Location, ProcessIndex, SourceSite};
use kymo_waits::replay::{Replay, Scenario};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fix {
    IdealNetwork,
    /// On an ideal network, no rank waits for another.
    NoWaits,
    /// No message stalls.
    Progress,
    FewerMessages,
    /// A function's work, or all, is even in the job with this first process.
    EvenRanks(ProcessIndex, Option<FunctionId>),
    /// A function's time in the kernel and asleep is gone. `None` stands for the time that is in no sample.
    Remove(Option<FunctionId>),
    ShareSerial,
    MendRegion(SourceSite),
    NoLock(Location),
    TypicalSteps,
    Double(FunctionId),
}

pub type Suspects = Vec<(Fix, Scenario)>;

/// Only the first process of a cluster has them.
pub struct Gains(BTreeMap<Fix, f64>);

impl Gains {
    pub fn new(fixes: Vec<Fix>, replay: &Replay) -> Self {
        Self(fixes.into_iter().enumerate().map(|(scenario, fix)| (fix, replay.gain_s(scenario))).collect())
    }

    /// `None` if it was no suspect.
    pub fn get(&self, fix: &Fix) -> Option<f64> {
        self.0.get(fix).copied()
    }

    /// 0 if it was no suspect.
    pub fn of(&self, fix: &Fix) -> f64 {
        self.get(fix).unwrap_or(0.0)
    }
}
