//! Which blocks tell how often a line ran.

use std::ops::Range;

use indexmap::IndexMap;

use super::Block;
use crate::SourceFrame;
use crate::symbolizer::Symbolizer;

/// One copy of a source line: each place that its function is inlined into has its own.
pub struct Line {
    /// Has a file and a line.
    pub frame: SourceFrame,
    /// Indices of blocks. The line ran as often as the busiest.
    pub blocks: Vec<usize>,
}

/// How well a block's count stands for a line's, worst first. Only a line's best blocks are used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// The block is the first of a function inlined at the line. Its later ones may be loops.
    InlinedCall,
    /// The block is only a jump, which is all that `break` or `cycle` compiles to. It is weak, since gfortran also
    /// gives a loop's exit the line of the loop's last statement.
    Jump,
    Work,
}

/// A block covers the lines whose rows in the line table begin inside it. A row that merely runs on into it does not
/// count: GCC gives no row to the hook call of a function's shared exit.
pub fn covered(blocks: &[Block], function: &Range<u64>, symbolizer: &mut Symbolizer) -> Vec<Line> {
    let mut lines: IndexMap<(Option<usize>, SourceFrame), (Evidence, Vec<usize>)> = IndexMap::new();
    for address in symbolizer.line_starts(function) {
        let index = blocks.partition_point(|block| block.range.end <= address);
        let Some(block) = blocks.get(index).filter(|block| block.range.contains(&address)) else { continue };
        let mut inlined_instances = symbolizer.inlined_instances(address).into_iter();
        for (height, frame) in symbolizer.frames(address).into_iter().rev().enumerate() {
            let copy = inlined_instances.next();
            if frame.file.is_none() || frame.line.is_none() {
                continue;
            }
            let evidence = match height {
                0 if block.is_only_a_jump => Evidence::Jump,
                0 => Evidence::Work,
                _ => Evidence::InlinedCall,
            };
            let (best, covering) = lines.entry((copy, frame)).or_insert_with(|| (evidence, vec![index]));
            if evidence > *best {
                (*best, *covering) = (evidence, vec![index]);
            } else if evidence == *best && evidence != Evidence::InlinedCall && covering.last() != Some(&index) {
                covering.push(index);
            }
        }
    }
    lines.into_iter().map(|((_, frame), (_, blocks))| Line { frame, blocks }).collect()
}
