//! Stripped, split, rebuilt, missing and damaged files, and the cache.

use std::fs;

use super::{Program, record};
use crate::{functions, resolve};

const WITH_LINES: &str = "outer_:14 middle:9 inner:5";
const SPLIT: &str = "objcopy --only-keep-debug app app.dbg; strip app; objcopy --add-gnu-debuglink=app.dbg app";

fn build(flags: &str) -> Program {
    Program::build(&format!("gcc -O2 {flags}"), "inlined.c")
}

#[test]
fn stripped_code_is_grouped_by_unwind_range() {
    for flags in ["-pie", "-no-pie", "-Wl,--no-relax"] {
        let program = build(flags);
        let outer = format!("[app+{:#x}]", program.symbol_address("outer_"));
        let start = program.symbol_address("_start");
        program.shell("strip app");
        assert_eq!([program.stack("inner"), program.stack("outer")], [&*outer; 2]);
        assert_eq!(program.resolve("inner").problem, None);
        assert!(!program.resolve("inner").has_lines);
        assert_eq!(program.stack("main"), "main", "{flags}");
        assert_eq!(resolve(&program.binary, &[start], &program.search).frames[&start][0].function, "_start");
    }
}

#[test]
fn unnamed_code_does_not_take_a_neighbours_name() {
    let program = build("-O0");
    let outer = format!("[app+{:#x}]", program.symbol_address("outer_"));
    program.shell("strip --strip-symbol=outer_ app");
    assert_eq!(program.stack("inner"), outer);
}

#[test]
fn plt_stubs_are_named_for_their_target() {
    let protected = if cfg!(target_arch = "x86_64") { "-Wl,-z,ibtplt" } else { "-no-pie -Wl,-z,force-bti,-z,pac-plt" };
    for flags in ["", protected] {
        let program = build(flags);
        let address = program.shell("objdump -d app | awk '/<printf@plt>:/ { print $1 }'");
        let address = u64::from_str_radix(address.trim(), 16).unwrap() + 4;
        assert_eq!(resolve(&program.binary, &[address], &program.search).frames[&address][0].function, "printf@plt");
    }
}

#[test]
fn the_c_library_has_its_public_names() {
    let program = build("");
    let libc = fs::canonicalize(program.shell("gcc -print-file-name=libc.so.6").trim()).unwrap();
    let address = program.shell(&format!("nm -D {} | awk '$3 ~ /^malloc@/ {{ print $1 }}'", libc.display()));
    let address = u64::from_str_radix(address.trim(), 16).unwrap();
    assert_eq!(resolve(&record(libc), &[address], &program.search).frames[&address][0].function, "malloc");
}

#[test]
fn compressed_sections_are_read() {
    let program = build("-g");
    program.shell("cp app plain");
    for format in ["zlib-gabi", "zlib-gnu", "zstd"] {
        program.shell(&format!("objcopy --compress-debug-sections={format} plain app"));
        program.clear_cache();
        assert_eq!(program.stack("inner"), WITH_LINES, "{format}");
    }
}

#[test]
fn debug_files_are_found_in_each_place() {
    for flags in ["-g -Wl,--build-id", "-g -Wl,--build-id=none"] {
        let program = build(flags);
        program.shell(&format!("{SPLIT}; mv app.dbg kept; mkdir archive; cp app archive/key"));
        let mirrored = format!("debug{}/app.dbg", program.directory.path().display());
        let mut places =
            ["app.dbg", ".debug/app.dbg", "debug/app.dbg", &mirrored, "archive/key.debug"].map(String::from).to_vec();
        if let [first, rest @ ..] = &program.binary.build_id[..] {
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            places.push(format!("debug/.build-id/{first:02x}/{rest}.debug"));
        }
        for place in places {
            program.clear_cache();
            assert!(!program.resolve("inner").has_lines);
            // What was just cached must not hide the file.
            program.shell(&format!("install -D kept '{place}'"));
            assert_eq!(program.stack("inner"), WITH_LINES, "{place}");
            program.shell(&format!("rm '{place}'"));
        }
    }
}

