//! How many records one thread can afford under the budget and the size limit.

use kymo_format::settings::Settings;

use super::Image;

/// What a record is charged: several times what writing it takes, since it also has to be stored and read.
const RECORD_NS: u64 = 200;
/// This many records in a row are always affordable, so that a short run is recorded whole.
const BURST_RECORDS: u64 = 1 << 14;

/// All zeros is a valid value.
pub struct Allowance {
    /// Whether the image was over its size limit when the thread last began a chunk.
    pub is_full: bool,
    /// The time that pays for one record.
    pub ticks_per_record: u64,
    /// The records so far are paid for by this tick.
    paid_tick: u64,
}

impl Allowance {
    pub fn new(image: &Image) -> Self {
        let ticks_per_record = match image.settings.budget_ppm {
            Settings::NO_BUDGET => 0,
            budget_ppm => image.clock.frequency_so_far() / 1000 * RECORD_NS / u64::from(budget_ppm.max(1)),
        };
        Self { is_full: image.is_over_max_size(), ticks_per_record, paid_tick: 0 }
    }

    #[inline(always)]
    pub fn can_afford(&self, tick: u64) -> bool {
        !self.is_full && self.paid_tick <= tick.saturating_add(BURST_RECORDS * self.ticks_per_record)
    }

    #[inline(always)]
    pub fn charge(&mut self, tick: u64) {
        self.paid_tick = self.paid_tick.max(tick) + self.ticks_per_record;
    }
}
