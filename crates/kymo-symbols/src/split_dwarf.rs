//! Finds what `-gsplit-dwarf` left out of a binary: in a `.dwp` package, or in each unit's `.dwo` file.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use addr2line::SplitDwarfLoad;
use gimli::{DebugInfo, Dwarf, DwarfPackage, DwoId, Reader as _, Section};

use super::dwarf::{self, Reader, Sections, Storage};
use super::locate::{Elf, Files};

pub struct SplitFiles<'a> {
    files: &'a Files,
    storage: &'a Storage,
    packages: OnceCell<Vec<DwarfPackage<Reader<'a>>>>,
}

impl<'a> SplitFiles<'a> {
    pub fn new(files: &'a Files, storage: &'a Storage) -> Self {
        Self { files, storage, packages: OnceCell::new() }
    }

    /// Sections whose first unit is the one asked for. Its id is a hash of its contents, so no other build's has it.
    pub fn load(&self, wanted: &SplitDwarfLoad<Reader<'a>>) -> Option<Dwarf<Reader<'a>>> {
        let packages = self
            .packages
            .get_or_init(|| self.files.package_paths().iter().filter_map(|path| self.open(path)?.package()).collect());
        let in_packages = packages.iter().filter_map(|package| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        let in_files = self.files.split_paths(&recorded_path(wanted)).into_iter().filter_map(|path| {
            let mut split = self.open(&path)?.split_dwarf().ok()?;
            split.make_dwo(&wanted.parent);
            from_unit(split, wanted.dwo_id)
        });
        in_packages.chain(in_files).find(|split| dwarf::check_nesting(split).is_ok())
    }

    fn open(&self, path: &Path) -> Option<Sections<'a>> {
        Some(Sections::new(self.storage.files.alloc(Elf::open(path).ok()?), self.storage))
    }
}

/// Where the compiler wrote the unit.
pub fn recorded_path(wanted: &SplitDwarfLoad<Reader>) -> PathBuf {
    wanted.comp_dir.iter().chain(&wanted.path).map(|part| OsStr::from_bytes(part.slice())).collect()
}

/// Drops the units before the one with this id, since addr2line reads only the first.
fn from_unit(mut split: Dwarf<Reader>, id: DwoId) -> Option<Dwarf<Reader>> {
    let mut headers = split.units();
    let is_wanted = |header: &_| split.unit(*header).is_ok_and(|unit| unit.dwo_id == Some(id));
    let offset = std::iter::from_fn(|| headers.next().ok()?).find(is_wanted)?.offset().0;
    let mut units = *split.debug_info.reader();
    units.skip(offset).ok()?;
    split.debug_info = DebugInfo::from(units);
    Some(split)
}
