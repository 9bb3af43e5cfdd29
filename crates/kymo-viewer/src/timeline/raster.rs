//! Draws trees into columns. A column says how its time divides, so that short, frequent intervals are not lost.

use rayon::prelude::*;
use serde::Serialize;

use crate::index::{Class, Index, Label, Piece, Shares, Time, TreeOffset, Window};

/// The value of a full column: `FINE` while it is summed, and `WHOLE` when it is sent.
const FINE: f64 = 1e9;
const WHOLE: f64 = 1000.0;
const TREES_A_TASK: usize = 256;

/// The part of a column that each class has.
pub type ClassShares = [f64; Class::ALL.len()];

#[derive(Clone, Copy)]
pub struct Grid {
    pub from: Time,
    pub to: Time,
    pub columns: usize,
    columns_a_nanosecond: f64,
}

impl Grid {
    pub fn new(from: Time, to: Time, columns: usize) -> Self {
        let columns = columns.min(to.abs_diff(from) as usize).max(1);
        Self { from, to, columns, columns_a_nanosecond: columns as f64 / (to - from) as f64 }
    }

    pub fn window(self) -> Window {
        Window { from: self.from, to: self.to, resolution: (self.to - self.from) / self.columns as Time }
    }

    /// A time's position, in columns from the left edge.
    pub fn place(self, time: Time) -> f64 {
        time.saturating_sub(self.from) as f64 * self.columns_a_nanosecond
    }

    pub fn column(self, time: Time) -> usize {
        (self.place(time) as usize).min(self.columns - 1)
    }

    /// Visits each column that an interval overlaps, with the part of the interval that is in it.
    fn spread(self, start: Time, end: Time, mut visit: impl FnMut(usize, f64)) {
        let (left, right) = (self.place(start), self.place(end));
        let first = left as usize;
        if left >= 0.0 && first == right as usize && first < self.columns {
            return visit(first, 1.0);
        }
        for column in first..self.columns.min((right as usize).saturating_add(1)) {
            let overlap = right.min(column as f64 + 1.0) - left.max(column as f64);
            if overlap > 0.0 {
                visit(column, overlap / (right - left));
            }
        }
    }
}

/// A run of equal columns: the first column, their count, and then each label with its share in thousandths.
#[derive(Serialize)]
pub struct Run(Vec<u32>);

impl Run {
    pub fn labels(&self) -> impl Iterator<Item = Label> {
        self.0[2..].iter().step_by(2).map(|&label| Label(label))
    }
}

pub struct Raster {
    grid: Grid,
    /// Without names: each column minus the one before, so that a long interval costs no more than a short one.
    rises: Vec<ClassShares>,
    /// With names: each column's shares.
    named: Vec<Shares>,
}

fn unnamed(classes: ClassShares) -> Shares {
    let shares = Class::ALL.into_iter().zip(classes).map(|(class, share)| (class.unnamed(), (share * FINE) as u64));
    Shares(shares.filter(|share| share.1 > 0).collect())
}

impl Raster {
    /// The sum of the trees.
    pub fn of(index: &Index, grid: Grid, trees: impl IntoIterator<Item = TreeOffset>, is_named: bool) -> Self {
        let trees: Vec<TreeOffset> = trees.into_iter().filter(|tree| !tree.is_empty()).collect();
        let empty = || Self {
            grid,
            rises: vec![<_>::default(); if is_named { 0 } else { grid.columns + 2 }],
            named: vec![Shares::default(); if is_named { grid.columns } else { 0 }],
        };
        let of_some = |trees: &[TreeOffset]| trees.iter().fold(empty(), |raster, &tree| raster.with(index, tree));
        trees.par_chunks(TREES_A_TASK).map(of_some).reduce_with(Self::plus).unwrap_or_else(empty)
    }

    /// The sum of what the tracks did. Only a track on its own has names.
    pub fn of_activity(index: &Index, grid: Grid, tracks: &[usize]) -> Self {
        let (each, is_named) = (|| tracks.iter().map(|&track| &index.contents.tracks[track]), tracks.len() == 1);
        let (activity, waits) = rayon::join(
            || Self::of(index, grid, each().map(|track| track.activity), is_named),
            || Self::of(index, grid, each().map(|track| track.waits), is_named),
        );
        activity.replacing(Class::Mpi, waits)
    }

    pub fn of_class_shares(grid: Grid, columns: impl Iterator<Item = ClassShares>) -> Self {
        Self { grid, rises: Vec::new(), named: columns.map(unnamed).collect() }
    }

