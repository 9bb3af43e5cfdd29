//! The kinds of call, by what must be done around them.

use kymo_format::mpi::Pattern;

/// With a `Request` among its arguments, a function that could block is the nonblocking form.
#[derive(Clone, Copy)]
pub enum Action {
    /// The call is only timed.
    Time,
    /// The same, but a call that leaves its `Flag` clear is a failed poll.
    Poll,
    Init,
    Finalize,
    Control,
    /// Sends if it has a `Dest`, and receives if it has a `Source`.
    Exchange {
        is_synchronous: bool,
        start: Start,
    },
    Probe,
    ReceiveProbed,
    StartRequests,
    Complete(Completion),
    Cancel,
    FreeRequest,
    Collective(Shape, Start),
    /// Makes a communicator or window with its parent's members.
    Duplicate,
    /// Makes a communicator, in a call by all of its parent's members.
    Derive,
    /// Makes a communicator, in a call by its own members.
    Assemble,
    /// The same, with processes that the call starts.
    Spawn,
    Free,
    OpenFile,
    CloseFile,
    OneSided(Access),
    FileAccess(Access),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Now,
    /// At each `MPI_Start`.
    Later,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Completion {
    Wait,
    Test,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    Both,
}

/// How a collective's data moves.
#[derive(Clone, Copy)]
pub enum Shape {
    /// None moves, as in a barrier.
    Nothing(Pattern),
    /// Broadcast and scatter.
    FromRoot,
    /// Gather and reduce.
    ToRoot,
    /// Allgather and allreduce.
    SameToAll,
    /// Alltoall.
    OwnToEach,
    ReduceScatter,
    /// Scan and exscan.
    Prefix,
    Neighbours,
}
