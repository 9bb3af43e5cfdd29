//! The CUDA driver's functions that kymo has callbacks for, and the role of each.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::api::{self, Cupti, DRIVER_CALLS, Status};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DriverRole {
    Launch,
    GraphLaunch,
    QueuedCopy,
    /// The host waits for it, and for the work that is queued before it.
    BlockingCopy,
    Wait,
    Memory(MemoryCall),
    /// May destroy a context, and with it the records that CUPTI keeps on the device. Without a scope, it only gives
    /// up one reference to the context.
    ContextEnd(Option<Scope>),
    BeginCapture,
    EndCapture,
    InstantiateGraph,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryCall {
    /// Memory that goes with its context.
    Alloc,
    AllocPitched,
    /// Memory that outlives its context.
    AllocFromPool,
    Free,
    /// These five manage virtual memory. It has a handle, and lasts until that is released and nothing maps it.
    Create,
    Retain,
    Release,
    Map,
    Unmap,
}

/// Whose memory a call frees. Its first argument names that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Context,
    Device,
}

/// By how the name begins. The first that fits counts. What follows an underscore is a version, or a kind of default
/// stream. The first versions of `cuMemAlloc` and `cuMemFree` have 32-bit addresses, and are left out.
const RULES: [(&str, DriverRole); 25] = {
    use {DriverRole::*, MemoryCall::*};
    [
        ("cuLaunchKernel", Launch),
        ("cuLaunchCooperativeKernel_", Launch),
        ("cuGraphLaunch_", GraphLaunch),
        ("cuGraphInstantiate", InstantiateGraph),
        ("cuStreamBeginCapture", BeginCapture),
        ("cuStreamEndCapture", EndCapture),
        ("cuCtxSynchronize_", Wait),
        ("cuStreamSynchronize_", Wait),
        ("cuEventSynchronize_", Wait),
        ("cuMemAlloc_v2", Memory(Alloc)),
        ("cuMemAllocManaged_", Memory(Alloc)),
        ("cuMemAllocPitch_v2", Memory(AllocPitched)),
        ("cuMemAllocAsync_", Memory(AllocFromPool)),
        ("cuMemAllocFromPoolAsync_", Memory(AllocFromPool)),
        ("cuMemFree_v2", Memory(Free)),
        ("cuMemFreeAsync_", Memory(Free)),
        ("cuMemCreate_", Memory(Create)),
        ("cuMemRetainAllocationHandle_", Memory(Retain)),
        ("cuMemRelease_", Memory(Release)),
        ("cuMemMap_", Memory(Map)),
        ("cuMemUnmap_", Memory(Unmap)),
        ("cuCtxDestroy_", ContextEnd(Some(Scope::Context))),
        ("cuDevicePrimaryCtxReset_", ContextEnd(Some(Scope::Device))),
        ("cuDevicePrimaryCtxRelease_", ContextEnd(None)),
        ("cuMemcpy", BlockingCopy),
    ]
};

/// By CUPTI's number for the function: 0, or one more than its place in [`RULES`], or [`QUEUED_COPY`].
static RULE_INDICES: [AtomicU8; 2048] = [const { AtomicU8::new(0) }; 2048];
const QUEUED_COPY: u8 = u8::MAX;

fn index_of(function: &[u8]) -> Option<u8> {
    if function.starts_with(b"cuMemcpy") && function.windows(5).any(|part| part == b"Async") {
        return Some(QUEUED_COPY);
    }
    let fits =
        |start: &str| function.starts_with(start.as_bytes()) || start.as_bytes().strip_suffix(b"_") == Some(function);
    RULES.iter().position(|(start, _)| fits(start)).map(|index| index as u8 + 1)
}

#[inline(always)]
fn role_at(index: u8) -> Option<DriverRole> {
    match index {
        QUEUED_COPY => Some(DriverRole::QueuedCopy),
        _ => RULES.get(usize::from(index).checked_sub(1)?).map(|&(_, role)| role),
    }
}

#[inline(always)]
pub fn of(number: u32) -> Option<DriverRole> {
    role_at(RULE_INDICES.get(number as usize)?.load(Relaxed))
}

/// The functions are picked by name, so that those of any version are found. It goes on after an error.
///
/// # Safety
/// `cupti` must have kymo as its subscriber.
pub unsafe fn enable(cupti: &Cupti) -> Result<(), Status> {
    let (mut result, mut is_any_enabled) = (Ok(()), false);
    for (number, stored) in (0..).zip(&RULE_INDICES) {
        let mut name = core::ptr::null();
        // SAFETY: the caller's promise, and CUPTI's names are C strings.
        let status = unsafe {
            match (cupti.callback_name)(DRIVER_CALLS, number, &mut name) {
                api::SUCCESS if !name.is_null() => index_of(CStr::from_ptr(name).to_bytes()).map_or(0, |index| {
                    stored.store(index, Relaxed);
                    is_any_enabled = true;
                    (cupti.enable_callback)(1, cupti.subscriber, DRIVER_CALLS, number)
                }),
                // It has no function of this number.
                api::INVALID_PARAMETER => api::SUCCESS,
                status => status,
            }
        };
        if status != api::SUCCESS {
            result = Err(status);
        }
    }
    // A CUPTI without names says of every number that it has no such function.
    result.and(if is_any_enabled { Ok(()) } else { Err(api::INVALID_PARAMETER) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_and_default_streams_keep_a_role_and_longer_names_do_not_borrow_it() {
        let expected = [
            ("cuLaunchKernelEx_ptsz", Some(DriverRole::Launch)),
            ("cuLaunchCooperativeKernel", Some(DriverRole::Launch)),
            ("cuLaunchCooperativeKernelMultiDevice", None),
            ("cuCtxSynchronize_v2", Some(DriverRole::Wait)),
            ("cuMemcpy", Some(DriverRole::BlockingCopy)),
            ("cuMemcpyDtoH_v2_ptds", Some(DriverRole::BlockingCopy)),
            ("cuMemcpy3DBatchAsync_v2_ptsz", Some(DriverRole::QueuedCopy)),
            ("cuMemAlloc", None),
            ("cuMemAllocHost_v2", None),
            ("cuMemMap", Some(DriverRole::Memory(MemoryCall::Map))),
            ("cuMemMapArrayAsync", None),
        ];
        assert_eq!(expected.map(|(name, _)| (name, index_of(name.as_bytes()).and_then(role_at))), expected);
    }
}
