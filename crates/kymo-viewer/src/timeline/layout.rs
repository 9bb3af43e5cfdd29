//! Which tracks are shown, and which of them share a row.

use kymo_analysis::Ranks;
use serde::Serialize;

use crate::index::Index;
use crate::question::Filter;

/// With more tracks, neighbours share a row.
const MOST_ROWS: usize = 64;
/// With more, each process shows only its first.
const MOST_TRACKS: usize = 20_000;

#[derive(Default, Serialize)]
pub struct Band {
    #[serde(skip)]
    pub tracks: Vec<usize>,
    first_track: usize,
    last_track: usize,
    title: String,
    subtitle: String,
    /// As `--rank` takes them. Null unless it holds whole ranks and nothing else.
    ranks: Option<String>,
}

/// Tracks are listed as ranks are. An empty text lists none.
pub fn list(text: Option<&str>) -> Result<Option<Ranks>, String> {
    let parse = |text: &str| if text.is_empty() { Ok(Ranks::default()) } else { text.parse() };
    text.map(|text| parse(text).map_err(|_| format!("'{text}' is no list of rows."))).transpose()
}

pub struct Shown {
    pub tracks: Vec<usize>,
    /// How many of the selected tracks are idle, shown or not.
    pub idle: usize,
    /// What must be said of others that are left out.
    pub notes: Vec<String>,
}

pub fn shown(index: &Index, filter: &Filter, wanted: Option<&Ranks>, has_idle: bool) -> Shown {
    let contents = &index.contents;
    let is_selected = |&track: &usize| {
        filter.has_rank(contents.processes[contents.tracks[track].process].rank)
            && wanted.is_none_or(|wanted| wanted.contains(track as u32))
    };
    let mut tracks: Vec<usize> = (0..contents.tracks.len()).filter(is_selected).collect();
    let idle = tracks.iter().filter(|&&track| contents.tracks[track].is_idle).count();
    tracks.retain(|&track| has_idle || !contents.tracks[track].is_idle);
    let all = tracks.len();
    if all > MOST_TRACKS {
        tracks.dedup_by_key(|track| contents.tracks[*track].process);
    }
    let note = format!("Of {all} threads, only each process's first is shown. Choose fewer ranks to see them all.");
    Shown { idle, notes: Vec::from_iter((tracks.len() < all).then_some(note)), tracks }
}

/// A row a track if they fit. Else the rows hold equal numbers of processes, or of the one process's tracks.
pub fn bands(index: &Index, tracks: &[usize]) -> Vec<Band> {
    let process = |&track: &usize| index.contents.tracks[track].process;
    let processes: Vec<&[usize]> = tracks.chunk_by(|a, b| process(a) == process(b)).collect();
    let is_by_process = tracks.len() > MOST_ROWS && processes.len() > 1;
    let units = if is_by_process { processes } else { tracks.chunks(1).collect() };
    units
        .chunks(round_up(units.len().div_ceil(MOST_ROWS)))
        .map(|units| band(index, units.concat(), is_by_process))
        .collect()
}

/// To 1, 2 or 5 times a power of ten, so that rows start at round ranks.
fn round_up(count: usize) -> usize {
    let power = 10_usize.pow(count.max(1).ilog10());
    [1, 2, 5, 10].into_iter().map(|step| step * power).find(|&round| round >= count).unwrap_or(count)
}

fn band(index: &Index, tracks: Vec<usize>, is_by_process: bool) -> Band {
    let contents = &index.contents;
    let (first_track, last_track) = (tracks[0], tracks[tracks.len() - 1]);
    let [first, last] = [first_track, last_track].map(|track| &contents.tracks[track]);
    let ranks: Option<Ranks> =
        tracks.iter().map(|&track| contents.processes[contents.tracks[track].process].rank).collect();
    let title = match &ranks {
        Some(ranks) => ranks.to_string(),
        None if first.process == last.process => process_name(index, first.process),
        None => format!("{} processes", last.process - first.process + 1),
    };
    let subtitle = match tracks.len() {
        1 => first.name.clone(),
        count if is_by_process => format!("mean of {count} threads"),
        _ => format!("mean of {} to {}", first.name, last.name),
    };
    let ranks = ranks.filter(|_| is_by_process).map(|ranks| ranks.list());
    Band { tracks, first_track, last_track, title, subtitle, ranks }
}

pub fn process_name(index: &Index, process: usize) -> String {
    let process = &index.contents.processes[process];
    process.rank.map_or_else(|| format!("{} {}", process.name, process.pid), |rank| format!("rank {rank}"))
}
