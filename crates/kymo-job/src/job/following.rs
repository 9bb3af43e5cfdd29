//! A launch's filters, and which of the program's descendants they keep.

use kymo_format::filters::Filters;
use regex_lite::Regex;

#[derive(Default)]
pub struct LaunchFilters {
    pub filters: Filters,
    follow: Option<Regex>,
}

impl LaunchFilters {
    pub fn new(filters: Filters) -> Option<Self> {
        Some(Self { follow: filters.follow.as_deref().map(Regex::new).transpose().ok()?, filters })
    }

    /// Whether a descendant that runs the program at `path` is kept.
    pub fn follows(&self, path: &str) -> bool {
        self.follow.as_ref().is_none_or(|follow| follow.is_match(path.rsplit('/').next().unwrap_or(path)))
    }
}
