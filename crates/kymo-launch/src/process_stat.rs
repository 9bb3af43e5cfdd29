//! Fields of `/proc/PID/stat`.

const FIRST_FIELD_AFTER_NAME: usize = 3;

pub struct ProcessStat {
    pub parent: u32,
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
            user_ns: nanoseconds(14)?,
            system_ns: nanoseconds(15)?,
            birth: field(22)?,
            // The first thread is a zombie from its own exit on, while the others may go on working.
            has_ended: after_name.trim_start().starts_with(['Z', 'X']) && field(20)? <= 1,
        })
    }
}
