//! Intervals under a tree of summaries, written in one pass and read at any scale.
//!
//! A page holds a few entries, or a few nodes, each of which sums up a page beneath it. A reader goes down
//! only until a node is as narrow as a column. Pages are cut by count and not by time, so a burst in a quiet run costs no
//! more to draw than any other part. Intervals may come in any order and overlap, but read fastest in the order of time.
//!
//! ```text
//! page   count, its first start less the parent's, items
//! item   head << 1 | has a gap, [its start less the end before], its length
//! entry  an item whose head is label << 1 | has another value than the one before, [value]
//! node   an item whose head counts the bytes of: its page, count, shares << 1 | has a range, (label, nanoseconds)...,
//!        [least, most]
//! tree   height, then a page with one node
//! ```

pub use kymo_analysis::trace::Time;
use kymo_format::wire::{Malformed, Reader};
use serde::{Deserialize, Serialize};

use super::labels::Label;
use super::shares::Shares;
use super::sink::Sink;

/// A node takes some six times the bytes of an entry, and as many times as long to read.
const ENTRIES_A_PAGE: u8 = 16;
const NODES_A_PAGE: u8 = 6;
/// No tree is as tall, so a file that says so is damaged.
const MOST_HEIGHT: u8 = 24;
const LEAST_ITEM_BYTES: usize = 2;

/// Where a tree starts in the file, or 0 if the tree is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeOffset(u64);

impl TreeOffset {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry {
    pub start: Time,
    pub end: Time,
    pub label: Label,
    pub value: u64,
}

/// What a tree's nodes keep, beside their extent and count.
#[derive(Clone, Copy, PartialEq)]
pub enum Summary {
    Count,
    Shares,
    ValueRange,
}

/// `from` and `to` are inclusive. Nodes no longer than `resolution` are not opened.
#[derive(Clone, Copy)]
pub struct Window {
    pub from: Time,
    pub to: Time,
    pub resolution: Time,
}

pub enum Piece<'a> {
    One(Entry),
    Many(Node<'a>),
}

pub struct Node<'a> {
    pub start: Time,
    pub end: Time,
    pub count: u64,
    rest: Reader<'a>,
}

impl Node<'_> {
    /// Visits its shares, and gives its range of values if it has one.
    pub fn read(mut self, mut visit: impl FnMut(Label, u64)) -> Option<(u64, u64)> {
        let layout = self.rest.number().ok()?;
        for _ in 0..layout >> 1 {
            visit(Label(self.rest.number().ok()? as u32), self.rest.number().ok()?);
        }
        (layout & 1 == 1).then(|| self.rest.number().ok().zip(self.rest.number().ok()))?
    }
}

/// Bits that compare as the numbers do.
pub fn number_to_ordered_bits(number: f64) -> u64 {
    if number.is_sign_negative() { !number.to_bits() } else { number.to_bits() | 1 << 63 }
}

pub fn ordered_bits_to_number(bits: u64) -> f64 {
    f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits })
}

/// A page being filled, and the node that it will become.
#[derive(Default)]
struct OpenPage {
    items: u8,
    first_start: Time,
    last_end: Time,
    last_value: u64,
    bytes: Vec<u8>,
    start: Time,
    end: Time,
    count: u64,
    shares: Shares,
    range: (u64, u64),
}

impl OpenPage {
    #[inline(always)]
    fn begin_item(&mut self, head: u64, (start, end): (Time, Time), count: u64, (least, most): (u64, u64)) {
        if self.items == 0 {
            (self.first_start, self.last_end) = (start, start);
            (self.start, self.end, self.count, self.range) = (start, end, 0, (least, most));
        }
        let gap = start.wrapping_sub(self.last_end);
        put(&mut self.bytes, head << 1 | u64::from(gap != 0));
        if gap != 0 {
            put_signed(&mut self.bytes, gap);
        }
        put(&mut self.bytes, end.abs_diff(start));
        (self.items, self.last_end, self.count) = (self.items + 1, end, self.count + count);
        (self.start, self.end) = (self.start.min(start), self.end.max(end));
        self.range = (self.range.0.min(least), self.range.1.max(most));
    }

