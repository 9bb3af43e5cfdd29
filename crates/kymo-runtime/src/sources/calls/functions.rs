//! The hooks of `-finstrument-functions`. Each has a hot path that calls nothing, and a slow one that can do it all.

use kymo_format::calls::{pack_enter, pack_exit};
use kymo_format::fact;
use rustix::io::Errno;

use super::open_calls::{Open, Place, Treatment};
use super::thread::{self, HookSite, Hooks};
use crate::recorder::slots::Loss;
use crate::recorder::{self, Image, counts, names, state};
use crate::unwind::site::{self, FrameBase};

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn __cyg_profile_func_enter() {
    jump_with_caller_registers!(enter)
}

extern "C" fn enter(function: u64, return_address: u64, stack_pointer: u64, frame_pointer: u64, hook_site: u64) {
    let done = thread::if_ready(stack_pointer, |Hooks { sites, calls, .. }| {
        let site = sites.get(hook_site).filter(|site| site.function == function)?;
        let place = Place { frame: site.base.address(stack_pointer, frame_pointer), return_address, hook_site };
        if calls.stack.is_full() || calls.stack.last().is_some_and(|top| !top.place.encloses(&place)) {
            return None;
        }
        let treatment = site.treatment.min(calls.treatment);
        match treatment {
            Treatment::Record => calls.log.write_packed(|delta| pack_enter(site.id, delta))?,
            Treatment::Count => counts::add(site.counter?, 1),
            Treatment::Ignore => {}
        }
        calls.stack.push_within_capacity(Open {
            function,
            place,
            name: site.name,
            is_recorded: treatment == Treatment::Record,
        })
    });
    if done.is_none() {
        enter_slowly(function, return_address, stack_pointer, frame_pointer, hook_site);
    }
}

#[inline(never)]
extern "C" fn enter_slowly(function: u64, return_address: u64, stack_pointer: u64, frame_pointer: u64, hook_site: u64) {
    let Some(image) = recorder::image() else { return };
    let done = thread::with(image, |hooks| {
        let known = hooks.sites.get(hook_site).copied().filter(|site| site.function == function);
        let mut site = known.unwrap_or_else(|| learn(image, hooks, function, hook_site));
        let Hooks { sites, calls, .. } = hooks;
        if site.treatment.min(calls.treatment) == Treatment::Count {
            site.counter = calls.counts.counter(image, site.id);
        }
        sites.insert(hook_site, site);
        let place = Place { frame: site.base.address(stack_pointer, frame_pointer), return_address, hook_site };
        calls.close_missed(image, place.frame, |outer| outer.encloses(&place));
        // A null function would read as a region.
        calls.enter(image, function.max(1), place, site.name);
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
    let (base, id) = (FrameBase::at(image, hook_site), name.map_or(0, |name| name.fact.id));
    HookSite { function, base, name, counter: None, id, treatment: Treatment::of(name) }
}

#[cfg_attr(kymo_preload, unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn __cyg_profile_func_exit() {
    jump_with_caller_registers!(exit)
}

extern "C" fn exit(function: u64, _return_address: u64, stack_pointer: u64) {
    let done = thread::if_ready(stack_pointer, |Hooks { calls, .. }| {
        if calls.stack.last().filter(|top| top.function == function && function != 0)?.is_recorded {
            calls.log.write_packed(pack_exit)?;
        }
        calls.stack.truncate(calls.stack.len() - 1);
        Some(())
    });
    if done.is_none() {
        exit_slowly(function.max(1));
    }
}

#[inline(never)]
extern "C" fn exit_slowly(function: u64) {
    let Some(image) = recorder::image() else { return };
    thread::with(image, |Hooks { calls, .. }| match calls.stack.iter().rposition(|open| open.function == function) {
        Some(index) => {
            calls.close_missed_above(image, Some(index));
            calls.close(image, index);
        }
        None => counts::add_repair(image, fact::Name::UNMATCHED_END, &[]),
    });
}
