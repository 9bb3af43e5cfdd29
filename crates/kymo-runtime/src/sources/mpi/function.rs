//! A wrapped function, and one call's arguments by what they mean.

use core::ffi::CStr;

use kymo_format::mpi::{Class, Form};

use super::kinds::Action;
use crate::arch::CallFrame;
use crate::os::resolve::RealFunction;

/// `MPI_Rget_accumulate` has this many.
const MAX_ARGUMENTS: usize = 13;
const ABSENT: u8 = u8::MAX;
/// Room for `PMPI_Intercomm_create_from_groups` and a NUL.
const NAME_BYTES: usize = 40;

/// What an argument means. `table` lists each function's roles in the order of its parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Comm,
    Win,
    File,
    /// Where a communicator, window or file is returned or freed.
    Object,
    Dest,
    Source,
    Root,
    Tag,
    RecvTag,
    SendBuf,
    /// Of what is sent, or of both directions where the function has one count and type.
    Count,
    Counts,
    Type,
    Types,
    RecvCount,
    RecvCounts,
    RecvType,
    RecvTypes,
    Op,
    /// One request or, in a function that has a `Length`, an array.
    Request,
    Length,
    Message,
    /// One status, or an array.
    Status,
    Flag,
    Index,
    /// How many `Indices` were filled in.
    Outcount,
    Indices,
    Level,
    /// This and the next two belong to a spawn: one each or, with a `Length`, arrays.
    Command,
    Argv,
    Info,
    /// A spawn's communicator. It is not a `Comm`, since kymo does not match the call as a collective.
    SpawnComm,
    /// An argument that kymo does not read.
    X,
}

/// It holds no pointer, and nor does a [`Wrapper`]. The loader would write each one in every process that starts.
pub struct MpiFunction {
    /// With the `P` of the profiling interface, and then NULs.
    profiling_name: [u8; NAME_BYTES],
    pub name_hash: u64,
    pub class: Class,
    pub action: Action,
    pub arity: usize,
    /// Whether counts are `MPI_Count`s.
    pub is_large: bool,
    positions: [u8; Role::X as usize + 1],
}

impl MpiFunction {
    #[allow(clippy::indexing_slicing, reason = "evaluated when compiling")]
    pub const fn new(name: &'static str, class: Class, action: Action, roles: &[Role], is_large: bool) -> Self {
        assert!(roles.len() <= MAX_ARGUMENTS);
        let (mut positions, mut index) = ([ABSENT; _], 0);
        while index < roles.len() {
            positions[roles[index] as usize] = index as u8;
            index += 1;
        }
        let mut profiling_name = [0; NAME_BYTES];
        profiling_name.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        let (mut name_hash, mut index) = (0, 0);
        while index < name.len() {
            name_hash = (name_hash ^ name.as_bytes()[index] as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
            index += 1;
        }
        Self { profiling_name, name_hash, class, action, arity: roles.len(), is_large, positions }
    }

    pub fn symbol(&self, is_profiling: bool) -> &CStr {
        let name = self.profiling_name.get(usize::from(!is_profiling)..);
        name.and_then(|name| CStr::from_bytes_until_nul(name).ok()).unwrap_or_default()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.profiling_name == other.profiling_name
    }

    #[inline(always)]
    pub fn is_poll(&self) -> bool {
        self.class.form == Form::Poll
    }

    /// Out of range where there is no such argument.
    #[inline(always)]
    pub fn position(&self, role: Role) -> usize {
        self.positions.get(role as usize).map_or(ABSENT, |&position| position).into()
    }
}

/// One of a function's two exported names, `MPI_X` or `PMPI_X`.
pub struct Wrapper {
    pub function: MpiFunction,
    pub is_profiling: bool,
    pub real: RealFunction,
}

/// One call's arguments, where they lie. Every argument of MPI's is an integer or a pointer, so each is a word.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub function: &'static MpiFunction,
    frame: *const CallFrame,
    real: usize,
}