    /// Appends the page to `out`, and empties it of items.
    fn take(&mut self, parent_start: Time, out: &mut Vec<u8>) {
        out.push(std::mem::take(&mut self.items));
        put_signed(out, self.first_start.wrapping_sub(parent_start));
        out.append(&mut self.bytes);
        self.last_value = 0;
    }
}

pub struct TreeWriter {
    summary: Summary,
    /// The open page at each height. That at height 0 holds entries.
    pages: Vec<OpenPage>,
    /// The latest entry of [`Self::extend`], which the next may lengthen.
    pending: Option<Entry>,
    scratch: Vec<u8>,
}

impl TreeWriter {
    pub fn new(summary: Summary) -> Self {
        Self { summary, pages: Vec::new(), pending: None, scratch: Vec::new() }
    }

    /// Adds an interval, or lengthens the one before if it has the same label and ends at `start`.
    pub fn extend(&mut self, sink: &mut Sink, start: Time, end: Time, label: Label) {
        match &mut self.pending {
            _ if start >= end => {}
            Some(pending) if pending.label == label && pending.end == start => pending.end = end,
            pending => {
                if let Some(whole) = pending.replace(Entry { start, end, label, value: 0 }) {
                    self.push(sink, whole);
                }
            }
        }
    }

    pub fn push(&mut self, sink: &mut Sink, Entry { start, end, label, value }: Entry) {
        if self.pages.is_empty() {
            self.pages.push(OpenPage::default());
        }
        let (page, end) = (&mut self.pages[0], end.max(start));
        let is_new_value = value != std::mem::replace(&mut page.last_value, value);
        page.begin_item(u64::from(label.0) << 1 | u64::from(is_new_value), (start, end), 1, (value, value));
        if is_new_value {
            put(&mut page.bytes, value);
        }
        if self.summary == Summary::Shares {
            page.shares.add(label, end.abs_diff(start));
        }
        let mut height = 0;
        while self.pages[height].items == most_items(height) {
            self.close(sink, height);
            height += 1;
        }
    }

    fn close(&mut self, sink: &mut Sink, height: usize) {
        if self.pages.len() == height + 1 {
            self.pages.push(OpenPage::default());
        }
        let (below, above) = self.pages.split_at_mut(height + 1);
        let (page, parent, node) = (&mut below[height], &mut above[0], &mut self.scratch);
        page.take(page.start, node);
        let offset = sink.append(node);
        node.clear();

        page.shares.fold();
        let has_range = self.summary == Summary::ValueRange;
        for number in [offset, page.count, (page.shares.0.len() as u64) << 1 | u64::from(has_range)] {
            put(node, number);
        }
        for (label, nanoseconds) in page.shares.0.drain(..) {
            put(node, label.0.into());
            put(node, nanoseconds);
            parent.shares.add(label, nanoseconds);
        }
        if has_range {
            put(node, page.range.0);
            put(node, page.range.1);
        }
        parent.begin_item(node.len() as u64, (page.start, page.end), page.count, page.range);
        parent.bytes.append(node);
    }

    pub fn finish(mut self, sink: &mut Sink) -> TreeOffset {
        if let Some(last) = self.pending.take() {
            self.push(sink, last);
        }
        let mut height = 0;
        while height < self.pages.len() {
            if height > 0 && height + 1 == self.pages.len() && self.pages[height].items == 1 {
                self.scratch.push(height as u8);
                self.pages[height].take(0, &mut self.scratch);
                return TreeOffset(sink.append(&self.scratch));
            }
            if self.pages[height].items > 0 {
                self.close(sink, height);
            }
            height += 1;
        }
        TreeOffset::default()
    }
}

