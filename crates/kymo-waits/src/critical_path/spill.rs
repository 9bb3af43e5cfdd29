//! A stack that keeps all but its top in a temporary file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use zerocopy::{FromBytes, Immutable, IntoBytes};

const BLOCK: usize = 1 << 16;

#[derive(Default)]
pub struct Spill<T> {
    top: Vec<T>,
    file: Option<File>,
    blocks: u64,
}

impl<T: FromBytes + IntoBytes + Immutable + Default + Clone> Spill<T> {
    fn offset(block: u64) -> u64 {
        block * (BLOCK * size_of::<T>()) as u64
    }

    pub fn push(&mut self, item: T) -> io::Result<()> {
        if self.top.len() == BLOCK {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            file.write_all_at(self.top.as_bytes(), Self::offset(self.blocks))?;
            (self.file, self.blocks) = (Some(file), self.blocks + 1);
            self.top.clear();
        }
        self.top.push(item);
        Ok(())
    }

    /// From the top down, until `visit` fails.
    pub fn visit(&self, mut visit: impl FnMut(&T) -> io::Result<()>) -> io::Result<()> {
        self.top.iter().rev().try_for_each(&mut visit)?;
        let Some(file) = &self.file else { return Ok(()) };
        let mut items = vec![T::default(); BLOCK];
        (0..self.blocks).rev().try_for_each(|block| {
            file.read_exact_at(items.as_mut_bytes(), Self::offset(block))?;
            items.iter().rev().try_for_each(&mut visit)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_back_in_reverse_from_several_blocks() {
        let (mut spill, count) = (Spill::default(), 3 * BLOCK as u64 + 5);
        (0..count).for_each(|item| spill.push(item).unwrap());
        let mut expected = (0..count).rev();
        let check = |item: &u64| (Some(*item) == expected.next()).then_some(()).ok_or(io::Error::other("out of order"));
        spill.visit(check).unwrap();
        assert_eq!(expected.next(), None);
    }
}
