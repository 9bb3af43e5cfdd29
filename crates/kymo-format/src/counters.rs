//! Counters: what they are, and the values that a capture read. Safe in a signal handler.
//!
//! The ids below [`FIRST_OWN_ID`] are those of [`BUILT_IN`] in every stream. Any other id is defined by a
//! [`Counter`] fact, before its first value, and holds only in its own stream. A fact about a built-in id says why
//! that counter cannot be read.
//!
//! A record is one capture: its ticks since the last one (or since `first_tick`), the number of values, and each value.
//! A value is `id << 1 | is_real`, then a zigzag integer or the byte-swapped bits of a double. A counter that
//! accumulates is stored as its running total, so a lost chunk spoils no other.

use crate::fact::Counter;
use crate::wire::{MAX_NUMBER_BYTES, Malformed, Reader, Writer};

pub const FIRST_OWN_ID: u32 = 64;
pub const MAX_VALUE_BYTES: usize = 2 * MAX_NUMBER_BYTES;

/// Where counters come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backend {
    Process = 1,
    Perf,
    Mpi,
    User,
    Armnn,
}

impl Backend {
    pub const ALL: [Self; 5] = [Self::Process, Self::Perf, Self::Mpi, Self::User, Self::Armnn];

    pub fn name(self) -> &'static str {
        match self {
            Self::Process => "process",
            Self::Perf => "perf",
            Self::Mpi => "mpi",
            Self::User => "user",
            Self::Armnn => "armnn",
        }
    }

    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|&backend| backend as u32 == number)
    }

    pub fn from_name(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|backend| backend.name().as_bytes().eq_ignore_ascii_case(name))
    }

    /// Whether the program names its counters, so that they cannot be known before it runs.
    pub fn is_open(self) -> bool {
        matches!(self, Self::User | Self::Armnn)
    }
}

macro_rules! built_in {
    ($($id:literal $constant:ident: $backend:ident $name:literal $unit:literal $accumulates:literal $description:literal;)*) => {
        $(pub const $constant: u32 = $id;)*

        pub const BUILT_IN: &[Counter<'static>] = &[$(Counter {
            id: $id,
            backend: Backend::$backend as u32,
            accumulates: $accumulates,
            name: $name.as_bytes(),
            unit: $unit.as_bytes(),
            description: $description.as_bytes(),
            unavailable: &[],
        },)*];
    };
}

built_in! {
    1 CPU_TIME: Process "process.cpu_time" "s" true "CPU time of all threads, user and system";
    2 SYSTEM_TIME: Process "process.system_time" "s" true "CPU time in the kernel";
    3 RSS: Process "process.rss" "bytes" false "Resident memory";
    4 MINOR_FAULTS: Process "process.minor_faults" "faults" true "Page faults served from memory";
    5 MAJOR_FAULTS: Process "process.major_faults" "faults" true "Page faults that waited for storage";
    6 VOLUNTARY_SWITCHES: Process "process.voluntary_switches" "switches" true "Context switches to wait for something";
    7 INVOLUNTARY_SWITCHES: Process "process.involuntary_switches" "switches" true "Context switches by preemption";
    8 READ_BYTES: Process "process.read_bytes" "bytes" true "Bytes read from files, pipes and terminals";
    9 WRITTEN_BYTES: Process "process.written_bytes" "bytes" true "Bytes written to files, pipes and terminals";
    16 CYCLES: Perf "perf.cycles" "cycles" true "Processor cycles in user mode";
    17 INSTRUCTIONS: Perf "perf.instructions" "instructions" true "Instructions retired in user mode";
    18 CACHE_MISSES: Perf "perf.cache_misses" "misses" true "Last-level cache misses in user mode";
    19 BRANCH_MISSES: Perf "perf.branch_misses" "misses" true "Mispredicted branches in user mode";
    20 TASK_CLOCK: Perf "perf.task_clock" "s" true "Time on a core";
    21 PAGE_FAULTS: Perf "perf.page_faults" "faults" true "Page faults in user mode";
    32 MPI_CALLS: Mpi "mpi.calls" "calls" true "MPI calls";
    33 MPI_BYTES: Mpi "mpi.bytes" "bytes" true "Bytes sent and received through MPI";
}

/// What the kernel calls a counter of the `perf` backend.
pub struct PerfEvent {
    pub id: u32,
    /// Its `type`: 0 for the processor's events, and 1 for the kernel's own.
    pub kind: u32,
    pub config: u64,
}

pub const PERF_EVENTS: [PerfEvent; 6] = [
    PerfEvent { id: CYCLES, kind: 0, config: 0 },
    PerfEvent { id: INSTRUCTIONS, kind: 0, config: 1 },
    PerfEvent { id: CACHE_MISSES, kind: 0, config: 3 },
    PerfEvent { id: BRANCH_MISSES, kind: 0, config: 5 },
    PerfEvent { id: TASK_CLOCK, kind: 1, config: 1 },
    PerfEvent { id: PAGE_FAULTS, kind: 1, config: 2 },
];

/// Why a perf event did not open, from Linux's error number.
pub fn perf_refusal(errno: i32) -> &'static str {
    match errno {
        2 | 19 | 95 => "this processor, or this virtual machine, has no such counter",
        1 | 13 => "perf events are not permitted here; see `kymo doctor`",
        38 => "this kernel has no perf events",
        23 | 24 => "the program's threads need more descriptors than `ulimit -n` allows",
        11 => "threads were made faster than events could be opened; select it from the start",
        _ => "the kernel refused the perf event",
    }
}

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

/// A whole chunk that holds one capture, for a writer outside the process. Each chunk of a stream needs a `sequence`
/// of its own.
#[cfg(feature = "std")]
pub fn to_chunk(sequence: u32, tick: u64, values: &[(u32, Value)]) -> Vec<u8> {
    use crate::chunk::{Header, Kind};
    let mut records = vec![0; (values.len() + 1) * MAX_VALUE_BYTES];
    let mut writer = Writer::new(&mut records);
    write(&mut writer, 0, values);
    let length = writer.wanted();
    let header = Header::new(Kind::COUNTERS, 0, sequence, tick).sealed(&records[..length], tick);
    [zerocopy::IntoBytes::as_bytes(&header), &records[..length]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chunk::HEADER_BYTES;

    #[test]
    fn values_round_trip_and_a_cut_record_is_malformed() {
        let integers = [0, -1, i64::MIN, i64::MAX].map(Value::Integer);
        let values: Vec<_> = (1..).zip(integers.into_iter().chain([0.1, -2.5e300].map(Value::Real))).collect();
        let records = &to_chunk(0, 7, &values)[HEADER_BYTES..];
        let mut read = Vec::new();
        decode(7, records, |tick, id, value| read.push((tick, (id, value)))).unwrap();
        assert_eq!(read, values.iter().map(|&value| (7, value)).collect::<Vec<_>>());
        assert_eq!(decode(7, &records[..records.len() - 1], |_, _, _| ()), Err(Malformed));
    }
}
