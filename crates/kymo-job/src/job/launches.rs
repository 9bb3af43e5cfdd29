//! What a launch's directory says, short of its images.

use std::path::Path;

use kymo_format::fact::{ChildEnd, Fact};
use kymo_format::filters::Filters;
use kymo_format::read::{Image, Launch};
use serde::{Deserialize, Serialize};

use super::following::LaunchFilters;

#[derive(Default, Serialize, Deserialize)]
pub struct LaunchFacts {
    pub filters: Filters,
    /// Of the launched program.
    pub ends: Vec<ChildEnd>,
    /// One sentence for each file that is damaged or missing.
    pub damage: Vec<String>,
}

/// The error is the system's.
pub fn read(directory: &Path) -> Result<(Launch, LaunchFacts), String> {
    let (launch, mut facts) = (Launch::open(directory).map_err(|error| error.to_string())?, LaunchFacts::default());
    facts.filters = LaunchFilters::read(directory).map_err(|damage| facts.damage.push(damage)).unwrap_or_default();
    if let Some(files) = &launch.end {
        let file = Image::open(files, |fact| match fact {
            Fact::Inventory(inventory) if inventory.images > launch.images.len() as u64 => {
                let (directory, lost) = (directory.display(), inventory.images - launch.images.len() as u64);
                facts.damage.push(format!("{directory} is missing the records of {lost} of its processes."));
            }
            Fact::ChildEnd(end) => facts.ends.push(end),
            _ => {}
        });
        facts.damage.extend(file.damage);
        facts.damage.extend(file.ends_inside_chunk.then(|| format!("{} is cut short.", files.stream.display())));
    }
    Ok((launch, facts))
}
