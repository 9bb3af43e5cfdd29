//! The two variables that make a process record, and carrying them into children that would lose them.
//!
//! Where a program gives a child an environment without them, three entries are appended, and the child removes
//! those again before its own code runs. The loader obeys the last `LD_PRELOAD`, so the program's own can stay.

use core::ffi::{CStr, c_char};

use kymo_format::layout::{self, RECORD_VARIABLE};

use crate::os::atomic_ref::AtomicRef;
use crate::os::memory;
use crate::os::text::{self, CStrBuffer, PATH_BYTES};

pub type Environment = *const *const c_char;

const ADDED_MARKER: &CStr = c"KYMO_ADDED=1";
const LIBRARY_NAME: &[u8] = b"/libkymo_runtime.so";
/// The copy is made on the stack, since a child of `vfork` cannot allocate. A child with more is not followed.
const MAX_ENTRIES: usize = 1024;

static INHERITED: AtomicRef<Inherited> = AtomicRef::new();

pub struct Inherited {
    record_entry: &'static CStr,
    pub library: &'static CStr,
    /// All of kymo's entries of `LD_PRELOAD`, each followed by a colon.
    preload: &'static CStr,
    pub launcher_pid: u32,
    pub launch_directory: &'static CStr,
}

unsafe extern "C" {
    static mut environ: Environment;
}

pub fn inherited() -> Option<&'static Inherited> {
    INHERITED.get()
}

pub fn current() -> Environment {
    // SAFETY: reads the pointer, as any C function that takes the environment does.
    unsafe { environ }
}

/// # Safety
/// `entries` must be null or a null-terminated array of C strings that outlive the iterator.
pub unsafe fn entries_of<'a>(entries: Environment) -> impl Iterator<Item = &'a CStr> + Clone {
    // SAFETY: the caller's promise; the walk stops at the terminator.
    (0..).map_while(move |index| unsafe {
        let entry = if entries.is_null() { core::ptr::null() } else { *entries.add(index) };
        (!entry.is_null()).then(|| CStr::from_ptr(entry))
    })
}

/// The last value, as the loader takes it.
///
/// # Safety
/// As for [`entries_of`].
pub unsafe fn variable<'a>(entries: Environment, name: &str) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { entries_of(entries) }
        .filter_map(|entry| entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
        .last()
}

fn runtime_in(preload: &[u8]) -> Option<&[u8]> {
    preload.split(|byte| b": ".contains(byte)).find(|library| library.ends_with(LIBRARY_NAME))
}

/// Reads the variables, and removes the three entries if a parent added them.
///
/// # Safety
/// `entries` must be the process's own environment, with no other thread using it.
pub unsafe fn inherit(entries: Environment) -> Option<&'static Inherited> {
    // SAFETY: the caller's promise.
    let (record, preload) = unsafe { (variable(entries, RECORD_VARIABLE)?, variable(entries, "LD_PRELOAD")) };
    let keep = |parts: &[&[u8]]| {
        let mut whole = CStrBuffer::<PATH_BYTES>::new();
        parts.iter().for_each(|part| _ = whole.push(part));
        memory::leak_c_str(whole.as_c_str())
    };
    let (launcher_pid, launch_directory) = text::split_once(record, b':')?;
    let mut own = CStrBuffer::<PATH_BYTES>::new();
    for library in preload.unwrap_or_default().split(|byte| b": ".contains(byte)) {
        if layout::is_preloaded(library) {
            own.push(library).push(b":");
        }
    }
    INHERITED.set(memory::leak(Inherited {
        record_entry: keep(&[RECORD_VARIABLE.as_bytes(), b"=", record])?,
        library: keep(&[preload.and_then(runtime_in).unwrap_or_default()])?,
        preload: memory::leak_c_str(own.as_c_str())?,
        launcher_pid: text::number(launcher_pid, 10)? as u32,
        launch_directory: keep(&[launch_directory])?,
    }));
    // SAFETY: the caller's promise; the three places are inside the array.
    unsafe {
        if entries_of(entries).last() == Some(ADDED_MARKER)
            && let Some(first_added) = entries_of(entries).count().checked_sub(3)
        {
            entries.cast_mut().add(first_added).write_bytes(0, 3);
        }
    }
    INHERITED.get()
}

/// Calls `run` with an environment in which a child records too.
///
/// # Safety
/// As for [`entries_of`].
pub unsafe fn with_recording_variables<T>(entries: Environment, run: impl FnOnce(Environment) -> T) -> T {
    // SAFETY: the caller's promise.
    unsafe {
        let is_whole = variable(entries, RECORD_VARIABLE).is_some()
            && variable(entries, "LD_PRELOAD").and_then(runtime_in).is_some();
        match INHERITED.get() {
            // In another root or as another user the loader might not find the library, and would complain.
            Some(inherited)
                if !is_whole && rustix::fs::access(inherited.library, rustix::fs::Access::READ_OK).is_ok() =>
            {
                with_added(entries, inherited, run)
            }
            _ => run(entries),
        }
    }
}

/// # Safety
/// As for [`entries_of`].
#[inline(never)]
unsafe fn with_added<T>(entries: Environment, inherited: &Inherited, run: impl FnOnce(Environment) -> T) -> T {
    // SAFETY: the caller's promise.
    let (given, own_preload) = unsafe { (entries_of(entries), variable(entries, "LD_PRELOAD")) };
    let mut preload = CStrBuffer::<PATH_BYTES>::new();
    preload.push(b"LD_PRELOAD=").push(inherited.preload.to_bytes()).push(own_preload.unwrap_or_default());
    let all = given.chain([preload.as_c_str(), inherited.record_entry, ADDED_MARKER]);
    if all.clone().count() >= MAX_ENTRIES || preload.as_c_str().is_empty() {
        return run(entries);
    }
    let mut extended = [core::ptr::null(); MAX_ENTRIES];
    extended.iter_mut().zip(all).for_each(|(place, entry)| *place = entry.as_ptr());
    run(extended.as_ptr())
}
