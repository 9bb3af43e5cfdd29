//! Facts: what is true of a whole image, and too rare to be worth packing. Safe in a signal handler.
//!
//! A fact is a tag byte, the length of its body, and the body: its fields in the order declared here. A reader skips
//! unknown tags and extra fields, and takes missing fields as 0 or empty.

#[macro_use]
mod fields;

use crate::limits::{self, Limit, Refusal};
use crate::live::Losses;
use crate::sample::Frame;
use crate::wire::{Malformed, Reader, Writer};
use fields::Field;

facts! {
    /// The first fact of a stream.
    1 => Start<'a> {
        pid: u32,
        parent_pid: u32,
        /// When the kernel made the process, in its own units: with the pid, this survives exec and is never reused.
        birth: u64,
        /// Whether the image began by fork, and not by exec.
        forked: bool,
        rank: Option<u32>,
        ranks: Option<u32>,
        host: &'a [u8],
        /// The arguments, each ended by a NUL.
        command: &'a [u8],
        /// The timer component's name.
        clock: &'a [u8],
        /// What one sampling interruption is taken to cost on this machine, beside the handler's measured time.
        interruption_ns: u64,
    }

    /// One moment on three clocks. Between two pairs, ticks convert linearly.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    2 => ClockPair {
        tick: u64,
        monotonic_ns: u64,
        realtime_ns: u64,
    }

    /// The process's totals so far, which include its earlier images.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    3 => Usage {
        tick: u64,
        user_ns: u64,
        system_ns: u64,
        max_rss_bytes: u64,
    }

    /// A thread's totals since `first_tick`. The last one stands.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    4 => ThreadUsage {
        thread: u32,
        first_tick: u64,
        last_tick: u64,
        cpu_ns: u64,
        /// Time spent ready to run with no core to run on.
        preempted_ns: u64,
    }

    /// Defines the id by which [`crate::sample::Frame`]s name a binary. An id is never reused, so a library that
    /// takes another's address keeps its own samples.
    5 => Module<'a> {
        id: u32,
        /// Whether this is kymo's preloaded library.
        is_runtime: bool,
        size: u64,
        modified_ns: u64,
        build_id: &'a [u8],
        path: &'a [u8],
    }

    /// The image called `exit` or `_exit`.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    6 => Exit {
        tick: u64,
        code: u32,
    }

    /// The image is about to exec or, with `failed`, goes on after all.
    7 => Exec<'a> {
        tick: u64,
        failed: bool,
        path: &'a [u8],
    }

    /// How a child ended, as its parent saw it: a process cannot record its own death by a signal.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    8 => ChildEnd {
        pid: u32,
        realtime_ns: u64,
        /// As `waitpid` gives it.
        wait_status: u32,
        /// The child's own times, or 0 where unknown.
        user_ns: u64,
        system_ns: u64,
    }

    /// A copy of the live file's counters. The largest values stand.
    9 => Lost {
        losses: Losses,
    }

    /// Something did not work as intended, with the system's error number or 0.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    10 => Notice {
        kind: u32,
        errno: u32,
    }

    /// Defines an id that events and counts refer to, from 1. Several ids may have the same meaning.
    11 => Name<'a> {
        id: u32,
        /// One of the constants of this type, which say what the other fields hold.
        kind: u32,
        frame: Frame,
        text: &'a [u8],
        file: &'a [u8],
        line: u32,
        /// Of an MPI site: the number of its [`crate::mpi::Class`], which is read with `Class::of_site`.
        class: u32,
    }

    /// A labelled snapshot of the process's totals, which include its earlier images.
    12 => Mark<'a> {
        tick: u64,
        kind: u32,
        cpu_ns: u64,
        max_rss_bytes: u64,
        label: &'a [u8],
    }

    /// Recording pauses or goes on. An image records until told otherwise. Time while paused belongs to nothing.
    13 => Pause {
        tick: u64,
        is_paused: bool,
        /// Nothing is recorded ever after, but the image's totals and its end.
        is_final: bool,
    }

    /// From `tick` on, `bytes` from `start` are a function that the program generated. With no `bytes`, the function
    /// at `start` is gone.
    14 => GeneratedCode<'a> {
        tick: u64,
        start: Frame,
        bytes: u64,
        name: &'a [u8],
        file: &'a [u8],
    }

    /// Part of the line table of the last [`GeneratedCode`] at `start`: pairs of 32-bit words, an offset and the
    /// line that begins there.
    15 => GeneratedLines<'a> {
        start: Frame,
        table: &'a [u8],
    }

    /// In a launch's `end`: how many images it had recorded by then, so that a lost stream is noticed.
    16 => Inventory {
        images: u64,
    }

    /// `MPI_Init` returned. The rank and size are MPI's own, and are absent where its ABI is unknown. Each thread's
    /// [`ThreadUsage`] comes just before this, and before [`MpiFinalize`].
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    20 => MpiStart {
        tick: u64,
        rank: Option<u32>,
        ranks: Option<u32>,
        /// Whether `MPI_Comm_spawn` made the process, so that its world is not the job's.
        is_spawned: bool,
    }

    /// `MPI_Finalize` was entered.
    21 => MpiFinalize {
        tick: u64,
    }

    /// A group's members from index `first` on, as [`crate::members`] has them.
    22 => MpiGroup<'a> {
        number: u32,
        first: u32,
        runs: &'a [u8],
    }

    /// Defines the number by which [`crate::mpi`] events name a communicator, or the ranks that share a window or
    /// file. Numbers start at 1 and are never reused.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    23 => MpiCommunicator {
        number: u32,
        /// The same in every member: a hash of the parent's id, the creation's ordinal there, and the members.
        id: u64,
        group: u32,
        /// The other side of an intercommunicator.
        remote_group: Option<u32>,
    }

    /// Defines the id of a counter; see [`crate::counters`]. The last one for an id stands.
    40 => Counter<'a> {
        id: u32,
        /// A [`crate::counters::Backend`]'s number.
        backend: u32,
        /// Whether its values are running totals.
        accumulates: bool,
        name: &'a [u8],
        unit: &'a [u8],
        description: &'a [u8],
        /// Why it has no values. Empty if it can be read.
        unavailable: &'a [u8],
    }

    /// The image has done all that the control file asked for up to `sequence`, and has these settings now.
    41 => Acknowledgement<'a> {
        tick: u64,
        sequence: u64,
        is_paused: bool,
        is_stopped: bool,
        rate_hz: u32,
        period_us: u32,
        /// [`crate::counters::Backend`] numbers.
        backends: &'a [u8],
        counters: &'a [u8],
    }

    /// The program called `kymo_capture_set` in vain.
    42 => CaptureRefused<'a> {
        /// One of the constants of this type.
        cause: u32,
        name: &'a [u8],
    }

    /// The cores that a thread may run on: bit N of the bytes for core N. The last one stands.
    30 => Affinity<'a> {
        thread: u32,
        cores: &'a [u8],
    }

    /// Where a thread sleeps in the kernel. It holds until a [`ThreadUsage`] has more CPU time, or a sample is later.
    70 => Asleep<'a> {
        tick: u64,
        thread: u32,
        /// As in [`ThreadUsage`].
        cpu_ns: u64,
        reached_root: bool,
        /// The bytes of [`Frame`]s, root first. Empty if they are those of the thread's previous fact.
        frames: &'a [u8],
    }

    /// A thread has ended before its image.
    71 => ThreadEnd {
        thread: u32,
        tick: u64,
    }
}

