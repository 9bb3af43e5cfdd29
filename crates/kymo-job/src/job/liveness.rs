//! Tells a process that is still running from one that died without a trace.

use std::fs;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kymo_format::stat_line::StatLine;

use super::identity::Identity;
use super::timeline::Timeline;

/// A running image writes a clock pair each second.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

pub fn is_on_this_host(identity: &Identity) -> bool {
    static HOST: LazyLock<Option<String>> = LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/hostname").ok());
    HOST.as_ref().is_some_and(|name| name.trim_end() == identity.host)
}

pub fn is_alive(identity: &Identity, timeline: &Timeline) -> bool {
    if is_on_this_host(identity) {
        return birth_of_living(identity.pid) == Some(identity.birth);
    }
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    timeline.last_pair().is_some_and(|pair| now.abs_diff(Duration::from_nanos(pair.realtime_ns)) < LONGEST_SILENCE)
}

fn birth_of_living(pid: u32) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let line = StatLine::new(&stat);
    line.birth().filter(|_| !line.has_ended())
}
