//! The selected metric on each line of one function, and how often it ran.

use std::collections::{BTreeMap, BTreeSet};

use kymo_profile::OwnAndTotal;

use crate::{Analysis, By, Table, Value};

impl Analysis {
    /// `file`, `line`, the metric's two columns, `count` and `vector_bits`, in the order of the source.
    /// A line's total includes what it calls. Only a loop's own statement has `vector_bits`.
    pub fn function_lines(&self, function: &str) -> Table {
        let mut lines: BTreeMap<(Option<&str>, Option<u32>), OwnAndTotal> = BTreeMap::new();
        for stacks in self.profile.by_place(&self.job, By::Job).values() {
            for (stack, amount) in stacks.iter() {
                let mut counted = BTreeSet::new();
                for (height, &location) in stack.iter().rev().enumerate() {
                    let line = (self.code.file(location), location.line);
                    if self.code.name(location) == function && counted.insert(line) {
                        lines.entry(line).or_default().add(amount, height == 0);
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
        let loops = if lines.is_empty() { Vec::new() } else { self.loop_lines(function) };
        let bits = BTreeMap::from_iter(loops.iter().map(|it| ((Some(&*it.file), Some(it.line)), it.width.bits(None))));
        bits.keys().for_each(|&line| _ = lines.entry(line).or_default());
        let mut table =
            Table::new(&[&["file", "line"][..], &self.metric().columns(), &["count", "vector_bits"]].concat());
        for ((file, line), time) in lines {
            let [own, total] = [time.own, time.total].map(|amount| Value::from_amount(self.metric(), amount));
            let (count, bits) = (counts.get(&(file, line)).copied(), bits.get(&(file, line)).copied().flatten());
            table.push(vec![file.into(), line.into(), own, total, count.into(), bits.into()]);
        }
        table
    }
}
