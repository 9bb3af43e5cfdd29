//! What `--help` lists.

use super::{Run, Scratch};

impl Scratch {
    /// kymo's verbs or, after one, that verb's actions.
    pub fn subcommands(&self, words: &[&str]) -> Vec<String> {
        let help = self.kymo().args(words).arg("-h").succeed().stdout;
        let list = help.split("\n\n").find(|part| part.starts_with("Commands:") || part.starts_with("Actions:"));
        let names = list.unwrap_or_default().lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        names.filter(|name| !["", "help"].contains(name)).map(String::from).collect()
    }
}
