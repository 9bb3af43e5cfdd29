//! Looks at another thread of the process, through `/proc`.

use kymo_format::situation::SleepKind;
use rustix::fs::OFlags;
use zerocopy::FromZeros;

use super::known_stacks::{KnownStacks, Place};
use crate::os::text::{self, CStrBuffer};
use crate::os::{Tid, file};
use crate::recorder::Image;
use crate::recorder::contended_locks::FutexCall;
use crate::recorder::threads::{ThreadRecord, ThreadSnapshot};
use crate::unwind::{Stack, Unwinder};

pub struct Sleep<'a> {
    pub thread: ThreadSnapshot,
    pub stack: Stack<'a>,
    pub kind: SleepKind,
    pub futex: Option<FutexCall>,
    /// Whether it ended while it was looked at.
    pub is_over: bool,
}

#[derive(FromZeros)]
#[repr(C)]
pub struct Walker {
    unwinder: Unwinder,
    known: KnownStacks,
}

/// `None` if the thread is running or ready to, or its stack is in doubt.
#[inline(never)]
pub fn find_sleep<'a>(image: &Image, record: &ThreadRecord, tid: Tid, walker: &'a mut Walker) -> Option<Sleep<'a>> {
    let (mut path, mut line) = (CStrBuffer::<48>::new(), [0; 256]);
    let path = path.format(format_args!("/proc/self/task/{}/syscall", tid.0)).as_c_str();
    let file = file::open(path, OFlags::RDONLY).ok()?;
    // After the slow open, since a sleep is surest if it lasts from here to the end of the walk.
    let thread = record.snapshot().filter(|thread| thread.tid == tid)?;
    let length = rustix::io::read(&file, &mut line).ok()?;
    // The call's number and six arguments, or -1 in a page fault; then the two pointers. Else it is just `running`.
    let line = line.get(..length)?;
    let hexadecimal = |word: &[u8]| text::number(word.strip_prefix(b"0x")?, 16);
    let mut from_end = line.rsplit(|&byte| byte == b' ').map(hexadecimal);
    let (instruction_pointer, stack_pointer) = (from_end.next()??, from_end.next()??);
    let (place, Walker { unwinder, known }) = (Place { stack_pointer, instruction_pointer }, walker);
    let walked = unwinder.walk_sleeper(image, stack_pointer, instruction_pointer).filter(|it| !it.frames.is_empty())?;
    // Its CPU clock is exact, so it shows even a thread that woke and came back to the same place.
    let is_over = record.snapshot().filter(|now| now.number == thread.number)? != thread;
    if !is_over {
        known.remember(place, &walked);
    }
    let stack = if is_over { known.recognise(place, walked)? } else { walked };
    if !record.list() {
        return None;
    }
    let mut words = line.split(|&byte| byte == b' ');
    let call = words.next().and_then(|word| text::number(word, 10)).map(|number| number as libc::c_long);
    let [address, operation, value, timeout] = [(); 4].map(|()| words.next().and_then(hexadecimal).unwrap_or(0));
    let futex = FutexCall { address, operation: operation as i32, value: value as u32 };
    let kind = call.map_or(SleepKind::Other, |call| kind_of(call, timeout != 0));
    Some(Sleep { thread, stack, kind, is_over, futex: Some(futex).filter(|_| call == Some(libc::SYS_futex)) })
}

fn kind_of(call: libc::c_long, has_futex_timeout: bool) -> SleepKind {
    match call {
        libc::SYS_futex if has_futex_timeout => SleepKind::ThreadOrTime,
        libc::SYS_futex => SleepKind::Thread,
        libc::SYS_wait4 | libc::SYS_waitid => SleepKind::Child,
        libc::SYS_ppoll | libc::SYS_pselect6 | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => SleepKind::Event,
        libc::SYS_accept | libc::SYS_accept4 | libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => SleepKind::Event,
        _ if crate::arch::OLD_CALLS_FOR_EVENTS.contains(&call) => SleepKind::Event,
        _ => SleepKind::Other,
    }
}

/// How often the thread has gone to sleep.
#[inline(never)]
pub fn sleeps_so_far(Tid(tid): Tid) -> Option<u64> {
    let (mut path, mut status) = (CStrBuffer::<48>::new(), [0; 8192]);
    let status = file::read(path.format(format_args!("/proc/self/task/{tid}/status")).as_c_str(), &mut status);
    let count = status.rsplit(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"voluntary_ctxt_switches:"));
    text::number(count?.trim_ascii(), 10)
}
