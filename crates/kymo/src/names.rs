//! Matches a name as it was typed against those of an experiment.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use kymo_analysis::symbols;

/// Of the names that are near a mistyped one, and of those that one stands for.
const MOST_SUGGESTIONS: usize = 3;
pub const MOST_CHOICES: usize = 12;

/// Takes a name as the tables have it, as the summary shortens it, or without its scope, parameters or file, in any letter case.
pub fn names_meant<'a>(typed: &str, names: &[&'a str]) -> Vec<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace(' ', "");
    let wanted = plain(typed.strip_suffix("()").unwrap_or(typed));
    let scoped = format!("::{wanted}");
    let is_short_for = |name: &str| {
        let without_file = name.rsplit_once(" [").map(|(name, _)| name);
        let whole = [name].into_iter().chain(without_file).chain(symbols::plain_names(name));
        let mut spellings = whole.flat_map(|name| [plain(name), plain(&symbols::shorten(name))]);
        spellings.any(|name| name == wanted || name.ends_with(&scoped))
    };
    let tests: [&dyn Fn(&str) -> bool; 3] = [&|name| name == typed, &|name| plain(name) == wanted, &is_short_for];
    let mut found = tests.into_iter().map(|test| Vec::from_iter(names.iter().copied().filter(|name| test(name))));
    found.find(|names| !names.is_empty()).unwrap_or_default()
}

pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let typed = typed.trim().to_lowercase();
    let distance = |name: &str| {
        let short = symbols::shorten(name).to_lowercase();
        let spellings = [short.as_str(), short.rsplit("::").next().unwrap_or_default()];
        (!name.to_lowercase().contains(&typed), spellings.map(|it| strsim::osa_distance(it, &typed)).into_iter().min())
    };
    let mut names: Vec<&str> = names.collect();
    names.sort_by_cached_key(|name| distance(name));
    names.truncate(MOST_SUGGESTIONS);
    names
}

/// The one of an experiment's functions that `typed` means.
pub fn find_function<'a>(names: BTreeSet<&'a str>, typed: &str) -> anyhow::Result<&'a str> {
    let (names, typed) = (Vec::from_iter(names), typed.trim());
    ensure!(!names.is_empty(), "there are no samples, so '{typed}' has no time; `kymo report` shows what was recorded");
    match names_meant(typed, &names)[..] {
        [only] => Ok(only),
        [] => {
            let nearest = nearest(typed, names.into_iter()).join(", ");
            bail!("no sampled function is called '{typed}'; the nearest are {nearest}")
        }
        ref many => {
            let first = many[..many.len().min(MOST_CHOICES)].join("', '");
            bail!("{} functions are called '{typed}'; give one's whole name, such as '{first}'", many.len())
        }
    }
}
