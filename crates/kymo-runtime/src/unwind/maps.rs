//! Finding an address in the kernel's list of mappings. Unlike the loader's list, it needs no lock.

use core::ops::Range;

use rustix::fs::OFlags;

use crate::os::text::{PATH_BYTES, number, split_once};
use crate::os::{descriptors, file};

pub struct Mapping<'a> {
    pub range: Range<u64>,
    pub is_executable: bool,
    pub offset: u64,
    pub inode: u64,
    /// As the kernel prints it: newlines are escaped, and a removed file has a suffix.
    pub path: &'a [u8],
}

/// Calls `found` with the mapping that holds `address`, and the nearest places below it where the start of the same
/// file is mapped, nearest first.
pub fn with_mapping<T>(address: u64, found: impl FnOnce(&Mapping, &[u64]) -> Option<T>) -> Option<T> {
    descriptors::with_private_table(|_| search(address, found))
}

fn search<T>(address: u64, found: impl FnOnce(&Mapping, &[u64]) -> Option<T>) -> Option<T> {
    let mut buffer = [0; 2 * PATH_BYTES];
    // The first is empty once the first thread has ended. Under an emulator, the second is the emulator's own.
    let (maps, mut filled) = [c"/proc/self/maps", c"/proc/thread-self/maps"].into_iter().find_map(|path| {
        let maps = file::open(path, OFlags::RDONLY).ok()?;
        rustix::io::read(&maps, &mut buffer).ok().filter(|&count| count > 0).map(|count| (maps, count))
    })?;
    let (mut inode, mut file_starts) = (0, [0; 4]);
    loop {
        let mut rest = buffer.get(..filled)?;
        while let Some((line, after)) = split_once(rest, b'\n') {
            rest = after;
            let mapping = parse(line)?;
            if mapping.inode != 0 && mapping.inode != inode {
                (inode, file_starts) = (mapping.inode, [0; 4]);
            }
            if mapping.inode != 0 && mapping.offset == 0 {
                let [a, b, c, _] = file_starts;
                file_starts = [mapping.range.start, a, b, c];
            }
            if mapping.range.end > address {
                return mapping.range.contains(&address).then(|| found(&mapping, &file_starts)).flatten();
            }
        }
        let unfinished = rest.len();
        buffer.copy_within(filled - unfinished..filled, 0);
        filled = unfinished + rustix::io::read(&maps, buffer.get_mut(unfinished..)?).ok().filter(|&count| count > 0)?;
    }
}

fn parse(line: &[u8]) -> Option<Mapping<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = split_once(fields.next()?, b'-')?;
    Some(Mapping {
        range: number(start, 16)?..number(end, 16)?,
        is_executable: fields.next()?.contains(&b'x'),
        offset: number(fields.next()?, 16)?,
        inode: number(fields.nth(1)?, 10)?,
        path: fields.next().unwrap_or_default().trim_ascii_start(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces() {
        let mapping = parse(b"7f00-7f80 r-xp 00002000 fe:00 42      /a b/c.so (deleted)").unwrap();
        assert_eq!((mapping.range, mapping.offset, mapping.inode), (0x7f00..0x7f80, 0x2000, 42));
        assert_eq!(mapping.path, b"/a b/c.so (deleted)");
    }

    #[test]
    fn this_function_is_in_this_executable() {
        let address = this_function_is_in_this_executable as *const () as u64;
        let path = with_mapping(address, |mapping, _| mapping.is_executable.then(|| mapping.path.to_vec())).unwrap();
        assert_eq!(path, std::env::current_exe().unwrap().as_os_str().as_encoded_bytes());
    }
}
