//! Which tracks are shown, and which of them share a row.

use kymo_analysis::Ranks;
use serde::Serialize;

use crate::index::{Index, Piece, Time, Window};
use crate::question::Filter;

/// With more tracks, neighbours share a row.
const MOST_ROWS: usize = 64;
/// With more tracks than this, each process shows only its first.
const MOST_TRACKS: usize = 20_000;
const MOST_LEADERS: usize = 3;
/// The share of the range for which a track must be on the critical path to be one of [`leaders`].
const LEAST_LEADER_SHARE: f64 = 0.15;
/// A leader's share is right to one part in this many.
const LEADER_PARTS: Time = 256;
const SAMPLED_TRACKS: usize = 64;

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
    /// Whether it is one of [`leaders`].
    is_leader: bool,
}

pub fn range(index: &Index, filter: &Filter) -> (Time, Time) {
    let time = |seconds: f64| (seconds.clamp(-1e9, 1e9) * 1e9).round() as Time;
    let from = filter.from_s.map_or(0, time);
    (from, filter.to_s.map_or(index.contents.end, time).max(from + 1))
}

/// About how many entries of activity a track has in the range, by the mean of a few.
pub fn entries_a_track(index: &Index, tracks: &[usize], range: (Time, Time)) -> u64 {
    // An odd step does not keep to one thread of each process.
    let sampled = tracks.iter().step_by((tracks.len() / SAMPLED_TRACKS) | 1);
    let counts = sampled.clone().map(|&track| index.count(index.contents.tracks[track].activity, range));
    counts.fold(0, u64::saturating_add) / sampled.len().max(1) as u64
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
    /// Sentences on any other tracks that are left out.
    pub notes: Vec<String>,
}

pub fn shown(index: &Index, filter: &Filter, wanted: Option<&Ranks>, has_idle: bool) -> Shown {
    let contents = &index.contents;
    let is_selected = |&track: &usize| {
        filter.has_rank(contents.processes[contents.tracks[track].process].rank)
            && wanted.is_none_or(|wanted| wanted.has_number(track as u32))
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

/// Rows for the tracks that have much of the critical path, and that a mean would hide. A straggler is among them.
pub fn leaders(index: &Index, bands: &[Band], (from, to): (Time, Time)) -> Vec<Band> {
    let share = |&track: &usize| {
        let (window, mut on_path_ns) = (Window { from, to, resolution: (to - from) / LEADER_PARTS }, 0.0);
        index.walk(index.contents.tracks[track].critical_path, window, &mut |piece| {
            match piece {
                Piece::One(leg) => on_path_ns += leg.end.min(to).abs_diff(leg.start.max(from)) as f64,
                Piece::Many(node) => _ = node.read(|_, nanoseconds| on_path_ns += nanoseconds as f64),
            }
            true
        });
        (track, (on_path_ns / (to - from) as f64).min(1.0))
    };
    let hidden = bands.iter().filter(|band| band.tracks.len() > 1).flat_map(|band| &band.tracks);
    let mut shares = Vec::from_iter(hidden.map(share).filter(|&(_, share)| share >= LEAST_LEADER_SHARE));
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    let leader = |(track, share): (usize, f64)| {
        let subtitle = format!("{:.0}% of the critical path", 100.0 * share);
        Band { subtitle, is_leader: true, ..band(index, vec![track], false) }
    };
    shares.into_iter().take(MOST_LEADERS).map(leader).collect()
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
    let jobs = [first, last].map(|track| contents.processes[track.process].job);
    let title = match &ranks {
        Some(ranks) => match jobs {
            [Some(first), Some(last)] if first != last => format!("jobs {first}-{last}"),
            _ => format!("{}{ranks}", job_prefix(jobs[0])),
        },
        None if first.process == last.process => process_name(index, first.process),
        None => format!("{} processes", last.process - first.process + 1),
    };
    let subtitle = match tracks.len() {
        1 => first.name.clone(),
        count if is_by_process => format!("mean of {count} threads"),
        _ => format!("mean of {} to {}", first.name, last.name),
    };
    let ranks = ranks.filter(|_| is_by_process).map(|ranks| ranks.list());
    Band { tracks, first_track, last_track, title, subtitle, ranks, is_leader: false }
}

pub fn process_name(index: &Index, process: usize) -> String {
    let process = &index.contents.processes[process];
    process.rank.map_or_else(
        || format!("{} {}", process.name, process.pid),
        |rank| format!("{}rank {rank}", job_prefix(process.job)),
    )
}

fn job_prefix(job: Option<u32>) -> String {
    job.map(|job| format!("job {job}, ")).unwrap_or_default()
}
