//! The timeline's messages, which describe a graph of entities, labels and events, each known by a guid.

use super::{Cursor, Malformed};

pub enum Message<'a> {
    Label { guid: u64, text: &'a [u8] },
    Entity,
    EventClass { guid: u64, name: u64 },
    Link { kind: u32, head: u64, tail: u64, attribute: u64 },
    Event { guid: u64, time_ns: u64, thread: u32 },
}

/// From an entity to another that depends on it.
pub const RETENTION_LINK: u32 = 0;
/// From an entity to an event in its life.
pub const EXECUTION_LINK: u32 = 1;
/// From an entity to a label.
pub const LABEL_LINK: u32 = 3;

/// All that is needed of the timeline's directory.
pub fn thread_id_bytes(directory: Cursor) -> Result<u8, Malformed> {
    directory.at(2)?.u8()
}

pub fn next<'a>(body: &mut Cursor<'a>, thread_id_bytes: u8) -> Result<Message<'a>, Malformed> {
    Ok(match body.u32()? {
        0 => Message::Label { guid: body.u64()?, text: body.text()? },
        1 => body.u64().map(|_| Message::Entity)?,
        2 => Message::EventClass { guid: body.u64()?, name: body.u64()? },
        3 => {
            let (kind, _guid) = (body.u32()?, body.u64()?);
            Message::Link { kind, head: body.u64()?, tail: body.u64()?, attribute: body.u64()? }
        }
        4 => {
            let time_ns = body.u64()?;
            let thread = match thread_id_bytes {
                4 => body.u32()?,
                8 => body.u64()? as u32,
                _ => return Err(Malformed),
            };
            Message::Event { guid: body.u64()?, time_ns, thread }
        }
        _ => return Err(Malformed),
    })
}
