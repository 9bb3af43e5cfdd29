//! OTF2, through the system's library: a directory with `traces.otf2`, and a location for each track.
//!
//! It keeps to what Scalasca 2.6 reads, which is less than OTF2 can say.

mod communicators;
mod definitions;
mod events;
mod ffi;
mod layout;
mod metrics;
mod vocabulary;

use std::io;
use std::path::Path;

use indexmap::IndexSet;
use kymo_analysis::trace::Trace;

use crate::destination::{Shape, holds_only};
use crate::pace::{self, Pace};
use crate::timeline::Origin;
use communicators::Communicators;
use definitions::Definer;
use events::Referred;
use ffi::Archive;
pub use ffi::Library;
use layout::{Layout, Place};
use metrics::{Metrics, Readings};
use vocabulary::scope;

/// Score-P's name, which Scalasca looks for.
const NAME: &str = "traces";
/// The file that readers are given.
pub const ANCHOR: &str = "traces.otf2";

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
    metrics: Metrics<'a>,
}

pub fn write(library: &Library, trace: &Trace, directory: &Path) -> io::Result<()> {
    if trace.tracks().is_empty() {
        return Err(io::Error::other("no process is selected, and OTF2 has no empty trace; select more"));
    }
    let communicators = Communicators::new(trace);
    let layout = Layout::new(trace, communicators.worlds());
    let mut export = Export {
        trace,
        archive: Archive::create(library, directory, NAME, layout.ranks.len() as u64)?,
        origin: Origin::of(trace),
        layout,
        referred: Referred { regions: IndexSet::default(), communicators, last_time: 0 },
        metrics: Metrics::new(),
    };
    export.locations()?;
    export.marks()?;

    let Export { archive, layout, referred, metrics, .. } = export;
    let mut definer = Definer::new(archive.definitions()?, referred.last_time);
    definer.places(&layout);
    definer.regions(trace, &referred);
    definer.communicators(&layout, &referred);
    definer.metrics(metrics.into_values());
    archive.close()
}

impl Export<'_> {
    fn locations(&mut self) -> io::Result<()> {
        let Self { trace, ref archive, origin, ref mut layout, ref mut referred, ref mut metrics } = *self;
        let progress = pace::over_tracks("Exporting", trace);
        for (id, location) in (0..).zip(&mut layout.locations) {
            let read = |process| Readings::of(trace, process, origin, metrics);
            let mut readings = location.counters_of.map(read).unwrap_or_default();
            referred.last_time = referred.last_time.max(readings.last_time());
            location.events = archive.write_location(id, |events| {
                if let Some(track) = location.track {
                    let pace = Pace::new(&progress, trace, track);
                    events::write(trace, track, events, referred, &mut readings, pace, origin);
                }
                readings.write_until(u64::MAX, events);
            })?;
        }
        Ok(())
    }

    fn marks(&mut self) -> io::Result<()> {
        let (markers, marks) = (self.archive.markers()?, self.trace.marks());
        let kinds: IndexSet<&str> = marks.iter().map(|mark| mark.kind).collect();
        (0..).zip(&kinds).for_each(|(id, kind)| markers.define(id, "kymo", kind));
        for mark in marks {
            let kind = kinds.get_index_of(mark.kind).unwrap_or(0) as u32;
            let (scope, place) = match self.layout.places[mark.process.index()] {
                Place::Group(group) => (scope::GROUP, group.into()),
                Place::Location(location) => (scope::LOCATION, location),
            };
            markers.mark(self.origin.until(mark.time), kind, scope, place, mark.label);
        }
        Ok(())
    }
}
