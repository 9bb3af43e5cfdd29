//! A terminal, in a tmux server of the test's own.

use super::{Run, Scratch, wait_until};

pub struct Terminal<'a>(&'a Scratch);

impl<'a> Terminal<'a> {
    pub fn start(scratch: &'a Scratch, script: &str) -> Self {
        let terminal = Self(scratch);
        terminal.tmux(&["new-session", "-d", "-x", "100", "-y", "30", script]);
        terminal
    }

    pub fn tmux(&self, words: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.args(["-f", "/dev/null", "-S", "tmux"]).args(words).env("SHELL", "/bin/sh").finish().stdout
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(text, || self.screen().contains(text));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}
