//! The rows of a whole large job, drawn once and finely, so that a wide picture need not visit every track.

use rayon::prelude::*;

use super::layout;
use super::raster::{ClassShares, Grid, Raster};
use crate::index::{Class, Index, Time};
use crate::question::Filter;

/// Fewer tracks are drawn quickly enough from their trees.
const LEAST_TRACKS: usize = 750;
/// Stored columns for each entry of a track. A zoom too narrow for the means then has few enough entries to read all.
const COLUMNS_AN_ENTRY: u64 = 4;
const LEAST_COLUMNS: u64 = 1 << 10;
const MOST_COLUMNS: u64 = 1 << 15;

/// Each class's share of a column, little-endian, where `u16::MAX` is the whole column.
type Cell = [[u8; 2]; Class::ALL.len()];

#[derive(Clone, Copy)]
pub struct Means<'a> {
    grid: Grid,
    /// Row by row.
    cells: &'a [Cell],
}

fn whole_job(index: &Index) -> Vec<usize> {
    layout::shown(index, &Filter::default(), None, false).tracks
}

/// What [`Index::means`] is to hold.
pub fn draw_means(index: &Index) -> Vec<u8> {
    let (tracks, end) = (whole_job(index), index.contents.end);
    if tracks.len() < LEAST_TRACKS {
        return Vec::new();
    }
    let entries = layout::entries_a_track(index, &tracks, (0, end));
    let grid = Grid::new(0, end, entries.saturating_mul(COLUMNS_AN_ENTRY).clamp(LEAST_COLUMNS, MOST_COLUMNS) as usize);
    let row = |band: layout::Band| {
        let shares = Raster::of_activity(index, grid, &band.tracks).into_class_shares().flatten();
        let whole = f64::from(u16::MAX) / band.tracks.len() as f64;
        Vec::from_iter(shares.flat_map(|share| ((share * whole).round() as u16).to_le_bytes()))
    };
    layout::bands(index, &tracks).into_par_iter().map(row).collect::<Vec<_>>().concat()
}

impl<'a> Means<'a> {
    /// The stored means, if there are any and `tracks` are the whole job's. `rows` is the number of bands.
    pub fn of(index: &'a Index, tracks: &[usize], rows: usize) -> Option<Self> {
        let cells: &[Cell] = index.means().as_chunks().0.as_chunks().0;
        let columns = cells.len().checked_div(rows).filter(|&columns| columns > 0 && tracks == whole_job(index))?;
        Some(Self { grid: Grid::new(0, index.contents.end, columns), cells })
    }

    pub fn columns_in(self, (from, to): (Time, Time)) -> usize {
        (self.grid.place(to) - self.grid.place(from)).round() as usize
    }

    /// The mean of a row's tracks in each column of `grid`.
    pub fn row(self, row: usize, grid: Grid) -> impl Iterator<Item = ClassShares> {
        let cells = &self.cells[row * self.grid.columns..][..self.grid.columns];
        let first = self.grid.place(grid.from);
        let width = (self.grid.place(grid.to) - first) / grid.columns as f64;
        (0..grid.columns).map(move |column| {
            let (left, mut shares) = (first + column as f64 * width, ClassShares::default());
            for (at, cell) in cells.iter().enumerate().take((left + width).ceil() as usize).skip(left as usize) {
                let overlap = (left + width).min(at as f64 + 1.0) - left.max(at as f64);
                let weight = overlap / width / f64::from(u16::MAX);
                shares.iter_mut().zip(cell).for_each(|(sum, &it)| *sum += f64::from(u16::from_le_bytes(it)) * weight);
            }
            shares
        })
    }
}
