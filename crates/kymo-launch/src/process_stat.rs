//! Fields of `/proc/PID/stat`.

use std::time::Duration;

const FIRST_FIELD_AFTER_NAME: usize = 3;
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
        // The process's name may hold any byte, spaces and parentheses included.
        let after_name = str::from_utf8(line.rsplit(|byte| *byte == b')').next()?).ok()?;
        let field = |number: usize| after_name.split_whitespace().nth(number - FIRST_FIELD_AFTER_NAME)?.parse().ok();
        let tick_ns = 1_000_000_000u64.checked_div(rustix::param::clock_ticks_per_second())?;
        let nanoseconds = |number| field(number).map(|ticks: u64| ticks.saturating_mul(tick_ns));
        Some(Self {
            parent: field(4)?.try_into().ok()?,
            terminal: field(7).unwrap_or(0),
            user_ns: nanoseconds(14)?,
            system_ns: nanoseconds(15)?,
            birth: field(22)?,
            // The first thread is a zombie from its own exit on, while the others may go on working.
            has_ended: after_name.trim_start().starts_with(['Z', 'X']) && field(20)? <= 1,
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
