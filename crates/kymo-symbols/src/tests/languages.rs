//! What real compilers' output resolves to.

use super::{PROGRAMS, Program};
use crate::{functions, resolve};

#[test]
fn inlined_calls_have_their_own_frames_and_lines() {
    for compiler in ["gcc -gdwarf-4", "gcc -gdwarf-5", "gcc -g -flto", "clang -gdwarf-4", "clang -gdwarf-5"] {
        let program = Program::build(&format!("{compiler} -O2"), "inlined.c");
        assert_eq!(program.stack("inner"), "outer_:14 middle:9 inner:5", "{compiler}");
        assert_eq!(program.stack("main"), "main:20", "{compiler}");
        for frame in program.frames("inner") {
            assert_eq!(frame.file, Some(format!("{PROGRAMS}/inlined.c")), "{compiler}");
            assert_eq!(frame.function_file, frame.file, "{compiler}");
        }
    }
}

#[test]
fn cpp_names_keep_scopes_and_template_arguments() {
    for (compiler, lambda) in [("g++", "{lambda:25}"), ("clang++", "{lambda#1}")] {
        let program = Program::build(&format!("{compiler} -g -O2 -fopenmp"), "names.cpp");
        let name = |label| program.innermost(label).function;
        assert_eq!(name("operator"), "physics::Grid<double>::operator()");
        assert_eq!(program.stack("hidden"), "physics::step:23 physics::(anonymous namespace)::hidden:17");
        assert_eq!(name("local"), "physics::local");
        assert_eq!(name("lambda"), format!("physics::step::{lambda}::operator()"));
        assert_eq!(program.stack("parallel"), "physics::step:28");
    }
}

#[test]
fn minimal_debug_information_takes_scopes_from_symbols() {
    let program = Program::build("clang++ -gline-tables-only -O2", "names.cpp");
    assert_eq!(program.frames("hidden")[0].function, "physics::step");
}

#[test]
fn rust_names_have_no_hash() {
    for mangling in ["", "-Csymbol-mangling-version=v0"] {
        let program = Program::build(&format!("rustc --edition=2024 -g {mangling}"), "names.rs");
        assert_eq!(program.stack("method"), "names::canvas::paint:25 <names::Square as names::Shape>::draw:16");
        let generic = program.innermost("generic");
        let with_types = generic.function + &generic.parameters.unwrap_or_default();
        assert_eq!(with_types.replace("::<", "<"), "names::measure<u8>");
    }
}

#[test]
fn fortran_names_are_the_same_inlined_or_not() {
    for flags in ["-g -O0", "-g -O2", "-g -O2 -flto", "-O0"] {
        let program = Program::build(&format!("gfortran -fopenmp {flags}"), "names.f90");
        // Symbols hold neither the host of a contained procedure nor the name of the program.
        let (contained, main) =
            if flags == "-O0" { ("helper", "main program") } else { ("solver::step::helper", "weather") };
        for (label, function) in [
            ("private", "solver::smooth"),
            ("contained", contained),
            ("submodule", "solver::refine"),
            ("external", "legacy"),
            ("parallel", "solver::step"),
            ("program", main),
            ("program_parallel", main),
        ] {
            let frame = program.innermost(label);
            let expected = (function, label.starts_with("program"), label.ends_with("parallel"));
            assert_eq!((&*frame.function, frame.is_fortran_program, frame.is_outlined), expected, "{flags}");
        }
    }
}

#[test]
fn outlined_bodies_count_as_their_source_function() {
    // How clang lists a source file depends on what its path shares with the directory of the build.
    let (far, near) =
        ("clang -O0 -fdebug-compilation-dir=/elsewhere", r#"clang -O0 -fdebug-compilation-dir="$PROGRAMS/..""#);
    for compiler in ["gcc -O0", "gcc -O2", far, near, "clang -O2"] {
        let program = Program::build(&format!("{compiler} -g -fopenmp"), "openmp.c");
        for (label, stack) in [("parallel", "relax:7"), ("task", "relax:9"), ("main", "main:16")] {
            assert_eq!(program.stack(label), stack, "{compiler}");
            assert!(program.innermost(label).is_outlined);
            assert_eq!(program.innermost(label).function_file, Some(format!("{PROGRAMS}/openmp.c")));
        }
    }
}

#[test]
fn outlined_bodies_without_debug_information() {
    assert_eq!(Program::build("gcc -O2 -fopenmp", "openmp.c").stack("task"), "relax");
    assert_eq!(Program::build("clang -O2 -fopenmp", "openmp.c").stack("task"), "[openmp region]");
}

#[test]
fn the_list_of_functions_agrees_with_resolve() {
    let program = Program::build("gfortran -g -fopenmp", "names.f90");
    let listed = functions(&program.binary.path, &[]).unwrap();
    assert!(listed.contains(&(program.symbol_address("__solver_MOD_step"), "solver::step".to_owned())));
    assert!(listed.contains(&(program.symbol_address("MAIN__"), "weather".to_owned())));
    let addresses: Vec<u64> = listed.iter().map(|(address, _)| *address).collect();
    let resolved = resolve(&program.binary, &addresses, &program.search);
    for (address, name) in listed {
        assert_eq!(resolved.frames[&address][0].function, name);
    }
}

#[test]
fn an_empty_parameter_pack_leaves_nothing_in_a_name() {
    for compiler in ["g++ -g", "g++", "clang++ -g"] {
        let program = Program::build(compiler, "packs.cpp");
        for (label, function, parameters) in [
            ("last", "last<List<int> >", "(List<int>)"),
            ("leading", "leading<void (*)(char const*)>", "(List<>, void (*)(char const*))"),
            ("only", "only<>", "()"),
        ] {
            let frame = program.innermost(label);
            assert_eq!((&*frame.function, frame.parameters.as_deref()), (function, Some(parameters)), "{compiler}");
        }
    }
}

#[test]
fn minimal_debug_information_tells_inlined_namesakes_apart_by_line() {
    for compiler in ["clang++ -gline-tables-only", "clang++ -gline-tables-only -gsplit-dwarf", "g++ -g1"] {
        let program = Program::build(&format!("{compiler} -O2"), "inlined_namesakes.cpp");
        let line = |label| program.innermost(label).function_line;
        let lines = ["early", "long", "short", "second", "row", "column"].map(line);
        assert_eq!(lines, [16, 16, 16, 20, 7, 10].map(Some), "{compiler}");
    }
}
