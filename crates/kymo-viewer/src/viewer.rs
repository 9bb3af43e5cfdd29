//! An opened experiment, which answers the page's questions.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use kymo_analysis::trace::seconds;
use kymo_analysis::{Analysis, Ranks};
use kymo_format::read::OpenError;
use serde_json::{Value, json};

use crate::answers::{self, Context, SourceFile};
use crate::index::Index;
use crate::indexing::Cache;
use crate::question::{Analysed, Filter, Question, Topic};
use crate::timeline;

const MOST_BUILT_ROWS: u64 = 2_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("cannot write the timeline's index in the experiment or in {}: {}; set TMPDIR to a directory with room", std::env::temp_dir().display(), .0)]
    Index(io::Error),
    #[error("{0}")]
    Refused(String),
}

/// Takes a path as the experiment has it.
pub type SourceReader = Box<dyn Fn(&str) -> io::Result<SourceFile> + Send + Sync>;

pub struct Options {
    pub debug_dirs: Vec<PathBuf>,
    pub read_source: SourceReader,
}

pub struct Viewer {
    path: PathBuf,
    options: Options,
    pub(crate) index: Index,
    /// The analysis for the latest filter. Analyses take turns, so that memory holds only one.
    analysis: Mutex<Option<(Filter, Analysis)>>,
    /// A pool separate from the analysis's, so that a zoom does not wait for a slow table.
    drawing: rayon::ThreadPool,
}

impl Viewer {
    /// Slow the first time, when it makes the index.
    pub fn open(path: &Path, options: Options) -> Result<Self, Error> {
        let cache = Cache::of(path, &options.debug_dirs)?;
        let (index, analysis) = match cache.load() {
            Some(index) => (index, None),
            None => {
                let analysis = analyse(path, &options, &Filter::default())?;
                (cache.build(&analysis).map_err(Error::Index)?, Some((Filter::default(), analysis)))
            }
        };
        let drawing = rayon::ThreadPoolBuilder::new().build().map_err(|error| Error::Refused(error.to_string()))?;
        Ok(Self { path: path.into(), options, index, analysis: Mutex::new(analysis), drawing })
    }

    /// Every rank that was recorded.
    pub fn ranks(&self) -> Ranks {
        self.index.contents.processes.iter().filter_map(|process| process.rank).collect()
    }

    /// The time of the job's last record.
    pub fn end_s(&self) -> f64 {
        seconds(self.index.contents.end)
    }

    /// The perf events that were sampled.
    pub fn events(&self) -> &[String] {
        &self.index.contents.events
    }

    /// What was dropped, damaged or missing, in sentences.
    pub fn gaps(&self) -> &[String] {
        &self.index.contents.gaps
    }

    /// JSON, or a sentence that says why there is none.
    pub(crate) fn answer(&self, address: &str) -> Result<Vec<u8>, String> {
        let Question { filter, topic } = address.parse()?;
        if let Some(wanted) = filter.ranks.as_ref().filter(|wanted| !wanted.overlaps(&self.ranks())) {
            return Err(format!("There is no {wanted}; this job has {}.", self.ranks()));
        }
        if !filter.metric.is_time() && !self.events().contains(&filter.metric.to_string()) {
            return Err(format!("This job has no samples of {}.", filter.metric));
        }
        let answer = match topic {
            Topic::Job => self.job(),
            Topic::Strip => self.drawing.install(|| json!(timeline::strip(&self.index, &filter))),
            Topic::Moment(moment) => json!(timeline::moment(&self.index, moment)?),
            Topic::Timeline(screen) => {
                let picture = self.drawing.install(|| timeline::picture(&self.index, &filter, &screen))?;
                return serde_json::to_vec(&picture).map_err(|error| error.to_string());
            }
            Topic::Analysed(topic) => match self.index.answer(&topic).filter(|_| filter == Filter::default()) {
                Some(stored) => return Ok(stored.to_vec()),
                None => self.analysed(&filter, &topic, answers::SCREEN_ROWS)?,
            },
        };
        Ok(answer.to_string().into_bytes())
    }

    pub(crate) fn analysed(&self, filter: &Filter, topic: &Analysed, most_rows: usize) -> Result<Value, String> {
        let mut latest = self.analysis.lock().unwrap_or_else(PoisonError::into_inner);
        let analysis = match latest.take().filter(|(analysed, _)| analysed == filter) {
            Some((_, analysis)) => analysis,
            None => analyse(&self.path, &self.options, filter).map_err(|error| format!("{error}."))?,
        };
        let (_, analysis) = latest.insert((filter.clone(), analysis));
        let readings = timeline::count_readings(&self.index, filter);
        let read_source = &*self.options.read_source;
        answers::answer(
            &Context { analysis, readings, most_rows, most_built_rows: MOST_BUILT_ROWS, read_source },
            topic,
        )
    }

    pub(crate) fn job(&self) -> Value {
        let contents = &self.index.contents;
        json!({
            "experiment": self.path.canonicalize().ok().as_deref().and_then(Path::file_name).map(|it| it.to_string_lossy()),
            "command": contents.command,
            "end_s": self.end_s(),
            "ranks": self.ranks().list(),
            "tracks": contents.tracks.len(),
            "tables": contents.tables,
            "events": contents.events,
            "gaps": contents.gaps,
        })
    }
}

fn analyse(path: &Path, options: &Options, filter: &Filter) -> Result<Analysis, OpenError> {
    let (selection, debug_dirs) = (filter.selection(), options.debug_dirs.clone());
    Analysis::open(path, kymo_analysis::Options { selection, debug_dirs, ..Default::default() })
}
