//! The counter directory: tables of offsets that lead to categories, and from each of those to its counters.

use super::{Cursor, Malformed};

/// Offsets can repeat, so a packet's size alone does not bound what it lists.
pub const MAX_COUNTERS: usize = 1024;
const DELTA_CLASS: u16 = 0;

pub struct CounterDescription {
    pub uid: u16,
    pub name: Vec<u8>,
    pub description: Vec<u8>,
    pub unit: Vec<u8>,
    /// Whether each value is what was added since the last.
    pub is_delta: bool,
    pub multiplier: f64,
}

pub fn parse(body: Cursor) -> Result<Vec<CounterDescription>, Malformed> {
    // Devices and counter sets come first, and only group the counters.
    let mut header = body.at(16)?;
    let mut counters = Vec::new();
    for category in records(body, &mut header)? {
        let category = category?;
        for event in records(category, &mut { category })? {
            parse_event(event?, &mut counters)?;
        }
    }
    Ok(counters)
}

/// `header` has a count and a table's offset from `base`. The table has each record's offset from its own start.
fn records<'a>(
    base: Cursor<'a>,
    header: &mut Cursor,
) -> Result<impl Iterator<Item = Result<Cursor<'a>, Malformed>> + use<'a>, Malformed> {
    let ((count, _), table) = (header.halves()?, base.at(header.u32()?)?);
    Ok((0..u32::from(count)).map(move |index| table.at(table.at(4 * index)?.u32()?)))
}

fn parse_event(record: Cursor, counters: &mut Vec<CounterDescription>) -> Result<(), Malformed> {
    let mut fields = record;
    let ((last_uid, first_uid), _device, (class, _)) = (fields.halves()?, fields.u32()?, fields.halves()?);
    let multiplier = f64::from_bits(fields.u64()?);
    let mut text = || match fields.u32()? {
        0 => Ok(&[][..]),
        offset => record.at(offset)?.text(),
    };
    let (name, description, unit) = (text()?, text()?, text()?);
    let uids = first_uid..=last_uid;
    if name.is_empty() || uids.is_empty() || !multiplier.is_finite() || counters.len() + uids.len() > MAX_COUNTERS {
        return Err(Malformed);
    }
    counters.extend(uids.map(|uid| {
        let core = if first_uid == last_uid { String::new() } else { format!(" (core {})", uid - first_uid) };
        let (name, description, unit) = ([name, core.as_bytes()].concat(), description.into(), unit.into());
        CounterDescription { uid, name, description, unit, is_delta: class == DELTA_CLASS, multiplier }
    }));
    Ok(())
}
