//! The ends that one round has read. Most meet their partners in that round, and so never enter a lasting table.

use super::outcome::Arrival;
use crate::identities::Key;

const VACANT: u32 = u32::MAX;

pub struct Fresh<End> {
    ends: Vec<(Key, End)>,
    partners: Vec<Option<Arrival>>,
    /// Indices of ends. Of those whose keys share a slot, only the last is found.
    slots: Vec<u32>,
}

impl<End> Fresh<End> {
    pub fn new(ends: Vec<(Key, End)>) -> Self {
        let count = (8 * ends.len()).next_power_of_two();
        let mut slots = vec![VACANT; count];
        (0..).zip(&ends).for_each(|(index, (key, _))| slots[key.slot(count)] = index);
        Self { partners: vec![None; ends.len()], ends, slots }
    }

    /// Whether an end took it as its partner. It may miss one, which then comes out without.
    #[inline(always)]
    pub fn offer(&mut self, key: Key, partner: Arrival) -> bool {
        let index = self.slots[key.slot(self.slots.len())] as usize;
        let is_taken = self.ends.get(index).is_some_and(|end| end.0 == key) && self.partners[index].is_none();
        if is_taken {
            self.partners[index] = Some(partner);
        }
        is_taken
    }

    /// In the order read, in which what they belong to lies in memory too.
    pub fn into_ends(self) -> impl Iterator<Item = ((Key, End), Option<Arrival>)> {
        self.ends.into_iter().zip(self.partners)
    }
}
