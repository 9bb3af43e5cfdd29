//! Replaces the control file, one writer at a time.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use kymo_format::control::{self, Control, Head, PostedMark, Steering};
use kymo_format::fact::{Mark, Name};
use kymo_format::layout;
use kymo_format::read::Experiment;

use super::action::{Action, Changes, ControlError};
use crate::files::{self, unless_taken};

/// A writer that has held the lock this long was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(5);
/// A mark stays at least this long, so that every process that is running sees it.
const MARK_LIFETIME: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(5);

/// The job's settings as its options and all actions so far have left them. A program may have changed its own since.
pub fn current(experiment: &Experiment) -> Steering {
    let file = read(&experiment.run_directory.join(layout::CONTROL)).ok().flatten().unwrap_or_default();
    Control::from_file(&file).map_or_else(|| first_head(experiment), |control| control.head).steering
}

fn first_head(experiment: &Experiment) -> Head {
    Head::new(&experiment.launches.iter().find_map(|launch| launch.settings).unwrap_or_default())
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    // Opening the directory makes NFS forget that the file was missing.
    let _ = path.parent().map(fs::read_dir);
    match kymo_format::file::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => file?.take(control::MAX_BYTES as u64).read_to_end(&mut bytes).map(|_| Some(bytes)),
    }
}

/// Returns the action's sequence number, and the file's path if it was damaged.
pub fn post(experiment: &Experiment, action: &Action) -> Result<(u64, Option<PathBuf>), ControlError> {
    let path = experiment.run_directory.join(layout::CONTROL);
    let unwritable = |cause| ControlError::Unwritable(path.clone(), cause);
    loop {
        let lock = WriterLock::take(&path).map_err(unwritable)?;
        let old_file = read(&path).map_err(unwritable)?;
        let old = old_file.as_deref().and_then(Control::from_file);
        let is_damaged = old_file.is_some() && old.is_none();
        if is_damaged && matches!(action, Action::Status) {
            return Err(ControlError::Damaged(path));
        }
        let mut head = old.map_or_else(|| first_head(experiment), |old| old.head);
        let now_us = crate::true_time::since_epoch().as_micros() as u64;
        head.sequence = now_us.max(head.sequence.saturating_add(1));
        let new_mark = apply(action, &mut head);
        let marks: Vec<_> = old.iter().flat_map(Control::marks).chain(new_mark).collect();
        if let Some(file) = fit(head, &marks, now_us)
            && lock.publish(&file, &path).map_err(unwritable)?
        {
            return Ok((head.sequence, is_damaged.then_some(path)));
        }
        drop(lock);
        std::thread::sleep(RETRY_PAUSE);
    }
}

/// Drops old marks until the rest fit. `None` if those to drop are too young.
fn fit(mut head: Head, mut marks: &[PostedMark], now_us: u64) -> Option<Vec<u8>> {
    loop {
        if let Some(file) = control::to_file(&head, marks) {
            return Some(file);
        }
        let is_old = |mark: &PostedMark| Duration::from_micros(now_us.abs_diff(mark.sequence)) > MARK_LIFETIME;
        let (oldest, rest) = marks.split_first().filter(|(oldest, _)| is_old(oldest))?;
        (head.asked.dropped_mark, marks) = (oldest.sequence, rest);
    }
}

fn apply<'a>(action: &'a Action, head: &mut Head) -> Option<PostedMark<'a>> {
    let sequence = head.sequence;
    let (kind, label): (u32, &[u8]) = match action {
        Action::Status => return None,
        Action::Snapshot => {
            head.asked.snapshot = sequence;
            return None;
        }
        Action::Pause | Action::Resume => {
            let is_pause = matches!(action, Action::Pause);
            (head.asked.pause, head.steering.is_paused) = (sequence, is_pause.into());
            (Mark::CONTROL, if is_pause { b"pause" } else { b"resume" })
        }
        Action::Stop => {
            head.asked.stop = sequence;
            (Mark::CONTROL, b"stop")
        }
        Action::Mark(label) => (Mark::USER, label),
        Action::Set(changes) => {
            set(changes, head);
            (Mark::CONTROL, changes.label.as_bytes())
        }
    };
    Some(PostedMark { sequence, kind, label: &label[..label.len().min(Name::MAX_TEXT_BYTES)] })
}

