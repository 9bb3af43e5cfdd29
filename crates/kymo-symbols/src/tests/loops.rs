//! Loops in code from real compilers, for both processors. Nothing is run, so any machine can build and read it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use object::{Object, ObjectSection};
use tempfile::TempDir;

use super::{PROGRAMS, record, shell};
use crate::loops::{self, Function, Functions, Unoptimised, Wanted, Width};
use crate::{Search, functions};

const PROCESSORS: [&str; 2] = ["x86_64-linux-gnu", "aarch64-linux-gnu"];

/// A shared library, in a directory of its own.
struct Library {
    directory: TempDir,
    /// What the compiler said.
    report: String,
}

impl Library {
    fn build(compiler: &str, source: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let report =
            shell(&directory, &format!(r#"{compiler} -shared -fPIC -nostdlib "$PROGRAMS/{source}" -o lib.so 2>&1"#));
        Self { directory, report }
    }

    fn entries(&self) -> BTreeSet<u64> {
        let all = functions(&self.directory.path().join("lib.so"), &[]).unwrap();
        all.into_iter().filter(|(_, name)| !name.starts_with('[')).map(|(address, _)| address).collect()
    }

    fn read_at(&self, addresses: &BTreeSet<u64>) -> Functions {
        let [library, archive, cache] = ["lib.so", "archive", "cache"].map(|name| self.directory.path().join(name));
        loops::read(&record(library), addresses, &Search { archive, cache, debug_dirs: Vec::new() }, Wanted::Listing)
    }

    fn functions(&self) -> BTreeMap<String, Function> {
        let read = self.read_at(&self.entries());
        assert_eq!(read.problems, BTreeSet::new());
        read.functions.into_iter().map(|function| (function.frame.function.clone(), function)).collect()
    }
}

fn clang(processor: &str) -> String {
    format!("clang --target={processor} -fuse-ld=lld")
}

fn listing(function: &Function) -> String {
    Vec::from_iter(function.instructions.iter().map(|it| format!("{:x} {}", it.range.start, it.text))).join("\n")
}

/// By line, from such as `loops.c:5:5: optimized: loop vectorized using 32 byte vectors`. Epilogues are reported too.
fn reported_widths(report: &str) -> BTreeMap<u32, Width> {
    let mut widths = BTreeMap::new();
    for (place, size) in report.lines().filter_map(|line| line.split_once(": optimized: loop vectorized using ")) {
        let width =
            size.split(' ').next().unwrap().parse().map_or(Width::Scalable, |bytes: u32| Width::Bits(8 * bytes));
        let widest = widths.entry(place.rsplit(':').nth(1).unwrap().parse().unwrap()).or_default();
        *widest = width.max(*widest);
    }
    widths
}

fn assert_widths_agree_with_gcc(processor: &str, flags: &str, widest: Width) {
    for (compiler, source, loops) in [("gcc", "vector_loops.c", 15), ("gfortran", "vector_loops.f90", 8)] {
        let command = format!("{processor}-{compiler} -g -O3 -fopenmp-simd -fopt-info-vec {flags}");
        let library = Library::build(&command, source);
        let mut found: BTreeMap<u32, Width> = BTreeMap::new();
        for machine_loop in library.functions().values().flat_map(|function| &function.loops) {
            let width = found.entry(machine_loop.frames.last().unwrap().line.unwrap()).or_default();
            *width = machine_loop.width.max(*width);
        }
        assert!(found.len() == loops && found.values().max() == Some(&widest), "{command}: {found:?}");
        found.retain(|_, width| *width != Width::Scalar);
        // At a directive, GCC reports its own loop over a reduction's lanes, which it then unrolls.
        let (text, mut reported) =
            (fs::read_to_string(format!("{PROGRAMS}/{source}")).unwrap(), reported_widths(&library.report));
        reported.retain(|&line, _| !text.lines().nth(line as usize - 1).unwrap().starts_with("#pragma"));
        assert_eq!(found, reported, "{command}");
    }
}

#[test]
fn widths_agree_with_gcc_on_x86_64() {
    assert_widths_agree_with_gcc(PROCESSORS[0], "-march=x86-64", Width::Bits(128));
    assert_widths_agree_with_gcc(PROCESSORS[0], "-march=x86-64-v3", Width::Bits(256));
    assert_widths_agree_with_gcc(PROCESSORS[0], "-march=x86-64-v4 -mprefer-vector-width=512", Width::Bits(512));
}

#[test]
fn widths_agree_with_gcc_on_aarch64() {
    assert_widths_agree_with_gcc(PROCESSORS[1], "-march=armv8-a", Width::Bits(128));
    assert_widths_agree_with_gcc(PROCESSORS[1], "-march=armv8.2-a+sve", Width::Scalable);
}

#[test]
fn a_sum_that_is_kept_in_order_is_scalar_though_its_products_are_vectors() {
    let library = Library::build("x86_64-linux-gnu-gcc -g -O3 -march=x86-64-v3", "dependences.c");
    let dot = &library.functions()["reduction_dot"];
    assert!(dot.loops.iter().any(|it| (it.width, it.widest) == (Width::Scalar, Width::Bits(256))), "{}", listing(dot));
}

#[test]
fn an_unrolled_remainder_belongs_to_its_vector_loop_and_an_inlined_loop_to_its_function() {
    let functions = Library::build("x86_64-linux-gnu-gcc -g -O3 -march=x86-64-v3", "vector_loops.c").functions();
    let smooth = &functions["smooth"];
    let scalar_products = Vec::from_iter(smooth.instructions.iter().filter(|it| it.text.starts_with("vmulsd")));
    let is_in_inner_loop = |it: &&loops::Instruction| it.in_loop.is_some_and(|it| smooth.loops[it].depth == 2);
    assert!(!scalar_products.is_empty() && scalar_products.iter().all(is_in_inner_loop), "{}", listing(smooth));

    let owner = |it: &loops::Loop| (it.frames.last().unwrap().function.clone(), it.width);
    let owners = BTreeSet::from_iter(functions["halve_rows"].loops.iter().map(owner));
    assert_eq!(owners, [("halve_rows".to_owned(), Width::Scalar), ("halve".to_owned(), Width::Bits(256))].into());
}

#[test]
fn dependences_are_told_from_registers_and_addresses() {
    let gcc = PROCESSORS.map(|processor| format!("{processor}-gcc -fno-tree-vectorize"));
    let clang = PROCESSORS.map(|processor| clang(processor) + " -fno-vectorize -fno-slp-vectorize -fno-unroll-loops");
    let others = ["-march=x86-64-v3", "-funroll-loops"].map(|flag| format!("{} {flag}", gcc[0]));
    let mut wrong = Vec::new();
    for compiler in gcc.iter().chain(&clang).chain(&others) {
        let mut functions = Library::build(&format!("{compiler} -g -O2"), "dependences.c").functions();
        functions.retain(|_, function| !function.loops.is_empty());
        assert_eq!(functions.len(), 19, "{compiler}");
        for (name, function) in functions {
            let found = Vec::from_iter(function.loops.iter().map(|it| format!("{:?}", it.iterations).to_lowercase()));
            if !found.iter().any(|found| name.starts_with(found)) {
                wrong.push(format!("{compiler}: {name} is {found:?}\n{}", listing(&function)));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn unoptimised_code_is_known_by_its_flags_or_by_its_shape() {
    for processor in PROCESSORS {
        let (gcc, clang) = (format!("{processor}-gcc"), clang(processor));
        let builds = [
            (format!("{gcc} -g"), Some(Unoptimised::ByFlags)),
            (format!("{gcc} -O0"), Some(Unoptimised::ByShape)),
            (format!("{clang} -g"), Some(Unoptimised::ByShape)),
            (format!("{gcc} -g -Og"), None),
            (format!("{gcc} -O1 -fno-omit-frame-pointer"), None),
            (format!("{gcc} -g -O3 -gno-record-gcc-switches -fno-omit-frame-pointer"), None),
            (format!("{clang} -O2 -fno-omit-frame-pointer"), None),
        ];
        for (compiler, expected) in builds {
            let mut functions = Library::build(&compiler, "vector_loops.c").functions();
            functions.retain(|name, _| !name.ends_with("@plt"));
            assert!(functions.len() >= 13, "{compiler}");
            for (name, function) in functions {
                assert_eq!(function.unoptimised, expected, "{name} by {compiler}:\n{}", listing(&function));
            }
        }
    }
}

#[test]
fn atomics_divides_and_cold_parts_are_recognised() {
    let builds = [(PROCESSORS[0], ""), (PROCESSORS[1], "-march=armv8.1-a"), (PROCESSORS[1], "-mno-outline-atomics")];
    for (processor, flags) in builds {
        let command = format!("{processor}-gcc -g -O2 -freorder-blocks-and-partition -fvisibility=hidden {flags}");
        let functions = Library::build(&command, "kinds_of_work.c").functions();
        let with = |has: fn(loops::Work) -> bool| {
            let functions = functions.iter().filter(|(_, it)| it.instructions.iter().any(|it| has(it.work)));
            Vec::from_iter(functions.map(|(name, _)| name.as_str()))
        };
        assert_eq!(with(|work| work.is_atomic), ["add_to_global"], "{command}");
        assert_eq!(with(|work| work.is_divide), ["divide", "divide_integers"], "{command}");

        let function = &functions["with_cold_part"];
        let call = function.instructions.iter().find(|it| it.text.ends_with("<complain>"));
        assert!(call.is_some_and(|call| call.in_loop.is_some()), "{command}:\n{}", listing(function));
    }
}

#[test]
fn stripped_code_has_loops_and_code_without_bounds_has_a_reason() {
    let library = Library::build("x86_64-linux-gnu-gcc -O3 -fvisibility=hidden", "vector_loops.c");
    let first = BTreeSet::from([library.functions()["scale"].instructions[0].range.start]);
    shell(&library.directory, "x86_64-linux-gnu-strip lib.so");
    assert!(library.read_at(&first).functions[0].loops.iter().any(|it| it.width == Width::Bits(128)));

    shell(&library.directory, "x86_64-linux-gnu-strip -R .eh_frame -R .eh_frame_hdr lib.so");
    let Functions { functions, problems } = library.read_at(&first);
    assert!(functions.is_empty() && problems.iter().any(|it| it.contains("no symbol or unwind entry")), "{problems:?}");
}

#[test]
fn a_huge_function_is_left_out_with_a_reason() {
    let library = Library::build("gcc", "huge.s");
    let Functions { functions, problems } = library.read_at(&library.entries());
    assert!(functions.is_empty());
    assert_eq!(Vec::from_iter(problems), ["The machine code of huge is left out: it is over 1 MiB long."]);
}

#[test]
fn any_bytes_may_stand_in_the_place_of_code() {
    for processor in PROCESSORS {
        let library = Library::build(&format!("{processor}-gcc -g -O3"), "vector_loops.c");
        let (path, entries) = (library.directory.path().join("lib.so"), library.entries());
        let sound = fs::read(&path).unwrap();
        let text = object::File::parse(&*sound).unwrap().section_by_name(".text").unwrap().file_range().unwrap();
        for seed in 1..=60 {
            let (mut damaged, mut random) = (sound.clone(), fastrand::Rng::with_seed(seed));
            // Sparse damage leaves loops to follow, and dense damage tries the most encodings.
            damaged[text.0 as usize..][..text.1 as usize]
                .iter_mut()
                .step_by(seed as usize)
                .for_each(|it| *it = random.u8(..));
            fs::write(&path, damaged).unwrap();
            assert_eq!(library.read_at(&entries).functions.len(), entries.len(), "{processor}, seed {seed}");
        }
    }
}
