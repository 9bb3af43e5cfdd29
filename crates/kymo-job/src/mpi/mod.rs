//! Reads MPI's records: which processes form a world, where they call MPI, and each thread's calls.

mod events;
mod sites;
mod steps;

pub use events::Events;
pub use sites::{Manner, Site, SiteId, Sites, short_site};
pub use steps::{Form, Step, Steps, polling_ticks};
