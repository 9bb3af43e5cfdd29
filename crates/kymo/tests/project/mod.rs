//! The repository itself: the shape of its code, and the tests' own tools.

mod layout;
mod program_cache;
