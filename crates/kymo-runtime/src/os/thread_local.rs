//! Thread-local storage that a signal handler may use.
//!
//! `thread_local!` goes through `__tls_get_addr`, which can allocate. These variables use the initial-exec model: each
//! is one word at a fixed distance from the thread pointer. That space is scarce, so anything larger lives in a
//! [`Pool`], and the word points to it.
//!
//! | To keep | Declare |
//! |---|---|
//! | A flag, a number or a reference | `thread_variable!(NAME: bool);` |
//! | A structure | `per_thread!(NAME: Type);` |
//!
//! The name becomes part of a symbol, so it must be unique in the crate.

use core::marker::PhantomData;

use zerocopy::FromZeros;

use super::pool::Pool;

/// One word of each thread's storage, at first 0. Only the macros implement it.
pub trait ThreadWord {
    fn load() -> usize;

    /// # Safety
    /// `word` must stand for a value of the type that the variable was declared with.
    unsafe fn store(word: usize);
}

/// A value that fits in one word, and for which 0 is valid.
pub trait FitsWord: Copy {
    fn to_word(self) -> usize;

    /// # Safety
    /// `word` must be 0, or come from [`Self::to_word`].
    unsafe fn from_word(word: usize) -> Self;
}

impl FitsWord for bool {
    fn to_word(self) -> usize {
        self.into()
    }

    unsafe fn from_word(word: usize) -> Self {
        word != 0
    }
}

impl FitsWord for u64 {
    fn to_word(self) -> usize {
        self as usize
    }

    unsafe fn from_word(word: usize) -> Self {
        word as u64
    }
}

impl<T> FitsWord for Option<&'static T> {
    fn to_word(self) -> usize {
        self.map_or(0, |value| core::ptr::from_ref(value) as usize)
    }

    unsafe fn from_word(word: usize) -> Self {
        // SAFETY: the caller's promise makes it null or a static reference.
        unsafe { (word as *const T).as_ref() }
    }
}

pub struct ThreadVariable<T, W>(PhantomData<fn(T, W) -> T>);

impl<T: FitsWord, W: ThreadWord> ThreadVariable<T, W> {
    /// # Safety
    /// No other variable may use `W`.
    pub const unsafe fn new() -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: only `set` writes the word.
        unsafe { T::from_word(W::load()) }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: `T` is the word's type.
        unsafe { W::store(value.to_word()) }
    }
}

/// One `T` for each thread that asks for it. An ended thread's object goes to the next new one, with its buffers.
pub struct PerThread<T: 'static, W> {
    pub pool: Pool<T>,
    current: ThreadVariable<Option<&'static T>, W>,
}

impl<T: FromZeros, W: ThreadWord> PerThread<T, W> {
    /// # Safety
    /// No other variable may use `W`.
    pub const unsafe fn new() -> Self {
        // SAFETY: the caller's promise.
        Self { pool: Pool::new(), current: unsafe { ThreadVariable::new() } }
    }

    /// The calling thread's object, between [`Self::start`] and [`Self::end`].
    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        self.current.get()
    }

    /// Gives the calling thread an object, which is all zeros or as an ended thread left it. Signal handlers find it
    /// only after `prepare` has returned. `None` without memory.
    pub fn start(&self, prepare: impl FnOnce(&'static T) -> Option<()>) -> Option<&'static T> {
        let object = self.pool.take()?;
        prepare(object)?;
        self.current.set(Some(object));
        Some(object)
    }

    /// Takes the calling thread's object away, if it has one, and shows it to `finish` before another thread can get
    /// it.
    ///
    /// # Safety
    /// As for [`Pool::give_back`]: no reference that [`Self::get`] or [`Self::start`] returned may be used afterwards.
    pub unsafe fn end(&self, finish: impl FnOnce(&T)) {
        if let Some(object) = self.get() {
            self.current.set(None);
            finish(object);
            // SAFETY: `start` took it from the pool, and the caller's promise covers the rest.
            unsafe { self.pool.give_back(object) };
        }
    }

    /// In a forked child: drops every thread's object, since they refer to the parent's files.
    pub fn forget_all(&self) {
        self.current.set(None);
        self.pool.forget_all();
    }
}

macro_rules! thread_symbol {
    ($name:ident) => {
        concat!("kymo_", stringify!($name))
    };
}

/// Reserves a word of thread-local storage, and declares the type `$name` as its [`ThreadWord`].
macro_rules! thread_word {
    ($name:ident) => {
        core::arch::global_asm!(
            ".pushsection .tbss, \"awT\", @nobits",
            ".balign 8",
            concat!(".globl ", thread_symbol!($name)),
            concat!(".hidden ", thread_symbol!($name)),
            concat!(".type ", thread_symbol!($name), ", @tls_object"),
            concat!(thread_symbol!($name), ": .zero 8"),
            ".popsection",
        );

        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "named after its variable")]
        pub enum $name {}

        impl $crate::os::thread_local::ThreadWord for $name {
            #[inline(always)]
            fn load() -> usize {
                let word;
                // SAFETY: reads this thread's word and nothing else.
                unsafe { load_thread_word!(thread_symbol!($name), word) };
                word
            }

            #[inline(always)]
            unsafe fn store(word: usize) {
                // SAFETY: writes this thread's word and nothing else.
                unsafe { store_thread_word!(thread_symbol!($name), word) };
            }
        }
    };
}

/// Declares a static [`ThreadVariable`].
macro_rules! thread_variable {
    ($(#[$doc:meta])* $visibility:vis $name:ident: $type:ty) => {
        thread_word!($name);
        $(#[$doc])*
        $visibility static $name: $crate::os::thread_local::ThreadVariable<$type, $name> =
            // SAFETY: the word was declared for this variable.
            unsafe { $crate::os::thread_local::ThreadVariable::new() };
    };
}

/// Declares a static [`PerThread`].
macro_rules! per_thread {
    ($(#[$doc:meta])* $visibility:vis $name:ident: $type:ty) => {
        thread_word!($name);
        $(#[$doc])*
        $visibility static $name: $crate::os::thread_local::PerThread<$type, $name> =
            // SAFETY: the word was declared for this variable.
            unsafe { $crate::os::thread_local::PerThread::new() };
    };
}

#[cfg(test)]
mod tests {
    thread_variable!(TEST_VARIABLE: u64);

    #[test]
    fn each_thread_has_its_own_variable() {
        TEST_VARIABLE.set(1);
        let in_another = std::thread::spawn(|| (TEST_VARIABLE.get(), TEST_VARIABLE.set(2), TEST_VARIABLE.get()));
        assert_eq!(in_another.join().unwrap(), (0, (), 2));
        assert_eq!(TEST_VARIABLE.get(), 1);
    }
}
