//! The page that shows an experiment, and the local server that answers it.
//!
//! | Module | Does |
//! |---|---|
//! | `index` | A file from which any part can be drawn at any scale. |
//! | `indexing` | Reads the trace once, into that file. |
//! | `question` | What the page may ask. |
//! | `timeline` | Answers from the index, with no more than the screen has columns and rows for. |
//! | `answers` | Answers from the analysis: one module a view. |
//! | `server`, `saved` | The two ways to the page: over loopback, or as one file with its answers inside. |
//! | `assets` | The files of `page/`, whose `types.js` describes every answer. |

mod answers;
mod assets;
mod index;
mod indexing;
mod question;
mod saved;
mod server;
mod timeline;
mod viewer;

pub use answers::SourceFile;
pub use question::Filter;
pub use saved::Saved;
pub use server::Server;
pub use viewer::{Error, Options, Viewer};
