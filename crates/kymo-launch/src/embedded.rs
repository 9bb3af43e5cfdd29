//! The libraries and API files that `build.rs` puts into the executable, and the hash of their content.

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
