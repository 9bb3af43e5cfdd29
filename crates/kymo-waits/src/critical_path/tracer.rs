//! Traces the path backwards from the last entry to `MPI_Finalize`: wherever the lane on it waited, it moves to the lane
//! that was waited for. Waits and legs pass through temporary files, so memory does not grow with the run.

use std::io;
use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::spill::Spill;
use crate::matching::Shard;
use crate::roster::Roster;
use kymo_job::{Clock, Time};

/// From `time` on, the path may go on in `lane`, having been in `from`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, Serialize, Deserialize)]
#[repr(C)]
struct Handover {
    time: Time,
    lane: u32,
    from: u32,
}

/// Finds the path, on the first process of the cluster, from the rounds of a matcher.
pub struct Tracer<'a> {
    roster: &'a Roster<'a>,
    waits: io::Result<Spill<Handover>>,
    /// By lane: the entry to its last call.
    last_entries: Vec<Option<Time>>,
}

/// One world's path.
pub struct Legs {
    /// The earliest is on top.
    handovers: Spill<Handover>,
    first_lane: Option<u32>,
    span: Range<Time>,
}

impl<'a> Tracer<'a> {
    pub fn new(roster: &'a Roster<'a>) -> Self {
        Self { roster, waits: Ok(Spill::default()), last_entries: vec![None; roster.owners.len()] }
    }

    pub fn add_round(&mut self, shards: &[Shard]) {
        let (cluster, lanes) = (self.roster.cluster, || shards.par_iter().flat_map_iter(|shard| &shard.lanes));
        let last_entries = lanes().filter_map(|lane| Some((lane.number, lane.last_call()?.entered)));
        for (lane, entered) in cluster.gather_at_first(last_entries.collect()) {
            self.last_entries[lane as usize] = Some(entered);
        }
        let waits = lanes().flat_map_iter(|lane| {
            let waits = lane.waits().filter(|(step, ..)| step.is_all_mpi());
            waits.map(|(step, _, wait)| {
                (step.exited, Handover { time: wait.until, lane: lane.number, from: wait.late.lane })
            })
        });
        // In the order of their returns, a wait comes after those of the lane that it waited for.
        let mut waits = cluster.gather_at_first(waits.collect());
        waits.par_sort_unstable_by_key(|(exited, wait)| (*exited, wait.time, wait.lane));
        if let Ok(spill) = &mut self.waits
            && let Err(error) = waits.into_iter().try_for_each(|(_, wait)| spill.push(wait))
        {
            self.waits = Err(error);
        }
    }

    /// The other processes get no legs.
    pub fn finish(self) -> io::Result<Legs> {
        let (roster, waits) = (self.roster, self.waits?);
        let end =
            |lane| Clock::new(roster.process_of(lane), &roster.corrections[roster.member_of(lane)]).mpi_span().end;
        // The lane that stops last: of the process that does, the thread that was last to enter a call.
        let stops = (0..).zip(self.last_entries).filter_map(|(lane, entered)| Some((entered?, lane)));
        let lane = stops.max_by_key(|&(entered, lane)| (end(lane), entered)).map(|(_, lane)| lane);
        let mut legs =
            Legs { handovers: Spill::default(), first_lane: lane, span: roster.world.span(roster.corrections) };
        let mut now = legs.span.end;
        waits.visit(|&wait| {
            if Some(wait.lane) == legs.first_lane && legs.span.start < wait.time && wait.time <= now {
                legs.handovers.push(wait)?;
                (legs.first_lane, now) = (Some(wait.from), wait.time);
            }
            Ok(())
        })?;
        Ok(legs)
    }
}

impl Legs {
    /// Each lane and its span, in the order of time.
    pub fn visit(&self, mut visit: impl FnMut(u32, Range<Time>)) -> io::Result<()> {
        let (Some(mut lane), mut start) = (self.first_lane, self.span.start) else { return Ok(()) };
        self.handovers.visit(|next| {
            visit(lane, start..next.time);
            (lane, start) = (next.lane, next.time);
            Ok(())
        })?;
        visit(lane, start..self.span.end);
        Ok(())
    }
}
