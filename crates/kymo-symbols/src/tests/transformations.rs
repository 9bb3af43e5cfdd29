//! Functions that compilers and linkers fold, clone, outline or write themselves.

use super::Program;
use crate::{UNKNOWN_HOST, functions, resolve};

#[test]
fn folded_functions_are_named_together() {
    let linker = "-ffunction-sections -Wl,--icf=all";
    let (updates, sweeps) = ("update_x | update_y", "sweep_down | sweep_up");
    for (compiler, updates) in [
        ("gcc -g".to_owned(), updates),
        (format!("clang -g -fuse-ld=lld {linker}"), updates),
        (format!("gcc -fno-ipa-icf -fuse-ld=lld {linker}"), updates),
        // gold keeps no symbol of a static function that it folds.
        (format!("gcc -fno-ipa-icf -fuse-ld=gold {linker}"), "update_x"),
    ] {
        let program = Program::build(&format!("{compiler} -O2"), "twins.c");
        let names = ["x", "y", "up", "down", "solve"].map(|label| program.frames(label).remove(0).function);
        assert_eq!(names[..4], [updates, updates, sweeps, sweeps], "{compiler}");
        assert!(names[4].eq_ignore_ascii_case("solve"), "{compiler}: {}", names[4]);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn clones_thunks_and_initialisers_have_the_sources_names() {
    for compiler in ["g++ -O0 -g", "g++ -O2", "g++ -O3 -g -flto", "clang++ -O0", "clang++ -O2 -g"] {
        let program = Program::build(compiler, "made_up.cpp");
        for (label, function) in [
            ("initialiser", "static initialisers"),
            ("thunk", "Square::print"),
            ("target_clones", "dispatched"),
            ("constant", "specialised"),
            ("cold", "split"),
        ] {
            let names = Vec::from_iter(program.frames(label).into_iter().map(|frame| frame.function));
            assert_eq!(names, [function], "{compiler}");
        }
        for (_, name) in functions(&program.binary.path, &[]).unwrap() {
            let is_made_up = name.starts_with("_Z") || name.contains("GLOBAL") || name.contains(['.', '{']);
            assert!(!is_made_up, "{compiler}: {name}");
        }
    }
}

#[test]
fn gfortrans_own_procedures_have_plain_names() {
    for (flags, shared) in [("-g", "grids::prepare"), ("", "prepare")] {
        let program = Program::build(&format!("gfortran {flags}"), "made_up.f90");
        assert_eq!(["entry", "program"].map(|label| program.innermost(label).function), [shared, "main program"]);
        let names = Vec::from_iter(functions(&program.binary.path, &[]).unwrap().into_iter().map(|(_, name)| name));
        for name in ["grids::{copy grid}", "grids::{finalise grid}"] {
            assert!(names.iter().any(|found| found == name), "{names:?}");
        }
    }
}

#[test]
fn a_body_counts_as_the_instance_or_lambda_that_it_was_written_in() {
    for compiler in ["g++ -O0", "g++ -O2 -fno-ipa-icf", "clang++ -O0", "clang++ -O2", "clang++ -O2 -fno-pic -no-pie"] {
        let program = Program::build(&format!("{compiler} -g -fopenmp"), "instances.cpp");
        let name = |label| program.innermost(label).function.replace("long int", "long");
        let instances = ["relax<float>", "relax<double>", "inlined<int>", "inlined<long>"];
        assert_eq!(["float", "double", "int", "long"].map(name), instances, "{compiler}");
        assert!(name("lambda").starts_with("main::{lambda"), "{compiler}: {}", name("lambda"));
    }
}

#[test]
fn lambdas_and_the_templates_that_take_them_are_told_apart() {
    for (compiler, lambdas) in [
        ("g++ -g -O2 -fno-ipa-icf", ["{lambda:33}", "{lambda:33#2}"]),
        ("g++ -O0", ["{lambda()#1}", "{lambda()#2}"]),
        ("clang++ -g -O2", ["{lambda#1}", "{lambda#2}"]),
    ] {
        let program = Program::build(compiler, "instances.cpp");
        let name = |label| program.innermost(label).function;
        assert_eq!(["first", "second"].map(name), lambdas.map(|it| format!("main::{it}::operator()")));
        assert_eq!(["launch_first", "launch_second"].map(name), lambdas.map(|it| format!("launch<main::{it}>")));
    }
}

#[test]
fn a_coroutines_body_has_its_name_and_parameters() {
    for compiler in ["g++ -O0 -g", "g++ -O2 -g", "g++ -O2 -g -flto", "g++ -O2 -g1", "g++ -O2", "clang++ -O0 -g"] {
        let program = Program::build(&format!("{compiler} -std=c++20"), "coroutines.cpp");
        let name = |label| {
            let frame = program.innermost(label);
            frame.function + &frame.parameters.unwrap_or_default().replace("long int", "long")
        };
        for (label, function) in [
            ("int", "produce(int)"),
            ("double", "produce(double)"),
            ("static", "hidden(long)"),
            ("convert", "convert<int>(char const*)"),
            ("walk_int", "mesh::walk<int>(char const*)"),
            ("walk_char", "mesh::walk<char>(char const*)"),
        ] {
            assert_eq!(name(label), function, "{compiler}");
        }
        let lambda = name("lambda");
        assert!(
            lambda.starts_with("main::{lambda") && lambda.ends_with("::operator()() const"),
            "{compiler}: {lambda}"
        );
    }
}

#[test]
fn a_body_that_passes_its_address_to_a_hook_keeps_its_instance() {
    for level in ["-O0", "-O2"] {
        let program = Program::build(&format!("clang++ {level} -g -fopenmp -finstrument-functions"), "instances.cpp");
        let instances = ["relax<float>", "relax<double>", "inlined<int>", "inlined<long>"];
        assert_eq!(["float", "double", "int", "long"].map(|it| program.innermost(it).function), instances, "{level}");
        // The hooks are passed where each body starts, and the instances of a template have equally many.
        let listed = functions(&program.binary.path, &[]).unwrap();
        let [float, double, int, long] = instances.map(|it| listed.iter().filter(|(_, name)| name == it).count());
        assert!(float > 1 && float == double && int > 1 && int == long, "{level}: {listed:#x?}");
    }
}

#[test]
fn a_declared_reduction_is_not_named_after_the_function_above_it() {
    // Where it is not inlined both functions call one copy, and only a stack tells which did.
    for (compiler, hosts) in
        [("g++ -O2", ["first", "second"]), ("clang++ -O2", ["first", "second"]), ("clang++ -O0", [UNKNOWN_HOST; 2])]
    {
        let program = Program::build(&format!("{compiler} -g -fopenmp"), "reductions.cpp");
        for labels in [["first_combines", "second_combines"], ["first_starts", "second_starts"]] {
            let names = |label| Vec::from_iter(program.frames(label).into_iter().map(|frame| frame.function));
            assert_eq!(labels.map(names), hosts.map(|host| [host]), "{compiler}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_stub_of_a_function_with_clones_is_that_function() {
    for flags in ["-g", "", "-g -no-pie -fno-pic", "-g -fcf-protection -Wl,-z,ibtplt", "-g -fuse-ld=lld"] {
        let program = Program::build(&format!("gcc -O2 -finstrument-functions {flags}"), "dispatched.c");
        // Besides the hooks, main calls only the two stubs.
        let calls = program.shell("objdump -d --no-show-raw-insn --disassemble=main app | grep call | grep -v __cyg");
        let target = |call: &str| u64::from_str_radix(call.split_whitespace().nth(2).unwrap(), 16).unwrap();
        let stubs = Vec::from_iter(calls.lines().map(target));
        assert_eq!(stubs.len(), 2, "{flags}: {calls}");
        let resolved = resolve(&program.binary, &stubs, &program.search);
        let listed = functions(&program.binary.path, &[]).unwrap();
        for (stub, name) in stubs.into_iter().zip(["flux", "pressure"]) {
            let (frame, clone) = (&resolved.frames[&stub][0], program.innermost(name));
            assert_eq!(frame.function, name, "{flags}");
            assert_eq!((&frame.function_file, &frame.linkage), (&clone.function_file, &clone.linkage), "{flags}");
            assert!(listed.contains(&(stub, name.to_owned())), "{flags}");
        }
    }
}
