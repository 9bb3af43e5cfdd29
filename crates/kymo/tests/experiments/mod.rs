//! The files on disk: after kills and failing disks, from earlier releases, and from strangers.

mod fixtures;
mod storage;
mod untrusted;
