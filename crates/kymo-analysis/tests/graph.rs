//! The dependency graph's nodes and edges, on synthetic experiments. Times here are microseconds.

use kymo_analysis::graph::{Node, Operation, Round};
use kymo_analysis::{Analysis, Options};
use kymo_format::chunk::Kind;
use kymo_format::fact::Name;
use kymo_format::mpi::{self, Envelope, Pattern, Posted};
use kymo_format::openmp::Activity::{Barrier, ForkOrJoin, Task, Work};
use kymo_format::openmp::{self, Activity, Event};
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi, WORLD};

const OPEN: Event = Event::Open { region: 9 };
const JOIN: Event = Event::Join { region: 9, opener: 0 };

fn to(activity: Activity) -> Event {
    Event::Switch { activity, site: 0 }
}

fn add_team(image: &mut SyntheticImage, threads: &[Vec<(u64, Event)>]) {
    image.fact(Name { id: 9, kind: Name::OPENMP_REGION, ..Name::default() });
    for (thread, events) in (0..).zip(threads) {
        let events = Vec::from_iter(events.iter().map(|&(time, event)| (time * 1000, event)));
        image.chunk(Kind::OPENMP, thread, 0, events.last().unwrap().0, &openmp::to_records(&events));
    }
}

/// `RANK.THREAD CALL ENTERED-EXITED`, its edges with their partners, and until when it waited for whom.
fn describe(round: &Round, thread: kymo_analysis::graph::ThreadIndex, node: Node) -> String {
    let name = |thread| format!("{}.{}", round.threads.rank(thread), round.threads.number(thread));
    let call = |site| &round.threads.sites.get(site).call;
    let mut text = format!("{} {}-{}", name(thread), node.call.entered / 1000, node.call.exited / 1000);
    for dependency in node.dependencies {
        let (operation, partner) = (dependency.operation, dependency.partner().unwrap());
        text += &match operation {
            Operation::Team { kind, .. } => format!(", {kind:?} after"),
            _ => format!(", {} after {}", call(node.call.site), call(partner.site)),
        };
        text += &format!(" {} at {}", name(partner.thread), partner.entered / 1000);
    }
    text + &node
        .wait
        .map_or(String::new(), |wait| format!("; waits for {} until {}", name(wait.late), wait.until / 1000))
}

/// With the number of rounds.
fn nodes(images: &[SyntheticImage]) -> (Vec<String>, usize) {
    let directory = tempfile::tempdir().unwrap();
    let experiment = SyntheticExperiment::create(directory.path()).unwrap();
    images.iter().for_each(|image| _ = experiment.add(image).unwrap());
    let (mut all, mut rounds) = (Vec::new(), 0);
    Analysis::open(directory.path(), Options::default()).unwrap().follow_graph_with_teams(|round| {
        rounds += 1;
        for own in round.shards.iter().flat_map(|shard| shard.threads()) {
            for node in own.mpi.nodes().chain(own.teams.unwrap().nodes()) {
                all.push(((own.thread, node.call.entered), describe(round, own.thread, node)));
            }
        }
    });
    all.sort();
    (all.into_iter().map(|(_, text)| text).collect(), rounds)
}

#[test]
fn a_call_has_all_of_its_partners_and_teams_are_in_the_same_graph() {
    let image = |rank: u32| {
        let mut image = SyntheticImage::rank(rank, 3);
        let mut mpi = SyntheticMpi::init(&mut image, rank, 3, 1);
        let [post, wait, send, barrier] =
            ["MPI_Irecv", "MPI_Waitall", "MPI_Send", "MPI_Barrier"].map(|it| mpi.site(it, Frame::default()));
        let done = if rank == 0 {
            let received = [1, 2].map(|peer| {
                let tick = u64::from(peer) * 10_000;
                mpi.call(post, tick..tick + 1000, &[], &[]);
                let message = mpi.next_message(Envelope { communicator: WORLD, peer, tag: 0 }, false, 8);
                mpi::Event::Received { message, posted: Some(Posted { site: post, tick }) }
            });
            mpi.call(wait, 100_000..710_000, &[], &received);
            720_000
        } else {
            let sent = if rank == 1 { 700_000 } else { 50_000 };
            mpi.send(send, sent..sent + 1000, 0, 0, 8);
            sent + 1000
        };
        mpi.collective(barrier, done..730_000, Pattern::AllToAll, None, &[]);
        drop(mpi);
        if rank == 1 {
            let opener = vec![
                (100, OPEN),
                (101, to(Work)),
                (200, to(Barrier)),
                (401, to(Work)),
                (450, to(ForkOrJoin)),
                (610, Event::Close),
            ];
            let worker = vec![
                (110, JOIN),
                (150, to(Barrier)),
                (160, to(Task)),
                (400, to(Barrier)),
                (402, to(Work)),
                (600, to(ForkOrJoin)),
            ];
            add_team(&mut image, &[opener, worker]);
        }
        image.exit(0.001, 0.0, 0.0);
        image
    };
    let expected = [
        "0.0 100-710, MPI_Waitall after MPI_Send 1.0 at 700, MPI_Waitall after MPI_Send 2.0 at 50; waits for 1.0 until 700",
        "0.0 720-730, MPI_Barrier after MPI_Barrier 0.0 at 720",
        "1.0 100-100",
        "1.0 200-401, Barrier after 1.1 at 400; waits for 1.1 until 400",
        "1.0 450-610, Join after 1.1 at 600; waits for 1.1 until 600",
        "1.0 700-701, MPI_Send after MPI_Irecv 0.0 at 10",
        "1.0 701-730, MPI_Barrier after MPI_Barrier 0.0 at 720; waits for 0.0 until 720",
        "1.1 110-110, Fork after 1.0 at 100",
        "1.1 400-402, Barrier after 1.1 at 400",
        "1.1 600-610, Barrier after 1.1 at 600",
        "2.0 50-51, MPI_Send after MPI_Irecv 0.0 at 20",
        "2.0 51-730, MPI_Barrier after MPI_Barrier 0.0 at 720; waits for 0.0 until 720",
    ];
    assert_eq!(nodes(&[0, 1, 2].map(image)).0, expected);
}

#[test]
fn a_program_without_mpi_has_a_graph_too_and_it_comes_in_rounds() {
    let (mut image, teams) = (SyntheticImage::rank(0, 1), || (0..5000).map(|team| 100 * team + 10));
    let opener =
        teams().flat_map(|at| [(at, OPEN), (at + 1, to(Work)), (at + 20, to(ForkOrJoin)), (at + 55, Event::Close)]);
    add_team(
        &mut image,
        &[opener.collect(), teams().flat_map(|at| [(at + 2, JOIN), (at + 50, to(ForkOrJoin))]).collect()],
    );
    image.exit(1.0, 0.0, 0.0);
    let (nodes, rounds) = nodes(&[image]);
    let joins = teams()
        .map(|at| format!("0.0 {}-{}, Join after 0.1 at {2}; waits for 0.1 until {2}", at + 20, at + 55, at + 50));
    assert!(nodes.iter().filter(|node| node.contains("waits")).cloned().eq(joins));
    assert_eq!((nodes.len(), rounds > 1), (4 * 5000, true));
}
