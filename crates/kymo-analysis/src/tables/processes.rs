//! One row for each exec image, or for each of its threads. Rows never merge.

use kymo_format::chunk::MetricId;
use kymo_job::{Ending, Process, SampleTotals, Thread, ThreadNumber};

use crate::{Analysis, By, Table, Value};

const COLUMNS: [&str; 18] = [
    "host",
    "command",
    "status",
    "exit_code",
    "signal",
    "threads",
    "wall_s",
    "cpu_s",
    "system_s",
    "startup_s",
    "blocked_s",
    "preempted_s",
    "sampled_s",
    "samples",
    "incomplete_stacks",
    "dropped_events",
    "overhead_s",
    "job",
];

#[derive(Clone, Copy)]
enum Subject {
    Process,
    Thread(ThreadNumber),
    SummedThreads,
}

/// What differs between a process's row and a thread's.
#[derive(Default)]
struct Measures {
    threads: u64,
    wall_s: Option<f64>,
    cpu_s: Option<f64>,
    system_s: Option<f64>,
    startup_s: Option<f64>,
    blocked_s: Option<f64>,
    preempted_s: Option<f64>,
    samples: SampleTotals,
    dropped_events: Option<u64>,
}

pub fn build(analysis: &Analysis, by: By) -> Table {
    let place: &[&str] = if by == By::Thread { &["rank", "pid", "thread"] } else { &["rank", "pid"] };
    let mut table = Table::new(&[place, &COLUMNS].concat());
    for process in analysis.job.selected() {
        if by == By::Thread {
            for thread in process.threads() {
                let measures = of_thread(process, &thread);
                table.push(row(analysis, process, Subject::Thread(thread.number), measures));
            }
            if let Some(measures) = of_summed_threads(process) {
                table.push(row(analysis, process, Subject::SummedThreads, measures));
            }
        } else {
            table.push(row(analysis, process, Subject::Process, of_process(process)));
        }
    }
    table.sorted()
}

fn of_process(process: &Process) -> Measures {
    let span = process.range.clip(process.start_s, process.end_s).unwrap_or_default();
    let is_whole = span == (process.start_s, process.end_s);
    let cpu = process.cpu_between(span.0, span.1);
    let threads = process.threads();
    let losses = process.recorded.losses;
    Measures {
        threads: process.summed_threads().count.saturating_add(threads.len() as u64),
        wall_s: Some(span.1 - span.0),
        cpu_s: Some(cpu.total_s()),
        system_s: Some(cpu.system_s),
        startup_s: Some(process.startup.user_s).filter(|_| is_whole),
        blocked_s: threads.first().and_then(|first| first.blocked_s).filter(|_| is_whole),
        preempted_s: threads.iter().filter_map(|thread| thread.preempted_s).reduce(|a, b| a + b).filter(|_| is_whole),
        samples: process.selected_samples().totals(),
        dropped_events: Some(losses.samples.saturating_add(losses.events)),
    }
}

fn of_thread(process: &Process, thread: &Thread) -> Measures {
    let span = thread.span_s.map(|(first_s, last_s)| process.range.clip(first_s, last_s).unwrap_or_default());
    let is_whole = span.is_some() && span == thread.span_s;
    Measures {
        threads: 1,
        wall_s: span.map(|(from_s, to_s)| to_s - from_s),
        cpu_s: Some(thread.cpu_s).filter(|_| is_whole),
        blocked_s: thread.blocked_s.filter(|_| is_whole),
        preempted_s: thread.preempted_s.filter(|_| is_whole),
        samples: process.selected_samples().of_thread(MetricId::CPU, thread.number).unwrap_or_default(),
        ..Measures::default()
    }
}

fn of_summed_threads(process: &Process) -> Option<Measures> {
    let summed = Some(process.summed_threads()).filter(|summed| summed.count > 0)?;
    let cpu_s = Some(summed.cpu_s).filter(|_| process.is_whole());
    Some(Measures { threads: summed.count, cpu_s, ..Measures::default() })
}

fn row(analysis: &Analysis, process: &Process, subject: Subject, measures: Measures) -> Vec<Value> {
    let (status, exit_code, signal) = match process.ending {
        Ending::Exited(code) => ("exited", Some(code), None),
        Ending::Replaced => ("exited", None, None),
        Ending::Signaled(signal) => ("signaled", None, Some(signal)),
        Ending::Running => ("running", None, None),
        Ending::Unseen => ("incomplete", None, None),
    };
    let Measures { threads, wall_s, cpu_s, system_s, startup_s, blocked_s, preempted_s, samples, dropped_events } =
        measures;
    let mut row = vec![process.rank.into(), process.pid.into()];
    let (thread, overhead_s) = match subject {
        Subject::Process => (None, analysis.overhead(process, None).total_s()),
        Subject::Thread(number) => (Some(number.into()), analysis.overhead(process, Some(number)).total_s()),
        Subject::SummedThreads => (Some(Value::Null), 0.0),
    };
    row.extend(thread);
    row.extend([process.recorded.identity.host.as_str().into(), process.command().into()]);
    row.extend([status.into(), exit_code.into(), signal.into(), threads.into()]);
    row.extend([wall_s, cpu_s, system_s, startup_s, blocked_s, preempted_s].map(Value::seconds));
    row.extend([Value::from_nanoseconds(samples.user_ns()), samples.samples.into(), samples.incomplete_stacks.into()]);
    row.extend([dropped_events.into(), Value::seconds(overhead_s), process.job.into()]);
    row
}
