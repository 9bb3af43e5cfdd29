//! Hot floating-point loops that leave the vector unit idle, or that were built for a narrower one than the host has.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;

use kymo_format::layout;
use kymo_job::{BinaryId, Process, SourceSite};
use kymo_profile::machine_code::{DecodedFunctions, LoopId, Mix};
use kymo_symbols::loops::{Iterations, Width};
use serde::Serialize;

use super::concerned_time::ConcernedTime;
use crate::Analysis;
use crate::code_suspects::may_matter;
use crate::finding::{Evidence, Finding};

/// A loop with more of its samples on loads and stores may be waiting for memory, and vectors would not shorten that.
const MOST_MEMORY_SHARE: f64 = 0.75;
const MOST_SCALAR_LOOPS: usize = 3;

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let code = analysis.hot_code();
    let mut loops: BTreeMap<LoopId, Mix> = BTreeMap::new();
    for stack in &code.stacks {
        if let Some(id) = code.decoded.loop_of(stack.cause) {
            loops.entry(id).or_default().add(&code.decoded, stack.cause, stack.samples.user_ns);
        }
    }
    loops.retain(|&id, mix| could_gain_from_vectors(&code.decoded, id, mix));

    let (mut scalar, mut narrow) = (BTreeMap::<SourceSite, Vec<_>>::new(), BTreeMap::<BinaryId, Vec<_>>::new());
    for (id, mix) in loops {
        let machine_loop = code.decoded.machine_loop(id);
        if machine_loop.width == Width::Scalar && !has_vector_version(&code.decoded, id) {
            scalar.entry(code.decoded.site(id)).or_default().push((id, mix.all));
        } else if machine_loop.is_limited_by_target {
            narrow.entry(code.decoded.functions[id.function].0).or_default().push((id, mix.all));
        }
    }
    let mut findings = Vec::from_iter(scalar.values().filter_map(|loops| scalar_loop(analysis, loops)));
    findings.sort_by(|a, b| b.concerns_s.partial_cmp(&a.concerns_s).unwrap_or(std::cmp::Ordering::Equal));
    findings.truncate(MOST_SCALAR_LOOPS);
    findings.extend(narrow.values().filter_map(|loops| narrow_loops(analysis, loops)));
    findings
}

fn could_gain_from_vectors(code: &DecodedFunctions, id: LoopId, mix: &Mix) -> bool {
    let machine_loop = code.machine_loop(id);
    let is_computing = match machine_loop.iterations {
        // Each addition waits for the one before, whether or not it also loads.
        Iterations::Reduction if machine_loop.width == Width::Scalar => true,
        Iterations::Reduction | Iterations::Independent => mix.memory < MOST_MEMORY_SHARE * mix.all,
        Iterations::Recurrence | Iterations::Scattered | Iterations::Irregular => false,
    };
    is_computing && machine_loop.has_float && code.function(id.function).unoptimised.is_none()
}

/// A scalar loop beside a vector one is its remainder, or is taken when the arrays overlap. No flag mends that.
fn has_vector_version(code: &DecodedFunctions, id: LoopId) -> bool {
    let own = code.machine_loop(id);
    let is_version = |other: &kymo_symbols::loops::Loop| match own.frames.last().and_then(|frame| frame.line) {
        Some(_) => other.frames == own.frames,
        None => other.parent == own.parent,
    };
    code.function(id.function).loops.iter().any(|other| other.width != Width::Scalar && is_version(other))
}

/// The hottest of some loops, each with its CPU time, and the time that they concern in the processes that qualify.
fn measure<'a>(
    analysis: &'a Analysis,
    loops: &[(LoopId, f64)],
    qualifies: impl Fn(&Process, LoopId) -> bool,
) -> Option<(LoopId, ConcernedTime<'a>)> {
    if !may_matter(&analysis.job, loops.iter().map(|(_, cpu_ns)| cpu_ns).sum()) {
        return None;
    }
    let (code, ids) = (&analysis.hot_code().decoded, BTreeSet::from_iter(loops.iter().map(|&(id, _)| id)));
    let time = ConcernedTime::of(analysis, |process, cause| {
        code.loop_of(cause).is_some_and(|id| ids.contains(&id) && qualifies(process, id))
    })?;
    let concerned = loops.iter().filter(|&&(id, _)| time.processes.iter().any(|process| qualifies(process, id)));
    Some((concerned.max_by(|a, b| a.1.total_cmp(&b.1))?.0, time))
}

