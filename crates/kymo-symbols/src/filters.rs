//! Which instrumented functions `--include` and `--exclude` keep.

use std::io;
use std::path::Path;

use kymo_format::filters::Filters;

/// A function as the `regions` table shows it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shown<'a> {
    pub name: &'a str,
    /// Fortran has no letter case.
    pub may_be_fortran: bool,
}

impl<'a> Shown<'a> {
    /// From the name that the symbols give, and the file that defines the function.
    pub fn function(name: &'a str, file: Option<&str>) -> Self {
        Self { name: name.strip_suffix("@plt").unwrap_or(name), may_be_fortran: file.is_none_or(is_fortran_file) }
    }

    pub fn fortran(name: &'a str) -> Self {
        Self { name, may_be_fortran: true }
    }

    pub fn matches(self, glob: &str) -> bool {
        // Spaces mean nothing in a name, and people type `map<int,int>` for `map<int, int>`.
        let letters = |text: &str| {
            let fold = |letter: char| if self.may_be_fortran { letter.to_ascii_lowercase() } else { letter };
            text.chars().filter(|letter| !letter.is_whitespace()).map(fold).collect::<String>()
        };
        let pattern = wildmatch::WildMatch::new(&letters(glob));
        self.name.split(crate::FOLDED).any(|name| pattern.matches(&letters(name)))
    }

    pub fn is_kept(self, filters: &Filters) -> bool {
        let is_in = |globs: &[String]| globs.iter().any(|glob| self.matches(glob));
        (filters.include.is_empty() || is_in(&filters.include)) && !is_in(&filters.exclude)
    }
}

pub fn is_fortran_file(path: &str) -> bool {
    const FORTRAN: [&str; 10] = ["f", "for", "ftn", "fpp", "f77", "f90", "f95", "f03", "f08", "f18"];
    Path::new(path).extension().is_some_and(|found| FORTRAN.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// The file addresses, ascending, of the functions of one binary that the filters leave out.
pub fn excluded_functions(path: &Path, filters: &Filters) -> io::Result<Vec<u64>> {
    if filters.include.is_empty() && filters.exclude.is_empty() {
        return Ok(Vec::new());
    }
    let mut entries = crate::entries(path, &[])?;
    entries.retain(|(_, frame)| !Shown::function(&frame.function, frame.function_file.as_deref()).is_kept(filters));
    Ok(entries.into_iter().map(|(address, _)| address).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_star_and_question_mark_are_special() {
        let matches = |name, glob| Shown::function(name, Some("a.cpp")).matches(glob);
        assert!(matches("Grid::operator[]", "*::operator[]"));
        assert!(matches("std::map<int, int>::at", "std::map<int,int>::a?"));
        assert!(matches("{lambda}", "{lambda}"));
        assert!(matches("sqrt@plt", "sqrt"));
        assert!(matches("solve | solve_fast", "solve"));
        assert!(!matches("a", "[ab]"));
        assert!(!matches("solve_all", "solve"));
    }

    #[test]
    fn letter_case_matters_except_in_fortran() {
        assert!(Shown::function("heat::step", Some("/src/heat.F90")).matches("HEAT::St*"));
        assert!(!Shown::function("step", Some("/src/heat.c")).matches("STEP"));
    }
}
