//! Keeps copies of the user's own binaries and their debug files, so that a rebuild does not spoil the profile.
//!
//! The runtime copies what it samples, but a process can end in mid-copy. Whoever creates `KEY.part` makes the copy.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kymo_format::fact::Fact;
use kymo_format::layout::{self, ArchivePolicy, BinaryKey};
use kymo_format::read::{Image, Launch};
use kymo_format::settings::Flag;
use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{Endianness, Object};

use crate::files::{self, unless_taken};
use crate::vdso;

/// A partial copy that has not grown for this long may have lost its writer, so another copy is begun. The first is
/// removed only once that is complete: over NFS a file's growth shows only when it is closed, so its writer may be alive.
const STALE_AFTER: Duration = Duration::from_millis(300);
/// Bounds the copies that the ranks of a job make of one file.
const MAX_ATTEMPTS: usize = 3;
const GROWTH_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, PartialEq)]
enum IfClaimed {
    Leave,
    WaitForCopy,
}

/// The canonical path of `program`, if it is worth a copy.
pub fn program_worth_keeping(program: &Path) -> Option<PathBuf> {
    fs::canonicalize(program).ok().filter(|path| archive_policy(path.clone())(path))
}

/// Tells whether a binary that `program` uses is worth a copy. Both paths must be canonical.
pub fn archive_policy(program: PathBuf) -> impl Fn(&Path) -> bool {
    let own_paths = [program, std::env::current_dir().unwrap_or_default()];
    let user = rustix::process::geteuid().as_raw();
    move |path| {
        let policy = ArchivePolicy { user, own_paths: own_paths.each_ref().map(|it| it.as_os_str().as_bytes()) };
        policy.keeps(path.as_os_str().as_bytes(), || Some(path.metadata().ok()?.uid()))
    }
}

/// At the start, while the file is surely the build that runs.
pub fn keep_program(run: &Path, path: &Path) -> io::Result<()> {
    keep(run, &key_of(path)?, path, IfClaimed::Leave)
}

/// The name by which an experiment knows the build at a canonical path.
pub fn key_of(path: &Path) -> io::Result<String> {
    Ok(Binary::open(path)?.key(path))
}

/// At the end: what the launch's processes named and the archive still lacks. Returns the copies that failed.
pub fn complete(run: &Path, launch: &Launch, program: &Path) -> Vec<(PathBuf, io::Error)> {
    let (mut wanted, mut vdso) = (BTreeMap::new(), None);
    let keeps_binaries = !launch.settings.is_some_and(|settings| settings.has(Flag::NO_ARCHIVE));
    for files in &launch.images {
        Image::open(files, |fact| match fact {
            Fact::Module(module) if module.path == layout::VDSO.as_bytes() => {
                vdso = Some((BinaryKey::from(&module).to_string(), module.build_id.to_vec()));
            }
            Fact::Module(module) if keeps_binaries && !module.is_runtime => {
                wanted.insert(BinaryKey::from(&module).to_string(), PathBuf::from(OsStr::from_bytes(module.path)));
            }
            _ => {}
        });
    }
    // Without it a report says that its names are missing.
    if let Some((key, build_id)) = vdso {
        let _ = vdso::keep(&run.join(layout::BINARIES).join(key), &build_id);
    }
    let failure = |(key, path): (String, PathBuf)| {
        keep(run, &key, &path, IfClaimed::WaitForCopy).err().map(|error| (path, error))
    };
    let is_worth_keeping = archive_policy(fs::canonicalize(program).unwrap_or_default());
    wanted.into_iter().filter(|(_, path)| is_worth_keeping(path)).filter_map(failure).collect()
}

fn keep(run: &Path, key: &str, path: &Path, if_claimed: IfClaimed) -> io::Result<()> {
    let kept = run.join(layout::BINARIES).join(key);
    copy(&kept, if_claimed, || Binary::open(path).ok().filter(|binary| binary.key(path) == key))?;
    // The link is read from the copy, because the original may be another build by now.
    let Ok(binary @ Binary { debug_link: Some(_), .. }) = Binary::open(&kept) else { return Ok(()) };
    copy(&kept.with_added_extension("debug"), if_claimed, || binary.debug_file(path))
}

