//! Numbers that readers must not mix up. Records hold them bare.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(out)
            }
        }

        impl From<$name> for u64 {
            fn from(id: $name) -> Self {
                id.0.into()
            }
        }
    };
}

id! {
    /// A rank of `MPI_COMM_WORLD`, or the one that a launcher gave.
    Rank
}

id! {
    /// Counts an image's threads from 0. It is not the kernel's id.
    ThreadNumber
}

impl ThreadNumber {
    pub const MAIN: Self = Self(0);
    /// For counts that belong to no one thread.
    pub const ANY: Self = Self(crate::counts::ANY_THREAD);
}
