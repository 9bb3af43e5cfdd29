//! A program runs as it would without kymo, whatever it asks of the system and whatever happens around it.

mod files;
mod handlers;
mod memory;
mod probing;
mod process_state;
