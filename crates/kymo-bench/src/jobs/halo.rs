//! A halo exchange on a torus, with collectives, noise and perhaps a straggler.

use std::path::Path;

use anyhow::Result;
use kymo_format::fact::Start;
use kymo_format::mpi::{Envelope, Event, Pattern, Posted, Target};
use kymo_format::sample::Sample;
use kymo_format::scatter;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi, WORLD};

use super::CALL_NS;
use super::program::{self, Line};

const NEIGHBOURS: u64 = 4;
const STEPS_A_COLLECTIVE: u64 = 10;
const LATENCY_NS: u64 = 2_000;
const HALO_BYTES: u64 = 8_192;
const PERIOD_NS: u64 = 2_004_008;
const SAMPLES_A_CHUNK: usize = 1_000;

const MAIN: Line = Line::own("main", 12);
const ADVECT: [Line; 3] =
    [Line::own("ocean::advect", 41), Line::own("ocean::advect", 42), Line::own("ocean::advect", 47)];
const FREEZE: [Line; 2] = [Line::own("ocean::freeze", 63), Line::own("ocean::freeze", 64)];
const POST: Line = Line::own("ocean::exchange", 81);
const SEND: Line = Line::own("ocean::exchange", 85);
const WAIT: [Line; 2] = [Line::own("ocean::exchange", 88), Line::in_mpi("MPI_Waitall", 1)];
const REDUCE: [Line; 2] = [Line::own("ocean::residual", 97), Line::in_mpi("MPI_Allreduce", 2)];

/// In each step every rank posts four receives, advects, freezes, sends to its four neighbours, and waits for all
/// eight requests. Every tenth step ends in an `MPI_Allreduce`. No rank goes on before what it needs has come.
#[derive(Clone, Copy)]
pub struct Halo {
    pub ranks: u32,
    pub width: u32,
    pub steps: u64,
    /// Advecting takes this long and up to a tenth more, at random. Freezing takes a tenth of it.
    pub work_ns: u64,
    /// It freezes six times as long.
    pub straggler: Option<u32>,
    pub ranks_a_host: u32,
    /// Each host's clock is ahead by up to this much, at random.
    pub skew_ns: u64,
}

/// When everything happens.
struct Schedule {
    job: Halo,
    /// By step, then by rank.
    first_sends: Vec<u64>,
    /// When each `MPI_Allreduce` returns.
    reduced: Vec<u64>,
}

fn lot(seed: u64, below: u64) -> u64 {
    (scatter(scatter(seed + 1) >> 29) >> 32) % below.max(1)
}

impl Halo {
    /// On one host, with no straggler.
    pub fn plain(ranks: u32, width: u32, messages: u64) -> Self {
        let steps = messages / NEIGHBOURS / u64::from(ranks);
        Self { ranks, width, steps, work_ns: 100_000, straggler: None, ranks_a_host: ranks, skew_ns: 0 }
    }

    /// A job with a straggler and at least so many MPI calls a rank, on hosts of 128 ranks.
    pub fn on_cluster(ranks: u32, calls_a_rank: u64) -> Self {
        let steps = (calls_a_rank * STEPS_A_COLLECTIVE).div_ceil((2 * NEIGHBOURS + 1) * STEPS_A_COLLECTIVE + 1);
        let (width, straggler) = (ranks.isqrt(), Some(ranks * 3 / 7));
        Self { ranks, width, steps, work_ns: 1_000_000, straggler, ranks_a_host: 128, skew_ns: 0 }
    }

    /// Returns the seconds of waiting for late senders, and those that the job takes.
    pub fn write(self, path: &Path) -> Result<(f64, f64)> {
        let (experiment, schedule) = (SyntheticExperiment::create(path)?, Schedule::new(self));
        program::name(&experiment, &[&[MAIN, POST, SEND][..], &ADVECT, &FREEZE, &WAIT, &REDUCE].concat())?;
        let mut waited_ns = 0;
        for rank in 0..self.ranks {
            experiment.add_finished(&schedule.image(rank, &mut waited_ns))?;
        }
        Ok((waited_ns as f64 / 1e9, schedule.end() as f64 / 1e9))
    }

