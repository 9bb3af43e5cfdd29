//! Hot code that was built without optimisation. A binary has one finding, however many functions that is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kymo_job::{BinaryId, SourceSite};
use kymo_profile::is_standard_function;
use kymo_profile::machine_code::{HotStack, InstructionId, Mix};
use kymo_symbols::loops::Unoptimised;
use serde::Serialize;

use super::concerned_time::ConcernedTime;
use crate::Analysis;
use crate::code_suspects::may_matter;
use crate::finding::{Evidence, Finding};

pub fn find(analysis: &Analysis) -> Vec<Finding> {
    let code = analysis.hot_code();
    let mut binaries: BTreeMap<BinaryId, Vec<&HotStack>> = BTreeMap::new();
    for stack in &code.stacks {
        let (binary, function) = &code.decoded.functions[stack.cause.function];
        if function.unoptimised.is_some() {
            binaries.entry(*binary).or_default().push(stack);
        }
    }
    binaries.into_iter().filter_map(|(binary, stacks)| in_binary(analysis, binary, &stacks)).collect()
}

fn in_binary(analysis: &Analysis, binary: BinaryId, stacks: &[&HotStack]) -> Option<Finding> {
    let code = &analysis.hot_code().decoded;
    let mut functions: BTreeMap<usize, Mix> = BTreeMap::new();
    for stack in stacks {
        functions.entry(stack.cause.function).or_default().add(code, stack.cause, stack.samples.user_ns);
    }
    if !may_matter(&analysis.job, functions.values().map(|mix| mix.all).sum()) {
        return None;
    }
    // An atomic instruction is as slow in any build.
    let is_concerned =
        |cause: InstructionId| functions.contains_key(&cause.function) && !code.instruction(cause).work.is_atomic;
    let time = ConcernedTime::of(analysis, |_, cause| is_concerned(cause))?;

    // The library's templates are as unoptimised as the file that uses them, and are not the place to mend.
    let is_own = |index: usize| !is_standard_function(&code.function(index).frame.function);
    let (&hottest, mix) =
        functions.iter().max_by(|a, b| is_own(*a.0).cmp(&is_own(*b.0)).then(a.1.all.total_cmp(&b.1.all)))?;
    let function = code.function(hottest);
    let site = mix.hottest_loop().map_or_else(|| SourceSite::of_frame(&function.frame), |id| code.site(id));
    let own_files =
        functions.keys().filter(|&&index| is_own(index)).map(|&index| &code.function(index).frame.function_file);
    let sole_file = match Vec::from_iter(BTreeSet::from_iter(own_files))[..] {
        [Some(file)] if !is_header(file) => Path::new(file),
        _ => &analysis.job.binaries.get(binary).path,
    };
    let evidence = UnoptimisedCode {
        built: sole_file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        functions: functions.len(),
        is_told_by_flags: function.unoptimised == Some(Unoptimised::ByFlags),
        wall_s: time.wall_s,
    };
    let finding = Finding {
        ranks: time.ranks(),
        sites: vec![site],
        concerns_s: Some(time.wall_s),
        advice: Some(format!("Build {} with -O2 or -O3.", evidence.built)),
        ..Finding::default()
    };
    Some(finding.with_evidence(evidence))
}

fn is_header(file: &str) -> bool {
    Path::new(file).extension().and_then(|it| it.to_str()).is_none_or(|it| it.starts_with('h') || it == "inc")
}

#[derive(Serialize)]
struct UnoptimisedCode {
    /// The base name of the one source file, or else of the binary.
    built: String,
    /// How many of the hottest functions it is.
    functions: usize,
    /// Otherwise only the code's shape tells.
    is_told_by_flags: bool,
    wall_s: f64,
}

impl Evidence for UnoptimisedCode {
    const KIND: &str = "unoptimised";

    fn text(&self, finding: &Finding) -> String {
        let site = finding.sites[0].short();
        let (subject, was, its) = match self.functions - 1 {
            0 => (site, "was", "its"),
            1 => (format!("{site} and 1 more hot function"), "were", "their"),
            more => (format!("{site} and {more} more hot functions"), "were", "their"),
        };
        let basis = if self.is_told_by_flags { String::new() } else { format!(", to judge by {its} machine code") };
        let advice = finding.advice.as_deref().unwrap_or_default();
        format!("{subject} {was} built without optimisation{basis}. That code takes {:.2} s. {advice}", self.wall_s)
    }
}
