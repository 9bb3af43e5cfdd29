//! Where in the source a loop of the machine code is.

use std::collections::HashMap;
use std::rc::Rc;

use crate::SourceFrame;
use crate::symbolizer::Symbolizer;

/// This many of a loop's branches are looked up, and as many of its other instructions.
const MOST_LOOKED_UP: usize = 16;

/// The frames at each address, each looked up once.
pub struct Frames<'s, 'a, 'debug> {
    /// Without one, every address has a single frame that is empty.
    symbolizer: Option<&'s mut Symbolizer<'a, 'debug>>,
    known: HashMap<u64, Rc<[SourceFrame]>>,
}

impl<'s, 'a, 'debug> Frames<'s, 'a, 'debug> {
    pub fn new(symbolizer: Option<&'s mut Symbolizer<'a, 'debug>>) -> Self {
        Self { symbolizer, known: HashMap::new() }
    }

    pub fn at(&mut self, address: u64) -> Rc<[SourceFrame]> {
        let mut look_up =
            || self.symbolizer.as_mut().map_or_else(|| vec![SourceFrame::default()], |it| it.frames(address));
        Rc::clone(self.known.entry(address).or_insert_with(|| look_up().into()))
    }

    /// The frames of a loop's own statement, outermost first.
    ///
    /// The branches that repeat or leave a loop have the line of its `for` or `do`, or the later line of a `break`. They
    /// may also lie in an inlined iterator, so an inlined function owns the loop only if it holds most of the `body` too.
    pub fn of_loop(&mut self, branches: &[u64], body: &[u64]) -> Vec<SourceFrame> {
        let [mut branches, mut body] = [branches, body].map(|addresses| {
            let spread = addresses.iter().step_by(addresses.len().div_ceil(MOST_LOOKED_UP).max(1));
            Vec::from_iter(spread.map(|&address| self.at(address)))
        });
        body.retain(|frames| frames[0].line.is_some());
        if branches.iter().any(|frames| frames[0].line.is_some()) {
            branches.retain(|frames| frames[0].line.is_some());
        } else if !body.is_empty() {
            branches.clone_from(&body);
        }
        let Some(first) = branches.first() else { return Vec::new() };
        let is_owner = |&depth: &usize| {
            let is_inside = |frames: &&Rc<[SourceFrame]>| is_same_copy(frames, first, depth);
            branches.iter().all(|it| is_inside(&it)) && 2 * body.iter().filter(is_inside).count() > body.len()
        };
        let depth = (1..first.len()).take_while(is_owner).last().unwrap_or(0);
        let order = |frames: &&Rc<[SourceFrame]>| {
            let SourceFrame { file, function_file, line, .. } = &frames[depth];
            (file != function_file, line.unwrap_or(u32::MAX))
        };
        branches.iter().min_by_key(order).unwrap_or(first)[..=depth].to_vec()
    }
}

/// Whether both are in the same inlined copy of a function, at this depth of inlining.
pub fn is_same_copy(a: &[SourceFrame], b: &[SourceFrame], depth: usize) -> bool {
    a.len().min(b.len()) > depth
        && a[depth].function == b[depth].function
        && a[..depth].iter().zip(b).all(|(a, b)| (&a.function, a.line) == (&b.function, b.line))
}