    /// The seconds that it would take, without writing it.
    pub fn length_s(self) -> f64 {
        Schedule::new(self).end() as f64 / 1e9
    }

    fn peers(self, rank: u32) -> [u32; NEIGHBOURS as usize] {
        [1, self.ranks - 1, self.width, self.ranks - self.width].map(|offset| (rank + offset) % self.ranks)
    }

    fn freezing_ns(self, rank: u32) -> u64 {
        self.work_ns / 10 * if self.straggler == Some(rank) { 6 } else { 1 }
    }
}

impl Schedule {
    fn new(job: Halo) -> Self {
        let mut schedule = Self { job, first_sends: Vec::new(), reduced: Vec::new() };
        for step in 0..job.steps {
            for rank in 0..job.ranks {
                let advecting_ns = job.work_ns + lot(step << 32 | u64::from(rank), job.work_ns / 10);
                let posted = schedule.begun(rank, step) + NEIGHBOURS * CALL_NS;
                schedule.first_sends.push(posted + advecting_ns + job.freezing_ns(rank));
            }
            if (step + 1) % STEPS_A_COLLECTIVE == 0 {
                let last = (0..job.ranks).map(|rank| schedule.exchanged(rank, step)).max();
                schedule.reduced.push(last.unwrap_or(0) + 5 * LATENCY_NS);
            }
        }
        schedule
    }

    fn first_send(&self, rank: u32, step: u64) -> u64 {
        self.first_sends[(step * u64::from(self.job.ranks) + u64::from(rank)) as usize]
    }

    /// When the last neighbour sends to `rank`.
    fn last_sent_to(&self, rank: u32, step: u64) -> u64 {
        let sent =
            (0..).zip(self.job.peers(rank)).map(|(side, peer)| self.first_send(peer, step) + (side ^ 1) * CALL_NS);
        sent.max().unwrap_or(0)
    }

    fn exchanged(&self, rank: u32, step: u64) -> u64 {
        self.last_sent_to(rank, step).max(self.first_send(rank, step) + NEIGHBOURS * CALL_NS) + LATENCY_NS
    }

    fn begun(&self, rank: u32, step: u64) -> u64 {
        match step {
            0 => LATENCY_NS,
            _ if step.is_multiple_of(STEPS_A_COLLECTIVE) => self.reduced[(step / STEPS_A_COLLECTIVE - 1) as usize],
            _ => self.exchanged(rank, step - 1),
        }
    }

    fn end(&self) -> u64 {
        (0..self.job.ranks).map(|rank| self.begun(rank, self.job.steps)).max().unwrap_or(0) + LATENCY_NS
    }

    fn image(&self, rank: u32, waited_ns: &mut u64) -> SyntheticImage {
        let Halo { ranks, ranks_a_host, skew_ns, steps, .. } = self.job;
        let (host, skew) = (format!("node{}", rank / ranks_a_host), lot(u64::from(rank / ranks_a_host), skew_ns));
        let (pid, command) = (1000 + rank, b"ocean\0");
        let start =
            Start { pid, rank: Some(rank), ranks: Some(ranks), host: host.as_bytes(), command, ..<_>::default() };
        let mut image = SyntheticImage::new(start, skew);
        program::load(&mut image);
        let mut mpi = SyntheticMpi::init(&mut image, rank, ranks, skew + 1);
        let calls = [("MPI_Irecv", POST), ("MPI_Isend", SEND), ("MPI_Waitall", WAIT[0]), ("MPI_Allreduce", REDUCE[0])];
        let sites = calls.map(|(call, line)| mpi.site(call, line.frame()));
        for step in 0..steps {
            *waited_ns += self.write_step(&mut mpi, sites, rank, step, skew);
        }
        let end = self.begun(rank, steps) + LATENCY_NS;
        mpi.finalize(skew + end);
        drop(mpi);
        for chunk in self.stacks(rank).chunks(SAMPLES_A_CHUNK) {
            let samples = chunk.iter().map(|(tick, stack)| Sample {
                tick: skew + tick,
                periods: 1,
                period: PERIOD_NS,
                reached_root: true,
                situation: <_>::default(),
                previous_cost_ticks: 0,
                stack,
            });
            image.samples(0, &Vec::from_iter(samples));
        }
        image.exit((skew + end) as f64 / 1e9, end as f64 / 1e9, 0.0);
        image
    }

