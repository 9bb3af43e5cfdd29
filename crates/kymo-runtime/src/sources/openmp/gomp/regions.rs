//! The calls that start a team. Each thread's body is wrapped, since the closing barrier is inside the call.

use core::cell::Cell;
use core::ffi::{c_long, c_uint, c_void};

use super::super::activity::ThreadActivity;
use super::super::tracker::{self, TeamToken};
use super::library::{self, GompFunction, OpenMpLibrary};
use super::{Body, caller};
use crate::os::pool::Pool;

/// What the team's threads get in place of the program's data.
#[derive(Clone, Copy, zerocopy::FromZeros)]
#[repr(C)]
struct TeamStart {
    /// `GOMP_parallel_reductions` reads the first word of the data.
    reductions: usize,
    body: Option<Body>,
    data: *mut c_void,
    token: TeamToken,
    library: Option<&'static OpenMpLibrary>,
}

/// A team of GCC's old interface, in which the primary thread runs the body itself, between a `_start` call and an
/// `_end` call.
#[derive(Clone, Copy, zerocopy::FromZeros)]
struct SplitTeam {
    team: TeamStart,
    outer: Option<&'static Cell<SplitTeam>>,
    outer_library: Option<&'static OpenMpLibrary>,
}

static SPLIT_TEAMS: Pool<Cell<SplitTeam>> = Pool::new();
thread_variable!(NEWEST_SPLIT_TEAM: Option<&'static Cell<SplitTeam>>);

impl TeamStart {
    #[inline(always)]
    fn open(body: Body, data: *mut c_void) -> Self {
        let (caller, address) = (caller(), body as usize as u64);
        let library = library::of_body(address);
        let is_tracked = library.is_some_and(|library| library.is_libgomp);
        let token = if is_tracked { tracker::open(address, caller) } else { TeamToken::default() };
        Self { reductions: 0, body: Some(body), data, token, library }
    }

    /// The body and data to pass on.
    #[inline(always)]
    fn arguments(&self) -> (Option<Body>, *mut c_void) {
        match self.library.is_some_and(|library| library.is_libgomp) {
            true => (Some(run_body), core::ptr::from_ref(self).cast_mut().cast()),
            false => (self.body, self.data),
        }
    }
}

unsafe extern "C" fn run_body(team: *mut c_void) {
    // SAFETY: the primary thread keeps it until the team has ended.
    let TeamStart { body, data, token, library, .. } = unsafe { *team.cast::<TeamStart>() };
    library::set_for_team(library);
    tracker::join(token, || call_real!(library, omp_get_thread_num() -> c_uint));
    if let Some(body) = body {
        // SAFETY: the program's own body and data.
        unsafe { body(data) };
    }
    if token != TeamToken::default() {
        tracker::switch(ThreadActivity::FORK_OR_JOIN);
    }
}

#[inline(always)]
fn run_team<T>(team: &TeamStart, start: impl FnOnce(Option<Body>, *mut c_void) -> Option<T>) -> T {
    let outer_library = library::set_for_team(team.library);
    let (body, data) = team.arguments();
    let result = start(body, data).unwrap_or_else(|| fail_to_link());
    tracker::close(team.token);
    library::set_for_team(outer_library);
    result
}

/// What the loader would have done, had no wrapper stood in for the missing function.
#[cold]
pub fn fail_to_link() -> ! {
    let message = b"symbol lookup error: no loaded OpenMP library has a function that the program calls\n";
    let _ = rustix::io::write(crate::os::file::standard_error(), message);
    // SAFETY: no preconditions.
    unsafe { libc::_exit(127) }
}

macro_rules! teams {
    ($($($name:ident)+: $arguments:tt;)*) => { $($(teams!(@one $name $arguments);)+)* };
    (@one $name:ident ($($argument:ident: $type:ty),*)) => {
        wrapper!($name(body: Body, data: *mut c_void $(, $argument: $type)*) {
            let team = TeamStart::open(body, data);
            run_team(&team, |body, data| {
                call_real!(team.library, $name(body => Option<Body>, data => *mut c_void $(, $argument => $type)*))
            })
        });
    };
}

teams! {
    GOMP_parallel: (threads: c_uint, flags: c_uint);
    GOMP_parallel_sections: (threads: c_uint, count: c_uint, flags: c_uint);
    GOMP_teams_reg: (teams: c_uint, threads: c_uint, flags: c_uint);
    GOMP_parallel_loop_static GOMP_parallel_loop_dynamic GOMP_parallel_loop_guided
    GOMP_parallel_loop_nonmonotonic_dynamic GOMP_parallel_loop_nonmonotonic_guided:
        (threads: c_uint, start: c_long, end: c_long, step: c_long, chunk: c_long, flags: c_uint);
    GOMP_parallel_loop_runtime GOMP_parallel_loop_nonmonotonic_runtime GOMP_parallel_loop_maybe_nonmonotonic_runtime:
        (threads: c_uint, start: c_long, end: c_long, step: c_long, flags: c_uint);
}

wrapper!(GOMP_parallel_reductions(body: Body, data: *mut c_void, threads: c_uint, flags: c_uint) -> c_uint {
    // SAFETY: the data of this call starts with a pointer.
    let team = TeamStart { reductions: unsafe { data.cast::<usize>().read() }, ..TeamStart::open(body, data) };
    run_team(&team, |body, data| call_real!(team.library, GOMP_parallel_reductions(
        body => Option<Body>, data => *mut c_void, threads => c_uint, flags => c_uint
    ) -> c_uint))
});

fn start_split(team: TeamStart, start: impl FnOnce(Option<Body>, *mut c_void) -> Option<()>) {
    let outer_library = library::set_for_team(team.library);
    let (body, data) = SPLIT_TEAMS.take().map_or((team.body, team.data), |split| {
        split.set(SplitTeam { team, outer: NEWEST_SPLIT_TEAM.get(), outer_library });
        NEWEST_SPLIT_TEAM.set(Some(split));
        // SAFETY: it stays as it is until the team has ended.
        unsafe { (*split.as_ptr()).team.arguments() }
    });
    start(body, data).unwrap_or_else(|| fail_to_link());
    tracker::join(team.token, || call_real!(team.library, omp_get_thread_num() -> c_uint));
}

macro_rules! split_teams {
    ($($($name:ident)+: $arguments:tt;)*) => { $($(split_teams!(@one $name $arguments);)+)* };
    (@one $name:ident ($($argument:ident: $type:ty),*)) => {
        wrapper!($name(body: Body, data: *mut c_void $(, $argument: $type)*) {
            let team = TeamStart::open(body, data);
            start_split(team, |body, data| {
                call_real!(team.library, $name(body => Option<Body>, data => *mut c_void $(, $argument => $type)*))
            })
        });
    };
}

split_teams! {
    GOMP_parallel_start: (threads: c_uint);
    GOMP_parallel_sections_start: (threads: c_uint, count: c_uint);
    GOMP_parallel_loop_static_start GOMP_parallel_loop_dynamic_start GOMP_parallel_loop_guided_start:
        (threads: c_uint, start: c_long, end: c_long, step: c_long, chunk: c_long);
    GOMP_parallel_loop_runtime_start: (threads: c_uint, start: c_long, end: c_long, step: c_long);
}

wrapper!(GOMP_parallel_end() {
    let Some(split) = NEWEST_SPLIT_TEAM.get() else {
        return call_real!(library::of_caller(caller()), GOMP_parallel_end()).unwrap_or_default();
    };
    let SplitTeam { team, outer, outer_library } = split.get();
    if team.token != TeamToken::default() {
        tracker::switch(ThreadActivity::FORK_OR_JOIN);
    }
    call_real!(team.library, GOMP_parallel_end());
    tracker::close(team.token);
    library::set_for_team(outer_library);
    NEWEST_SPLIT_TEAM.set(outer);
    // SAFETY: taken in `start_split`, and the team has ended.
    unsafe { SPLIT_TEAMS.give_back(split) };
});
