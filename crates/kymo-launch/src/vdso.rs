//! Keeps a copy of the kernel's own library, which has no file, for a process that ended before it could.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use kymo_format::layout;

use crate::files::{self, unless_taken};
use crate::job::random_id;

/// The copy is of this process's, and is made only if that is the same build.
pub fn keep(target: &Path, build_id: &[u8]) -> io::Result<()> {
    if target.exists() || build_id.is_empty() {
        return Ok(());
    }
    let image = own_image()?;
    if !image.windows(build_id.len()).any(|bytes| bytes == build_id) {
        return Ok(());
    }
    target.parent().map(|archive| unless_taken(fs::create_dir(archive))).transpose()?;
    let partial = target.with_added_extension(format!("{:x}{}", random_id(), layout::PARTIAL_SUFFIX));
    let kept = files::create(&partial, &image).and_then(|()| fs::rename(&partial, target));
    if kept.is_err() {
        _ = fs::remove_file(&partial);
    }
    kept
}

fn own_image() -> io::Result<Vec<u8>> {
    let maps = fs::read("/proc/self/maps")?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.ends_with(layout::VDSO)).unwrap_or_default();
    let mut bounds = line.split([' ', '-']).map_while(|number| u64::from_str_radix(number, 16).ok());
    let (start, end) = bounds.next().zip(bounds.next()).ok_or(io::ErrorKind::NotFound)?;
    let mut image = vec![0; (end - start) as usize];
    File::open("/proc/self/mem")?.read_exact_at(&mut image, start).map(|()| image)
}
