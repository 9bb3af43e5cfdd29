//! Fortran compilers' symbol names, read as `module::routine`. A submodule counts as its module.

use object::{Object, ObjectSection, ObjectSymbol};

/// The main program, where its source name is unknown.
pub const MAIN_PROGRAM: &str = "main program";

/// What is known about the compiler of a name that could be either C or Fortran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Unknown,
    Gfortran,
    OtherFortran,
}

impl Dialect {
    /// Judges by the runtime that the file links, dynamically or statically.
    pub fn of<'data>(binary: &object::File<'data>, debug: Option<&object::File<'data>>) -> Self {
        const GFORTRAN: &[&str] = &["libgfortran", "_gfortran_"];
        const OTHERS: &[&str] =
            &["libflang", "libifcore", "libnvf.", "_FortranA", "f90io_", "for_set_reentrancy", "for_write_seq"];
        let dynamic = binary.section_by_name(".dynstr").and_then(|section| section.data().ok()).unwrap_or_default();
        let symbols = binary.symbols().chain(debug.into_iter().flat_map(|file| file.symbols()));
        let mut dialect = Self::Unknown;
        for name in dynamic.split(|&byte| byte == 0).chain(symbols.filter_map(|symbol| symbol.name_bytes().ok())) {
            let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
            if is_among(OTHERS) {
                return Self::OtherFortran;
            }
            if is_among(GFORTRAN) {
                dialect = Self::Gfortran;
            }
        }
        dialect
    }
}

/// `None` where the symbol is not known to be Fortran's.
pub fn demangle(symbol: &str, dialect: Dialect) -> Option<String> {
    if matches!(symbol, "MAIN__" | "MAIN_" | "_QQmain") {
        return Some(MAIN_PROGRAM.to_owned());
    }
    gfortran(symbol)
        .or_else(|| llvm_flang(symbol))
        .or_else(|| intel(symbol).filter(|_| dialect != Dialect::Gfortran))
        .or_else(|| external(symbol).filter(|_| dialect != Dialect::Unknown))
}

/// gfortran and Intel call a submodule `module.submodule`.
pub fn without_submodule(module: &str) -> &str {
    module.split_once('.').map_or(module, |(module, _)| module)
}

/// For `master.N.routine`, the code that gfortran's ENTRY statements share: the routine that they are in.
pub fn shared_by_entries(symbol: &str) -> Option<&str> {
    let (number, routine) = symbol.strip_prefix("master.")?.split_once('.')?;
    number.parse::<u32>().is_ok().then_some(routine)
}

/// `__module_MOD_routine`
fn gfortran(symbol: &str) -> Option<String> {
    let (module, routine) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    let module = without_submodule(module);
    let routine = made_for_a_type(routine).unwrap_or_else(|| routine.to_owned());
    (is_identifier(module) && !routine.is_empty()).then(|| format!("{module}::{routine}"))
}

/// `__copy_module_Type`, and gfortran's other routines for a derived type. Only the type begins with a capital.
fn made_for_a_type(routine: &str) -> Option<String> {
    const JOBS: [(&str, &str); 3] = [("__copy_", "copy"), ("__final_", "finalise"), ("__deallocate_", "deallocate")];
    let (job, owner) = JOBS.iter().find_map(|(prefix, job)| Some((job, routine.strip_prefix(prefix)?)))?;
    let name = &owner[owner.find(|it: char| it.is_ascii_uppercase()).unwrap_or(0)..];
    Some(format!("{{{job} {}}}", name.to_lowercase()))
}

/// `_Q`, then lower-case names, each after a capital: Module, Submodule, host Function, Block, Procedure.
fn llvm_flang(symbol: &str) -> Option<String> {
    let mut rest = symbol.strip_prefix("_Q")?;
    let mut path = Vec::new();
    loop {
        let (tag, tail) = rest.split_at_checked(1)?;
        let (name, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_uppercase()).unwrap_or(tail.len()));
        match tag {
            // The main program is a host without a name.
            "F" if name.is_empty() => {}
            "S" | "B" => {}
            "M" | "F" => path.push(name),
            "P" if tail.is_empty() && is_identifier(name) => {
                path.push(name);
                return Some(path.join("::"));
            }
            _ => return None,
        }
        rest = tail;
    }
}

/// `module_mp_routine_`, with `_IP_` between a host and an internal procedure.
fn intel(symbol: &str) -> Option<String> {
    let symbol = symbol.strip_suffix('_')?;
    let (module, routines) = symbol.split_once("_mp_").map_or((None, symbol), |(module, rest)| (Some(module), rest));
    let path: Vec<&str> = module.map(without_submodule).into_iter().chain(routines.split("_IP_")).collect();
    (path.len() > 1 && path.iter().all(|name| is_identifier(name))).then(|| path.join("::"))
}

/// `routine_`
fn external(symbol: &str) -> Option<String> {
    symbol.strip_suffix('_').filter(|name| is_identifier(name)).map(str::to_owned)
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'$'))
}
