//! The timeline, drawn from the index. What an answer holds and costs depends on the screen, not on the trace.

mod counters;
mod layout;
mod means;
mod moment;
mod plan;
mod raster;

use std::collections::BTreeMap;
use std::time::Duration;

use kymo_analysis::symbols;
use kymo_analysis::trace::seconds;
use rayon::prelude::*;
use serde::Serialize;

pub use counters::count_readings;
pub use means::draw_means;
pub use moment::moment;

use crate::index::{Class, Entry, Index, Label, Piece, TreeOffset, Window};
use crate::question::{Filter, Screen};
use layout::{Band, Shown};
use plan::{Detail, Plan};
use raster::{Grid, Raster, Run};

const MOST_COLUMNS: usize = 4096;
const MOST_CELLS: usize = 1 << 19;
const STRIP_COLUMNS: usize = 512;
const MOST_OPEN: usize = 8;
/// Unless told otherwise, tracks start open while all of their rows are this few.
const MOST_ROWS_OPEN_AT_FIRST: usize = 40;
/// More arrows than one in this many columns would only hide the rows.
const COLUMNS_AN_ARROW: usize = 3;
/// Messages from ranks that are not shown cost time too.
const MOST_MESSAGES_SEEN: usize = 200_000;

/// A message, from one row to another.
#[derive(Serialize)]
struct Arrow {
    sender: usize,
    sent_s: f64,
    receiver: usize,
    received_s: f64,
    bytes: u64,
}

