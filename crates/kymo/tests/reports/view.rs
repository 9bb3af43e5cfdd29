//! `kymo view`: its server's guards and answers, its saved page, and both in a real browser.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::{APP, EXPERIMENT, Fixture, Job, Run, Scratch, program_source};
use kymo_format::fact::Mark;
use kymo_format::mpi::{Event, Pattern, Target};
use kymo_format::synthetic::{SyntheticImage, SyntheticMpi, WORLD, ticks};
use serde_json::{Value, json};

const VIEWER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kymo-viewer");
const ODD_TEXT: &str = "=</script><img src=x onerror=\"document.title='run'\">;'\n\x1b[31m<!--";

/// In each step of 100 ms a rank computes for 40 ms, or 80 ms if it is rank 2. It then takes 1 ms to send to the next
/// rank, receives until 90 ms, and ends the step with an allreduce. So rank 3 waits 39 ms a step for its sender.
/// Most ranks also wait 1 ms for their receiver.
fn ring(ranks: u32, steps: u32) -> Fixture {
    ring_receiving_until(ranks, steps, |_| 0.09)
}

/// `received_s` tells when in each step a rank's receive returns.
fn ring_receiving_until(ranks: u32, steps: u32, received_s: fn(u32) -> f64) -> Fixture {
    let fixture = Fixture::new();
    let (kernel, exchange) = (fixture.stack("main solve kernel"), fixture.stack("main exchange"));
    let (spin, end_s) = (fixture.stack("main exchange mpi:PMPI_Send"), f64::from(steps) * 0.1);
    for rank in 0..ranks {
        let (mut image, work_s) = (fixture.rank(rank, ranks), if rank == 2 { 0.08 } else { 0.04 });
        let starts = || (0..steps).map(|step| f64::from(step) * 0.1);
        for start_s in starts() {
            image.busy(0, start_s, start_s + work_s, &kernel).busy(0, start_s + work_s, start_s + 0.1, &spin);
        }
        image.fact(Mark { tick: ticks(end_s / 2.0), label: b"half", ..Mark::default() });
        let mut mpi = SyntheticMpi::init(&mut image, rank, ranks, 1);
        let site = exchange.iter().find(|frame| !kernel.contains(frame)).unwrap();
        let [send, receive, reduce] = ["MPI_Send", "MPI_Recv", "MPI_Allreduce"].map(|call| mpi.site(call, *site));
        for start_s in starts() {
            let times_s = [work_s, work_s + 0.001, received_s(rank), 0.1];
            let [sent, posted, received, end] = times_s.map(|at_s| ticks(start_s + at_s));
            mpi.send(send, sent..posted, (rank + 1) % ranks, 0, 1000 * u64::from(rank + 1));
            let sender = (rank + ranks - 1) % ranks;
            mpi.receive(receive, posted..received, sender, 0, 1000 * u64::from(sender + 1));
            let moved = [Event::Contributed { to: Target::Others(WORLD), bytes: 8 }];
            mpi.collective(reduce, received..end, Pattern::AllToAll, None, &moved);
        }
        mpi.finalize(ticks(end_s));
        drop(mpi);
        fixture.experiment.add(image.exit(end_s, end_s, 0.0)).unwrap();
    }
    fixture
}

/// Every rank computes for 40 ms and then waits for rank 2, which takes 95 ms.
fn one_late(ranks: u32) -> Fixture {
    let fixture = Fixture::new();
    let kernel = fixture.stack("main solve kernel");
    for rank in 0..ranks {
        let (mut image, work_s) = (fixture.rank(rank, ranks), if rank == 2 { 0.095 } else { 0.04 });
        image.busy(0, 0.0, work_s, &kernel);
        let mut mpi = SyntheticMpi::init(&mut image, rank, ranks, 1);
        let reduce = mpi.site("MPI_Allreduce", kernel[0]);
        mpi.collective(reduce, ticks(work_s)..ticks(0.1), Pattern::AllToAll, None, &[]);
        mpi.finalize(ticks(0.1));
        drop(mpi);
        fixture.experiment.add(image.exit(0.1, 0.1, 0.0)).unwrap();
    }
    fixture
}

