//! The OMPT tool for LLVM's libomp and its relatives, whichever compiler's calls they serve.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};

use kymo_format::fact::Notice;
use kymo_format::openmp::Activity;
use kymo_format::situation::{LockId, LockKind};

use super::activity::ThreadActivity;
use super::gomp;
use super::tracker::{self, TeamToken};
use super::wait_state::WaitKind;
use super::waits;
use crate::os;
use crate::recorder::situation::SharedSituation;
use crate::recorder::{self, threads};

const BEGIN: c_int = 1;
const IMPLICIT_TASK: c_int = 2;
const LEAGUE: c_int = 0x4000_0000;

/// Kinds of `ompt_mutex_t`.
mod mutex {
    pub const TEST_LOCK: i32 = 2;
    pub const TEST_NEST_LOCK: i32 = 4;
    pub const CRITICAL: i32 = 5;
    pub const ATOMIC: i32 = 6;
    pub const ORDERED: i32 = 7;
}

type Lookup = unsafe extern "C" fn(*const c_char) -> Option<unsafe extern "C" fn(c_int, *const ()) -> c_int>;

#[repr(C)]
struct Tool {
    initialize: unsafe extern "C" fn(Lookup, c_int, *mut u64) -> c_int,
    finalize: extern "C" fn(*mut u64),
    data: core::sync::atomic::AtomicU64,
}

static TOOL: Tool = Tool { initialize, finalize, data: core::sync::atomic::AtomicU64::new(0) };

next_functions! {
    fn ompt_start_tool(c_uint, *const c_char) -> *const c_void;
}

/// A runtime takes one tool. Any that the user brought goes first.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *const c_void {
    let other = call_next!(ompt_start_tool(version, runtime) else core::ptr::null());
    let Some(image) = recorder::image() else { return other };
    if !other.is_null() || os::preserving_errno(runtime_will_load_a_tool) {
        image.notice(Notice::OPENMP_OTHER_TOOL, None);
        return other;
    }
    (&raw const TOOL).cast()
}

/// Under ThreadSanitizer it loads Archer, without which every region looks like a race.
fn runtime_will_load_a_tool() -> bool {
    // SAFETY: the names end in a NUL, and so does a variable's value.
    unsafe {
        let libraries = libc::getenv(c"OMP_TOOL_LIBRARIES".as_ptr());
        let has_sanitizer = !libc::dlsym(libc::RTLD_DEFAULT, c"__tsan_init".as_ptr()).is_null();
        libc::dlerror();
        has_sanitizer || !libraries.is_null() && !CStr::from_ptr(libraries).is_empty()
    }
}

unsafe extern "C" fn initialize(lookup: Lookup, _device: c_int, _data: *mut u64) -> c_int {
    // SAFETY: the runtime's own function, with a name that ends in a NUL.
    let Some(set_callback) = (unsafe { lookup(c"ompt_set_callback".as_ptr()) }) else { return 0 };
    let callbacks = [
        (3, on_parallel_begin as *const ()),
        (4, on_parallel_end as *const ()),
        (5, on_task_create as *const ()),
        (6, on_task_schedule as *const ()),
        (7, on_implicit_task as *const ()),
        (16, on_sync_region_wait as *const ()),
        (17, on_mutex_released as *const ()),
        (26, on_mutex_acquire as *const ()),
        (27, on_mutex_acquired as *const ()),
        (28, on_nest_lock as *const ()),
    ];
    for (event, callback) in callbacks {
        // SAFETY: each has the signature that the standard gives the `ompt_callbacks_t` of this number.
        unsafe { set_callback(event, callback) };
    }
    1
}

extern "C" fn finalize(_data: *mut u64) {}

/// The address of the program's call. The runtime sees a wrapper's where one passed the call on.
#[inline(always)]
fn call_before(return_address: u64) -> u64 {
    gomp::caller_behind(return_address).saturating_sub(1)
}

type Unused = *const c_void;

unsafe extern "C" fn on_parallel_begin(
    _: Unused,
    _: Unused,
    team: *mut TeamToken,
    _: c_uint,
    flags: c_int,
    caller: u64,
) {
    let token = if flags & LEAGUE == 0 { tracker::open(0, gomp::caller_behind(caller)) } else { TeamToken::default() };
    // SAFETY: the runtime keeps this word for the tool.
    unsafe { team.write(token) };
}

extern "C" fn on_parallel_end(team: Option<&TeamToken>, _: Unused, _flags: c_int, _caller: u64) {
    tracker::close(team.copied().unwrap_or_default());
}

extern "C" fn on_implicit_task(
    end: c_int,
    team: Option<&TeamToken>,
    _: Unused,
    _: c_uint,
    index: c_uint,
    flags: c_int,
) {
    if let (BEGIN, Some(&token), 1..) = (end, team, flags & IMPLICIT_TASK) {
        tracker::join(token, || Some(index));
    }
}

