//! What kymo found in one program, beside the truth.

use std::fmt;

use crate::corpus::Fault;

pub struct Finding {
    pub kind: String,
    pub function: Option<String>,
    pub gain_s: Option<f64>,
    /// The time that it is about, which stands in where it has no gain.
    pub concerns_s: Option<f64>,
}

pub enum Outcome<'a> {
    Faulty(FaultyOutcome<'a>),
    Sound(SoundOutcome),
}

pub struct FaultyOutcome<'a> {
    pub fault: &'a Fault,
    pub first_finding: Option<Finding>,
    /// These two are from runs without kymo.
    pub run_s: f64,
    pub real_gain_s: f64,
}

pub struct SoundOutcome {
    pub findings: Vec<Finding>,
    pub recorded_s: f64,
}

impl Finding {
    fn claimed_s(&self) -> f64 {
        self.gain_s.or(self.concerns_s).unwrap_or(0.0)
    }
}

impl FaultyOutcome<'_> {
    pub fn is_right(&self) -> bool {
        let Some(Finding { kind, function: Some(function), .. }) = &self.first_finding else { return false };
        self.fault.is_named_by(kind, function)
    }

    /// Positive where kymo promises too much. None where it gives no gain.
    pub fn gain_error_percent(&self) -> Option<f64> {
        Some(100.0 * (self.first_finding.as_ref()?.gain_s? - self.real_gain_s) / self.real_gain_s.abs())
    }
}

impl SoundOutcome {
    fn largest_finding(&self) -> Option<&Finding> {
        self.findings.iter().max_by(|a, b| a.claimed_s().total_cmp(&b.claimed_s()))
    }

    pub fn claimed_percent(&self) -> f64 {
        self.largest_finding().map_or(0.0, |finding| 100.0 * finding.claimed_s() / self.recorded_s)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} in {}", self.kind, self.function.as_deref().unwrap_or("no function"))?;
        match self.gain_s {
            Some(gain_s) => write!(out, ", gain {gain_s:.2} s"),
            None => write!(out, ", no gain"),
        }
    }
}

impl fmt::Display for Outcome<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let or_nothing = |finding: Option<&Finding>| finding.map_or("nothing".into(), Finding::to_string);
        match self {
            Self::Faulty(it) => write!(
                out,
                "{}  expected {} in {}; got {}; real gain {:.2} s of {:.2}{}",
                if it.is_right() { "right" } else { "WRONG" },
                it.fault.kinds.join(" or "),
                it.fault.functions.join(" or "),
                or_nothing(it.first_finding.as_ref()),
                it.real_gain_s,
                it.run_s,
                it.gain_error_percent().map(|error| format!("; off by {error:+.0}%")).unwrap_or_default(),
            ),
            Self::Sound(it) => write!(
                out,
                "sound  got {}; {:.1}% of {:.2} s",
                or_nothing(it.largest_finding()),
                it.claimed_percent(),
                it.recorded_s,
            ),
        }
    }
}
