//! Sampled time on each line of one function, and how often it ran.

use std::collections::{BTreeMap, BTreeSet};

use kymo_profile::FunctionTime;

use crate::{Analysis, By, Table, Value};

impl Analysis {
    /// `file`, `line`, `self_s`, `total_s` and `count`, in the order of the source.
    /// A line's total includes what it calls.
    pub fn function_lines(&self, function: &str) -> Table {
        let mut lines: BTreeMap<(Option<&str>, Option<u32>), FunctionTime> = BTreeMap::new();
        for stacks in self.profile.by_place(&self.job.processes, By::Job).values() {
            for (stack, nanoseconds) in stacks.iter() {
                let mut counted = BTreeSet::new();
                for (height, &location) in stack.iter().rev().enumerate() {
                    let line = (self.code.file(location), location.line);
                    if self.code.name(location) == function && counted.insert(line) {
                        lines.entry(line).or_default().add(nanoseconds, height == 0);
                    }
                }
            }
        }
        let mut counts: BTreeMap<_, u64> = BTreeMap::new();
        for counted in
            self.counted_code().line_counts(&self.job, By::Job).filter(|counted| counted.frame.function == function)
        {
            let line = (counted.frame.file.as_deref(), counted.frame.line);
            lines.entry(line).or_default();
            if let Some(count) = counted.count {
                let sum = counts.entry(line).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        let mut table = Table::new(&["file", "line", "self_s", "total_s", "count"]);
        for ((file, line), time) in lines {
            let [self_s, total_s] = [time.self_ns, time.total_ns].map(Value::from_nanoseconds);
            table.push(vec![file.into(), line.into(), self_s, total_s, counts.get(&(file, line)).copied().into()]);
        }
        table
    }
}