impl Name<'_> {
    /// Longer texts are cut.
    pub const MAX_TEXT_BYTES: usize = 2048;

    /// An instrumented function, which starts at `frame`.
    pub const FUNCTION: u32 = 1;
    /// A region of the program's own, called `text`.
    pub const REGION: u32 = 2;
    /// A Flang function called `text`, which starts at `line` of `file`.
    pub const FORT_FUNCTION: u32 = 3;
    /// `line` of `file`, in the Flang function called `text`.
    pub const FORT_LINE: u32 = 4;
    /// A basic block: `frame` is the last byte of its call to the coverage hook. Only counted.
    pub const BLOCK: u32 = 5;

    // What was repaired. These are only counted, and `text` is a region's name where there is one.

    /// An end or exit that matched nothing open, and was ignored.
    pub const UNMATCHED_END: u32 = 16;
    /// A region that ended while a newer one was open. Both keep their own times.
    pub const OVERLAP: u32 = 17;
    /// A function that `longjmp` or an exception left without its exit hook, and that was closed when this was seen.
    pub const MISSED_EXIT: u32 = 18;
    /// A null or empty name, or a negative length, which was replaced.
    pub const BAD_NAME: u32 = 19;
    /// A name that was cut to [`Self::MAX_TEXT_BYTES`].
    pub const LONG_NAME: u32 = 20;
    /// A negative size, which counts as 0.
    pub const BAD_SIZE: u32 = 21;
    /// A Flang line entry outside any Flang function, which was ignored.
    pub const LINE_OUTSIDE_FUNCTION: u32 = 22;

    /// The MPI function whose C name is `text`, called at `frame`, which is all zeros where the caller is unknown.
    pub const MPI_SITE: u32 = 32;

    // These are only counted; see `mpi::Counter`.
    pub const MPI_TICKS: u32 = 33;
    pub const MPI_BYTES: u32 = 34;
    pub const MPI_FAILED_POLLS: u32 = 35;
    pub const MPI_FAILED_POLL_TICKS: u32 = 36;
    pub const MPI_MESSAGES: u32 = 37;
    pub const MPI_MESSAGE_BYTES: u32 = 38;

    /// Where blocks were allocated; see [`crate::heap`]. `frame` is all zeros where that is unknown.
    pub const HEAP_SITE: u32 = 72;
    /// The live and peak bytes of all sites together.
    pub const HEAP_PROCESS: u32 = 73;
    /// The file whose path is `text`; see [`crate::io`].
    pub const IO_FILE: u32 = 74;

    /// One run of a whole Arm NN network; see `armnn`.
    pub const ARMNN_INFERENCE: u32 = 88;
    /// The Arm NN layer called `text`.
    pub const ARMNN_LAYER: u32 = 89;

    /// How many ids it owns, from its own on. The further ones are only counted.
    pub fn ids(&self) -> u32 {
        match self.kind {
            Self::HEAP_SITE | Self::HEAP_PROCESS => crate::heap::MEASURES as u32,
            Self::IO_FILE => crate::io::MEASURES as u32,
            crate::device::name::OPERATION => crate::device::MEASURES as u32,
            _ => 1,
        }
    }
}

