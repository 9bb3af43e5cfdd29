//! Which instructions may follow which, and the loops that this makes.
//!
//! Loops are found as Havlak does, from a depth-first search: an edge to an ancestor closes a loop, whose body is what
//! reaches that edge from beneath the ancestor. That takes nearly linear time, and needs no dominators.

pub struct Graph {
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
}

/// How a function's loops nest. Each is numbered after those inside it.
pub struct Nest {
    /// For each loop, the instruction at which it is entered.
    pub headers: Vec<usize>,
    pub parents: Vec<Option<usize>>,
    /// For each instruction, the innermost loop that it is in.
    pub loop_of: Vec<Option<usize>>,
}

/// The order of a depth-first search.
struct Search {
    preorder: Vec<usize>,
    /// For each instruction, the part of `preorder` that is itself and what lies beneath it.
    subtrees: Vec<std::ops::Range<usize>>,
}

impl Graph {
    pub fn new(successors: Vec<Vec<usize>>) -> Self {
        let mut predecessors = vec![Vec::new(); successors.len()];
        for (from, targets) in successors.iter().enumerate() {
            targets.iter().for_each(|&to| predecessors[to].push(from));
        }
        Self { successors, predecessors }
    }

    pub fn loops(&self, entry: usize) -> Nest {
        let Search { preorder, subtrees } = self.search(entry);
        let count = self.successors.len();
        let mut nest = Nest { headers: Vec::new(), parents: Vec::new(), loop_of: vec![None; count] };
        // A loop that has been found is one node to those around it, and its header stands for it.
        let mut merged_into = Vec::from_iter(0..count);
        for &header in preorder.iter().rev() {
            let is_beneath = |node: &usize| subtrees[header].contains(&subtrees[*node].start);
            let mut pending = Vec::from_iter(self.predecessors[header].iter().copied().filter(is_beneath));
            if pending.is_empty() {
                continue;
            }
            let number = nest.headers.len();
            nest.headers.push(header);
            nest.parents.push(None);
            nest.loop_of[header] = Some(number);
            while let Some(node) = pending.pop() {
                let node = representative(&mut merged_into, node);
                if node == header {
                    continue;
                }
                merged_into[node] = header;
                match nest.loop_of[node] {
                    Some(inner) => nest.parents[inner] = Some(number),
                    None => nest.loop_of[node] = Some(number),
                }
                pending.extend(self.predecessors[node].iter().copied().filter(is_beneath));
            }
        }
        nest
    }

    /// What the entry does not reach, such as an exception's handler, is searched afterwards.
    fn search(&self, entry: usize) -> Search {
        let count = self.successors.len();
        let mut search = Search { preorder: Vec::with_capacity(count), subtrees: vec![0..0; count] };
        let mut is_seen = vec![false; count];
        for root in std::iter::once(entry).chain(0..count) {
            let mut path = Vec::new();
            let mut next = Some(root);
            loop {
                if let Some(node) = next.filter(|&node| !std::mem::replace(&mut is_seen[node], true)) {
                    search.subtrees[node].start = search.preorder.len();
                    search.preorder.push(node);
                    path.push((node, self.successors[node].iter()));
                }
                let Some((node, successors)) = path.last_mut() else { break };
                next = successors.next().copied();
                if next.is_none() {
                    search.subtrees[*node].end = search.preorder.len();
                    path.pop();
                }
            }
        }
        search
    }
}

fn representative(merged_into: &mut [usize], mut node: usize) -> usize {
    while merged_into[node] != node {
        merged_into[node] = merged_into[merged_into[node]];
        node = merged_into[node];
    }
    node
}

impl Nest {
    /// Whether an instruction is in a loop, or in one inside that.
    pub fn contains(&self, outer: usize, instruction: usize) -> bool {
        let around = std::iter::successors(self.loop_of[instruction], |&inner| self.parents[inner]);
        around.take_while(|&number| number <= outer).any(|number| number == outer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loops(successors: &[&[usize]]) -> Nest {
        Graph::new(successors.iter().map(|it| it.to_vec()).collect()).loops(0)
    }

    #[test]
    fn loops_nest_and_a_backward_jump_that_closes_no_cycle_is_none() {
        let nest = loops(&[&[1, 7], &[2], &[3], &[4, 2], &[5, 1], &[6], &[], &[5]]);
        assert_eq!((nest.headers, nest.parents), (vec![2, 1], vec![Some(1), None]));
        assert_eq!(nest.loop_of, [None, Some(1), Some(0), Some(0), Some(1), None, None, None]);
    }

    #[test]
    fn a_loop_with_two_entries_is_one_loop() {
        assert_eq!(loops(&[&[1, 2], &[2], &[3, 1], &[]]).loop_of, [None, Some(0), Some(0), None]);
    }

    #[test]
    fn a_very_deep_nest_needs_no_deep_stack() {
        let depth = 100_000;
        let next = |node: usize| if node < depth { vec![node + 1] } else { vec![2 * depth - 1 - node, node + 1] };
        let nest = Graph::new((0..2 * depth).map(next).chain([vec![]]).collect()).loops(0);
        assert!(nest.headers.len() == depth && nest.contains(depth - 1, depth));
    }
}
