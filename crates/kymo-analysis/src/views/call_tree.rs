//! The selected metric, from the roots down.

use std::cmp::Reverse;

use kymo_job::{Node, PathTree};
use kymo_profile::OwnAndTotal;
use rustc_hash::FxHashMap;

use crate::{Analysis, By};

#[derive(Clone, Debug, PartialEq)]
pub struct CallNode<'a> {
    /// 0 for a root.
    pub depth: usize,
    pub function: &'a str,
    /// Seconds, or events.
    pub own: f64,
    pub total: f64,
}

impl Analysis {
    /// Each node is followed by its callees, the largest first.
    pub fn call_tree(&self) -> Vec<CallNode<'_>> {
        let mut tree = PathTree::default();
        let mut callees: FxHashMap<Node, FxHashMap<(&str, Node), OwnAndTotal>> = FxHashMap::default();
        for stacks in self.profile.by_place(&self.job, By::Job).values() {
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
