//! Exactly what one track was in at one time.

use kymo_analysis::trace::seconds;
use serde::Serialize;

use super::layout::process_name;
use crate::index::{Entry, Index, LabelText, Piece, Time, TreeOffset, Window};
use crate::question::Moment;

#[derive(Serialize)]
pub struct Answer<'a> {
    host: &'a str,
    /// Outermost first.
    calls: Vec<Interval<'a>>,
    wait: Option<Interval<'a>>,
    /// Whom the wait was for.
    late: Option<String>,
}

#[derive(Serialize)]
struct Interval<'a> {
    #[serde(flatten)]
    label: &'a LabelText,
    start_s: f64,
    end_s: f64,
    bytes: u64,
}

pub fn moment(index: &Index, Moment { track, at }: Moment) -> Result<Answer<'_>, String> {
    let tracks = &index.contents.tracks;
    let (track, time) = (tracks.get(track).ok_or("There is no such row.")?, (at * 1e9) as Time);
    let entry = |tree: TreeOffset| {
        let mut found = None;
        index.walk(tree, Window { from: time, to: time, resolution: -1 }, &mut |piece| {
            if let Piece::One(entry) = piece {
                found = Some(entry);
            }
            found.is_none()
        });
        found
    };
    let interval = |Entry { start, end, label, value }| {
        Some(Interval { label: index.label(label)?, start_s: seconds(start), end_s: seconds(end), bytes: value })
    };
    let wait = entry(track.waits);
    let late = wait.and_then(|wait| tracks.get(wait.value.checked_sub(1)? as usize));
    Ok(Answer {
        host: &index.contents.processes[track.process].host,
        calls: track.calls.iter().map_while(|&tree| entry(tree).and_then(interval)).collect(),
        wait: wait.and_then(|wait| interval(Entry { value: 0, ..wait })),
        late: late.map(|late| process_name(index, late.process)),
    })
}