extern "C" fn on_sync_region_wait(kind: c_int, end: c_int, team: Unused, _task: Unused, caller: u64) {
    const TASKWAIT: c_int = 5;
    const TASKGROUP: c_int = 6;
    const CLOSING_BARRIER: c_int = 9;
    const IMPLICIT_BARRIER: c_int = 2;
    match (kind, end == BEGIN) {
        (TASKWAIT | TASKGROUP, true) => {
            _ = tracker::switch(ThreadActivity::at(Activity::Taskwait, call_before(caller)))
        }
        (CLOSING_BARRIER, true) => _ = tracker::switch(ThreadActivity::FORK_OR_JOIN),
        // Older runtimes give this kind to the closing barrier too, which must always be seen.
        (IMPLICIT_BARRIER, true) => _ = tracker::switch(ThreadActivity::at(Activity::Barrier, call_before(caller))),
        (_, true) => waits::begin(WaitKind::Barrier, Activity::Barrier, || call_before(caller)),
        // With no team, it is the region's closing barrier. A worker is told that this has ended only when the next
        // region starts.
        _ if team.is_null() || kind == CLOSING_BARRIER => {}
        (TASKWAIT | TASKGROUP | IMPLICIT_BARRIER, false) => _ = tracker::switch(ThreadActivity::WORK),
        _ if !waits::end(WaitKind::Barrier) => _ = tracker::switch(ThreadActivity::WORK),
        _ => {}
    }
}

/// What a task will do when it next runs, in the word that the runtime keeps with it.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct TaskWord(u64);

impl TaskWord {
    const ADDRESS_BITS: u32 = 56;

    fn new(ThreadActivity { kind: activity, address }: ThreadActivity) -> Self {
        Self((activity as u64) << Self::ADDRESS_BITS | address)
    }

    fn activity(self) -> ThreadActivity {
        let activity = Activity::from_number(self.0 >> Self::ADDRESS_BITS).unwrap_or_default();
        ThreadActivity::at(activity, self.0 & ((1 << Self::ADDRESS_BITS) - 1))
    }
}

unsafe extern "C" fn on_task_create(_: Unused, _: Unused, task: *mut TaskWord, _: c_int, _: c_int, caller: u64) {
    // SAFETY: the runtime keeps this word for the tool.
    unsafe { task.write(TaskWord::new(ThreadActivity::at(Activity::Task, call_before(caller)))) };
}

unsafe extern "C" fn on_task_schedule(prior: *mut TaskWord, status: c_int, next: *mut TaskWord) {
    const YIELD: c_int = 2;
    const SWITCH: c_int = 7;
    // With no next task, an event was fulfilled or a dependence met, and the thread goes on as it was.
    // SAFETY: the runtime keeps these words for the tool, and only this thread has the two tasks now.
    unsafe {
        let Some(next_activity) = next.as_ref().map(|word| word.activity()) else { return };
        if next_activity.kind == Activity::Task {
            next.write(TaskWord::new(next_activity.resumed()));
        }
        if let (Some(before), YIELD | SWITCH, false) = (tracker::resume(next_activity), status, prior.is_null()) {
            prior.write(TaskWord::new(before.resumed()));
        }
    }
}

extern "C" fn on_mutex_acquire(kind: c_int, _hint: c_uint, _implementation: c_uint, lock: u64, caller: u64) {
    let activity = match kind {
        mutex::CRITICAL | mutex::ATOMIC => Activity::Critical,
        mutex::TEST_LOCK | mutex::TEST_NEST_LOCK => return,
        mutex::ORDERED => return waits::begin(WaitKind::HeldLock, Activity::Ordered, || call_before(caller)),
        // Older runtimes announce a test as they do a set, and say nothing when it fails.
        _ if gomp::is_testing_a_lock() => return,
        _ => Activity::Lock,
    };
    note_lock(SharedSituation::await_lock, kind, lock);
    waits::begin(WaitKind::AnyLock, activity, || call_before(caller));
}

#[inline(always)]
fn note_lock(change: fn(&SharedSituation, LockId), kind: c_int, address: u64) {
    let kind = match kind {
        mutex::ORDERED => return,
        mutex::CRITICAL => LockKind::OpenMpCritical,
        mutex::ATOMIC => LockKind::OpenMpAtomic,
        _ => LockKind::OpenMpLock,
    };
    if let Some(situation) = threads::own_situation() {
        change(situation, LockId::new(kind, address));
    }
}

extern "C" fn on_mutex_released(kind: c_int, lock: u64, _caller: u64) {
    note_lock(SharedSituation::release_lock, kind, lock);
}

extern "C" fn on_mutex_acquired(kind: c_int, lock: u64, _caller: u64) {
    note_lock(SharedSituation::take_lock, kind, lock);
    match kind {
        mutex::TEST_LOCK | mutex::TEST_NEST_LOCK => false,
        mutex::ORDERED => waits::end(WaitKind::HeldLock),
        _ => waits::end(WaitKind::AnyLock),
    };
}

/// The owner of a nestable lock takes it once more, or gives up one of those turns.
extern "C" fn on_nest_lock(end: c_int, _lock: u64, _caller: u64) {
    if end == BEGIN {
        if let Some(situation) = threads::own_situation() {
            situation.await_lock(LockId::NONE);
        }
        waits::end(WaitKind::AnyLock);
    }
}
