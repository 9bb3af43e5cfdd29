//! Gives each thread a sampling period of its own, within 2% of the process's.
//!
//! A sample holds its thread up, and soon after those that wait for it. With equal periods, one of those can stay in step
//! for seconds and be sampled in just that wait each time, which would put a tenth of its work under the waiting call.

use zerocopy::FromZeros;

/// The whole range of the periods is one part in this many.
const RANGE_PARTS: i64 = 25;

/// A place in that range, from -2³¹ to 2³¹.
#[derive(Clone, Copy, FromZeros)]
pub struct Detuning(i32);

impl Detuning {
    /// Irrational steps keep the neighbours of any rank or thread far from it.
    pub fn new(rank: u32, thread: u32) -> Self {
        const GOLDEN_RATIO_FRACTION: u32 = 0x9E37_79B9;
        const ROOT_OF_TWO_FRACTION: u32 = 0x6A09_E667;
        Self(rank.wrapping_mul(GOLDEN_RATIO_FRACTION).wrapping_add(thread.wrapping_mul(ROOT_OF_TWO_FRACTION)) as i32)
    }

    pub fn apply(self, period_ns: u64) -> u64 {
        period_ns.saturating_add_signed((((i128::from(period_ns) * i128::from(self.0)) >> 32) as i64) / RANGE_PARTS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_differ_by_over_one_percent_and_all_keep_within_two() {
        let period = |rank: u32, thread: u32| Detuning::new(rank, thread).apply(2_000_000);
        assert_eq!((period(0, 0), Detuning::new(7, 3).apply(0)), (2_000_000, 0));
        for (rank, thread) in (0..100_000).zip((0..257).cycle()) {
            let own = period(rank, thread);
            assert!(own.abs_diff(2_000_000) <= 40_000, "{own}");
            assert!(own.abs_diff(period(rank + 1, thread)) > 20_000 && own.abs_diff(period(rank, thread + 1)) > 20_000);
        }
    }
}
