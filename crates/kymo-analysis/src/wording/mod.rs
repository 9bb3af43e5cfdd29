//! Parts of sentences.

pub mod sizes;
pub mod subject;
