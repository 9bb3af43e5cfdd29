//! The initialised MPI library, and the questions that kymo asks it. None of them communicates.
//!
//! A handle is passed only after a call has accepted or returned it, since MPI's answer to a bad one is to abort.

use core::ffi::CStr;
use core::ops::Deref;

use kymo_format::mpi::OUTSIDE;
use kymo_mpi_abi::{Abi, Handle, MAX_STATUS_WORDS, Predefined, Status, Symbols, UNDEFINED};

use crate::os::atomic_ref::AtomicRef;
use crate::os::list::List;
use crate::os::memory;
use crate::os::resolve::{self, LoadedLibrary};
use crate::recorder::Image;
use crate::unwind::site;

static LIBRARY: AtomicRef<Library> = AtomicRef::new();

/// From `MPI_Init` to `MPI_Finalize`, if the library's family is known.
#[inline(always)]
pub fn current() -> Option<&'static Library> {
    LIBRARY.get()
}

pub fn publish(library: Option<&'static Library>) {
    LIBRARY.set(library);
}

macro_rules! queries {
    ($($field:ident: $name:literal,)*) => {
        struct Queries { $($field: usize,)* }

        impl Queries {
            fn find(library: &LoadedLibrary) -> Option<Self> {
                Some(Self { $($field: library.symbol($name)?,)* })
            }
        }
    };
}

queries! {
    is_initialised: c"PMPI_Initialized",
    is_finalized: c"PMPI_Finalized",
    rank: c"PMPI_Comm_rank",
    size: c"PMPI_Comm_size",
    parent: c"PMPI_Comm_get_parent",
    is_inter: c"PMPI_Comm_test_inter",
    group: c"PMPI_Comm_group",
    remote_group: c"PMPI_Comm_remote_group",
    group_size: c"PMPI_Group_size",
    translate: c"PMPI_Group_translate_ranks",
    free_group: c"PMPI_Group_free",
    type_size: c"PMPI_Type_size_x",
    request_status: c"PMPI_Request_get_status",
    error_class: c"PMPI_Error_class",
    was_cancelled: c"PMPI_Test_cancelled",
    elements: c"PMPI_Get_elements_x",
    topology: c"PMPI_Topo_test",
    dimensions: c"PMPI_Cartdim_get",
    shift: c"PMPI_Cart_shift",
    graph_degree: c"PMPI_Graph_neighbors_count",
    graph_neighbours: c"PMPI_Graph_neighbors",
    distributed_degrees: c"PMPI_Dist_graph_neighbors_count",
    distributed_neighbours: c"PMPI_Dist_graph_neighbors",
}

pub struct Library {
    abi: &'static Abi,
    pub predefined: Predefined,
    /// Its module's id.
    pub module: u16,
    queries: Queries,
}

impl Deref for Library {
    type Target = Abi;

    #[inline(always)]
    fn deref(&self) -> &Abi {
        self.abi
    }
}

/// A library's symbols, as the program has them.
struct InProgram<'a>(&'a LoadedLibrary);

// SAFETY: the addresses are the loader's.
unsafe impl Symbols for InProgram<'_> {
    /// A program that is not position-independent has its own copy of an object, which is then the real one.
    fn address(&self, name: &CStr) -> Option<usize> {
        self.0.symbol(name).map(|own| resolve::look_up(libc::RTLD_DEFAULT, name).unwrap_or(own))
    }
}

/// Calls one of [`Queries`] with the arguments that MPI defines for it.
#[inline(always)]
fn ask<const N: usize>(query: usize, arguments: [u64; N]) -> Option<()> {
    let [a, b, c, d, e, f, g] = core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: every caller is in this file, and passes valid handles and places that are large enough.
    let code = unsafe {
        core::mem::transmute::<usize, unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64) -> i32>(query)(
            a, b, c, d, e, f, g,
        )
    };
    (code == 0).then_some(())
}

/// The same for a query whose last argument is its answer.
#[inline(always)]
fn answer<T: Default>(query: usize, about: Handle) -> Option<T> {
    let mut answer = T::default();
    ask(query, [about, &raw mut answer as u64]).map(|()| answer)
}

fn zeroed<T: Copy + Default>(list: &mut List<T>, length: usize) -> Option<&mut [T]> {
    list.truncate(0);
    list.lengthen(length)?;
    Some(list)
}

impl Library {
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

    /// The two questions that may be asked at any time.
    pub fn is_running(&self) -> bool {
        let flag = |query| {
            let mut flag = 0i32;
            ask(query, [&raw mut flag as u64]).map(|()| flag != 0)
        };
        (flag(self.queries.is_initialised), flag(self.queries.is_finalized)) == (Some(true), Some(false))
    }

    /// Whether the whole family is known to share this handle between requests that were over at once.
    #[inline(always)]
    pub fn is_finished_request(&self, request: Handle) -> bool {
        Some(request) == self.predefined.finished_request || self.is_built_in(request)
    }

    /// Leaves the request as it is. The library may advance its other operations meanwhile, as any call may.
    pub fn is_over(&self, request: Handle) -> bool {
        let mut is_over = 0i32;
        ask(self.queries.request_status, [request, &raw mut is_over as u64, self.status_ignore as u64]);
        is_over != 0
    }

    /// For a code that the library gave. It may have to be asked.
    #[inline(always)]
    pub fn class_of(&self, code: i32) -> i32 {
        if code == 0 { 0 } else { self.class_of_error(code) }
    }

    #[cold]
    fn class_of_error(&self, code: i32) -> i32 {
        match self.class_mask {
            Some(mask) => code & mask,
            None => answer(self.queries.error_class, code as u64).unwrap_or(code),
        }
    }

