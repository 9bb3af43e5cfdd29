//! An MPI group's members, as runs of evenly spaced ranks: the first, the step and the count, each an unsigned 32 bits.

use crate::wire::{MAX_NUMBER_BYTES, Reader, Writer};

const MAX_RUN_BYTES: usize = 3 * MAX_NUMBER_BYTES;

/// Writes as many of `members` as fit. Returns the bytes used and the members that are left.
pub fn encode<'a>(mut members: &'a [u32], buffer: &mut [u8]) -> (usize, &'a [u32]) {
    let room = buffer.len();
    let mut writer = Writer::new(buffer);
    while let [first, rest @ ..] = members
        && writer.wanted() + MAX_RUN_BYTES <= room
    {
        let step = rest.first().map_or(0, |second| second.wrapping_sub(*first));
        let count = 1 + members.iter().zip(rest).take_while(|(a, b)| b.wrapping_sub(**a) == step).count();
        [*first, step, count as u32].into_iter().for_each(|number| writer.number(number.into()));
        members = &members[count..];
    }
    (writer.wanted(), members)
}

fn each_run(runs: &[u8]) -> impl Iterator<Item = (u32, u32, u32)> {
    let mut reader = Reader::new(runs);
    let mut number = move || reader.number().ok().map(|number| number as u32);
    core::iter::from_fn(move || Some((number()?, number()?, number()?)))
}

pub fn count(runs: &[u8]) -> usize {
    each_run(runs).map(|(_, _, count)| count as usize).sum()
}

/// Where `rank` is among `members`. Quick where they ascend, as they mostly do.
pub fn position(members: &[u32], rank: u32) -> Option<usize> {
    members.binary_search(&rank).ok().or_else(|| members.iter().position(|&member| member == rank))
}

pub fn decode(runs: &[u8]) -> impl Iterator<Item = u32> {
    each_run(runs)
        .flat_map(|(first, step, count)| (0..count).map(move |index| first.wrapping_add(step.wrapping_mul(index))))
        .take(crate::limits::RANKS.most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_round_trip_in_parts() {
        let mut random = fastrand::Rng::with_seed(8);
        let members: Vec<u32> =
            (0..100_000).chain((0..500).rev().step_by(4)).chain((0..300).map(|_| random.u32(..))).collect();
        let (mut left, mut read, mut parts) = (&members[..], Vec::new(), 0);
        while !left.is_empty() {
            let mut buffer = [0; 256];
            let (length, rest) = encode(left, &mut buffer);
            read.extend(decode(&buffer[..length]));
            (left, parts) = (rest, parts + 1);
        }
        assert_eq!(read, members);
        assert!(parts < 10);
    }
}
