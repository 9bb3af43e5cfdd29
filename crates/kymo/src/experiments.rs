//! Finds the experiment that a verb is meant for.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow};
use kymo_format::layout;
use kymo_format::manifest::Manifest;

/// When the run began, if this is an experiment.
pub fn recorded_at(path: &Path) -> Option<SystemTime> {
    Manifest::read(path).ok()?;
    path.join(layout::MANIFEST).metadata().ok()?.modified().ok()
}

pub fn newest_experiment() -> anyhow::Result<PathBuf> {
    let entries = fs::read_dir(".").context("cannot list the current directory; name the experiment")?;
    let dated = |path: PathBuf| Some((recorded_at(&path)?, path));
    let newest = entries.flatten().filter_map(|entry| dated(entry.file_name().into())).max();
    let newest = newest.or_else(|| dated(".".into())).map(|(_, path)| path);
    newest.ok_or_else(|| {
        anyhow!("the current directory holds no experiment; name one, or record with `kymo run PROGRAM`")
    })
}
