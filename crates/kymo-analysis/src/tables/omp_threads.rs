//! Gives every table that has a thread the number that OpenMP has for it.

use rustc_hash::FxHashMap;

use crate::{Analysis, Table, Value};

pub fn add(analysis: &Analysis, table: &mut Table) {
    let [Some(rank), Some(pid), Some(thread)] = ["rank", "pid", "thread"].map(|name| table.column(name)) else {
        return;
    };
    let mut numbers: FxHashMap<[Value; 3], u32> = FxHashMap::default();
    for process in analysis.job.selected() {
        for (&thread, &number) in &process.recorded.openmp_numbers {
            numbers.insert([process.rank.into(), process.pid.into(), thread.into()], number);
        }
    }
    table.add_column("omp_thread", |row| numbers.get(&[rank, pid, thread].map(|it| row[it].clone())).copied().into());
}
