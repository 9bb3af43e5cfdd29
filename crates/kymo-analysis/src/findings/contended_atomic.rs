//! Several threads of a process that spend much of their time on one line's atomic instructions.
//!
//! Samples hold no data addresses and no counts of iterations. So they show contention only where the instruction itself
//! names its variable. Elsewhere the threads may each have their own, and the text says so.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::SourceSite;
use kymo_profile::is_programs_own;
use kymo_profile::machine_code::{HotStack, InstructionId, own_site};
use serde::Serialize;

use super::concerned_time::{ConcernedTime, by_thread};
use crate::Analysis;
use crate::code_suspects::may_matter;
use crate::finding::{Evidence, Finding};

/// Of a thread's time in user code.
const LEAST_SHARE: f64 = 0.25;
/// A thread with less than this share of the busiest one's time there hardly gets in its way.
const LEAST_SHARE_OF_BUSIEST: f64 = 0.1;
/// How the functions begin that compilers call in place of an atomic instruction.
const HELPERS: [&str; 3] = ["__aarch64_", "__atomic_", "libat_"];

#[derive(Default)]
struct AtomicLine {
    instructions: BTreeSet<InstructionId>,
    cpu_ns: f64,
}

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let code = analysis.hot_code();
    let mut lines: BTreeMap<SourceSite, AtomicLine> = BTreeMap::new();
    for stack in code.stacks.iter().filter(|stack| code.decoded.instruction(stack.cause).work.is_atomic) {
        let line = lines.entry(site(analysis, stack)).or_default();
        line.instructions.insert(stack.cause);
        line.cpu_ns += stack.samples.user_ns as f64;
    }
    // Several lines may call one helper, whose time then goes to the hottest.
    let mut lines = Vec::from_iter(lines);
    lines.sort_by(|a, b| b.1.cpu_ns.total_cmp(&a.1.cpu_ns));
    let mut seen = BTreeSet::new();
    lines.retain(|(_, line)| line.instructions.iter().filter(|&&id| seen.insert(id)).count() > 0);
    lines
        .into_iter()
        .take_while(|(_, line)| may_matter(&analysis.job, line.cpu_ns))
        .filter_map(|it| at_line(analysis, it))
        .collect()
}

/// The program's own line, which may lie in a caller.
fn site(analysis: &Analysis, stack: &HotStack) -> SourceSite {
    let (names, instruction) = (&analysis.code, analysis.hot_code().decoded.instruction(stack.cause));
    let is_helper = |name: &str| HELPERS.iter().any(|prefix| name.starts_with(prefix));
    let own = own_site(&instruction.frames).unwrap_or_else(SourceSite::unknown);
    if !is_helper(&own.function) && !kymo_profile::is_standard_function(&own.function) {
        return own;
    }
    let mut callers = analysis.profile.tree.upwards(stack.samples.named);
    callers.find(|&at| is_programs_own(names, at) && !is_helper(names.name(at))).map_or(own, |at| names.source_site(at))
}

fn at_line(analysis: &Analysis, (site, line): (SourceSite, AtomicLine)) -> Option<Finding> {
    let (mut threads, mut atomic_s, mut all_s) = (0, 0.0, 0.0);
    let time = ConcernedTime::of_processes(analysis, |process| {
        let mut times = by_thread(analysis, process, |cause| line.instructions.contains(&cause));
        times.retain(|time| time.concerned_s > LEAST_SHARE * time.all_s);
        let busiest_s = times.iter().map(|time| time.concerned_s).fold(0.0, f64::max);
        times.retain(|time| time.concerned_s >= LEAST_SHARE_OF_BUSIEST * busiest_s);
        if times.len() < 2 {
            return 0.0;
        }
        threads = times.len().max(threads);
        atomic_s += times.iter().map(|time| time.concerned_s).sum::<f64>();
        all_s += times.iter().map(|time| time.all_s).sum::<f64>();
        busiest_s
    })?;
    let code = &analysis.hot_code().decoded;
    let is_one_variable = line.instructions.iter().all(|&id| code.instruction(id).work.uses_global);
    let advice = match is_one_variable {
        true => "Let each thread work on a private copy, and combine the copies once at the end.",
        false => "Sum in a local variable and update once, or at least give each thread's variable its own cache line.",
    };
    let finding = Finding {
        ranks: time.ranks(),
        sites: vec![site],
        concerns_s: Some(time.wall_s),
        advice: Some(advice.to_owned()),
        ..Finding::default()
    };
    Some(finding.with_evidence(HotAtomic { threads, share: atomic_s / all_s, is_one_variable, wall_s: time.wall_s }))
}

#[derive(Serialize)]
struct HotAtomic {
    /// The most in one process.
    threads: usize,
    /// Of those threads' time in user code.
    share: f64,
    /// Whether the instruction names its variable, so that all threads use the same.
    is_one_variable: bool,
    wall_s: f64,
}

impl Evidence for HotAtomic {
    const KIND: &str = "lock_contention";

    fn text(&self, finding: &Finding) -> String {
        let Self { threads, wall_s, .. } = self;
        let (site, advice) = (finding.sites[0].short(), finding.advice.as_deref().unwrap_or_default());
        let cause = match self.is_one_variable {
            true => "They take turns at one variable.",
            false => "Samples cannot tell whether they share a cache line or only run it very often.",
        };
        let percent = 100.0 * self.share;
        format!(
            "{threads} threads spend {percent:.0}% of their time, {wall_s:.2} s, on the atomic instruction in {site}. {cause} {advice}"
        )
    }
}
