//! The views that are made from the analysis. `page/types.js` describes each answer.

mod findings;
mod flame;
mod matrix;
mod source;
mod table;

use std::io;

use kymo_analysis::{Analysis, Passes, TableKind};
use serde_json::{Value, json};

use crate::question::Analysed;

/// How many rows of a table are sent. The server sorts and searches all rows first.
pub const SCREEN_ROWS: usize = 500;

pub struct SourceFile {
    pub text: String,
    pub is_newer_than_run: bool,
}

pub struct Context<'a> {
    pub analysis: &'a Analysis,
    /// About how many counter readings are selected.
    pub readings: u64,
    pub most_rows: usize,
    /// A table is built whole before it is cut. One that would have more rows than this is refused.
    pub most_built_rows: u64,
    pub read_source: &'a dyn Fn(&str) -> io::Result<SourceFile>,
}

/// An object, with the gaps that bear on it.
pub fn answer(context: &Context, topic: &Analysed) -> Result<Value, String> {
    let analysis = context.analysis;
    let mut answer = match topic {
        Analysed::Findings => findings::answer(analysis),
        Analysed::Table(part) => table::answer(context, part)?,
        Analysed::Flame { is_inverted } => flame::answer(analysis, *is_inverted),
        Analysed::Files => source::files(analysis),
        Analysed::Source { file } => source::listing(context, file)?,
        Analysed::Matrix => matrix::answer(analysis),
    };
    let passes = match topic {
        Analysed::Findings => Passes::FINDINGS,
        Analysed::Table(part) => TableKind::named(&part.name).map_or(Passes::empty(), |kind| kind.passes),
        Analysed::Flame { .. } => Passes::empty(),
        Analysed::Files | Analysed::Source { .. } => Passes::CALLS,
        Analysed::Matrix => Passes::CALLS | Passes::MPI_TOTALS,
    };
    let is_of_stacks = matches!(topic, Analysed::Flame { .. } | Analysed::Files);
    let without_idle_time = is_of_stacks.then(|| analysis.why_idle_time_is_missing()).flatten();
    answer["gaps"] = analysis.gaps(passes).into_iter().map(|gap| gap.text).chain(without_idle_time).collect();
    answer["metric"] = json!({ "title": analysis.metric().title(), "is_time": analysis.metric().is_time() });
    Ok(answer)
}