    /// Whether a call did its work. A message that was too long is consumed all the same.
    #[inline(always)]
    pub fn took_place(&self, code: i32) -> bool {
        code == 0 || self.class_of_error(code) == self.truncated
    }

    /// The whole of a status. The library may have to be asked.
    ///
    /// # Safety
    /// `address` must be that of a status which the library has filled in.
    #[inline(always)]
    pub unsafe fn status_at(&self, address: usize) -> Status {
        // SAFETY: the caller's promise.
        let status = unsafe { self.read_status(address) };
        if self.has_opaque_status() {
            let (is_cancelled, bytes) = self.private_part(address as u64);
            return Status { is_cancelled, bytes, ..status };
        }
        status
    }

    #[inline(never)]
    fn private_part(&self, status: u64) -> (bool, u64) {
        let mut bytes = 0i64;
        ask(self.queries.elements, [status, self.predefined.byte, &raw mut bytes as u64]);
        (answer::<i32>(self.queries.was_cancelled, status).is_some_and(|flag| flag != 0), bytes.max(0) as u64)
    }

    pub fn rank(&self, communicator: Handle) -> Option<u32> {
        answer(self.queries.rank, communicator)
    }

    pub fn size(&self, communicator: Handle) -> Option<u32> {
        answer(self.queries.size, communicator)
    }

    /// The intercommunicator to those who spawned this process, if any did.
    pub fn parent(&self) -> Option<Handle> {
        let mut parent: Handle = 0;
        ask(self.queries.parent, [&raw mut parent as u64])?;
        Some(parent).filter(|&parent| parent != self.predefined.no_communicator)
    }

    pub fn is_inter(&self, communicator: Handle) -> bool {
        answer::<i32>(self.queries.is_inter, communicator).is_some_and(|flag| flag != 0)
    }

    /// With no elements, the type need not be valid.
    #[inline(always)]
    pub fn bytes(&self, count: u64, datatype: Handle) -> u64 {
        let size = (count != 0).then(|| answer::<i64>(self.queries.type_size, datatype)).flatten();
        count.saturating_mul(size.unwrap_or(0).max(0) as u64)
    }

    /// `None` if the request is not over.
    pub fn status_of(&self, request: Handle) -> Option<Status> {
        let (mut is_over, mut status) = (0i32, [0u64; MAX_STATUS_WORDS]);
        ask(self.queries.request_status, [request, &raw mut is_over as u64, &raw mut status as u64])?;
        // SAFETY: the status of a request that is over has just been filled in.
        (is_over != 0).then(|| unsafe { self.status_at(&raw const status as usize) })
    }

    /// The world ranks of a communicator's own or remote group.
    pub fn members<'a>(&self, communicator: Handle, is_remote: bool, room: &'a mut List<u32>) -> Option<&'a [u32]> {
        let Queries { group, remote_group, group_size, translate, free_group, .. } = self.queries;
        let mut own: Handle = answer(if is_remote { remote_group } else { group }, communicator)?;
        let mut world: Handle = answer(group, self.predefined.world)?;
        let members = answer::<u32>(group_size, own).and_then(|size| {
            let (ranks, members) = zeroed(room, 2 * size as usize)?.split_at_mut_checked(size as usize)?;
            ranks.iter_mut().zip(0..).for_each(|(place, rank)| *place = rank);
            ask(translate, [own, size.into(), ranks.as_ptr() as u64, world, members.as_mut_ptr() as u64])?;
            members.iter_mut().filter(|rank| **rank as i32 == UNDEFINED).for_each(|rank| *rank = OUTSIDE);
            Some(&*members)
        });
        let _ = [&raw mut own, &raw mut world].map(|group| ask(free_group, [group as u64]));
        members
    }

    /// The sources and destinations of a neighbourhood collective, in the order of its buffers.
    pub fn neighbours<'a>(&self, communicator: Handle, rank: u32, room: &'a mut List<u32>) -> Option<[&'a [u32]; 2]> {
        let (queries, place) = (&self.queries, |ranks: &mut [u32]| ranks.as_mut_ptr() as u64);
        let topology: i32 = answer(queries.topology, communicator)?;
        if topology == self.cartesian {
            let ranks = zeroed(room, 2 * answer::<u32>(queries.dimensions, communicator)? as usize)?;
            for (dimension, [below, above]) in (0..).zip(ranks.as_chunks_mut().0) {
                ask(queries.shift, [communicator, dimension, 1, &raw mut *below as u64, &raw mut *above as u64])?;
            }
            return Some([ranks, ranks]);
        }
        let [mut ins, mut outs, mut is_weighted] = [0u32; 3];
        if topology == self.graph {
            ask(queries.graph_degree, [communicator, rank.into(), &raw mut ins as u64])?;
            let ranks = zeroed(room, ins as usize)?;
            ask(queries.graph_neighbours, [communicator, rank.into(), ins.into(), place(ranks)])?;
            return Some([ranks, ranks]);
        }
        let degrees = [&raw mut ins, &raw mut outs, &raw mut is_weighted].map(|place| place as u64);
        ask(queries.distributed_degrees, [communicator, degrees[0], degrees[1], degrees[2]])?;
        let (sources, rest) = zeroed(room, 2 * (ins + outs) as usize + 1)?.split_at_mut_checked(ins as usize)?;
        let (destinations, weights) = rest.split_at_mut_checked(outs as usize)?;
        let (from, to, unwanted) = (place(sources), place(destinations), place(weights));
        ask(queries.distributed_neighbours, [communicator, ins.into(), from, unwanted, outs.into(), to, unwanted])?;
        Some([sources, destinations])
    }
}
