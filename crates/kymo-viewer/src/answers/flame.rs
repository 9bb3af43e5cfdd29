//! The call tree, from the roots down or from the innermost functions up.

use std::cmp::Reverse;

use indexmap::IndexSet;
use kymo_analysis::{Analysis, symbols};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::index::Class;

/// Only this many of the largest nodes are sent. The others stay in their callers' totals.
const MOST_NODES: usize = 20_000;

#[derive(Default)]
struct Node {
    function: usize,
    own: u64,
    total: u64,
    children: Vec<usize>,
}

pub fn answer(analysis: &Analysis, is_inverted: bool) -> Value {
    let metric = analysis.metric();
    let (mut functions, mut stack) = (IndexSet::new(), Vec::new());
    let (mut nodes, mut children) = (vec![Node::default()], FxHashMap::default());
    for call in analysis.call_tree() {
        stack.truncate(call.depth);
        stack.push(functions.insert_full(call.function).0);
        let (amount, mut parent) = ((call.own / metric.figure(1)).round() as u64, 0);
        if amount == 0 {
            continue;
        }
        for depth in 0..stack.len() {
            let function = stack[if is_inverted { stack.len() - 1 - depth } else { depth }];
            parent = *children.entry((parent, function)).or_insert_with(|| {
                let child = nodes.len();
                nodes[parent].children.push(child);
                nodes.push(Node { function, ..Node::default() });
                child
            });
            nodes[parent].total = nodes[parent].total.saturating_add(amount);
        }
        nodes[parent].own = nodes[parent].own.saturating_add(amount);
        nodes[0].total = nodes[0].total.saturating_add(amount);
    }

    // A parent precedes its children and is no smaller, so after a stable sort the kept nodes form a tree.
    let mut kept: Vec<usize> = (1..nodes.len()).collect();
    kept.sort_by_key(|&node| Reverse(nodes[node].total));
    let mut is_kept = vec![false; nodes.len()];
    kept.iter().take(MOST_NODES).for_each(|&node| is_kept[node] = true);

    let (mut used, mut rows, mut pending) = (IndexSet::new(), Vec::new(), vec![(0, 0)]);
    while let Some((depth, node)) = pending.pop() {
        let mut children = std::mem::take(&mut nodes[node].children);
        children.sort_by_key(|&child| (nodes[child].total, Reverse(functions[nodes[child].function])));
        pending.extend(children.into_iter().filter(|&child| is_kept[child]).map(|child| (depth + 1, child)));
        if let (Node { function, own, total, .. }, 1..) = (&nodes[node], depth) {
            rows.push((
                depth - 1,
                used.insert_full(functions[*function]).0,
                metric.figure(*total),
                metric.figure(*own),
            ));
        }
    }
    let mpi_calls = analysis.mpi_call_names();
    json!({
        "functions": used.into_iter().map(|name| json!([Class::of_function(name, &mpi_calls), name, symbols::shorten(name)])).collect::<Value>(),
        "nodes": rows,
        "total_s": metric.figure(nodes[0].total),
        "left_out": kept.len().saturating_sub(MOST_NODES),
    })
}
