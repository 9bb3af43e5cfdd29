//! The `loops` table, and the remarks that are made of the same figures.

use kymo_analysis::{Analysis, InstructionKind, Options};

use super::{KERNELS, VECTORISED, record, site_of};
use crate::support::Scratch;

#[test]
fn each_loop_has_its_time_its_width_and_the_instructions_that_are_slow() {
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::new();
        let profile = record(&scratch, compiler, VECTORISED, &["divide", "chain", "chase"]);
        let (loops, functions) = (profile.table("loops"), profile.table("functions"));
        for (kernel, bits, slow) in [("divide", 128, "divide_share"), ("chain", 0, ""), ("chase", 0, "memory_share")] {
            let rows = loops.with("function", kernel);
            let (row, own_s) = (rows.only(), functions.with("function", kernel).sum("self_s"));
            assert_eq!((row.text("site"), row.value("vector_bits")), (&*site_of(kernel), &bits.into()), "{loops}");
            assert!(row.number("self_s") > 0.8 * own_s && row.number("self_s") <= own_s + 1e-6, "{loops}{functions}");
            assert_eq!(row.number("vector_share") > 0.5, bits > 0, "{loops}");
            for share in ["divide_share", "memory_share"] {
                assert_eq!(row.number(share) > 0.5, share == slow, "{share} by {compiler}: {loops}");
            }
        }

        let analysis = Analysis::open(&profile.path, Options::default()).unwrap();
        let [divide, chain, chase] = ["divide", "chain", "chase"].map(|name| analysis.code_remark(name).unwrap());
        let text = divide.to_string();
        assert!(text.starts_with("128-bit, ") && text.ends_with("% on divides"), "{text}");
        assert_eq!(chain.to_string(), "scalar");
        assert_eq!((chase.width, chase.mostly.map(|(kind, _)| kind)), (None, Some(InstructionKind::Memory)));
        assert_eq!(analysis.code_remark("main"), None);
    }
}

#[test]
fn it_splits_by_thread_and_narrows_to_a_range_of_time() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "loops/atomics.c", &["-O2", "-g", "-fopenmp"]);
    let threads = scratch.record(&[], &[&program, "rare", "2"]).table_with("loops", &["--by", "thread"]);
    assert_eq!(threads.filter(|row| row.number("self_s") > 0.1).texts("function"), ["main", "main"], "{threads}");

    let profile = record(&scratch, "gcc", VECTORISED, &["chain", "divide"]);
    let early = profile.table_with("loops", &["--to", "0.2"]);
    assert!(early.with("function", "divide").rows.is_empty() && profile.table("loops").rows.len() > 1, "{early}");
}

#[test]
fn loops_need_no_symbols_and_a_missing_binary_is_named() {
    let scratch = Scratch::new();
    let loops = record(&scratch, "gcc", &["-O3", "-s"], &["divide"]).table("loops");
    assert!(
        loops.rows[0].text("site").starts_with("[kernels+0x") && loops.rows[0].number("vector_bits") == 128.0,
        "{loops}"
    );

    let program = scratch.compile("gcc", KERNELS, VECTORISED);
    let profile = scratch.record(&["--force", "--no-archive"], &[&program, "chain"]);
    let whole = std::fs::read(&program).unwrap();
    std::fs::write(&program, &whole[..whole.len() / 2]).unwrap();
    let loops = profile.table("loops");
    assert!(loops.rows.is_empty() && loops.warnings.contains("The machine code of kernels cannot be read"), "{loops}");
}
