//! Sorts a thread's time into phases, by the mix of functions that its samples show.
//!
//! Waits are pooled only while both threads stay in one phase. So each is blamed on work like that near it in time,
//! however long the run. A phase that comes back is known again, which gives its waits more evidence in no more memory.

use serde::{Deserialize, Serialize};

use super::mix::{Category, Mix, SIGNIFICANT};
use crate::activity::{Activities, Activity};
use crate::samples::Sample;

/// The sampling periods in an epoch: enough to notice a new function. Phases change only between epochs.
pub const EPOCH_PERIODS: i64 = 32;
/// Smaller changes take longer to notice, so windows of these numbers of epochs are compared too.
const WINDOW_EPOCHS: [u32; 3] = [4, 16, 64];
/// A function whose share of the samples changes by less makes no new phase.
const LEAST_CHANGE: f32 = 0.07;
/// If less than this share of an epoch has no samples, all of it is taken to have been spent on the CPU.
const LEAST_UNSAMPLED_SHARE: f32 = 0.25;
/// Past this, a new phase takes the place of the shortest.
const MOST_PHASES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Phase(u8);

pub struct Phases {
    /// By phase.
    mixes: Vec<Mix>,
    current: usize,
    /// The epochs since the current phase began.
    epochs: u32,
    windows: [Mix; WINDOW_EPOCHS.len()],
    /// Empty between epochs, and kept for its memory.
    epoch: Mix,
}

impl Default for Phases {
    fn default() -> Self {
        Self { mixes: vec![Mix::default()], current: 0, epochs: 0, windows: <_>::default(), epoch: Mix::default() }
    }
}

impl Phases {
    pub fn current(&self) -> Phase {
        Phase(self.current as u8)
    }

    /// Whether the last epoch began the current phase.
    pub fn has_just_begun(&self) -> bool {
        self.epochs <= 1
    }

    /// Takes the samples of the next epoch. Time in MPI is left out, since it changes with whatever others do.
    pub fn add_epoch<'a>(&mut self, samples: impl Iterator<Item = &'a Sample>, epoch_ns: i64, activities: &Activities) {
        let (mut mix, mut unsampled_share) = (std::mem::take(&mut self.epoch), 1.0);
        for sample in samples {
            unsampled_share -= sample.weight_ns as f32 / epoch_ns as f32;
            if sample.activity.is_work() {
                mix.add(Category::of(sample.activity, activities), 1.0);
            }
        }
        if unsampled_share >= LEAST_UNSAMPLED_SHARE {
            mix.add(Category::Other(Activity::Unsampled), unsampled_share * EPOCH_PERIODS as f32);
        }
        self.add(&mix);
        self.epochs += 1;
        for (index, epochs) in WINDOW_EPOCHS.into_iter().enumerate() {
            self.windows[index].add_all(&mix, 1.0);
            if self.epochs.is_multiple_of(epochs) {
                let mut window = std::mem::take(&mut self.windows[index]);
                self.mixes[self.current].add_all(&window, -1.0);
                self.add(&window);
                self.mixes[self.current].forget_below(LEAST_CHANGE / 16.0);
                window.clear();
                self.windows[index] = window;
            }
        }
        mix.clear();
        self.epoch = mix;
    }

    /// Adds `mix` to the current phase if it fits, else to the phase that fits best, else to a new one.
    fn add(&mut self, mix: &Mix) {
        let misfit = |phase: usize| self.mixes[phase].difference(mix, LEAST_CHANGE);
        if misfit(self.current) >= SIGNIFICANT {
            let phases = 0..self.mixes.len();
            let fitting = phases.clone().map(|phase| (misfit(phase), phase)).filter(|it| it.0 < SIGNIFICANT);
            self.current = match fitting.min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, phase)) => phase,
                None => {
                    let shortest = phases.min_by(|&a, &b| self.mixes[a].total.total_cmp(&self.mixes[b].total));
                    let phase = shortest.filter(|_| self.mixes.len() == MOST_PHASES).unwrap_or(self.mixes.len());
                    self.mixes.resize_with(self.mixes.len().max(phase + 1), Mix::default);
                    self.mixes[phase] = Mix::default();
                    phase
                }
            };
            (self.epochs, self.windows) = <_>::default();
        }
        self.mixes[self.current].add_all(mix, 1.0);
    }
}
