//! What a thread is doing.

use kymo_format::openmp::Activity;
use zerocopy::FromZeros;

/// An activity, and the address of the code that it is at, or 0.
#[derive(Clone, Copy, Default, FromZeros)]
pub struct ThreadActivity {
    pub kind: Activity,
    pub address: u64,
}

impl ThreadActivity {
    pub const WORK: Self = Self::at(Activity::Work, 0);
    pub const FORK_OR_JOIN: Self = Self::at(Activity::ForkOrJoin, 0);

    pub const fn at(kind: Activity, address: u64) -> Self {
        Self { kind, address }
    }

    /// What to go back to after an interruption. A task that goes on is plain work, so that it is not counted twice.
    pub fn resumed(self) -> Self {
        if self.kind == Activity::Task { Self::at(Activity::Work, self.address) } else { self }
    }
}
