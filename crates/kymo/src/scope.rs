//! The options by which verbs choose an experiment, and a part of it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{bail, ensure};
use kymo_analysis::{Analysis, Metric, Options, Ranks, Selection, StepRange};
use kymo_format::event::Event;

use crate::complaint::complain;
use crate::experiments::newest_experiment;
use crate::names::nearest;
use crate::units;

const MOST_LABELS: usize = 20;

/// The option that `diff` has too.
#[derive(clap::Args)]
pub struct Measure {
    /// What the functions, stacks, lines, tree and flame graph measure
    #[arg(long, value_name = "cpu|wall|system|blocked|EVENT", value_parser = metric, default_value_t)]
    pub metric: Metric,
}

fn metric(typed: &str) -> Result<Metric, String> {
    Metric::from_name(typed).ok_or_else(|| {
        let of_time = Metric::OF_TIME.map(|metric| metric.to_string());
        let nearest = nearest(typed, of_time.iter().map(String::as_str).chain(Event::names().map(|it| it as &str)));
        format!(
            "no such metric; the nearest is {}. Give {}, or an event of `kymo run --event`",
            nearest[0],
            of_time.join(", ")
        )
    })
}

/// The options that `view` has too.
#[derive(clap::Args)]
pub struct Excerpt {
    /// An experiment directory [default: the newest one here]
    #[arg(value_name = "EXP")]
    pub experiment: Option<PathBuf>,
    /// Only these ranks, as in 0,2-4
    #[arg(long, value_name = "LIST")]
    pub rank: Option<Ranks>,
    /// Only from this time on, counted from the earliest process's start
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    from: Option<Duration>,
    /// Only until this time
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    to: Option<Duration>,
    /// Only these time steps, as in 61-70; `report --table steps` lists them
    #[arg(long, alias = "steps", value_name = "N[-M]", conflicts_with_all = ["from", "to"])]
    step: Option<StepRange>,
    #[command(flatten)]
    pub measure: Measure,
    /// Also look here for separate debug files; may be repeated
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Scope {
    #[command(flatten)]
    pub excerpt: Excerpt,
    /// Only from each process's first mark labelled A to its next labelled B; `start` and `end` are marks too
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set, conflicts_with = "step")]
    between: Vec<String>,
    /// Show the frames inside MPI, OpenMP and the language's runtime libraries
    #[arg(long)]
    internals: bool,
}

impl Excerpt {
    /// Checks the options, and gives the experiment. `to_flag` is the verb's name for the end of the time.
    pub fn locate(&self, to_flag: &str) -> anyhow::Result<PathBuf> {
        if let (from, Some(to)) = (self.from.unwrap_or_default(), self.to) {
            ensure!(from < to, "--from {from:?} is not before {to_flag} {to:?}; give the earlier time first");
        }
        if let Some(path) = self.debug_dir.iter().find(|directory| !directory.is_dir()) {
            bail!("--debug-dir {} is not a directory; name one that holds debug files", path.display());
        }
        self.experiment.clone().map_or_else(newest_experiment, Ok)
    }

    fn range_s(&self) -> [Option<f64>; 2] {
        [self.from, self.to].map(|time| time.as_ref().map(Duration::as_secs_f64))
    }

    /// The selected time. For `--step`, that takes opening the experiment.
    pub fn range_in(&self, experiment: &Path) -> anyhow::Result<[Option<f64>; 2]> {
        if self.step.is_none() {
            return Ok(self.range_s());
        }
        let selection = Selection { steps: self.step, ..Selection::default() };
        let options = Options { selection, debug_dirs: self.debug_dir.clone(), ..Options::default() };
        let analysis = Analysis::open(experiment, options)?;
        check_steps(&analysis).map(|()| [analysis.selection().from_s, analysis.selection().to_s])
    }
}

impl Scope {
    /// `to_flag` is that of [`Excerpt::locate`], and `region` is that of [`Selection`].
    pub fn locate(&self, to_flag: &str, region: Option<String>) -> anyhow::Result<(PathBuf, Options)> {
        let Excerpt { rank, step, debug_dir, measure, .. } = &self.excerpt;
        let (path, [from_s, to_s]) = (self.excerpt.locate(to_flag)?, self.excerpt.range_s());
        let between = self.between.clone().try_into().ok();
        let selection = Selection {
            metric: measure.metric.clone(),
            ranks: rank.clone(),
            from_s,
            to_s,
            steps: *step,
            between,
            region,
        };
        Ok((path, Options { selection, debug_dirs: debug_dir.clone(), internals: self.internals }))
    }

    /// Takes what [`Scope::locate`] gave.
    pub fn open(&self, path: &Path, options: Options) -> anyhow::Result<Analysis> {
        let analysis = Analysis::open(path, options)?;
        self.check(&analysis, path).map(|()| analysis)
    }

    /// Whether the options fit the experiment.
    pub fn check(&self, analysis: &Analysis, path: &Path) -> anyhow::Result<()> {
        check_ranks(self.excerpt.rank.as_ref(), &analysis.ranks(), path, "--rank")?;
        if analysis.selection().from_s.is_some_and(|from_s| from_s > analysis.end_s()) {
            complain(format_args!(
                "--from is past the last record, at {:.3} s, so nothing is selected.",
                analysis.end_s()
            ));
        }
        check_metric(analysis.metric(), analysis.events(), path)?;
        check_steps(analysis)?;
        check_labels(analysis)
    }
}

fn check_steps(analysis: &Analysis) -> anyhow::Result<()> {
    analysis.check_selected_steps().map_err(anyhow::Error::msg)?.iter().for_each(complain);
    Ok(())
}

pub fn check_ranks(wanted: Option<&Ranks>, recorded: &Ranks, experiment: &Path, flag: &str) -> anyhow::Result<()> {
    let Some(wanted) = wanted else { return Ok(()) };
    ensure!(recorded.count() > 0, "{} has no ranks; leave out {flag}", experiment.display());
    ensure!(wanted.overlaps(recorded), "{} has no {wanted}; choose from {recorded}", experiment.display());
    Ok(())
}

pub fn check_metric<'a>(
    metric: &Metric,
    recorded: impl IntoIterator<Item = &'a str>,
    experiment: &Path,
) -> anyhow::Result<()> {
    let (Metric::Event(event), recorded) = (metric, Vec::from_iter(recorded)) else { return Ok(()) };
    let others = if recorded.is_empty() { String::new() } else { format!(", only of {}", recorded.join(", ")) };
    ensure!(
        recorded.contains(&event.as_str()),
        "{} has no samples of {event}{others}; record again with `kymo run --event {event}`",
        experiment.display()
    );
    Ok(())
}

pub fn check_labels(analysis: &Analysis) -> anyhow::Result<()> {
    let Some(between) = &analysis.selection().between else { return Ok(()) };
    let labels = analysis.mark_labels();
    let Some(unknown) = between.iter().find(|label| !labels.contains(label.as_str())) else { return Ok(()) };
    let listed: Vec<String> = labels.iter().take(MOST_LABELS).map(|label| format!("'{label}'")).collect();
    let rest = if labels.len() > MOST_LABELS { ", and more that --table marks lists" } else { "" };
    bail!("no mark is labelled '{unknown}'; choose from {}{rest}", listed.join(", "))
}
