//! A map for a few keys that come again and again.

use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

const HINTS: usize = 64;

pub struct HintedMap<K, V> {
    pub entries: IndexMap<K, V, FxBuildHasher>,
    /// By hint: the index of the key that last came with it.
    recent: [u16; HINTS],
}

impl<K, V> Default for HintedMap<K, V> {
    fn default() -> Self {
        Self { entries: IndexMap::default(), recent: [0; HINTS] }
    }
}

impl<K: Copy + Eq + Hash, V: Default> HintedMap<K, V> {
    /// Any `hint` will do. The look-up is quick if a key always comes with the same hint, and no other key has it.
    #[inline(always)]
    pub fn entry(&mut self, key: K, hint: usize) -> &mut V {
        let index = usize::from(self.recent[hint % HINTS]);
        if self.entries.get_index(index).is_some_and(|(found, _)| *found == key) {
            &mut self.entries[index]
        } else {
            self.look_up(key, hint)
        }
    }

    #[inline(never)]
    fn look_up(&mut self, key: K, hint: usize) -> &mut V {
        let entry = self.entries.entry(key);
        self.recent[hint % HINTS] = entry.index() as u16;
        entry.or_default()
    }
}
