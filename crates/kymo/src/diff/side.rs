//! The runs on one side of a comparison, and what makes two sides hard to compare.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use kymo_analysis::diff::Run;
use kymo_analysis::progress::Progress;
use kymo_analysis::{Analysis, Ending, Options};
use kymo_format::capture;

use crate::complaint::complain;
use crate::render::printable;
use crate::scope;

/// The difference worth a note between two runs' shares of time waiting for a core.
const NOTABLE_LOAD: f64 = 0.05;

pub struct Side {
    paths: Vec<PathBuf>,
    /// One for each path, and at least one.
    pub runs: Vec<Run>,
}

impl Side {
    /// Tells of each run's gaps.
    pub fn open(list: &Path, options: &Options, is_inclusive: bool) -> anyhow::Result<Self> {
        let (paths, mut runs) = (paths_in(list), Vec::<Run>::new());
        ensure!(!paths.is_empty(), "'{}' names no experiment; give one, or several with commas", list.display());
        let progress = Progress::begin("Runs", paths.len() as u64);
        for path in &paths {
            let (analysis, name) = (Analysis::open(path, options.clone())?, path.display());
            scope::check_labels(&analysis).with_context(|| format!("in {name}"))?;
            scope::check_metric(analysis.metric(), analysis.events(), path)?;
            let run = Run::of(&analysis, is_inclusive);
            ensure!(!run.hosts.is_empty(), "{name} has no process to compare; `kymo report` shows what it holds");
            analysis.gaps(Run::PASSES).iter().for_each(|gap| complain(format_args!("{name}: {}", gap.text)));
            if let Some(first) = runs.first().filter(|first| first.ranks != run.ranks) {
                let (path, ranks) = (paths[0].display(), [first.ranks, run.ranks]);
                anyhow::bail!("{path} and {name} have {} and {} ranks; put them on opposite sides", ranks[0], ranks[1]);
            }
            runs.push(run);
            progress.advance(1);
        }
        Ok(Self { paths, runs })
    }

    pub fn ranks(&self) -> u64 {
        self.runs[0].ranks
    }

    fn named(&self) -> impl Iterator<Item = (std::path::Display<'_>, &Run)> {
        self.paths.iter().map(|path| path.display()).zip(&self.runs)
    }

    /// The start of a sentence for each run that did not reach its end.
    pub fn unfinished(&self) -> impl Iterator<Item = String> {
        self.named().filter_map(|(name, run)| match run.ending? {
            Ending::Running => Some(format!("{name} is still running")),
            Ending::Unseen => Some(format!("{name} has no recorded end")),
            Ending::Signaled(signal) => Some(format!("{name} was ended by signal {signal}")),
            Ending::Exited(_) | Ending::Replaced => None,
        })
    }
}

impl fmt::Display for Side {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&printable(&self.paths[0].to_string_lossy()))?;
        if self.runs.len() > 1 {
            write!(out, " and {} more", self.runs.len() - 1)?;
        }
        if self.ranks() > 1 { write!(out, ", {} ranks", self.ranks()) } else { Ok(()) }
    }
}

/// Splits at commas, unless the whole list names a directory. Repeats are dropped: they would pass for runs that agree.
fn paths_in(list: &Path) -> Vec<PathBuf> {
    if list.is_dir() {
        return vec![list.into()];
    }
    let mut seen = BTreeSet::new();
    let is_new = |path: &PathBuf| {
        let is_new = seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()));
        if !is_new {
            complain(format_args!("{} is named twice on one side, and counts once.", path.display()));
        }
        is_new
    };
    capture::items(list.as_os_str().as_bytes()).map(|item| OsStr::from_bytes(item).into()).filter(is_new).collect()
}

/// One sentence for each thing besides the program that may explain a change.
pub fn differences(old: &Side, new: &Side) -> Vec<String> {
    let all = || old.named().chain(new.named());
    let mut by_load: Vec<_> = all().map(|(name, run)| (name, run.load)).collect();
    by_load.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut texts = Vec::new();
    if let [(idle, least), .., (busy, most)] = &by_load[..]
        && most - least > NOTABLE_LOAD
    {
        texts.push(format!(
            "The machine's load differed, so wall times may mislead: threads waited for a core {:.0}% of the time in \
             {busy}, and {:.0}% in {idle}. Repeat the runs on idle cores, or judge by the row job:cpu.",
            100.0 * most,
            100.0 * least
        ));
    }
    let hosts = |side: &Side| side.runs.iter().flat_map(|run| run.hosts.clone()).collect::<BTreeSet<_>>();
    if hosts(old).is_disjoint(&hosts(new)) {
        texts.push("The two sides ran on different hosts, so the hardware may differ too.".to_owned());
    }
    for (name, run) in all() {
        if let Some(Ending::Exited(code @ 1..)) = run.ending {
            texts.push(format!("{name} exited with {code}, so it may not have done the same work."));
        }
        if run.paused_s > 0.0 {
            texts.push(format!("{name} was paused for {:.3} s, which only its wall time includes.", run.paused_s));
        }
    }
    texts
}
