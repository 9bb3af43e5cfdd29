//! A job's snapshot as text: merged stacks, and the parts of `kymo top`.

use std::collections::BTreeMap;
use std::path::Path;

use kymo_analysis::live::{Group, JobSnapshot, ProcessSnapshot, Reading, State, Status, ThreadSnapshot, WINDOW_S};
use kymo_analysis::{Rank, Ranks, ThreadNumber, symbols};

use super::columns::{Align, aligned, printable};

/// The most entries of each kind of list. JSON and CSV have all.
const MOST_LINES: usize = 8;
const MOST_FRAMES: usize = 48;

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(&line) + "\n").collect()
}

fn abridged(mut items: Vec<String>, most: usize, indent: &str) -> Vec<String> {
    if items.len() > most + 1 {
        items.splice(most - 1..items.len() - 1, [format!("{indent}... {} more", items.len() - most)]);
    }
    items
}

fn seconds(values: impl Iterator<Item = f64> + Clone) -> String {
    let [least, most] = [f64::min, f64::max].map(|pick| format!("{:.1}", values.clone().reduce(pick).unwrap_or(0.0)));
    if least == most { format!("{most} s") } else { format!("{least} to {most} s") }
}

fn who<'a>(processes: impl Iterator<Item = &'a ProcessSnapshot> + Clone) -> String {
    let ranks: Ranks = processes.clone().filter_map(|process| process.rank).collect();
    let mut names: Vec<String> = (ranks.count() > 0).then(|| ranks.to_string()).into_iter().collect();
    names.extend(processes.filter(|it| it.rank.is_none()).map(|it| format!("pid {} ({})", it.pid, it.program)));
    names.dedup();
    abridged(names, MOST_LINES, "").join(", ")
}

/// The job in a line, and any deadlock.
pub fn heading(moment: &JobSnapshot, experiment: &Path) -> String {
    let (count, live) = (moment.processes.len(), moment.processes.iter().filter(|it| !it.threads.is_empty()));
    let when = match (moment.is_running, live.clone().next()) {
        (true, None) => "running".to_owned(),
        (true, Some(_)) => format!("running, data {} old", seconds(live.map(|it| it.age_s))),
        (false, None) => "the job has ended; see `kymo report`".to_owned(),
        (false, Some(_)) => "the job was killed; this is its last moment".to_owned(),
    };
    let mut text =
        vec![format!("{}: {count} process{}, {when}", experiment.display(), if count == 1 { "" } else { "es" })];
    let cycle = |cycle: &Vec<(Rank, String)>| {
        let steps =
            abridged(cycle.iter().map(|(rank, call)| format!("rank {rank} ({call})")).collect(), MOST_LINES, "");
        format!("{} -> rank {}", steps.join(" -> "), cycle[0].0)
    };
    let certain = moment.deadlocks.cycles.iter().map(|it| format!("Deadlock: {}", cycle(it)));
    let possible = moment.deadlocks.possible_cycles.iter();
    let possible = possible.map(|it| format!("Possible deadlock, unless a send is only slow: {}", cycle(it)));
    text.extend(abridged(certain.chain(possible).collect(), MOST_LINES, ""));
    let stuck = &moment.deadlocks.stuck;
    if stuck.count() > moment.deadlocks.cycles.iter().map(|cycle| cycle.len() as u64).sum() {
        text.push(format!("Cannot go on: {stuck}"));
    }
    lines(text)
}

fn doing(state: State, thread: Option<&ThreadSnapshot>) -> String {
    match (state, thread.and_then(|thread| thread.call.as_ref())) {
        (State::Mpi, Some(call)) => format!("in {call}"),
        (State::Unknown, _) => "not seen of late".to_owned(),
        _ => state.name().to_owned(),
    }
}

fn group(group: &Group, is_running: bool) -> String {
    let (process, first) = group[0];
    let in_teams: Option<Vec<u32>> = group.iter().map(|(_, thread)| thread.openmp_number).collect();
    let threads = match in_teams {
        Some(numbers) => Ranks::of_numbers(numbers).called("OpenMP thread"),
        None => Ranks::of_numbers(group.iter().map(|(_, thread)| thread.number.0)).called("thread"),
    };
    let mut title = who(group.iter().map(|(process, _)| *process));
    if group.iter().any(|(_, thread)| thread.number != ThreadNumber::MAIN) {
        title += &format!(", {threads}");
    }
    title += &format!(": {}", doing(first.state, Some(first)));
    let waits = group.iter().filter_map(|(process, thread)| Some((*process, thread.wait.as_ref()?)));
    if waits.clone().next().is_some() {
        title += &format!(" for {}", seconds(waits.clone().map(|(_, wait)| wait.waited_s)));
    }
    let age = seconds(group.iter().filter_map(|(_, thread)| thread.age_s));
    title += &match (first.stack.is_empty(), first.is_current, is_running) {
        (true, ..) => "; no stack was taken".to_owned(),
        (_, true, _) => format!("; stack {age} old"),
        (_, false, true) => format!("; its place is unknown, and this is where it was {age} ago"),
        (_, false, false) => format!("; its place is unknown, and this is where it was {age} before the end"),
    };
    if process.status == Status::Silent {
        title += "; it has stopped writing, and may be gone";
    }
    let mut by_text: Vec<(&str, &ProcessSnapshot)> = waits.map(|(process, wait)| (&*wait.text, process)).collect();
    by_text.retain(|(text, _)| !text.is_empty());
    by_text.sort_by_key(|&(text, _)| text);
    let mut alike: Vec<_> = by_text.chunk_by(|a, b| a.0 == b.0).collect();
    alike.sort_by_key(|same| same[0].1.rank);
    let reasons = alike.iter().map(|same| format!("  {}: {}", who(same.iter().map(|it| it.1)), same[0].0));
    let mut text = [vec![title], abridged(reasons.collect(), MOST_LINES, "  ")].concat();
    let unrecorded = group.iter().filter(|(_, it)| it.state == State::Mpi && it.wait.is_none()).map(|it| it.0);
    if unrecorded.clone().next().is_some() {
        text.push(format!("  {}: this call's entry is not recorded, so its peers are unknown", who(unrecorded)));
    }
    text.extend(abridged(first.stack.iter().rev().map(|site| format!("    {site}")).collect(), MOST_FRAMES, "    "));
    lines(text)
}