fn copy(target: &Path, if_claimed: IfClaimed, source: impl FnOnce() -> Option<Binary>) -> io::Result<()> {
    if target.exists() {
        return Ok(());
    }
    let Some(mut source) = source() else { return Ok(()) };
    // Not the whole path: a run that was removed must stay so.
    target.parent().map(|archive| unless_taken(fs::create_dir(archive))).transpose()?;
    let mode = source.metadata.mode() & 0o666 | 0o600;
    let partial = |attempt: usize| {
        let mut path = target.as_os_str().to_owned();
        path.push(layout::PARTIAL_SUFFIX.repeat(attempt));
        PathBuf::from(path)
    };
    for attempt in 1..=MAX_ATTEMPTS {
        let own = partial(attempt);
        match unless_taken(File::options().write(true).create_new(true).mode(mode).open(&own))? {
            Some(mut file) => {
                // Another rank may have finished between the first look and the claim.
                let copied = if files::is_listed(target) { Ok(false) } else { source.copy_to(&mut file) };
                let outcome = match copied {
                    Ok(true) => fs::rename(&own, target),
                    _ => copied.and(fs::remove_file(&own)),
                };
                if !files::is_listed(target) {
                    return outcome;
                }
                for earlier in 1..attempt {
                    _ = fs::remove_file(partial(earlier));
                }
                break;
            }
            None if if_claimed == IfClaimed::Leave => break,
            None => wait_while_growing(&own),
        }
        if files::is_listed(target) {
            break;
        }
    }
    Ok(())
}

fn wait_while_growing(partial: &Path) {
    let mut last_growth = (None, Instant::now());
    while let Ok(metadata) = fs::metadata(partial) {
        if last_growth.0 != Some(metadata.len()) {
            last_growth = (Some(metadata.len()), Instant::now());
        } else if last_growth.1.elapsed() > STALE_AFTER {
            return;
        }
        std::thread::sleep(GROWTH_PAUSE);
    }
}

/// An open ELF file, with what tells its build from others.
struct Binary {
    file: File,
    metadata: Metadata,
    build_id: Vec<u8>,
    /// The debug file's name and CRC-32.
    debug_link: Option<(PathBuf, u32)>,
}

impl Binary {
    fn open(path: &Path) -> io::Result<Self> {
        let file = kymo_format::file::open(path)?;
        let metadata = file.metadata()?;
        let data = ReadCache::new(&file);
        let elf = ElfFile64::<Endianness, _>::parse(&data).map_err(io::Error::other)?;
        let build_id = elf.build_id().ok().flatten().unwrap_or_default().to_vec();
        let debug_link = elf.gnu_debuglink().ok().flatten().map(|(name, crc)| (OsStr::from_bytes(name).into(), crc));
        Ok(Self { file, metadata, build_id, debug_link })
    }

    fn key(&self, path: &Path) -> String {
        let (size, modified_ns) = version(&self.metadata);
        BinaryKey { build_id: &self.build_id, path: path.as_os_str().as_bytes(), size, modified_ns }.to_string()
    }

    /// Only beside `original`: the system's debug directory outlives a rebuild.
    fn debug_file(&self, original: &Path) -> Option<Self> {
        let (name, checksum) = self.debug_link.as_ref()?;
        let candidates = [original.with_file_name(name), original.with_file_name(".debug").join(name)];
        let matches = |debug: &Self| match &self.build_id[..] {
            [] => debug.checksum().ok() == Some(*checksum),
            build_id => debug.build_id == build_id,
        };
        candidates.iter().filter(|path| *path != original).filter_map(|path| Self::open(path).ok()).find(matches)
    }

    fn checksum(&self) -> io::Result<u32> {
        let mut reader = BufReader::new(&self.file);
        reader.rewind()?;
        let mut hasher = crc32fast::Hasher::new();
        while let block @ [_, ..] = reader.fill_buf()? {
            hasher.update(block);
            let length = block.len();
            reader.consume(length);
        }
        Ok(hasher.finalize())
    }

    /// Whether the file stayed the same meanwhile.
    fn copy_to(&mut self, copy: &mut File) -> io::Result<bool> {
        self.file.rewind()?;
        io::copy(&mut self.file, copy)?;
        files::flush(copy)?;
        Ok(version(&self.file.metadata()?) == version(&self.metadata))
    }
}

/// The size, and the time of the last change in nanoseconds.
fn version(metadata: &Metadata) -> (u64, u64) {
    (metadata.len(), metadata.mtime().wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec()) as u64)
}
