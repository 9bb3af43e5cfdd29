//! The initialised MPI library, and kymo's own calls of it. None of those communicates.
//!
//! MPI aborts or crashes on an invalid handle, so every method that takes one is unsafe. A handle is known to be valid
//! once a call of the program's has accepted or returned it.

use core::ffi::{CStr, c_int};
use core::ops::Deref;

use kymo_format::mpi::OUTSIDE;
use kymo_mpi_abi::{Abi, Handle, LoadedSymbols, MAX_STATUS_WORDS, Predefined, Status, UNDEFINED};

use crate::os::atomic_ref::AtomicRef;
use crate::os::list::List;
use crate::os::memory;
use crate::os::resolve::{self, LoadedLibrary};
use crate::recorder::Image;
use crate::unwind::site;

static LIBRARY: AtomicRef<MpiLibrary> = AtomicRef::new();

/// From `MPI_Init` to `MPI_Finalize`, if the library's family is known.
#[inline(always)]
pub fn current() -> Option<&'static MpiLibrary> {
    LIBRARY.get()
}

pub fn publish(library: Option<&'static MpiLibrary>) {
    LIBRARY.set(library);
}

/// Declares [`Queries`]. A handle fills one register in every family, so one signature serves all. Where a family's
/// handles have 32 bits, one that is returned goes into the low half of a zeroed [`Handle`].
macro_rules! queries {
    ($($field:ident: $name:literal($($parameter:ty),*);)*) => {
        struct Queries { $($field: unsafe extern "C" fn($($parameter),*) -> c_int,)* }

        impl Queries {
            fn find(library: &LoadedLibrary) -> Option<Self> {
                Some(Self {$(
                    // SAFETY: this is the signature that MPI gives the function.
                    $field: unsafe {
                        core::mem::transmute::<usize, unsafe extern "C" fn($($parameter),*) -> c_int>(library.symbol($name)?)
                    },
                )*})
            }
        }
    };
}

/// The address of an `MPI_Status`, or `MPI_STATUS_IGNORE`.
type StatusAddress = u64;

queries! {
    is_initialised: c"PMPI_Initialized"(&mut c_int);
    is_finalized: c"PMPI_Finalized"(&mut c_int);
    rank: c"PMPI_Comm_rank"(Handle, &mut u32);
    size: c"PMPI_Comm_size"(Handle, &mut u32);
    parent: c"PMPI_Comm_get_parent"(&mut Handle);
    is_inter: c"PMPI_Comm_test_inter"(Handle, &mut c_int);
    group: c"PMPI_Comm_group"(Handle, &mut Handle);
    remote_group: c"PMPI_Comm_remote_group"(Handle, &mut Handle);
    group_size: c"PMPI_Group_size"(Handle, &mut u32);
    translate: c"PMPI_Group_translate_ranks"(Handle, u32, *const u32, Handle, *mut u32);
    free_group: c"PMPI_Group_free"(&mut Handle);
    type_size: c"PMPI_Type_size_x"(Handle, &mut i64);
    request_status: c"PMPI_Request_get_status"(Handle, &mut c_int, StatusAddress);
    error_class: c"PMPI_Error_class"(c_int, &mut c_int);
    was_cancelled: c"PMPI_Test_cancelled"(StatusAddress, &mut c_int);
    elements: c"PMPI_Get_elements_x"(StatusAddress, Handle, &mut i64);
    topology: c"PMPI_Topo_test"(Handle, &mut c_int);
    dimensions: c"PMPI_Cartdim_get"(Handle, &mut u32);
    shift: c"PMPI_Cart_shift"(Handle, c_int, c_int, &mut u32, &mut u32);
    graph_degree: c"PMPI_Graph_neighbors_count"(Handle, u32, &mut u32);
    graph_neighbours: c"PMPI_Graph_neighbors"(Handle, u32, u32, *mut u32);
    distributed_degrees: c"PMPI_Dist_graph_neighbors_count"(Handle, &mut u32, &mut u32, &mut c_int);
    distributed_neighbours: c"PMPI_Dist_graph_neighbors"(Handle, u32, *mut u32, *mut u32, u32, *mut u32, *mut u32);
}

/// A rank within one communicator. A bare `u32` is a rank in `MPI_COMM_WORLD`, as records have them.
#[derive(Clone, Copy, PartialEq)]
pub struct LocalRank(pub u32);

impl LocalRank {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub struct MpiLibrary {
    abi: &'static Abi,
    pub predefined: Predefined,
    /// Its module's id.
    pub module: u16,
    queries: Queries,
}

impl Deref for MpiLibrary {
    type Target = Abi;

    #[inline(always)]
    fn deref(&self) -> &Abi {
        self.abi
    }
}

/// A library's symbols, as the program has them.
struct InProgram<'a>(&'a LoadedLibrary);

