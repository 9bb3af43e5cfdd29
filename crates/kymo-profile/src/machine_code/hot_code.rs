//! The machine code of the hottest functions, and the instruction that each of their samples is due to.

use kymo_job::{BinaryId, Code, FunctionId, Instruction, Job};
use kymo_symbols::Search;
use kymo_symbols::libraries::Library;
use kymo_symbols::loops::Wanted;
use rustc_hash::{FxHashMap, FxHashSet};

use super::decoded::{DecodedFunctions, InstructionId};
use crate::{Profile, RawSamples};

/// Which functions are decoded. Each may cost the parsing of a compilation unit's debug information.
#[derive(Clone, Copy)]
pub struct Hottest {
    pub count: usize,
    /// Of all the CPU time in user code.
    pub least_share: f64,
}

#[derive(Default)]
pub struct HotCode {
    pub decoded: DecodedFunctions,
    /// Those that end in the decoded functions.
    pub stacks: Vec<HotStack>,
    /// The CPU time in user code of the sampled functions that were not hot enough, as a share of all.
    pub share_left_out: f64,
    /// For each raw stack, by its index, where its samples landed.
    landings: Vec<Option<InstructionId>>,
}

/// The samples of all threads that have one raw stack.
pub struct HotStack {
    /// Its `thread` is any of them.
    pub samples: RawSamples,
    /// The innermost, as the tables show it.
    pub function: FunctionId,
    /// The instruction that they are due to.
    pub cause: InstructionId,
}

impl HotCode {
    pub fn read(job: &Job, names: &Code, profile: &Profile, search: &Search, hottest: Hottest, wanted: Wanted) -> Self {
        let by_stack = sum_by_stack(job, profile);
        let all_ns: f64 = by_stack.iter().flatten().map(|samples| samples.user_ns as f64).sum();
        let with_leaf = |&samples: &RawSamples| Some((samples, own_leaf(&samples, names, profile)?));
        let mut own = Vec::from_iter(by_stack.iter().flatten().filter_map(with_leaf));

        let mut function_ns: FxHashMap<FunctionId, f64> = FxHashMap::default();
        own.iter().for_each(|(samples, leaf)| *function_ns.entry(leaf.function).or_default() += samples.user_ns as f64);
        let mut ranked = Vec::from_iter(function_ns);
        let name = |function| &names.function(function).name;
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| name(a.0).cmp(name(b.0))));
        let count = ranked.iter().take(hottest.count).take_while(|it| it.1 >= hottest.least_share * all_ns).count();
        let (hot, cold) = ranked.split_at(count);
        let hot = FxHashSet::from_iter(hot.iter().map(|&(function, _)| function));

        let addresses =
            own.iter().filter(|(_, leaf)| hot.contains(&leaf.function)).map(|it| (it.1.binary, it.1.address));
        let decoded = DecodedFunctions::read(addresses, wanted, (job, names, search));
        let share_left_out = cold.iter().map(|(_, ns)| ns).sum::<f64>() / all_ns.max(1.0);
        let mut code = Self { decoded, share_left_out, landings: vec![None; by_stack.len()], stacks: Vec::new() };
        for (samples, OwnLeaf { binary, address, function }) in own.drain(..) {
            if let Some((index, landed)) = samples.raw.index().zip(code.decoded.instruction_at(binary, address)) {
                code.landings[index as usize] = Some(landed);
                code.stacks.push(HotStack { samples, function, cause: code.decoded.cause(landed) });
            }
        }
        code
    }

    /// The instruction that these samples are due to, if it was decoded.
    pub fn cause(&self, samples: &RawSamples) -> Option<InstructionId> {
        let landed = (*self.landings.get(samples.raw.index()? as usize)?)?;
        Some(if samples.user_ns > 0 { self.decoded.cause(landed) } else { landed })
    }
}

/// By the index of the raw stack.
fn sum_by_stack(job: &Job, profile: &Profile) -> Vec<Option<RawSamples>> {
    let mut sums: Vec<Option<RawSamples>> = Vec::new();
    for samples in job.selected().flat_map(|process| profile.raw_samples(process)) {
        let Some(index) = samples.raw.index().map(|index| index as usize) else { continue };
        sums.resize(sums.len().max(index + 1), None);
        let sum = sums[index].get_or_insert(RawSamples { user_ns: 0, ..samples });
        sum.user_ns = sum.user_ns.saturating_add(samples.user_ns);
    }
    sums
}

struct OwnLeaf {
    binary: BinaryId,
    address: u64,
    function: FunctionId,
}

/// `None` in generated code, in kymo, and beneath a call of MPI, OpenMP or a language's library.
fn own_leaf(samples: &RawSamples, names: &Code, profile: &Profile) -> Option<OwnLeaf> {
    let leaf @ Instruction::At(binary, address) = profile.instructions(samples.raw).next()? else { return None };
    let function = profile.shown_leaf(samples)?.function;
    let is_own = names.locations(leaf).last()?.function == function
        && Library::of(names.function(function).module.as_deref()?).is_none();
    is_own.then_some(OwnLeaf { binary, address, function })
}
