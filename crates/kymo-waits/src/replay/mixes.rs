//! What share of a stretch of work each lane saves, where the stretch is too short for its own samples to tell.
//!
//! Taking each sample's weight out where it fell would not do. Ranks would then save in different steps, and each wait
//! would undo the saving. So like stretches pool their samples: those between the same two MPI calls, of like length.
//! Ranks pool theirs too, or the one that chance gave the least saving would hold up all the others.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::effects::Effects;
use super::savings::Savings;

/// A mix forgets what is older than about this many samples: in one thread, and over all.
const REMEMBERED: f32 = 4096.0;
const REMEMBERED_BY_ALL: f32 = 16384.0;
/// It begins anew if this many recent ones differ from it by this many standard deviations.
const RECENT: f32 = 32.0;
const CHANGED_DEVIATIONS: f32 = 4.0;
const MOST_SHARED: usize = 1 << 16;

/// Tells like stretches from the others.
pub type Likeness = u64;

/// What some samples save.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sums {
    samples: f32,
    weight_ns: f32,
    saved_ns: Vec<f32>,
}

impl Sums {
    fn new(lanes: usize) -> Self {
        Self { saved_ns: vec![0.0; lanes], ..Self::default() }
    }

    fn add(&mut self, samples: f32, weight_ns: f32, saved_ns: impl Fn(usize) -> f32) {
        (self.samples, self.weight_ns) = (self.samples + samples, self.weight_ns + weight_ns);
        self.saved_ns.iter_mut().enumerate().for_each(|(lane, sum)| *sum += saved_ns(lane));
    }

    fn add_savings(&mut self, own: &Savings) {
        self.add(own.samples as f32, own.weight_ns as f32, |lane| own.saved_ns(lane) as f32);
    }

    fn scale(&mut self, factor: f32) {
        (self.samples, self.weight_ns) = (self.samples * factor, self.weight_ns * factor);
        self.saved_ns.iter_mut().for_each(|saved| *saved *= factor);
    }

    fn share(&self, lane: usize) -> f32 {
        self.saved_ns[lane] / self.weight_ns.max(1.0)
    }

    /// Whether a lane's share lies further from `expected` than chance would put it.
    fn differs(&self, lane: usize, expected: f32, scale: f32, deviations: f32) -> bool {
        let (size, scale) = (expected.abs(), if scale > 0.0 { scale } else { 1.0 });
        let variance = size * (scale - size).max(0.0) + scale * scale / self.samples;
        (self.share(lane) - expected).powi(2) * self.samples > deviations * deviations * variance
    }
}

/// The samples of all of a world's threads, as of the last round.
#[derive(Default)]
pub struct SharedMixes {
    by_likeness: FxHashMap<Likeness, Sums>,
    /// A thread's own mix counts if it is this far from the shared one. By chance, none of so many threads would be.
    deviations: f32,
}

/// What one shard adds to them in a round.
pub type NewSamples = FxHashMap<Likeness, Sums>;

impl SharedMixes {
    pub fn new(threads: usize) -> Self {
        Self { by_likeness: FxHashMap::default(), deviations: 1.0 + (2.0 * (threads.max(1) as f32).ln()).sqrt() }
    }

    pub fn add(&mut self, of_shards: Vec<NewSamples>) {
        if self.by_likeness.len() > MOST_SHARED {
            self.by_likeness.clear();
        }
        for (likeness, new) in of_shards.into_iter().flatten() {
            let sums = self.by_likeness.entry(likeness).or_insert_with(|| Sums::new(new.saved_ns.len()));
            sums.scale((REMEMBERED_BY_ALL / sums.samples).min(1.0));
            sums.add(new.samples, new.weight_ns, |lane| new.saved_ns[lane]);
        }
    }
}

/// What turns a thread's samples into shares of its wall time.
#[derive(Clone, Copy)]
pub struct Sampling {
    pub period_ns: f64,
    /// Its wall time for each second in which it had a core or slept.
    pub stretch: f64,
}