/// `loops` are the copies of one in the source.
fn scalar_loop(analysis: &Analysis, loops: &[(LoopId, f64)]) -> Option<Finding> {
    let (id, time) = measure(analysis, loops, |_, _| true)?;
    let machine_loop = analysis.hot_code().decoded.machine_loop(id);
    let is_reduction = machine_loop.iterations == Iterations::Reduction;
    let advice = match is_reduction {
        true if machine_loop.sets_errno => "Let the compiler reorder it and leave `errno` alone, with -O3 -ffast-math.",
        false if machine_loop.sets_errno => "Its square root may set `errno`: build it with -O3 -fno-math-errno.",
        true => "Let the compiler reorder it, with `omp simd reduction` and -fopenmp-simd, or with -ffast-math.",
        false => "Build it with -O3 -march=native, and if its iterations are independent, mark it `omp simd`.",
    };
    let evidence = IdleVectorUnit { vector_bits: 0, host_bits: None, is_reduction, loops: 1, wall_s: time.wall_s };
    Some(finding(analysis, id, &time, advice).with_evidence(evidence))
}

/// `loops` are those of one binary.
fn narrow_loops(analysis: &Analysis, loops: &[(LoopId, f64)]) -> Option<Finding> {
    let code = &analysis.hot_code().decoded;
    let width = |id| code.machine_loop(id).width;
    let (id, time) =
        measure(analysis, loops, |process, id| process.vector_bits.is_some_and(|it| Width::Bits(it) > width(id)))?;
    let evidence = IdleVectorUnit {
        vector_bits: width(id).bits(None)?,
        host_bits: time.processes.iter().filter_map(|process| process.vector_bits).min(),
        is_reduction: code.machine_loop(id).iterations == Iterations::Reduction,
        loops: BTreeSet::from_iter(loops.iter().map(|&(id, _)| code.site(id))).len(),
        wall_s: time.wall_s,
    };
    let advice = "Build for this processor, with -march=native, or -mcpu=native on Arm.";
    Some(finding(analysis, id, &time, advice).with_evidence(evidence))
}

fn finding(analysis: &Analysis, id: LoopId, time: &ConcernedTime, advice: &str) -> Finding {
    let code = &analysis.hot_code().decoded;
    let path = &analysis.job.binaries.get(code.functions[id.function].0).path;
    let advice = match layout::is_users_own(path.as_os_str().as_bytes()) {
        true => advice.to_owned(),
        false => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            format!("Use a build of {name} that is tuned for this processor, in place of the system's.")
        }
    };
    let sites = vec![code.site(id)];
    Finding { ranks: time.ranks(), sites, concerns_s: Some(time.wall_s), advice: Some(advice), ..Finding::default() }
}

#[derive(Serialize)]
struct IdleVectorUnit {
    /// 0 for a scalar loop.
    vector_bits: u32,
    /// Where the fault is a narrow build: the host's vector unit.
    host_bits: Option<u32>,
    is_reduction: bool,
    loops: usize,
    wall_s: f64,
}

impl Evidence for IdleVectorUnit {
    const KIND: &str = "scalar_loop";

    fn text(&self, finding: &Finding) -> String {
        let Self { vector_bits, wall_s, .. } = self;
        let (site, advice) = (finding.sites[0].short(), finding.advice.as_deref().unwrap_or_default());
        let (subject, takes, was) = match self.loops - 1 {
            0 => (format!("The loop in {site}"), "takes", "was"),
            more => (format!("The loop in {site} and {more} more"), "take", "were"),
        };
        let fault = match self.host_bits {
            Some(host_bits) => format!("{was} built for {vector_bits}-bit vectors where the host has {host_bits}"),
            None if self.is_reduction => "does its floating-point reduction one element at a time".to_owned(),
            None => "does its floating-point arithmetic one element at a time".to_owned(),
        };
        format!("{subject} {takes} {wall_s:.2} s, and {fault}. {advice}")
    }
}