impl Asleep<'_> {
    pub fn stack(&self) -> impl Iterator<Item = Frame> {
        self.frames.as_chunks::<8>().0.iter().map(|&bytes| zerocopy::transmute!(bytes))
    }
}

impl CaptureRefused<'_> {
    pub const UNKNOWN_COUNTER: u32 = 1;
    pub const UNKNOWN_BACKEND: u32 = 2;
    pub const TOO_MANY_NAMES: u32 = 3;
    pub const SHORT_PERIOD: u32 = 4;
}

impl Mark<'_> {
    /// The program asked for it, or a signal that the user named.
    pub const USER: u32 = 0;
    /// Recording was paused, resumed or stopped.
    pub const CONTROL: u32 = 1;
    /// Taken on a timer.
    pub const PERIODIC: u32 = 2;
}

impl Notice {
    /// Slots are in private memory and copied to the stream each second.
    pub const MAPPING_REFUSED: u32 = 1;
    /// The same, because reserving a slot took too long.
    pub const MAPPING_SLOW: u32 = 2;
    /// Sampling stays on the CPU-time timer.
    pub const PERF_REFUSED: u32 = 3;
    /// A thread has no sampling signal at all.
    pub const TIMER_REFUSED: u32 = 4;
    /// A thread's sampling stopped while it held one of the program's own signals of the same number blocked.
    pub const SIGNAL_HELD: u32 = 5;
    /// The live file was cut, overwritten or lost while it was mapped, and the slots went to private memory.
    pub const MAPPING_LOST: u32 = 6;
    /// There was no helper thread.
    pub const HELPER_REFUSED: u32 = 7;

    /// The MPI library is of no known family, so its calls are only timed.
    pub const MPI_UNKNOWN_ABI: u32 = 8;
    /// A communicator was made in a way that kymo does not follow, so calls on it are only timed.
    pub const MPI_UNKNOWN_COMMUNICATOR: u32 = 9;
    /// Some messages have no ordinal: there were too many channels, or a wildcard receive was never completed.
    pub const MPI_UNORDERED: u32 = 10;
    /// A callback communicated from within another MPI call. Its messages took their ordinals, and are not recorded.
    pub const MPI_IN_CALLBACK: u32 = 11;

    /// Marks had left the control file before the image read it.
    pub const MARKS_MISSED: u32 = 24;
    /// The image could not share the control file with its host, and opened it by itself.
    pub const RELAY_REFUSED: u32 = 25;
    /// The program made more counters than there is room for, and the later ones count nothing.
    pub const TOO_MANY_COUNTERS: u32 = 26;

