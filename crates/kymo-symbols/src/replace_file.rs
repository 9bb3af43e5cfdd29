//! Writes a file of derived data into an experiment, whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use kymo_format::{file, limits};

/// Makes its directory if need be.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    limits::LIST_BYTES.check(bytes.len() as u64).map_err(|limit| io::Error::other(format!("it is past {limit}")))?;
    fs::create_dir_all(directory)?;
    if !file::is_own_directory(directory) {
        return Err(io::Error::other(format!("{} is a link", directory.display())));
    }
    // Temporary files are private by default; the umask decides, as for the rest of the experiment.
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
