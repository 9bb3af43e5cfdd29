//! OpenACC on the host, and on GCC's nvptx plugin above doubles of the CUDA driver and of CUPTI.

mod cuda;

use std::collections::BTreeMap;
use std::fs;

use crate::support::{KYMO, Mpi, Profile, Run, Scratch, Table, assert_near, assert_says_once, program_source};
use kymo_analysis::{Analysis, Options};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// Where scripts/install-cupti puts NVIDIA's files.
const NVIDIA: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/nvidia");
const ON_HOST: [&str; 4] = ["-O2", "-g", "-fopenacc", "-foffload=disable"];
const OFFLOADED: [&str; 5] = ["-O2", "-g", "-fopenacc", "-foffload=nvptx-none", "-no-pie"];
/// Each with its records of a kernel and of a copy.
const CUPTI_VERSIONS: [(&str, u32, u32); 3] = [("11.8", 8, 5), ("12.9", 9, 6), ("13.4", 13, 7)];
const NEWEST_CUPTI: (&str, u32, u32) = CUPTI_VERSIONS[2];
const CUDA: &str = "--cuda";
const DOUBLE_CUPTI: &str = "KYMO_CUPTI=./libcupti.so";
/// Without samples, no report warns of an incomplete stack by chance.
const UNSAMPLED: &str = "--rate=0";
const ARRAY_BYTES: f64 = 40_000.0;

/// A scratch directory with the driver's double in it.
fn with_driver() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile_as("libcuda.so.1", "gcc", "openacc/cuda_double.c", &["-shared", "-fPIC"]);
    scratch
}

/// The flags that build CUPTI's double into a library.
fn cupti_flags((version, kernel, copy): (&str, u32, u32)) -> Vec<String> {
    assert!(fs::exists(format!("{NVIDIA}/cupti-{version}")).unwrap(), "scripts/install-cupti installs {NVIDIA}");
    let flags = format!("-shared -fPIC -DKERNEL=CUpti_ActivityKernel{kernel} -DCOPY=CUpti_ActivityMemcpy{copy}");
    let includes = ["cuda", &format!("cupti-{version}")].map(|package| format!("-I{NVIDIA}/{package}/include"));
    flags.split(' ').map(String::from).chain(includes).chain(["libcuda.so.1".into()]).collect()
}

fn build_cupti_as(scratch: &Scratch, output: &str, version: (&str, u32, u32), more_flags: &[&str]) {
    let flags = cupti_flags(version);
    let flags = Vec::from_iter(more_flags.iter().copied().chain(flags.iter().map(String::as_str)));
    scratch.compile_as(output, "gcc", "openacc/cupti_double.c", &flags);
}

fn build_cupti(scratch: &Scratch, version: (&str, u32, u32)) {
    build_cupti_as(scratch, "libcupti.so", version, &[]);
}

/// A command line that finds the doubles. `words` may start with more variables.
fn on_double<'a>(words: &[&'a str]) -> Vec<&'a str> {
    [&["env", "LD_LIBRARY_PATH=."], words].concat()
}

fn record<'a>(scratch: &'a Scratch, options: &[&str], words: &[&str]) -> Profile<'a> {
    scratch.record(&[&["--force", UNSAMPLED], options].concat(), &on_double(words))
}

/// The same, but checks too that the program is unharmed and that the table has the bytes that the driver copied.
#[track_caller]
fn record_exactly<'a>(scratch: &'a Scratch, options: &[&str], words: &[&str]) -> Profile<'a> {
    let run = scratch.assert_ends_as_unprofiled(&[&["-q", "--force", UNSAMPLED], options].concat(), &on_double(words));
    let table = scratch.profile().table("device");
    let [up, down] = ["upload", "download"].map(|kind| table.with("kind", kind).sum("bytes"));
    assert!(run.stdout.contains(&format!("copied {up} up {down} down")), "{run}\n{table}");
    scratch.profile()
}

/// The site of the line of a test program that ends in a comment with `mark`.
fn site(function: &str, file: &str, mark: &str) -> String {
    let source = fs::read_to_string(program_source(&format!("openacc/{file}"))).unwrap();
    let line = source.lines().position(|line| line.trim_end_matches(" */").ends_with(&format!(" {mark}"))).unwrap();
    format!("{function} ({file}:{})", line + 1)
}

