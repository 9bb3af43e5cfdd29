//! The file that took the most time.

use std::collections::BTreeMap;

use kymo_format::io::Op;
use kymo_job::Process;
use kymo_profile::resources;
use serde::Serialize;

use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::wording::sizes;

/// Path prefixes whose time is mostly waiting for another process, or libraries probing the machine.
const NOT_STORAGE: [&str; 5] = ["[", "/proc/", "/sys/", "/dev/tty", "/dev/pts/"];
const MANY_CALLS: u64 = 10_000;
const SMALL_CALL_BYTES: u64 = 1024;

#[derive(Default)]
struct Sums<'a> {
    processes: Vec<&'a Process>,
    calls: u64,
    bytes: u64,
    time_s: f64,
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let (mut by_file, mut all_s) = (BTreeMap::<_, Sums>::new(), 0.0);
    // Processes run concurrently, so the gain is the largest I/O time of one process, not the sum.
    let mut gain_s: f64 = 0.0;
    for process in analysis.job.selected() {
        let mut process_s = 0.0;
        for it in resources::io_by_file(process).filter(|it| !NOT_STORAGE.iter().any(|not| it.path.starts_with(not))) {
            let sums = by_file.entry((it.path, it.op as usize)).or_default();
            sums.calls = sums.calls.saturating_add(it.calls);
            sums.bytes = sums.bytes.saturating_add(it.bytes);
            sums.processes.push(process);
            sums.time_s += it.time_s;
            process_s += it.time_s;
        }
        all_s += process_s;
        gain_s = gain_s.max(process_s.min(process.end_s - process.start_s));
    }
    let Some((&(path, op), sums)) = by_file.iter().max_by(|a, b| a.1.time_s.total_cmp(&b.1.time_s)) else {
        return Vec::new();
    };
    let (&Sums { calls, bytes, time_s, .. }, op) = (sums, Op::ALL[op]);
    let are_small = matches!(op, Op::Read | Op::Write) && calls >= MANY_CALLS && bytes / calls < SMALL_CALL_BYTES;
    let finding = Finding {
        ranks: ranks_of(sums.processes.iter().copied()),
        gain_s: Some(gain_s),
        advice: are_small.then(|| format!("Buffer the data, and {} it in fewer and larger calls.", op.name())),
        ..Finding::default()
    };
    vec![finding.with_evidence(SlowestFile { all_files_s: all_s, path, op, calls, bytes, time_s, are_small })]
}

#[derive(Serialize)]
struct SlowestFile<'a> {
    all_files_s: f64,
    path: &'a str,
    #[serde(serialize_with = "op_name")]
    op: Op,
    calls: u64,
    bytes: u64,
    time_s: f64,
    /// Whether the calls are many, and move little each.
    are_small: bool,
}

fn op_name<S: serde::Serializer>(op: &Op, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(op.name())
}

impl Evidence for SlowestFile<'_> {
    const KIND: &'static str = "io";

    fn text(&self, _: &Finding) -> String {
        let Self { all_files_s, path, op, calls, bytes, time_s, are_small } = *self;
        let doing = match op {
            Op::Read => format!("reading {} from", sizes::bytes(bytes)),
            Op::Write => format!("writing {} to", sizes::bytes(bytes)),
            Op::Open => "opening and closing".to_owned(),
            Op::Sync => "syncing".to_owned(),
        };
        let noun = if calls == 1 { "call" } else { "calls" };
        let mut text =
            format!("File I/O took {all_files_s:.3} s: {time_s:.3} s of it {doing} {path} in {calls} {noun}.");
        if are_small {
            text += &format!(" They average {} B, so fewer and larger ones would be faster.", bytes / calls);
        }
        text + " See --table io."
    }
}
