//! A rank of a cluster has fewer threads than a lone process, and holds more of each one's records at once.

use std::fs;

use kymo_format::read::Experiment;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage, SyntheticMpi};
use kymo_job::mpi::EventReader;
use kymo_job::{Cluster, Job, ThreadNumber};

#[test]
fn a_chunk_that_the_storage_has_spoilt_gives_the_same_events_however_many_pieces_are_held() {
    let (directory, mut image) = (tempfile::tempdir().unwrap(), SyntheticImage::rank(0, 2));
    let mut mpi = SyntheticMpi::init(&mut image, 0, 2, 1);
    let site = mpi.site("MPI_Send", Frame::default());
    (1..=5_000).for_each(|step| _ = mpi.send(site, step * 100..step * 100 + 50, 1, 0, 8));
    drop(mpi);
    let experiment = SyntheticExperiment::create(directory.path()).unwrap();
    let path = experiment.add_finished(image.exit(1.0, 1.0, 0.0)).unwrap();

    let (listed, launches) = Experiment::list(directory.path()).unwrap();
    let job = Job::read(listed, &launches, &Cluster::default());
    let read = |pieces| {
        let (mut reader, mut events) = (EventReader::new(&job.processes[0], ThreadNumber::MAIN), 0);
        reader.hold_at_most(pieces, 2_048);
        reader.read_while(|_, _| {
            events += 1;
            true
        });
        (events, reader.unreadable_chunks)
    };
    assert_eq!([1, 3, 1_000].map(read), [(20_000, 0); 3]);

    let mut bytes = fs::read(&path).unwrap();
    let among_the_calls = bytes.len() * 3 / 4;
    bytes[among_the_calls] ^= 0x10;
    fs::write(&path, bytes).unwrap();
    let (events, unreadable_chunks) = read(1);
    assert!((10_000..20_000).contains(&events) && unreadable_chunks == 1, "{events}, {unreadable_chunks}");
    assert_eq!([3, 1_000].map(read), [(events, 1); 2]);
}
