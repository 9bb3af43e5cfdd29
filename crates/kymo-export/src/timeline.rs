//! What Perfetto and OTF2 do alike.

use kymo_analysis::trace::{Process, Time, Trace};

/// What timelines call a process.
pub fn title(process: &Process) -> String {
    let job = process.job.map(|job| format!("job {job}, ")).unwrap_or_default();
    process.rank.map_or_else(|| process.name.clone(), |rank| format!("{job}rank {rank}: {}", process.name))
}

/// For formats whose times have no sign. Aligning hosts can move a process to before 0.
#[derive(Clone, Copy)]
pub struct Origin(Time);

impl Origin {
    pub fn of(trace: &Trace) -> Self {
        Self(trace.processes().iter().map(|process| process.start).fold(0, Time::min))
    }

    #[inline]
    pub fn until(self, time: Time) -> u64 {
        (time - self.0).max(0) as u64
    }
}