    /// The heap is not recorded: the program's `malloc` comes before kymo's.
    pub const HEAP_OWN_MALLOC: u32 = 28;
    /// The heap is not recorded: a sanitizer keeps it.
    pub const HEAP_SANITIZER: u32 = 29;
    /// The allocator has an `operator new` of its own, which is not seen.
    pub const HEAP_OWN_NEW: u32 = 30;
    /// Some blocks could not be remembered, so they are in no peak or leak.
    pub const HEAP_NO_MEMORY: u32 = 31;

    // From 32 on, notices are written outside the runtime.

    /// There was no Arm NN server for the launch.
    pub const ARMNN_NO_SERVER: u32 = 32;
    /// None of the launch's processes connected to it.
    pub const ARMNN_NO_PEER: u32 = 33;
    /// It died, or could not write.
    pub const ARMNN_INCOMPLETE: u32 = 34;
    pub const ARMNN_MALFORMED: u32 = 35;
    /// Part of the timeline never arrived.
    pub const ARMNN_GAP: u32 = 36;
    /// The timeline had more labels or live entities than the server keeps.
    pub const ARMNN_OVERFLOW: u32 = 37;
    /// A time lay outside its connection's life.
    pub const ARMNN_OTHER_CLOCK: u32 = 38;
    /// The process was still connected after its launch had ended.
    pub const ARMNN_OUTLIVED: u32 = 39;
}

impl Fact<'_> {
    pub fn write(&self, writer: &mut Writer) {
        let mut measure = Writer::new(&mut []);
        self.write_body(&mut measure);
        writer.byte(self.tag());
        writer.number(measure.wanted() as u64);
        self.write_body(writer);
    }

    /// The limit that one of its fields is past, if any. Such a fact is neither written nor read.
    pub fn check(&self) -> Result<(), &'static Limit> {
        match *self {
            Self::Start(Start { rank, ranks, .. }) | Self::MpiStart(MpiStart { rank, ranks, .. }) => {
                limits::RANKS.check(rank.map_or(0, |rank| u64::from(rank) + 1).max(ranks.unwrap_or(0).into()))
            }
            Self::MpiGroup(part) => {
                limits::RANKS.check(u64::from(part.first) + crate::members::count(part.runs) as u64)
            }
            Self::Asleep(asleep) => limits::STACK_FRAMES.check((asleep.frames.len() / size_of::<Frame>()) as u64),
            _ => Ok(0),
        }
        .map(drop)
    }
}

/// Calls `visit` with each fact of a chunk that is within the limits, up to the first malformed one.
pub fn decode<'a>(records: &'a [u8], mut visit: impl FnMut(Fact<'a>)) -> Result<(), Refusal> {
    let (mut reader, mut within_limits) = (Reader::new(records), Ok(()));
    while !reader.is_empty() {
        let (tag, body) = (reader.byte()?, reader.bytes()?);
        if let Some(fact) = Fact::read_body(tag, Reader::new(body))? {
            let checked = limits::FACT_BYTES.check(body.len() as u64).and_then(|_| fact.check());
            within_limits = within_limits.and(checked.map(|()| visit(fact)));
        }
    }
    Ok(within_limits?)
}

/// A whole chunk that holds `facts`.
#[cfg(feature = "std")]
pub fn to_chunk(facts: &[Fact]) -> Vec<u8> {
    use crate::chunk::{Header, Kind};
    let write_all = |buffer: &mut [u8]| {
        let mut writer = Writer::new(buffer);
        facts.iter().for_each(|fact| fact.write(&mut writer));
        writer.wanted()
    };
    let mut records = vec![0; write_all(&mut [])];
    write_all(&mut records);
    [zerocopy::IntoBytes::as_bytes(&Header::new(Kind::FACTS, 0, 0, 0).sealed(&records, 0)), &records].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(records: &[u8]) -> Result<Vec<Fact<'_>>, Refusal> {
        let mut facts = Vec::new();
        decode(records, |fact| facts.push(fact)).map(|()| facts)
    }

    #[test]
    fn unknown_tags_and_extra_fields_are_skipped_and_missing_fields_are_zero() {
        let records = [200, 2, 1, 1, 6, 3, 5, 9, 77, 6, 1, 4];
        assert_eq!(decoded(&records).unwrap(), [Exit { tick: 5, code: 9 }.into(), Exit { tick: 4, code: 0 }.into()]);
    }

    #[test]
    fn a_cut_fact_is_malformed() {
        assert_eq!(decoded(&[6, 3, 5]), Err(Refusal::Malformed));
    }
}
