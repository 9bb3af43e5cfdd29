//! The README and the manual: their examples run, their links lead somewhere, and they name what the command has.

mod examples;
mod links;
mod markdown;
mod reference;
