//! The live screen. Reading happens on another thread, so that a slow file system never holds up a key.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use kymo_analysis::live::{JobSnapshot, Watch};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::widgets::Paragraph;
use ratatui::{DefaultTerminal, Frame};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::live_subject::ask_for_snapshot;
use crate::render::{moment, printable};

const REFRESH: Duration = Duration::from_secs(1);
/// After a refresh, rest this many times as long as it took, so that a huge job does not take a whole login node.
const REST_SHARE: u32 = 3;
/// A snapshot adds every open chunk to the experiment, so only other hosts, whose chunks cannot be seen, are asked.
const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(10);
const KEY_WAIT: Duration = Duration::from_millis(200);
const SIDEWAYS_COLUMNS: u16 = 20;

type Update = anyhow::Result<JobSnapshot>;

struct Screen {
    path: PathBuf,
    now: JobSnapshot,
    read_at: Instant,
    /// Why the last refresh failed.
    failure: Option<String>,
    first_row: usize,
    first_column: u16,
    page_rows: usize,
}

pub fn show(path: PathBuf, watch: Watch, now: JobSnapshot) -> anyhow::Result<()> {
    let must_end = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register(signal, must_end.clone())?;
    }
    let (sender, updates) = mpsc::channel();
    let experiment = path.clone();
    thread::spawn(move || keep_reading(&experiment, watch, &sender));
    let mut screen =
        Screen { path, now, read_at: Instant::now(), failure: None, first_row: 0, first_column: 0, page_rows: 1 };
    let outcome = ratatui::try_init().and_then(|mut terminal| screen.run(&mut terminal, &updates, &must_end));
    let restored = ratatui::try_restore();
    Ok(outcome.and(restored)?)
}

fn keep_reading(experiment: &Path, mut watch: Watch, sender: &Sender<Update>) {
    let (mut asked_at, mut rest) = (Instant::now(), REFRESH);
    loop {
        thread::sleep(rest);
        let start = Instant::now();
        let update = watch.refresh();
        rest = REFRESH.max(start.elapsed() * REST_SHARE);
        let must_ask = update.as_ref().is_ok_and(|now| now.has_other_hosts) && asked_at.elapsed() > SNAPSHOT_INTERVAL;
        if sender.send(update.map_err(Into::into)).is_err() {
            return;
        }
        if must_ask {
            // The ages on the screen show who did not answer.
            ask_for_snapshot(experiment);
            (asked_at, rest) = (Instant::now(), Duration::ZERO);
        }
    }
}

/// With its first line in bold.
fn titled(text: &str) -> Text<'_> {
    text.lines()
        .enumerate()
        .map(|(index, line)| if index == 0 { Line::from(line).bold() } else { line.into() })
        .collect()
}

impl Screen {
    fn run(
        &mut self,
        terminal: &mut DefaultTerminal,
        updates: &Receiver<Update>,
        must_end: &AtomicBool,
    ) -> std::io::Result<()> {
        // On a thread of its own, since the library's read spins for ever once the terminal has hung up.
        let (sender, events) = mpsc::channel();
        thread::spawn(move || std::iter::repeat_with(event::read).try_for_each(|event| sender.send(event)));
        while !must_end.load(Relaxed) && std::io::stdin().is_terminal() {
            match updates.try_iter().last() {
                Some(Ok(now)) => (self.now, self.read_at, self.failure) = (now, Instant::now(), None),
                Some(Err(error)) => self.failure = Some(error.to_string()),
                None => {}
            }
            terminal.draw(|frame| self.draw(frame))?;
            let Some(Event::Key(key)) = events.recv_timeout(KEY_WAIT).ok().transpose()? else { continue };
            match key.code {
                KeyCode::Char('q' | 'Q') | KeyCode::Esc => break,
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
                KeyCode::Down | KeyCode::Char('j') => self.first_row += 1,
                KeyCode::Up | KeyCode::Char('k') => self.first_row = self.first_row.saturating_sub(1),
                KeyCode::PageDown | KeyCode::Char(' ') => self.first_row += self.page_rows,
                KeyCode::PageUp => self.first_row = self.first_row.saturating_sub(self.page_rows),
                KeyCode::Home => (self.first_row, self.first_column) = (0, 0),
                KeyCode::End => self.first_row = self.now.processes.len(),
                KeyCode::Right => self.first_column = self.first_column.saturating_add(SIDEWAYS_COLUMNS).min(1 << 14),
                KeyCode::Left => self.first_column = self.first_column.saturating_sub(SIDEWAYS_COLUMNS),
                _ => {}
            }
        }
        Ok(())
    }

    fn draw(&mut self, frame: &mut Frame) {
        let summary = moment::heading(&self.now, &self.path) + &moment::states(&self.now);
        let functions = moment::hot_functions(&self.now, usize::from(frame.area().height / 4).max(1));
        let spaced = |text: &str| Constraint::Max(text.lines().count() as u16 + 1);
        let heights = [spaced(&summary), spaced(&functions), Constraint::Min(2), Constraint::Length(1)];
        let [summary_area, functions_area, ranks_area, footer_area] = Layout::vertical(heights).areas(frame.area());

        let count = self.now.processes.len();
        self.page_rows = usize::from(ranks_area.height.saturating_sub(1)).max(1);
        self.first_row = self.first_row.min(count.saturating_sub(self.page_rows));
        let rows = self.first_row..count.min(self.first_row + self.page_rows);
        let footer = match self.failure.as_ref().or(self.now.problems.first()) {
            Some(problem) => printable(problem),
            None => format!("rows {}-{} of {count}; arrows scroll", rows.end.min(rows.start + 1), rows.end),
        };
        let footer = format!("q quits; read {:.0} s ago; {footer}", self.read_at.elapsed().as_secs_f64().floor());
        let ranks = moment::processes(&self.now.processes[rows]);
        for (text, area) in [(&summary, summary_area), (&functions, functions_area), (&ranks, ranks_area)] {
            frame.render_widget(Paragraph::new(titled(text)).scroll((0, self.first_column)), area);
        }
        frame.render_widget(Line::from(footer).reversed(), footer_area);
    }
}
