//! One image's communicators and groups, gathered from its facts.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Target, members};
use crate::common_facts::MpiCommunicator;
use crate::ids::Rank;
use crate::limits::{self, Limit};
use crate::sources::Fact;

impl Rank {
    /// Stands for a process of another job.
    pub const OUTSIDE: Self = Self(super::OUTSIDE);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Communicator<'a> {
    /// The same in all its members, and in no other communicator.
    pub id: u64,
    /// World ranks, in the communicator's order.
    pub members: &'a [u32],
    /// The other side of an intercommunicator; else empty.
    pub remote: &'a [u32],
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Group {
    runs: Vec<u8>,
    length: usize,
    #[serde(skip)]
    members: OnceLock<Vec<u32>>,
}

/// The groups of many images. Were each to spell out its own, their memory would be the square of the ranks.
#[derive(Default)]
pub struct SharedGroups {
    by_runs: HashMap<Vec<u8>, Arc<Group>>,
    members: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Definitions {
    #[serde(serialize_with = "write_groups", deserialize_with = "read_groups")]
    groups: HashMap<u32, Arc<Group>>,
    communicators: HashMap<u32, MpiCommunicator>,
}

fn write_groups<S: Serializer>(groups: &HashMap<u32, Arc<Group>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(groups.iter().map(|(number, group)| (number, &**group)))
}

fn read_groups<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HashMap<u32, Arc<Group>>, D::Error> {
    Ok(HashMap::<u32, Group>::deserialize(deserializer)?
        .into_iter()
        .map(|(number, group)| (number, Arc::new(group)))
        .collect())
}

impl Definitions {
    /// Takes every fact of the image, in order.
    pub fn add(&mut self, fact: &Fact) {
        match fact {
            Fact::MpiGroup(part) => {
                let group = Arc::make_mut(self.groups.entry(part.number).or_default());
                // After a lost part the group stays short of its size, rather than being shifted.
                if group.length == part.first as usize {
                    group.runs.extend(part.runs);
                    group.length += members::count(part.runs);
                    group.members.take();
                }
            }
            Fact::MpiCommunicator(communicator) => _ = self.communicators.insert(communicator.number, *communicator),
            _ => {}
        }
    }

    /// Groups that would take the job past the limit are forgotten, the image's latest first.
    pub fn share(&mut self, shared: &mut SharedGroups) -> Result<(), &'static Limit> {
        let mut groups = Vec::from_iter(self.groups.drain());
        groups.sort_unstable_by_key(|&(number, _)| number);
        for (number, group) in groups {
            if !shared.by_runs.contains_key(&group.runs) {
                shared.members = limits::GROUP_MEMBERS.check(shared.members + group.length as u64)? as u64;
            }
            self.groups.insert(number, shared.by_runs.entry(group.runs.clone()).or_insert(group).clone());
        }
        Ok(())
    }

    pub fn group(&self, number: u32) -> Option<&[u32]> {
        let group = self.groups.get(&number)?;
        Some(group.members.get_or_init(|| members::decode(&group.runs).collect()))
    }

    pub fn communicator(&self, number: u32) -> Option<Communicator<'_>> {
        let fact = self.communicators.get(&number)?;
        let remote = fact.remote_group.map_or(Some(&[][..]), |group| self.group(group))?;
        Some(Communicator { id: fact.id, members: self.group(fact.group)?, remote })
    }

    /// The ranks that `sender` means by `target`.
    pub fn ranks(&self, target: Target, sender: Rank) -> impl Iterator<Item = Rank> {
        let one = if let Target::Rank(rank) = target { Some(rank) } else { None };
        one.into_iter().chain(self.members_meant(target, sender).into_iter().flatten().copied()).map(Rank)
    }

    /// How many those are.
    pub fn fan_out(&self, target: Target, sender: Rank) -> usize {
        let [before, after] = self.members_meant(target, sender);
        usize::from(matches!(target, Target::Rank(_))) + before.len() + after.len()
    }

    fn members_meant(&self, target: Target, sender: Rank) -> [&[u32]; 2] {
        let (Target::Others(number) | Target::Higher(number)) = target else { return [&[], &[]] };
        let group = self.group(number).unwrap_or_default();
        match (target, members::position(group, sender.0)) {
            (Target::Others(_), Some(own)) => [&group[..own], &group[own + 1..]],
            (Target::Others(_), None) => [group, &[]],
            (_, own) => [&[], own.map_or(&[], |own| &group[own + 1..])],
        }
    }
}
