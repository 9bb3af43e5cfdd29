//! Turns one process's OpenMP forks, barriers and joins into nodes. Its threads are read in the order of time, so each
//! node comes with its partners, and needs no matching.

use std::ops::Range;

use kymo_job::mpi::{Call, Form, Manner, SiteId};
use kymo_job::{Clock, FAR, ThreadNumber, Time};

use super::node::{CallId, Operation};
use super::queue::CallQueue;
use super::threads::{ThreadIndex, WorldThreads};
use crate::openmp::{Arrival, Synchronisation, TeamReader};

pub struct TeamNodes<'a> {
    reader: TeamReader<'a>,
    clock: Clock<'a>,
    /// The process's threads, by number, and their places in the shard.
    threads: Vec<(ThreadNumber, ThreadIndex)>,
    places: Range<usize>,
}

impl<'a> TeamNodes<'a> {
    /// For one of a shard's `members`.
    pub fn new(threads: &WorldThreads<'a>, members: &Range<usize>, member: usize) -> Self {
        let (process, first) = (threads.world.members[member], threads.threads_of(&(members.start..member)).count());
        let own =
            Vec::from_iter(threads.threads_of(&(member..member + 1)).map(|thread| (threads.number(thread), thread)));
        Self {
            reader: TeamReader::new(process),
            clock: threads.clocks.of(process),
            places: first..first + own.len(),
            threads: own,
        }
    }

    /// Reads until the process's threads have `nodes_a_thread` nodes ahead, on average. Returns the time reached.
    pub fn read(&mut self, shard: &mut [CallQueue], nodes_a_thread: usize) -> Time {
        let Self { reader, clock, threads, places } = self;
        let queues = &mut shard[places.clone()];
        let mut ahead = 0;
        for queue in queues.iter_mut() {
            queue.begin_round();
            queue.make_room(0);
            ahead += queue.calls_ahead().len();
        }
        let place = |arrival: Arrival| threads.partition_point(|&(number, _)| number < arrival.thread);
        let mut has_more = true;
        while has_more && ahead < nodes_a_thread * threads.len() {
            has_more = reader.read(&mut |Synchronisation { kind, region, arrival, end_tick, awaited }| {
                let (queue, operation, site) =
                    (&mut queues[place(arrival)], Operation::Team { kind, region }, SiteId::UNKNOWN);
                match awaited {
                    None => _ = queue.push_dependency(operation),
                    Some(awaited) => {
                        for &other in awaited {
                            queue.push_paired(
                                operation,
                                CallId { entered: clock.time(other.tick), thread: threads[place(other)].1, site },
                            );
                        }
                    }
                }
                let (entered, exited) = (clock.time(arrival.tick), clock.time(end_tick));
                queue.push_call(Call {
                    entered,
                    exited,
                    site,
                    share_inside: 1.0,
                    manner: Manner::Other,
                    form: Form::Returned,
                });
                ahead += 1;
            });
        }
        // A damaged tick may give a time before the nodes that have been read, which no round would then take.
        let earliest = queues.iter().filter_map(CallQueue::earliest).min().unwrap_or(-FAR);
        reader.next_tick().map_or(FAR, |tick| clock.time(tick).max(earliest))
    }
}
