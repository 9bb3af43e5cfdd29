//! The fields of the facts that several sources or readers share. The registry gives each its tag.

use crate::live::Losses;
use crate::stack::{Frame, Stack};

facts! {
    /// The first fact of a stream.
    Start<'a> {
        pid: u32,
        parent_pid: u32,
        /// The kernel's start time of the process, in its own units. It survives exec, and tells a reused pid apart.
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
        /// Version 1's guess at [`Cost::interruption_ns`]. Later versions write 0.
        interruption_ns: u64,
    }

    /// One moment on three clocks. Between two pairs, ticks convert linearly.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    ClockPair {
        tick: u64,
        monotonic_ns: u64,
        realtime_ns: u64,
    }

    /// The process's totals so far, which include its earlier images.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    Usage {
        tick: u64,
        user_ns: u64,
        system_ns: u64,
        max_rss_bytes: u64,
    }

    /// A thread's totals since `first_tick`. A later fact replaces an earlier one.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    ThreadUsage {
        thread: u32,
        first_tick: u64,
        last_tick: u64,
        cpu_ns: u64,
        /// Time spent ready to run with no core to run on.
        preempted_ns: u64,
    }

    /// Defines the id by which [`Frame`]s name a binary. An id is never reused, so a library that
    /// takes another's address keeps its own samples.
    Module<'a> {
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
    Exit {
        tick: u64,
        code: u32,
    }

    /// The image is about to exec or, with `failed`, goes on after all.
    Exec<'a> {
        tick: u64,
        failed: bool,
        path: &'a [u8],
    }

    /// How a child ended, as its parent saw it: a process cannot record its own death by a signal.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    ChildEnd {
        pid: u32,
        realtime_ns: u64,
        /// As `waitpid` gives it.
        wait_status: u32,
        /// The child's own times, or 0 where unknown.
        user_ns: u64,
        system_ns: u64,
    }

    /// A copy of the live file's counters. Of several such facts, readers take each counter's largest value.
    Lost {
        losses: Losses,
    }

    /// Something did not work as intended, with the system's error number or 0.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    Notice {
        kind: u32,
        errno: u32,
    }

    /// Defines an id that events and counts refer to, from 1. Several ids may have the same meaning.
    Name<'a> {
        id: u32,
        /// One of the constants of this type, which say what the other fields hold.
        kind: u32,
        frame: Frame,
        text: &'a [u8],
        file: &'a [u8],
        line: u32,
        /// Of an MPI site: the number of its [`crate::mpi::Class`].
        class: u32,
        /// The frames that lead to `frame`, for the kinds that say so.
        stack: Stack<'a>,
    }

    /// A labelled snapshot of the process's totals, which include its earlier images.
    Mark<'a> {
        tick: u64,
        kind: u32,
        cpu_ns: u64,
        max_rss_bytes: u64,
        label: &'a [u8],
    }

    /// Recording pauses or goes on. An image records until told otherwise. Time while paused belongs to nothing.
    Pause {
        tick: u64,
        is_paused: bool,
        /// Nothing is recorded ever after, but the image's totals and its end.
        is_final: bool,
    }

    /// From `tick` on, `bytes` from `start` are a function that the program generated. With no `bytes`, the function
    /// at `start` is gone.
    GeneratedCode<'a> {
        tick: u64,
        start: Frame,
        bytes: u64,
        name: &'a [u8],
        file: &'a [u8],
    }

    /// Part of the line table of the last [`GeneratedCode`] at `start`: pairs of 32-bit words, an offset and the
    /// line that begins there.
    GeneratedLines<'a> {
        start: Frame,
        table: &'a [u8],
    }

    /// In a launch's `end`: how many images it had recorded by then, so that a lost stream is noticed.
    Inventory {
        images: u64,
    }

    /// In a launch's `end`: the widest vectors that its host computes with. For SVE, their length.
    VectorUnit {
        bits: u32,
    }

    /// Declares what the samples of the chunks with this [`crate::chunk::MetricId`] measure. CPU and blocked time, in
    /// nanoseconds, need none.
    Metric<'a> {
        id: u32,
        /// The same in every image that measures the same thing.
        name: &'a [u8],
        unit: &'a [u8],
    }

    /// `MPI_Init` returned. The rank and size are MPI's own, and are absent where its ABI is unknown. Each thread's
    /// [`ThreadUsage`] comes just before this, and before [`MpiFinalize`].
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    MpiStart {
        tick: u64,
        rank: Option<u32>,
        ranks: Option<u32>,
        /// Whether `MPI_Comm_spawn` made the process, so that its world is not the job's.
        is_spawned: bool,
    }

    /// `MPI_Finalize` was entered.
    MpiFinalize {
        tick: u64,
    }

    /// A group's members from index `first` on, as [`crate::mpi::members`] has them.
    MpiGroup<'a> {
        number: u32,
        first: u32,
        runs: &'a [u8],
    }

    /// Defines the number by which [`crate::mpi`] events name a communicator, or the ranks that share a window or
    /// file. Numbers start at 1 and are never reused.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    MpiCommunicator {
        number: u32,
        /// The same in every member: a hash of the parent's id, the creation's ordinal there, and the members.
        id: u64,
        group: u32,
        /// The other side of an intercommunicator.
        remote_group: Option<u32>,
    }

    /// Defines the id of a counter; see [`crate::counters`]. A later fact replaces an earlier one.
    Counter<'a> {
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
    Acknowledgement<'a> {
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
    CaptureRefused<'a> {
        /// One of the constants of this type.
        cause: u32,
        name: &'a [u8],
    }

    /// The cores that a thread may run on: bit N of the bytes for core N. A later fact replaces an earlier one.
    Affinity<'a> {
        thread: u32,
        cores: &'a [u8],
    }

    /// Where a thread sleeps in the kernel. It holds until a [`ThreadUsage`] has more CPU time, or a sample is later.
    Asleep<'a> {
        tick: u64,
        thread: u32,
        /// As in [`ThreadUsage`].
        cpu_ns: u64,
        reached_root: bool,
        /// Empty if it is that of the thread's previous fact.
        stack: Stack<'a>,
    }

    /// The time that kymo has taken in an image so far, by its own measurements. A later fact replaces an earlier one.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    Cost {
        /// In the starts and ends of the image and its threads.
        starts_ns: u64,
        /// What the loader takes to load kymo's library into a program. Only images that live on measure it, and the
        /// rest have 0. It is not part of `starts_ns`.
        load_ns: u64,
        /// The CPU time of kymo's own two threads.
        own_threads_ns: u64,
        /// What one sample's interruption takes, beside the handler's own time. 0 until it has been measured.
        interruption_ns: u64,
    }

    /// The time that one thread has spent on its events so far. A later fact replaces an earlier one.
    #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
    ThreadCost {
        thread: u32,
        /// In the hooks and wrappers of the events that read the clock, scaled from those that timed themselves.
        hook_ticks: u64,
        /// In appending their chunks, which is mostly the kernel's work.
        storing_ticks: u64,
    }

    /// What `omp_get_thread_num` gave a thread in its first team.
    OpenMpThread {
        thread: u32,
        number: u32,
    }

    /// A thread has ended before its image.
    ThreadEnd {
        thread: u32,
        tick: u64,
    }
}

impl Name<'_> {
    /// Longer texts are cut.
    pub const MAX_TEXT_BYTES: usize = 2048;
}
