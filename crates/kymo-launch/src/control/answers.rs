//! Finds a job's running processes, and reads their acknowledgements from the ends of their streams.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kymo_format::counters::Backend;
use kymo_format::fact::{Acknowledgement, Fact};
use kymo_format::read::{Experiment, ImageFiles};

use crate::process_stat::ProcessStat;

/// Holds a stream's first chunk.
const START_BYTES: u64 = 8 << 10;
/// A running image writes each second, but a network file system may hold that back for half a minute.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(25);
/// Each look opens a stream, so the more there are to look at, the longer the pause.
const PAUSE_A_PROCESS: Duration = Duration::from_micros(200);

#[derive(Clone, Debug)]
pub struct Process {
    /// As its launcher numbered it.
    pub rank: Option<u32>,
    pub host: String,
    pub pid: u32,
    pub command: String,
    pub answer: Answer,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Acknowledged(State),
    /// It ended before it saw the action.
    Ended,
    /// It is suspended, or cut off from the experiment. It takes the action when it can.
    Silent,
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub is_paused: bool,
    pub is_stopped: bool,
    pub rate_hz: u32,
    pub period_us: u32,
    pub backends: Vec<Backend>,
    /// Comma-separated; empty for all.
    pub counters: String,
}

pub struct RunningImage {
    pub process: Process,
    files: ImageFiles,
    /// Known where the process is on this host.
    birth: Option<u64>,
    read_up_to: u64,
}

pub fn running(experiment: &Experiment) -> Vec<RunningImage> {
    let this_host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let all = experiment.launches.iter().flat_map(|launch| launch.images.iter().map(move |files| (launch, files)));
    let mut found: Vec<_> =
        all.filter_map(|(launch, files)| RunningImage::open(files, this_host.trim_end(), launch.has_ended)).collect();
    // Of a process's images, only the last one runs.
    found.sort_by_key(|(started_ns, _)| *started_ns);
    let place = |Process { rank, host, pid, .. }: &Process| (*rank, host.clone(), *pid);
    let last: BTreeMap<_, _> = found.into_iter().map(|(_, image)| (place(&image.process), image)).collect();
    last.into_values().collect()
}

pub fn wait(images: &mut [RunningImage], sequence: u64, timeout: Duration) {
    let started = Instant::now();
    loop {
        let is_silent = |image: &RunningImage| image.process.answer == Answer::Silent;
        images.iter_mut().filter(|image| is_silent(image)).for_each(|image| image.look(sequence));
        let silent = images.iter().filter(|image| is_silent(image)).count() as u32;
        let left = timeout.saturating_sub(started.elapsed());
        if silent == 0 || left.is_zero() {
            return;
        }
        std::thread::sleep(left.min(PAUSE + PAUSE_A_PROCESS * silent));
    }
}

impl RunningImage {
    /// With the realtime of its start. `None` unless it is running.
    fn open(files: &ImageFiles, this_host: &str, launch_has_ended: bool) -> Option<(u64, Self)> {
        if files.is_finished() {
            return None;
        }
        let status = kymo_format::file::open(&files.stream()).ok()?.metadata().ok()?;
        // An image without a live file has ended, unless it is too young to have made one.
        let has_live_file = files.live().exists();
        if !has_live_file && status.len() > START_BYTES {
            return None;
        }
        let (mut found, mut started_ns, mut is_young) = (None, None, true);
        let note = |fact: Fact| match fact {
            Fact::Start(start) => {
                let command = start.command.split(|&byte| byte == 0).next().unwrap_or_default();
                let [host, command] = [start.host, command].map(|text| String::from_utf8_lossy(text).into_owned());
                let birth = (host == this_host).then_some(start.birth);
                found =
                    Some((Process { rank: start.rank, host, pid: start.pid, command, answer: Answer::Silent }, birth));
            }
            Fact::ClockPair(pair) if started_ns.is_none() => started_ns = Some(pair.realtime_ns),
            // The second pair follows the live file, or comes with the exit.
            Fact::ClockPair(_) => is_young = false,
            _ => {}
        };
        files.read_facts(0..START_BYTES, note).ok()?;
        let (process, birth) = found.filter(|_| has_live_file || is_young)?;
        let image = Self { process, files: files.clone(), birth, read_up_to: status.len() };
        let silence = status.modified().ok()?.elapsed().unwrap_or_default();
        let is_running = match birth {
            Some(_) => !image.is_known_dead(),
            None => !launch_has_ended && silence < LONGEST_SILENCE,
        };
        is_running.then_some((started_ns.unwrap_or(0), image))
    }

    fn is_known_dead(&self) -> bool {
        let lives = |birth| ProcessStat::read(self.process.pid).is_some_and(|it| it.birth == birth && !it.has_ended);
        self.birth.is_some_and(|birth| !lives(birth))
    }

    fn look(&mut self, sequence: u64) {
        let (mut has_ended, mut state) = (self.is_known_dead(), None);
        let end = self.files.read_facts(self.read_up_to..u64::MAX, |fact| match fact {
            Fact::Acknowledgement(answer) if answer.sequence >= sequence => state = Some(State::from(answer)),
            Fact::Exit(_) => has_ended = true,
            Fact::Exec(exec) => has_ended = !exec.failed,
            _ => {}
        });
        self.read_up_to = end.unwrap_or(self.read_up_to);
        self.process.answer =
            state.map_or(if has_ended { Answer::Ended } else { Answer::Silent }, Answer::Acknowledged);
    }
}

impl From<Acknowledgement<'_>> for State {
    fn from(answer: Acknowledgement) -> Self {
        let Acknowledgement { is_paused, is_stopped, rate_hz, period_us, .. } = answer;
        let backends = answer.backends.iter().filter_map(|&number| Backend::from_number(number.into())).collect();
        let counters = String::from_utf8_lossy(answer.counters).into_owned();
        Self { is_paused, is_stopped, rate_hz, period_us, backends, counters }
    }
}
