//! A place in the source, in words that outlast the ids of one analysis.

use kymo_symbols::SourceFrame;
use serde::{Deserialize, Serialize};

use crate::namesakes::base_name;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceSite {
    /// As the tables give it: `function (file:line)` with the file's base name, or as much of that as is known.
    pub text: String,
    pub function: String,
    /// The whole path.
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl SourceSite {
    /// For a function without a known place, or a stand-in such as `[blocked]`.
    pub fn named(function: &str) -> Self {
        Self { text: function.to_owned(), function: function.to_owned(), file: None, line: None }
    }

    /// Of a frame that [`crate::Code::rename`] has named.
    pub fn of_frame(frame: &SourceFrame) -> Self {
        let SourceFrame { function, file, line, .. } = frame;
        let text = site_text(function, file.as_deref(), *line, "");
        Self { text, function: function.clone(), file: file.clone(), line: *line }
    }

    pub fn unknown() -> Self {
        Self::named("[unknown]")
    }

    /// For a sentence: `text` with the function's name shortened.
    pub fn short(&self) -> String {
        let place = self.file.as_deref().and_then(|file| self.text.rfind(&format!(" ({}:", base_name(file))));
        let (function, place) = self.text.split_at(place.unwrap_or(self.text.len()));
        kymo_symbols::shorten(function) + place
    }
}

/// [`SourceSite::text`], with `ordinal` after the line or else after the name.
pub(crate) fn site_text(name: &str, file: Option<&str>, line: Option<u32>, ordinal: &str) -> String {
    match (file.map(base_name), line) {
        // The name may hold the file already.
        (Some(file), Some(line)) => {
            format!("{} ({file}:{line}{ordinal})", name.strip_suffix(&format!(" [{file}]")).unwrap_or(name))
        }
        _ => format!("{name}{ordinal}"),
    }
}
