//! Reading an ELF file's sections by name. Nothing in the file is trusted.

use zerocopy::{FromBytes, Immutable, KnownLayout};

use super::binary_file::BinaryFile;
use super::buffer::Buffer;
use super::decompress;
use crate::unwind::elf::{self, FileHeader};

const SHT_NOBITS: u32 = 8;
const SHF_COMPRESSED: u64 = 1 << 11;
const ELFCOMPRESS_ZLIB: u32 = 1;
const ELFCOMPRESS_ZSTD: u32 = 2;

#[derive(FromBytes, Immutable, KnownLayout)]
#[repr(C)]
struct SectionHeader {
    name: u32,
    kind: u32,
    flags: u64,
    address: u64,
    offset: u64,
    bytes: u64,
    _rest: [u64; 3],
}

#[derive(FromBytes)]
#[repr(C)]
struct CompressionHeader {
    kind: u32,
    _reserved: u32,
    bytes: u64,
    _alignment: u64,
}

pub struct Sections<'a> {
    file: &'a BinaryFile,
    headers: Buffer,
    names: Buffer,
}

fn read(file: &BinaryFile, offset: u64, bytes: u64) -> Option<Buffer> {
    let mut buffer = Buffer::new(bytes)?;
    file.read_at(offset, &mut buffer).map(|()| buffer)
}

impl<'a> Sections<'a> {
    pub fn of(file: &'a BinaryFile) -> Option<Self> {
        let mut start = [0; size_of::<FileHeader>()];
        file.read_at(0, &mut start)?;
        let header = FileHeader::read_from_bytes(&start).ok().filter(|header| header.magic == elf::MAGIC)?;
        let table_bytes = usize::from(header.sections) * size_of::<SectionHeader>();
        let headers = read(file, header.sections_offset, table_bytes as u64)?;
        let names = <[SectionHeader]>::ref_from_bytes(&headers).ok()?.get(usize::from(header.names_section))?;
        Some(Self { file, names: read(file, names.offset, names.bytes)?, headers })
    }

    fn header(&self, name: &str) -> Option<&SectionHeader> {
        let is_named = |header: &SectionHeader| {
            let rest = self.names.get(header.name as usize..).and_then(|text| text.strip_prefix(name.as_bytes()));
            matches!(rest, Some([0, ..]))
        };
        <[SectionHeader]>::ref_from_bytes(&self.headers).ok()?.iter().find(|it| it.kind != SHT_NOBITS && is_named(it))
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        Some(self.header(name)?.address)
    }

    /// Decompressed, if it was compressed.
    pub fn content(&self, name: &str) -> Option<Buffer> {
        let header = self.header(name)?;
        let stored = read(self.file, header.offset, header.bytes)?;
        let (kind, bytes, packed) = if header.flags & SHF_COMPRESSED != 0 {
            let (CompressionHeader { kind, bytes, .. }, packed) = CompressionHeader::read_from_prefix(&stored).ok()?;
            (kind, bytes, packed)
        } else if name.starts_with(".zdebug") {
            // GNU's form, from before ELF had one.
            let (bytes, packed) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            (ELFCOMPRESS_ZLIB, u64::from_be_bytes(*bytes), packed)
        } else {
            return Some(stored);
        };
        let mut content = Buffer::new(bytes)?;
        match kind {
            ELFCOMPRESS_ZLIB => decompress::zlib(packed, &mut content)?,
            ELFCOMPRESS_ZSTD => decompress::zstd(packed, &mut content)?,
            _ => return None,
        }
        Some(content)
    }
}
