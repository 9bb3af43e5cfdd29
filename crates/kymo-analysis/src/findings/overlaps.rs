//! One fault makes one finding, though it may show in several ways.

use crate::Finding;

/// A finding of the first kind goes if one of the others names its function, and is at least half as large. Those are
/// nearer to the cause.
const ECHOES: [(&str, &[&str]); 8] = [
    ("system_time", &["straggler", "lock_contention", "tiny_regions"]),
    ("blocked", &["straggler", "lock_contention"]),
    ("serial", &["straggler", "system_time", "blocked", "tiny_regions", "slow_steps"]),
    ("thread_imbalance", &["straggler", "lock_contention", "system_time", "blocked"]),
    ("moving_imbalance", &["thread_imbalance", "serial", "system_time", "blocked"]),
    ("slow_steps", &["straggler", "system_time", "blocked", "lock_contention"]),
    ("scalar_loop", &["straggler", "moving_imbalance", "serialised", "thread_imbalance", "serial", "slow_steps"]),
    ("serialised", &["no_progress"]),
];

pub fn without_repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let is_echo = |finding: &Finding| {
        let causes = ECHOES.iter().find(|(kind, _)| *kind == finding.kind).map_or(&[][..], |(_, causes)| causes);
        let is_named_by = |other: &Finding| {
            finding.sites.first().is_some_and(|own| other.sites.iter().any(|site| site.function == own.function))
        };
        let mut causes = findings.iter().filter(|other| causes.contains(&other.kind));
        causes.any(|cause| is_named_by(cause) && cause.size_s() >= finding.size_s() / 2.0)
    };
    findings.iter().filter(|finding| !is_echo(finding)).cloned().collect()
}
