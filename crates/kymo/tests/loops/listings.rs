//! `--disassemble`, and the widths in `--source`.

use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage};

use super::{KERNELS, VECTORISED, line_of, record, site_of};
use crate::support::{EXPERIMENT, Run, Scratch, Table};

#[test]
fn a_function_is_listed_with_its_time_its_lines_and_its_loops() {
    let scratch = Scratch::new();
    let profile = record(&scratch, "gcc", VECTORISED, &["divide"]);
    let json = |options: &[&str]| Table::parse(&profile.report(&[options, &["--format", "json"]].concat()));
    let (own_s, line) =
        (profile.table("functions").with("function", "divide").sum("self_s"), line_of(KERNELS, "divide"));

    let instructions = json(&["--disassemble", "divide"]);
    for column in ["self_s", "landed_s"] {
        assert!((instructions.sum(column) - own_s).abs() < 1e-6, "{column} is not {own_s}: {instructions}");
    }
    let slowest = json(&["--disassemble", "divide", "--sort", "self_s", "--top", "1"]);
    let row = slowest.only();
    assert_eq!((row.text("kind"), row.text("loop")), ("divide", &*site_of("divide")), "{instructions}");
    assert_eq!([row.number("line"), row.number("vector_bits")], [line as f64, 128.0]);

    let calls = json(&["--disassemble", "main"]).containing("instruction", "<divide>");
    assert!(calls.sum("total_s") > 0.9 * own_s && calls.sum("self_s") < 0.1 * own_s, "{calls}");

    let text = profile.report(&["--disassemble", "divide"]).stdout;
    for part in [&format!("loop in {}, 128-bit", site_of("divide")), "y[i] = 1 / (x[i] + 2);", row.text("instruction")]
    {
        assert!(text.contains(part), "no {part} in {text}");
    }

    assert_eq!(json(&["--source", "divide"]).with("vector_bits", 128).only().number("line"), line as f64);
    let text = profile.report(&["--source", "divide"]).stdout;
    assert!(text.lines().any(|it| it.contains(" 128-bit ") && it.ends_with("// divide")), "{text}");
}

#[test]
fn what_cannot_be_listed_gets_a_reason() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", KERNELS, VECTORISED);
    let profile = scratch.record(&["--no-archive"], &[&program, "chain"]);
    let assert_refused = |options: &[&str], reason: &str| {
        let run = scratch.kymo().args(["report", EXPERIMENT, "--disassemble"]).args(options).finish();
        assert!(!run.status.success() && run.stdout.is_empty() && run.stderr.contains(reason), "{run}");
    };
    assert_refused(&["chian"], "the nearest are chain");
    assert_refused(&["chain", "--by", "rank"], "leave out --by");

    // Its names are now stored, and outlive it.
    profile.report(&[]);
    std::fs::remove_file(program).unwrap();
    assert_refused(&["chain"], "the build that ran is missing");
    assert!(profile.report(&["--source", "chain"]).stdout.contains("// chain"));
}

#[test]
fn generated_code_has_no_listing_and_no_loops() {
    let (scratch, mut image) = (Scratch::new(), SyntheticImage::rank(0, 1));
    image.busy(0, 0.0, 1.0, &[Frame::new(Frame::NO_MODULE, 64)]).exit(1.0, 1.0, 0.0);
    SyntheticExperiment::create(&scratch.join(EXPERIMENT)).unwrap().add_finished(&image).unwrap();
    let run = scratch.kymo().args(["report", EXPERIMENT, "--disassemble", "[generated code]"]).finish();
    assert!(!run.status.success() && run.stderr.contains("is in no binary"), "{run}");
    let loops = scratch.profile().table("loops");
    assert!(loops.rows.is_empty() && loops.warnings.contains("The loops table is empty"), "{loops}");
}
