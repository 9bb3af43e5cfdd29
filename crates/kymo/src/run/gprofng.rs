//! The options of `gprofng collect app`, in terms of kymo's own.

use std::path::PathBuf;
use std::time::Duration;

use kymo_format::settings::{Flag, MAX_RATE_HZ};
use kymo_launch::Request;

use super::signal;
use crate::units::{self, Window};

const MIN_MARK_PERIOD: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
#[command(next_help_heading = "Options of `gprofng collect app`")]
pub struct Options {
    /// The time between samples: off, on, lo, hi or milliseconds
    #[arg(short = 'p', value_name = "INTERVAL", value_parser = rate, conflicts_with = "rate")]
    #[arg(allow_negative_numbers = true)]
    profiling_rate: Option<u32>,
    /// The time between marks, and the --period: off, on (1 s) or seconds
    #[arg(short = 'S', value_name = "INTERVAL", value_parser = mark_period, allow_negative_numbers = true)]
    mark_period: Option<Duration>,
    /// As --signal SIG --paused; with `,r`, start recording
    #[arg(short = 'y', value_name = "SIG[,r]", value_parser = toggle, conflicts_with_all = ["signal", "paused"])]
    toggle: Option<Toggle>,
    /// A signal that takes a mark
    #[arg(short = 'l', value_name = "SIG", value_parser = signal::number)]
    mark_signal: Option<u16>,
    /// As --window
    #[arg(short = 't', value_name = "[START-]END", value_parser = units::window, conflicts_with = "window")]
    #[arg(allow_hyphen_values = true)]
    pub duration: Option<Window>,
    /// Follow child processes: off, on, or those whose program's name matches
    #[arg(short = 'F', value_name = "off|on|=REGEX", value_parser = follow, conflicts_with = "no_follow")]
    follow: Option<Follow>,
    /// As --heap
    #[arg(short = 'H', value_name = "on|off", value_parser = switch, conflicts_with = "heap")]
    heap_tracing: Option<bool>,
    /// As --io
    #[arg(short = 'i', value_name = "on|off", value_parser = switch, conflicts_with = "io")]
    io_tracing: Option<bool>,
    /// As -o DIR --force
    #[arg(short = 'O', value_name = "DIR", conflicts_with = "output")]
    overwrite: Option<PathBuf>,
}

#[derive(Clone, Copy)]
struct Toggle {
    signal: u16,
    starts_paused: bool,
}

#[derive(Clone)]
enum Follow {
    None,
    All,
    Matching(String),
}

impl Options {
    pub fn capture_period_us(&self) -> Option<u32> {
        self.mark_period.map(|period| period.as_micros().try_into().unwrap_or(u32::MAX))
    }

    /// All but `duration`. No option overrides one of kymo's own, since those conflict.
    pub fn apply_to(self, request: &mut Request) {
        let settings = &mut request.settings;
        if let Some(hertz) = self.profiling_rate {
            settings.set_rate(kymo_format::settings::Rate::Held(hertz));
        }
        settings.mark_period_ns = self.mark_period.unwrap_or_default().as_nanos().try_into().unwrap_or(u64::MAX);
        settings.mark_signal = self.mark_signal.unwrap_or_default();
        if let Some(toggle) = self.toggle {
            settings.toggle_signal = toggle.signal;
            settings.set(Flag::START_PAUSED, toggle.starts_paused);
        }
        for (flag, choice) in [(Flag::HEAP, self.heap_tracing), (Flag::IO, self.io_tracing)] {
            settings.set(flag, choice.unwrap_or(settings.has(flag)));
        }
        match self.follow {
            Some(Follow::None) => settings.set(Flag::NO_FOLLOW, true),
            Some(Follow::Matching(expression)) => request.filters.follow = Some(expression),
            Some(Follow::All) | None => {}
        }
        if self.overwrite.is_some() {
            (request.output, request.force) = (self.overwrite, true);
        }
    }
}

/// From an interval to the nearest whole rate. Here `m` is milliseconds, not minutes.
fn rate(text: &str) -> Result<u32, &'static str> {
    let microseconds = match text.trim().to_lowercase().as_str() {
        "off" | "0" => return Ok(0),
        "on" => Some(10_007.0),
        "lo" | "low" => Some(100_003.0),
        "hi" | "high" => Some(997.0),
        number => units::quantity(number, |unit| match unit {
            "u" | "us" => Some(1.0),
            "" | "m" | "ms" => Some(1e3),
            "s" => Some(1e6),
            _ => None,
        }),
    };
    let hertz = microseconds.map(|interval| 1e6 / interval).filter(|hertz| (1.0..=MAX_RATE_HZ.into()).contains(hertz));
    hertz.map(|hertz| hertz.round() as u32).ok_or("write off, on, lo, hi, or an interval from 100u to 1000m")
}

fn mark_period(text: &str) -> Result<Duration, &'static str> {
    let period = match text.trim().to_lowercase().as_str() {
        "off" => Some(Duration::ZERO),
        "on" => Some(Duration::from_secs(1)),
        time => units::duration(time).ok(),
    };
    period.filter(|period| period.is_zero() || *period >= MIN_MARK_PERIOD).ok_or("write off, on, or 10ms or more")
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => Err("write on or off"),
    }
}

fn toggle(text: &str) -> Result<Toggle, String> {
    let (name, starts_paused) = match text.split_once(',') {
        None => (text, true),
        Some((name, flag)) if flag.trim().eq_ignore_ascii_case("r") => (name, false),
        Some(_) => return Err("only r may follow the comma, as in USR1,r".into()),
    };
    Ok(Toggle { signal: signal::number(name)?, starts_paused })
}

fn follow(text: &str) -> Result<Follow, String> {
    if let Some(expression) = text.trim_start().strip_prefix('=') {
        let checked = regex_lite::Regex::new(expression).map_err(|error| format!("bad regular expression: {error}"));
        return checked.map(|_| Follow::Matching(expression.into()));
    }
    match text.trim().to_lowercase().as_str() {
        "off" => Ok(Follow::None),
        "on" | "all" => Ok(Follow::All),
        _ => Err("write off, on, or a space and then =REGEX".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_become_rates() {
        let cases =
            [("off", 0), ("ON", 100), ("lo", 10), ("hi", 1003), ("5", 200), ("2m", 500), ("500u", 2000), ("1000", 1)];
        for (text, hertz) in cases {
            assert_eq!(rate(text), Ok(hertz), "{text}");
        }
        for text in ["", "99u", "1001", "-1", "fast", "0u"] {
            assert!(rate(text).is_err(), "{text}");
        }
    }
}
