//! Counts the basic blocks of `-fsanitize-coverage=trace-pc`. The linked stub finds this function by name.

use kymo_format::fact::Name;

use crate::arch;
use crate::recorder::{self, counts, names, state};
use crate::regions::open_region::Treatment;
use crate::regions::thread::{self, RegionThread};
use crate::unwind::site;

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __kymo_block(return_address: u64) {
    let done = thread::if_ready(arch::stack_pointer()).and_then(|mut thread| {
        if thread.stack.treatment != Treatment::Ignore {
            counts::add(thread.blocks.get(return_address)?, 1);
        }
        Some(())
    });
    if done.is_none() {
        count_slowly(return_address);
    }
}

#[inline(never)]
extern "C" fn count_slowly(return_address: u64) {
    let Some(image) = recorder::image() else { return };
    let name =
        || Name { kind: Name::BLOCK, frame: site::frame_of(image, return_address.wrapping_sub(1)), ..Name::default() };
    let done = thread::with(image, |RegionThread { blocks, stack, .. }| {
        if stack.treatment != Treatment::Ignore {
            let known = blocks.get(return_address).copied();
            let counter = known.or_else(|| stack.counts.counter(image, names::intern(image, name())?.fact.id))?;
            counts::add(counter, 1);
            blocks.insert(return_address, counter);
        }
        Some(())
    });
    if done.flatten().is_none() && state::current().is_recording() {
        counts::add_shared(image, name());
    }
}
