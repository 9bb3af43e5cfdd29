//! The forms in which compilers, `dwz` and distributions store debug information.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{PROGRAMS, Program};
use crate::source_path;

/// Needs scopes, inlined functions, lines and files.
#[track_caller]
fn assert_fully_named(program: &Program, context: &str) {
    assert_eq!(
        program.stack("operator"),
        "physics::Grid<double>::sum:11 physics::Grid<double>::operator():9",
        "{context}"
    );
    assert_eq!(program.stack("local"), "physics::step:24 physics::local:20", "{context}");
    for frame in program.frames("local") {
        assert_eq!(frame.function_file, Some(format!("{PROGRAMS}/names.cpp")), "{context}");
    }
    assert_eq!(program.resolve("local").problem, None, "{context}");
}

#[test]
fn split_units_are_read_from_their_own_files_and_from_a_package() {
    for (compiler, packer) in [
        ("g++ -gdwarf-4", Some("dwp")),
        // The `dwp` of binutils 2.40 knows no DWARF 5, and `llvm-dwp` 14 neither GCC's nor compressed sections.
        ("g++ -gdwarf-5", None),
        ("clang++ -gdwarf-5 -gz", None),
        ("clang++ -gdwarf-4", Some("llvm-dwp")),
        ("clang++ -gdwarf-5 -fsplit-dwarf-inlining", Some("llvm-dwp")),
    ] {
        let program = Program::build(&format!("{compiler} -O2 -gsplit-dwarf"), "names.cpp");
        assert_fully_named(&program, compiler);
        if let Some(packer) = packer {
            program.shell(&format!("timeout 20 {packer} -o app.dwp *.dwo; rm -r *.dwo cache"));
            assert_fully_named(&program, &format!("{compiler}, packed"));
        }
    }
}

#[test]
fn type_units_and_references_between_units_are_read() {
    let types = "-fdebug-types-section";
    for compiler in [
        format!("g++ -gdwarf-4 {types}"),
        format!("g++ -gdwarf-5 {types}"),
        format!("g++ -gdwarf-5 {types} -gsplit-dwarf"),
        format!("clang++ -gdwarf-5 {types} -gsplit-dwarf"),
        "g++ -gdwarf64 -g -flto".to_owned(),
        "clang++ -g -flto=thin -fuse-ld=lld".to_owned(),
    ] {
        assert_fully_named(&Program::build(&format!("{compiler} -O2"), "names.cpp"), &compiler);
    }
}

#[test]
fn a_split_unit_of_another_build_is_reported_and_not_used() {
    let program = Program::build("gcc -O2 -g -gsplit-dwarf", "inlined.c");
    program.shell(r#"mv app-inlined.dwo kept; gcc -g -gsplit-dwarf -c "$PROGRAMS/openmp.c" -o app-inlined.o"#);
    assert_eq!(program.stack("inner"), "outer_:5");
    assert!(program.resolve("inner").problem.unwrap().contains("app-inlined.dwo is missing or of another build"));
    program.shell("install -D kept debug/app-inlined.dwo");
    assert_eq!(program.stack("inner"), "outer_:14 middle:9 inner:5");
}

#[test]
fn a_supplement_in_dwarf_5s_form_is_followed() {
    let program = Program::build("g++ -gdwarf-5 -O2", "names.cpp");
    program.shell("cp app twin; dwz --dwarf-5 -m common -M common app twin; mv common hidden");
    assert_eq!(program.frames("local")[0].function, "physics::step");
    program.shell("mv hidden common");
    assert_fully_named(&program, "dwz");
}

#[test]
fn a_stripped_binarys_embedded_symbols_are_read() {
    let program = Program::build("gcc -O2 -g", "inlined.c");
    program.shell("objcopy --only-keep-debug app mini; strip -g mini; xz mini; cp app whole; strip app");
    program.shell("objcopy --add-section .gnu_debugdata=mini.xz app");
    assert_eq!(program.stack("inner"), "outer_");
    // The whole debug file is better still.
    program.shell("install -D whole debug/app.debug");
    assert_eq!(program.stack("inner"), "outer_:14 middle:9 inner:5");
}

#[test]
fn a_function_has_its_file_even_in_minimal_debug_information() {
    for compiler in ["clang -gline-tables-only", "gcc -g1"] {
        for frame in Program::build(&format!("{compiler} -O2"), "inlined.c").frames("inner") {
            assert_eq!(frame.function_file, Some(format!("{PROGRAMS}/inlined.c")), "{compiler}: {frame:?}");
        }
    }
}

#[test]
fn a_path_that_is_not_utf8_keeps_its_bytes() {
    let program =
        Program::build(r#"gcc -O2 -g -fdebug-prefix-map="$PROGRAMS=$(printf '/caf\351/\\x41')""#, "inlined.c");
    let frame = program.innermost("inner");
    assert_eq!([frame.file.as_deref(), frame.function_file.as_deref()], [Some(r"/caf\xe9/\x41/inlined.c"); 2]);
    let on_disk = source_path::unescaped(Path::new(&frame.file.unwrap()));
    assert_eq!(on_disk, OsStr::from_bytes(b"/caf\xe9/\\x41/inlined.c"));
}

#[test]
fn an_earlier_releases_cache_is_renewed_or_else_used() {
    let program = Program::build("gcc -O2 -g", "inlined.c");
    let frame = r#"{"function":"old","file":null,"line":null,"is_fortran_program":false,"is_outlined":false}"#;
    let (build_id, address) = (&program.binary.build_id, program.addresses["inner"]);
    let cache =
        format!(r#"{{"version":1,"build_id":{build_id:?},"detail":"Lines","frames":{{"{address}":[{frame}]}}}}"#);
    program.shell(&format!("mkdir cache; echo '{cache}' > cache/key.json; mv app hidden"));
    assert_eq!((program.stack("inner"), program.resolve("inner").problem), ("old".to_owned(), None));
    program.shell("mv hidden app");
    assert_eq!(program.stack("inner"), "outer_:14 middle:9 inner:5");
}
