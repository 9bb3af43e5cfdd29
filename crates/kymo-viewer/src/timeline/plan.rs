//! How finely a picture is drawn, and from what. Its cost has a bound, however many tracks it has.

use super::layout::{self, Band};
use super::means::Means;
use super::raster::{ClassShares, Grid, Raster, Run};
use crate::index::{Index, Time};

const LEAST_COLUMNS: usize = 64;
/// Reading this many entries costs about as much as one column of a busy track does.
const ENTRIES_A_CELL: u64 = 4;

#[derive(Clone, Copy)]
pub struct Plan<'a> {
    index: &'a Index,
    pub grid: Grid,
    means: Option<Means<'a>>,
}

/// The limits on a picture's detail.
#[derive(Clone, Copy)]
pub struct Detail {
    pub columns: usize,
    /// Columns times busy tracks. Beyond it the columns widen.
    pub most_cells: usize,
}

impl<'a> Plan<'a> {
    pub fn new(index: &'a Index, range: (Time, Time), tracks: &[usize], bands: &[Band], detail: Detail) -> Self {
        let cells_a_track = detail.most_cells / tracks.len().max(1);
        let is_affordable = detail.columns <= cells_a_track
            || layout::entries_a_track(index, tracks, range) <= cells_a_track as u64 * ENTRIES_A_CELL;
        let from_trees = if is_affordable { detail.columns } else { cells_a_track.max(LEAST_COLUMNS) };
        let means = Means::of(index, tracks, bands.len()).filter(|means| means.columns_in(range) >= from_trees);
        let columns = means.map_or(from_trees, |means| means.columns_in(range));
        Self { index, grid: Grid::new(range.0, range.1, columns.min(detail.columns)), means }
    }

    /// The mean of a band's tracks. `row` is its place among the bands, if it is one of them.
    pub fn activity(self, band: &Band, row: Option<usize>) -> Vec<Run> {
        match self.means.zip(row) {
            Some((means, row)) => Raster::of_class_shares(self.grid, means.row(row, self.grid)).runs(1),
            None => Raster::of_activity(self.index, self.grid, &band.tracks).runs(band.tracks.len()),
        }
    }

    /// The mean of all the bands' tracks.
    pub fn activity_of_all(self, bands: &[Band]) -> Vec<Run> {
        let tracks = Vec::from_iter(bands.iter().flat_map(|band| band.tracks.iter().copied()));
        let Some(means) = self.means else {
            return Raster::of_activity(self.index, self.grid, &tracks).runs(tracks.len());
        };
        let mut sums = vec![ClassShares::default(); self.grid.columns];
        for (row, band) in bands.iter().enumerate() {
            let shares = means.row(row, self.grid).flatten();
            sums.iter_mut().flatten().zip(shares).for_each(|(sum, share)| *sum += share * band.tracks.len() as f64);
        }
        Raster::of_class_shares(self.grid, sums.into_iter()).runs(tracks.len())
    }
}
