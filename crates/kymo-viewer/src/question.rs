//! What the page may ask. A question is written as the end of an address: `table?name=mpi&from=1.5&ranks=0-3`.

use std::str::FromStr;

use kymo_analysis::{Metric, Rank, Ranks, Selection};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The part of the job that every view shows. Times are seconds from the earliest process's start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub ranks: Option<Ranks>,
    pub from_s: Option<f64>,
    pub to_s: Option<f64>,
    /// What the views of the stacks measure. The timeline always shows CPU time.
    pub metric: Metric,
}

impl Filter {
    pub(crate) fn selection(&self) -> Selection {
        let Self { ranks, from_s, to_s, metric } = self.clone();
        Selection { metric, ranks, from_s, to_s, ..Selection::default() }
    }

    pub(crate) fn has_rank(&self, rank: Option<Rank>) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| rank.is_some_and(|rank| ranks.contains(rank)))
    }

    /// As the page's address spells it.
    pub(crate) fn query(&self) -> String {
        let times = [("from", self.from_s), ("to", self.to_s)].map(|(name, time)| Some(format!("{name}={}", time?)));
        let ranks = self.ranks.as_ref().map(|ranks| format!("ranks={}", ranks.list()));
        let metric = (self.metric != Metric::Cpu).then(|| format!("metric={}", self.metric));
        times.into_iter().chain([ranks, metric]).flatten().collect::<Vec<_>>().join("&")
    }

    fn parse(query: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Fields {
            ranks: Option<String>,
            from: Option<f64>,
            to: Option<f64>,
            metric: Option<String>,
        }
        let Fields { ranks, from, to, metric } = fields(query)?;
        if from.into_iter().chain(to).any(|time| !time.is_finite()) || from.zip(to).is_some_and(|(from, to)| from >= to)
        {
            return Err("That is no range of time; give seconds, the earlier first.".into());
        }
        let ranks = ranks.map(|list| list.parse().map_err(|remedy| format!("'{list}' is no list of ranks; {remedy}.")));
        let metric = metric.map(|name| Metric::from_name(&name).ok_or(format!("There is no metric called '{name}'.")));
        Ok(Self { ranks: ranks.transpose()?, from_s: from, to_s: to, metric: metric.transpose()?.unwrap_or_default() })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub filter: Filter,
    pub topic: Topic,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Topic {
    Job,
    /// All the selected threads in one row, over the whole run.
    Strip,
    Timeline(Screen),
    Moment(Moment),
    Analysed(Analysed),
}

/// The topics that need an analysis of the filtered part of the job, and not just the index.
#[derive(Clone, Debug, PartialEq)]
pub enum Analysed {
    Findings,
    Table(TablePart),
    Flame { is_inverted: bool },
    Files,
    Source { file: String },
    Matrix,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Screen {
    pub columns: usize,
    /// Only these tracks, as in `0,2-4`.
    pub tracks: Option<String>,
    /// The tracks whose calls and stacks are shown too.
    pub open: Option<String>,
    /// Whether idle threads are shown.
    #[serde(default)]
    pub idle: bool,
    /// Whether the counters' values are wanted, beside their names.
    #[serde(default)]
    pub counters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Moment {
    pub track: usize,
    pub at: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TablePart {
    pub name: String,
    pub by: Split,
    pub sort: Option<String>,
    pub rising: bool,
    pub search: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    #[default]
    Job,
    Rank,
    Thread,
}

impl FromStr for Question {
    type Err = String;

    fn from_str(address: &str) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Subject {
            inverted: bool,
            file: String,
        }
        let (name, query) = address.split_once('?').unwrap_or((address, ""));
        let topic = match name {
            "job" => Topic::Job,
            "strip" => Topic::Strip,
            "timeline" => Topic::Timeline(fields(query)?),
            "moment" => Topic::Moment(fields(query)?),
            _ => Topic::Analysed(match name {
                "findings" => Analysed::Findings,
                "table" => Analysed::Table(fields(query)?),
                "flame" => Analysed::Flame { is_inverted: fields::<Subject>(query)?.inverted },
                "files" => Analysed::Files,
                "source" => Analysed::Source { file: fields::<Subject>(query)?.file },
                "matrix" => Analysed::Matrix,
                _ => return Err(format!("There is no view called '{name}'.")),
            }),
        };
        Ok(Self { filter: Filter::parse(query)?, topic })
    }
}

fn fields<T: DeserializeOwned>(query: &str) -> Result<T, String> {
    serde_urlencoded::from_str(query).map_err(|error| format!("The address is malformed: {error}."))
}
