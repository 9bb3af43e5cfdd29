//! Durations, sizes and rates as people type them: any letter case, with or without a space before the unit.

use std::time::Duration;

use kymo_format::settings::{MAX_RATE_HZ, Rate, Settings};

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = quantity(text, |unit| match unit {
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => Some(1e-9),
        "us" | "µs" | "μs" | "usec" | "microsecond" | "microseconds" => Some(1e-6),
        "ms" | "msec" | "millisecond" | "milliseconds" => Some(1e-3),
        "" | "s" | "sec" | "secs" | "second" | "seconds" => Some(1.0),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60.0),
        "h" | "hr" | "hour" | "hours" => Some(3600.0),
        _ => None,
    });
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or_else(|| "write a time of 0 or more, such as 10ms, 0.5s or 2m".into())
}

/// Bytes. As in GNU's tools, `G` and `GiB` are powers of 1024, and `GB` is a power of 1000.
pub fn size(text: &str) -> Result<u64, String> {
    let bytes = quantity(text, |unit| {
        if matches!(unit, "" | "b" | "byte" | "bytes") {
            return Some(1.0);
        }
        let (prefix, rest) = unit.split_at_checked(1)?;
        let power = "kmgt".find(prefix)? as i32 + 1;
        match rest {
            "" | "i" | "ib" => Some(1024f64.powi(power)),
            "b" => Some(1000f64.powi(power)),
            _ => None,
        }
    });
    let bytes = bytes.filter(|bytes| (1.0..u64::MAX as f64).contains(bytes));
    bytes.map(|bytes| bytes.round() as u64).ok_or_else(|| "write a size above 0, such as 500MB or 1GiB".into())
}

/// Samples a second.
pub fn rate(text: &str) -> Result<Rate, String> {
    if text.trim().eq_ignore_ascii_case("auto") {
        return Ok(Rate::Auto);
    }
    let hertz = quantity(text, |unit| match unit {
        "" | "hz" => Some(1.0),
        "k" | "khz" => Some(1000.0),
        _ => None,
    });
    let hertz = hertz.filter(|hertz| (hertz - hertz.round()).abs() < 1e-9 && *hertz <= f64::from(MAX_RATE_HZ));
    let rate = hertz.map(|hertz| Rate::Held(hertz.round() as u32));
    rate.ok_or_else(|| format!("write a whole number from 0 (off) to {MAX_RATE_HZ}, or auto"))
}

/// Times after the launch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub start: Option<Duration>,
    pub end: Option<Duration>,
}

/// `[START-]END`. An end that is 0, or left out after the dash, is no bound.
pub fn window(text: &str) -> Result<Window, String> {
    let end = |text: &str| if text.trim().is_empty() { Some(Duration::ZERO) } else { duration(text).ok() };
    // A number such as 1e-3 has a dash too.
    let mut splits = text.match_indices('-').map(|(at, _)| (&text[..at], &text[at + 1..]));
    let range = splits.find_map(|(before, after)| duration(before).ok().zip(end(after)));
    let range = range.or_else(|| Some((Duration::ZERO, duration(text).ok()?)));
    let (start, end) = range.ok_or("write an end, or a start and an end, such as 30s or 10s-2m")?;
    if !end.is_zero() && end <= start {
        return Err("the end must come after the start, and each takes its own unit, as in 30s-2m".into());
    }
    let bound = |time: Duration| (!time.is_zero()).then_some(time);
    Ok(Window { start: bound(start), end: bound(end) })
}

/// From a percentage to millionths.
pub fn budget(text: &str) -> Result<u32, String> {
    if text.trim().eq_ignore_ascii_case("off") {
        return Ok(Settings::NO_BUDGET);
    }
    let share = share(text).ok().filter(|share| *share <= 1.0);
    share.map(|share| (share * 1e6).round() as u32).ok_or_else(|| "write a percentage from 0 to 100, or off".into())
}

/// From a percentage to a fraction.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let text = text.trim();
    let share = quantity(text.strip_suffix('%').unwrap_or(text), |unit| unit.is_empty().then_some(0.01));
    share.ok_or("write a percentage of 0 or more, such as 5%")
}

/// A number that is not negative, times what `scale` makes of the letters after it.
pub fn quantity(text: &str, scale: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let number: f64 = number.trim().parse().ok().filter(|number| *number >= 0.0)?;
    Some(number * scale(unit)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        for (text, ms) in [("10ms", 10), ("0.5 s", 500), ("2m", 120_000), (" 3 ", 3000), ("1E3 US", 1), ("0", 0)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(ms)), "{text}");
        }
        for text in ["", "ms", "-1s", "1 fortnight", "inf", "nan", "1e400", "1,5s"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_read_as_people_type_them() {
        for (text, bytes) in [("1GiB", 1 << 30), ("1g", 1 << 30), ("500 MB", 500_000_000), ("1.5k", 1536), ("7", 7)] {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "0", "-1k", "1 gallon", "1e30", "1é"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn windows_have_an_end_and_may_have_a_start() {
        let bound = |ms| (ms > 0).then(|| Duration::from_millis(ms));
        let cases = [
            ("3", 0, 3000),
            ("10 s - 1M", 10_000, 60_000),
            ("2-0", 2000, 0),
            ("2-", 2000, 0),
            ("1e-3-2e-3", 1, 2),
            ("1e-3", 0, 1),
        ];
        for (text, start, end) in cases {
            assert_eq!(window(text), Ok(Window { start: bound(start), end: bound(end) }), "{text}");
        }
        for text in ["", "-", "-5", "5-2", "2-2", "1-2-3", "soon"] {
            assert!(window(text).is_err(), "{text}");
        }
    }

    #[test]
    fn budgets_are_percentages_or_off() {
        for (text, ppm) in [("5", 50_000), (" 0.5 % ", 5000), ("100%", 1_000_000), ("OFF", Settings::NO_BUDGET)] {
            assert_eq!(budget(text), Ok(ppm), "{text}");
        }
        for text in ["", "%", "-1", "101", "5s", "nan"] {
            assert!(budget(text).is_err(), "{text}");
        }
    }

    #[test]
    fn rates_are_whole_and_bounded() {
        for (text, hertz) in [("0", 0), ("499 Hz", 499), ("1.1kHz", 1100), ("10k", MAX_RATE_HZ)] {
            assert_eq!(rate(text), Ok(Rate::Held(hertz)), "{text}");
        }
        assert_eq!(rate(" Auto "), Ok(Rate::Auto));
        for text in ["10001", "-1", "0.5", "fast"] {
            assert!(rate(text).is_err(), "{text}");
        }
    }
}
