//! The constants and layouts of the two families of MPI libraries.

/// A communicator, request or the like: a pointer, or an `int` with its top half cleared.
pub type Handle = u64;

pub const ANY_TAG: i32 = -1;
pub const UNDEFINED: i32 = -32766;

pub struct Abi {
    pub handle_bytes: usize,
    pub any_source: i32,
    pub root: i32,
    pub in_place: usize,
    pub status_ignore: usize,
    pub cartesian: i32,
    pub graph: i32,
    /// Takes an error's class from its code.
    pub class_mask: i32,
    pub truncated: i32,
    pub in_status: i32,
    pub pending: i32,
    pub status_bytes: usize,
    /// `MPI_SOURCE` is followed by `MPI_TAG` and `MPI_ERROR`.
    pub source_offset: usize,
}

pub static OPEN_MPI: Abi = Abi {
    handle_bytes: 8,
    any_source: -1,
    root: -4,
    in_place: 1,
    status_ignore: 0,
    cartesian: 1,
    graph: 2,
    class_mask: -1,
    truncated: 15,
    in_status: 18,
    pending: 19,
    status_bytes: 24,
    source_offset: 0,
};

pub static MPICH: Abi = Abi {
    handle_bytes: 4,
    any_source: -2,
    root: -3,
    in_place: usize::MAX,
    status_ignore: 1,
    cartesian: 2,
    graph: 1,
    class_mask: 0x7f,
    truncated: 14,
    in_status: 17,
    pending: 18,
    status_bytes: 20,
    source_offset: 8,
};

/// Handles that a library defines.
#[derive(Clone, Copy)]
pub struct Predefined {
    pub world: Handle,
    pub alone: Handle,
    pub no_communicator: Handle,
    pub no_op: Handle,
}

pub const MPICH_PREDEFINED: Predefined =
    Predefined { world: 0x4400_0000, alone: 0x4400_0001, no_communicator: 0x0400_0000, no_op: 0x5800_000e };

/// Room for either family's `MPI_Status`.
pub type StatusBytes = [u64; 3];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    /// Set only by a call that returned `MPI_ERR_IN_STATUS`.
    pub error: i32,
    pub is_cancelled: bool,
    pub bytes: u64,
}

impl Abi {
    #[inline(always)]
    pub fn handle(&self, word: usize) -> Handle {
        if self.handle_bytes == 4 { (word as u32).into() } else { word as u64 }
    }

    /// `None` for a null array.
    ///
    /// # Safety
    /// `array` must otherwise hold more than `index` handles.
    #[inline(always)]
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Option<Handle> {
        // SAFETY: the caller's promise.
        (array != 0).then(|| unsafe {
            match self.handle_bytes {
                4 => (array as *const u32).add(index).read_unaligned().into(),
                _ => (array as *const u64).add(index).read_unaligned(),
            }
        })
    }

    /// `None` where there is no array.
    ///
    /// # Safety
    /// `array` must otherwise hold more than `index` statuses.
    #[inline(always)]
    pub unsafe fn status_at(&self, array: usize, index: usize) -> Option<Status> {
        (array != 0 && array != self.status_ignore).then_some(())?;
        // SAFETY: the caller's promise; each offset below is inside its family's status.
        let int = |offset| unsafe { ((array + index * self.status_bytes + offset) as *const i32).read_unaligned() };
        let joined = |low: i32, high: u32| u64::from(low as u32) | u64::from(high) << 32;
        let (is_cancelled, bytes) = match self.source_offset {
            0 => (int(12) != 0, joined(int(16), int(20) as u32)),
            _ => (int(4) & 1 != 0, joined(int(0), int(4) as u32 >> 1)),
        };
        let [source, tag, error] = [0, 4, 8].map(|offset| int(self.source_offset + offset));
        Some(Status { source, tag, error, is_cancelled, bytes })
    }

    #[inline(always)]
    pub fn class_of(&self, code: i32) -> i32 {
        code & self.class_mask
    }

    /// Whether a call did its work. A message that was too long is consumed all the same.
    #[inline(always)]
    pub fn took_place(&self, code: i32) -> bool {
        code == 0 || self.class_of(code) == self.truncated
    }
}
