//! The files of the page, which are part of the command.

macro_rules! modules {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../page/", $name)))),*]
    };
}

pub const PAGE: &str = include_str!("../page/index.html");
pub const STYLE: &str = include_str!("../page/style.css");
/// Every module that is imported when the page runs.
pub const MODULES: &[(&str, &str)] = modules![
    "api.js",
    "canvas.js",
    "dom.js",
    "evidence.js",
    "findings.js",
    "flame.js",
    "format.js",
    "lanes.js",
    "main.js",
    "matrix.js",
    "palette.js",
    "range.js",
    "source.js",
    "state.js",
    "strip.js",
    "tables.js",
    "timeline.js",
    "timeline-paint.js",
    "timeline-tip.js",
    "tooltip.js",
];

/// Its content type and text.
pub fn find(path: &str) -> Option<(&'static str, &'static str)> {
    match path {
        "" => Some(("text/html", PAGE)),
        "style.css" => Some(("text/css", STYLE)),
        _ => MODULES.iter().find(|module| module.0 == path).map(|module| ("text/javascript", module.1)),
    }
}