fn in_c(mark: &str) -> String {
    site(if mark == "STEP" { "step" } else { "every_kind" }, "directives.c", mark)
}

/// Each is a kind, a site and the sum of a column.
#[track_caller]
fn assert_sums(table: &Table, column: &str, expected: &[(&str, String, f64)]) {
    for (kind, site, sum) in expected {
        assert_eq!(table.with("kind", *kind).with("site", &**site).sum(column), *sum, "{kind} at {site}: {table}");
    }
}

fn assert_every_construct(table: &Table) {
    let once = [("data", "REGION"), ("update", "UPDATE"), ("compute", "QUEUED"), ("wait", "WAIT")];
    let once =
        once.into_iter().chain([("data", "ENTER"), ("data", "EXIT")]).map(|(kind, mark)| (kind, in_c(mark), 1.0));
    assert_sums(table, "count", &Vec::from_iter(once.chain([("compute", in_c("STEP"), 4.0)])));
}

fn assert_fortran_constructs(table: &Table) {
    let at = |function, mark| site(function, "directives.f90", mark);
    let expected = [("compute", at("field::scale", "SCALE"), 2.0), ("compute", at("demo", "SUM"), 1.0)];
    assert_sums(table, "count", &[&expected[..], &[("data", at("demo", "REGION"), 1.0)]].concat());
}

fn findings(profile: &Profile, kind: &str) -> Table {
    profile.table("findings").with("kind", kind)
}

#[test]
fn constructs_on_the_host_have_their_directives_lines_in_c_and_fortran() {
    let scratch = Scratch::new();
    let c = scratch.compile_as("c", "gcc", "openacc/directives.c", &ON_HOST);
    let profile = scratch.assert_unharmed(&[], &["env", "ACC_DEVICE_TYPE=host", &c, "every_kind"]);
    let table = profile.table("device");
    assert_every_construct(&table);
    assert!(table.rows.len() == 7 && table.with("device", "host").rows.len() == 7, "{table}");
    findings(&profile, "host_fallback").containing("text", &in_c("STEP")).only();
    assert!(profile.report(&[]).stdout.contains("Device     host   constructs 5\n"));

    let fortran = scratch.compile_as("fortran", "gfortran", "openacc/directives.f90", &ON_HOST);
    assert_fortran_constructs(&record(&scratch, &[], &["ACC_DEVICE_TYPE=host", &fortran]).table("device"));
}

#[test]
fn the_users_tool_stays_and_a_changed_environment_or_fork_loses_nothing() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "openacc/directives.c", &ON_HOST);
    let tool = scratch.compile("gcc", "openacc/own_tool.c", &["-shared", "-fPIC"]);
    let words = ["env", "ACC_DEVICE_TYPE=host", &program, "round_trips"];
    let run = scratch.kymo_run(&["-q"], &words).env("ACC_PROFLIB", &tool).succeed();
    assert_eq!(run.stdout.matches("a construct").count(), 20, "{run}");
    assert_eq!(scratch.profile().table("device").sum("count"), 20.0);

    let profile = record(&scratch, &[], &["env", "-i", "ACC_DEVICE_TYPE=host", &program, "thread_and_child"]);
    let table = profile.table_with("device", &["--by", "thread"]);
    let mut counts: Vec<_> = table.rows.iter().map(|row| (row.number("count") as u32, row.number("thread"))).collect();
    counts.sort_by_key(|it| it.0);
    assert_eq!(counts, [(1, 0.0), (2, 0.0), (20, 1.0)], "{table}");
}

#[test]
fn a_program_without_openacc_loads_nothing_of_cuda_and_has_no_rows() {
    let scratch = with_driver();
    build_cupti(&scratch, NEWEST_CUPTI);
    let words = on_double(&["sh", "-c", "LD_PRELOAD=$LD_PRELOAD:libgomp.so.1 exec cat /proc/self/maps"]);
    let maps = scratch.kymo_run(&["-q", UNSAMPLED, CUDA], &words).succeed().stdout;
    assert!(maps.contains("libgomp.so") && !maps.contains("libcu") && !maps.contains("libgomp-plugin"), "{maps}");
    let table = scratch.profile().table("device");
    assert!(table.rows.is_empty(), "{table}");
    assert_eq!(
        table.warnings,
        "kymo: The device table is empty: its rows come from OpenACC, OpenMP offload, or CUDA with `kymo run --cuda`.\n"
    );
}

