//! What the process holds on its devices, and which arrays have crossed before.
//!
//! Any thread may free what another allocated, so this has a lock. It is never held across a call, and the tracker
//! keeps a signal handler from taking it twice.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use kymo_format::device::Device;

use crate::os::list::List;
use crate::os::map::Map;

/// Anything smaller may be a scalar, a pointer or an array's descriptor, which no data region saves.
const LEAST_ARRAY_BYTES: u64 = 1024;
/// Past this, the arrays are forgotten and learnt again.
const MOST_ARRAYS: usize = 1 << 15;
const PROBES: usize = 16;
/// So many may differ in an array that counts as unchanged, since the host fills in halos.
const MOST_CHANGED_PROBES: usize = 2;

#[derive(Clone, Copy)]
pub struct Allocation {
    pub device: Device,
    pub bytes: u64,
    pub site: u32,
    /// The CUDA context whose end frees it, or 0.
    pub context: u64,
    /// Its handles and mappings, where it is CUDA's virtual memory.
    references: u32,
}

impl Allocation {
    pub fn new(device: Device, bytes: u64, site: u32) -> Self {
        Self { device, bytes, site, context: 0, references: 1 }
    }
}

/// A range of addresses that CUDA's virtual memory is mapped to.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub handle: u64,
    pub bytes: u64,
}

/// A few words from all over an array, which tell whether the host has rewritten it.
#[derive(Clone, Copy)]
pub struct Fingerprint([u32; PROBES]);

impl Fingerprint {
    /// # Safety
    /// The bytes must be readable.
    pub unsafe fn of(start: u64, bytes: u64) -> Option<Self> {
        let word = |probe: usize| {
            // An odd stride keeps the probes from all falling on one edge of a grid.
            let index = (bytes / 8 / (PROBES as u64 + 1) - 1) | 1;
            // SAFETY: the caller's promise; the last probe lies a stride before the end.
            let word = unsafe { (start as *const u64).add(index as usize * (probe + 1)).read_unaligned() };
            (kymo_format::scatter(word) >> 32) as u32
        };
        (bytes >= LEAST_ARRAY_BYTES).then(|| Self(core::array::from_fn(word)))
    }

    fn resembles(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).filter(|(a, b)| a != b).count() <= MOST_CHANGED_PROBES
    }
}

/// One transfer, seen from the host.
pub struct Crossing {
    pub is_upload: bool,
    pub host_address: u64,
    pub bytes: u64,
    /// Absent where the host's copy cannot be read.
    pub fingerprint: Option<Fingerprint>,
}

#[derive(Clone, Copy)]
struct Array {
    bytes: u64,
    fingerprint: Option<Fingerprint>,
    has_come_down: bool,
    /// Whether it went up again unchanged, so that its last download served only to carry it over.
    has_returned: bool,
}

pub struct Ledger {
    /// By address on the device, or by handle.
    allocations: Map<Allocation>,
    /// By address on the device.
    mappings: Map<Mapping>,
    /// Room for the addresses that `free_bound` frees.
    doomed: List<u64>,
    /// By device.
    held_bytes: Map<u64>,
    /// By address on the host.
    arrays: Map<Array>,
    array_count: usize,
}

struct Locked(AtomicBool, UnsafeCell<Ledger>);
// SAFETY: only the thread that set the flag touches the ledger.
unsafe impl Sync for Locked {}

static LEDGER: Locked = Locked(AtomicBool::new(false), UnsafeCell::new(Ledger::new()));

pub fn with<T>(work: impl FnOnce(&mut Ledger) -> T) -> T {
    while LEDGER.0.swap(true, Acquire) {
        rustix::thread::sched_yield();
    }
    // SAFETY: this thread holds the lock.
    let result = work(unsafe { &mut *LEDGER.1.get() });
    LEDGER.0.store(false, Release);
    result
}

/// For a forked child, which has no device memory. A thread that it lacks may have held the lock.
pub fn forget() {
    LEDGER.0.store(false, Release);
    with(|ledger| *ledger = Ledger::new());
}

impl Ledger {
    const fn new() -> Self {
        Self {
            allocations: Map::new(),
            mappings: Map::new(),
            doomed: List::new(),
            held_bytes: Map::new(),
            arrays: Map::new(),
            array_count: 0,
        }
    }

    pub fn held_bytes(&mut self, device: Device) -> u64 {
        self.change(device, |held| held)
    }

    fn change(&mut self, device: Device, change: impl FnOnce(u64) -> u64) -> u64 {
        let key = device.to_number() + 1;
        let held = change(self.held_bytes.get(key).map_or(0, |held| *held));
        self.held_bytes.insert(key, held);
        held
    }

