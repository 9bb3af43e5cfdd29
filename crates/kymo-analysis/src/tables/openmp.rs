//! Each parallel region's time, and what its threads did meanwhile.

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

pub fn build(analysis: &Analysis, by: By) -> Table {
    let measures = &["calls", "threads", "time_s", "work_s", "idle_s", "lock_s", "tasks"];
    let mut rows = Aggregator::new(by, &["region"], measures).with_maxima(&["threads"]);
    for (process, times) in analysis.openmp().by_process(&analysis.job) {
        for (site, region) in &times.by_site {
            for (&thread, share) in &region.by_thread {
                let [calls, tasks] = [share.calls, share.tasks].map(|count| Value::Integer(count.round() as u64));
                let [time, work, idle, lock] = [share.time, share.work, share.idle(), share.lock].map(Value::Number);
                let measures = [calls, region.threads.into(), time, work, idle, lock, tasks];
                rows.add(by.place(process, thread), vec![site.text.as_str().into()], &measures);
            }
        }
    }
    rows.finish()
}
