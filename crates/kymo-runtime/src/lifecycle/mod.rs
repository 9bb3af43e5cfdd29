//! Follows the process through its life, and tells the recorder and the sources.
//!
//! | Modules | Job |
//! |---|---|
//! | `start`, `fork`, `exec`, `exit`, `children` | An image's beginning and end |
//! | `environment` | The variables that make a child record too |
//! | `thread_creation`, `threads` | The beginning and end of the program's threads |
//! | `start_cost`, `load_cost` | Measuring what all of those take |
//! | `libraries`, `preparation`, `exports`, `sanitizers` | The loader: which of kymo's symbols the program sees |
//! | `deep_binding`, `namespaces` | Libraries that the loader binds past kymo's symbols |
//! | `helper`, `credentials` | kymo's own threads, and the calls that they would disturb |
//! | `control`, `relay`, `archive` | What the helper does: requests from `kymo ctl`, and copies of binaries |

mod archive;
mod children;
mod control;
mod credentials;
mod deep_binding;
mod environment;
mod exec;
mod exit;
mod exports;
mod fork;
mod helper;
mod libraries;
mod load_cost;
mod namespaces;
mod preparation;
mod relay;
mod sanitizers;
mod start;
mod start_cost;
mod thread_creation;
mod threads;
