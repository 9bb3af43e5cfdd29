//! `kymo analyze`, alone and over real MPI, and the answers that it and `kymo report` store.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use kymo_bench::jobs::{Halo, padded};
use kymo_format::layout;
use kymo_format::read::Experiment;

use crate::support::{EXPERIMENT, Finished, KYMO, Mpi, Run, Scratch};

/// More ranks than shards, several rounds, and three hosts whose clocks disagree.
fn wide_job() -> Halo {
    Halo { ranks_a_host: 100, skew_ns: 3_000_000, ..Halo::on_cluster(260, 700) }
}

fn run_directory(scratch: &Scratch) -> PathBuf {
    Experiment::open(&scratch.join(EXPERIMENT)).unwrap().run_directory
}

fn stored(scratch: &Scratch) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(run_directory(scratch).join(layout::SUMMARIES)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn forget(scratch: &Scratch) {
    fs::remove_dir_all(run_directory(scratch).join(layout::SUMMARIES)).unwrap();
}

fn kymo(scratch: &Scratch, line: &str) -> Finished {
    scratch.kymo().args(line.split(' ')).succeed()
}

fn analyze_under(mpi: Mpi, ranks: u32, scratch: &Scratch, options: &[&str]) -> Finished {
    mpi.mpirun(scratch, ranks).args([KYMO, "analyze", EXPERIMENT]).args(options).finish()
}

/// What it prints, and the streams that it opens.
fn traced(scratch: &Scratch, wrapper: &[String], line: &str) -> (String, Vec<String>) {
    let script = format!("exec strace -f -qq -e trace=openat -o opened.$$ {KYMO} {line}");
    let words: Vec<&str> = wrapper.iter().map(String::as_str).chain(["sh", "-c", &script]).collect();
    let printed = scratch.command_line(&words).env("TMPDIR", scratch.path()).succeed().stdout;
    let logs = fs::read_dir(scratch.path()).unwrap().map(|entry| entry.unwrap().path());
    let streams = |log: PathBuf| {
        let lines = fs::read_to_string(&log).unwrap();
        fs::remove_file(log).unwrap();
        lines.lines().filter(|line| line.contains(".stream\"")).collect::<Vec<_>>().join("\n")
    };
    (printed, logs.filter(|path| path.file_stem() == Some("opened".as_ref())).map(streams).collect())
}

#[test]
fn a_wide_jobs_straggler_is_named_with_few_descriptors_and_ranks_store_the_same_bytes_as_one_process() {
    let (scratch, job) = (Scratch::new(), wide_job());
    let (_, length_s) = job.write(&scratch.join(EXPERIMENT)).unwrap();
    let alone = scratch.command_line(&["prlimit", "--nofile=32", KYMO, "analyze", EXPERIMENT]).succeed();
    assert!(alone.stdout.contains("Rank 111 is the straggler") && alone.stdout.contains("ocean::freeze"), "{alone}");
    assert!(alone.stdout.lines().count() <= 24 && alone.stdout.lines().all(|line| line.chars().count() <= 100));
    let gain_s = scratch.profile().table("findings").with("kind", "straggler").sum("gain_s");
    let saved_s = length_s - Halo { straggler: None, ..job }.length_s();
    assert!((gain_s / saved_s - 1.0).abs() <= 0.2, "{gain_s} s are promised, and {saved_s} s saved");

    let expected = stored(&scratch);
    for (mpi, ranks) in [(Mpi::OpenMpi, 3), (Mpi::Mpich, 2)] {
        forget(&scratch);
        let shared = analyze_under(mpi, ranks, &scratch, &[]);
        assert_eq!((shared.status.code(), &shared.stdout), (Some(0), &alone.stdout), "{shared}");
        assert!(stored(&scratch) == expected, "{ranks} ranks of {mpi:?} stored other bytes");
    }
}

#[test]
fn every_source_of_a_real_job_gives_the_same_bytes_on_more_ranks_than_it_had_and_in_a_selection() {
    let scratch = Scratch::new();
    scratch.copy_fixture(kymo_format::VERSION);
    for options in [&["--by", "thread"][..], &["--rank", "1", "--from", "50ms"]] {
        let alone = scratch.kymo().args(["analyze", EXPERIMENT]).args(options).succeed();
        let expected = stored(&scratch);
        forget(&scratch);
        let shared = analyze_under(Mpi::OpenMpi, 5, &scratch, options);
        assert_eq!((&shared.stdout, &shared.stderr), (&alone.stdout, &alone.stderr));
        assert!(expected.len() > 15 && stored(&scratch) == expected, "{options:?}");
        forget(&scratch);
    }
}

#[test]
fn each_rank_reads_only_its_own_share_and_a_later_report_reads_no_stream() {
    let scratch = Scratch::new();
    Halo::on_cluster(4, 100).write(&scratch.join(EXPERIMENT)).unwrap();
    let lines = ["report exp", "report exp --table waits --format csv", "report exp --table critical_path --top 2"];
    let fresh = lines.map(|line| kymo(&scratch, line).stdout);
    assert!(stored(&scratch).is_empty(), "a small experiment's answers are stored only on request");

    let (_, opened) = traced(&scratch, &Mpi::OpenMpi.launcher(2), "analyze exp");
    let launches = |log: &String| [0, 1, 2, 3].map(|rank| log.contains(&format!("rank-{rank}.stream")));
    let mut shares: Vec<_> = opened.iter().map(launches).collect();
    shares.sort_unstable();
    assert_eq!(shares, [[false, false, true, true], [true, true, false, false]]);
    for (line, fresh) in lines.into_iter().zip(fresh) {
        assert_eq!(traced(&scratch, &[], line), (fresh, vec![String::new()]), "{line}");
    }
    assert_ne!(traced(&scratch, &[], "report exp --rank 1").1, [""]);
}

#[test]
fn a_rank_holds_only_its_share_of_the_chunks_and_all_but_the_first_only_their_share_of_the_facts() {
    let scratch = Scratch::new();
    let meter = scratch.compile("gcc", "peak_memory.c", &[]);
    // The peak of a lone process, and those of four ranks.
    let peaks = |chunks, sites| {
        let name = format!("exp-{chunks}-{sites}");
        padded(&scratch.join(&name), 128, chunks, sites).unwrap();
        let words = ["env", "RAYON_NUM_THREADS=1", &meter, KYMO, "analyze", &name];
        let peak = |rank| fs::read_to_string(scratch.join(format!("peak.{rank}"))).unwrap().parse::<f64>().unwrap();
        scratch.command_line(&words).succeed();
        let alone = peak(0);
        Mpi::OpenMpi.mpirun(&scratch, 4).args(words).succeed();
        (alone, [0, 1, 2, 3].map(peak))
    };
    let (bare_alone, bare_ranks) = peaks(0, 0);
    let shares = |(alone, ranks): (f64, [f64; 4])| {
        assert!(alone - bare_alone > 30_000.0, "{alone} kB is too little to measure by");
        [0, 1, 2, 3].map(|rank| (ranks[rank] - bare_ranks[rank]) / (alone - bare_alone))
    };
    // A rank may get its own quarter before it has sent off the quarter that it read.
    let of_chunks = shares(peaks(8_000, 0));
    assert!(of_chunks.iter().all(|share| (0.2..0.55).contains(share)), "{of_chunks:?}");
    let of_facts = shares(peaks(0, 1_500));
    assert!(of_facts[1..].iter().all(|share| (0.2..0.55).contains(share)), "{of_facts:?}");
}

#[test]
fn a_chunk_that_the_storage_has_spoilt_is_reported_whichever_rank_reads_it() {
    let scratch = Scratch::new();
    Halo::on_cluster(4, 1_000).write(&scratch.join(EXPERIMENT)).unwrap();
    let path = run_directory(&scratch).join("rank-3.stream");
    let (mut bytes, modified) = (fs::read(&path).unwrap(), fs::metadata(&path).unwrap().modified().unwrap());
    let among_the_calls = bytes.len() / 3;
    bytes[among_the_calls] ^= 1;
    fs::write(&path, bytes).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();

    let alone = kymo(&scratch, "analyze exp");
    assert!(alone.stdout.contains("rank-3.stream is damaged: some of its chunks cannot be read"), "{alone}");
    assert_eq!(analyze_under(Mpi::OpenMpi, 2, &scratch, &[]).stdout, alone.stdout);
}

#[test]
fn a_large_experiments_report_is_stored_until_a_file_changes_and_damage_to_it_is_ignored() {
    let scratch = Scratch::new();
    Halo::on_cluster(512, 10).write(&scratch.join(EXPERIMENT)).unwrap();
    let first = kymo(&scratch, "report exp").stdout;
    assert_eq!(traced(&scratch, &[], "report exp"), (first.clone(), vec![String::new()]));

    let (path, mut bytes) = stored(&scratch).pop_first().unwrap();
    let ocean = bytes.windows(5).rposition(|word| word == b"ocean").unwrap();
    bytes[ocean] = b'O';
    fs::write(path, bytes).unwrap();
    assert_eq!(kymo(&scratch, "report exp").stdout, first);

    fs::remove_file(run_directory(&scratch).join("rank-7.stream")).unwrap();
    assert!(kymo(&scratch, "report exp").stderr.contains("no record of rank 7"));
}

#[test]
fn made_up_stored_answers_are_printed_or_ignored() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(9));
    Halo::on_cluster(6, 100).write(&scratch.join(EXPERIMENT)).unwrap();
    kymo(&scratch, "analyze exp");
    for (name, line) in [("summary-", "report exp"), ("waits-", "report exp --table waits")] {
        let honest = kymo(&scratch, line).stdout;
        let is_named = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with(name);
        let (path, bytes) = stored(&scratch).into_iter().find(|(path, _)| is_named(path)).unwrap();
        let is_believed = |_: &u32| {
            let mut body = bytes[4..].to_vec();
            let at = random.usize(..body.len());
            body[at] = [0, 1, 0x1b, 0xff, random.u8(..)][random.usize(..5)];
            fs::write(&path, [&crc32fast::hash(&body).to_le_bytes()[..], &body].concat()).unwrap();
            let printed = kymo(&scratch, line).stdout;
            assert!(!printed.contains('\x1b'), "byte {at} of {name}");
            printed != honest
        };
        assert!((0..60).filter(is_believed).count() > 0, "no change to {name} got past its checksum");
    }
}

