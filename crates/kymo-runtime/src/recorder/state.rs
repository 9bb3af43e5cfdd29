//! Whether the process is recording, as one word that every hook can afford to read.
//!
//! From the lowest bit up, it holds two flags, the index of the current settings in `steering`, and a count of changes.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use kymo_format::fact::{Mark, Name, Pause};
use rustix::io::Errno;

use super::Image;
use super::facts::{self, FactBatch};
use super::live_file::Loss;
use super::process_page::PAGE;
use super::room::Use;
use super::stream::LossCause;

/// Both flags are clear in the child of a bare `fork`, which so finds recording stopped.
const RESUMED: u64 = 1;
const RUNNING: u64 = 2;
const ONE_SNAPSHOT: u64 = 4;
/// How many snapshots of the settings `steering` has room for.
pub const SNAPSHOTS: usize = 64;
const ONE_EPOCH: u64 = ONE_SNAPSHOT * SNAPSHOTS as u64;

/// A copy of the newest state, for a forked child, whose process page is empty. The newest is the highest.
static INHERITED: AtomicU64 = AtomicU64::new(0);

/// It changes whenever anything does that a hook may have cached, so a hook can compare it with the one that
/// it last saw, and do the rest of its checks only when they differ.
#[derive(Clone, Copy, PartialEq, Eq, zerocopy::FromZeros)]
pub struct State(u64);

impl State {
    /// Equal to no real state.
    pub const UNSEEN: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn is_recording(self) -> bool {
        self.0 & (RESUMED | RUNNING) == RESUMED | RUNNING
    }

    #[inline(always)]
    pub fn to_word(self) -> u64 {
        self.0
    }

    pub fn is_stopped(self) -> bool {
        self.0 & RUNNING == 0
    }

    /// Where `steering` has the rest of the settings.
    pub fn snapshot_index(self) -> usize {
        (self.0 / ONE_SNAPSHOT) as usize % SNAPSHOTS
    }
}

#[inline(always)]
pub fn current() -> State {
    State(PAGE.state.load(Relaxed))
}

pub(super) fn start() {
    PAGE.state.fetch_or(RESUMED | RUNNING, Relaxed);
    invalidate_caches();
}

/// In a forked child that is to record, or to know that its parent had stopped.
pub fn inherit() {
    PAGE.state.store(INHERITED.load(Relaxed), Relaxed);
    invalidate_caches();
}

/// Makes every hook check what it has cached. A hook needs an acquire fence between the state and that check.
pub fn invalidate_caches() {
    INHERITED.fetch_max(PAGE.state.fetch_add(ONE_EPOCH, Release) + ONE_EPOCH, Relaxed);
}

/// False if the state is no longer `old`.
pub fn replace_snapshot(old: State, snapshot_index: usize) -> bool {
    let new = old.0 + ONE_EPOCH - old.snapshot_index() as u64 * ONE_SNAPSHOT + snapshot_index as u64 * ONE_SNAPSHOT;
    let is_replaced = PAGE.state.compare_exchange(old.0, new, core::sync::atomic::Ordering::SeqCst, Relaxed).is_ok();
    if is_replaced {
        INHERITED.fetch_max(new, Relaxed);
    }
    is_replaced
}

static CHANGE_TICK: AtomicU64 = AtomicU64::new(0);

/// When recording was last paused or resumed, or 0.
pub fn change_tick() -> u64 {
    CHANGE_TICK.load(Relaxed)
}

#[derive(Clone, Copy)]
pub enum Change {
    Pause,
    Resume,
    Toggle,
    /// For good.
    Stop,
}

/// Pausing does not nest. Returns the new state, or `None` if recording had stopped already.
pub fn change(image: &Image, change: Change) -> Option<State> {
    let changed = |old: u64| match change {
        Change::Pause => old & !RESUMED,
        Change::Resume => old | RESUMED,
        Change::Toggle => old ^ RESUMED,
        Change::Stop => old & !(RESUMED | RUNNING),
    };
    let old = PAGE.state.fetch_update(Relaxed, Relaxed, |old| (old & RUNNING != 0).then(|| changed(old))).ok()?;
    if changed(old) != old {
        // A pause and a resume that a hook missed still count as a change.
        invalidate_caches();
        CHANGE_TICK.store(image.now(), Relaxed);
        write(image, State(changed(old)));
    }
    Some(State(changed(old)))
}

/// Makes a change, and writes a mark even if the state was that already. Outside `--window`, a resume has no effect.
pub fn change_and_mark(image: &Image, wanted: Change, label: impl FnOnce(bool) -> &'static str) {
    let allowed = if matches!(wanted, Change::Stop) || is_in_window(image) { wanted } else { Change::Pause };
    if let Some(state) = change(image, allowed) {
        mark(image, Mark::CONTROL, label(state.is_recording()).as_bytes());
    }
}

pub fn window_holds(image: &Image, realtime_ns: u64) -> bool {
    let [start, end] = image.settings.window;
    realtime_ns >= start && (end == 0 || realtime_ns < end)
}

pub fn is_in_window(image: &Image) -> bool {
    image.settings.window == [0; 2] || window_holds(image, image.clock.read().realtime_ns)
}

/// Tells a new image's stream of a pause that it starts in.
pub fn write_if_paused(image: &Image) {
    if !current().is_recording() {
        write(image, current());
    }
}

fn write(image: &Image, state: State) {
    image.write(Pause { tick: image.now(), is_paused: !state.is_recording(), is_final: state.is_stopped() });
}

/// Marks are taken while paused too. A label of any length is cut to fit.
pub fn mark(image: &Image, kind: u32, label: &[u8]) {
    if kind != Mark::CONTROL && !image.admits(Use::Marks) {
        return image.live.count_loss(Loss::Events, 1, LossCause(kymo_format::live::Losses::OVER_MAX_SIZE));
    }
    let usage = facts::usage(image);
    let label = label.get(..Name::MAX_TEXT_BYTES).unwrap_or(label);
    let mark = Mark {
        tick: usage.tick,
        kind,
        cpu_ns: usage.user_ns + usage.system_ns,
        max_rss_bytes: usage.max_rss_bytes,
        label,
    };
    if label.len() < facts::SMALL / 2 {
        image.write_paced(Use::Marks, mark);
    } else if crate::os::stack::on_spare(|| _ = FactBatch::<{ facts::LARGE }>::paced(image, Use::Marks).add(mark))
        .is_none()
    {
        image.live.count_loss(Loss::Events, 1, Errno::NOMEM.into());
    }
}
