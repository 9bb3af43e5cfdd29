//! Fields of `/proc/PID/stat`.

use std::time::Duration;

use kymo_format::stat_line::StatLine;

/// Wrapper scripts may stand between a launcher and its rank.
const MAX_ANCESTORS: usize = 32;

pub struct ProcessStat {
    pub parent: u32,
    /// The controlling terminal's device, or 0.
    pub terminal: u64,
    /// Of all its threads, without its children.
    pub user_ns: u64,
    pub system_ns: u64,
    /// As in `fact::Start`.
    pub birth: u64,
    pub has_ended: bool,
}

impl ProcessStat {
    pub fn read(pid: u32) -> Option<Self> {
        let line = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let line = StatLine::new(&line);
        let tick_ns = 1_000_000_000u64.checked_div(rustix::param::clock_ticks_per_second())?;
        Some(Self {
            parent: line.parent()?,
            terminal: line.terminal().unwrap_or(0),
            user_ns: line.user_ticks()?.saturating_mul(tick_ns),
            system_ns: line.system_ticks()?.saturating_mul(tick_ns),
            birth: line.birth()?,
            has_ended: line.has_ended(),
        })
    }

    /// After the boot. The kernel rounds it down to a tick, and this rounds it up.
    pub fn latest_start(&self) -> Duration {
        Duration::from_secs_f64((self.birth + 1) as f64 / rustix::param::clock_ticks_per_second().max(1) as f64)
    }
}

/// With their pids, from this process upwards.
pub fn self_and_ancestors() -> impl Iterator<Item = (u32, ProcessStat)> {
    let read = |pid| Some((pid, ProcessStat::read(pid)?));
    std::iter::successors(read(std::process::id()), move |(_, child)| read(child.parent)).take(MAX_ANCESTORS)
}