#[test]
fn a_stored_answer_gives_way_to_debug_information_that_turns_up() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "burn.c", &["-O1", "-g", "-Wl,--build-id"]);
    scratch.command_line(&["cp", &program, "kept"]).succeed();
    scratch.command_line(&["strip", "-g", &program]).succeed();
    let profile = scratch.record(&[], &[&program, "0.1"]);
    assert!(kymo(&scratch, "analyze exp").stdout.contains("burn has no debug information"));
    fs::rename(scratch.join("kept"), scratch.join("burn.debug")).unwrap();
    assert!(!profile.report(&[]).stdout.contains("burn has no debug information"));
}

#[test]
fn collectives_of_too_many_ranks_are_summed_by_sender_until_some_are_chosen() {
    let scratch = Scratch::new();
    Halo::on_cluster(1_100, 91).write(&scratch.join(EXPERIMENT)).unwrap();
    let report = scratch.profile().report(&["--table", "messages", "--format", "json"]);
    assert!(report.stderr.contains("each sender's collectives are summed"), "{report}");
    let rows = crate::support::Table::parse(&report).with("kind", "collective");
    assert!(rows.with("sender", 5).only().is_null("receiver"));
    assert_eq!([rows.sum("count"), rows.sum("bytes")], [1_100.0 * 1_099.0, 8.0 * 1_100.0 * 1_099.0]);
    let chosen = scratch.profile().table_with("messages", &["--rank", "5"]).with("kind", "collective");
    assert_eq!((chosen.sum("count"), chosen.with("receiver", 6).sum("bytes")), (1_099.0, 8.0));
}

