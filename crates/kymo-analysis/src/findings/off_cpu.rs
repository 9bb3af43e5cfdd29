//! Much time outside the program's own code: `system_time` in page faults and system calls, `blocked` in sleep and I/O.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::{By, FunctionId, Location, Metric, Process, SourceSite};
use kymo_profile::{BLOCKED, SYSTEM, program_site};
use kymo_waits::replay::{Change, Scenario, Work};
use kymo_waits::{Activity, State};
use serde::Serialize;

use crate::Analysis;
use crate::finding::{Evidence, Finding, ranks_of};
use crate::fixes::{Fix, Suspects};
use crate::wall_time::unplaced_sleep_s;

const MOST_SUSPECTS: usize = 3;
const LEAST_SUSPECT_SHARE: f64 = 0.01;
/// Every program has some such time.
const LEAST_GAIN_SHARE: f64 = 0.1;
const LEAST_GAIN_S: f64 = 0.1;
/// A call with this much of its time in the kernel or asleep is there for that, and its user time would go with it.
const LEAST_SHARE_OF_CALL: f64 = 1.0 / 3.0;
/// Of fresh pages, in a virtual machine.
const SLOWEST_TOUCH_BYTES_A_SECOND: f64 = 0.5e9;
const NEARLY_ALL: f64 = 0.9;
/// Parts of the names of the functions whose kernel time is that of getting and giving back memory.
const MEMORY_CALLS: [&str; 9] =
    ["alloc", "free", "operator new", "operator delete", "memset", "memcpy", "memmove", "map", "brk"];

/// One function's time in the kernel and asleep. Its seconds are sums over processes.
#[derive(Default)]
struct OffCpu<'a> {
    /// `None` for the time that is in no sample.
    function: Option<FunctionId>,
    lines: Vec<Activity>,
    by_line: BTreeMap<Location, f64>,
    kernel_s: f64,
    asleep_s: f64,
    by_process: Vec<(&'a Process, f64)>,
    /// Whether some of its kernel time goes on for much of the run.
    recurs: bool,
}

impl OffCpu<'_> {
    fn most_s(&self) -> f64 {
        self.by_process.iter().map(|it| it.1).fold(0.0, f64::max)
    }

    fn is_in_kernel(&self) -> bool {
        self.kernel_s >= self.asleep_s
    }

    /// Whether touching the process's memory once would take as long, so that no reuse could save it.
    fn may_be_first_touch(&self) -> bool {
        let bytes = |process: &Process| process.recorded.usages.last().map_or(0, |usage| usage.max_rss_bytes) as f64;
        !self.recurs
            && self.by_process.iter().all(|&(process, time_s)| time_s <= bytes(process) / SLOWEST_TOUCH_BYTES_A_SECOND)
    }

    /// From 1, where one process has it all, to the number of processes.
    fn breadth(&self) -> f64 {
        (self.kernel_s + self.asleep_s) / self.most_s()
    }
}

fn by_function(analysis: &Analysis) -> Vec<OffCpu<'_>> {
    let mut all: BTreeMap<FunctionId, OffCpu> = BTreeMap::new();
    // By line: its time in user code, and the part of that in libraries.
    let mut user_s: BTreeMap<Activity, (f64, f64)> = BTreeMap::new();
    for process in &analysis.job.processes {
        for line in &analysis.workloads().of(process).path {
            let (Some(location), time_s) = (analysis.activities().location(line.activity), f64::from(line.time_s))
            else {
                continue;
            };
            if line.activity.state() == State::User {
                let (all_s, library_s) = user_s.entry(line.activity).or_default();
                (*all_s, *library_s) = (*all_s + time_s, *library_s + f64::from(line.library_s));
                continue;
            }
            let it = all.entry(location.function).or_default();
            *if line.activity.state() == State::Kernel { &mut it.kernel_s } else { &mut it.asleep_s } += time_s;
            *it.by_line.entry(location).or_default() += time_s;
            it.lines.push(line.activity);
            it.recurs |= line.activity.state() == State::Kernel && f64::from(line.span_s) >= process.recorded_s() / 2.0;
            match it.by_process.last_mut().filter(|last| last.0.index == process.index) {
                Some(last) => last.1 += time_s,
                None => it.by_process.push((process, time_s)),
            }
        }
    }
    for (line, (user_s, library_s)) in user_s {
        if let Some(location) = analysis.activities().location(line)
            && let Some(it) = all.get_mut(&location.function)
            && it.by_line.get(&location).is_some_and(|off_s| *off_s >= LEAST_SHARE_OF_CALL * (off_s + user_s))
            && library_s >= NEARLY_ALL * user_s
        {
            it.lines.push(line);
        }
    }
    all.into_iter().map(|(function, it)| OffCpu { function: Some(function), ..it }).collect()
}

