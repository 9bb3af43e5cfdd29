//! Matches the start of each of Flang's message and copy hooks with its `_done`.

use std::collections::BTreeMap;

use kymo_format::calls::{Hook, Transfer};
use kymo_job::Rank;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::replay::Visitor;
use super::stopwatch::{Stopwatch, Windows};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Direction {
    To(i32),
    From(i32),
    Local,
}

impl Direction {
    /// `sender`, `receiver` and `kind`, for a transfer in the process of that rank.
    pub fn columns(self, rank: Option<Rank>) -> (Option<Rank>, Option<Rank>, &'static str) {
        let local = Some(rank.unwrap_or(Rank(0)));
        match self {
            Self::To(peer) => (local, u32::try_from(peer).ok().map(Rank), "fort"),
            Self::From(peer) => (u32::try_from(peer).ok().map(Rank), local, "fort_recv"),
            Self::Local => (local, local, "copy"),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct TransferTotals {
    pub count: u64,
    pub bytes: u64,
    pub ticks: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Transfers {
    pub totals: BTreeMap<Direction, TransferTotals>,
    /// Blocking transfers that began before the last one with the same peer was done.
    pub overlaps: u64,
    /// A `_done` without its start, or a wait for a request that was never made.
    pub unmatched: u64,
    /// Starts without a `_done`.
    pub unfinished: u64,
}

/// The stopwatch's reading, and whose time it is.
type Started = (u64, Option<Direction>);

pub struct TransferMatcher<'a> {
    stopwatch: Stopwatch<'a>,
    /// By the hook that starts them, and its peer or request.
    pending: FxHashMap<(u8, i32), Vec<Started>>,
    requests: FxHashMap<i32, Direction>,
    transfers: Transfers,
}

impl<'a> TransferMatcher<'a> {
    pub fn new(windows: &'a Windows) -> Self {
        let (pending, requests, transfers) = Default::default();
        Self { stopwatch: windows.stopwatch(), pending, requests, transfers }
    }

    fn start(&mut self, tick: u64, transfer: Transfer, direction: Direction) {
        let Transfer { hook, peer, bytes, request } = transfer;
        let (now, count) = (self.stopwatch.read(tick), self.stopwatch.count(tick));
        let totals = self.transfers.totals.entry(direction).or_default();
        totals.count += count;
        totals.bytes = totals.bytes.saturating_add(count * bytes);
        let pending = self.pending.entry((hook as u8, peer)).or_default();
        if matches!(hook, Hook::Asend | Hook::Arecv) {
            self.requests.insert(request, direction);
        } else {
            self.transfers.overlaps += u64::from(!pending.is_empty());
        }
        pending.push((now, Some(direction)));
    }

    fn wait(&mut self, tick: u64, request: i32) {
        let direction = self.requests.get(&request).copied();
        self.transfers.unmatched += u64::from(direction.is_none());
        self.pending.entry((Hook::Await as u8, request)).or_default().push((self.stopwatch.read(tick), direction));
    }

    fn done(&mut self, tick: u64, started_by: Hook, key: i32) {
        match self.pending.get_mut(&(started_by as u8, key)).and_then(Vec::pop) {
            Some((began, Some(direction))) => {
                let ticks = &mut self.transfers.totals.entry(direction).or_default().ticks;
                *ticks = ticks.saturating_add(self.stopwatch.read(tick) - began);
            }
            Some((_, None)) => {}
            None => self.transfers.unmatched += 1,
        }
    }

    pub fn finish(mut self) -> Transfers {
        self.transfers.unfinished = self.pending.values().map(|pending| pending.len() as u64).sum();
        self.transfers.totals.retain(|_, totals| *totals != TransferTotals::default());
        self.transfers
    }
}

impl Visitor for TransferMatcher<'_> {
    fn transfer(&mut self, tick: u64, transfer: Transfer) {
        let Transfer { peer, request, .. } = transfer;
        match transfer.hook {
            Hook::Send | Hook::Asend => self.start(tick, transfer, Direction::To(peer)),
            Hook::Recv | Hook::Arecv => self.start(tick, transfer, Direction::From(peer)),
            Hook::Copy => self.start(tick, transfer, Direction::Local),
            Hook::Await => self.wait(tick, request),
            Hook::SendDone => self.done(tick, Hook::Send, peer),
            Hook::RecvDone => self.done(tick, Hook::Recv, peer),
            Hook::CopyDone => self.done(tick, Hook::Copy, peer),
            Hook::AsendDone => self.done(tick, Hook::Asend, peer),
            Hook::ArecvDone => self.done(tick, Hook::Arecv, peer),
            Hook::AwaitDone => self.done(tick, Hook::Await, request),
        }
    }
}