    pub fn into_class_shares(self) -> impl Iterator<Item = ClassShares> {
        self.into_columns().into_iter().map(|shares| {
            let mut classes = ClassShares::default();
            shares.0.iter().for_each(|&(label, amount)| classes[label.class() as usize] += amount as f64 / FINE);
            classes
        })
    }

    fn with(mut self, index: &Index, tree: TreeOffset) -> Self {
        index.walk(tree, self.grid.window(), &mut |piece| {
            match piece {
                Piece::One(entry) => self.add(entry.start, entry.end, entry.label, entry.end.abs_diff(entry.start)),
                Piece::Many(node) => {
                    let (start, end) = (node.start, node.end);
                    node.read(|label, nanoseconds| self.add(start, end, label, nanoseconds));
                }
            }
            true
        });
        self
    }

    #[inline(always)]
    fn add(&mut self, start: Time, end: Time, label: Label, nanoseconds: u64) {
        let columns = nanoseconds as f64 * self.grid.columns_a_nanosecond;
        if !self.named.is_empty() {
            let add = |column: usize, part: f64| self.named[column].add(label, (columns * part * FINE) as u64);
            return self.grid.spread(start, end, add);
        }
        let height = nanoseconds as f64 / end.abs_diff(start).max(1) as f64;
        for (time, rise) in [(start, height), (end, -height)] {
            let place = self.grid.place(time).clamp(0.0, self.grid.columns as f64);
            let (column, class) = (place as u32, label.class() as usize);
            let later = rise * (place - f64::from(column));
            self.rises[column as usize][class] += rise - later;
            self.rises[column as usize + 1][class] += later;
        }
    }

    fn plus(mut self, other: Self) -> Self {
        self.rises.as_flattened_mut().iter_mut().zip(other.rises.as_flattened()).for_each(|(sum, it)| *sum += it);
        for (shares, other) in self.named.iter_mut().zip(other.named) {
            other.0.into_iter().for_each(|(label, amount)| shares.add(label, amount));
        }
        self
    }

    fn into_columns(self) -> Vec<Shares> {
        if !self.named.is_empty() {
            return self.named;
        }
        let mut classes = ClassShares::default();
        let next = |rises: &ClassShares| {
            classes.iter_mut().zip(rises).for_each(|(share, rise)| *share += rise);
            unnamed(classes)
        };
        self.rises[..self.grid.columns].iter().map(next).collect()
    }

    /// Replaces part of `class`'s time with `inner`, which lies within it, as waits lie within MPI calls.
    pub fn replacing(self, class: Class, inner: Self) -> Self {
        let grid = self.grid;
        let mut named = self.into_columns();
        for (shares, inner) in named.iter_mut().zip(inner.into_columns()) {
            let sum = |shares: &Shares, is_counted: &dyn Fn(Label) -> bool| -> f64 {
                shares.0.iter().filter(|share| is_counted(share.0)).map(|share| share.1 as f64).sum()
            };
            let (outer, wanted) = (sum(shares, &|label| label.class() == class), sum(&inner, &|_| true));
            let taken = wanted.min(outer);
            if taken > 0.0 {
                for share in shares.0.iter_mut().filter(|share| share.0.class() == class) {
                    share.1 = (share.1 as f64 * (1.0 - taken / outer)) as u64;
                }
                inner
                    .0
                    .into_iter()
                    .for_each(|(label, amount)| shares.add(label, (amount as f64 * taken / wanted) as u64));
            }
        }
        Self { grid, rises: Vec::new(), named }
    }

    /// Divides the sums by `trees` to give their mean, and joins equal columns.
    pub fn runs(self, trees: usize) -> Vec<Run> {
        let (mut runs, mut cell): (Vec<Run>, _) = (Vec::new(), Vec::new());
        for (column, mut shares) in (0..).zip(self.into_columns()) {
            shares.fold();
            shares.0.sort_unstable_by_key(|&(label, _)| (label.class() as u8, label));
            let thousandths = |amount: u64| (amount as f64 / FINE * WHOLE / trees as f64).round().min(WHOLE) as u32;
            cell.clear();
            cell.extend(
                shares.0.iter().map(|&(label, amount)| [label.0, thousandths(amount)]).filter(|it| it[1] > 0).flatten(),
            );
            match runs.last_mut() {
                _ if cell.is_empty() => {}
                Some(Run(last)) if last[0] + last[1] == column && last[2..] == cell => last[1] += 1,
                _ => runs.push(Run([&[column, 1], &cell[..]].concat())),
            }
        }
        runs
    }
}