pub fn stacks(moment: &JobSnapshot, experiment: &Path) -> String {
    let mut parts = vec![heading(moment, experiment)];
    for status in [Status::Exited, Status::Killed] {
        let ended = moment.processes.iter().filter(|it| it.threads.is_empty() && it.status == status);
        parts.extend(ended.clone().next().map(|_| lines([format!("{}: {}", who(ended), status.name())])));
    }
    parts.extend(moment.groups().iter().map(|it| group(it, moment.is_running)));
    parts.join("\n")
}

/// Which ranks do what, the commonest first.
pub fn states(moment: &JobSnapshot) -> String {
    let mut by_state: BTreeMap<String, Vec<&ProcessSnapshot>> = BTreeMap::new();
    moment.processes.iter().for_each(|it| by_state.entry(doing(it.state(), it.leading_thread())).or_default().push(it));
    let mut states: Vec<_> = by_state.into_iter().collect();
    states.sort_by_key(|(_, processes)| std::cmp::Reverse(processes.len()));
    let line =
        |(state, all): (String, Vec<&ProcessSnapshot>)| format!("{:>6} {state}: {}", all.len(), who(all.into_iter()));
    lines(abridged(states.into_iter().map(line).collect(), MOST_LINES, "       "))
}

pub fn hot_functions(moment: &JobSnapshot, most: usize) -> String {
    let sampled = moment.functions.iter().filter(|function| function.self_s > 0.0);
    let figures = sampled.map(|function| (&function.name, function.self_s, function.total_s));
    let all_s: f64 = figures.clone().map(|(_, own_s, _)| own_s).sum();
    if all_s == 0.0 {
        return format!("No samples in the last {WINDOW_S} s.\n");
    }
    let mut rows =
        vec![vec!["self".into(), "total".into(), format!("function, of {all_s:.1} CPU s in the last {WINDOW_S} s")]];
    let share = |part_s: f64| format!("{:.1}%", 100.0 * part_s / all_s);
    rows.extend(figures.take(most).map(|(name, own, total)| vec![share(own), share(total), symbols::shorten(name)]));
    aligned(&rows, &[Align::Right, Align::Right, Align::Left])
}

fn figure(value: f64) -> String {
    if value.fract() == 0.0 || value.abs() >= 100.0 { format!("{value:.0}") } else { format!("{value:.3}") }
}

fn process_row(process: &ProcessSnapshot) -> Vec<String> {
    let thread = process.leading_thread();
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let rss = process.counters.iter().find(|it| it.name == "process.rss");
    let counter = |Reading { name, value, per_second }: &Reading| {
        format!("{name}={}{}", figure(*value), per_second.map_or(String::new(), |it| format!(" ({}/s)", figure(it))))
    };
    let wait = thread.and_then(|it| it.wait.as_ref()).map(|it| format!("{:.1} s {}", it.waited_s, it.text));
    let function = thread.filter(|it| it.is_current && it.state != State::Mpi).and_then(|it| it.function.clone());
    let counters = process.counters.iter().filter(|it| !it.name.starts_with("process.")).map(counter);
    vec![
        or_dash(process.rank.map(|rank| rank.to_string())),
        process.pid.to_string(),
        or_dash(process.cpu.map(|cores| format!("{:.0}%", 100.0 * cores))),
        or_dash(rss.map(|it| format!("{:.0} MiB", it.value / f64::from(1 << 20)))),
        format!("{:.1} s", process.age_s),
        if thread.is_none() { process.status.name().to_owned() } else { doing(process.state(), thread) },
        wait.or(function).unwrap_or_default(),
        counters.collect::<Vec<_>>().join("  "),
    ]
}

pub fn processes(processes: &[ProcessSnapshot]) -> String {
    let mut rows = vec![["rank", "pid", "cpu", "rss", "age", "state", "where", "counters"].map(String::from).to_vec()];
    rows.extend(processes.iter().map(process_row));
    aligned(&rows, &[[Align::Right; 5].as_slice(), &[Align::Left; 3]].concat())
}
