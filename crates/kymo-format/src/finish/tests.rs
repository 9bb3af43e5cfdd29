use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use super::*;
use crate::fact::{self, ChildEnd, Exec, Fact, Mark, Start};
use crate::read::{Experiment, Follower, Image, ThreadNumber};
use crate::stack::Frame;
use crate::synthetic::{SyntheticExperiment, SyntheticImage};

/// One process that has run a wrapper and then the program, and has ended.
struct Ended {
    experiment: tempfile::TempDir,
    directory: PathBuf,
}

fn image(pid: u32, tick: u64, marks: u64) -> SyntheticImage {
    let mut image = SyntheticImage::new(Start { pid, host: b"node", ..Start::default() }, tick);
    for mark in 0..marks {
        image.fact(Mark { tick: mark, label: b"step", ..Mark::default() }).busy(0, 0.0, 0.01, &[Frame::new(1, mark)]);
    }
    image
}

impl Ended {
    fn new() -> Self {
        let experiment = tempfile::tempdir().unwrap();
        let synthetic = SyntheticExperiment::create(experiment.path()).unwrap();
        synthetic.add(image(7, 0, 2).fact(Exec::default())).unwrap();
        let directory = synthetic.add(image(7, 1, 9).exit(1.0, 1.0, 0.0)).unwrap().parent().unwrap().to_owned();
        fs::write(directory.join(layout::END), fact::to_chunk(&[ChildEnd { pid: 7, ..<_>::default() }.into()]))
            .unwrap();
        Self { experiment, directory }
    }

    fn launch(&self) -> Launch {
        Launch::open(&self.directory).unwrap()
    }

    fn finish(&self) -> PathBuf {
        assert!(to_rank_file(&self.launch(), |_| Ok(())).unwrap());
        layout::rank_file(&self.directory)
    }

    /// All that a reader finds, and the damage that it reports on opening.
    fn read(&self) -> (Vec<String>, Vec<String>) {
        let Experiment { launches, mut damage, .. } = Experiment::open(self.experiment.path()).unwrap();
        let [launch] = &launches[..] else { panic!("{} launches: {damage:?}", launches.len()) };
        let mut found = vec![format!("{:?}", (launch.settings.map(|it| it.rate_hz), launch.end, launch.has_ended))];
        for files in &launch.images {
            let image = Image::open(files, |fact| found.push(format!("{fact:?}")));
            found.extend(samples(&image).into_iter().map(|records| format!("{records:?}")));
            damage.extend(image.damage);
            damage.extend(image.ends_inside_chunk.then(|| "cut".to_owned()));
        }
        (found, damage)
    }
}

fn samples(image: &Image) -> Vec<Option<Vec<u8>>> {
    let in_parts = |chunk| {
        let (mut so_far, mut records) = (<_>::default(), Vec::new());
        while image.read_more(chunk, &mut so_far, 16, &mut records).ok()? {}
        Some(records)
    };
    let chunks = image.thread_stream(Kind::SAMPLES, ThreadNumber::MAIN).chunks;
    let whole = Vec::from_iter(chunks.iter().map(|chunk| image.records(chunk).ok()));
    assert_eq!(whole, Vec::from_iter(chunks.iter().map(in_parts)));
    whole
}

/// As failing storage would, with the time of modification left as it is.
fn flip_silently(path: &Path, offset: u64) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    let modified = file.metadata().unwrap().modified().unwrap();
    file.read_exact_at(&mut byte, offset).and_then(|()| file.write_all_at(&[byte[0] ^ 0x10], offset)).unwrap();
    file.set_modified(modified).unwrap();
}

fn places(ended: &Ended) -> Vec<(String, std::ops::Range<u64>)> {
    crate::read::rank_file::RankFile::open(&ended.directory).unwrap().members
}

#[test]
fn one_file_is_left_and_reads_as_the_directory_did() {
    let ended = Ended::new();
    let before = ended.read();
    let file = ended.finish();
    let left = Vec::from_iter(fs::read_dir(file.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path()));
    assert_eq!((left, ended.read(), before.1.len()), (vec![file], before, 0));
}

#[test]
fn readers_that_opened_the_directory_follow_its_files() {
    let ended = Ended::new();
    let launch = ended.launch();
    let mut images = Vec::from_iter(launch.images.iter().map(|files| Image::open(files, |_| {})));
    images.iter_mut().for_each(Image::close);
    let follow = |files| {
        let (mut follower, mut chunks) = (Follower::new(files), 0);
        follower.read_on(|_, _| chunks += 1).unwrap();
        (chunks, follower.damaged_bytes)
    };
    let read =
        || (Vec::from_iter(images.iter().map(samples)), Vec::from_iter(launch.images.iter().cloned().map(follow)));
    let before = read();
    ended.finish();
    assert_eq!(read(), before);
}

