//! The selected metric, from the roots down.

use std::cmp::Reverse;

use kymo_job::{Node, PathTree, Place, ThreadNumber, in_job};
use kymo_profile::{OwnAndTotal, Stacks};
use rustc_hash::FxHashMap;

use crate::aggregate::{place_cells, place_columns};
use crate::tables::omp_threads;
use crate::{Analysis, By, Table, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct CallNode<'a> {
    /// 0 for a root.
    pub depth: usize,
    pub function: &'a str,
    /// Seconds, or events.
    pub own: f64,
    pub total: f64,
}

pub struct CallTree<'a> {
    place: Place,
    /// Whose it is, in words. Empty for a sum over everything.
    pub title: String,
    pub nodes: Vec<CallNode<'a>>,
}

impl Analysis {
    /// Of the whole selection. Each node is followed by its callees, the largest first.
    pub fn call_tree(&self) -> Vec<CallNode<'_>> {
        self.call_trees(By::Job).pop().map(|tree| tree.nodes).unwrap_or_default()
    }

    /// One for each place that has samples.
    pub fn call_trees(&self, by: By) -> Vec<CallTree<'_>> {
        let processes = self.job.selected().map(|process| (by.place(process, ThreadNumber::MAIN), process));
        let processes = FxHashMap::from_iter(processes.filter(|_| by == By::Thread));
        let tree = |(place, stacks): (Place, Stacks)| {
            let rank = place.rank.map(|rank| in_job(format!("rank {rank}"), place.job));
            let thread = processes.get(&Place { thread: ThreadNumber::MAIN, ..place }).map(|process| {
                format!("{} (pid {}), {}", process.name(), place.pid, process.thread_in_words(place.thread))
            });
            CallTree {
                place,
                title: Vec::from_iter(rank.into_iter().chain(thread)).join(", "),
                nodes: self.nodes(&stacks),
            }
        };
        self.profile.by_place(&self.job, by).into_iter().map(tree).filter(|tree| !tree.nodes.is_empty()).collect()
    }

    /// The nodes of all the trees, in their order.
    pub fn call_table(&self, trees: &[CallTree], by: By) -> Table {
        let [own_column, total_column] = self.metric().columns();
        let mut table = Table::new(&[place_columns(by), &["depth", "function", total_column, own_column]].concat());
        let value = |it: f64| if self.metric().is_time() { Value::Number(it) } else { Value::Integer(it as u64) };
        for CallTree { place, nodes, .. } in trees {
            for node in nodes {
                let cells = [(node.depth as u64).into(), node.function.into(), value(node.total), value(node.own)];
                table.push_in_job(place.job, place_cells(by, *place).chain(cells).collect());
            }
        }
        omp_threads::add(self, &mut table);
        table
    }

    fn nodes(&self, stacks: &Stacks) -> Vec<CallNode<'_>> {
        let mut tree = PathTree::default();
        let mut callees: FxHashMap<Node, FxHashMap<(&str, Node), OwnAndTotal>> = FxHashMap::default();
        for (stack, amount) in stacks.iter() {
            let mut caller = Node::default();
            for (depth, &location) in stack.iter().enumerate() {
                let name = self.code.name(location);
                let node = tree.child(caller, name);
                let time = callees.entry(caller).or_default().entry((name, node)).or_default();
                time.add(amount, depth + 1 == stack.len());
                caller = node;
            }
        }
        let mut smallest_first = |caller, depth| {
            let mut callees = Vec::from_iter(callees.remove(&caller).unwrap_or_default());
            callees.sort_by_key(|&((name, _), time)| (time.total, Reverse(name)));
            callees.into_iter().map(move |callee| (depth, callee))
        };
        let (mut nodes, mut pending) = (Vec::new(), Vec::from_iter(smallest_first(Node::default(), 0)));
        while let Some((depth, ((function, node), time))) = pending.pop() {
            let [own, total] = [time.own, time.total].map(|amount| self.metric().figure(amount));
            nodes.push(CallNode { depth, function, own, total });
            pending.extend(smallest_first(node, depth + 1));
        }
        nodes
    }
}
