//! A wrapped function, and one call's arguments by what they mean.

use core::ffi::CStr;

use kymo_format::mpi::Class;

use super::kinds::Action;
use crate::arch::CallFrame;
use crate::os::resolve::RealFunction;

/// `MPI_Rget_accumulate` has this many.
const MAX_ARGUMENTS: usize = 13;
const ABSENT: u8 = u8::MAX;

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
    /// One or, with a `Length`, an array.
    Request,
    Length,
    Message,
    /// One, or an array.
    Status,
    Flag,
    Index,
    /// How many `Indices` were filled in.
    Outcount,
    Indices,
    Level,
    /// Of a spawn: one each or, with a `Length`, arrays.
    Command,
    Argv,
    Info,
    /// A spawn's communicator, on which the call is no collective that kymo matches.
    Spawners,
    /// Of no interest.
    X,
}

pub struct Function {
    /// With the `P` of the profiling interface, and a NUL.
    profiling_name: &'static str,
    pub class: Class,
    pub action: Action,
    pub arity: usize,
    /// Whether counts are `MPI_Count`s.
    pub is_large: bool,
    positions: [u8; Role::X as usize + 1],
}

impl Function {
    #[allow(clippy::indexing_slicing, reason = "evaluated when compiling")]
    pub const fn new(
        profiling_name: &'static str,
        class: Class,
        action: Action,
        roles: &[Role],
        is_large: bool,
    ) -> Self {
        assert!(roles.len() <= MAX_ARGUMENTS);
        let (mut positions, mut index) = ([ABSENT; _], 0);
        while index < roles.len() {
            positions[roles[index] as usize] = index as u8;
            index += 1;
        }
        Self { profiling_name, class, action, arity: roles.len(), is_large, positions }
    }

    pub fn symbol(&self, is_profiling: bool) -> &'static CStr {
        let name = self.profiling_name.as_bytes().get(usize::from(!is_profiling)..);
        name.and_then(|name| CStr::from_bytes_with_nul(name).ok()).unwrap_or_default()
    }

    /// Out of range where there is no such argument.
    #[inline(always)]
    pub fn position(&self, role: Role) -> usize {
        self.positions.get(role as usize).map_or(ABSENT, |&position| position).into()
    }
}

/// One of a function's two exported names.
pub struct Entry {
    pub function: &'static Function,
    pub is_profiling: bool,
    pub real: RealFunction,
}

/// Every argument of MPI's is an integer or a pointer, so each is passed on as a word.
pub struct Arguments {
    pub function: &'static Function,
    words: [usize; MAX_ARGUMENTS],
    real: usize,
}

impl Arguments {
    /// # Safety
    /// `frame` must be that of a live call of `function`, and `real` the address of a function like it.
    #[inline(always)]
    pub unsafe fn new(function: &'static Function, frame: *const CallFrame, real: usize) -> Self {
        let word = |index| match index < 6 || index < function.arity {
            // SAFETY: the caller's promise.
            true => unsafe { CallFrame::argument(frame, index) },
            false => 0,
        };
        Self { function, words: core::array::from_fn(word), real }
    }

    #[inline(always)]
    pub fn pass_on(&self) -> i32 {
        type W = usize;
        type Short = unsafe extern "C" fn(W, W, W, W, W, W, W) -> i32;
        type Long = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> i32;
        let [a, b, c, d, e, f, g, h, i, j, k, l, m] = &self.words;
        // SAFETY: the promise to `new`. The caller removes stack arguments, so spare ones do no harm.
        unsafe {
            match self.function.arity {
                ..=7 => core::mem::transmute::<W, Short>(self.real)(*a, *b, *c, *d, *e, *f, *g),
                _ => core::mem::transmute::<W, Long>(self.real)(*a, *b, *c, *d, *e, *f, *g, *h, *i, *j, *k, *l, *m),
            }
        }
    }

    #[inline(always)]
    pub fn has(&self, role: Role) -> bool {
        self.word(role).is_some()
    }

    #[inline(always)]
    pub fn word(&self, role: Role) -> Option<usize> {
        self.words.get(self.function.position(role)).copied()
    }

    #[inline(always)]
    pub fn int(&self, role: Role) -> Option<i32> {
        self.word(role).map(|word| word as i32)
    }

    #[inline(always)]
    pub fn replace(&mut self, role: Role, word: usize) {
        if let Some(place) = self.words.get_mut(self.function.position(role)) {
            *place = word;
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

    /// What the call stored through an `int *`. Only for a call that has returned.
    #[inline(always)]
    pub fn output(&self, role: Role) -> Option<i32> {
        // SAFETY: callers name only such arguments.
        unsafe { self.element(role, 0) }
    }
}
