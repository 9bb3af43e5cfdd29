//! Makes the index from an analysis, and keeps it in the experiment.

mod activity;
mod build;
mod cache;

pub use cache::Cache;
