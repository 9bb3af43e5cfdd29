//! The few calls of MPI that the analysis needs, for a library of any known family.
//!
//! A handle is a pointer in some and an `int` in others. Either fills one register or stack slot, so one signature
//! serves all. An error ends the job, as is MPI's default.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ptr::{null, null_mut};
use std::thread::{self, ThreadId};

use kymo_mpi_abi::{Abi, Handle, LoadedSymbols, Predefined};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

type WorldQuery = unsafe extern "C" fn(Handle, &mut c_int) -> c_int;
type AllToAll = unsafe extern "C" fn(*const c_void, c_int, Handle, *mut c_void, c_int, Handle, Handle) -> c_int;
type SendReceive = unsafe extern "C" fn(
    *const c_void,
    c_int,
    Handle,
    c_int,
    c_int,
    *mut c_void,
    c_int,
    Handle,
    c_int,
    c_int,
    Handle,
    usize,
) -> c_int;

struct Loaded<'a>(&'a Library);

// SAFETY: the addresses are the loader's.
unsafe impl LoadedSymbols for Loaded<'_> {
    fn address(&self, name: &CStr) -> Option<usize> {
        // SAFETY: only the address is taken.
        unsafe { self.0.get::<*const c_void>(name) }.ok().map(|symbol| symbol.addr())
    }
}

pub struct Mpi {
    abi: &'static Abi,
    predefined: Predefined,
    init: unsafe extern "C" fn(*mut c_int, *mut c_void, c_int, *mut c_int) -> c_int,
    finalize: unsafe extern "C" fn() -> c_int,
    rank: WorldQuery,
    size: WorldQuery,
    all_to_all: AllToAll,
    send_receive: SendReceive,
    /// MPI is initialised as `MPI_THREAD_FUNNELED`, so only this thread may call it.
    thread: ThreadId,
}

impl Mpi {
    pub fn load(name: &OsStr) -> Result<Self, String> {
        let cause = |error: libloading::Error| error.source().map_or(error.to_string(), ToString::to_string);
        // SAFETY: it is the site's MPI library, which is made to be loaded. Open MPI's plugins need its symbols global.
        let library = Box::leak(Box::new(unsafe { Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL) }.map_err(cause)?));
        let Some((abi, predefined)) = kymo_mpi_abi::recognise(&Loaded(library)) else {
            return Err(format!(
                "{} is of neither Open MPI's family nor MPICH's, and lacks the standard ABI",
                name.display()
            ));
        };
        // SAFETY: these are the standard's signatures, and the library is never unloaded.
        unsafe {
            Ok(Self {
                abi,
                predefined,
                init: *library.get("MPI_Init_thread").map_err(cause)?,
                finalize: *library.get("MPI_Finalize").map_err(cause)?,
                rank: *library.get("MPI_Comm_rank").map_err(cause)?,
                size: *library.get("MPI_Comm_size").map_err(cause)?,
                all_to_all: *library.get("MPI_Alltoall").map_err(cause)?,
                send_receive: *library.get("MPI_Sendrecv").map_err(cause)?,
                thread: thread::current().id(),
            })
        }
    }

    fn check_thread(&self) {
        assert_eq!(thread::current().id(), self.thread, "MPI is called by the thread that loaded it");
    }

    /// Returns this process's rank, and how many there are.
    pub fn init(&self) -> (usize, usize) {
        self.check_thread();
        let mut provided = 0;
        // SAFETY: the arguments may be null, and `provided` is an int.
        unsafe { (self.init)(null_mut(), null_mut(), self.abi.thread_funneled, &raw mut provided) };
        (self.world_rank(), self.world_size())
    }

    fn world_rank(&self) -> usize {
        let mut rank = 0;
        // SAFETY: the communicator is predefined.
        unsafe { (self.rank)(self.predefined.world, &mut rank) };
        rank as usize
    }

    fn world_size(&self) -> usize {
        let mut size = 0;
        // SAFETY: the communicator is predefined.
        unsafe { (self.size)(self.predefined.world, &mut size) };
        size as usize
    }

    pub fn finalize(&self) {
        self.check_thread();
        // SAFETY: it takes no arguments.
        unsafe { (self.finalize)() };
    }

    /// `MPI_Alltoall` of one number for each rank.
    pub fn exchange_numbers(&self, numbers: &[u64]) -> Vec<u64> {
        self.check_thread();
        assert_eq!(numbers.len(), self.world_size());
        let (Predefined { world, byte, .. }, mut received) = (&self.predefined, vec![0_u64; numbers.len()]);
        let each = size_of::<u64>() as c_int;
        // SAFETY: both buffers have a number for each rank.
        unsafe {
            (self.all_to_all)(numbers.as_ptr().cast(), each, *byte, received.as_mut_ptr().cast(), each, *byte, *world)
        };
        received
    }

    /// `MPI_Sendrecv`. Each side is a peer's rank and a buffer, which must be shorter than 2 GiB.
    pub fn send_and_receive(&self, outgoing: Option<(usize, &[u8])>, incoming: Option<(usize, &mut [u8])>) {
        self.check_thread();
        let (Predefined { world, byte, .. }, &Abi { proc_null, status_ignore, .. }) = (self.predefined, self.abi);
        let (to, sent, length) = outgoing
            .map_or((proc_null, null(), 0), |(rank, it)| (rank as c_int, it.as_ptr().cast(), it.len() as c_int));
        let (from, room, most) = incoming.map_or((proc_null, null_mut(), 0), |(rank, it)| {
            (rank as c_int, it.as_mut_ptr().cast(), it.len() as c_int)
        });
        // SAFETY: each buffer is at least as long as its count, and outlives the call.
        unsafe { (self.send_receive)(sent, length, byte, to, 0, room, most, byte, from, 0, world, status_ignore) };
    }
}
