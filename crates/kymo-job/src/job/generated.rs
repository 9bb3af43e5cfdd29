//! Functions that the program generated and named. Addresses are reused, so a name holds only for a time.

use std::collections::BTreeMap;

use kymo_format::fact::{GeneratedCode, GeneratedLines};
use kymo_format::stack::Frame;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::binaries::{Binaries, GENERATED, Instruction, NamedCode, NamedId};
use super::identity::text;

#[derive(Serialize, Deserialize)]
struct Change {
    tick: u64,
    start: Frame,
    bytes: u64,
    /// None where the function at `start` is unloaded.
    function: Option<NamedId>,
    /// Offsets, and the line that begins at each.
    lines: Vec<(u32, u32)>,
}

impl Change {
    /// How far into the function `frame` is, if it is in it.
    fn offset(&self, frame: Frame) -> Option<u64> {
        let offset = frame.address().checked_sub(self.start.address())?;
        (frame.module() == self.start.module() && offset < self.bytes).then_some(offset)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Generated {
    changes: Vec<Change>,
    latest_at: FxHashMap<Frame, usize>,
}

impl Generated {
    pub fn add_code(&mut self, code: GeneratedCode, binaries: &mut Binaries) {
        let GeneratedCode { tick, start, bytes, .. } = code;
        let name = if code.name.is_empty() { format!("{:#x}", start.address()) } else { text(code.name) };
        let function = (bytes > 0).then(|| binaries.add_named(NamedCode::new(name, code.file, Some(GENERATED))));
        self.latest_at.insert(start, self.changes.len());
        self.changes.push(Change { tick, start, bytes, function, lines: Vec::new() });
    }

    pub fn add_lines(&mut self, lines: GeneratedLines) {
        let Some(&index) = self.latest_at.get(&lines.start) else { return };
        let pairs = lines.table.as_chunks().0.as_chunks().0.iter();
        self.changes[index].lines.extend(pairs.map(|&[at, line]| (u32::from_le_bytes(at), u32::from_le_bytes(line))));
    }

    /// After the last fact.
    pub fn sort(&mut self) {
        self.latest_at = FxHashMap::default();
        self.changes.sort_by_key(|change| change.tick);
        self.changes.iter_mut().for_each(|change| change.lines.sort_by_key(|&(offset, _)| offset));
    }

    pub fn at_start(&self) -> Loaded<'_> {
        Loaded { to_come: &self.changes, functions: BTreeMap::new() }
    }
}

/// The functions that are loaded at one moment.
pub struct Loaded<'a> {
    to_come: &'a [Change],
    functions: BTreeMap<Frame, &'a Change>,
}

impl Loaded<'_> {
    /// Moves on to `tick`, and returns whether any address may have changed its meaning.
    pub fn advance(&mut self, tick: u64) -> bool {
        let (passed, to_come) = self.to_come.split_at(self.to_come.partition_point(|change| change.tick <= tick));
        self.to_come = to_come;
        for change in passed {
            self.functions.remove(&change.start);
            if change.function.is_some() {
                // Programs overwrite old code without unloading it.
                let covered = self.functions.range(change.start..).map(|(&start, _)| start);
                let covered = covered.take_while(|&start| change.offset(start).is_some());
                let gone: Vec<Frame> = covered.chain(self.holding(change.start).map(|(old, _)| old.start)).collect();
                for start in gone {
                    self.functions.remove(&start);
                }
                self.functions.insert(change.start, change);
            }
        }
        !passed.is_empty()
    }

    fn holding(&self, frame: Frame) -> Option<(&Change, u64)> {
        let (_, change) = self.functions.range(..=frame).next_back()?;
        Some((change, change.offset(frame)?))
    }

    pub fn instruction(&self, frame: Frame) -> Option<Instruction> {
        let (change, offset) = self.holding(frame)?;
        let begun = &change.lines[..change.lines.partition_point(|&(start, _)| u64::from(start) <= offset)];
        Some(Instruction::Named(change.function?, begun.last().map(|&(_, line)| line).filter(|&line| line > 0)))
    }
}