fn set(changes: &Changes, Head { sequence, asked, steering, implied_backends, .. }: &mut Head) {
    if let Some(rate) = changes.rate {
        (asked.rate, steering.rate_hz) = (*sequence, rate.hertz());
        steering.is_rate_auto = (rate == kymo_format::settings::Rate::Auto).into();
    }
    if let Some(period_us) = changes.period_us {
        (asked.period, steering.capture.period_us) = (*sequence, period_us);
    }
    if let Some(new) = &changes.backends {
        (asked.backends, steering.capture.backends, *implied_backends) = (*sequence, new.backends, 0);
    }
    if let Some(new) = &changes.counters {
        (asked.counters, steering.capture.names) = (*sequence, new.names);
        for backend in new.backends() {
            steering.capture.activate(backend);
            *implied_backends |= 1 << backend as u32;
        }
    }
}

/// The next control file. Whoever creates it is the one writer: unlike `flock`, that works on every shared file system.
struct WriterLock {
    path: PathBuf,
    file: File,
}

impl WriterLock {
    fn take(control: &Path) -> io::Result<Self> {
        let path = control.with_file_name(format!("{}{}", layout::CONTROL, layout::PARTIAL_SUFFIX));
        let (mut holder, mut since) = (None, Instant::now());
        loop {
            if let Some(file) = unless_taken(File::create_new(&path))? {
                return Ok(Self { path, file });
            }
            let found = path.symlink_metadata().ok().map(|status| (status.ino(), status.modified().ok()));
            if found != holder {
                (holder, since) = (found, Instant::now());
            } else if since.elapsed() > ABANDONED_AFTER {
                match fs::remove_file(&path) {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => since = Instant::now(),
                }
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    fn is_still_ours(&self) -> bool {
        self.path.metadata().is_ok_and(|found| self.file.metadata().is_ok_and(|own| own.ino() == found.ino()))
    }

    /// False if another writer took this one for killed.
    fn publish(&self, bytes: &[u8], control: &Path) -> io::Result<bool> {
        (&self.file).write_all(bytes)?;
        // Before the name appears.
        files::flush(&self.file)?;
        if self.is_still_ours() { fs::rename(&self.path, control).map(|()| true) } else { Ok(false) }
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        if self.is_still_ours() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A killed process cannot remove its host's relay. Processes that still need one make it again.
pub fn remove_relay(run: &Path) {
    let (user, run) = (rustix::process::geteuid().as_raw(), run.file_name().unwrap_or_default().display());
    let directory = Path::new(OsStr::from_bytes(layout::RELAY_DIRECTORY.to_bytes()));
    let _ = fs::remove_file(directory.join(format!("{}{user}-{run}", layout::RELAY_PREFIX)));
}

#[cfg(test)]
mod tests {
    use kymo_format::synthetic::SyntheticExperiment;

    use super::*;

    #[test]
    fn concurrent_writers_lose_no_mark() {
        let directory = tempfile::tempdir().unwrap();
        SyntheticExperiment::create(directory.path()).unwrap();
        let experiment = &Experiment::open(directory.path()).unwrap();
        std::thread::scope(|scope| {
            for writer in 0..8 {
                let mark = move |number| drop(post(experiment, &Action::Mark(vec![writer, number])).unwrap());
                scope.spawn(move || (0..10).for_each(mark));
            }
        });
        let file = fs::read(experiment.run_directory.join(layout::CONTROL)).unwrap();
        let marks: Vec<_> = Control::from_file(&file).unwrap().marks().collect();
        assert_eq!(marks.len(), 80);
        assert!(marks.is_sorted_by(|one, next| one.sequence < next.sequence));
    }

    #[test]
    fn only_old_marks_are_dropped() {
        let head = Head::new(&Default::default());
        let marks: Vec<_> = (1..=9).map(|sequence| PostedMark { sequence, kind: 0, label: &[0; 2000] }).collect();
        assert_eq!(fit(head, &marks, 10), None);
        let file = fit(head, &marks, 10_000_000).unwrap();
        assert_eq!(Control::from_file(&file).unwrap().head.asked.dropped_mark, 2);
    }
}
