//! The parent of a recorded program.
