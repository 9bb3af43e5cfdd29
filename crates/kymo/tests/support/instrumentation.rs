//! Programs that call the API or hooks, and the tables that they fill.

use super::{Profile, Row, Run, Scratch, Table};

impl Scratch {
    /// The words that `kymo config OPTIONS` prints.
    pub fn config_flags(&self, options: &[&str]) -> Vec<String> {
        let printed = self.kymo().env_remove("FC").arg("config").args(options).succeed().stdout;
        printed.split_whitespace().map(str::to_owned).collect()
    }

    /// As [`Self::compile`], with kymo's headers, module and stubs.
    pub fn compile_with_api(&self, compiler: &str, source: &str, flags: &[&str]) -> String {
        let config = self.config_flags(&[if compiler == "gfortran" { "--fflags" } else { "--cflags" }, "--libs"]);
        let flags: Vec<_> = flags.iter().copied().chain(config.iter().map(String::as_str)).collect();
        self.compile(compiler, source, &flags)
    }
}

impl Profile<'_> {
    /// The labels of the marks of one kind, in order.
    #[track_caller]
    pub fn labels(&self, kind: &str) -> Vec<String> {
        self.table("marks").with("kind", kind).texts("label").into_iter().map(str::to_owned).collect()
    }
}

impl Table {
    /// A row of `regions`.
    #[track_caller]
    pub fn named(&self, name: &str) -> &Row {
        let rows: Vec<_> = self.rows.iter().filter(|row| row.text("name") == name).collect();
        assert_eq!(rows.len(), 1, "{name} in {self}");
        rows[0]
    }

    /// 0 stands for no row.
    #[track_caller]
    pub fn assert_calls(&self, expected: &[(&str, u64)]) {
        let found = expected.iter().map(|(name, _)| (*name, self.with("name", *name).sum("calls") as u64));
        assert_eq!(found.collect::<Vec<_>>(), expected, "{self}");
    }

    /// A region lasts at least as long as it slept, however loaded the machine.
    #[track_caller]
    pub fn assert_lasted(&self, name: &str, column: &str, seconds: f64) {
        assert!(self.named(name).number(column) >= 0.99 * seconds, "{column} of {name} is under {seconds}: {self}");
    }

    /// Whether the self times of `parts` make up the total time of the first, as they do when it encloses just those.
    #[track_caller]
    pub fn assert_made_of(&self, parts: &[&str]) {
        let self_s: f64 = parts.iter().map(|name| self.named(name).number("self_s")).sum();
        assert!((self.named(parts[0]).number("total_s") - self_s).abs() < 1e-4, "{parts:?} in {self}");
    }
}

/// Exactly one of a report's warnings has all of `words`.
#[track_caller]
pub fn assert_says_once(table: &Table, words: &[&str]) {
    let lines = table.warnings.lines().filter(|line| words.iter().all(|word| line.contains(word)));
    assert_eq!(lines.count(), 1, "{words:?} in\n{}", table.warnings);
}