fn most_items(height: usize) -> u8 {
    if height == 0 { ENTRIES_A_PAGE } else { NODES_A_PAGE }
}

#[inline(always)]
fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_signed(out: &mut Vec<u8>, number: i64) {
    put(out, (number << 1 ^ number >> 63) as u64);
}

#[inline(always)]
fn signed(reader: &mut Reader) -> Result<i64, Malformed> {
    reader.number().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

/// Damage ends the walk.
pub fn walk(file: &[u8], tree: TreeOffset, window: Window, visit: &mut impl FnMut(Piece) -> bool) {
    if let Some(&height) = file.get(tree.0 as usize).filter(|&&height| !tree.is_empty() && height <= MOST_HEIGHT) {
        // A sound tree has each item once, so the budget of bytes runs out only if damage makes nodes share a page.
        let _ = walk_page(file, (tree.0 + 1, height, 0), window, &mut file.len(), visit);
    }
}

/// Returns whether the walk should go on.
fn walk_page(
    file: &[u8],
    (offset, height, parent_start): (u64, u8, Time),
    window: Window,
    bytes_left: &mut usize,
    visit: &mut impl FnMut(Piece) -> bool,
) -> Result<bool, Malformed> {
    let mut page = Reader::new(file.get(offset as usize..).ok_or(Malformed)?);
    let items = page.byte()?.min(most_items(height.into()));
    let (mut end, mut value) = (parent_start.wrapping_add(signed(&mut page)?), 0);
    for _ in 0..items {
        *bytes_left = bytes_left.checked_sub(LEAST_ITEM_BYTES).ok_or(Malformed)?;
        let marked = page.number()?;
        let (head, start) = (marked >> 1, if marked & 1 == 1 { end.wrapping_add(signed(&mut page)?) } else { end });
        end = start.saturating_add_unsigned(page.number()?);
        let is_seen = start <= window.to && end >= window.from;
        let goes_on = if height == 0 {
            if head & 1 == 1 {
                value = page.number()?;
            }
            !is_seen || visit(Piece::One(Entry { start, end, label: Label((head >> 1) as u32), value }))
        } else {
            let (own, later) = page.rest().split_at_checked(head as usize).ok_or(Malformed)?;
            let mut rest = Reader::new(own);
            page = Reader::new(later);
            if !is_seen {
                continue;
            }
            let below = rest.number()?;
            match end.saturating_sub(start) <= window.resolution {
                true => visit(Piece::Many(Node { start, end, count: rest.number()?, rest })),
                false => walk_page(file, (below, height - 1, start), window, bytes_left, visit)?,
            }
        };
        if !goes_on {
            return Ok(false);
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::super::labels::{Class, Labels};
    use super::super::sink::SharedFile;
    use super::*;

    fn written(entries: &[Entry], summary: Summary) -> (Vec<u8>, TreeOffset) {
        let mut file = tempfile::tempfile().unwrap();
        let (shared, mut writer, mut bytes) = (SharedFile::new(&file), TreeWriter::new(summary), Vec::new());
        let mut sink = shared.sink();
        entries.iter().for_each(|&entry| writer.push(&mut sink, entry));
        let tree = writer.finish(&mut sink);
        drop(sink);
        file.read_to_end(&mut bytes).unwrap();
        (bytes, tree)
    }

    /// In the order of time, with a burst in the middle.
    fn random_entries(random: &mut fastrand::Rng, count: usize) -> Vec<Entry> {
        let mut names = Labels::new();
        let labels: Vec<_> = (0..30).map(|name| names.add(Class::ALL[name % 6], &name.to_string(), None)).collect();
        let mut end = -1000;
        let entry = |index: usize| {
            let scale = if (count / 4..count / 2).contains(&index) { 10 } else { 1_000_000 };
            let start = end + random.i64(0..scale);
            end = start + random.i64(0..scale);
            Entry { start, end, label: labels[random.usize(..labels.len())], value: random.u64(..3) << 40 }
        };
        (0..count).map(entry).collect()
    }

    #[test]
    fn every_window_gives_exactly_its_entries_whatever_their_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 15, 16, 17, 95, 96, 97, 575, 576, 577, 3000] {
            let mut entries = random_entries(&mut random, count);
            if count % 2 == 1 {
                random.shuffle(&mut entries);
            }
            let (file, tree) = written(&entries, Summary::Count);
            for _ in 0..20 {
                let from = random.i64(-2000..=count as i64 * 800_000);
                let window = Window { from, to: from + random.i64(0..100_000_000), resolution: -1 };
                let mut found = Vec::new();
                walk(&file, tree, window, &mut |piece| {
                    let Piece::One(entry) = piece else { panic!("a node is never this short") };
                    found.push(entry);
                    true
                });
                let wanted = entries.iter().filter(|entry| entry.start <= window.to && entry.end >= window.from);
                assert_eq!(found, wanted.copied().collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn every_scale_keeps_each_class_exact_and_reads_no_more_than_the_screen_needs() {
        let entries = random_entries(&mut fastrand::Rng::with_seed(2), 100_000);
        let (file, tree) = written(&entries, Summary::Shares);
        let mut wanted = [0; Class::ALL.len()];
        entries.iter().for_each(|entry| wanted[entry.label.class() as usize] += entry.end.abs_diff(entry.start));
        let (from, to) = (entries[0].start, entries[entries.len() - 1].end);
        for columns in [1, 10, 100, 1000] {
            let (mut sums, mut count, mut pieces) = ([0; Class::ALL.len()], 0, 0);
            walk(&file, tree, Window { from, to, resolution: (to - from) / columns }, &mut |piece| {
                let mut add = |label: Label, nanoseconds| sums[label.class() as usize] += nanoseconds;
                pieces += 1;
                match piece {
                    Piece::One(entry) => {
                        count += 1;
                        add(entry.label, entry.end.abs_diff(entry.start));
                    }
                    Piece::Many(node) => {
                        count += node.count;
                        node.read(add);
                    }
                }
                true
            });
            assert_eq!((sums, count), (wanted, 100_000));
            assert!(pieces <= columns * 2 * i64::from(ENTRIES_A_PAGE), "{pieces} pieces for {columns} columns");
        }
    }

    #[test]
    fn a_range_of_values_is_that_of_the_numbers() {
        let numbers = [0.0, -3.5, 1e18, 2.0, -1e-9];
        let entries = numbers.map(|number| Entry { value: number_to_ordered_bits(number), ..Entry::default() });
        let (file, tree) = written(&entries, Summary::ValueRange);
        let mut range = None;
        walk(&file, tree, Window { from: 0, to: 0, resolution: 0 }, &mut |piece| {
            if let Piece::Many(node) = piece {
                range = node.read(|_, _| {}).map(|(least, most)| [least, most].map(ordered_bits_to_number));
            }
            true
        });
        assert_eq!(range, Some([-3.5, 1e18]));
    }

    #[test]
    fn damage_cannot_make_a_walk_panic_or_run_on() {
        let mut random = fastrand::Rng::with_seed(3);
        let (whole, tree) = written(&random_entries(&mut random, 200), Summary::Shares);
        for _ in 0..2000 {
            let (mut file, mut pieces) = (whole.clone(), 0);
            file[random.usize(..whole.len())] = random.u8(..);
            let window = Window { from: Time::MIN, to: Time::MAX, resolution: random.i64(0..20_000_000) };
            walk(&file, tree, window, &mut |piece| {
                if let Piece::Many(node) = piece {
                    node.read(|_, _| {});
                }
                pieces += 1;
                true
            });
            assert!(pieces < 5000, "{pieces}");
        }
    }
}