#[test]
fn transfers_are_what_the_driver_copied_and_present_data_counts_nothing() {
    let scratch = with_driver();
    let program = scratch.compile("gcc", "openacc/directives.c", &OFFLOADED);
    let profile = record_exactly(&scratch, &[], &[&program, "every_kind"]);
    let table = profile.table("device");
    assert_every_construct(&table);
    let expected = [
        ("upload", "REGION", ARRAY_BYTES),
        ("download", "REGION", ARRAY_BYTES),
        ("download", "UPDATE", 400.0),
        ("upload", "ENTER", 2000.0),
        ("upload", "ROUTINE", 800.0),
        ("download", "EXIT", 2000.0),
        ("download", "STEP", 0.0),
    ];
    assert_sums(&table, "bytes", &expected.map(|(kind, mark, bytes)| (kind, in_c(mark), bytes)));
    let step = table.with("site", in_c("STEP"));
    assert_eq!(step.with("kind", "upload").only().text("name"), "[arguments]");
    let launch = step.with("kind", "launch").with("name", "step").with("device", "nvidia:0");
    assert_eq!(
        ["count", "gangs", "workers", "vector_length"].map(|it| launch.only().number(it)),
        [3.0, 4.0, 2.0, 32.0]
    );
    assert_eq!(step.with("device", "host").only().number("count"), 1.0);
    findings(&profile, "host_fallback").containing("text", "if clause").only();

    // libgomp adds a few bytes to each block, to align it.
    let held = profile.table("counters").with("name", "device.memory.nvidia:0");
    let held: Vec<_> = held.rows.iter().map(|row| row.number("value") as u64 / 1000).collect();
    assert_eq!(held, [40, 80, 40, 0, 2, 0]);
    let peak = table.with("kind", "alloc").with("site", in_c("QUEUED")).only().number("peak_bytes");
    assert_near(peak, 2.0 * ARRAY_BYTES, 0.001, &table);
    assert!(table.warnings.is_empty(), "{table}");

    let fortran = scratch.compile_as("fortran", "gfortran", "openacc/directives.f90", &OFFLOADED);
    let table = record_exactly(&scratch, &[], &[&fortran]).table("device");
    assert_fortran_constructs(&table);
    let launches = table.with("kind", "launch");
    assert_eq!(["field::scale", "demo"].map(|name| launches.with("name", name).sum("count")), [2.0, 1.0], "{table}");
}

#[test]
fn counts_stay_exact_over_the_budget_or_the_size_and_tiny_launches_are_found() {
    let scratch = with_driver();
    build_cupti(&scratch, NEWEST_CUPTI);
    let program = scratch.compile("gcc", "openacc/directives.c", &OFFLOADED);
    for options in [[CUDA, "--budget", "0.01"], [CUDA, "--max-size", "64KiB"]] {
        let profile = record_exactly(&scratch, &options, &[DOUBLE_CUPTI, &program, "many_launches"]);
        let table = profile.table("device");
        assert_sums(&table, "count", &["compute", "launch", "wait", "kernel"].map(|it| (it, in_c("STEP"), 30_000.0)));
        assert_near(table.with("kind", "kernel").sum("time_s"), 0.3, 0.05, &table);
        assert_eq!(table.with("kind", "launch").only().number("gangs"), 4.0);
        findings(&profile, "tiny_launches").containing("text", &format!("launched at {}", in_c("STEP"))).only();
        let spans: usize = spans_by_track(&profile).values().map(Vec::len).sum();
        assert!((1..90_000).contains(&spans), "{spans} of 180,000 spans with {options:?}");
    }
}

