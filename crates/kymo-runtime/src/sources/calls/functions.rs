//! The hooks of `-finstrument-functions`. Each has a hot path that calls nothing, and a slow path for every other case.

mod own_hooks;

use core::ffi::CStr;

use kymo_format::calls::{EntryForms, pack_exit};
use kymo_format::fact;
use rustix::io::Errno;

use crate::arch;
use crate::os::binary;
use crate::recorder::live_file::Loss;
use crate::recorder::names::Name;
use crate::recorder::{self, Image, counts, names, state};
use crate::regions::open_region::{OpenRegion, StackPosition, Treatment};
use crate::regions::stack::RegionStack;
use crate::regions::thread::{self, HookSite, RegionGuard, RegionThread};
use crate::unwind::modules;
use crate::unwind::site::{self, FrameBase};

/// kymo's hook, in the place of one of the C library's, which do nothing.
pub fn replacement(name: &CStr, real: &dyn Fn() -> Option<u64>) -> Option<u64> {
    let hook = match name.to_bytes() {
        b"__cyg_profile_func_enter" => __cyg_profile_func_enter as *const (),
        b"__cyg_profile_func_exit" => __cyg_profile_func_exit as *const (),
        _ => return None,
    };
    let module = modules::by_id(site::frame_of(recorder::image()?, real()?).module())?;
    (binary::stem(module.path) == b"libc").then_some(hook as u64)
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn __cyg_profile_func_enter() {
    jump_with_caller_registers!(enter)
}

/// The hot path. It leaves by one of three tail calls, and each needs fewer of the arguments than the one before, which
/// keeps registers free.
extern "C" fn enter(function: u64, return_address: u64, stack_pointer: u64, frame_pointer: u64, hook_site: u64) {
    if let Some(mut thread) = thread::if_ready(stack_pointer)
        && let RegionThread { sites, stack, .. } = &mut *thread
        && let Some(site) = sites.get(hook_site)
        && site.function == function
    {
        let position = StackPosition {
            frame: site.base.address(stack_pointer, frame_pointer),
            stack_pointer,
            return_address,
            hook_site,
        };
        if stack.open.is_full() || !stack.is_callee(&position) {
            return enter_out_of_order(function, return_address, stack_pointer, position.frame, hook_site, thread);
        }
        let treatment = site.treatment;
        stack.open.push_within_capacity(OpenRegion { function, position, name: site.name, treatment });
        // A `match` would become an indirect jump.
        let noted = if treatment == Treatment::Record {
            stack.log.write_packed(|delta| site.forms.pack(delta))
        } else if let Some(counter) = site.counter.filter(|_| treatment == Treatment::Count) {
            counts::add(counter, 1);
            Some(())
        } else {
            (treatment == Treatment::Ignore).then_some(())
        };
        if noted.is_none() {
            finish_entry(thread);
        }
        return;
    }
    enter_slowly(function, return_address, stack_pointer, frame_pointer, hook_site);
}

/// For a function that is not plainly inside the top one, which may have been left without its exit hook, or be on another
/// stack; or for a full stack.
#[inline(never)]
extern "C" fn enter_out_of_order(
    function: u64,
    return_address: u64,
    stack_pointer: u64,
    frame: u64,
    hook_site: u64,
    mut thread: RegionGuard,
) {
    if let Some((image, &mut site)) = recorder::image().zip(thread.sites.get(hook_site)) {
        let position = StackPosition { frame, stack_pointer, return_address, hook_site };
        enter_anywhere(image, &mut thread, function, position, site.name);
    }
}

fn enter_anywhere(
    image: &Image,
    RegionThread { finder, stack, .. }: &mut RegionThread,
    function: u64,
    position: StackPosition,
    name: Option<&'static Name>,
) {
    if !stack.is_callee(&position) {
        finder.before_entry(image, stack, &position);
    }
    stack.enter(image, function.max(1), position, name);
}

/// For an entry that was pushed, but that the hot path could not write or count, or that is summed.
#[inline(never)]
extern "C" fn finish_entry(mut thread: RegionGuard) {
    let RegionThread { sites, stack, .. } = &mut *thread;
    let Some((image, &OpenRegion { function, position, name, .. })) = recorder::image().zip(stack.open.last_fast())
    else {
        return;
    };
    if let Some(site) = sites.get(position.hook_site).filter(|site| site.treatment == Treatment::Count) {
        site.counter = name.and_then(|name| stack.counts.counter(image, name.fact.id));
    }
    stack.open.pop();
    stack.enter(image, function, position, name);
}

#[inline(never)]
extern "C" fn enter_slowly(function: u64, return_address: u64, stack_pointer: u64, frame_pointer: u64, hook_site: u64) {
    let Some(image) = recorder::image() else { return };
    let done = thread::with(image, |thread| {
        let known = thread.sites.get(hook_site).copied().filter(|site| site.function == function);
        let site = known.unwrap_or_else(|| new_hook_site(image, thread, function, hook_site));
        // An address of 0 marks a region that is no function, so a null function is stored as 1. It then never takes
        // the hot path.
        thread.sites.insert(hook_site, HookSite { function: function.max(1), ..site });
        let position = StackPosition {
            frame: site.base.address(stack_pointer, frame_pointer),
            stack_pointer,
            return_address,
            hook_site,
        };
        enter_anywhere(image, thread, function, position, site.name);
    });
    if done.is_none() && state::current().is_recording() {
        counts::add_shared(image, name_of(image, function));
    }
}

fn name_of(image: &Image, function: u64) -> fact::Name<'static> {
    fact::Name { kind: fact::Name::FUNCTION, frame: site::frame_of(image, function), ..fact::Name::default() }
}

#[cold]
fn new_hook_site(image: &Image, thread: &mut RegionThread, function: u64, hook_site: u64) -> HookSite {
    let wanted = name_of(image, function);
    let is_excluded = super::exclusions::is_excluded(image, wanted.frame);
    let name = if is_excluded { None } else { names::intern(image, wanted) };
    if name.is_none() && !is_excluded {
        image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
    }
    let (base, forms) = (FrameBase::at(image, hook_site), EntryForms::of(name.map_or(0, |name| name.fact.id)));
    HookSite { function, base, name, counter: None, forms, treatment: thread.stack.treatment_of(name) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __cyg_profile_func_exit(function: u64) {
    let stack_pointer = arch::stack_pointer();
    if let Some(mut thread) = thread::if_ready(stack_pointer)
        && function != 0
        && thread.stack.is_exit_of_top(function, stack_pointer)
        && let RegionStack { open, log, .. } = &mut thread.stack
        && let Some(top) = open.last_fast()
        && (!top.is_timed() || log.write_packed(pack_exit).is_some())
    {
        return open.pop();
    }
    exit_slowly(function, stack_pointer);
}

#[inline(never)]
extern "C" fn exit_slowly(function: u64, stack_pointer: u64) {
    let (function, Some(image)) = (function.max(1), recorder::image()) else { return };
    thread::with(image, |RegionThread { finder, stack, .. }| {
        if !stack.is_exit_of_top(function, stack_pointer) {
            finder.follow_to(image, stack, stack_pointer);
        }
        let index = stack.running().find(|(_, open)| open.function == function).map(|(index, _)| index);
        match index {
            Some(index) => {
                stack.close_missed_above(image, Some(index));
                stack.close(image, index);
            }
            None => counts::add_repair(image, fact::Name::UNMATCHED_END, &[]),
        }
    });
}
