//! Counters: what they are, and the values that a capture read. Safe in a signal handler.
//!
//! The ids below [`FIRST_OWN_ID`] are those of [`BUILT_IN`] in every stream. Any other id is defined by a
//! [`Counter`] fact, before its first value, and holds only in its own stream. A fact about a built-in id says why
//! that counter cannot be read.
//!
//! A record is one capture: its ticks since the last one (or since `first_tick`), the number of values, and each value.
//! A value is `id << 1 | is_real`, then a zigzag integer or the byte-swapped bits of a double. A counter that
//! accumulates is stored as its running total, so a lost chunk spoils no other.

mod built_in;

pub use built_in::*;

use crate::wire::{MAX_NUMBER_BYTES, Malformed, Reader, Writer};

pub const FIRST_OWN_ID: u32 = 64;
pub const MAX_VALUE_BYTES: usize = 2 * MAX_NUMBER_BYTES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Integer(i64),
    Real(f64),
}

/// Writes one record.
pub fn write(writer: &mut Writer, ticks_since_last: u64, values: &[(u32, Value)]) {
    writer.number(ticks_since_last);
    writer.number(values.len() as u64);
    for &(id, value) in values {
        writer.number(u64::from(id) << 1 | u64::from(matches!(value, Value::Real(_))));
        writer.number(match value {
            Value::Integer(integer) => (integer << 1 ^ integer >> 63) as u64,
            // A round number ends in zeros, which cost nothing at the top.
            Value::Real(real) => real.to_bits().swap_bytes(),
        });
    }
}

/// Calls `visit` with the tick, id and value of each reading in a chunk, up to the first malformed one.
pub fn decode(first_tick: u64, records: &[u8], mut visit: impl FnMut(u64, u32, Value)) -> Result<(), Malformed> {
    let (mut reader, mut tick) = (Reader::new(records), first_tick);
    while !reader.is_empty() {
        tick = tick.wrapping_add(reader.number()?);
        for _ in 0..reader.number()? {
            let (head, bits) = (reader.number()?, reader.number()?);
            let value = match head & 1 {
                0 => Value::Integer((bits >> 1) as i64 ^ -((bits & 1) as i64)),
                _ => Value::Real(f64::from_bits(bits.swap_bytes())),
            };
            visit(tick, (head >> 1).try_into().map_err(|_| Malformed)?, value);
        }
    }
    Ok(())
}

/// How many values a chunk holds.
pub fn count(records: &[u8]) -> u64 {
    let mut count = 0;
    let _ = decode(0, records, |_, _, _| count += 1);
    count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chunk::HEADER_BYTES;

    #[test]
    fn values_round_trip_and_a_cut_record_is_malformed() {
        let integers = [0, -1, i64::MIN, i64::MAX].map(Value::Integer);
        let values: Vec<_> = (1..).zip(integers.into_iter().chain([0.1, -2.5e300].map(Value::Real))).collect();
        let records = &crate::armnn::reading_to_chunk(0, 0, 7, &values)[HEADER_BYTES..];
        let mut read = Vec::new();
        decode(7, records, |tick, id, value| read.push((tick, (id, value)))).unwrap();
        assert_eq!(read, values.iter().map(|&value| (7, value)).collect::<Vec<_>>());
        assert_eq!(decode(7, &records[..records.len() - 1], |_, _, _| ()), Err(Malformed));
    }
}