impl Arguments {
    /// # Safety
    /// `frame` must be that of a live call of `function`, and `real` the address of a function like it.
    #[inline(always)]
    pub unsafe fn new(function: &'static MpiFunction, frame: *const CallFrame, real: usize) -> Self {
        Self { function, frame, real }
    }

    /// 0 past the last.
    #[inline(always)]
    fn at(&self, index: usize) -> usize {
        // SAFETY: the promise to `new`. The read is volatile so that it is not merged with its neighbours': a load of two
        // words that were just stored one by one stalls.
        if index < self.function.arity { unsafe { CallFrame::argument(self.frame, index).read_volatile() } } else { 0 }
    }

    #[inline(always)]
    pub fn call_real(&self) -> i32 {
        type W = usize;
        type Three = unsafe extern "C" fn(W, W, W) -> i32;
        type Six = unsafe extern "C" fn(W, W, W, W, W, W) -> i32;
        type Seven = unsafe extern "C" fn(W, W, W, W, W, W, W) -> i32;
        type Long = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> i32;
        macro_rules! call {
            ($signature:ty: $($index:literal)*) => { core::mem::transmute::<W, $signature>(self.real)($(self.at($index)),*) };
        }
        // SAFETY: the promise to `new`. The caller removes stack arguments, so spare ones do no harm.
        unsafe {
            match self.function.arity {
                ..=3 => call!(Three: 0 1 2),
                4..=6 => call!(Six: 0 1 2 3 4 5),
                7 => call!(Seven: 0 1 2 3 4 5 6),
                _ => call!(Long: 0 1 2 3 4 5 6 7 8 9 10 11 12),
            }
        }
    }

    #[inline(always)]
    pub fn has(&self, role: Role) -> bool {
        self.function.position(role) < self.function.arity
    }

    #[inline(always)]
    pub fn word(&self, role: Role) -> Option<usize> {
        self.has(role).then(|| self.at(self.function.position(role)))
    }

    #[inline(always)]
    pub fn int(&self, role: Role) -> Option<i32> {
        self.word(role).map(|word| word as i32)
    }

    /// # Safety
    /// `word` must be valid for that argument, until the call has returned and its results have been read.
    #[inline(always)]
    pub unsafe fn replace(&mut self, role: Role, word: usize) {
        if self.has(role) {
            // SAFETY: a function may change its arguments, on the stack too.
            unsafe { CallFrame::argument(self.frame, self.function.position(role)).write(word) };
        }
    }

    /// A negative count is 0.
    #[inline(always)]
    pub fn count(&self, role: Role) -> Option<u64> {
        self.word(role)
            .map(|word| if self.function.is_large { word as i64 } else { (word as i32).into() }.max(0) as u64)
    }

    /// Element `index` of an array argument; `None` for a null pointer, which it is for MPI to reject.
    ///
    /// # Safety
    /// MPI must define the argument as an array of `T` that is long enough, in this call.
    #[inline(always)]
    pub unsafe fn element<T>(&self, role: Role, index: usize) -> Option<T> {
        // SAFETY: the caller's promise.
        self.word(role)
            .filter(|&array| array != 0)
            .map(|array| unsafe { (array as *const T).add(index).read_unaligned() })
    }

    /// Whether a poll that has returned `code` has failed.
    #[inline(always)]
    pub fn found_nothing(&self, code: i32) -> bool {
        code == 0 && self.output(if self.has(Role::Flag) { Output::Flag } else { Output::Outcount }) == Some(0)
    }

    /// What the call stored through one of its `int *` arguments. It means something only once the call has returned.
    #[inline(always)]
    pub fn output(&self, which: Output) -> Option<i32> {
        // SAFETY: each of these roles is a pointer to one `int`, which `header_tests` checks for every function.
        unsafe {
            self.element(
                match which {
                    Output::Flag => Role::Flag,
                    Output::Index => Role::Index,
                    Output::Outcount => Role::Outcount,
                },
                0,
            )
        }
    }
}

/// The roles that are an `int *`.
#[derive(Clone, Copy)]
pub enum Output {
    Flag,
    Index,
    Outcount,
}
