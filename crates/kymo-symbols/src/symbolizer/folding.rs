//! Names together the functions that a compiler or linker has folded into one, because their code is identical.
//!
//! Nothing at an address tells which of them was called, and any one name would hide the others.

use std::collections::{BTreeMap, HashMap};

use super::Symbolizer;
use crate::symbol_table::{Kind, Symbol};
use crate::{FOLDED, Linkage, SourceFrame, demangle};

const MOST_NAMES: usize = 4;
/// A landing pad, and a jump.
const MOST_THUNK_BYTES: u64 = 9;

/// What an address with several symbols is taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Aliases {
    /// One function: runtime libraries export theirs under many names.
    OneFunction,
    /// Other libraries of the system do so too, but hardly in C++.
    FoldedIfMangled,
    Folded,
}

impl Symbolizer<'_, '_> {
    /// Renames the real function at `address`, if others were folded into it.
    pub(super) fn name_folded(&mut self, address: u64, frame: &mut SourceFrame, has_declaration: bool) {
        let Some(start) = self.symbols.containing(address).map(|symbol| symbol.range.start) else { return };
        if self.aliases == Aliases::OneFunction {
            return;
        }
        if !self.folded.contains_key(&start) {
            let name = self.folded_name(start, has_declaration);
            self.folded.insert(start, name);
        }
        if let Some(name) = &self.folded[&start] {
            (frame.function, frame.parameters, frame.linkage) = (name.clone(), None, Linkage::InFile);
        }
    }

    fn folded_name(&mut self, address: u64, has_declaration: bool) -> Option<String> {
        let start = self.symbols.start_of_whole(address);
        let mut starts = vec![start];
        if has_declaration {
            starts.extend(self.folded_thunks(start));
        }
        let symbols = Vec::from_iter(starts.into_iter().flat_map(|start| self.symbols.starting_at(start)));
        if symbols.len() < 2 {
            return None;
        }
        // Spellings of one name, as libraries have for the sake of Fortran's compilers, count once.
        let mut functions = BTreeMap::new();
        for symbol in symbols.into_iter().filter(|symbol| self.is_a_function_of_its_own(symbol)) {
            let SourceFrame { function, parameters, .. } = demangle::function(symbol.name, self.dialect);
            let spelling =
                if parameters.is_some() { function.clone() } else { function.trim_matches('_').to_lowercase() };
            functions.entry((spelling, parameters)).or_insert(function);
        }
        let is_overloaded = |name: &String| functions.values().filter(|other| *other == name).count() > 1;
        let whole_name = |((_, parameters), name): (&(_, Option<String>), &String)| match parameters {
            Some(parameters) if is_overloaded(name) => format!("{name}{parameters}"),
            _ => name.clone(),
        };
        let shown = if functions.len() > MOST_NAMES { MOST_NAMES - 1 } else { MOST_NAMES };
        let mut names = Vec::from_iter(functions.iter().take(shown).map(whole_name));
        if functions.len() > shown {
            names.push(format!("{} more", functions.len() - shown));
        }
        (names.len() > 1).then(|| names.join(FOLDED))
    }

    fn is_a_function_of_its_own(&self, symbol: &Symbol) -> bool {
        let is_mangled =
            ["_Z", "_R", "_Q"].iter().any(|it| symbol.name.starts_with(it)) || symbol.name.contains("_MOD_");
        // In C, a second name that is given on purpose is weak, or reserved.
        let is_alias = symbol.is_weak || symbol.name.starts_with(['_', '.']) || symbol.kind >= Kind::Inferred;
        is_mangled || self.aliases == Aliases::Folded && !is_alias
    }

    /// Where a function must keep an address of its own, GCC folds it into a jump to its twin, and gives that jump a
    /// line but no entry. A function that merely calls another has an entry.
    fn folded_thunks(&mut self, start: u64) -> Vec<u64> {
        let Self { symbols, calls, thunks, .. } = self;
        let thunks = thunks.get_or_insert_with(|| {
            let mut by_target: HashMap<u64, Vec<u64>> = HashMap::new();
            for function in symbols.ranges_within(&(0..u64::MAX)).filter(|it| it.end - it.start <= MOST_THUNK_BYTES) {
                if let Some(target) = calls.sole_jump(&function) {
                    by_target.entry(target).or_default().push(function.start);
                }
            }
            by_target
        });
        let mut thunks = thunks.get(&start).cloned().unwrap_or_default();
        thunks.retain(|&thunk| self.is_folded_thunk(thunk));
        thunks
    }

    pub(super) fn is_folded_thunk(&mut self, start: u64) -> bool {
        self.inline_levels(start).last().is_some_and(|level| level.instance.is_none())
    }
}