    /// Returns what the device holds now.
    pub fn allocate(&mut self, address: u64, allocation: Allocation) -> u64 {
        // An address that is handed out again was freed unseen.
        self.free(address);
        let added = self.allocations.insert(address, allocation).map_or(0, |kept| kept.bytes);
        self.change(allocation.device, |held| held.saturating_add(added))
    }

    pub fn free(&mut self, address: u64) -> Option<Allocation> {
        let allocation = self.allocations.remove(address)?;
        self.change(allocation.device, |held| held.saturating_sub(allocation.bytes));
        Some(allocation)
    }

    pub fn bind(&mut self, address: u64, context: u64) {
        if let Some(allocation) = self.allocations.get(address) {
            allocation.context = context;
        }
    }

    /// Frees what is bound to a context, where `is_doomed` says so. Returns its device and bytes.
    pub fn free_bound(&mut self, is_doomed: impl Fn(&Allocation) -> bool) -> Option<(Device, u64)> {
        for (address, allocation) in self.allocations.entries() {
            if allocation.context != 0 && is_doomed(allocation) {
                self.doomed.push(address);
            }
        }
        let (mut device, mut bytes) = (None, 0u64);
        while let Some(&address) = self.doomed.last() {
            self.doomed.pop();
            if let Some(freed) = self.free(address) {
                (device, bytes) = (Some(freed.device), bytes.saturating_add(freed.bytes));
            }
        }
        Some((device?, bytes))
    }

    pub fn retain(&mut self, handle: u64) {
        if let Some(allocation) = self.allocations.get(handle) {
            allocation.references = allocation.references.saturating_add(1);
        }
    }

    /// Whether that was the last reference, so that the memory is to be freed.
    pub fn release(&mut self, handle: u64) -> bool {
        self.allocations.get(handle).is_some_and(|allocation| {
            allocation.references = allocation.references.saturating_sub(1);
            allocation.references == 0
        })
    }

    pub fn map(&mut self, address: u64, bytes: u64, handle: u64) {
        self.retain(handle);
        self.mappings.insert(address, Mapping { handle, bytes });
    }

    /// Its reference is still to be released.
    pub fn unmap(&mut self, address: u64) -> Option<Mapping> {
        self.mappings.remove(address)
    }

    /// Whether a data region around this crossing and the array's earlier ones would have saved one of them.
    pub fn is_repeat(&mut self, &Crossing { is_upload, host_address, bytes, fingerprint }: &Crossing) -> bool {
        if bytes < LEAST_ARRAY_BYTES {
            return false;
        }
        let known = self.arrays.get(host_address).copied();
        self.array_count += usize::from(known.is_none());
        if self.array_count > MOST_ARRAYS {
            self.arrays.clear();
            self.array_count = 1;
        }
        let known = known.filter(|array| array.bytes == bytes);
        let is_unchanged = |array: &Array| array.fingerprint.zip(fingerprint).is_none_or(|(a, b)| a.resembles(&b));
        let (is_repeat, has_come_down) = match is_upload {
            true => known.filter(is_unchanged).map_or((false, false), |array| (true, array.has_come_down)),
            false => (known.is_some_and(|array| array.has_returned), true),
        };
        let has_returned = is_upload && has_come_down;
        self.arrays.insert(host_address, Array { bytes, fingerprint, has_come_down, has_returned });
        is_repeat
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cross(ledger: &mut Ledger, is_upload: bool, array: &[u64]) -> bool {
        let (host_address, bytes) = (array.as_ptr() as u64, size_of_val(array) as u64);
        // SAFETY: the array's own bytes.
        let fingerprint = unsafe { Fingerprint::of(host_address, bytes) };
        ledger.is_repeat(&Crossing { is_upload, host_address, bytes, fingerprint })
    }

    #[test]
    fn a_round_trip_repeats_although_the_device_and_a_halo_change_the_array() {
        let (mut ledger, mut array) = (Ledger::new(), [0; 4096]);
        for step in 0..4 {
            array[..64].fill(99 + step);
            assert_eq!(cross(&mut ledger, true, &array), step > 0);
            array.fill(step + 1);
            assert_eq!(cross(&mut ledger, false, &array), step > 0);
        }
    }

    #[test]
    fn what_the_host_rewrites_or_only_fetches_does_not_repeat() {
        let (mut ledger, mut input, output) = (Ledger::new(), [0; 128], [0; 128]);
        for step in 0..4 {
            input.fill(step + 1);
            assert!(!cross(&mut ledger, true, &input) && !cross(&mut ledger, false, &input));
            assert!(!cross(&mut ledger, false, &output));
        }
    }
}
