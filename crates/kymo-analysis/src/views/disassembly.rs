//! One function's instructions and loops, with the selected metric on each.

use std::collections::{BTreeMap, BTreeSet};

use kymo_job::{BinaryId, Instruction};
use kymo_profile::OwnAndTotal;
use kymo_profile::machine_code::{DecodedFunctions, InstructionId, LoopId, Mix};
use kymo_symbols::loops::{Wanted, Width, Work};
use rustc_hash::FxHashMap;

use crate::{Analysis, Table, Value};

/// Of the sampled addresses in a function, the hottest choose which of its copies are decoded.
const MOST_ADDRESSES: usize = 4096;

pub struct Disassembly {
    /// One row an instruction. `docs/loops.md` lists the columns.
    pub instructions: Table,
    /// Why some code is missing, a sentence each.
    pub problems: Vec<String>,
}

/// A loop's statement, and its width.
pub(super) struct LoopLine {
    pub file: String,
    pub line: u32,
    pub width: Width,
}

#[derive(Clone, Copy, Default)]
struct Amounts {
    due: OwnAndTotal,
    landed: u64,
}

impl Analysis {
    /// The sampled copies of a function. Of one that is inlined, only its own instructions are listed. The error is a
    /// sentence that says why there are none.
    pub fn disassemble(&self, function: &str) -> Result<Disassembly, String> {
        let code = self.decode(function, Wanted::Listing);
        if code.functions.is_empty() {
            return Err(code.problems.into_iter().next().unwrap_or_else(|| {
                format!(
                    "{function} is in no binary: it is generated or interpreted code, or stands for time outside any."
                )
            }));
        }
        let (metric, amounts, host_bits) = (self.metric(), self.amounts(&code), self.host_vector_bits());
        let landed = if metric.is_time() { "landed_s" } else { "landed" };
        let columns =
            ["kind", "loop", "loop_address", "depth", "vector_bits", "function", "file", "line", "symbol", "module"];
        let mut table = Table::new(&[&["address", "instruction"], &metric.columns()[..], &[landed], &columns].concat());
        let sites = FxHashMap::from_iter(code.loops().map(|id| (id, code.site(id).text)));
        for (number, (binary, whole)) in code.functions.iter().enumerate() {
            let module = self.job.binaries.get(*binary).path.file_name().unwrap_or_default().to_string_lossy();
            let is_in = |it: &kymo_symbols::loops::Instruction| it.frames.iter().any(|it| it.function == function);
            let is_inlined = whole.frame.function != function && whole.instructions.iter().any(is_in);
            for (index, instruction) in whole.instructions.iter().enumerate().filter(|it| !is_inlined || is_in(it.1)) {
                let id = InstructionId { function: number, index };
                let Amounts { due, landed } = amounts.get(&id).copied().unwrap_or_default();
                let (in_loop, frame) = (code.loop_of(id), instruction.frames.last().unwrap_or(&whole.frame));
                let machine_loop = in_loop.map(|id| code.machine_loop(id));
                let mut row = vec![format!("{:#x}", instruction.range.start).into(), instruction.text.as_str().into()];
                row.extend([due.own, due.total, landed].map(|amount| Value::from_amount(metric, amount)));
                row.extend([kind(instruction.work).into(), in_loop.map(|id| sites[&id].as_str()).into()]);
                row.push(machine_loop.filter(|_| !instruction.is_peeled).map(|it| format!("{:#x}", it.header)).into());
                row.push(instruction.depth.into());
                row.push(machine_loop.and_then(|it| it.width.bits(host_bits)).into());
                row.extend([frame.function.as_str().into(), frame.file.as_deref().into(), frame.line.into()]);
                row.extend([whole.frame.function.as_str().into(), module.as_ref().into()]);
                table.push(row);
            }
        }
        Ok(Disassembly { instructions: table, problems: code.problems.into_iter().collect() })
    }

