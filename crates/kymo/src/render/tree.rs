//! The call tree.

use std::io::{self, Write};

use kymo_analysis::{CallNode, CallTree, Metric};

use super::columns::{Align, aligned, printable};

/// Deeper nodes show their depth as a number.
const MOST_INDENTED: usize = 30;

/// Shows the `most` largest nodes of each.
pub fn trees(out: &mut dyn Write, trees: &[CallTree], metric: &Metric, most: usize) -> io::Result<()> {
    for (index, CallTree { title, nodes, .. }) in trees.iter().enumerate() {
        if !title.is_empty() {
            writeln!(out, "{}{}:", if index > 0 { "\n" } else { "" }, printable(title))?;
        }
        tree(out, nodes, metric, most)?;
    }
    if trees.is_empty() { tree(out, &[], metric, most) } else { Ok(()) }
}

/// Shows the `most` nodes with the largest totals, which always include their callers.
fn tree(out: &mut dyn Write, nodes: &[CallNode], metric: &Metric, most: usize) -> io::Result<()> {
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
