//! I/O totals. They are counts of [`ANY_THREAD`](crate::counts::ANY_THREAD): a file's [`Name`](crate::fact::Name) owns
//! [`MEASURES`] ids, from its own id on. Each [`Op`] has three, and the last is [`INLINE_CALLS`].

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Read,
    Write,
    /// Its ticks include those of closing.
    Open,
    Sync,
}

#[derive(Clone, Copy)]
pub enum Measure {
    Calls,
    /// Signed, since `ungetc` takes one back.
    Bytes,
    Ticks,
}

/// How often `getc_unlocked` or `putc_unlocked`, compiled inline, asked for a new buffer. Their bytes go unseen.
pub const INLINE_CALLS: usize = Op::ALL.len() * 3;
pub const MEASURES: usize = INLINE_CALLS + 1;
/// Where the [`Measure::Calls`] of each [`Op`] is among a file's ids.
pub(super) const CALL_INDICES: [usize; Op::ALL.len()] = [0, 3, 6, 9];

impl Op {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Open, Self::Sync];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Open => "open",
            Self::Sync => "sync",
        }
    }

    /// Among a file's ids.
    pub fn index(self, measure: Measure) -> usize {
        self as usize * 3 + measure as usize
    }
}
