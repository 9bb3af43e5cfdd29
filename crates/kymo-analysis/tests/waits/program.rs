//! Runs a made-up MPI program in the head, so that the length of any variant of it is known exactly.

use kymo_format::mpi::Pattern;

use crate::job::{Job, Rank};

/// Of a send, which never waits.
const SEND: u64 = 2;

#[derive(Clone, Copy, Debug)]
pub enum Exchange {
    /// Each rank sends to the next, and then receives from the one before.
    Shift,
    /// Each rank receives from the one before, then works, and then sends to the next.
    Pipeline,
    Barrier,
    Broadcast,
    Reduce,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// By rank: functions, each with its microseconds.
    pub work: Vec<Vec<(u64, u64)>>,
    pub exchange: Exchange,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub steps: Vec<Step>,
    /// What a receive or a collective takes after its partners have come.
    pub transfer: u64,
    /// What a message takes to arrive, beyond that.
    pub latency: u64,
}

type Action = Box<dyn Fn(&mut Rank)>;

impl Program {
    /// Each step has the work that `work` gives for a step and a rank, and then the same exchange.
    pub fn of(ranks: u32, steps: u64, exchange: Exchange, work: impl Fn(u64, u32) -> Vec<(u64, u64)>) -> Self {
        let step = |step| Step { work: (0..ranks).map(|rank| work(step, rank)).collect(), exchange };
        Self { steps: (0..steps).map(step).collect(), transfer: 20, latency: 0 }
    }

    /// With the microseconds that `time` gives for a rank, a function and its old time.
    pub fn changed(&self, time: impl Fn(u32, u64, u64) -> u64) -> Self {
        let mut changed = self.clone();
        for (work, rank) in changed.steps.iter_mut().flat_map(|step| step.work.iter_mut().zip(0..)) {
            work.iter_mut().for_each(|(function, length)| *length = time(rank, *function, *length));
        }
        changed
    }

    pub fn length_s(&self) -> f64 {
        self.run().1 as f64 / 1e6
    }

    pub fn record(&self) -> Job {
        let (actions, end) = self.run();
        let job = Job::new(actions.len() as u32);
        for (rank, actions) in (0..).zip(actions) {
            job.rank(rank, end, |own| actions.iter().for_each(|action| action(own)));
        }
        job
    }

    /// Each rank's actions, and the end. A last barrier stands for `MPI_Finalize`.
    fn run(&self) -> (Vec<Vec<Action>>, u64) {
        let ranks = self.steps[0].work.len();
        let (mut now, mut actions) = (vec![0; ranks], Vec::from_iter((0..ranks).map(|_| Vec::<Action>::new())));
        let last = Step { work: vec![Vec::new(); ranks], exchange: Exchange::Barrier };
        for Step { work, exchange } in self.steps.iter().chain([&last]) {
            let mut sent = vec![0; ranks];
            for rank in 0..ranks {
                let (own, actions) = (&mut now[rank], &mut actions[rank]);
                if matches!(exchange, Exchange::Pipeline) && rank > 0 {
                    actions.push(self.receive(own, rank - 1, sent[rank - 1]));
                }
                for &(function, length) in &work[rank] {
                    let span = std::mem::replace(own, *own + length)..*own;
                    actions.push(Box::new(move |it| _ = it.run(function, span.clone())));
                }
                if matches!(exchange, Exchange::Shift) || matches!(exchange, Exchange::Pipeline) && rank + 1 < ranks {
                    let (at, peer) = (std::mem::replace(own, *own + SEND), ((rank + 1) % ranks) as u32);
                    actions.push(Box::new(move |it| _ = it.send(at..at + SEND, peer)));
                    sent[rank] = at;
                }
            }
            let (came, hops) = (now.clone(), u64::from(ranks.next_power_of_two().ilog2()));
            let all_came = came.iter().max().unwrap() + hops * self.latency;
            for (rank, (own, actions)) in now.iter_mut().zip(&mut actions).enumerate() {
                let (call, pattern, root, needed) = match exchange {
                    Exchange::Pipeline => continue,
                    Exchange::Shift => {
                        let peer = (rank + ranks - 1) % ranks;
                        actions.push(self.receive(own, peer, sent[peer]));
                        continue;
                    }
                    Exchange::Barrier => ("MPI_Barrier", Pattern::AllToAll, None, all_came),
                    Exchange::Broadcast if rank == 0 => ("MPI_Bcast", Pattern::RootToAll, Some(0), 0),
                    Exchange::Broadcast => ("MPI_Bcast", Pattern::RootToAll, Some(0), came[0] + hops * self.latency),
                    Exchange::Reduce => {
                        ("MPI_Reduce", Pattern::AllToRoot, Some(0), if rank == 0 { all_came } else { 0 })
                    }
                };
                let span = std::mem::replace(own, needed.max(*own) + self.transfer)..*own;
                actions.push(Box::new(move |it| _ = it.collective(call, span.clone(), pattern, root)));
            }
        }
        (actions, now[0])
    }

    fn receive(&self, now: &mut u64, peer: usize, sent: u64) -> Action {
        let span = std::mem::replace(now, (sent + self.latency).max(*now) + self.transfer)..*now;
        Box::new(move |it| _ = it.receive(span.clone(), peer as u32))
    }
}
