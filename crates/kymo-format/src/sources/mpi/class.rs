//! What kind of call a site makes. Readers go by this, and use the call's name only to show it.

/// A large-count call has the class of its plain form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct Class {
    pub form: Form,
    pub operation: Operation,
}

/// Defines an enum whose numbers are stored. A number that a later kymo adds reads as the first variant.
macro_rules! stored {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $number:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
        pub enum $name { #[default] $($(#[$variant_doc])* $variant = $number,)* }

        impl $name {
            fn from_number(number: u32) -> Self {
                match number { $($number => Self::$variant,)* _ => Self::default() }
            }
        }
    };
}

stored! {
    /// When a call returns.
    Form {
        /// Once its part in the operation is over.
        Blocking = 0,
        /// At once, with a request for the operation.
        Nonblocking = 1,
        /// At once, with a request that each `MPI_Start` begins anew.
        Persistent = 2,
        /// At once, saying whether the blocking form would have: `MPI_Test`, `MPI_Iprobe` and their kin.
        Poll = 3,
    }
}

stored! {
    /// What a call does, in any of its forms.
    Operation {
        Other = 1,
        Init = 2,
        Finalize = 3,
        /// Needs no other rank: starting, cancelling or freeing a request, marking a partition, `MPI_Pcontrol`.
        Local = 4,
        /// Of one request, or of all that it is given.
        Complete = 5,
        /// Of whichever requests are over first.
        CompleteAny = 6,

        /// In standard, synchronous or ready mode.
        Send = 10,
        BufferedSend = 11,
        Receive = 12,
        SendReceive = 13,
        Probe = 14,
        /// Of the message that a matched probe took.
        ReceiveProbed = 15,

        Barrier = 20,
        Bcast = 21,
        Gather = 22,
        Gatherv = 23,
        Scatter = 24,
        Scatterv = 25,
        Allgather = 26,
        Allgatherv = 27,
        Alltoall = 28,
        Alltoallv = 29,
        Alltoallw = 30,
        Allreduce = 31,
        Reduce = 32,
        ReduceScatter = 33,
        ReduceScatterBlock = 34,
        Scan = 35,
        Exscan = 36,
        /// Any neighbourhood collective.
        Neighbours = 37,

        /// Makes or frees one.
        Communicator = 40,
        /// Any call on a window.
        OneSided = 41,
        /// Any call of MPI-IO.
        File = 42,
    }
}

const FORM_BITS: u32 = 4;

impl Class {
    /// As [`Name::class`](crate::fact::Name::class) holds it.
    pub const fn number(self) -> u32 {
        (self.operation as u32) << FORM_BITS | self.form as u32
    }

    pub fn from_number(number: u32) -> Self {
        Self {
            form: Form::from_number(number % (1 << FORM_BITS)),
            operation: Operation::from_number(number >> FORM_BITS),
        }
    }

    /// Whether it returns a request, and leaves any waiting to the call that completes that.
    pub fn makes_request(self) -> bool {
        matches!(self.form, Form::Nonblocking | Form::Persistent)
    }

    /// Whether it is `MPI_Wait` or one of its forms.
    pub fn is_wait(self) -> bool {
        self.form == Form::Blocking && matches!(self.operation, Operation::Complete | Operation::CompleteAny)
    }

    pub fn is_collective(self) -> bool {
        (Operation::Barrier as u32..=Operation::Communicator as u32).contains(&(self.operation as u32))
            || self.operation == Operation::Finalize
    }

    /// Whether it is a blocking collective in which every member needs every other. A member of the `v` and `w` forms
    /// may exchange nothing with some.
    pub fn needs_all_members(self) -> bool {
        use Operation::{Allgather, Allreduce, Alltoall, Barrier, Finalize};
        self.form == Form::Blocking && matches!(self.operation, Barrier | Allreduce | Allgather | Alltoall | Finalize)
    }
}
