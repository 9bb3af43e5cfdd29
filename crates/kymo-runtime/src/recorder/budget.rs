//! Decides whether one thread may write another record, under `--budget` and `--max-size`.
//!
//! It is a token bucket. Each record is paid for with a span of the thread's time, and the thread may be a burst ahead.

use kymo_format::settings::Settings;

use super::Image;

/// What a record is charged: several times what writing it takes, since it also has to be stored and read.
const RECORD_NS: u64 = 200;
/// This many records in a row are always affordable, so that a short run is recorded whole.
const BURST_RECORDS: u64 = 1 << 14;

#[derive(zerocopy::FromZeros)]
pub struct RecordBudget {
    /// Whether the image was over its size limit when the thread last began a chunk.
    pub is_over_max_size: bool,
    /// The time that pays for one record.
    pub ticks_per_record: u64,
    /// The moment at which the records so far will have been paid for.
    paid_until_tick: u64,
}

impl RecordBudget {
    pub fn new(image: &Image) -> Self {
        let ticks_per_record = match image.settings.budget_ppm {
            Settings::NO_BUDGET => 0,
            budget_ppm => image.clock.frequency_so_far() / 1000 * RECORD_NS / u64::from(budget_ppm.max(1)),
        };
        Self { is_over_max_size: image.is_over_max_size(), ticks_per_record, paid_until_tick: 0 }
    }

    #[inline(always)]
    pub fn can_afford(&self, tick: u64) -> bool {
        !self.is_over_max_size && self.paid_until_tick <= tick.saturating_add(BURST_RECORDS * self.ticks_per_record)
    }

    #[inline(always)]
    pub fn charge(&mut self, tick: u64) {
        self.paid_until_tick = self.paid_until_tick.max(tick) + self.ticks_per_record;
    }
}
