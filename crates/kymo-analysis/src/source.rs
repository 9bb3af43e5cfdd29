//! The reading side of a source: what its facts mean, what its figures lack, how many events it had, and its spans.
//!
//! Every process's names, counts and notices are in its `recorded`, whatever their kind, and its chunks in
//! `recorded.image`. Names that go on the stack of open regions need nothing here: they are timed as regions.

use kymo_format::fact::Notice;
use kymo_format::settings::Settings;
use kymo_job::{Name, Process, ThreadNumber};

use crate::finding::Gap;
use crate::spans::{Edges, Interval, Label, Labels, Records};
use crate::{Analysis, Passes};

/// What a user should know where recording one source's events takes much of the time.
#[derive(Clone)]
pub struct Burden {
    /// What the time went to, in the plural.
    pub events: &'static str,
    /// A sentence on what that makes wrong in the figures.
    pub distortion: &'static str,
    /// One sentence, with a flag.
    pub advice: &'static str,
}

pub const LOWER_BUDGET: &str = "Run with the default --budget of 5.";

/// A source's own number for a track that is no thread of the program.
pub type TrackKey = (u64, u32);

/// Every method is optional.
pub trait Source: Sync {
    /// Explains a notice, if it is this source's. `who` names the processes that recorded it. `why` is empty, or a
    /// colon and the system's error.
    fn explain(&self, _notice: Notice, _who: &str, _why: &str) -> Option<Gap> {
        None
    }

    /// This source's gaps in the selected processes. It may use the results of `passes`, and of no others.
    fn gaps(&self, _analysis: &Analysis, _passes: Passes) -> Vec<Gap> {
        Vec::new()
    }

    /// How often this source's hooks ran in the selected time. It may use the results of [`Passes::EVENTS`]. What they
    /// cost is measured by the runtime and the samples, for all sources alike.
    fn events(&self, _analysis: &Analysis, _process: &Process) -> u64 {
        0
    }

    fn burden(&self, _settings: &Settings) -> Option<Burden> {
        None
    }

    /// The labels that a name's spans can have, if the name is this source's. [`Labels::of_name`] gives the first.
    fn labels(&self, _analysis: &Analysis, _process: &Process, _id: u32, _name: &Name) -> Option<Vec<Label>> {
        None
    }

    /// Lists of labels for the names whose definitions were lost.
    fn stand_in_labels(&self) -> Vec<Vec<Label>> {
        Vec::new()
    }

    /// This source's spans on one of the program's threads.
    fn thread_spans<'a>(
        &self,
        _analysis: &'a Analysis,
        _records: &'a Records,
        _thread: ThreadNumber,
        _labels: &'a Labels,
    ) -> Option<Box<dyn Edges + 'a>> {
        None
    }

    /// The key and name of each track that this source adds to a process, such as a device's stream.
    fn tracks(&self, _records: &Records) -> Vec<(TrackKey, String)> {
        Vec::new()
    }

    /// The spans of one of [`Self::tracks`], in roughly the order of time.
    fn track_spans(&self, _records: &Records, _track: TrackKey, _labels: &Labels, _visit: &mut dyn FnMut(Interval)) {}
}
