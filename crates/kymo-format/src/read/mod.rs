//! Reading an experiment that may be unfinished, damaged or still growing.

mod experiment;
mod follower;
mod image;
pub mod path_bytes;
mod slots;
mod stream;

pub use experiment::{Experiment, ImageFiles, Launch, OpenError};
pub use follower::Follower;
pub use image::{Chunk, Image};