#[test]
fn another_builds_debug_file_is_refused() {
    for flags in ["-g -Wl,--build-id", "-g -Wl,--build-id=none"] {
        let program = build(flags);
        program.shell(&format!("{SPLIT}; mkdir archive; cp app archive/key"));
        program.shell(&format!(r#"gcc {flags} "$PROGRAMS/openmp.c" here.o -o app.dbg"#));
        assert!(!program.resolve("inner").has_lines);
    }
}

#[test]
fn a_dwz_supplement_is_followed() {
    let program = Program::build("g++ -g -O2", "names.cpp");
    program.shell("cp app twin; dwz -m common -M common app twin; mv common hidden");
    assert_eq!(program.frames("local")[0].function, "physics::step");
    program.shell("mv hidden common");
    assert_eq!(program.stack("local"), "physics::step:24 physics::local:20");
}

#[test]
fn a_rebuilt_binary_gives_no_names_unless_archived() {
    for flags in ["-g -Wl,--build-id", "-g -Wl,--build-id=none"] {
        let program = build(flags);
        assert_eq!(program.stack("inner"), WITH_LINES);
        program.clear_cache();
        program.shell(&format!(r#"mv app old; gcc {flags} "$PROGRAMS/openmp.c" here.o -o app"#));
        assert_eq!(program.stack("inner"), format!("[app+{:#x}]", program.addresses["inner"]));
        assert!(program.resolve("inner").problem.unwrap().contains("was rebuilt"));
        program.shell("install -D old archive/key");
        assert_eq!(program.stack("inner"), WITH_LINES);
    }
}

#[test]
fn the_cache_grows_and_outlives_the_binary() {
    let program = build("-g");
    let (inner, outer) = (program.resolve("inner"), program.resolve("outer"));
    program.shell("rm app");
    assert_eq!((program.resolve("inner"), program.resolve("outer")), (inner, outer));
    assert!(program.resolve("main").problem.unwrap().contains("is missing"));
}

#[test]
fn poorer_results_do_not_spoil_the_cache() {
    let program = build("-g");
    program.resolve("inner");
    program.shell("cp app full; strip --strip-debug app");
    assert_eq!([program.stack("outer"), program.stack("inner")], ["outer_", WITH_LINES]);
    program.shell("mv full app");
    assert_eq!(program.stack("outer"), "outer_:15");
}

#[test]
fn a_damaged_or_unwritable_cache_is_ignored() {
    let program = build("-g");
    for damage in ["mkdir cache; echo '{\"version' > cache/key.json", "rm -r cache; touch cache"] {
        program.shell(damage);
        assert_eq!(program.stack("inner"), WITH_LINES);
    }
}

#[test]
fn a_file_that_is_not_elf_is_reported() {
    let program = build("");
    for damage in ["truncate -s 200 app", "echo text > app", ": > app", "rm app; mkfifo app"] {
        program.shell(damage);
        assert!(program.resolve("inner").problem.unwrap().contains("is unreadable"), "{damage}");
        assert!(functions(&program.binary.path, &[]).is_err());
    }
}

#[test]
fn damage_anywhere_in_a_file_still_gives_frames() {
    let program = Program::build("g++ -g -O2 -fopenmp", "names.cpp");
    let intact = fs::read(&program.binary.path).unwrap();
    let addresses: Vec<u64> = program.addresses.values().copied().chain([0, u64::MAX]).collect();
    program.shell("touch cache");
    for at in (0..intact.len() - 8).step_by(29) {
        let mut damaged = intact.clone();
        damaged[at..at + 1 + at % 8].fill(if at % 3 == 0 { 0x01 } else { 0xff });
        fs::write(&program.binary.path, damaged).unwrap();
        let resolved = resolve(&program.binary, &addresses, &program.search);
        assert!(addresses.iter().all(|address| !resolved.frames[address].is_empty()));
    }
}
