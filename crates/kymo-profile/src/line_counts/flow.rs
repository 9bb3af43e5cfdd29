//! The counts of blocks that call no hook, from those that do: what enters a block also leaves it.

use kymo_symbols::blocks::{Block, Exit};

/// `counted` gives a hook call's count. A block's is `None` where the others leave it open.
pub fn block_counts(blocks: &[Block], counted: impl Fn(u64) -> u64) -> Vec<Option<u64>> {
    // The unknowns are the blocks, by their indices, and after them the edges.
    let mut unknowns = blocks.len()..;
    let leaving: Vec<Vec<usize>> =
        blocks.iter().map(|block| unknowns.by_ref().take(block.successors.len()).collect()).collect();
    let mut entering = vec![Vec::new(); blocks.len()];
    for (block, edges) in blocks.iter().zip(&leaving) {
        for (&successor, &edge) in block.successors.iter().zip(edges) {
            entering[successor].push(edge);
        }
    }

    let mut system = System::new(unknowns.start);
    for (index, block) in blocks.iter().enumerate() {
        system.values[index] = block.hook.map(&counted);
    }
    for (index, block) in blocks.iter().enumerate() {
        if !block.has_other_entry && !entering[index].is_empty() {
            system.add(index, &entering[index]);
        }
        if block.exit == Exit::Within {
            system.add(index, &leaving[index]);
        }
    }
    // Only now assume that calls return. A call of `exit` is followed by code that is reached some other way, so calls
    // that look like that come last.
    let mut calls: Vec<usize> = (0..blocks.len()).filter(|&index| blocks[index].exit == Exit::Call).collect();
    calls.sort_by_key(|&index| blocks[index].successors.iter().any(|&next| entering[next].len() > 1));
    for index in calls {
        system.add(index, &leaving[index]);
    }
    system.values.truncate(blocks.len());
    system.values
}

/// `total` is the sum of `parts`.
struct Sum<'a> {
    total: usize,
    parts: &'a [usize],
    unknown_parts: usize,
    known_sum: u64,
}

/// Sums that are solved as they are added. A value, once found, stands.
struct System<'a> {
    values: Vec<Option<u64>>,
    sums: Vec<Sum<'a>>,
    /// For each value, the sums that were added while it was unknown.
    waiting: Vec<Vec<usize>>,
}

impl<'a> System<'a> {
    fn new(unknowns: usize) -> Self {
        Self { values: vec![None; unknowns], sums: Vec::new(), waiting: vec![Vec::new(); unknowns] }
    }

    fn add(&mut self, total: usize, parts: &'a [usize]) {
        let id = self.sums.len();
        let known = || parts.iter().filter_map(|&part| self.values[part]);
        let (unknown_parts, known_sum) = (parts.len() - known().count(), known().fold(0, u64::saturating_add));
        self.sums.push(Sum { total, parts, unknown_parts, known_sum });
        for &value in parts.iter().chain([&total]).filter(|&&value| self.values[value].is_none()) {
            self.waiting[value].push(id);
        }
        let mut changed = vec![id];
        while let Some(id) = changed.pop() {
            for (unknown, value) in self.implied_by(&self.sums[id]) {
                self.values[unknown] = Some(value);
                for id in std::mem::take(&mut self.waiting[unknown]) {
                    let sum = &mut self.sums[id];
                    if sum.total != unknown {
                        sum.unknown_parts -= 1;
                        sum.known_sum = sum.known_sum.saturating_add(value);
                    }
                    changed.push(id);
                }
            }
        }
    }

    fn implied_by(&self, sum: &Sum) -> Vec<(usize, u64)> {
        // A kill or a pause between two hooks leaves counts that do not quite add up.
        match (self.values[sum.total].map(|total| total.saturating_sub(sum.known_sum)), sum.unknown_parts) {
            (None, 0) => vec![(sum.total, sum.known_sum)],
            (Some(rest), 1) | (Some(rest @ 0), 2..) => {
                sum.parts.iter().filter(|&&part| self.values[part].is_none()).map(|&part| (part, rest)).collect()
            }
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block is its count, if it has a hook, its exit and its successors.
    fn solved(graph: &[(Option<u64>, Exit, &[usize])]) -> Vec<Option<u64>> {
        let block = |&(hook, exit, successors): &(_, _, &[usize])| Block {
            hook,
            exit,
            successors: successors.to_vec(),
            ..Block::default()
        };
        block_counts(&graph.iter().map(block).collect::<Vec<_>>(), |count| count)
    }

    #[test]
    fn code_after_a_call_counts_its_returns() {
        let graph = [(Some(5), Exit::Call, &[1][..]), (None, Exit::Within, &[2]), (Some(4), Exit::Elsewhere, &[])];
        assert_eq!(solved(&graph)[1], Some(4));
        assert_eq!(solved(&[(Some(5), Exit::Call, &[1]), (None, Exit::Elsewhere, &[])])[1], Some(5));
    }

    #[test]
    fn two_ways_without_a_hook_stay_unknown_unless_neither_ran() {
        let arms = |runs| {
            let (fork, arm) = ((Some(runs), Exit::Within, &[1, 2][..]), (None, Exit::Within, &[3][..]));
            solved(&[fork, arm, arm, (Some(runs), Exit::Elsewhere, &[])])[1..3].to_vec()
        };
        assert_eq!((arms(7), arms(0)), (vec![None; 2], vec![Some(0); 2]));
    }
}