impl Sampling {
    /// Samples of `weight_ns` are stretched over the `length_ns` in which they were taken, unless more is missing than
    /// chance explains. Returns what they then are a share of.
    pub fn whole_ns(self, weight_ns: f64, length_ns: f64) -> f64 {
        let expected_ns = length_ns / self.stretch;
        let is_beyond_chance = expected_ns - weight_ns > 2.0 * ((weight_ns + self.period_ns) * self.period_ns).sqrt();
        if is_beyond_chance { expected_ns } else { weight_ns }
    }
}

/// One thread's like stretches.
struct Mix {
    all: Sums,
    recent: Sums,
    length_ns: f64,
    /// By lane.
    shares: Vec<f32>,
}

impl Mix {
    fn new(effects: &Effects) -> Self {
        let lanes = effects.scales.len();
        Self { all: Sums::new(lanes), recent: Sums::new(lanes), length_ns: 0.0, shares: effects.of_unplaced.clone() }
    }

    fn add(&mut self, own: &Savings, effects: &Effects, sampling: Sampling, shared: Option<(&Sums, f32)>) {
        let Self { all, recent, length_ns, shares } = self;
        recent.add_savings(own);
        let has_changed = |lane| recent.differs(lane, all.share(lane), effects.scales[lane], CHANGED_DEVIATIONS);
        let kept = match recent.samples >= RECENT && all.samples >= 2.0 * RECENT && (0..shares.len()).any(has_changed) {
            true => RECENT / 4.0 / all.samples,
            false => (REMEMBERED / all.samples).min(1.0),
        };
        let whole_ns = f64::from(all.weight_ns) + own.weight_ns;
        all.scale(kept);
        all.add_savings(own);
        *length_ns *= f64::from(all.weight_ns) / whole_ns.max(1.0);
        if recent.samples >= RECENT {
            recent.scale(0.0);
        }
        let sampled = (f64::from(all.weight_ns) / sampling.whole_ns(all.weight_ns.into(), *length_ns).max(1.0)) as f32;
        for (lane, share) in shares.iter_mut().enumerate() {
            let agrees = |&(sums, deviations): &(&Sums, f32)| {
                !all.differs(lane, sums.share(lane), effects.scales[lane], deviations)
            };
            let of_samples = shared.filter(agrees).map_or(&*all, |(sums, _)| sums).share(lane);
            *share = of_samples * sampled + effects.of_unplaced[lane] * (1.0 - sampled);
        }
    }
}

pub struct Mixes {
    by_likeness: FxHashMap<Likeness, Mix>,
    most: usize,
    /// Stands in for a mix that has had no sample yet.
    overall: Mix,
}

impl Mixes {
    pub fn new(effects: &Effects, most: usize) -> Self {
        Self { by_likeness: FxHashMap::default(), most, overall: Mix::new(effects) }
    }

    /// Takes a stretch that had no sample, and returns the shares that are saved of it.
    #[inline]
    pub fn pass(&mut self, likeness: Likeness, length_ns: f64) -> &[f32] {
        self.overall.length_ns += length_ns;
        let Some(mix) = self.by_likeness.get_mut(&likeness) else { return &self.overall.shares };
        mix.length_ns += length_ns;
        &mix.shares
    }

    /// The same for a stretch with the samples `own`.
    pub fn add(
        &mut self,
        (likeness, length_ns): (Likeness, f64),
        own: &Savings,
        (effects, sampling): (&Effects, Sampling),
        shared: Option<(&SharedMixes, &mut NewSamples)>,
    ) -> &[f32] {
        let shared = shared.and_then(|(mixes, new)| {
            let likeness = likeness ^ effects.id;
            new.entry(likeness).or_insert_with(|| Sums::new(effects.scales.len())).add_savings(own);
            Some((mixes.by_likeness.get(&likeness)?, mixes.deviations))
        });
        self.overall.length_ns += length_ns;
        self.overall.add(own, effects, sampling, None);
        if self.by_likeness.len() >= self.most && !self.by_likeness.contains_key(&likeness) {
            let least = self.by_likeness.iter().min_by(|a, b| a.1.all.weight_ns.total_cmp(&b.1.all.weight_ns));
            if let Some((&least, _)) = least {
                self.by_likeness.remove(&least);
            }
        }
        let mix = self.by_likeness.entry(likeness).or_insert_with(|| Mix::new(effects));
        mix.length_ns += length_ns;
        mix.add(own, effects, sampling, shared);
        &mix.shares
    }
}
