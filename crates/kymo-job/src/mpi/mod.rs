//! Reads MPI's records: where the program calls MPI, and each thread's events and calls.

mod calls;
mod events;
mod sites;

pub use calls::{Call, CallReader, CallVisitor, Form, OpenCall, polling_ticks};
pub use events::{EventReader, threads};
pub use sites::{Manner, Site, SiteId, Sites};
