//! `--fail-above`: whether one row has regressed.

use anyhow::{Context, bail};
use kymo_analysis::Metric;
use kymo_analysis::diff::{Change, Part};

use crate::names::{names_meant, nearest};

pub struct Verdict {
    pub fails: bool,
    pub text: String,
}

/// `limit` is a share of the row's old time.
pub fn judge(changes: &[Change], row: Option<&str>, limit: f64, metric: &Metric) -> anyhow::Result<Verdict> {
    let change = row.map_or(Ok(&changes[0]), |typed| find(changes, typed))?;
    let name = if change.part == Part::Job { format!("the {} time", change.name) } else { change.name.clone() };
    let (excess_s, ideal_s) = change.excess_s().zip(change.ideal_s).with_context(|| {
        format!("{name} was not timed in every run; record it in all, with `--budget off` if it was throttled")
    })?;
    let (is_over, is_real) = (change.exceeds(limit) == Some(true), change.is_beyond_noise() == Some(true));
    let (decimals, unit) = if metric.is_time() { (3, "s".to_owned()) } else { (0, metric.to_string()) };
    let noise = change.margin_s.map_or(String::new(), |_| format!(" ± {:.decimals$}", change.noise_s));
    let share = if ideal_s > 0.0 { format!(" ({:+.1}%)", 100.0 * excess_s / ideal_s) } else { String::new() };
    let due = if change.ideal_s == change.old_s { "" } else { " beside perfect scaling" };
    let limit = format!("the limit of {}%", (limit * 1e8).round() / 1e6);
    let (outcome, reason) = match (is_over, is_real) {
        (true, true) if change.margin_s.is_none() => {
            ("Failed", format!("above {limit}; one run a side hides the noise"))
        }
        (true, true) => ("Failed", format!("above {limit} and beyond the noise")),
        (true, false) => ("Passed", format!("above {limit} but within the noise; more runs would tell")),
        (false, _) => ("Passed", format!("within {limit}")),
    };
    let text = format!("{outcome}: {name} changed by {excess_s:+.decimals$}{noise} {unit}{share}{due}, {reason}.");
    Ok(Verdict { fails: is_over && is_real, text })
}

pub fn part(name: &str) -> Result<Part, String> {
    let found = Part::ALL.into_iter().find(|part| part.name().eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("choose from {}", Part::ALL.map(Part::name).join(", ")))
}

fn find<'a>(changes: &'a [Change], typed: &str) -> anyhow::Result<&'a Change> {
    let split = typed.split_once(':').filter(|(_, name)| !name.starts_with(':'));
    let (part, typed) = match split.and_then(|(table, name)| Some((part(table).ok()?, name))) {
        Some((part, name)) => (Some(part), name.trim()),
        None => (None, typed.trim()),
    };
    let rows = || changes.iter().filter(|change| part.is_none_or(|part| part == change.part));
    let names = names_meant(typed, &Vec::from_iter(rows().map(|change| change.name.as_str())));
    let meant: Vec<&Change> = rows().filter(|change| names.contains(&change.name.as_str())).collect();
    match meant[..] {
        [only] => Ok(only),
        [] if rows().next().is_none() => bail!("no run has a row in that table; `kymo diff` without --row lists them"),
        [] => {
            let nearest = nearest(typed, rows().map(|change| change.name.as_str()));
            bail!("no row is called '{typed}'; the nearest are {}", nearest.join(", "))
        }
        _ => {
            let choices = meant.iter().take(3).map(|change| format!("{}:{}", change.part.name(), change.name));
            bail!(
                "{} rows are called '{typed}'; give one whole, such as {}",
                meant.len(),
                Vec::from_iter(choices).join(" or ")
            )
        }
    }
}