#[test]
fn needless_transfers_and_a_waiting_host_are_found_and_needed_transfers_are_not() {
    let scratch = with_driver();
    let program = scratch.compile("gcc", "openacc/directives.c", &OFFLOADED);
    let profile = record(&scratch, &[], &["DOUBLE_WAIT_US=100000", &program, "round_trips"]);
    let repeated = findings(&profile, "repeated_transfer").containing("text", &in_c("STEP"));
    repeated.containing("text", "38 transfers, 1.52 MB of the 1.60 MB").only();
    findings(&profile, "device_wait").containing("text", &in_c("STEP")).only();
    assert!(profile.table("device").with("kind", "wait").sum("time_s") > 1.98);
    assert!(findings(&profile, "tiny_launches").rows.is_empty() && findings(&profile, "host_fallback").rows.is_empty());

    let profile = record(&scratch, &[], &[&program, "fresh_input"]);
    assert_eq!(profile.table("device").with("kind", "download").sum("bytes"), 20.0 * ARRAY_BYTES);
    assert!(findings(&profile, "repeated_transfer").rows.is_empty());
}

#[test]
fn pauses_ranges_and_a_kill_leave_what_was_recorded() {
    let scratch = with_driver();
    build_cupti(&scratch, NEWEST_CUPTI);
    let program = scratch.compile("gcc", "openacc/directives.c", &OFFLOADED);
    let steps = |table: &Table| {
        ["compute", "download", "kernel"].map(|kind| table.with("kind", kind).with("site", in_c("STEP")).sum("count"))
    };
    let profile = record(&scratch, &[CUDA, "--paused"], &[DOUBLE_CUPTI, &program, "phases"]);
    let table = profile.table("device");
    assert_eq!(steps(&table), [4.0; 3], "{table}");
    // The region began in the pause, and its end still has its site and its memory.
    let region = site("phases", "directives.c", "PAUSED");
    assert_sums(
        &table,
        "count",
        &[("upload", region.clone(), 0.0), ("download", region.clone(), 1.0), ("free", region, 1.0)],
    );
    assert!(table.warnings.is_empty(), "{table}");
    let ranged = profile.table_with("device", &["--between", "from", "to"]);
    assert_eq!(steps(&ranged)[..2], [2.0; 2], "{ranged}");

    let run = scratch.kymo_run(&["-q", "--force", CUDA], &on_double(&[DOUBLE_CUPTI, &program, "killed"])).finish();
    assert!(!run.status.success(), "{run}");
    let table = scratch.profile().table("device");
    assert_eq!(steps(&table)[..2], [21.0, 20.0], "{table}");
    assert_says_once(&table, &["last kernels and copies", "may be missing"]);
}

/// Each track's spans of devices, in the order of their ends: name, depth, start and end.
fn spans_by_track(profile: &Profile) -> BTreeMap<String, Vec<(String, u32, i64, i64)>> {
    let analysis = Analysis::open(&profile.path, Options::default()).unwrap();
    let (trace, mut tracks) = (analysis.trace(), BTreeMap::<_, Vec<_>>::new());
    for track in trace.track_ids() {
        trace.spans(track, |span, _| {
            let (track, label) = (&trace.tracks()[track.index()], &trace.labels()[span.label.index()]);
            tracks.entry(track.name.clone()).or_default().push((label.name.clone(), span.depth, span.start, span.end));
        });
    }
    tracks
}

#[test]
fn each_version_of_cupti_times_kernels_and_copies_by_stream_at_their_sites() {
    let scratch = with_driver();
    let program = scratch.compile("gcc", "openacc/directives.c", &OFFLOADED);
    for version in CUPTI_VERSIONS {
        build_cupti(&scratch, version);
        let profile = record_exactly(&scratch, &[CUDA], &[DOUBLE_CUPTI, &program, "every_kind"]);
        let table = profile.table("device");
        assert!(table.warnings.is_empty(), "{table}");
        let kernels = table.with("kind", "kernel");
        let step = kernels.with("site", in_c("STEP")).with("name", "step").with("stream", "7");
        assert_eq!(
            ["count", "gangs", "workers", "vector_length"].map(|it| step.only().number(it)),
            [3.0, 4.0, 2.0, 32.0]
        );
        assert_near(step.sum("time_s"), 30e-6, 0.05, &table);
        kernels.with("site", in_c("QUEUED")).with("stream", "8").only();
        assert_near(table.with("site", in_c("ROUTINE")).only().number("device_s"), 3e-6, 0.05, &table);

        let tracks = spans_by_track(&profile);
        assert_eq!(Vec::from_iter(tracks.keys()), ["nvidia:0 stream 7", "nvidia:0 stream 8", "thread 0"]);
        let named =
            |track: &str, name: &str| Vec::from_iter(tracks[track].iter().filter(|span| span.0 == name).cloned());
        let (launches, kernels) = (named("thread 0", "launch step"), named("nvidia:0 stream 7", "kernel step"));
        assert_eq!((launches.len(), kernels.len(), named("thread 0", "compute step").len()), (3, 3, 4), "{tracks:?}");
        // The double's kernels run within their launches, and its clock is years from the system's.
        for ((_, depth, start, end), (.., kernel_start, _)) in launches.into_iter().zip(kernels) {
            assert!(depth == 1 && (start - 5_000_000..end + 5_000_000).contains(&kernel_start), "{tracks:?}");
        }
    }
}

