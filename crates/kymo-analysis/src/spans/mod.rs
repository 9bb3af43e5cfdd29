//! What a source makes its part of a timeline from.

mod intervals;
mod labels;
mod nesting;
mod records;
mod span;

pub use intervals::{Interval, Intervals};
pub use kymo_job::Time;
pub use labels::{Label, Labels, SpanKind};
pub use nesting::{Beginning, Edges, Nest};
pub use records::Records;
pub use span::{Collective, Message, MpiOperation, Span, Visitor};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            #[inline(always)]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// An index into the trace's processes.
    ProcessId,
    /// An index into the trace's tracks.
    TrackId,
    /// An index into the trace's labels.
    LabelId,
    /// An index into the trace's stacks. A caller's id is less than its callee's.
    StackId
}