/// A real run, whose region, mark, counter and source directory all have odd names.
fn record_odd_names() -> Scratch {
    let (scratch, directory) = (Scratch::new(), "a </script> \"b\";\n\x1b[31m");
    let source = format!("{directory}/odd_names.c");
    fs::create_dir_all(scratch.join(directory)).unwrap();
    fs::copy(program_source("view/odd_names.c"), scratch.join(&source)).unwrap();
    let flags = scratch.config_flags(&["--cflags", "--libs"]);
    scratch.command("gcc").args(["-g", "-fsanitize-coverage=trace-pc", &source, "-o", "odd"]).args(flags).succeed();
    scratch.record(&["--backends", "user"], &["./odd", ODD_TEXT]);
    scratch
}

struct Served {
    job: Job,
    address: String,
    port: u16,
    token: String,
}

impl Served {
    fn of(scratch: &Scratch) -> Self {
        Self::by(scratch.kymo().arg("view"))
    }

    fn by(command: &mut Command) -> Self {
        let job = command.start();
        job.wait_for_output("LOGIN_NODE");
        let address = job.stdout().lines().next().unwrap().to_owned();
        let (port, path) = address.strip_prefix("http://127.0.0.1:").unwrap().split_once('/').unwrap();
        Self { port: port.parse().unwrap(), token: path.split('/').next().unwrap().into(), job, address }
    }