#[test]
fn cuda_and_openmp_offload_are_covered_too() {
    let scratch = with_driver();
    build_cupti(&scratch, NEWEST_CUPTI);
    let program = scratch.compile("gcc", "openacc/plain_cuda.c", &["-g", "libcuda.so.1"]);
    let table = record_exactly(&scratch, &[CUDA], &[DOUBLE_CUPTI, &program]).table("device");
    let rows = [("alloc", "ALLOC"), ("upload", "UP"), ("launch", "LAUNCH"), ("kernel", "LAUNCH"), ("wait", "WAIT")];
    assert_sums(&table, "count", &rows.map(|(kind, mark)| (kind, site("main", "plain_cuda.c", mark), 1.0)));
    assert_eq!(table.with("name", "saxpy").rows.len(), 2, "{table}");

    let program = scratch.compile("gcc", "openacc/target.c", &["-g", "-fopenmp", "-foffload=nvptx-none", "-no-pie"]);
    let table = record_exactly(&scratch, &[CUDA], &[DOUBLE_CUPTI, &program]).table("device");
    assert_sums(&table, "count", &["kernel", "download"].map(|kind| (kind, site("main", "target.c", "TARGET"), 1.0)));
}

#[test]
fn a_missing_unknown_taken_or_failing_cupti_is_named_and_the_transfers_remain() {
    let scratch = with_driver();
    build_cupti(&scratch, NEWEST_CUPTI);
    let program = scratch.compile("gcc", "openacc/directives.c", &OFFLOADED);
    let said = |variables: &[&str], words: &str| {
        let profile = record_exactly(&scratch, &[CUDA], &[variables, &[&program, "round_trips"]].concat());
        assert_says_once(&profile.table("device"), &[words]);
    };
    said(&["KYMO_CUPTI=./absent.so"], "CUPTI was not found");
    said(&["KYMO_CUPTI=libm.so.6"], "its CUPTI is not one that kymo knows");
    said(&[DOUBLE_CUPTI, "DOUBLE_CUPTI_VERSION=990000"], "of API version 990000, is not one that kymo knows");
    said(&[DOUBLE_CUPTI, "DOUBLE_CUPTI_FAULT=drops"], "CUPTI dropped records");
    said(&[DOUBLE_CUPTI, "DOUBLE_CUPTI_FAULT=incomplete"], "could not be read to their ends");
    said(&[DOUBLE_CUPTI, "CUDA_INJECTION64_PATH=./absent.so"], "CUDA_INJECTION64_PATH names another");
    said(&["sh", "-c", "LD_PRELOAD=$LD_PRELOAD:./libcupti.so exec \"$@\"", "sh"], "loaded it for another");
    // The real libraries have every function and a known version, and then find no real driver.
    for (version, file) in [("11.8", "11.8"), ("12.9", "12"), ("13.4", "13")] {
        said(&[&format!("KYMO_CUPTI={NVIDIA}/cupti-{version}/lib/libcupti.so.{file}")], "CUPTI refused to start");
    }
}

