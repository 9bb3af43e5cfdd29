//! Makes one properly nested stack of the spans of several sources, and cuts out what is paused or not selected.
//!
//! When a span ends before spans that began inside it, the inner spans end with it and continue as new pieces.

use std::ops::Range;

use super::{LabelId, MpiOperation, Span, Time, TrackId, Visitor};

#[derive(Clone, Copy)]
pub struct Beginning {
    pub label: LabelId,
    pub is_call: bool,
    pub bytes: u64,
    /// Whether [`Nest::operations`] belong to this span.
    pub has_operations: bool,
}

impl Beginning {
    #[inline(always)]
    pub fn plain(label: LabelId, is_call: bool) -> Self {
        Self { label, is_call, bytes: 0, has_operations: false }
    }
}

/// One source's spans on one thread, as begins and ends that nest.
pub trait Edges {
    /// The time of the next edge, which is a begin or an end.
    fn next_time(&mut self) -> Option<Time>;
    /// Takes the next edge, or gives `None` for an end. A beginning with MPI operations puts them in `operations`.
    fn take(&mut self, operations: &mut Vec<MpiOperation>) -> Option<Beginning>;
    /// Called before the first edge if the visitor does not need MPI operations.
    fn omit_operations(&mut self) {}
}

struct Open {
    span: Span,
    source: u8,
    has_operations: bool,
}

pub struct Nest<'a, V> {
    visitor: &'a mut V,
    track: TrackId,
    /// The stretches of recorded and selected time that have not ended yet.
    windows: &'a [Range<Time>],
    is_in_window: bool,
    /// When `is_in_window` next changes.
    boundary: Time,
    now: Time,
    open: Vec<Open>,
    /// How many of `open` the visitor has seen begin. The rest resume once time has passed, so that no piece is empty.
    shown: usize,
    pub operations: Vec<MpiOperation>,
}

impl<'a, V: Visitor> Nest<'a, V> {
    pub fn new(track: TrackId, windows: &'a [Range<Time>], visitor: &'a mut V) -> Self {
        let (boundary, open, operations) = (windows.first().map_or(Time::MAX, |it| it.start), Vec::new(), Vec::new());
        Self { visitor, track, windows, is_in_window: false, boundary, now: Time::MIN, open, shown: 0, operations }
    }

    #[inline(always)]
    pub fn begin(&mut self, source: u8, time: Time, beginning: Beginning) {
        self.advance(time);
        let Beginning { label, is_call, bytes, has_operations } = beginning;
        let depth = self.open.len() as u32;
        let span = Span { track: self.track, start: self.now, end: self.now, depth, label, is_call, bytes };
        if self.is_in_window {
            if self.shown < self.open.len() {
                self.resume();
            }
            self.visitor.begin(&span, if has_operations { &self.operations } else { &[] });
            self.shown += 1;
        }
        self.open.push(Open { span, source, has_operations });
    }

    /// Ends an open span of `source`, after skipping its `newer` most recent ones.
    #[inline(always)]
    pub fn end(&mut self, source: u8, time: Time, newer: usize) {
        self.advance(time);
        let open = match self.open.pop_if(|top| top.source == source && newer == 0) {
            Some(top) => Some((self.open.len(), top)),
            None => self.take_older(source, newer),
        };
        if let Some((depth, Open { span, has_operations, .. })) = open
            && depth < self.shown
        {
            self.visitor.end(&Span { end: self.now, ..span }, if has_operations { &self.operations } else { &[] });
            self.shown = depth;
        }
    }

    #[cold]
    fn take_older(&mut self, source: u8, newer: usize) -> Option<(usize, Open)> {
        let depth = (0..self.open.len()).rev().filter(|&depth| self.open[depth].source == source).nth(newer)?;
        self.cut_from(depth + 1);
        Some((depth, self.open.remove(depth)))
    }

    #[inline(always)]
    fn advance(&mut self, time: Time) {
        if time >= self.boundary || self.is_in_window && self.shown < self.open.len() {
            self.catch_up(time);
        }
        self.now = self.now.max(time);
    }

    #[cold]
    fn catch_up(&mut self, time: Time) {
        loop {
            if self.is_in_window && time.min(self.boundary) > self.now {
                self.resume();
            }
            if time < self.boundary || self.windows.is_empty() {
                return;
            }
            self.now = self.now.max(self.boundary);
            if self.is_in_window {
                self.cut_from(0);
                self.windows = &self.windows[1..];
            }
            self.is_in_window = !self.is_in_window;
            let next = |window: &Range<Time>| if self.is_in_window { window.end } else { window.start };
            self.boundary = self.windows.first().map_or(Time::MAX, next);
        }
    }

    #[cold]
    fn resume(&mut self) {
        for (depth, Open { span, .. }) in self.open.iter_mut().enumerate().skip(self.shown) {
            *span = Span { start: self.now, end: self.now, depth: depth as u32, is_call: false, bytes: 0, ..*span };
            self.visitor.begin(span, &[]);
        }
        self.shown = self.open.len();
    }

    fn cut_from(&mut self, depth: usize) {
        while self.shown > depth {
            self.shown -= 1;
            self.visitor.end(&Span { end: self.now, ..self.open[self.shown].span }, &[]);
        }
    }
}