    /// The status and the body.
    fn send(&self, request: &str) -> (u16, String) {
        let (mut stream, mut response) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn get(&self, path: &str) -> (u16, String) {
        self.send(&format!("GET /{}/{path} HTTP/1.1\r\nHost: localhost\r\n\r\n", self.token))
    }

    #[track_caller]
    fn ask(&self, question: &str) -> Value {
        let (status, body) = self.get(&format!("api/{question}"));
        assert_eq!(status, 200, "{question}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    #[track_caller]
    fn assert_refuses(&self, question: &str, words: &str) {
        let (status, body) = self.get(&format!("api/{question}"));
        assert!(status == 400 && body.contains(words), "{question}: {status} {body}");
    }
}

fn items(value: &Value) -> &Vec<Value> {
    value.as_array().unwrap()
}

/// The milliseconds that a lane of a picture gives to a class.
fn milliseconds(picture: &Value, lane: &Value, class: &str) -> f64 {
    let number = |value: &Value| value.as_f64().unwrap();
    let column_s = (number(&picture["to_s"]) - number(&picture["from_s"])) / number(&picture["columns"]);
    let of_run = |run: &Value| {
        let shares =
            items(run)[2..].chunks(2).filter(|share| picture["labels"][share[0].to_string()]["class"] == class);
        shares.map(|share| number(&share[1]) * number(&run[1]) * column_s).sum::<f64>()
    };
    items(lane).iter().map(of_run).sum()
}

#[test]
fn the_server_answers_only_on_loopback_with_its_token_and_under_its_own_name() {
    let fixture = ring(4, 1);
    let (served, other) = (Served::of(&fixture.scratch), Served::of(&fixture.scratch));
    let Served { port, token, .. } = &served;
    assert!(token.len() == 32 && *token != other.token);
    assert!(served.job.stdout().contains(&format!("ssh -N -L {port}:127.0.0.1:{port} ")), "{}", served.job.stdout());
    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(sockets.contains(&format!("0100007F:{port:04X} 00000000:0000 0A")), "{sockets}");

    let status = |path: &str, headers: &str| served.send(&format!("GET {path} HTTP/1.1\r\n{headers}\r\n")).0;
    let page = format!("/{token}/");
    for host in ["localhost", "LOCALHOST:9000", &format!("127.0.0.1:{port}"), "[::1]:80"] {
        assert_eq!(status(&page, &format!("Host: {host}\r\n")), 200, "{host}");
    }
    for host in ["example.test", "localhost.example.test", "127.0.0.1:80@example.test", "", "localhost\r\nHost: other"]
    {
        assert_eq!(status(&page, &format!("Host: {host}\r\n")), 403, "{host}");
    }
    assert_eq!(status(&page, ""), 403);
    for path in ["/", "//", "/api/job", "//api/job", &format!("/{}/", other.token), &format!("/{}/", &token[..31])] {
        assert_eq!(status(path, "Host: localhost\r\n"), 403, "{path}");
    }
    assert_eq!(served.send(&format!("POST {page} HTTP/1.1\r\nHost: localhost\r\n\r\n")).0, 405);
    assert_eq!(served.send("\x16\x03\x01 \r\n\r\n").0, 400);

    // A file that the experiment names is served, and its neighbour is not, by any spelling.
    let named = program_source("named_functions.c");
    assert_eq!(
        served.ask(&format!("source?file={named}"))["lines"][2],
        json!([3, "void kernel(void) {}", 0.2, 0.2, null])
    );
    for file in [program_source("burn.c"), format!("{named}/../burn.c"), "exp/manifest.json".into(), String::new()] {
        served.assert_refuses(&format!("source?file={file}"), "Nothing that is selected");
        assert_eq!(served.get(&format!("../{file}")).0, 404);
    }
    served.assert_refuses("findings?ranks=4-2", "no list of ranks");
    served.assert_refuses("findings?ranks=9", "no rank 9; this job has ranks 0-3");
    served.assert_refuses("timeline?columns=9&from=2&to=1", "no range of time");
    served.assert_refuses("timeline?columns=9&from=NaN", "no range of time");
    served.assert_refuses("table?name=nothing", "no table called");
    served.assert_refuses("moment?track=99&at=0", "no such row");
    assert_eq!(served.ask("timeline?columns=99999999&from=-1e300&to=1e300")["columns"], 4096);

    let taken = fixture.scratch.kymo().args(["view", "--port", &port.to_string()]).finish();
    assert!(taken.status.code() == Some(2) && taken.stderr.contains("another --port"), "{taken}");
}

#[test]
fn the_timeline_is_exact_at_every_scale_and_the_other_views_agree_with_the_report() {
    let fixture = ring(4, 200);
    let served = Served::of(&fixture.scratch);
    // From a column for many steps to many columns for a step.
    for (query, steps) in
        [("columns=10", 200.0), ("columns=1000&from=5&to=15", 100.0), ("columns=500&from=7&to=7.1", 1.0)]
    {
        let picture = served.ask(&format!("timeline?{query}"));
        let of_rank =
            |rank: usize, class| (milliseconds(&picture, &picture["rows"][rank]["activity"], class) / steps).round();
        assert_eq!(["compute", "mpi", "wait"].map(|class| of_rank(2, class)), [80.0, 20.0, 0.0], "{query}");
        assert_eq!(["compute", "mpi", "wait"].map(|class| of_rank(3, class)), [40.0, 20.0, 40.0], "{query}");
    }
    let step = served.ask("timeline?columns=500&from=9.95&to=10.05&ranks=2-3&open=2");
    assert_eq!(
        step["arrows"],
        json!([{"sender": 0, "sent_s": 9.98, "receiver": 1, "received_s": 9.99, "bytes": 3000}])
    );
    assert_eq!(step["labels"][step["rows"][1]["marks"][0][1].to_string()]["name"], "half");
    assert_eq!([0, 1].map(|row| items(&step["rows"][row]["stacks"]).len()), [3, 0]);
    assert!(milliseconds(&step, &step["rows"][0]["critical_path"], "compute") > 79.0, "{step}");
    assert_eq!(served.ask("timeline?columns=500")["arrows"], Value::Null);
    let moment = served.ask("moment?track=3&at=0.05");
    assert_eq!(
        json!([moment["calls"][0]["end_s"], moment["wait"]["end_s"], moment["late"]]),
        json!([0.09, 0.08, "rank 2"])
    );

    let profile = fixture.scratch.profile();
    for (query, options) in
        [("", &[][..]), ("&ranks=2-3&from=1&to=2.05", &["--rank", "2-3", "--from", "1", "--to", "2.05"])]
    {
        for name in ["functions", "lines", "mpi", "messages", "waits", "critical_path"] {
            let table = served.ask(&format!("table?name={name}{query}"));
            let names = items(&table["columns"]).iter().map(|column| column.as_str().unwrap());
            let reported = profile.table_with(name, options).rows;
            let reported: Value =
                reported.iter().map(|row| names.clone().map(|it| row.value(it).clone()).collect::<Value>()).collect();
            assert_eq!(table["rows"], reported, "{name}{query}");
        }
        let messages = profile.table_with("messages", options);
        let bytes = items(&served.ask(&format!("matrix?{query}"))["cells"])
            .iter()
            .map(|cell| cell[4].as_f64().unwrap())
            .sum::<f64>();
        assert_eq!(bytes, messages.sum("bytes"));
        let (flame, self_s) =
            (served.ask(&format!("flame?inverted=true{query}")), profile.table_with("functions", options));
        let hottest = &flame["functions"][flame["nodes"][0][1].as_u64().unwrap() as usize][1];
        assert_eq!([hottest, &flame["nodes"][0][2]], ["function", "self_s"].map(|column| self_s.rows[0].value(column)));
    }
}

#[test]
fn the_index_is_kept_while_it_is_true_and_a_read_only_experiment_opens_without_one() {
    let fixture = ring(4, 2);
    let index = fixture.experiment.run_directory().join("viewer.index");
    let tracks_by = |command: &mut Command| Served::by(command.args(["view", EXPERIMENT])).ask("job")["tracks"].clone();
    let open = || (tracks_by(&mut fixture.scratch.kymo()), fs::metadata(&index).unwrap().ino());

    fixture.scratch.command_line(&["chmod", "-R", "a+rX,a-w", EXPERIMENT]).succeed();
    assert_eq!(tracks_by(&mut fixture.scratch.kymo_unprivileged()), 4);
    assert!(!index.exists());
    fixture.scratch.command_line(&["chmod", "-R", "u+w", EXPERIMENT]).succeed();

    let abandoned = index.with_extension("part-abc");
    fs::write(&abandoned, "cut short").unwrap();
    let first = open();
    assert!(!abandoned.exists());
    assert_eq!(open(), first);
    fixture.experiment.add(SyntheticImage::rank(4, 5).exit(0.1, 0.1, 0.0)).unwrap();
    assert_eq!(open().0, 5);
    let whole = fs::read(&index).unwrap();
    for length in [0, whole.len() - 1] {
        fs::write(&index, &whole[..length]).unwrap();
        assert_eq!(open().0, 5);
    }
}

#[test]
fn many_ranks_share_rows_and_cells_without_losing_a_wait_or_a_byte() {
    let fixture = ring(1500, 1);
    let served = Served::of(&fixture.scratch);
    let picture = served.ask("timeline?columns=100");
    let means = Vec::from_iter(items(&picture["rows"]).iter().filter(|row| row["is_leader"] == false));
    assert_eq!((means.len(), &means[1]["ranks"]), (30, &json!("50-99")));
    let waited = |row: usize| (50.0 * milliseconds(&picture, &means[row]["activity"], "wait")).round();
    assert_eq!([0, 1].map(waited), [39.0 + 48.0, 50.0]);
    let matrix = served.ask("matrix");
    assert_eq!((items(&matrix["groups"]).len(), &matrix["groups"][1]), (100, &json!("15-29")));
    assert_eq!(matrix["cells"][0], json!(["collective", 0, 0, 15 * 14, 15 * 14 * 8]));
    assert_eq!(matrix["cells"][1], json!(["collective", 0, 1, 15 * 15, 15 * 15 * 8]));
    let summed = served.ask("table?name=messages&search=collective");
    assert_eq!((&summed["total"], &summed["rows"][0][1]), (&json!(1500), &Value::Null));
    assert!(summed["note"].as_str().unwrap().contains("collectives are summed"), "{}", summed["note"]);
    assert_eq!(served.ask("table?name=messages&ranks=7&search=P2P")["total"], 1);
    let sorted = served.ask("table?name=processes&sort=rank");
    assert_eq!(
        (&sorted["rows"][0][0], &sorted["total"], items(&sorted["rows"]).len()),
        (&json!(1499), &json!(1500), 500)
    );
}

#[test]
fn messages_are_refused_by_their_rows_and_not_by_their_sizes_or_threads() {
    let (fixture, ranks, threads) = (Fixture::new(), 330, 20);
    let site = fixture.stack("main exchange")[0];
    for rank in 0..ranks {
        let mut image = fixture.rank(rank, ranks);
        let mut mpi = SyntheticMpi::init(&mut image, rank, ranks, 1);
        let reduce = mpi.site("MPI_Allreduce", site);
        for thread in 0..threads {
            let moved = [Event::Contributed { to: Target::Others(WORLD), bytes: 1 << thread }];
            let tick = 10 * u64::from(thread + 1);
            mpi.on_thread(thread).collective(reduce, tick..tick + 5, Pattern::AllToAll, None, &moved);
        }
        mpi.on_thread(0).finalize(ticks(0.1));
        drop(mpi);
        fixture.experiment.add(image.exit(0.1, 0.1, 0.0)).unwrap();
    }
    let served = Served::of(&fixture.scratch);
    let table = served.ask("table?name=messages");
    assert_eq!(table["total"], 330 * 329);
    assert_eq!(items(&table["rows"][0])[3..5], [json!(20), json!((1 << 20) - 1)]);
    served.assert_refuses("table?name=messages&by=thread", "some 2171400 rows. Choose fewer ranks");
}

#[test]
fn the_rank_that_holds_many_up_has_its_own_row_where_a_mean_would_hide_it() {
    let fixture = one_late(100);
    let served = Served::of(&fixture.scratch);
    let picture = served.ask("timeline?columns=100");
    let leader = &picture["rows"][0];
    assert_eq!(json!([leader["title"], leader["subtitle"]]), json!(["rank 2", "100% of the critical path"]));
    assert_eq!(milliseconds(&picture, &leader["activity"], "compute").round(), 95.0);
    assert_eq!(picture["rows"][1]["ranks"], "0-1");
    assert_eq!(served.ask("timeline?columns=100&ranks=3-99")["rows"][0]["is_leader"], false);
    assert_eq!(items(&served.ask("timeline?columns=100&ranks=0-9")["rows"]).len(), 10);
}

#[test]
fn the_stored_means_of_a_large_job_are_those_of_its_tracks() {
    const CLASSES: [&str; 3] = ["compute", "mpi", "wait"];
    let fixture = ring(800, 3);
    let served = Served::of(&fixture.scratch);
    for range in ["columns=600", "columns=700&from=0.033&to=0.271", "columns=700&from=0.075&to=0.085"] {
        // A selection, even of nearly all, is drawn from the tracks.
        let [whole, part] = ["", "&ranks=0-798"].map(|ranks| served.ask(&format!("timeline?{range}{ranks}")));
        assert!(whole["columns"].as_u64() >= Some(600), "{}", whole["columns"]);
        for (ranks, class) in ["0-19", "140-159"].into_iter().flat_map(|it| CLASSES.map(|class| (it, class))) {
            let [stored, read] = [&whole, &part].map(|picture| {
                let row = items(&picture["rows"]).iter().find(|row| row["ranks"] == ranks).unwrap();
                milliseconds(picture, &row["activity"], class)
            });
            assert!((stored - read).abs() < 0.2, "{range}, ranks {ranks}, {class}: {stored} and {read} ms");
        }
    }
    let strip = served.ask("strip");
    assert_eq!(milliseconds(&strip, &strip["rows"][0]["activity"], "compute").round(), 120.0);
}

#[test]
fn a_saved_page_keeps_to_its_size_and_says_what_it_left_out() {
    let (fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(1));
    for rank in 0..16 {
        let mut image = fixture.rank(rank, 16);
        // Irregular calls, which no run of like columns shortens, and more marks than a table may take.
        let mut mpi = SyntheticMpi::init(&mut image, rank, 16, 1);
        let site = mpi.site("MPI_Wtime", kymo_format::stack::Frame::new(APP, 0));
        for call in 0..12_000 {
            let start = call * 80_000 + random.u64(1..40_000);
            mpi.call(site, start..start + random.u64(1..40_000), &[], &[]);
        }
        drop(mpi);
        (0..400).for_each(|mark| _ = image.fact(Mark { tick: mark * 1000, label: &[b'<'; 100], ..Mark::default() }));
        fixture.experiment.add(image.exit(1.0, 1.0, 0.0)).unwrap();
    }
    let said = fixture.scratch.kymo().args(["view", "-o", "page.html"]).succeed().stdout;
    let bytes = fs::metadata(fixture.scratch.join("page.html")).unwrap().len();
    assert!((4_000_000..=10_000_000).contains(&bytes), "{bytes}");
    assert!(said.contains("only their first rows: marks (") && said.contains("The timeline's detail below"), "{said}");
}

#[test]
fn saving_replaces_nothing_unasked_and_leaves_no_half_file() {
    let scratch = record_odd_names();
    let view = |options: &str| scratch.kymo().arg("view").args(options.split(' ')).finish();
    let names = || Vec::from_iter(fs::read_dir(scratch.path()).unwrap().map(|entry| entry.unwrap().file_name()));
    fs::write(scratch.join("page.html"), "mine").unwrap();
    let before = names();
    for (options, words) in [
        ("-o page.html", "with --force"),
        ("-o exp --force", "it is a directory"),
        ("-o nowhere/page.html", "cannot write nowhere/page.html"),
        ("-o page.html --force missing", "does not exist"),
        ("-o page.html --force --rank 3", "has no ranks"),
        ("-o page.html --force --from 2 --to 1", "earlier time first"),
        ("-o page.html --force --from 9h", "past the last record"),
    ] {
        let refused = view(options);
        assert!(refused.status.code() == Some(2) && refused.stderr.contains(words), "{refused}");
    }
    assert_eq!((names(), fs::read_to_string(scratch.join("page.html")).unwrap()), (before, "mine".into()));

    let has_source = || fs::read_to_string(scratch.join("page.html")).unwrap().contains("sum += step");
    let said = view("-o page.html --force").stdout;
    assert!(has_source() && said.contains("\"b\";\\n\\u{1b}[31m/odd_names.c") && !said.contains('\x1b'), "{said}");
    assert!(view("-o page.html --force --no-source").status.success() && !has_source());
}

/// The cases are in `kymo-viewer/browser/`.
#[test]
fn the_page_works_in_a_browser_served_and_saved() {
    assert!(fs::exists(format!("{VIEWER}/node_modules")).unwrap(), "scripts/test installs what the tests need");
    let (few, many, late, odd) = (ring(4, 10), ring(200, 1), one_late(100), record_odd_names());
    let asleep = Scratch::new();
    asleep.record(&[], &[&asleep.compile("gcc", "time/late_threads.c", &["-O2", "-g", "-fopenmp"]), "sleepy_team"]);
    // The others' slow receives would hide what even work gains.
    let uneven = ring_receiving_until(4, 10, |rank| if rank < 2 { 0.042 } else { 0.082 });
    let scratches = [
        ("FEW", &few.scratch),
        ("UNEVEN", &uneven.scratch),
        ("MANY", &many.scratch),
        ("LATE", &late.scratch),
        ("ODD", &odd),
    ];
    let mut node = odd.command("node");
    let _servers = scratches.map(|(name, scratch)| {
        scratch.kymo().args(["view", "-o", "page.html"]).succeed();
        let served = Served::of(scratch);
        node.env(format!("{name}_SERVED"), &served.address).env(format!("{name}_SAVED"), scratch.join("page.html"));
        served
    });
    asleep.kymo().args(["view", "-o", "page.html", "--metric", "blocked"]).succeed();
    let served = Served::of(&asleep);
    node.env("ASLEEP_SERVED", &served.address).env("ASLEEP_SAVED", asleep.join("page.html"));
    node.env("ODD_TEXT", ODD_TEXT).env("HOME", odd.path());
    node.args(["--test", &format!("{VIEWER}/browser/page.test.js"), &format!("{VIEWER}/browser/palette.test.js")])
        .succeed();
}