    /// Returns how long it waits for a late sender.
    fn write_step(&self, mpi: &mut SyntheticMpi, sites: [u32; 4], rank: u32, step: u64, skew: u64) -> u64 {
        let ([post, send, wait, reduce], peers) = (sites, self.job.peers(rank));
        let (begun, first_send) = (skew + self.begun(rank, step), skew + self.first_send(rank, step));
        let (mut awaited, mut completed) = (Vec::new(), Vec::new());
        for (side, peer) in (0..).zip(peers) {
            let (envelope, tick) =
                (Envelope { communicator: WORLD, peer, tag: side as i32 ^ 1 }, begun + side * CALL_NS);
            mpi.call(post, tick..tick + CALL_NS, &[], &[]);
            let (message, posted) = (mpi.next_message(envelope, false, HALO_BYTES), Some(Posted { site: post, tick }));
            awaited.push(Event::Awaits { envelope, is_send: false });
            completed.push(Event::Received { message, posted });
        }
        for (side, peer) in (0..).zip(peers) {
            let (envelope, is_synchronous) = (Envelope { communicator: WORLD, peer, tag: side as i32 }, false);
            let (message, tick) = (mpi.next_message(envelope, true, HALO_BYTES), first_send + side * CALL_NS);
            mpi.call(send, tick..tick + CALL_NS, &[], &[Event::Sent { message, is_synchronous, is_blocking: false }]);
            awaited.push(Event::Awaits { envelope, is_send: true });
            completed.push(Event::SendDone { message, is_synchronous, posted: Posted { site: send, tick } });
        }
        let (entered, exited) = (first_send + NEIGHBOURS * CALL_NS, skew + self.exchanged(rank, step));
        mpi.call(wait, entered..exited, &awaited, &completed);
        if (step + 1).is_multiple_of(STEPS_A_COLLECTIVE) {
            let moved = [Event::Contributed { to: Target::Others(WORLD), bytes: 8 }, Event::Collected { bytes: 8 }];
            mpi.collective(reduce, exited..skew + self.begun(rank, step + 1), Pattern::AllToAll, None, &moved);
        }
        (skew + self.last_sent_to(rank, step)).saturating_sub(entered)
    }

    /// The time and stack of each sample.
    fn stacks(&self, rank: u32) -> Vec<(u64, Vec<Frame>)> {
        let (mut samples, mut tick) = (Vec::new(), lot(rank.into(), PERIOD_NS));
        for step in 0..self.job.steps {
            let (sent, exchanged) = (self.first_send(rank, step), self.exchanged(rank, step));
            while tick < self.begun(rank, step + 1) {
                let one_of =
                    |lines: &'static [Line]| std::slice::from_ref(&lines[lot(tick, lines.len() as u64) as usize]);
                let lines = match tick {
                    _ if tick < sent - self.job.freezing_ns(rank) => one_of(&ADVECT),
                    _ if tick < sent => one_of(&FREEZE),
                    _ if tick < exchanged => &WAIT,
                    _ => &REDUCE,
                };
                samples.push((tick, [MAIN].iter().chain(lines).map(|line| line.frame()).collect()));
                tick += PERIOD_NS;
            }
        }
        samples
    }
}
