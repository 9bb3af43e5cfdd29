//! One fault makes one finding, though it may show in several ways.

use crate::Finding;

/// A finding of the first kind goes if one of the others names its function, and is not far smaller. Those are
/// nearer to the cause, and take over its evidence.
const ECHOES: [(&str, &[&str]); 8] = [
    ("system_time", &["straggler", "lock_contention", "tiny_regions"]),
    ("blocked", &["straggler", "lock_contention"]),
    ("serial", &["straggler", "lock_contention", "system_time", "blocked", "tiny_regions", "slow_steps"]),
    ("thread_imbalance", &["straggler", "lock_contention", "system_time", "blocked"]),
    ("moving_imbalance", &["thread_imbalance", "serial", "system_time", "blocked"]),
    ("slow_steps", &["straggler", "system_time", "blocked", "lock_contention"]),
    ("scalar_loop", &["straggler", "moving_imbalance", "serialised", "thread_imbalance", "serial", "slow_steps"]),
    ("serialised", &["no_progress"]),
];

pub fn without_repeats(mut findings: Vec<Finding>) -> Vec<Finding> {
    let cause_of = |finding: &Finding| {
        let causes = ECHOES.iter().find(|(kind, _)| *kind == finding.kind).map_or(&[][..], |(_, causes)| causes);
        let function = &finding.sites.first()?.function;
        // Slow steps are priced as removed, which gains over twice what evening them out on two ranks does.
        let least_s = finding.size_s() / if finding.kind == "slow_steps" { 4.0 } else { 2.0 };
        findings.iter().position(|other| {
            let is_named = other.sites.iter().any(|site| site.function == *function);
            causes.contains(&other.kind) && is_named && other.size_s() >= least_s
        })
    };
    let causes = Vec::from_iter(findings.iter().map(cause_of));
    for (echo, &cause) in causes.iter().enumerate() {
        let Finding { kind, evidence, .. } = findings[echo].clone();
        if let Some(cause) = cause.map(|cause| &mut findings[cause]) {
            // When the fault shows is news.
            if let Some(when) = evidence["which_steps"].as_str() {
                cause.text = format!("{} {when}", cause.text);
            }
            cause.evidence[kind] = evidence;
        }
    }
    findings.into_iter().zip(causes).filter(|(_, cause)| cause.is_none()).map(|(finding, _)| finding).collect()
}
