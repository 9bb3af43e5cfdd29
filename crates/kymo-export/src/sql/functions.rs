//! The statistics that a profile calls for, and that SQLite is built without.

use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::{Connection, Error, Result};

type Scalar = fn(f64) -> f64;

const SCALARS: [(&str, Scalar); 5] =
    [("sqrt", f64::sqrt), ("log2", f64::log2), ("log10", f64::log10), ("floor", f64::floor), ("ceil", f64::ceil)];

pub fn register(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, function) in SCALARS {
        connection.create_scalar_function(name, 1, flags, move |call| Ok(call.get::<Option<f64>>(0)?.map(function)))?;
    }
    connection.create_aggregate_function("median", 1, flags, Percentile)?;
    connection.create_aggregate_function("percentile", 2, flags, Percentile)?;
    connection.create_aggregate_function("stddev", 1, flags, Deviation)
}

/// Interpolates linearly between neighbouring values.
struct Percentile;

impl Aggregate<(Vec<f64>, f64), Option<f64>> for Percentile {
    fn init(&self, call: &mut Context) -> Result<(Vec<f64>, f64)> {
        let percent = if call.len() > 1 { call.get(1)? } else { 50.0 };
        match (0.0..=100.0).contains(&percent) {
            true => Ok((Vec::new(), percent / 100.0)),
            false => Err(Error::UserFunctionError("percentile takes a column and a number from 0 to 100".into())),
        }
    }

    fn step(&self, call: &mut Context, (values, _): &mut (Vec<f64>, f64)) -> Result<()> {
        call.get::<Option<f64>>(0).map(|value| values.extend(value))
    }

    fn finalize(&self, _: &mut Context, seen: Option<(Vec<f64>, f64)>) -> Result<Option<f64>> {
        let (mut values, share) = seen.unwrap_or_default();
        let Some(last) = values.len().checked_sub(1) else { return Ok(None) };
        let place = last as f64 * share;
        let (_, &mut below, higher) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
        let above = higher.iter().copied().reduce(f64::min).unwrap_or(below);
        Ok(Some(below + (above - below) * place.fract()))
    }
}

/// The sample standard deviation, by Welford's method.
struct Deviation;

#[derive(Default)]
struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Aggregate<Moments, Option<f64>> for Deviation {
    fn init(&self, _: &mut Context) -> Result<Moments> {
        Ok(Moments::default())
    }

    fn step(&self, call: &mut Context, moments: &mut Moments) -> Result<()> {
        if let Some(value) = call.get::<Option<f64>>(0)? {
            let offset = value - moments.mean;
            moments.count += 1.0;
            moments.mean += offset / moments.count;
            moments.squares += offset * (value - moments.mean);
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context, moments: Option<Moments>) -> Result<Option<f64>> {
        Ok(moments.filter(|it| it.count > 1.0).map(|it| (it.squares / (it.count - 1.0)).sqrt()))
    }
}
