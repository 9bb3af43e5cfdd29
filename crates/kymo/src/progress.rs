//! Progress bars on standard error, only on a terminal and only once work has proved long.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError::Timeout, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use kymo_analysis::progress::{self, Work};

/// A command that is over this soon shows no bar.
const QUIET: Duration = Duration::from_millis(500);
const FRAME: Duration = Duration::from_millis(100);

/// The bars, and when they were switched on.
static BARS: OnceLock<(MultiProgress, Instant)> = OnceLock::new();

pub fn switch_on() {
    if io::stderr().is_terminal() {
        BARS.get_or_init(|| (MultiProgress::new(), Instant::now()));
        progress::observe(|work| Box::new(Drawer::start(work)));
    }
}

/// Takes the bars off the screen while `print` runs.
pub fn make_way(print: impl FnOnce()) {
    match BARS.get() {
        Some((bars, _)) => bars.suspend(print),
        None => print(),
    }
}

/// A thread, so that the clock moves even during one long step. It ends when the sender is dropped.
struct Drawer(Option<(Sender<()>, JoinHandle<()>)>);

impl Drawer {
    fn start(work: Arc<Work>) -> Self {
        let (sender, receiver) = mpsc::channel();
        Self(thread::Builder::new().spawn(move || draw(&work, &receiver)).ok().map(|thread| (sender, thread)))
    }
}

impl Drop for Drawer {
    fn drop(&mut self) {
        // The bar must be gone before the results are printed.
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn draw(work: &Work, end: &Receiver<()>) {
    let Some((bars, since)) = BARS.get() else { return };
    let (started, goes_on) = (Instant::now(), |time| end.recv_timeout(time) == Err(Timeout));
    if !goes_on(QUIET.saturating_sub(since.elapsed()).max(FRAME)) {
        return;
    }
    let template =
        if work.total <= 1 { "{prefix} {elapsed}" } else { "{prefix} [{wide_bar}] {percent:>3}% {elapsed:>3}" };
    let style = ProgressStyle::with_template(template).expect("a constant").progress_chars("=> ");
    let bar = ProgressBar::hidden().with_style(style).with_prefix(work.label).with_elapsed(started.elapsed());
    bar.set_length(work.total);
    let bar = bars.add(bar);
    loop {
        bar.update(|state| state.set_pos(work.done()));
        if !goes_on(FRAME) {
            return bar.finish_and_clear();
        }
    }
}