#[test]
fn a_kill_after_any_step_loses_and_repeats_nothing() {
    let ended = Ended::new();
    let before = ended.read();
    let entries = fs::read_dir(&ended.directory).unwrap().map(|entry| entry.unwrap().path());
    let mut originals = Vec::from_iter(entries.map(|path| (fs::read(&path).unwrap(), path)));
    let (file, longest) = (ended.finish(), places(&ended).remove(0));
    let whole = fs::read(&file).unwrap();

    // After the rename, with more and more of the originals still there.
    fs::create_dir(&ended.directory).unwrap();
    originals.retain(|(_, path)| !path.ends_with(&longest.0));
    for (bytes, path) in &originals {
        fs::write(path, bytes).unwrap();
        assert_eq!(ended.read(), before, "{path:?}");
    }
    // Before the rename, with any part of the appendix.
    fs::write(&file, "").unwrap();
    let mut stream = File::create(ended.directory.join(&longest.0)).unwrap();
    let (recorded, appendix) = whole.split_at(longest.1.end as usize);
    for part in [recorded].into_iter().chain(appendix.chunks(13)) {
        stream.write_all(part).unwrap();
        assert_eq!(ended.read().0, before.0);
    }
    assert_eq!(ended.read(), before);
}

#[test]
fn a_failed_write_leaves_the_directory_as_it_was() {
    let ended = Ended::new();
    let sizes = || Vec::from_iter(ended.launch().images.iter().map(|files| files.stream().metadata().unwrap().len()));
    let before = (ended.read(), sizes());
    assert!(to_rank_file(&ended.launch(), |_| Err(ErrorKind::StorageFull.into())).is_err());
    assert_eq!((ended.read(), sizes()), before);
}

#[test]
fn a_launch_with_another_process_keeps_its_directory() {
    let ended = Ended::new();
    SyntheticExperiment::create(ended.experiment.path()).unwrap().add(image(8, 2, 1).exit(1.0, 1.0, 0.0)).unwrap();
    assert!(!to_rank_file(&ended.launch(), |_| Ok(())).unwrap());
}

#[test]
fn any_changed_byte_of_an_index_or_of_the_contents_loses_nothing() {
    let ended = Ended::new();
    let (before, file, members) = (ended.read(), ended.finish(), places(&ended));
    let is_original = |offset| members.iter().any(|(name, at)| at.contains(&offset) && !name.ends_with(".index"));
    let offsets = Vec::from_iter((0..file.metadata().unwrap().len()).filter(|&offset| !is_original(offset)));
    assert!(offsets.len() > 500);
    for offset in offsets {
        flip_silently(&file, offset);
        assert_eq!(ended.read(), before, "byte {offset}");
        flip_silently(&file, offset);
    }
}

#[test]
fn opening_skips_the_chunks_of_an_unmodified_file_and_checks_those_of_a_modified_one() {
    let ended = Ended::new();
    let (file, longest) = (ended.finish(), places(&ended).remove(0).1);
    let files = &ended.launch().images[1];
    let mut marks = 0;
    let open = |marks: &mut u32| Image::open(files, |fact| *marks += u32::from(matches!(fact, Fact::Mark(_))));
    let stream = fs::read(&file).unwrap();
    let kind = zerocopy::IntoBytes::as_bytes(&Kind::SAMPLES);
    let header = (0..longest.end as usize)
        .find(|&at| stream[at..].starts_with(&crate::chunk::MAGIC) && stream[at + 8..].starts_with(kind));
    flip_silently(&file, header.unwrap() as u64 + 45);

    let image = open(&mut marks);
    assert_eq!((marks, image.damage.len(), image.damage_since_opening()), (9, 0, None));
    assert_eq!(samples(&image).iter().flatten().count(), 8);
    assert!(image.damage_since_opening().is_some());

    File::options().write(true).open(&file).unwrap().set_modified(SystemTime::now()).unwrap();
    let image = open(&mut marks);
    assert_eq!((marks, image.damage.len(), samples(&image).len()), (18, 1, 8));
}

#[test]
fn a_cut_anywhere_is_reported_and_what_lies_before_it_is_read() {
    let ended = Ended::new();
    let (whole, file, longest) = (ended.read().0, ended.finish(), places(&ended).remove(0).1);
    let file = File::options().write(true).open(file).unwrap();
    for length in (1..file.metadata().unwrap().len()).rev().step_by(7) {
        file.set_len(length).unwrap();
        let (found, damage) = ended.read();
        assert!(!damage.is_empty() && found[1..].iter().all(|it| whole.contains(it)), "{length}");
        assert!(length < longest.end || found.last() == whole.last(), "{length}");
    }
}
