//! Remembers where recent blocking messages went, to spare each the look-ups of its communicator, peer and channel.

use kymo_format::mpi::Envelope;
use kymo_mpi_abi::Handle;

use super::Book;
use super::channels::Line;

const PLACES: usize = 64;

#[derive(Clone, Copy)]
pub struct Route {
    handle: Handle,
    peer: i32,
    /// Of the communicators' handles, when it was looked up.
    naming: u64,
    pub envelope: Envelope,
    pub line: Line,
}

pub struct Routes([Option<Route>; PLACES]);

impl Routes {
    pub const fn new() -> Self {
        Self([None; PLACES])
    }
}

#[inline(always)]
fn place(handle: Handle, peer: i32, tag: i32) -> usize {
    ((handle >> 4) as usize).wrapping_add(peer as usize).wrapping_add((tag as usize).wrapping_mul(9)) % PLACES
}

impl Book {
    /// For a peer and tag that are not negative.
    #[inline(always)]
    pub fn route(&mut self, handle: Handle, peer: i32, tag: i32) -> Option<Route> {
        let wanted = (handle, peer, tag, self.communicators.naming);
        let place = place(handle, peer, tag);
        if !matches!(self.routes.0.get(place)?, Some(it) if (it.handle, it.peer, it.envelope.tag, it.naming) == wanted)
        {
            self.look_up_route(handle, peer, tag)?;
        }
        *self.routes.0.get(place)?
    }

    #[inline(never)]
    fn look_up_route(&mut self, handle: Handle, peer: i32, tag: i32) -> Option<()> {
        let (key, naming) = (self.communicators.find(handle)?, self.communicators.naming);
        let communicator = self.communicators.get(key)?;
        let envelope = Envelope { communicator: communicator.number, peer: communicator.world_rank(peer)?, tag };
        let line = self.channels.line(communicator.space(), peer, tag)?;
        *self.routes.0.get_mut(place(handle, peer, tag))? = Some(Route { handle, peer, naming, envelope, line });
        Some(())
    }

    /// Whether the route's communicator is still there, for a call that has been away from the book.
    pub fn is_current(&mut self, route: &Route) -> bool {
        self.communicators.number_of(route.handle) == Some(route.envelope.communicator)
    }
}