    /// The loops of a function's own source. Each has the width at which it has the most samples, or without any, its
    /// widest.
    pub(super) fn loop_lines(&self, function: &str) -> Vec<LoopLine> {
        let (code, mut mix) = (self.decode(function, Wanted::Loops), Mix::default());
        self.amounts(&code).into_iter().for_each(|(id, amounts)| mix.add(&code, id, amounts.due.own));
        let mut best: BTreeMap<(String, u32), (u64, Width)> = BTreeMap::new();
        for id in code.loops() {
            let site = code.site(id);
            if let Some(place) = site.file.zip(site.line).filter(|_| site.function == function) {
                let own = (amount_in(&mix, id), code.machine_loop(id).width);
                best.entry(place).and_modify(|best| *best = own.max(*best)).or_insert(own);
            }
        }
        let known = |width: Width| width.on_host(self.host_vector_bits());
        best.into_iter().map(|((file, line), (_, width))| LoopLine { file, line, width: known(width) }).collect()
    }

    /// The narrowest vector unit among the selected processes' hosts, as far as they are known.
    pub(crate) fn host_vector_bits(&self) -> Option<u32> {
        self.job.selected().filter_map(|process| process.vector_bits).min()
    }

    /// The code that is on a sampled stack and has this function in it. For a runtime library's function, such as
    /// `memcpy`, that is the code which its time was sampled in.
    fn decode(&self, function: &str, wanted: Wanted) -> DecodedFunctions {
        let mut stacks = BTreeMap::new();
        for samples in self.job.selected().flat_map(|process| self.profile.raw_samples(process)) {
            let (_, user_ns) = stacks.entry(samples.raw).or_insert((samples, 0u64));
            *user_ns = user_ns.saturating_add(samples.user_ns);
        }
        let mut addresses: BTreeMap<(BinaryId, u64), u64> = BTreeMap::new();
        for (samples, user_ns) in stacks.into_values() {
            let ends_in_it = self.profile.shown_leaf(&samples).is_some_and(|leaf| self.code.name(leaf) == function);
            for (height, at) in self.profile.instructions(samples.raw).enumerate() {
                let is_in_it = self.code.locations(at).iter().any(|&location| self.code.name(location) == function);
                if let Instruction::At(binary, address) = at
                    && (is_in_it || height == 0 && ends_in_it)
                {
                    let sum = addresses.entry((binary, address)).or_default();
                    *sum = sum.saturating_add(user_ns);
                }
            }
        }
        let hottest = BTreeSet::from_iter(addresses.into_iter().map(|(address, user_ns)| (user_ns, address)));
        let addresses = hottest.into_iter().rev().take(MOST_ADDRESSES).map(|(_, address)| address);
        DecodedFunctions::read(addresses, wanted, (&self.job, &self.code, &self.search))
    }

    fn amounts(&self, code: &DecodedFunctions) -> BTreeMap<InstructionId, Amounts> {
        let mut stacks: BTreeMap<_, u64> = BTreeMap::new();
        for process in self.job.selected() {
            self.profile.visit_raw_samples(process, |samples, amount| {
                let sum = stacks.entry((samples.raw, samples.user_ns > 0)).or_default();
                *sum = sum.saturating_add(amount);
            });
        }
        let mut amounts: BTreeMap<InstructionId, Amounts> = BTreeMap::new();
        for ((raw, is_late), amount) in stacks {
            let mut counted = BTreeSet::new();
            for (height, at) in self.profile.instructions(raw).enumerate() {
                let Instruction::At(binary, address) = at else { continue };
                let Some(mut id) = code.instruction_at(binary, address) else { continue };
                if height == 0 {
                    let landed = &mut amounts.entry(id).or_default().landed;
                    *landed = landed.saturating_add(amount);
                    id = if is_late { code.cause(id) } else { id };
                }
                if counted.insert(id) {
                    amounts.entry(id).or_default().due.add(amount, height == 0);
                }
            }
        }
        amounts
    }
}

fn amount_in(mix: &Mix, id: LoopId) -> u64 {
    mix.by_loop.get(&id).map_or(0, |&amount| amount as u64)
}

/// The first that applies.
fn kind(work: Work) -> Option<&'static str> {
    let kinds = [
        (work.is_atomic, "atomic"),
        (work.is_divide, "divide"),
        (work.uses_memory, "memory"),
        (work.arithmetic.is_some() && work.width != Width::Scalar, "vector"),
        (work.arithmetic.is_some(), "scalar"),
    ];
    kinds.into_iter().find_map(|(applies, name)| applies.then_some(name))
}
