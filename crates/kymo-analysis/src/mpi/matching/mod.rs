//! Reads a world's lanes side by side, and finds whom each call waited for.
//!
//! | Module | Job |
//! |---|---|
//! | `announce` | Reads a lane's calls ahead, and lists their sends, receives and collectives. |
//! | `order` | Takes up calls once all that began before their return has been announced. |
//! | `judge` | Finds the last partner of one call. |

mod announce;
mod judge;
mod order;
mod outcome;

use std::collections::VecDeque;
use std::ops::Range;

use kymo_format::mpi::Event;
use rustc_hash::FxHashMap;

use super::flights::{FlightId, Flights};
use super::identities::Identities;
use super::meetings::{Meetings, Seat};
use super::sites::SiteId;
use super::steps::{Form, Step, Steps};
use super::time::{Correction, Time};
use super::worlds::World;
use crate::Analysis;
pub use outcome::{Outcome, Transfer, Wait, WaitKind};

/// Taking several calls of a lane at once keeps its state in the cache.
pub const BATCH: usize = 32;
/// Calls read ahead, over all lanes and in one.
const MOST_AHEAD: usize = 1 << 20;
const MOST_AHEAD_IN_LANE: usize = 1 << 12;

/// What a call could not return without.
#[derive(Clone, Copy)]
enum Need {
    Receive(FlightId),
    Probe(FlightId),
    Send(FlightId),
    Collective(Seat),
    Unmatchable,
}

pub struct Lane<'a> {
    pub steps: Steps<'a>,
    member: usize,
    /// Read and announced, each with how many of `needs` are its own.
    ahead: VecDeque<(Step, usize)>,
    needs: VecDeque<Need>,
}

impl Lane<'_> {
    /// The entry to its first call that has not been taken up.
    #[inline]
    pub fn next_entered(&self) -> Option<Time> {
        self.ahead.front().map(|(step, _)| step.entered)
    }

    /// That call's return. Polls are judged by the call that ends them, and so not before it returns.
    #[inline]
    fn due(&self) -> Option<Time> {
        let (step, _) = self.ahead.front()?;
        Some(if let (Form::Polls(_), Some((next, _))) = (step.form, self.ahead.get(1)) { next } else { step }.exited)
    }
}

pub struct Matcher<'a> {
    world: &'a World<'a>,
    pub lanes: Vec<Lane<'a>>,
    /// For each member of the world.
    lanes_of: Vec<Range<usize>>,
    has_gaps: Vec<bool>,
    world_has_gaps: bool,
    identities: Identities<'a>,
    flights: Flights,
    meetings: Meetings,
    doubts: FxHashMap<FlightId, (u32, SiteId, Range<Time>)>,
    /// Sends that turned out to have waited, after it was too late to say for what: the lane, site and time.
    pub overlooked: FxHashMap<(u32, SiteId), Time>,
    most_ahead: usize,
    deeds: Vec<Event>,
}

impl<'a> Matcher<'a> {
    /// `corrections` has one for each member.
    pub fn new(analysis: &'a Analysis, world: &'a World<'a>, corrections: &'a [Correction]) -> Self {
        let (mut lanes, mut lanes_of) = (Vec::new(), Vec::new());
        for (member, process) in world.members.iter().enumerate() {
            let lane = |steps| Lane { steps, member, ahead: VecDeque::new(), needs: VecDeque::new() };
            let first = lanes.len();
            lanes.extend(Steps::of(process, &corrections[member], &analysis.mpi.sites).map(lane));
            lanes_of.push(first..lanes.len());
        }
        let has_gaps: Vec<bool> = world.members.iter().map(|process| analysis.has_mpi_gaps(process)).collect();
        let mut matcher = Self {
            world,
            most_ahead: (MOST_AHEAD / lanes.len().max(1)).clamp(2 * BATCH, MOST_AHEAD_IN_LANE),
            lanes,
            lanes_of,
            world_has_gaps: has_gaps.contains(&true) || world.members.len() < world.size as usize,
            has_gaps,
            identities: Identities::new(analysis, world),
            flights: Flights::new(world.members.len()),
            meetings: Meetings::default(),
            doubts: FxHashMap::default(),
            overlooked: FxHashMap::default(),
            deeds: Vec::new(),
        };
        (0..matcher.lanes.len()).for_each(|lane| _ = matcher.read(lane, BATCH));
        matcher
    }
}
