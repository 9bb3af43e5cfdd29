//! Tables of a running job's snapshot.

use std::collections::BTreeSet;

use kymo_job::Rank;
pub use kymo_live::*;
use rustc_hash::FxHashMap;

use crate::table::{Table, Value};

fn identity(process: &ProcessSnapshot) -> Vec<Value> {
    vec![process.rank.into(), process.pid.into(), process.host.as_str().into(), process.status.name().into()]
}

const IDENTITY: [&str; 4] = ["rank", "pid", "host", "status"];
const WAIT: [&str; 5] = ["call", "waited_s", "waits_for", "detail", "stuck"];

fn wait_cells(thread: Option<&ThreadSnapshot>) -> [Value; WAIT.len()] {
    let wait = thread.and_then(|thread| thread.wait.as_ref());
    [
        thread.and_then(|thread| thread.call.clone()).into(),
        Value::seconds(wait.map(|wait| wait.waited_s)),
        wait.filter(|wait| wait.peers.count() > 0).map(|wait| wait.peers.list()).into(),
        wait.filter(|wait| !wait.text.is_empty()).map(|wait| wait.text.as_str()).into(),
        wait.is_some_and(|wait| wait.is_stuck).into(),
    ]
}

/// One row a thread, and one for each process that has ended.
pub fn stacks_table(moment: &JobSnapshot) -> Table {
    let place = ["cycle", "possible_cycle", "age_s", "current", "stack", "omp_thread"];
    let mut table = Table::new(&[&["group"], &IDENTITY[..], &["thread", "state"], &WAIT, &place].concat());
    let cycles: [FxHashMap<Rank, u32>; 2] = [&moment.deadlocks.cycles, &moment.deadlocks.possible_cycles].map(|all| {
        (1..).zip(all).flat_map(|(number, cycle)| cycle.iter().map(move |(rank, _)| (*rank, number))).collect()
    });
    let groups = moment.groups();
    let threads =
        (1u32..).zip(&groups).flat_map(|(number, it)| it.iter().map(move |it| (Some(number), it.0, Some(it.1))));
    let ended = moment.processes.iter().filter(|it| it.threads.is_empty()).map(|process| (None, process, None));
    for (group, process, thread) in threads.chain(ended) {
        let mut row = [vec![group.into()], identity(process)].concat();
        row.extend([thread.map(|it| it.number).into(), thread.map_or(State::Ended, |it| it.state).name().into()]);
        row.extend(wait_cells(thread));
        let waiting_rank = process.rank.filter(|_| thread.is_some_and(|it| it.wait.is_some()));
        row.extend(cycles.iter().map(|numbers| waiting_rank.and_then(|it| numbers.get(&it).copied()).into()));
        row.extend([
            Value::seconds(thread.and_then(|it| it.age_s)),
            thread.map(|it| it.is_current).into(),
            thread.filter(|it| !it.stack.is_empty()).map(|it| it.stack.join(";")).into(),
            thread.and_then(|it| it.openmp_number).into(),
        ]);
        table.push(row);
    }
    table
}

/// One row a process, with a column for each counter.
pub fn processes_table(moment: &JobSnapshot) -> Table {
    let counters: BTreeSet<&str> = moment.processes.iter().flat_map(|it| &it.counters).map(|it| &*it.name).collect();
    let fixed = [&IDENTITY[..], &["state"], &WAIT, &["function", "cpu", "age_s"]].concat();
    let names: Vec<String> = counters.iter().map(|name| format!("counter:{name}")).collect();
    let mut table = Table::new(&fixed.into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>());
    for process in &moment.processes {
        let (mut row, thread) = (identity(process), process.leading_thread());
        row.push(process.state().name().into());
        row.extend(wait_cells(thread));
        let function = thread.filter(|it| it.is_current).and_then(|it| it.function.clone());
        row.extend([function.into(), process.cpu.into(), Value::seconds(process.age_s)]);
        let value = |name: &&str| process.counters.iter().find(|it| it.name == *name).map(|it| it.value).into();
        row.extend(counters.iter().map::<Value, _>(value));
        table.push(row);
    }
    table
}

pub fn functions_table(moment: &JobSnapshot) -> Table {
    let mut table = Table::new(&["function", "self_s", "total_s"]);
    for function in &moment.functions {
        table.push(vec![function.name.as_str().into(), function.self_s.into(), function.total_s.into()]);
    }
    table
}
