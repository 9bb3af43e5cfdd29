//! Reading an experiment that may be unfinished, damaged or still growing.

mod experiment;
mod follower;
mod image;
mod image_files;
mod index;
mod launch;
pub mod path_bytes;
pub(crate) mod rank_file;
mod scan;
mod section;
mod slots;

pub use crate::ids::{Rank, ThreadNumber};
pub use experiment::{Experiment, OpenError};
pub use follower::Follower;
pub use image::{Chunk, ChunkReader, ChunkTable, Image, PartialRead, ThreadStream};
pub use image_files::ImageFiles;
pub use launch::Launch;
pub use rank_file::has_rank_file;