/// The time outside MPI of processes of one thread that is neither in a sample nor spent in user code or without a core.
fn unplaced(analysis: &Analysis) -> OffCpu<'_> {
    let mut unplaced = OffCpu::default();
    let is_sampled = |it: &&Process| analysis.job.period_s(it).is_some() && analysis.workloads().of(it).width == 1;
    for process in analysis.working_processes().filter(is_sampled) {
        let (split, samples) = (analysis.workloads().of(process).split, process.recorded.samples.totals());
        let preempted_s: f64 = process.working_threads().iter().filter_map(|thread| thread.preempted_s).sum();
        let other_s =
            (preempted_s + (process.cpu.user_s - samples.user_ns() as f64 / 1e9).max(0.0)) * process.selected_share();
        let sampled_s = split.user_s + split.kernel_s + split.asleep_s + split.waiting_s;
        let sampled_s = sampled_s + if process.recorded.mpi.is_used { 0.0 } else { split.in_mpi_s };
        let time_s = (analysis.outside_mpi_s(process) - sampled_s - other_s).max(0.0);
        let kernel_s = (process.cpu.system_s - samples.kernel_weight as f64 / 1e9) * process.selected_share();
        let kernel_s = kernel_s.max(0.0).min(time_s);
        let asleep_s = unplaced_sleep_s(process).min(time_s - kernel_s);
        (unplaced.kernel_s, unplaced.asleep_s) = (unplaced.kernel_s + kernel_s, unplaced.asleep_s + asleep_s);
        unplaced.by_process.push((process, kernel_s + asleep_s));
    }
    unplaced
}

/// The largest first. Memory is often got in one function, touched in a second and given back in a third, so functions
/// with kernel time in the same processes are one suspect.
fn largest(analysis: &Analysis) -> Vec<OffCpu<'_>> {
    let mut all = by_function(analysis);
    all.retain(|it| it.most_s() >= analysis.least_gain_s(LEAST_SUSPECT_SHARE));
    all.sort_by(|a, b| b.most_s().total_cmp(&a.most_s()));
    let mut joined: Vec<OffCpu> = Vec::new();
    for next in all {
        let is_alike = |it: &&mut OffCpu| {
            it.is_in_kernel() && next.is_in_kernel() && (2.0 / 3.0..1.5).contains(&(it.breadth() / next.breadth()))
        };
        match joined.iter_mut().find(is_alike) {
            Some(first) => {
                first.lines.extend(next.lines);
                first.by_line.extend(next.by_line);
            }
            None => joined.push(next),
        }
    }
    joined.truncate(MOST_SUSPECTS);
    joined.extend(Some(unplaced(analysis)).filter(|it| it.most_s() >= analysis.least_gain_s(LEAST_GAIN_SHARE / 2.0)));
    joined
}

pub fn suspects(analysis: &Analysis) -> Suspects {
    let suspect = |OffCpu { function, lines, .. }| {
        let work = function.map_or(Work::Unplaced, |_| Work::Lines(BTreeSet::from_iter(lines).into_iter().collect()));
        (Fix::Remove(function), Scenario::of([Change::removing(work)]))
    };
    largest(analysis).into_iter().map(suspect).collect()
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    largest(analysis).iter().filter_map(|suspect| describe(analysis, suspect)).collect()
}

fn describe(analysis: &Analysis, suspect: &OffCpu) -> Option<Finding> {
    let least_s = analysis.least_gain_s(LEAST_GAIN_SHARE).max(LEAST_GAIN_S);
    // The replay cannot tell what the time in no sample was, and removes all of it.
    let most_s = if suspect.function.is_some() { f64::MAX } else { suspect.most_s() };
    let gain_s = Some(analysis.gains().get(&Fix::Remove(suspect.function))?.min(most_s)).filter(|&it| it >= least_s)?;
    let affected = suspect.by_process.iter().filter(|it| it.1 >= suspect.most_s() / 4.0).map(|&(process, _)| process);
    affected.clone().find(|process| analysis.job.is_selected(process))?;
    let lines = suspect.by_line.iter().filter(|(line, _)| Some(line.function) == suspect.function);
    let line = lines.max_by(|a, b| a.1.total_cmp(b.1));
    let (is_in_kernel, site) = (suspect.is_in_kernel(), line.map(|(&line, _)| analysis.code.source_site(line)));
    let Remedy { callee, is_memory, mut advice } = Remedy::of(analysis, line.map(|it| *it.0), is_in_kernel);
    let is_first_touch = is_memory && suspect.may_be_first_touch();
    if is_first_touch {
        advice = "Use less memory, or ask for huge pages with madvise.".to_owned();
    }
    let all_s = if line.is_some() { suspect.by_line.values().sum() } else { suspect.kernel_s + suspect.asleep_s };
    let finding = Finding {
        ranks: ranks_of(affected.clone()),
        sites: vec![site.unwrap_or_else(|| SourceSite::named(if is_in_kernel { SYSTEM } else { BLOCKED }))],
        gain_s: (!is_first_touch).then_some(gain_s),
        concerns_s: is_first_touch.then_some(gain_s),
        advice: Some(advice),
        ..Finding::default()
    };
    let place = Place {
        // The replay also counts the like time that the samples missed.
        time_s: (all_s / suspect.breadth()).max(gain_s),
        wall_s: analysis.job.selected_wall_s(),
        share_at_line: line.map(|(_, line_s)| line_s / all_s),
        callee,
    };
    Some(if is_in_kernel {
        finding.with_evidence(SystemTime { place, is_memory })
    } else {
        finding.with_evidence(Blocked { place })
    })
}

