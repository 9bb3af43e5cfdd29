//! What can happen to a file.

use std::path::Path;
use std::{fs, io};

/// Is given the file and its bytes.
type Damage = fn(&Path, Vec<u8>) -> io::Result<()>;

pub const DAMAGES: [(&str, Damage); 4] = [
    ("removed", |path, _| fs::remove_file(path)),
    ("emptied", |path, _| fs::write(path, "")),
    ("halved", |path, bytes| fs::write(path, &bytes[..bytes.len() / 2])),
    ("scrambled", |path, bytes| fs::write(path, bytes.iter().map(|byte| byte ^ 0x55).collect::<Vec<_>>())),
];
