//! The memory that the process holds on its devices, and which host arrays have been transferred before.
//!
//! Any thread may free what another allocated, so this has a lock. It is never held across a call, and the tracker
//! keeps a signal handler from taking it twice.

use kymo_format::device::Device;

use crate::os::list::List;
use crate::os::map::Map;
use crate::os::spin_lock::SpinLock;

/// Anything smaller may be a scalar, a pointer or an array's descriptor, which no data region saves.
const MIN_ARRAY_BYTES: u64 = 1024;
/// Past this, the arrays are forgotten and learnt again.
const MAX_ARRAYS: usize = 1 << 15;
const PROBES: usize = 16;
/// This many probes may differ in an array that still counts as unchanged, since the host fills in halos.
const MAX_CHANGED_PROBES: usize = 2;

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
pub struct VirtualMapping {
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
        (bytes >= MIN_ARRAY_BYTES).then(|| Self(core::array::from_fn(word)))
    }

    fn resembles(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).filter(|(a, b)| a != b).count() <= MAX_CHANGED_PROBES
    }
}

/// One transfer, seen from the host.
pub struct HostTransfer {
    pub is_upload: bool,
    pub host_address: u64,
    pub bytes: u64,
    /// Absent where the host's copy cannot be read.
    pub fingerprint: Option<Fingerprint>,
}

#[derive(Clone, Copy)]
struct TransferHistory {
    bytes: u64,
    fingerprint: Option<Fingerprint>,
    was_downloaded: bool,
    /// Whether it was uploaded again unchanged, so that its last download served only to keep it between two kernels.
    was_uploaded_again: bool,
}

pub struct DeviceAllocations {
    /// By address on the device, or by handle.
    allocations: Map<Allocation>,
    /// By address on the device.
    mappings: Map<VirtualMapping>,
    /// Room for the addresses that `free_bound` frees.
    to_free: List<u64>,
    /// By device.
    held_bytes: Map<u64>,
    /// By address on the host.
    arrays: Map<TransferHistory>,
    array_count: usize,
}

static ALLOCATIONS: SpinLock<DeviceAllocations> = SpinLock::new(DeviceAllocations::new());

pub fn with<T>(work: impl FnOnce(&mut DeviceAllocations) -> T) -> T {
    ALLOCATIONS.with(work)
}

/// A forked child has no device memory.
///
/// # Safety
/// This must be a forked child, with one thread.
pub unsafe fn forget() {
    // SAFETY: a thread that held the lock does not exist here.
    unsafe { ALLOCATIONS.force_unlock() };
    with(|table| *table = DeviceAllocations::new());
}

impl DeviceAllocations {
    const fn new() -> Self {
        Self {
            allocations: Map::new(),
            mappings: Map::new(),
            to_free: List::new(),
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

    /// Frees what is bound to a context, where `should_free` says so. Returns its device and bytes.
    pub fn free_bound(&mut self, should_free: impl Fn(&Allocation) -> bool) -> Option<(Device, u64)> {
        for (address, allocation) in self.allocations.entries() {
            if allocation.context != 0 && should_free(allocation) {
                self.to_free.push(address);
            }
        }
        let (mut device, mut bytes) = (None, 0u64);
        while let Some(&address) = self.to_free.last() {
            self.to_free.pop();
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
        self.mappings.insert(address, VirtualMapping { handle, bytes });
    }

    /// The caller must still release the mapping's reference.
    pub fn unmap(&mut self, address: u64) -> Option<VirtualMapping> {
        self.mappings.remove(address)
    }

    /// Whether a data region around this transfer and the array's earlier ones would have saved one of them.
    pub fn is_repeat(&mut self, &HostTransfer { is_upload, host_address, bytes, fingerprint }: &HostTransfer) -> bool {
        if bytes < MIN_ARRAY_BYTES {
            return false;
        }
        let known = self.arrays.get(host_address).copied();
        self.array_count += usize::from(known.is_none());
        if self.array_count > MAX_ARRAYS {
            self.arrays.clear();
            self.array_count = 1;
        }
        let known = known.filter(|array| array.bytes == bytes);
        let is_unchanged =
            |array: &TransferHistory| array.fingerprint.zip(fingerprint).is_none_or(|(a, b)| a.resembles(&b));
        let (is_repeat, was_downloaded) = match is_upload {
            true => known.filter(is_unchanged).map_or((false, false), |array| (true, array.was_downloaded)),
            false => (known.is_some_and(|array| array.was_uploaded_again), true),
        };
        let was_uploaded_again = is_upload && was_downloaded;
        self.arrays.insert(host_address, TransferHistory { bytes, fingerprint, was_downloaded, was_uploaded_again });
        is_repeat
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transfer_repeats(table: &mut DeviceAllocations, is_upload: bool, array: &[u64]) -> bool {
        let (host_address, bytes) = (array.as_ptr() as u64, size_of_val(array) as u64);
        // SAFETY: the array's own bytes.
        let fingerprint = unsafe { Fingerprint::of(host_address, bytes) };
        table.is_repeat(&HostTransfer { is_upload, host_address, bytes, fingerprint })
    }

    #[test]
    fn a_round_trip_repeats_although_the_device_and_a_halo_change_the_array() {
        let (mut table, mut array) = (DeviceAllocations::new(), [0; 4096]);
        for step in 0..4 {
            array[..64].fill(99 + step);
            assert_eq!(transfer_repeats(&mut table, true, &array), step > 0);
            array.fill(step + 1);
            assert_eq!(transfer_repeats(&mut table, false, &array), step > 0);
        }
    }

    #[test]
    fn what_the_host_rewrites_or_only_fetches_does_not_repeat() {
        let (mut table, mut input, output) = (DeviceAllocations::new(), [0; 128], [0; 128]);
        for step in 0..4 {
            input.fill(step + 1);
            assert!(!transfer_repeats(&mut table, true, &input) && !transfer_repeats(&mut table, false, &input));
            assert!(!transfer_repeats(&mut table, false, &output));
        }
    }
}
