//! Counters, as the least and the most of the shown processes in each column.

use rayon::prelude::*;
use serde::Serialize;

use super::layout;
use super::raster::Grid;
use crate::index::{Index, Piece, TreeOffset, ordered_bits_to_number};
use crate::question::Filter;

const MOST_SERIES: usize = 32;

#[derive(Serialize)]
pub struct Series {
    name: String,
    unit: String,
    runs: Vec<Run>,
}

/// Neighbouring columns that have the same values.
#[derive(Serialize)]
struct Run {
    /// The first column, and how many there are.
    columns: [usize; 2],
    least: f64,
    most: f64,
}

/// Without a grid, only their names.
pub fn series(index: &Index, grid: Option<Grid>, tracks: &[usize], notes: &mut Vec<String>) -> Vec<Series> {
    let mut processes: Vec<usize> = tracks.iter().map(|&track| index.contents.tracks[track].process).collect();
    processes.dedup();
    let mut trees = vec![Vec::new(); index.contents.counters.len()];
    for &(counter, tree) in processes.iter().flat_map(|&process| &index.contents.processes[process].counters) {
        trees[counter].push(tree);
    }
    let mut counters: Vec<_> = index.contents.counters.iter().zip(trees).filter(|it| !it.1.is_empty()).collect();
    if counters.len() > MOST_SERIES {
        notes.push(format!("Only {MOST_SERIES} of {} counters are drawn. The table has them all.", counters.len()));
        counters.truncate(MOST_SERIES);
    }
    let series = |((name, unit), trees): (&(String, String), Vec<TreeOffset>)| Series {
        name: name.clone(),
        unit: unit.clone(),
        runs: grid.map(|grid| runs(index, grid, &trees)).unwrap_or_default(),
    };
    counters.into_par_iter().map(series).collect()
}

fn runs(index: &Index, grid: Grid, trees: &[TreeOffset]) -> Vec<Run> {
    let mut columns = vec![(u64::MAX, 0); grid.columns];
    for &tree in trees {
        index.walk(tree, grid.window(), &mut |piece| {
            let (start, end, range) = match piece {
                Piece::One(entry) => (entry.start, entry.end, Some((entry.value, entry.value))),
                Piece::Many(node) => (node.start, node.end, node.read(|_, _| {})),
            };
            let Some((least, most)) = range else { return true };
            for column in &mut columns[grid.column(start)..=grid.column(end)] {
                *column = (column.0.min(least), column.1.max(most));
            }
            true
        });
    }
    let (mut runs, mut first) = (Vec::new(), 0);
    for alike in columns.chunk_by(|a, b| a == b) {
        let (least, most) = alike[0];
        if least <= most {
            let [least, most] = [least, most].map(ordered_bits_to_number);
            runs.push(Run { columns: [first, alike.len()], least, most });
        }
        first += alike.len();
    }
    runs
}

/// About how many rows the `counters` table would have.
pub fn count_readings(index: &Index, filter: &Filter) -> u64 {
    let processes = index.contents.processes.iter().filter(|process| filter.has_rank(process.rank));
    let (trees, range) = (processes.flat_map(|process| &process.counters), layout::range(index, filter));
    trees.map(|&(_, tree)| index.count(tree, range)).fold(0, u64::saturating_add)
}
