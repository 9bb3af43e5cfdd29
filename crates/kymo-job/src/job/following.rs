//! A launch's filters, and which of the program's descendants they keep.

use std::io::ErrorKind;
use std::path::Path;

use kymo_format::filters::Filters;
use kymo_format::{file, layout, limits};
use regex_lite::Regex;

#[derive(Default)]
pub struct LaunchFilters {
    pub filters: Filters,
    follow: Option<Regex>,
}

impl LaunchFilters {
    /// The error is a sentence.
    pub fn read(launch: &Path) -> Result<Filters, String> {
        let path = launch.join(layout::FILTERS);
        let parse = |file: Vec<u8>| Some(Self::new(serde_json::from_slice(&file).ok()?)?.filters);
        match file::read(&path, &limits::LIST_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Filters::default()),
            Err(error) => Err(format!("{} cannot be read, so its filters are not applied: {error}.", path.display())),
            Ok(file) => {
                parse(file).ok_or_else(|| format!("{} is damaged, so its filters are not applied.", path.display()))
            }
        }
    }

    pub fn new(filters: Filters) -> Option<Self> {
        Some(Self { follow: filters.follow.as_deref().map(Regex::new).transpose().ok()?, filters })
    }

    /// Whether a descendant that runs the program at `path` is kept.
    pub fn follows(&self, path: &str) -> bool {
        self.follow.as_ref().is_none_or(|follow| follow.is_match(path.rsplit('/').next().unwrap_or(path)))
    }
}