#[test]
fn another_vendors_events_are_taken_as_given_and_broken_ones_are_named() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "openacc/vendor_runtime.c", &[]);
    let profile = record(&scratch, &[], &[&program]);
    let table = profile.table("device");
    let construct = table.with("site", "advect (flow.f90:12)").with("device", "nvidia:1");
    for kind in ["compute", "alloc", "upload", "launch", "wait", "download", "free"] {
        assert_eq!(construct.with("kind", kind).sum("count"), 10.0, "{kind}: {table}");
    }
    assert_eq!(construct.with("name", "grid").sum("bytes"), 2.0 * 80_000.0 + 2.0 * 81_920.0, "{table}");
    assert_eq!(construct.with("name", "limit").only().number("vector_length"), 128.0);
    table.with("kind", "update").with("device", "radeon:1").with("site", "advect (flow.f90:30)").only();
    assert!(table.rows.len() == 9 && table.warnings.is_empty(), "{table}");
    findings(&profile, "repeated_transfer").containing("text", "144 kB").only();
    let spans = &spans_by_track(&profile)["thread 0"];
    let count = |name| spans.iter().filter(|span| span.0 == name).count();
    assert_eq!(["init", "create grid", "delete grid", "shutdown"].map(count), [1, 10, 10, 2]);

    let table = record(&scratch, &[], &[&program, "broken"]).table("device");
    assert_eq!(["count", "bytes"].map(|column| table.with("kind", "upload").sum(column)), [2.0, 64.0], "{table}");
    for (what, count) in
        [("no known kind", 1), ("without a size", 1), ("never began", 2), ("unknown memory", 3), ("never ended", 4)]
    {
        assert_says_once(&table, &[what, &format!(": {count}.")]);
    }
}

#[test]
fn a_runtime_with_numbers_where_others_have_pointers_is_unharmed() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "openacc/wide_runtime.c", &[]);
    assert_eq!(scratch.assert_unharmed(&[], &[&program]).table("device").with("kind", "compute").sum("count"), 1.0);
}

#[test]
fn the_example_that_forgets_its_data_region_is_told_so_first_and_moves_less_once_mended() {
    let scratch = with_driver();
    let run = |flags: &[&str]| {
        let mut compile = scratch.command("mpif90.openmpi");
        compile.arg(format!("{ROOT}/examples/jacobi.F90")).args(OFFLOADED).args(flags).args(["-o", "jacobi"]).succeed();
        // The link is slow enough for the copies to outweigh whatever a busy machine adds.
        let program = on_double(&["DOUBLE_COPY_US=5000", "./jacobi"]);
        Mpi::OpenMpi.mpirun(&scratch, 2).args([KYMO, "run", "-q", "--force", "-o", "exp"]).args(program).succeed();
        scratch.profile().table_with("device", &["--by", "rank"]).with("kind", "download")
    };
    let (column_bytes, grid_bytes) = (512.0 * 8.0, 512.0 * 514.0 * 8.0);
    let by_rank = |downloads: Table| [0, 1].map(|rank| downloads.with("rank", rank).sum("bytes"));
    assert_eq!(by_rank(run(&[])), [100.0 * grid_bytes; 2]);
    let all = scratch.profile().table("findings");
    assert_eq!(all.rows[0].text("kind"), "repeated_transfer", "{all}");
    assert!(all.rows[0].text("text").contains("plate::sweep (jacobi.F90:"), "{all}");

    assert_eq!(by_rank(run(&["-DDATA_REGION"])), [grid_bytes + 200.0 * column_bytes; 2]);
    assert!(findings(&scratch.profile(), "repeated_transfer").rows.is_empty());
}

#[test]
fn the_script_for_real_gpus_passes_on_the_doubles_and_fails_without_cupti() {
    let scratch = with_driver();
    build_cupti(&scratch, NEWEST_CUPTI);
    let script = format!("{ROOT}/scripts/check-gpu");
    let check = |cupti: &str| {
        let mut command = scratch.command_line(&[&script, KYMO]);
        // NVIDIA's compilers make programs that the doubles cannot serve.
        command.env("NVC", "absent-nvc").env("NVCC", "absent-nvcc");
        command.env("LD_LIBRARY_PATH", scratch.path()).env("KYMO_CUPTI", cupti).env("DOUBLE_WAIT_US", "1000").finish()
    };
    let passed = check("libcupti.so");
    assert!(passed.status.success() && passed.stdout.contains("All checks passed"), "{passed}");
    let failed = check("./absent.so");
    assert!(!failed.status.success() && failed.stdout.contains("FAILED  the device timed each upload"), "{failed}");
}
