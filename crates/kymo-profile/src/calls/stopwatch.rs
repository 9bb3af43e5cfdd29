//! A clock that runs only while recording is on and the time is selected, so that any difference of its readings is
//! already clipped.

use std::ops::Range;

use kymo_job::Process;

/// When one process's stopwatches run.
pub struct Windows {
    selected: Range<u64>,
    /// Each window, with the number of ticks before it during which the stopwatches stood still.
    windows: Vec<(Range<u64>, u64)>,
}

impl Windows {
    pub fn of(process: &Process) -> Self {
        let (selected, mut run) = (process.selected_ticks(), 0);
        let with_stood = |window: Range<u64>| {
            let stood = window.start - run;
            run += window.end - window.start;
            (window, stood)
        };
        let windows = process.recorded.pauses.recorded_parts(selected.clone()).map(with_stood).collect();
        Self { selected, windows }
    }

    pub fn stopwatch(&self) -> Stopwatch<'_> {
        Stopwatch { windows: &self.windows, selected: self.selected.clone(), next_start: 0, stops_at: 0, stood: 0 }
    }
}

pub struct Stopwatch<'a> {
    windows: &'a [(Range<u64>, u64)],
    selected: Range<u64>,
    next_start: u64,
    stops_at: u64,
    stood: u64,
}

impl Stopwatch<'_> {
    /// Ticks must not go back.
    #[inline(always)]
    pub fn read(&mut self, tick: u64) -> u64 {
        if tick >= self.next_start {
            self.seek(tick);
        }
        tick.min(self.stops_at) - self.stood
    }

    /// 1 for an event in the selected time, else 0.
    #[inline(always)]
    pub fn count(&self, tick: u64) -> u64 {
        u64::from((tick >= self.selected.start) & (tick < self.selected.end))
    }

    #[cold]
    fn seek(&mut self, tick: u64) {
        let (begun, to_come) = self.windows.split_at(self.windows.partition_point(|(window, _)| window.start <= tick));
        self.next_start = to_come.first().map_or(u64::MAX, |(window, _)| window.start);
        (self.stops_at, self.stood) = begun.last().map_or((0, 0), |(window, stood)| (window.end, *stood));
    }
}