/// What a label stands for.
#[derive(Serialize)]
struct Naming {
    class: Class,
    name: String,
    short: String,
    detail: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Picture {
    from_s: f64,
    to_s: f64,
    pub columns: usize,
    rows: Vec<Row>,
    labels: BTreeMap<Label, Naming>,
    /// `None` if there are too many.
    arrows: Option<Vec<Arrow>>,
    counters: Vec<counters::Series>,
    /// How many of the selected threads are idle.
    idle: usize,
    notes: Vec<String>,
}

#[derive(Default, Serialize)]
struct Row {
    #[serde(flatten)]
    band: Band,
    activity: Vec<Run>,
    critical_path: Vec<Run>,
    /// For each column with marks: the first mark's time and label, and how many marks there are.
    marks: Vec<(f64, Label, u64)>,
    /// Whether it has calls or stacks that are not here.
    has_more: bool,
    is_open: bool,
    calls: Vec<Vec<Run>>,
    stacks: Vec<Vec<Run>>,
}

impl Picture {
    /// Sentences on what a saved page lacks, since it has only this picture.
    pub fn left_out(&self) -> Vec<String> {
        let column = Duration::from_secs_f64((self.to_s - self.from_s) / self.columns as f64);
        let is_closed = |row: &&Row| row.band.tracks.len() > 1 || row.has_more;
        let closed: usize = self.rows.iter().filter(is_closed).map(|row| row.band.tracks.len()).sum();
        let is_mean = self.rows.iter().any(|row| row.band.tracks.len() > 1);
        let sentences = [
            Some(format!("The timeline's detail below {column:.1?}, and the exact times of single calls.")),
            self.arrows.is_none().then(|| "Message arrows: there are too many.".into()),
            is_mean.then(|| "Single threads' rows: the timeline has their means.".into()),
            (self.idle > 0).then(|| format!("The rows of {} idle threads.", self.idle)),
            (closed > 0).then(|| format!("The timeline's calls and stacks of {closed} threads.")),
        ];
        sentences.into_iter().flatten().collect()
    }
}

pub fn picture(index: &Index, filter: &Filter, screen: &Screen) -> Result<Picture, String> {
    let detail = Detail { columns: screen.columns.clamp(1, MOST_COLUMNS), most_cells: MOST_CELLS };
    draw(index, filter, screen, Purpose { detail, most_arrows: detail.columns / COLUMNS_AN_ARROW, opens_all: false })
}

/// For a page with no server, which zooms into what it has.
pub fn saved_picture(index: &Index, filter: &Filter, columns: usize) -> Result<Picture, String> {
    let (detail, screen) =
        (Detail { columns, most_cells: MOST_CELLS * 8 }, Screen { counters: true, ..<_>::default() });
    draw(index, filter, &screen, Purpose { detail, most_arrows: columns, opens_all: true })
}

struct Purpose {
    detail: Detail,
    most_arrows: usize,
    opens_all: bool,
}

fn draw(index: &Index, filter: &Filter, screen: &Screen, purpose: Purpose) -> Result<Picture, String> {
    let wanted = layout::list(screen.tracks.as_deref())?;
    let Shown { tracks, idle, mut notes } = layout::shown(index, filter, wanted.as_ref(), screen.idle);
    let (range, mut bands) = (layout::range(index, filter), layout::bands(index, &tracks));
    let plan = Plan::new(index, range, &tracks, &bands, purpose.detail);
    let (grid, leading) = (plan.grid, layout::leaders(index, &bands, range));
    let leaders = leading.len();
    bands.splice(..0, leading);
    let depth = |band: &Band| match band.tracks[..] {
        [only] => index.contents.tracks[only].calls.len() + index.contents.tracks[only].stacks.len(),
        _ => 0,
    };
    let (asked, fits) = (layout::list(screen.open.as_deref())?, bands.iter().map(depth).sum::<usize>());
    let is_open = |band: &Band| match &asked {
        Some(asked) => asked.has_number(band.tracks[0] as u32),
        None => leaders == 0 && fits <= MOST_ROWS_OPEN_AT_FIRST,
    };
    let drawn = bands.iter().filter(|band| depth(band) > 0 && (purpose.opens_all || is_open(band)));
    let mut drawn: Vec<usize> = drawn.map(|band| band.tracks[0]).collect();
    if drawn.len() > MOST_OPEN && asked.is_some() {
        notes.push(format!("At most {MOST_OPEN} rows are open at a time."));
    }
    if asked.is_some() || purpose.opens_all && fits > MOST_ROWS_OPEN_AT_FIRST {
        drawn.truncate(MOST_OPEN);
    }
    if drawn.iter().any(|&track| index.contents.tracks[track].is_cut) {
        notes.push(format!("Open rows show only the outer {} calls and frames.", crate::index::MOST_DEPTH));
    }

    let row = |(place, band): (usize, Band)| {
        let track = drawn.iter().find(|&&track| band.tracks == [track]).map(|&track| &index.contents.tracks[track]);
        let runs = |trees: &[TreeOffset]| {
            trees.par_iter().map(|&tree| Raster::of(index, grid, [tree], true).runs(1)).collect()
        };
        let paths = band.tracks.iter().map(|&track| index.contents.tracks[track].critical_path);
        Row {
            activity: plan.activity(&band, place.checked_sub(leaders)),
            critical_path: Raster::of(index, grid, paths, false).runs(1),
            marks: marks(index, grid, &band.tracks),
            has_more: depth(&band) > 0 && track.is_none(),
            is_open: track.is_some() && is_open(&band),
            calls: track.map(|track| runs(&track.calls)).unwrap_or_default(),
            stacks: track.map(|track| runs(&track.stacks)).unwrap_or_default(),
            band,
        }
    };
    let arrows = arrows(index, grid, &bands, purpose.most_arrows);
    let rows: Vec<Row> = bands.into_par_iter().enumerate().map(row).collect();
    let counters = counters::series(index, screen.counters.then_some(grid), &tracks, &mut notes);
    let (from_s, to_s, labels) = (seconds(grid.from), seconds(grid.to), labels(index, &rows));
    Ok(Picture { from_s, to_s, columns: grid.columns, rows, labels, arrows, counters, idle, notes })
}

pub fn strip(index: &Index, filter: &Filter) -> Picture {
    let tracks = layout::shown(index, filter, None, false).tracks;
    let (bands, detail) = (layout::bands(index, &tracks), Detail { columns: STRIP_COLUMNS, most_cells: MOST_CELLS });
    let plan = Plan::new(index, (0, index.contents.end), &tracks, &bands, detail);
    let (grid, rows) = (plan.grid, vec![Row { activity: plan.activity_of_all(&bands), ..Row::default() }]);
    Picture { to_s: seconds(grid.to), columns: grid.columns, labels: labels(index, &rows), rows, ..Picture::default() }
}

/// The marks of the processes whose first track is among `tracks`.
fn marks(index: &Index, grid: Grid, tracks: &[usize]) -> Vec<(f64, Label, u64)> {
    let all = &index.contents.tracks;
    let firsts = tracks.iter().filter(|&&track| track == 0 || all[track - 1].process != all[track].process);
    let mut columns: BTreeMap<usize, (f64, Label, u64)> = BTreeMap::new();
    for &track in firsts {
        let marks = index.contents.processes[all[track].process].marks;
        index.walk(marks, grid.window(), &mut |piece| {
            let (time, count) = match &piece {
                Piece::One(entry) => (entry.start, 1),
                Piece::Many(node) => (node.start.max(grid.from), node.count),
            };
            let first = || {
                let mut label = Label::default();
                index.walk(marks, Window { from: time, to: grid.to, resolution: -1 }, &mut |piece| {
                    if let Piece::One(entry) = piece {
                        label = entry.label;
                    }
                    false
                });
                (seconds(time), label, 0)
            };
            let (_, _, sum) = columns.entry(grid.column(time)).or_insert_with(first);
            *sum = sum.saturating_add(count);
            true
        });
    }
    columns.into_values().collect()
}

/// Messages between rows. Those within one row are left out.
fn arrows(index: &Index, grid: Grid, bands: &[Band], most: usize) -> Option<Vec<Arrow>> {
    let mut rows = vec![None; index.contents.tracks.len()];
    // A leader has its own row, which comes before that of its mean.
    for (row, band) in bands.iter().enumerate().rev() {
        band.tracks.iter().for_each(|&track| rows[track] = Some(row));
    }
    let (mut arrows, mut seen) = (Vec::new(), 0);
    for (track, &row) in index.contents.tracks.iter().zip(&rows) {
        let Some(receiver) = row.filter(|_| bands.len() > 1) else { continue };
        index.walk(track.receives, Window { resolution: -1, ..grid.window() }, &mut |piece| {
            if let Piece::One(Entry { start, end, label, value }) = piece
                && let Some(&Some(sender)) = rows.get(label.0 as usize).filter(|&&sender| sender != row)
            {
                arrows.push(Arrow { sender, sent_s: seconds(start), receiver, received_s: seconds(end), bytes: value });
            }
            seen += 1;
            arrows.len() <= most && seen <= MOST_MESSAGES_SEEN
        });
        if arrows.len() > most || seen > MOST_MESSAGES_SEEN {
            return None;
        }
    }
    Some(arrows)
}

fn labels(index: &Index, rows: &[Row]) -> BTreeMap<Label, Naming> {
    let lanes = rows
        .iter()
        .flat_map(|row| [&row.activity, &row.critical_path].into_iter().chain(&row.calls).chain(&row.stacks));
    let marked = rows.iter().flat_map(|row| &row.marks).map(|mark| mark.1);
    let mut labels = BTreeMap::new();
    for label in lanes.flatten().flat_map(Run::labels).chain(marked) {
        labels.entry(label).or_insert_with(|| {
            let (name, detail) = index.label(label).map(|it| (it.name.clone(), it.detail.clone())).unwrap_or_default();
            // What the user named is not C++, and has no scopes to drop.
            let short = if detail.is_none() && label.class() == Class::Compute {
                symbols::shorten(&name)
            } else {
                name.clone()
            };
            Naming { class: label.class(), name, short, detail }
        });
    }
    labels
}
