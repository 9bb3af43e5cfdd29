//! Facts: what is true of a whole image, and too rare to be worth packing. Safe in a signal handler.
//!
//! A fact is its tag in one byte, the length of its body, and the body: its fields in the order of their declaration.
//! [`Fact`] lists the tags. A reader skips a fact whose tag it does not know.

pub use crate::common_facts::*;
use crate::limits::{self, Limit, Refusal};
pub use crate::sources::Fact;
use crate::sources::mpi::members;
use crate::wire::{Reader, Writer};

impl Fact<'_> {
    pub fn write(&self, writer: &mut Writer) {
        let mut measure = Writer::new(&mut []);
        self.write_body(&mut measure);
        writer.byte(self.tag());
        writer.number(measure.wanted() as u64);
        self.write_body(writer);
    }

    /// The limit that one of its fields is past, if any. Such a fact is neither written nor read.
    pub fn check(&self) -> Result<(), &'static Limit> {
        match *self {
            Self::Start(Start { rank, ranks, .. }) | Self::MpiStart(MpiStart { rank, ranks, .. }) => {
                limits::RANKS.check(rank.map_or(0, |rank| u64::from(rank) + 1).max(ranks.unwrap_or(0).into()))
            }
            Self::MpiGroup(part) => limits::RANKS.check(u64::from(part.first) + members::count(part.runs) as u64),
            Self::Asleep(Asleep { stack, .. }) | Self::Name(Name { stack, .. }) => {
                limits::STACK_FRAMES.check(stack.depth() as u64)
            }
            _ => Ok(0),
        }
        .map(drop)
    }
}

/// Calls `visit` with each fact of a chunk that is within the limits, up to the first malformed one.
pub fn decode<'a>(records: &'a [u8], mut visit: impl FnMut(Fact<'a>)) -> Result<(), Refusal> {
    let (mut reader, mut within_limits) = (Reader::new(records), Ok(()));
    while !reader.is_empty() {
        let (tag, body) = (reader.byte()?, reader.bytes()?);
        if let Some(fact) = Fact::read_body(tag, Reader::new(body))? {
            let checked = limits::FACT_BYTES.check(body.len() as u64).and_then(|_| fact.check());
            within_limits = within_limits.and(checked.map(|()| visit(fact)));
        }
    }
    Ok(within_limits?)
}

/// A whole chunk that holds `facts`.
#[cfg(feature = "std")]
pub fn to_chunk(facts: &[Fact]) -> Vec<u8> {
    use crate::chunk::{Header, Kind};
    let records = crate::wire::to_vec(|writer| facts.iter().for_each(|fact| fact.write(writer)));
    Header::new(Kind::FACTS, 0, 0, 0).to_chunk(&records, 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(records: &[u8]) -> Result<Vec<Fact<'_>>, Refusal> {
        let mut facts = Vec::new();
        decode(records, |fact| facts.push(fact)).map(|()| facts)
    }

    #[test]
    fn a_fact_with_an_unknown_tag_is_skipped() {
        assert_eq!(decoded(&[200, 2, 1, 1, 6, 2, 5, 9]).unwrap(), [Exit { tick: 5, code: 9 }.into()]);
    }

    #[test]
    fn a_fact_that_is_cut_or_lacks_a_field_is_malformed() {
        assert_eq!([decoded(&[6, 3, 5]), decoded(&[6, 1, 5])], [Err(Refusal::Malformed), Err(Refusal::Malformed)]);
    }
}
