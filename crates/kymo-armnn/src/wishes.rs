//! Which counters a process wants, as it says in its own stream whenever `kymo ctl` or the program changes that.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kymo_format::capture::Capture;
use kymo_format::fact::{Acknowledgement, Fact};
use kymo_format::read::ImageFiles;

use crate::ledger::{Ledger, Wishes};
use crate::lock;

const PAUSE: Duration = Duration::from_millis(50);

/// Keeps the ledger's wishes up to date until `connection` is the last of its kind. It may wait for the disk.
pub fn follow(stream: &Path, ledger: &Mutex<Ledger>, connection: &Arc<()>) {
    let Ok(file) = File::open(stream) else { return };
    let known = Some(lock(ledger).wishes.clone()).filter(|known| known.stream == stream);
    let mut wishes = known.unwrap_or_else(|| Wishes { stream: stream.into(), ..Wishes::default() });
    while Arc::strong_count(connection) > 1 {
        let end = ImageFiles::read_facts_from(&file, wishes.read_up_to..u64::MAX, |fact| {
            if let Fact::Acknowledgement(answer) = fact {
                wishes.capture = Some(capture_in(answer));
            }
        });
        wishes.read_up_to = end.unwrap_or(wishes.read_up_to);
        lock(ledger).wishes = wishes.clone();
        std::thread::sleep(PAUSE);
    }
}

fn capture_in(answer: Acknowledgement) -> Capture {
    let period_us = if answer.is_stopped { 0 } else { answer.period_us };
    let mut capture = Capture { period_us, backends: [0; _], names: [0; _] };
    capture.backends.iter_mut().zip(answer.backends).for_each(|(place, &byte)| *place = byte);
    capture.names.iter_mut().zip(answer.counters).for_each(|(place, &byte)| *place = byte);
    capture
}
