//! The file that took the most time, and the bytes that could not be counted.

use std::collections::{BTreeMap, BTreeSet};

use kymo_format::io::Op;

use super::{Finding, sizes};
use crate::Analysis;
use kymo_profile::resources;

const KIND: &str = "io";
/// Time on these is mostly waiting for another process, or the libraries' look at the machine.
const NOT_STORAGE: [&str; 5] = ["[", "/proc/", "/sys/", "/dev/tty", "/dev/pts/"];
const MANY_CALLS: u64 = 10_000;
const SMALL_CALL_BYTES: u64 = 1024;

#[derive(Default)]
struct Sums {
    calls: u64,
    bytes: u64,
    time_s: f64,
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let (mut by_file, mut all_s) = (BTreeMap::<_, Sums>::new(), 0.0);
    // Processes work side by side, so the time to gain is one's, not the sum.
    let mut gain_s: f64 = 0.0;
    for process in analysis.job.selected() {
        let mut process_s = 0.0;
        for it in resources::io_by_file(process).filter(|it| !NOT_STORAGE.iter().any(|not| it.path.starts_with(not))) {
            let sums = by_file.entry((it.path, it.op as usize)).or_default();
            sums.calls = sums.calls.saturating_add(it.calls);
            sums.bytes = sums.bytes.saturating_add(it.bytes);
            sums.time_s += it.time_s;
            process_s += it.time_s;
        }
        all_s += process_s;
        gain_s = gain_s.max(process_s.min(process.end_s - process.start_s));
    }
    let Some((&(path, op), sums)) = by_file.iter().max_by(|a, b| a.1.time_s.total_cmp(&b.1.time_s)) else {
        return Vec::new();
    };
    let (Sums { calls, bytes, time_s }, op) = (sums, Op::ALL[op]);
    let doing = match op {
        Op::Read => format!("reading {} from", sizes::bytes(*bytes)),
        Op::Write => format!("writing {} to", sizes::bytes(*bytes)),
        Op::Open => "opening and closing".to_owned(),
        Op::Sync => "syncing".to_owned(),
    };
    let noun = if *calls == 1 { "call" } else { "calls" };
    let mut text = format!("File I/O took {all_s:.3} s: {time_s:.3} s of it {doing} {path} in {calls} {noun}.");
    if matches!(op, Op::Read | Op::Write) && *calls >= MANY_CALLS && bytes / calls < SMALL_CALL_BYTES {
        text += &format!(" They average {} B, so fewer and larger ones would be faster.", bytes / calls);
    }
    vec![Finding { kind: KIND, text: text + " See --table io.", gain_s: Some(gain_s) }]
}

pub fn uncounted_bytes(analysis: &Analysis) -> Option<String> {
    let paths: BTreeSet<&str> = analysis.job.selected().flat_map(resources::files_with_inline_io).collect();
    let others = if paths.len() > 1 { format!(" and {} more files", paths.len() - 1) } else { String::new() };
    let first = paths.first()?;
    Some(format!(
        "The I/O bytes of {first}{others} may be too low: getc_unlocked or putc_unlocked was compiled inline, \
         where kymo cannot count it."
    ))
}
