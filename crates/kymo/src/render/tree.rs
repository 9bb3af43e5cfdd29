//! The call tree.

use std::io::{self, Write};

use kymo_analysis::{CallNode, Metric, Table, Value};

use super::columns::{Align, aligned};

/// Deeper nodes show their depth as a number.
const MOST_INDENTED: usize = 30;

/// Shows the `most` nodes with the largest totals, which always include their callers.
pub fn tree(out: &mut dyn Write, nodes: &[CallNode], metric: &Metric, most: usize) -> io::Result<()> {
    let mut shown: Vec<usize> = (0..nodes.len()).collect();
    shown.sort_by(|&a, &b| nodes[b].total.total_cmp(&nodes[a].total));
    shown.truncate(most);
    shown.sort_unstable();

    let all: f64 = nodes.iter().filter(|node| node.depth == 0).map(|node| node.total).sum();
    let ([own_column, total_column], decimals) = (metric.columns(), if metric.is_time() { 3 } else { 0 });
    let mut rows = vec![[total_column, "share", own_column, "function"].map(String::from).to_vec()];
    for &CallNode { depth, function, own, total } in shown.iter().map(|&index| &nodes[index]) {
        let number = if depth > MOST_INDENTED { format!("({depth}) ") } else { String::new() };
        let name = format!("{}{number}{function}", "  ".repeat(depth.min(MOST_INDENTED)));
        let share = format!("{:.1}%", 100.0 * total / all);
        rows.push(vec![format!("{total:.decimals$}"), share, format!("{own:.decimals$}"), name]);
    }
    out.write_all(aligned(&rows, &[Align::Right, Align::Right, Align::Right, Align::Left]).as_bytes())?;
    match nodes.len() - shown.len() {
        0 => Ok(()),
        rest => writeln!(out, "... and {rest} smaller; --top all shows every call."),
    }
}

pub fn tree_table(nodes: &[CallNode], metric: &Metric) -> Table {
    let [own_column, total_column] = metric.columns();
    let mut table = Table::new(&["depth", "function", total_column, own_column]);
    let value = |figure: f64| if metric.is_time() { Value::Number(figure) } else { Value::Integer(figure as u64) };
    for node in nodes {
        table.push(vec![(node.depth as u64).into(), node.function.into(), value(node.total), value(node.own)]);
    }
    table
}
