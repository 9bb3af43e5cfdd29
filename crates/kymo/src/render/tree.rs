//! The call tree.

use std::io::{self, Write};

use kymo_analysis::{CallNode, Table};

use super::columns::{Align, aligned};

/// Deeper nodes show their depth as a number.
const MOST_INDENTED: usize = 30;

/// Shows the `most` nodes with the largest totals, which always include their callers.
pub fn tree(out: &mut dyn Write, nodes: &[CallNode], most: usize) -> io::Result<()> {
    let mut shown: Vec<usize> = (0..nodes.len()).collect();
    shown.sort_by(|&a, &b| nodes[b].total_s.total_cmp(&nodes[a].total_s));
    shown.truncate(most);
    shown.sort_unstable();

    let all_s: f64 = nodes.iter().map(|node| node.self_s).sum();
    let mut rows = vec![["total_s", "share", "self_s", "function"].map(String::from).to_vec()];
    for &CallNode { depth, function, self_s, total_s } in shown.iter().map(|&index| &nodes[index]) {
        let number = if depth > MOST_INDENTED { format!("({depth}) ") } else { String::new() };
        let name = format!("{}{number}{function}", "  ".repeat(depth.min(MOST_INDENTED)));
        rows.push(vec![
            format!("{total_s:.3}"),
            format!("{:.1}%", 100.0 * total_s / all_s),
            format!("{self_s:.3}"),
            name,
        ]);
    }
    out.write_all(aligned(&rows, &[Align::Right, Align::Right, Align::Right, Align::Left]).as_bytes())?;
    match nodes.len() - shown.len() {
        0 => Ok(()),
        rest => writeln!(out, "... and {rest} smaller; --top all shows every call."),
    }
}

pub fn tree_table(nodes: &[CallNode]) -> Table {
    let mut table = Table::new(&["depth", "function", "total_s", "self_s"]);
    for node in nodes {
        table.push(vec![(node.depth as u64).into(), node.function.into(), node.total_s.into(), node.self_s.into()]);
    }
    table
}
