//! For `#[serde(with)]`: a path as its bytes, since it need not be UTF-8.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<S: Serializer>(path: &impl AsRef<Path>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().as_os_str().serialize(serializer)
}

pub fn deserialize<'de, P: From<PathBuf>, D: Deserializer<'de>>(deserializer: D) -> Result<P, D::Error> {
    OsString::deserialize(deserializer).map(|name| PathBuf::from(name).into())
}
