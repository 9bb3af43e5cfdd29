//! `unoptimised`, `scalar_loop`, and `lock_contention` at an atomic instruction.

use kymo_analysis::{Analysis, Finding, Options};

use super::{KERNELS, VECTORISED, line_of, record};
use crate::support::{Profile, Scratch};

const ATOMICS: &str = "loops/atomics.c";
const ROOTS: &str = "loops/roots.c";

/// Those about machine code. A busy machine adds others.
fn findings(profile: &Profile) -> Vec<Finding> {
    let mut findings = Analysis::open(&profile.path, Options::default()).unwrap().findings();
    findings.retain(|finding| ["unoptimised", "scalar_loop", "lock_contention"].contains(&finding.kind));
    findings
}

/// The only finding, which must be of this kind and at the line that has this mark.
#[track_caller]
fn only(profile: &Profile, kind: &str, (source, mark): (&str, &str)) -> Finding {
    let [finding] = &findings(profile)[..] else { panic!("{:#?}", findings(profile)) };
    let site = &finding.sites[0];
    assert_eq!((finding.kind, site.line), (kind, Some(line_of(source, mark) as u32)), "{finding:#?}");
    assert!(site.file.as_ref().is_some_and(|file| file.ends_with(source)) && finding.advice.is_some(), "{finding:#?}");
    assert!(finding.gain_s.is_none() && finding.concerns_s.is_some_and(|it| (0.1..0.9).contains(&it)), "{finding:#?}");
    finding.clone()
}

#[test]
fn timed_an_unoptimised_program_has_one_finding() {
    for (compiler, is_told_by_flags) in [("gcc", true), ("clang", false)] {
        let scratch = Scratch::new();
        let profile = record(&scratch, compiler, &["-O0", "-g"], &["dot", "divide", "dot"]);
        let finding = only(&profile, "unoptimised", (KERNELS, "dot"));
        assert!(
            finding.concerns_s > Some(0.6) && finding.evidence["is_told_by_flags"] == is_told_by_flags,
            "{finding:#?}"
        );
        assert_eq!(finding.advice.unwrap(), "Build kernels.c with -O2 or -O3.");
    }
}

#[test]
fn timed_a_scalar_loop_is_reported_only_if_it_could_be_a_vector_one() {
    let (scratch, scalar) = (Scratch::new(), ["-O2", "-g", "-fno-tree-vectorize"]);
    let finding =
        only(&record(&scratch, "gcc", VECTORISED, &["dot", "chain", "chase"]), "scalar_loop", (KERNELS, "dot"));
    assert!(finding.evidence["is_reduction"] == true && finding.advice.unwrap().contains("omp simd reduction"));

    let finding = only(&record(&scratch, "gcc", &scalar, &["divide"]), "scalar_loop", (KERNELS, "divide"));
    assert!(finding.evidence["is_reduction"] == false && finding.evidence["vector_bits"] == 0, "{finding:#?}");
}

#[test]
fn timed_a_square_root_that_may_set_errno_is_no_branch_of_the_programs() {
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::new();
        let program = scratch.compile(compiler, ROOTS, &["-O3", "-g", "-lm"]);
        let finding = only(&scratch.record(&[], &[&program]), "scalar_loop", (ROOTS, "roots"));
        assert!(finding.advice.unwrap().contains("-fno-math-errno"));
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn timed_a_build_for_a_narrower_unit_than_the_hosts_is_reported_and_a_native_one_is_not() {
    let (scratch, processor) = (Scratch::new(), std::fs::read_to_string("/proc/cpuinfo").unwrap());
    let profile = record(&scratch, "gcc", VECTORISED, &["divide"]);
    match [(" avx512f ", 512), (" avx ", 256)].into_iter().find(|(flag, _)| processor.contains(flag)) {
        Some((_, bits)) => {
            let evidence = only(&profile, "scalar_loop", (KERNELS, "divide")).evidence;
            assert!(evidence["vector_bits"] == 128 && evidence["host_bits"] == bits, "{evidence}");
        }
        None => assert_eq!(findings(&profile), []),
    }
    let native = ["-O3", "-g", "-march=native", "-ffast-math", "-mprefer-vector-width=256"];
    assert_eq!(findings(&record(&scratch, "gcc", &native, &["divide", "dot"])), []);
}

#[test]
fn timed_threads_at_one_atomic_are_said_to_take_turns_only_where_the_code_shows_it() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", ATOMICS, &["-O2", "-g", "-fopenmp"]);
    let record = |scenario, threads| scratch.record(&["--force"], &[&program, scenario, threads]);
    // No instruction of AArch64 holds an address.
    for (scenario, is_shown) in [("global", cfg!(target_arch = "x86_64")), ("indexed", false)] {
        let evidence = only(&record(scenario, "2"), "lock_contention", (ATOMICS, scenario)).evidence;
        assert!(evidence["threads"] == 2 && evidence["is_one_variable"] == is_shown, "{evidence}");
    }
    assert_eq!(findings(&record("global", "1")), []);
    assert_eq!(findings(&record("rare", "2")), []);
}