// SAFETY: the addresses are the loader's.
unsafe impl LoadedSymbols for InProgram<'_> {
    /// A program that is not position-independent has its own copy of an object, which is then the real one.
    fn address(&self, name: &CStr) -> Option<usize> {
        self.0.symbol(name).map(|own| resolve::first_definition(name).unwrap_or(own))
    }
}

fn succeeded(code: c_int) -> Option<()> {
    (code == 0).then_some(())
}

/// Calls a query whose last argument is its result.
///
/// # Safety
/// `about` must be valid for the query.
#[inline(always)]
unsafe fn result_of<A, T: Default>(query: unsafe extern "C" fn(A, &mut T) -> c_int, about: A) -> Option<T> {
    let mut result = T::default();
    // SAFETY: the caller's promise.
    succeeded(unsafe { query(about, &mut result) }).map(|()| result)
}

fn zeroed<T: Copy + Default>(list: &mut List<T>, length: usize) -> Option<&mut [T]> {
    list.truncate(0);
    list.lengthen(length)?;
    Some(list)
}

impl MpiLibrary {
    /// `None` for a library of no known family.
    pub fn recognise(image: &Image, caller: u64) -> Option<&'static Self> {
        let address = resolve::find(c"PMPI_Comm_rank", caller)?;
        let library = LoadedLibrary::at(address)?;
        let (abi, predefined) = kymo_mpi_abi::recognise(&InProgram(&library))?;
        memory::leak(Self {
            abi,
            predefined,
            module: site::frame_of(image, address as u64).module(),
            queries: Queries::find(&library)?,
        })
        .filter(|library| library.is_running())
    }

    /// Whether it has been initialised, and not yet finalized.
    pub fn is_running(&self) -> bool {
        let (mut is_initialised, mut is_finalized) = (0, 1);
        // SAFETY: these two may be called at any time.
        unsafe {
            (self.queries.is_initialised)(&mut is_initialised);
            (self.queries.is_finalized)(&mut is_finalized);
        }
        is_initialised != 0 && is_finalized == 0
    }

    /// Whether every library of the family returns this one handle for operations that complete immediately.
    #[inline(always)]
    pub fn is_shared_completed_request(&self, request: Handle) -> bool {
        Some(request) == self.predefined.completed_request || self.is_built_in_request(request)
    }

    /// The class of an error code that the library returned.
    #[inline(always)]
    pub fn class_of(&self, code: i32) -> i32 {
        if code == 0 { 0 } else { self.class_of_error(code) }
    }

    #[cold]
    fn class_of_error(&self, code: i32) -> i32 {
        match self.class_mask {
            Some(mask) => code & mask,
            // SAFETY: it takes a plain number.
            None => unsafe { result_of(self.queries.error_class, code) }.unwrap_or(code),
        }
    }

    /// Whether a call did its work. A receive that fails with `MPI_ERR_TRUNCATE` has still consumed its message.
    #[inline(always)]
    pub fn took_effect(&self, code: i32) -> bool {
        code == 0 || self.class_of_error(code) == self.truncated
    }

    /// The intercommunicator to the processes that spawned this one, if any did.
    pub fn parent(&self) -> Option<Handle> {
        let mut parent = 0;
        // SAFETY: it takes no handle.
        succeeded(unsafe { (self.queries.parent)(&mut parent) })?;
        Some(parent).filter(|&parent| parent != self.predefined.null_communicator)
    }

    /// Reads a status, through the library where its layout is private.
    ///
    /// # Safety
    /// `address` must be that of a status.
    #[inline(always)]
    pub unsafe fn status_at(&self, address: usize) -> Status {
        // SAFETY: the caller's promise.
        unsafe {
            let status = self.read_status(address);
            if self.has_opaque_status() { self.with_private_fields(status, address as StatusAddress) } else { status }
        }
    }

    /// # Safety
    /// As for [`Self::status_at`].
    #[inline(never)]
    unsafe fn with_private_fields(&self, public: Status, address: StatusAddress) -> Status {
        let mut bytes = 0;
        // SAFETY: the caller's promise, and the type is predefined.
        let was_cancelled = unsafe {
            (self.queries.elements)(address, self.predefined.byte, &mut bytes);
            result_of(self.queries.was_cancelled, address)
        };
        Status { is_cancelled: was_cancelled.is_some_and(|flag| flag != 0), bytes: bytes.max(0) as u64, ..public }
    }

    /// Tests a request without freeing it. The library may advance its other operations meanwhile, as in any call.
    ///
    /// # Safety
    /// `request` must be valid.
    pub unsafe fn is_complete(&self, request: Handle) -> bool {
        let mut is_complete = 0;
        // SAFETY: the caller's promise.
        unsafe { (self.queries.request_status)(request, &mut is_complete, self.status_ignore as StatusAddress) };
        is_complete != 0
    }

    /// `None` if the request is not complete.
    ///
    /// # Safety
    /// `request` must be valid.
    pub unsafe fn status_of(&self, request: Handle) -> Option<Status> {
        let (mut is_complete, mut status) = (0, [0u64; MAX_STATUS_WORDS]);
        // SAFETY: the caller's promise, and the array holds a status of any family.
        unsafe {
            succeeded((self.queries.request_status)(request, &mut is_complete, &raw mut status as StatusAddress))?;
            (is_complete != 0).then(|| self.status_at(&raw const status as usize))
        }
    }

    /// The size of `count` elements.
    ///
    /// # Safety
    /// `datatype` must be valid, unless `count` is 0.
    #[inline(always)]
    pub unsafe fn bytes(&self, count: u64, datatype: Handle) -> u64 {
        // SAFETY: the caller's promise.
        let size = if count == 0 { None } else { unsafe { result_of(self.queries.type_size, datatype) } };
        count.saturating_mul(size.unwrap_or(0).max(0) as u64)
    }

    /// This process's rank in `MPI_COMM_WORLD`, and the size of that.
    pub fn world_rank_and_size(&self) -> [Option<u32>; 2] {
        // SAFETY: the communicator is predefined.
        [self.queries.rank, self.queries.size].map(|query| unsafe { result_of(query, self.predefined.world) })
    }

    /// # Safety
    /// `communicator` must be valid.
    pub unsafe fn rank(&self, communicator: Handle) -> Option<LocalRank> {
        // SAFETY: the caller's promise.
        unsafe { result_of(self.queries.rank, communicator) }.map(LocalRank)
    }

    /// # Safety
    /// `communicator` must be valid.
    pub unsafe fn is_inter(&self, communicator: Handle) -> bool {
        // SAFETY: the caller's promise.
        unsafe { result_of(self.queries.is_inter, communicator) }.is_some_and(|flag| flag != 0)
    }

    /// The world ranks of a communicator's own or remote group.
    ///
    /// # Safety
    /// `communicator` must be valid, and an intercommunicator if `is_remote`.
    pub unsafe fn members<'a>(
        &self,
        communicator: Handle,
        is_remote: bool,
        room: &'a mut List<u32>,
    ) -> Option<&'a [u32]> {
        let Queries { group, remote_group, group_size, translate, free_group, .. } = self.queries;
        // SAFETY: the caller's promise. The groups are new, and both arrays have an element for each member.
        unsafe {
            let mut own = result_of(if is_remote { remote_group } else { group }, communicator)?;
            let mut world = result_of(group, self.predefined.world)?;
            let members = result_of(group_size, own).and_then(|size| {
                let (ranks, members) = zeroed(room, 2 * size as usize)?.split_at_mut_checked(size as usize)?;
                ranks.iter_mut().zip(0..).for_each(|(place, rank)| *place = rank);
                succeeded(translate(own, size, ranks.as_ptr(), world, members.as_mut_ptr()))?;
                members.iter_mut().filter(|rank| **rank as i32 == UNDEFINED).for_each(|rank| *rank = OUTSIDE);
                Some(&*members)
            });
            free_group(&mut own);
            free_group(&mut world);
            members
        }
    }

    /// The sources and destinations of a neighbourhood collective, as local ranks in the order of its buffers.
    ///
    /// # Safety
    /// `communicator` must be valid and have a topology, and `rank` must be this process's in it.
    pub unsafe fn neighbours<'a>(
        &self,
        communicator: Handle,
        rank: LocalRank,
        room: &'a mut List<u32>,
    ) -> Option<[&'a [u32]; 2]> {
        let (queries, mut in_degree, mut out_degree) = (&self.queries, 0, 0);
        // SAFETY: the caller's promise, and each array is as long as the library has just said.
        unsafe {
            let topology = result_of(queries.topology, communicator)?;
            if topology == self.cartesian {
                let ranks = zeroed(room, 2 * result_of(queries.dimensions, communicator)? as usize)?;
                for (dimension, [below, above]) in (0..).zip(ranks.as_chunks_mut().0) {
                    succeeded((queries.shift)(communicator, dimension, 1, below, above))?;
                }
                return Some([ranks, ranks]);
            }
            if topology == self.graph {
                succeeded((queries.graph_degree)(communicator, rank.0, &mut in_degree))?;
                let ranks = zeroed(room, in_degree as usize)?;
                succeeded((queries.graph_neighbours)(communicator, rank.0, in_degree, ranks.as_mut_ptr()))?;
                return Some([ranks, ranks]);
            }
            succeeded((queries.distributed_degrees)(communicator, &mut in_degree, &mut out_degree, &mut 0))?;
            let room = zeroed(room, 2 * (in_degree + out_degree) as usize + 1)?;
            let (sources, rest) = room.split_at_mut_checked(in_degree as usize)?;
            let (destinations, weights) = rest.split_at_mut_checked(out_degree as usize)?;
            let (from, to, unused) = (sources.as_mut_ptr(), destinations.as_mut_ptr(), weights.as_mut_ptr());
            succeeded((queries.distributed_neighbours)(communicator, in_degree, from, unused, out_degree, to, unused))?;
            Some([sources, destinations])
        }
    }
}
