//! `--io`, against the sizes of the files that programs leave.

use crate::support::{EXPERIMENT, KYMO, Mpi, Run, Scratch, Table, program_source};

const IO: &[&str] = &["--io"];
/// Between them, they call the plain, fortified and 64-bit forms.
const BUILDS: [&[&str]; 2] = [&["-fno-builtin"], &["-O2", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"]];

fn files(scratch: &Scratch, flags: &[&str]) -> String {
    scratch.compile("gcc", "io/files.c", &[&["-pthread"], flags].concat())
}

/// Calls and bytes.
fn totals(scratch: &Scratch, io: &Table, name: &str, op: &str) -> [u64; 2] {
    let path = scratch.join(name).canonicalize().unwrap();
    let rows = io.with("path", path.to_str().unwrap()).with("op", op);
    ["calls", "bytes"].map(|column| rows.sum(column) as u64)
}

#[track_caller]
fn assert_whole_file(scratch: &Scratch, io: &Table, name: &str, op: &str) {
    let size = scratch.join(name).metadata().unwrap().len();
    assert!(size > 0);
    assert_eq!(totals(scratch, io, name, op)[1], size, "{op} of {name} in {io}");
}

#[test]
fn posix_calls_are_counted_by_file_and_op() {
    for flags in BUILDS {
        let scratch = Scratch::new();
        let profile = scratch.assert_unharmed(&["-i", "ON"], &[&files(&scratch, flags), "posix"]);
        let io = profile.table("io");
        let found = ["write", "read", "open", "sync"].map(|op| totals(&scratch, &io, "data", op));
        assert_eq!(found, [[4, 40], [3, 25], [1, 0], [2, 0]], "{io}");
        assert_eq!(io.with("path", "[failed opens]").only().number("calls"), 1.0);
        assert!(io.rows.iter().all(|row| row.number("time_s") > 0.0), "{io}");
        profile.table("findings").with("kind", "io").containing("text", "/data in ").only();
    }
}

#[test]
fn each_byte_of_a_stream_is_counted_once() {
    for flags in BUILDS {
        let scratch = Scratch::new();
        let run = scratch.assert_ends_as_unprofiled(IO, &[&files(&scratch, flags), "streams"]);
        let io = scratch.profile().table("io");
        assert_whole_file(&scratch, &io, "data", "write");
        assert_whole_file(&scratch, &io, "data", "read");
        let others = io.filter(|row| !row.text("path").ends_with("/data"));
        assert_eq!(others.only().number("bytes"), run.stdout.len() as f64);
    }
}

#[test]
fn reused_and_inherited_descriptors_get_their_own_paths() {
    let scratch = Scratch::new();
    let program = ["sh", "-c", "exec $0 reuse 9>six", &files(&scratch, &[])];
    let io = scratch.assert_unharmed(IO, &program).table("io");
    for name in ["one", "two", "three", "four", "five", "six"] {
        assert_whole_file(&scratch, &io, name, "write");
    }
    assert_eq!(io.with("path", "[pipe]").sum("bytes"), 18.0, "{io}");
}

#[test]
fn a_blocked_read_can_be_cancelled() {
    let scratch = Scratch::new();
    scratch.assert_unharmed(&["--io", "--heap"], &[&files(&scratch, &[]), "cancelled"]);
}

#[test]
fn a_signal_handlers_write_is_counted_and_survives_a_kill() {
    let scratch = Scratch::new();
    scratch.assert_ends_as_unprofiled(IO, &[&files(&scratch, &[]), "killed"]);
    assert_whole_file(&scratch, &scratch.profile().table("io"), "data", "write");
}

#[test]
fn nothing_is_counted_while_paused() {
    let scratch = Scratch::new();
    assert!(scratch.record(&["--io", "--paused"], &[&files(&scratch, &[]), "posix"]).table("io").rows.is_empty());
}

#[test]
fn bytes_that_inline_code_buffers_are_said_to_be_missing() {
    let scratch = Scratch::new();
    let io = scratch.assert_unharmed(IO, &[&files(&scratch, &["-O2"]), "inlined"]).table("io");
    assert!(io.warnings.contains("putc_unlocked was compiled inline"), "{io}");
}

#[test]
fn fortrans_formatted_and_unformatted_records_are_counted() {
    let scratch = Scratch::new();
    let io = scratch.assert_unharmed(IO, &[&scratch.compile("gfortran", "io/records.f90", &[])]).table("io");
    assert_whole_file(&scratch, &io, "text", "write");
    // The runtime goes back to write a record's length again.
    let (bytes, size) = (totals(&scratch, &io, "binary", "write")[1], scratch.join("binary").metadata().unwrap().len());
    assert!((size..=size + 4).contains(&bytes), "{io}");
}

#[test]
fn every_byte_of_a_lammps_dump_shows_under_its_file() {
    let scratch = Scratch::new();
    let mut run = Mpi::OpenMpi.mpirun(&scratch, 2);
    run.env("TMPDIR", scratch.path()).args([KYMO, "run", "-q", "--io", "-o", EXPERIMENT]);
    run.args(["lmp", "-in", &program_source("io/dump.lammps"), "-log", "none"]).succeed();
    assert_whole_file(&scratch, &scratch.profile().table("io"), "dump.txt", "write");
}
