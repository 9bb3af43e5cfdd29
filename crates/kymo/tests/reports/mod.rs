//! The commands that read an experiment, and what they print and write.

mod analyze;
mod diff;
mod export_input;
pub mod exports;
mod measured_tables;
mod report;
mod steps;
mod terminal;
mod view;
