//! Experiment in, tables out.
