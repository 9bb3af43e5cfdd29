//! `--period`, `--counters` and `--backends`, which `run` and `ctl set` share.

use std::time::Duration;

use kymo_analysis::counters::{self, Counter};
use kymo_format::capture::{self, Capture, MAX_NAMES_BYTES, MIN_PERIOD_US};
use kymo_format::counters::Backend;

use crate::units;

#[derive(clap::Args)]
pub struct CaptureOptions {
    /// The time between captures of counters, from 1ms; 0 is off [at launch: 1s]
    #[arg(long, value_name = "TIME", value_parser = period, allow_hyphen_values = true)]
    pub period: Option<u32>,
    /// Which counters to capture, or `all` of the backends'; `kymo counters` lists them
    #[arg(long, value_name = "A,B")]
    pub counters: Option<String>,
    /// Which of process, perf, mpi, user and armnn are active [at launch: those of --counters, or process]
    #[arg(long, value_name = "A,B", value_parser = backends)]
    pub backends: Option<Capture>,
}

/// In microseconds.
fn period(text: &str) -> Result<u32, String> {
    let period = if text.trim().eq_ignore_ascii_case("off") { Duration::ZERO } else { units::duration(text)? };
    let period_us = u32::try_from((period.as_nanos() + 500) / 1000).ok();
    period_us.filter(|&it| period.is_zero() || it >= MIN_PERIOD_US).ok_or("write 0, or a time from 1ms to 71m".into())
}

fn backends(list: &str) -> Result<Capture, String> {
    let names = Backend::ALL.map(Backend::name);
    match Capture::default().with_backends(list.as_bytes()) {
        Ok(capture) if capture.backends().next().is_some() => Ok(capture),
        Err(capture::Refusal::UnknownBackend(name)) => {
            let name = String::from_utf8_lossy(name);
            Err(format!(
                "there is no backend '{name}'; the nearest are {}",
                counters::nearest(&name, names.into_iter())
            ))
        }
        _ => Err(format!("choose from {}, or stop capture with --period 0", names.join(", "))),
    }
}

impl CaptureOptions {
    /// What a launch starts with.
    pub fn at_launch(&self) -> Result<Capture, String> {
        // The program's own counters cannot be known yet, so any name may be one, unless it looks like a typo.
        let known = counters::directory(None);
        let is_slip = |name: &str| known.iter().any(|it| counters::distance(name, &it.name) <= (name.len() / 6).min(2));
        let mut capture = self.selection(&known, |name| !is_slip(name))?.unwrap_or_default();
        capture.period_us = self.period.unwrap_or(capture.period_us);
        capture.backends = self.backends.map_or(capture.backends, |it| it.backends);
        if capture.backends().next().is_none() {
            capture.activate(Backend::Process);
        }
        Ok(capture)
    }

    /// `--counters`, with the backends that it switches on, which are none if `--backends` is given.
    ///
    /// A name that is not `known` is taken for one that the program has yet to make if `--backends` has room for that
    /// or, without that option, if `may_come` says so.
    pub fn selection(&self, known: &[Counter], may_come: impl Fn(&str) -> bool) -> Result<Option<Capture>, String> {
        let Some(list) = &self.counters else { return Ok(None) };
        if capture::items(list.as_bytes()).next().is_none() {
            return Err("--counters names nothing; give names from `kymo counters`, or `all`".into());
        }
        let accept = |capture: &mut Capture, name: &[u8], _| {
            let found = known.iter().filter(|counter| capture::is_same_name(counter.name.as_bytes(), name));
            let mut implied: Vec<Backend> = found.filter_map(|counter| counter.backend).collect();
            if let Some(named) = &self.backends {
                return !implied.is_empty() || named.backends().any(Backend::is_open);
            }
            if implied.is_empty() && may_come(&String::from_utf8_lossy(name)) {
                implied.extend(Backend::ALL.into_iter().filter(|backend| backend.is_open()));
            }
            implied.iter().for_each(|&backend| capture.activate(backend));
            !implied.is_empty()
        };
        match (Capture { backends: [0; _], ..Capture::default() }).with_counters(list.as_bytes(), accept) {
            Ok(capture) => Ok(Some(capture)),
            Err(capture::Refusal::UnknownCounter(name)) => {
                let name = String::from_utf8_lossy(name);
                let nearest = counters::nearest(&name, known.iter().map(|counter| counter.name.as_str()));
                Err(format!(
                    "there is no counter '{name}'; the nearest are {nearest}. \
                     For one that the program makes later, name user or armnn in --backends"
                ))
            }
            Err(_) => {
                Err(format!("--counters is longer than {MAX_NAMES_BYTES} bytes; choose whole --backends instead"))
            }
        }
    }
}
