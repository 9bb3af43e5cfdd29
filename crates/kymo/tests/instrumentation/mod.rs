//! What a program reports itself: through kymo's API, gprofng's, or hooks that its compiler adds.

mod api;
mod collector;
mod counters;
mod fibers;
mod fort_hooks;
mod instrumented;
mod line_counts;
