//! A cache for plain sends and receives. It saves the three look-ups from a handle, peer and tag to a channel.

use kymo_format::mpi::Envelope;
use kymo_mpi_abi::Handle;

use super::HandleTables;
use super::channels::ChannelId;
use super::slab::Key;

const CACHE_ENTRIES: usize = 64;

#[derive(Clone, Copy)]
pub struct Route {
    handle: Handle,
    pub peer: i32,
    pub communicator: Key,
    /// The route is valid while the communicators still have this generation.
    handle_generation: u64,
    pub envelope: Envelope,
    pub channel: ChannelId,
}

pub struct Routes([Option<Route>; CACHE_ENTRIES]);

impl Routes {
    pub const fn new() -> Self {
        Self([None; CACHE_ENTRIES])
    }
}

#[inline(always)]
fn index(handle: Handle, peer: i32, tag: i32) -> usize {
    ((handle >> 4) as usize).wrapping_add(peer as usize).wrapping_add((tag as usize).wrapping_mul(9)) % CACHE_ENTRIES
}

impl HandleTables {
    /// For a peer and tag that are not negative.
    #[inline(always)]
    pub fn route(&mut self, handle: Handle, peer: i32, tag: i32) -> Option<Route> {
        let wanted = (handle, peer, tag, self.communicators.handle_generation);
        let index = index(handle, peer, tag);
        if !matches!(self.routes.0.get(index)?, Some(it) if (it.handle, it.peer, it.envelope.tag, it.handle_generation) == wanted)
        {
            self.look_up_route(handle, peer, tag)?;
        }
        *self.routes.0.get(index)?
    }

    #[inline(never)]
    fn look_up_route(&mut self, handle: Handle, peer: i32, tag: i32) -> Option<()> {
        let (key, handle_generation) = (self.communicators.find(handle)?, self.communicators.handle_generation);
        let communicator = self.communicators.get(key)?;
        let envelope = Envelope { communicator: communicator.number, peer: communicator.world_rank(peer)?, tag };
        let channel = self.channels.find(communicator.set(), peer, tag)?;
        *self.routes.0.get_mut(index(handle, peer, tag))? =
            Some(Route { handle, peer, communicator: key, handle_generation, envelope, channel });
        Some(())
    }

    /// Takes a reference to the route's communicator, if that still exists.
    #[inline(always)]
    pub fn retain(&mut self, route: &Route) -> bool {
        let exists =
            self.communicators.get(route.communicator).is_some_and(|it| it.number == route.envelope.communicator);
        if exists {
            self.communicators.retain(route.communicator);
        }
        exists
    }

    /// Whether the route's communicator still exists, after the tables have been unlocked for a while.
    pub fn is_current(&mut self, route: &Route) -> bool {
        self.communicators.number_of(route.handle) == Some(route.envelope.communicator)
    }
}
