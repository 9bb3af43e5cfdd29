//! One image's communicators and groups, gathered from its facts.

use std::collections::HashMap;

use super::{Target, members};
use crate::fact::Fact;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Communicator<'a> {
    /// The same in all its members, and in no other communicator.
    pub id: u64,
    /// World ranks, in the communicator's order.
    pub members: &'a [u32],
    /// The other side of an intercommunicator; else empty.
    pub remote: &'a [u32],
}

#[derive(Clone, Debug, Default)]
pub struct Definitions {
    groups: HashMap<u32, Vec<u32>>,
    communicators: HashMap<u32, crate::fact::MpiCommunicator>,
}

impl Definitions {
    /// Takes every fact of the image, in order.
    pub fn add(&mut self, fact: &Fact) {
        match fact {
            Fact::MpiGroup(part) => {
                let group = self.groups.entry(part.number).or_default();
                // After a lost part the group stays short of its size, rather than being shifted.
                if group.len() == part.first as usize {
                    group.extend(members::decode(part.runs).take(members::MAX_MEMBERS - group.len()));
                }
            }
            Fact::MpiCommunicator(communicator) => _ = self.communicators.insert(communicator.number, *communicator),
            _ => {}
        }
    }

    pub fn group(&self, number: u32) -> Option<&[u32]> {
        self.groups.get(&number).map(Vec::as_slice)
    }

    pub fn communicator(&self, number: u32) -> Option<Communicator<'_>> {
        let fact = self.communicators.get(&number)?;
        let remote = fact.remote_group.map_or(Some(&[][..]), |group| self.group(group))?;
        Some(Communicator { id: fact.id, members: self.group(fact.group)?, remote })
    }

    /// The ranks that `sender` means by `target`.
    pub fn ranks(&self, target: Target, sender: u32) -> impl Iterator<Item = u32> {
        let (one, many) = match target {
            Target::Rank(rank) => (Some(rank), &[][..]),
            Target::Others(group) => (None, self.group(group).unwrap_or_default()),
            Target::Higher(group) => {
                let group = self.group(group).unwrap_or_default();
                (None, group.iter().position(|&rank| rank == sender).map_or(&[][..], |own| &group[own..]))
            }
        };
        one.into_iter().chain(many.iter().copied().filter(move |&rank| rank != sender))
    }
}
