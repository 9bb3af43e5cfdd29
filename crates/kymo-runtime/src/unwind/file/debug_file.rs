//! Finds the separate debug file of a stripped binary, where GDB does.

use core::ffi::CStr;

use super::binary_file::BinaryFile;
use super::sections::Sections;
use crate::os::text::{CStrBuffer, PATH_BYTES, split_once};

const SYSTEM_DIRECTORY: &[u8] = b"/usr/lib/debug";
/// A note's three words, and its owner's name.
const BUILD_ID_OFFSET: usize = 16;

/// For the binary at `path`, whose sections these are.
#[inline(never)]
pub fn find(sections: &Sections, path: &CStr, build_id: &[u8]) -> Option<BinaryFile> {
    // The file's name, padding, and its checksum.
    let link = sections.content(".gnu_debuglink");
    let link = link.as_deref().and_then(|link| Some((split_once(link, 0)?.0, u32::from_ne_bytes(*link.last_chunk()?))));
    let is_same_build = |file: &BinaryFile| match build_id {
        [] => link.is_some_and(|(_, checksum)| file.checksum_from(0) == Some(checksum)),
        _ => Sections::of(file)
            .and_then(|sections| sections.content(".note.gnu.build-id"))
            .is_some_and(|note| note.get(BUILD_ID_OFFSET..).is_some_and(|found| found.starts_with(build_id))),
    };
    let open = |spell: &dyn Fn(&mut CStrBuffer<PATH_BYTES>)| {
        let mut candidate = CStrBuffer::new();
        spell(&mut candidate);
        (candidate.as_c_str() != path).then(|| BinaryFile::at_path(candidate.as_c_str()))?.filter(is_same_build)
    };
    let by_build_id = || {
        let (first, rest) = build_id.split_first()?;
        open(&|candidate| {
            candidate.push(SYSTEM_DIRECTORY).format(format_args!("/.build-id/{first:02x}/"));
            rest.iter().for_each(|byte| _ = candidate.format(format_args!("{byte:02x}")));
            candidate.push(b".debug");
        })
    };
    let by_name = || {
        let (directory, own_name) =
            path.to_bytes().split_at_checked(path.to_bytes().iter().rposition(|&it| it == b'/')? + 1)?;
        let (name, extension) = match link {
            Some((name, _)) => (name, &b""[..]),
            // A build-id also vouches for a file that nothing links to.
            None if !build_id.is_empty() => (own_name, &b".debug"[..]),
            None => return None,
        };
        let under = |root: &[u8], folder: &[u8]| {
            open(&|candidate| _ = candidate.push(root).push(directory).push(folder).push(name).push(extension))
        };
        under(b"", b"").or_else(|| under(b"", b".debug/")).or_else(|| under(SYSTEM_DIRECTORY, b""))
    };
    by_build_id().or_else(by_name)
}
