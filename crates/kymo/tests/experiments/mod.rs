//! The files on disk: after kills and failing disks, from earlier releases, and from strangers.

mod fixtures;
mod rank_files;
mod storage;
mod thinning;
mod untrusted;
