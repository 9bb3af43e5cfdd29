//! OTF2, through the system's library: a directory with `traces.otf2`, and a location for each track.

mod communicators;
mod definitions;
mod events;
mod ffi;
mod layout;
mod vocabulary;

use std::io;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use kymo_analysis::counters::Counter;
use kymo_analysis::trace::{ProcessId, Trace};

use crate::destination::{Shape, holds_only};
use crate::pace::{self, Pace};
use crate::timeline::{Origin, title};
use communicators::Communicators;
use definitions::Definer;
use events::Referred;
use ffi::Archive;
pub use ffi::Library;
use layout::{Group, Layout, Location};
use vocabulary::{PROCESS_SCOPE, location};

/// Score-P's name, which Scalasca looks for.
const NAME: &str = "traces";
/// The file that readers are given.
pub const ANCHOR: &str = "traces.otf2";
const NO_LOCATION: u64 = u64::MAX;

pub const SHAPE: Shape = Shape::Directory(|entry| {
    let is_one_of =
        |file: &Path, extensions: &[&str]| extensions.iter().any(|it| file.extension() == Some(it.as_ref()));
    entry.file_stem() == Some(NAME.as_ref())
        && (is_one_of(entry, &["otf2", "def", "marker"]) || holds_only(entry, |file| is_one_of(file, &["evt", "def"])))
});

struct Export<'a> {
    trace: &'a Trace<'a>,
    archive: Archive<'a>,
    origin: Origin,
    layout: Layout<'a>,
    referred: Referred<'a>,
    counters: IndexMap<&'a str, &'a Counter>,
}

pub fn write(library: &Library, trace: &Trace, directory: &Path) -> io::Result<()> {
    if trace.tracks().is_empty() {
        return Err(io::Error::other("no process is selected, and OTF2 has no empty trace; select more"));
    }
    let communicators = Communicators::new(trace);
    let ranks =
        communicators.worlds().flat_map(|(world, size)| (0..size).map(move |rank| ((world, rank), NO_LOCATION)));
    let groups = trace.processes().iter().map(|process| Group { name: title(process), host: &process.host }).collect();
    let layout = Layout { groups, locations: Vec::new(), ranks: ranks.collect() };
    let mut export = Export {
        trace,
        archive: Archive::create(library, directory, NAME, layout.ranks.len() as u64)?,
        origin: Origin::of(trace),
        layout,
        referred: Referred { regions: IndexSet::default(), communicators, last_time: 0 },
        counters: IndexMap::new(),
    };
    export.tracks()?;
    export.absent_ranks()?;
    (0..trace.processes().len() as u32).try_for_each(|process| export.counters(ProcessId(process)))?;
    export.marks()?;

    let Export { archive, layout, referred, counters, .. } = export;
    let mut definer = Definer::new(archive.definitions()?, referred.last_time);
    definer.places(&layout);
    definer.regions(trace, &referred);
    definer.communicators(&layout, &referred);
    definer.metrics(counters.into_values());
    archive.close()
}

impl Export<'_> {
    fn tracks(&mut self) -> io::Result<()> {
        let (trace, progress) = (self.trace, pace::over_tracks("Exporting", self.trace));
        for (id, track) in trace.track_ids().zip(trace.tracks()) {
            let (pace, process) = (Pace::new(&progress, trace, id), trace.process_of(id));
            let write = |events: &ffi::Events| events::write(trace, id, events, &mut self.referred, pace, self.origin);
            let events = self.archive.write_location(id.0.into(), write)?;
            let kind = if track.thread.is_some() { location::THREAD } else { location::STREAM };
            self.layout.locations.push(Location { name: &track.name, kind, group: track.process.0, events });
            if let Some(rank) = process.world.zip(process.rank).filter(|_| track.thread == Some(0)) {
                self.layout.ranks.entry(rank).and_modify(|location| *location = id.0.into());
            }
        }
        Ok(())
    }

    /// A rank that was not recorded or selected is still a member of communicators, so it gets an empty location.
    fn absent_ranks(&mut self) -> io::Result<()> {
        let Layout { groups, locations, ranks } = &mut self.layout;
        for ((_, rank), id) in ranks.iter_mut().filter(|(_, id)| **id == NO_LOCATION) {
            *id = locations.len() as u64;
            let events = self.archive.write_location(*id, |_| {})?;
            locations.push(Location { name: "thread 0", kind: location::THREAD, group: groups.len() as u32, events });
            groups.push(Group { name: format!("rank {rank}: [left out]"), host: "[unknown]" });
        }
        Ok(())
    }

    fn counters(&mut self, process: ProcessId) -> io::Result<()> {
        let mut readings = Vec::new();
        self.trace.counters(process, |reading| {
            let metric = self.counters.insert_full(&reading.counter.name, reading.counter).0 as u32;
            readings.push((self.origin.until(reading.time), metric, reading.value));
        });
        readings.sort_by_key(|&(time, ..)| time);
        let Some(&(last_time, ..)) = readings.last() else { return Ok(()) };
        self.referred.last_time = self.referred.last_time.max(last_time);
        let events = self.archive.write_location(self.layout.locations.len() as u64, |events| {
            readings.into_iter().for_each(|(time, metric, value)| events.metric(time, metric, value));
        })?;
        self.layout.locations.push(Location { name: "counters", kind: location::METRIC, group: process.0, events });
        Ok(())
    }

    fn marks(&mut self) -> io::Result<()> {
        let (markers, marks) = (self.archive.markers()?, self.trace.marks());
        let kinds: IndexSet<&str> = marks.iter().map(|mark| mark.kind).collect();
        (0..).zip(&kinds).for_each(|(id, kind)| markers.define(id, "kymo", kind));
        for mark in marks {
            let kind = kinds.get_index_of(mark.kind).unwrap_or(0) as u32;
            markers.mark(self.origin.until(mark.time), kind, PROCESS_SCOPE, mark.process.0.into(), mark.label);
        }
        Ok(())
    }
}
