//! What a sample tells of its thread beside the stack: where it ran, and what it held or waited for.

/// How many 32-bit words store it.
pub const WORDS: usize = 7;

const IS_IN_KERNEL: u32 = 1;
const MAY_NOT_HOLD: u32 = 2;
const ONE_SLEEP_KIND: u32 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, zerocopy::FromZeros)]
pub struct Situation {
    /// The OpenMP region that the thread had last joined as a worker, or 0. Version 1 has it only in OpenMP's records.
    pub region: u32,
    /// In CPU time: the thread was in a system call or a page fault, and the stack is the one that it returned to.
    pub is_in_kernel: bool,
    /// In blocked time: the thread that slept.
    pub thread: u32,
    pub sleep_kind: SleepKind,
    /// In blocked time, at a lock: how often the thread has gone to sleep since its previous sample.
    pub sleeps: u32,
    pub awaited_lock: LockId,
    pub held_lock: LockId,
    /// `held_lock` had readers, which it does not list. The thread may be one of them or not.
    pub may_not_hold: bool,
    /// The number, plus one, of the thread whose end it waits for. Else 0.
    pub awaited_thread: u32,
}

impl Situation {
    pub(crate) fn to_words(self) -> [u32; WORDS] {
        let flags = u32::from(self.is_in_kernel) * IS_IN_KERNEL
            + u32::from(self.may_not_hold) * MAY_NOT_HOLD
            + self.sleep_kind as u32 * ONE_SLEEP_KIND;
        [self.region, flags, self.thread, self.sleeps, self.awaited_lock.0, self.held_lock.0, self.awaited_thread]
    }

    #[inline]
    pub(crate) fn from_words(words: [u32; WORDS]) -> Self {
        let [region, flags, thread, sleeps, awaited_lock, held_lock, awaited_thread] = words;
        Self {
            region,
            is_in_kernel: flags & IS_IN_KERNEL != 0,
            thread,
            sleep_kind: SleepKind::from_number(flags / ONE_SLEEP_KIND),
            sleeps,
            awaited_lock: LockId(awaited_lock),
            held_lock: LockId(held_lock),
            may_not_hold: flags & MAY_NOT_HOLD != 0,
            awaited_thread,
        }
    }
}

/// What would end a sleep, going by its system call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, zerocopy::FromZeros)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
#[repr(u8)]
pub enum SleepKind {
    /// Time passing, a device, a pipe or a page. Also in a sample of no sleep.
    #[default]
    Other,
    /// A futex with no time limit: a lock, a condition, a barrier or a join.
    Thread,
    ThreadOrTime,
    /// Any of several descriptors, a connection or a signal.
    Event,
    Child,
}

impl SleepKind {
    fn from_number(number: u32) -> Self {
        use SleepKind::*;
        [Other, Thread, ThreadOrTime, Event, Child].get(number as usize).copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// Seen as a wait in the kernel. The waiter's stack tells which kind of lock it is, if any.
    Futex,
    OpenMpLock,
    OpenMpCritical,
    /// The runtime's lock for atomic updates that the processor cannot do.
    OpenMpAtomic,
}

/// One lock of one image: a hash of its address, and its kind in the lowest two bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, zerocopy::FromZeros)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub struct LockId(pub u32);

impl LockId {
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub const fn new(kind: LockKind, address: u64) -> Self {
        // Four bytes when stored, and never 0.
        Self((1 << 27) | ((crate::scatter(address) >> 39) as u32 * 4) | kind as u32)
    }

    pub fn kind(self) -> Option<LockKind> {
        use LockKind::*;
        [Futex, OpenMpLock, OpenMpCritical, OpenMpAtomic].get(self.0 as usize % 4).copied().filter(|_| self.is_some())
    }

    #[inline]
    pub fn is_some(self) -> bool {
        self != Self::NONE
    }
}
