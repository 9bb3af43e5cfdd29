//! Sums what a run of samples saves, and how far chance could have moved that.

use kymo_job::Time;

/// Samples come at even steps, so a sum is uncertain only where the thread changes what it does. Each change is worth
/// this many periods, in quadrature.
const PERIODS_A_CHANGE: f64 = 1.5;

#[derive(Clone, Default)]
pub struct Savings {
    pub samples: u32,
    pub weight_ns: f64,
    lanes: Vec<Lane>,
}

#[derive(Clone, Copy, Default)]
struct Lane {
    saved_ns: f64,
    last_share: f32,
    /// The squares of the changes of the share.
    variation: f32,
}

impl Savings {
    pub fn new(lanes: usize) -> Self {
        Self { lanes: vec![Lane::default(); lanes], ..Self::default() }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.samples) > 0 {
            self.weight_ns = 0.0;
            self.lanes.fill(Lane::default());
        }
    }

    /// `shares` has what each lane saves of the sample.
    pub fn add(&mut self, weight_ns: Time, shares: &[f32]) {
        for (lane, &share) in self.lanes.iter_mut().zip(shares) {
            lane.saved_ns += weight_ns as f64 * f64::from(share);
            lane.variation += if self.samples > 0 { (share - lane.last_share).powi(2) } else { 0.0 };
            lane.last_share = share;
        }
        (self.samples, self.weight_ns) = (self.samples.saturating_add(1), self.weight_ns + weight_ns as f64);
    }

    #[inline]
    pub fn saved_ns(&self, lane: usize) -> f64 {
        self.lanes[lane].saved_ns
    }

    #[inline]
    pub fn variation(&self, lane: usize) -> f32 {
        self.lanes[lane].variation
    }
}

/// How far a sum with this variation may be off.
#[inline]
pub fn chance_ns(variation: f32, period_ns: f64) -> f64 {
    period_ns * (1.0 + PERIODS_A_CHANGE * f64::from(variation.sqrt()))
}