/// What a line's time in the kernel or asleep is for, and what to do about it.
pub struct Remedy {
    /// The library's function that the line calls.
    pub callee: Option<String>,
    is_memory: bool,
    pub advice: String,
}

impl Remedy {
    /// `line` is `None` for time that is in no sample.
    pub fn of(analysis: &Analysis, line: Option<Location>, is_in_kernel: bool) -> Self {
        let callee = line.and_then(|line| callee(analysis, line));
        let is_for_memory = |name: &String| MEMORY_CALLS.iter().any(|part| name.contains(part));
        let is_memory = is_in_kernel && line.is_some() && callee.as_ref().is_none_or(is_for_memory);
        let advice = match (&callee, is_in_kernel) {
            (_, true) if line.is_none() => {
                "Find its page faults or system calls with `kymo run --heap --io`.".to_owned()
            }
            (_, false) if line.is_none() => {
                "Find its sleep or I/O with `kymo run --io`, and shorten or overlap that.".to_owned()
            }
            (Some(callee), true) if !is_memory => {
                format!("Gather the data, and call {callee} less often with more of it.")
            }
            (_, true) => "Allocate that memory once, and reuse it.".to_owned(),
            (Some(callee), false) if callee.contains("sleep") => "Sleep less, or do other work meanwhile.".to_owned(),
            (_, false) => "Do that less often, or on another thread while the work goes on.".to_owned(),
        };
        Self { callee, is_memory, advice }
    }
}

/// The library's function in which most of a line's time in the kernel or asleep was. `None` if that is the line itself.
fn callee(analysis: &Analysis, line: Location) -> Option<String> {
    let (code, mut by_callee) = (&analysis.code, BTreeMap::<&str, u64>::new());
    let stacks = analysis.profile.by_place_of(&Metric::Cpu, &analysis.job, By::Job);
    for (stack, amount) in stacks.values().flat_map(|stacks| stacks.with_parts()) {
        let is_here =
            |site: Location| site == line || site.line.is_some() && (site.file, site.line) == (line.file, line.line);
        if let Some((site, &leaf)) = program_site(code, &stack).filter(|&site| is_here(site)).zip(stack.last()) {
            let is_inlined = code.function(leaf.function).module == code.function(site.function).module;
            let name = if is_inlined { "" } else { code.name(leaf) };
            *by_callee.entry(name).or_default() += amount.system_ns.saturating_add(amount.blocked_ns) / 1000;
        }
    }
    let (name, _) = by_callee.into_iter().max_by_key(|&(_, time)| time)?;
    (!name.is_empty()).then(|| kymo_symbols::shorten(name))
}

#[derive(Serialize)]
struct Place {
    /// In the process that has most.
    time_s: f64,
    wall_s: f64,
    /// `None` for time that is in no sample.
    share_at_line: Option<f64>,
    callee: Option<String>,
}

impl Place {
    /// `0.90 s of 1.00 s, most of all in usleep from poll (input.c:12)`
    fn in_words(&self, finding: &Finding) -> String {
        let place = self.share_at_line.map_or("at no known line".to_owned(), |share| {
            let callee = self.callee.as_ref().map(|callee| format!("{callee} from ")).unwrap_or_default();
            format!("{}in {callee}{}", if share < NEARLY_ALL { "most of all " } else { "" }, finding.sites[0].short())
        });
        format!("{:.2} s of {:.2} s, {place}", self.time_s, self.wall_s)
    }
}

#[derive(Serialize)]
struct SystemTime {
    #[serde(flatten)]
    place: Place,
    is_memory: bool,
}

impl Evidence for SystemTime {
    const KIND: &str = "system_time";

    fn text(&self, finding: &Finding) -> String {
        let what = match (self.is_memory, &self.place.callee, self.place.share_at_line) {
            (true, None, _) => "page faults",
            (true, Some(_), _) => "page faults or for mapping memory",
            (false, _, Some(_)) => "system calls",
            (false, _, None) => "page faults or system calls",
        };
        let place = self.place.in_words(finding);
        match finding.gain_s {
            Some(gain_s) => {
                format!("The kernel took {place}, for {what}. Removing that would save about {gain_s:.2} s.")
            }
            None => format!("The kernel took {place}, for {what}. It looks like the first touch of that memory."),
        }
    }
}

#[derive(Serialize)]
struct Blocked {
    #[serde(flatten)]
    place: Place,
}

impl Evidence for Blocked {
    const KIND: &str = "blocked";

    fn text(&self, finding: &Finding) -> String {
        let (place, gain_s) = (self.place.in_words(finding), finding.saves_s());
        format!("The program is blocked for {place}. Removing that would save about {gain_s:.2} s.")
    }
}
