//! Finds the files that describe a binary, and checks that each belongs to the same build.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use gimli::Reader as _;
use kymo_format::{layout, limits};
use lzma_rust2::XzReader;
use object::{Object, ObjectSection};

use super::{Binary, Search};
use crate::mapped_file;

pub const VDSO: &str = "[vdso]";
const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";
/// Twice what `xz -9` needs to decompress.
const MOST_XZ_KIB: u32 = 130 << 10;

/// An ELF file whose headers parse.
pub struct Elf {
    pub path: PathBuf,
    bytes: Box<dyn Deref<Target = [u8]>>,
}

impl Elf {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::new(path, Box::new(mapped_file::open(path)?))
    }

    fn new(path: &Path, bytes: Box<dyn Deref<Target = [u8]>>) -> io::Result<Self> {
        if !bytes.starts_with(b"\x7fELF") || object::File::parse(&**bytes).is_err() {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "not an intact ELF file"));
        }
        Ok(Self { path: path.to_owned(), bytes })
    }

    /// The compressed file of symbols that Fedora and RHEL leave in a stripped binary: their *MiniDebugInfo*.
    fn embedded_symbols(&self) -> Option<Self> {
        let compressed = self.object().section_by_name(".gnu_debugdata")?.data().ok()?;
        let most_bytes = self.size().saturating_mul(limits::DECOMPRESSED_BYTES.most as u64);
        let mut bytes = Vec::new();
        XzReader::new_mem_limit(compressed, false, MOST_XZ_KIB).take(most_bytes).read_to_end(&mut bytes).ok()?;
        Self::new(&self.path, Box::new(bytes)).ok()
    }

    /// The path and the checksum of the file that `dwz` moved a part of this one's DWARF to.
    pub fn supplement_link(&self) -> Option<(&[u8], &[u8])> {
        self.object().gnu_debugaltlink().ok().flatten().or_else(|| self.debug_sup())
    }

    /// DWARF 5's form of that link. The supplement has one too, with the same checksum.
    fn debug_sup(&self) -> Option<(&[u8], &[u8])> {
        const VERSION_AND_FLAG_BYTES: usize = 3;
        let section = self.object().section_by_name(".debug_sup")?.data().ok()?;
        let mut reader = gimli::EndianSlice::new(section.get(VERSION_AND_FLAG_BYTES..)?, gimli::LittleEndian);
        let path = reader.read_null_terminated_slice().ok()?;
        let checksum_bytes = reader.read_uleb128().ok()?.try_into().ok()?;
        Some((path.slice(), reader.split(checksum_bytes).ok()?.slice()))
    }

    pub fn object(&self) -> object::File<'_> {
        object::File::parse(&**self.bytes).expect("the same bytes parsed when the file was opened")
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Whether it lies in the system's directories. An experiment cannot plant a file there, so the slow checks for
    /// hostile input are skipped.
    pub fn is_system_file(&self) -> bool {
        fs::canonicalize(&self.path).is_ok_and(|path| !layout::is_users_own(path.as_os_str().as_bytes()))
    }

    fn build_id(&self) -> &[u8] {
        self.object().build_id().ok().flatten().unwrap_or_default()
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.object().section_by_name(name).and_then(|section| section.file_range()).is_some_and(|(_, size)| size > 0)
    }

    pub fn has_dwarf(&self) -> bool {
        self.has_section(".debug_line") || self.has_section(".zdebug_line")
    }
}

/// Everything found about one build.
pub struct Files {
    /// The binary, or its debug file where only that survives.
    pub binary: Elf,
    pub debug: Option<Elf>,
    /// What `dwz` moved out of several debug files.
    pub supplement: Option<Elf>,
    finder: DebugFinder,
}

impl Files {
    /// The error is a sentence for the user.
    pub fn of_recorded(binary: &Binary, search: &Search) -> Result<Self, String> {
        let finder = DebugFinder::new(&binary.path, &search.debug_dirs)
            .with_archived(search.archive.join(format!("{}.debug", binary.key)));
        let archived = Elf::open(&search.archive.join(&binary.key)).ok();
        let elf = match archived.filter(|copy| binary.build_id.is_empty() || copy.build_id() == binary.build_id) {
            Some(copy) => copy,
            None => {
                open_original(binary).or_else(|problem| finder.debug_file(&binary.build_id, None).ok_or(problem))?
            }
        };
        Ok(finder.complete(elf))
    }

    pub fn of_path(path: &Path, debug_dirs: &[PathBuf]) -> io::Result<Self> {
        // Debug files lie beside the file itself, not beside a link to it.
        let path = fs::canonicalize(path)?;
        Ok(DebugFinder::new(&path, debug_dirs).complete(Elf::open(&path)?))
    }

    /// Where a package of all the binary's split units may be.
    pub fn package_paths(&self) -> Vec<PathBuf> {
        let name = Path::new(self.finder.original.file_name().unwrap_or_default()).with_added_extension("dwp");
        let beside_debug_file = self.debug.iter().map(|debug| debug.path.with_added_extension("dwp"));
        self.finder.by_name(name.as_os_str()).into_iter().chain(beside_debug_file).collect()
    }

    /// Where a split unit may be, that the compiler wrote to `recorded`.
    pub fn split_paths(&self, recorded: &Path) -> Vec<PathBuf> {
        // A build that is meant to be moved records relative paths.
        let homes = self.finder.original.parent().into_iter().chain(self.finder.directories.iter().map(|it| &**it));
        let mut paths = Vec::from_iter(homes.map(|home| home.join(recorded)));
        paths.dedup();
        paths.extend(self.finder.by_name(recorded.file_name().unwrap_or_default()));
        paths
    }

