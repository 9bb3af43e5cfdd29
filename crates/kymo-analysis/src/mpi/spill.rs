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
    fn offset(&self) -> u64 {
        self.blocks * (BLOCK * size_of::<T>()) as u64
    }

    pub fn push(&mut self, item: T) -> io::Result<()> {
        if self.top.len() == BLOCK {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            file.write_all_at(self.top.as_bytes(), self.offset())?;
            (self.file, self.blocks) = (Some(file), self.blocks + 1);
            self.top.clear();
        }
        self.top.push(item);
        Ok(())
    }

    pub fn pop(&mut self) -> io::Result<Option<T>> {
        if let Some(file) = self.file.as_ref().filter(|_| self.top.is_empty() && self.blocks > 0) {
            self.blocks -= 1;
            let offset = self.offset();
            self.top.resize(BLOCK, T::default());
            file.read_exact_at(self.top.as_mut_bytes(), offset)?;
        }
        Ok(self.top.pop())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_back_in_reverse_from_several_blocks() {
        let (mut spill, count) = (Spill::default(), 3 * BLOCK as u64 + 5);
        (0..count).for_each(|item| spill.push(item).unwrap());
        assert!(std::iter::from_fn(|| spill.pop().unwrap()).eq((0..count).rev()));
    }
}
