//! The hooks of `-finstrument-functions`. Each has a hot path that calls nothing, and a slow one that can do it all.

mod own_hooks;

use kymo_format::calls::{EntryForms, pack_exit};
use kymo_format::fact;
use rustix::io::Errno;

use super::open_calls::{Open, OpenCalls, Place, Treatment};
use super::thread::{self, Guard, HookSite, Hooks};
use crate::arch;
use crate::recorder::live_file::Loss;
use crate::recorder::{self, Image, counts, names, state};
use crate::unwind::site::{self, FrameBase};

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn __cyg_profile_func_enter() {
    jump_with_caller_registers!(enter)
}

/// Each way out needs fewer of the arguments than the one before, which keeps registers free.
extern "C" fn enter(function: u64, return_address: u64, stack_pointer: u64, frame_pointer: u64, hook_site: u64) {
    if let Some(mut hooks) = thread::if_ready(stack_pointer)
        && let Hooks { sites, calls, .. } = &mut *hooks
        && let Some(site) = sites.get(hook_site)
        && site.function == function
    {
        let place = Place { frame: site.base.address(stack_pointer, frame_pointer), return_address, hook_site };
        if !calls.can_push(&place) {
            return enter_out_of_order(function, return_address, place.frame, hooks, hook_site);
        }
        let treatment = site.treatment;
        let is_recorded = treatment == Treatment::Record;
        calls.stack.push_within_capacity(Open { function, place, name: site.name, is_recorded });
        let noted = match is_recorded {
            true => calls.log.write_packed(|delta| site.forms.pack(delta)),
            false if treatment == Treatment::Count => site.counter.map(|counter| counts::add(counter, 1)),
            false => Some(()),
        };
        if noted.is_none() {
            finish_entry(hooks);
        }
        return;
    }
    enter_slowly(function, return_address, stack_pointer, frame_pointer, hook_site);
}

#[inline(never)]
extern "C" fn enter_out_of_order(function: u64, return_address: u64, frame: u64, mut hooks: Guard, hook_site: u64) {
    if let Some((image, &mut site)) = recorder::image().zip(hooks.sites.get(hook_site)) {
        hooks.calls.enter_function(image, function, Place { frame, return_address, hook_site }, site.name);
    }
}

#[inline(never)]
extern "C" fn finish_entry(mut hooks: Guard) {
    let Hooks { sites, calls, .. } = &mut *hooks;
    let Some((image, &Open { function, place, name, .. })) = recorder::image().zip(calls.stack.newest()) else {
        return;
    };
    if let Some(site) = sites.get(place.hook_site).filter(|site| site.treatment == Treatment::Count) {
        site.counter = name.and_then(|name| calls.counts.counter(image, name.fact.id));
    }
    calls.stack.pop();
    calls.enter(image, function, place, name);
}

#[inline(never)]
extern "C" fn enter_slowly(function: u64, return_address: u64, stack_pointer: u64, frame_pointer: u64, hook_site: u64) {
    let Some(image) = recorder::image() else { return };
    let done = thread::with(image, |hooks| {
        let known = hooks.sites.get(hook_site).copied().filter(|site| site.function == function);
        let site = known.unwrap_or_else(|| learn(image, hooks, function, hook_site));
        // A null function would read as a region, so it never takes the hot path.
        hooks.sites.insert(hook_site, HookSite { function: function.max(1), ..site });
        let place = Place { frame: site.base.address(stack_pointer, frame_pointer), return_address, hook_site };
        hooks.calls.enter_function(image, function, place, site.name);
    });
    if done.is_none() && state::current().is_recording() {
        counts::add_shared(image, name_of(image, function));
    }
}

fn name_of(image: &Image, function: u64) -> fact::Name<'static> {
    fact::Name { kind: fact::Name::FUNCTION, frame: site::frame_of(image, function), ..fact::Name::default() }
}

#[cold]
fn learn(image: &Image, hooks: &mut Hooks, function: u64, hook_site: u64) -> HookSite {
    let wanted = name_of(image, function);
    let is_excluded = hooks.exclusions.has(image, wanted.frame);
    let name = if is_excluded { None } else { names::intern(image, wanted) };
    if name.is_none() && !is_excluded {
        image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
    }
    let (base, forms) = (FrameBase::at(image, hook_site), EntryForms::of(name.map_or(0, |name| name.fact.id)));
    HookSite { function, base, name, counter: None, forms, treatment: hooks.calls.treatment_of(name) }
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
extern "C" fn __cyg_profile_func_exit(function: u64) {
    if let Some(mut hooks) = thread::if_ready(arch::stack_pointer())
        && let OpenCalls { stack, log, .. } = &mut hooks.calls
        && let Some(top) = stack.newest()
        && top.function == function
        && function != 0
        && (!top.is_recorded || log.write_packed(pack_exit).is_some())
    {
        return stack.pop();
    }
    exit_slowly(function);
}

#[inline(never)]
extern "C" fn exit_slowly(function: u64) {
    let (function, Some(image)) = (function.max(1), recorder::image()) else { return };
    thread::with(image, |Hooks { calls, .. }| match calls.stack.iter().rposition(|open| open.function == function) {
        Some(index) => {
            calls.close_missed_above(image, Some(index));
            calls.close(image, index);
        }
        None => counts::add_repair(image, fact::Name::UNMATCHED_END, &[]),
    });
}
