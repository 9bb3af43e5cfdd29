//! Which counters a process wants, as it says in its own stream whenever `kymo ctl` or the program changes that.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kymo_format::capture::Capture;
use kymo_format::fact::{Acknowledgement, Fact};
use kymo_format::read::ImageFiles;

use crate::lock;
use crate::peer_state::{CaptureSettings, PeerState};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Keeps the state's settings up to date, until no other clone of `connection` is left. It may wait for the disk.
pub fn follow(stream: &Path, state: &Mutex<PeerState>, connection: &Arc<()>) {
    let Ok(file) = File::open(stream) else { return };
    let known = Some(lock(state).settings.clone()).filter(|known| known.stream == stream);
    let mut settings = known.unwrap_or_else(|| CaptureSettings { stream: stream.into(), ..CaptureSettings::default() });
    while Arc::strong_count(connection) > 1 {
        let end = ImageFiles::read_facts_from(&file, settings.read_up_to..u64::MAX, |fact| {
            if let Fact::Acknowledgement(answer) = fact {
                settings.capture = Some(capture_in(answer));
            }
        });
        settings.read_up_to = end.unwrap_or(settings.read_up_to);
        lock(state).settings = settings.clone();
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn capture_in(answer: Acknowledgement) -> Capture {
    let period_us = if answer.is_stopped { 0 } else { answer.period_us };
    let mut capture = Capture { period_us, backends: [0; _], names: [0; _] };
    capture.backends.iter_mut().zip(answer.backends).for_each(|(place, &byte)| *place = byte);
    capture.names.iter_mut().zip(answer.counters).for_each(|(place, &byte)| *place = byte);
    capture
}
