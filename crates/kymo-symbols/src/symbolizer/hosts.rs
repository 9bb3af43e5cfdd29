//! Finds the function that a body was outlined from by the code that refers to the body.
//!
//! clang before version 17 does not name a body after its host. Lines do not tell the instances of a template apart.

use std::collections::HashMap;

use super::Symbolizer;
use crate::SourceFrame;
use crate::machine_code::Operand;

#[derive(Default)]
pub struct Hosts {
    /// For each function of the units read so far, the first call in another that calls it or may be passed its address.
    uses: HashMap<u64, u64>,
    /// By the address at which a body starts.
    found: HashMap<u64, Option<SourceFrame>>,
}

impl Symbolizer<'_, '_> {
    /// The innermost function, real or inlined, that hands the body around `address` to the runtime.
    pub(super) fn user_of_body(&mut self, address: u64) -> Option<SourceFrame> {
        let body = self.calls.function_at(address)?.start;
        if !self.hosts.found.contains_key(&body) {
            // A body's user may be a body too. This ends the search, should they form a circle.
            self.hosts.found.insert(body, None);
            if !self.hosts.uses.contains_key(&body) {
                self.read_uses(address);
            }
            let user = self.hosts.uses.get(&body).copied().and_then(|call| self.nested_frames(call)?.pop());
            self.hosts.found.insert(body, user);
        }
        self.hosts.found[&body].clone()
    }

    fn read_uses(&mut self, address: u64) {
        let unit = self.debug.as_mut().map(|debug| debug.unit_ranges(address)).unwrap_or_default();
        for function in unit.iter().flat_map(|range| self.symbols.ranges_within(range)) {
            let calls = self.calls.within(&function);
            let next_call =
                |(at, taken)| Some((taken, calls.get(calls.partition_point(|it| it.address < at))?.address));
            let called = calls.iter().filter_map(|call| match call.target {
                Operand::Address(target) => Some((target, call.address)),
                _ => None,
            });
            for (used, call) in self.calls.pointers_taken(&function).into_iter().filter_map(next_call).chain(called) {
                // With `-finstrument-functions`, a body passes its own address to the hooks.
                if used != function.start {
                    self.hosts.uses.entry(used).or_insert(call);
                }
            }
        }
    }
}

/// Whether a body that begins at `body_line` can have been written in `user`. `guess` is the last function that
/// begins above it, lambdas apart.
pub fn can_be_host(user: &SourceFrame, guess: &SourceFrame, body_line: u32) -> bool {
    let path = |frame: &SourceFrame| frame.function_file.clone().map(std::path::PathBuf::from);
    path(user) == path(guess) && (guess.function_line..=Some(body_line)).contains(&user.function_line)
}