#[test]
fn each_failure_is_told_once_with_its_remedy() {
    let scratch = Scratch::new();
    let says_once = |finished: Finished, words: &str| {
        assert!(!finished.status.success() && finished.stderr.matches(words).count() == 1, "{finished}");
    };
    says_once(analyze_under(Mpi::Mpich, 2, &scratch, &[]), "exp does not exist");
    Halo::on_cluster(4, 10).write(&scratch.join(EXPERIMENT)).unwrap();
    says_once(analyze_under(Mpi::OpenMpi, 2, &scratch, &["--rank", "9"]), "has no rank 9");

    let with_library = |name| {
        let mut command = scratch.kymo();
        command.args(["analyze", EXPERIMENT]).env("KYMO_MPI", name).env("UCX_TLS", "self");
        command.env("OMPI_COMM_WORLD_RANK", "0").env("OMPI_COMM_WORLD_SIZE", "2").finish()
    };
    says_once(with_library("libabsent.so"), "cannot load an MPI library (libabsent.so: cannot open");
    says_once(with_library("libm.so.6"), "neither Open MPI's family nor MPICH's");
    says_once(with_library("libmpich.so.12"), "is not the MPI library of the launcher");

    fs::write(run_directory(&scratch).join(layout::SUMMARIES), "").unwrap();
    let unwritable = scratch.kymo().args(["analyze", EXPERIMENT]).finish();
    assert!(unwritable.stdout.contains("4 ranks"));
    says_once(unwritable, "cannot store the summaries of exp");
}
