//! A finding is data. Its text is generated from its fields, and nothing parses that text.

use kymo_job::{Process, Ranks, SourceSite};
use serde::Serialize;

use crate::wording::subject;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    /// Where the fault is. Empty in a program without ranks, and for what concerns none of them.
    pub ranks: Ranks,
    /// The first site is the place to fix. Any others are sites that the evidence names.
    pub sites: Vec<SourceSite>,
    /// The fields of its kind's [`Evidence`].
    pub evidence: serde_json::Value,
    /// The wall time that mending it would save.
    pub gain_s: Option<f64>,
    /// Where no gain is known: the wall time that the fault concerns, which is the most that mending it could save.
    pub concerns_s: Option<f64>,
    /// One sentence.
    pub advice: Option<String>,
    /// May hold the user's own text, such as paths.
    pub text: String,
}

/// The figures that one kind of finding rests on.
pub trait Evidence: Serialize {
    const KIND: &str;

    /// The finding's text. `finding` already has its ranks, sites, gain and advice.
    fn text(&self, finding: &Finding) -> String;
}

pub const BUSY_MACHINE: &str = "busy_machine";
pub const PROFILING_COST: &str = "profiling_cost";

impl Finding {
    /// Fills in `kind`, `evidence` and `text`.
    pub fn with_evidence<E: Evidence>(self, evidence: E) -> Self {
        let fields = serde_json::to_value(&evidence).expect("evidence is plain fields");
        Self { kind: E::KIND, text: evidence.text(&self), evidence: fields, ..self }
    }

    /// Whether it tells of data that was dropped, damaged or missing.
    pub fn is_gap(&self) -> bool {
        self.kind == Gap::KIND
    }

    /// Whether it limits how far the figures can be trusted.
    pub fn is_warning(&self) -> bool {
        self.is_gap() || [BUSY_MACHINE, PROFILING_COST].contains(&self.kind)
    }

    pub fn text_with_advice(&self) -> String {
        match self.advice.as_ref().filter(|advice| !self.text.contains(*advice)) {
            Some(advice) => format!("{} {advice}", self.text),
            None => self.text.clone(),
        }
    }

    /// The gain, or else the time that it concerns, or else 0.
    pub(crate) fn size_s(&self) -> f64 {
        self.gain_s.or(self.concerns_s).unwrap_or(0.0)
    }

    /// The gain, or 0.
    pub(crate) fn saves_s(&self) -> f64 {
        self.gain_s.unwrap_or(0.0)
    }
}

pub fn ranks_of<'a>(processes: impl IntoIterator<Item = &'a Process>) -> Ranks {
    processes.into_iter().filter_map(|process| process.rank).collect()
}

/// Something that the figures lack. It becomes a finding of the kind `incomplete_data`.
#[derive(Serialize)]
pub struct Gap {
    problem: String,
    #[serde(skip)]
    advice: Option<String>,
    #[serde(skip)]
    ranks: Ranks,
}

impl Gap {
    pub fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), advice: None, ranks: Ranks::default() }
    }

    /// One gap for all of `processes`, or `None` if there are none. `describe` gets a name such as `app (rank 3)`.
    pub fn of<'a, G: Into<Self>>(
        processes: impl IntoIterator<Item = &'a Process>,
        describe: impl FnOnce(&str) -> G,
    ) -> Option<Self> {
        let processes = Vec::from_iter(processes);
        (!processes.is_empty()).then(|| describe(&subject::of(&processes)).into().in_ranks(ranks_of(processes)))
    }

    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub fn in_ranks(self, ranks: Ranks) -> Self {
        Self { ranks, ..self }
    }
}

/// A gap for each of the first few sentences, and one that counts the rest: "3 more `rest_are`".
pub fn first_few<'a>(
    sentences: impl IntoIterator<Item = &'a String, IntoIter: ExactSizeIterator>,
    rest_are: &str,
) -> Vec<Gap> {
    const MOST_NAMED: usize = 10;
    let sentences = sentences.into_iter();
    let rest = sentences.len().saturating_sub(MOST_NAMED);
    sentences
        .take(MOST_NAMED)
        .cloned()
        .chain((rest > 0).then(|| format!("{rest} more {rest_are}.")))
        .map(Gap::new)
        .collect()
}

impl From<String> for Gap {
    fn from(problem: String) -> Self {
        Self::new(problem)
    }
}

impl Evidence for Gap {
    const KIND: &str = "incomplete_data";

    fn text(&self, finding: &Finding) -> String {
        finding.advice.as_ref().map_or_else(|| self.problem.clone(), |advice| format!("{} {advice}", self.problem))
    }
}

impl From<Gap> for Finding {
    fn from(gap: Gap) -> Self {
        Self { ranks: gap.ranks.clone(), advice: gap.advice.clone(), ..Self::default() }.with_evidence(gap)
    }
}