    /// The file that holds DWARF, if any does.
    pub fn dwarf(&self) -> Option<&Elf> {
        Some(self.debug.as_ref().unwrap_or(&self.binary)).filter(|elf| elf.has_dwarf())
    }
}

fn open_original(binary: &Binary) -> Result<Elf, String> {
    if binary.path == Path::new(VDSO) {
        return Err("The experiment holds no copy of the vDSO, so its functions have no names: record again.".into());
    }
    let path = binary.path.display();
    match Elf::open(&binary.path) {
        Ok(elf) if is_same_build(&elf, binary) => Ok(elf),
        Ok(_) => Err(format!(
            "{path} was rebuilt after the run, so its functions have no names: restore that build or record again."
        )),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(format!(
            "{path} is missing, so its functions have no names: restore it, or run `kymo report` once where it exists."
        )),
        Err(error) => Err(format!(
            "{path} is unreadable ({error}), so its functions have no names: restore a readable copy or record again."
        )),
    }
}

fn is_same_build(elf: &Elf, binary: &Binary) -> bool {
    if !binary.build_id.is_empty() {
        return elf.build_id() == binary.build_id;
    }
    let modified = fs::metadata(&elf.path).and_then(|metadata| metadata.modified()).ok();
    let modified_ns = modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map(|age| age.as_nanos());
    elf.size() == binary.size && modified_ns == Some(binary.modified_ns.into())
}

/// Searches where GDB does, and also at the top of each debug directory.
struct DebugFinder {
    original: PathBuf,
    archived: Option<PathBuf>,
    directories: Vec<PathBuf>,
}

impl DebugFinder {
    fn new(original: &Path, debug_dirs: &[PathBuf]) -> Self {
        let directories = debug_dirs.iter().cloned().chain([SYSTEM_DEBUG_DIR.into()]).collect();
        Self { original: original.to_owned(), archived: None, directories }
    }

    fn with_archived(self, path: PathBuf) -> Self {
        Self { archived: Some(path), ..self }
    }

    fn complete(self, binary: Elf) -> Files {
        let link = binary.object().gnu_debuglink().ok().flatten();
        let debug = if binary.has_dwarf() { None } else { self.debug_file(binary.build_id(), link) };
        let debug = debug.or_else(|| binary.embedded_symbols().filter(|_| !binary.has_dwarf()));
        let supplement = self.supplement(debug.as_ref().unwrap_or(&binary));
        Files { binary, debug, supplement, finder: self }
    }

    /// The first matching file with DWARF, else the first with a symbol table.
    fn debug_file(&self, build_id: &[u8], link: Option<(&[u8], u32)>) -> Option<Elf> {
        let mut candidates: Vec<PathBuf> = self.archived.iter().cloned().chain(self.by_build_id(build_id)).collect();
        if let Some((name, _)) = link {
            candidates.extend(self.by_name(OsStr::from_bytes(name)));
        }
        // A build-id also vouches for files that nothing links to, such as the binary before it was stripped.
        if let Some(name) = self.original.file_name().filter(|_| !build_id.is_empty()) {
            candidates.extend(self.by_name(Path::new(name).with_added_extension("debug").as_os_str()));
            candidates.extend(self.by_name(name));
        }
        let matches = |elf: &Elf| match elf.build_id() {
            found if !found.is_empty() && !build_id.is_empty() => found == build_id,
            _ => link.is_some_and(|(_, checksum)| crc32fast::hash(&elf.bytes) == checksum),
        };
        let mut symbols_only = None;
        for elf in candidates.iter().filter_map(|path| Elf::open(path).ok()).filter(matches) {
            if elf.has_dwarf() {
                return Some(elf);
            }
            if symbols_only.is_none() && elf.has_section(".symtab") {
                symbols_only = Some(elf);
            }
        }
        symbols_only
    }

    fn supplement(&self, debug: &Elf) -> Option<Elf> {
        let (link, build_id) = debug.supplement_link()?;
        let link = Path::new(OsStr::from_bytes(link));
        // A relative link counts from the real file, and `.build-id` holds symbolic links.
        let real_path = fs::canonicalize(&debug.path).ok()?;
        let mut candidates = vec![real_path.with_file_name(link), self.original.with_file_name(link)];
        candidates.extend(self.by_build_id(build_id));
        if let Ok(relative) = link.strip_prefix(SYSTEM_DEBUG_DIR) {
            candidates.extend(self.directories.iter().map(|directory| directory.join(relative)));
        }
        candidates.extend(self.by_name(link.file_name()?));
        let matches = |elf: &Elf| match elf.debug_sup() {
            Some((link, checksum)) => link.is_empty() && checksum == build_id,
            None => elf.build_id() == build_id,
        };
        candidates.iter().filter_map(|path| Elf::open(path).ok()).find(matches)
    }

    fn by_build_id(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let Some((first, rest)) = build_id.split_first() else { return Vec::new() };
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        self.directories.iter().map(|directory| directory.join(format!(".build-id/{first:02x}/{rest}.debug"))).collect()
    }

    fn by_name(&self, name: &OsStr) -> Vec<PathBuf> {
        let home = self.original.parent().unwrap_or(Path::new(""));
        let mirrored = home.strip_prefix("/").unwrap_or(home);
        let mut paths = vec![home.join(name), home.join(".debug").join(name)];
        for directory in &self.directories {
            paths.extend([directory.join(name), directory.join(mirrored).join(name)]);
        }
        paths
    }
}
