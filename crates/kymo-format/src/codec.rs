//! Between a chunk's records and its stored bytes, by the header's [`Codec`].

use std::borrow::Cow;

use crate::chunk::{Codec, Header};
use crate::limits::{self, Refusal};
use crate::version_1;
use crate::wire::{self, Malformed, Reader};

/// The fastest. The next levels take twice as long, at the end of a job, to save a few hundredths.
const LEVEL: u8 = 1;

/// A whole chunk, deflated if that makes it shorter and keeps it within the limits.
pub fn to_deflated_chunk(header: Header, records: &[u8]) -> Vec<u8> {
    let mut stored = wire::to_vec(|writer| writer.number(records.len() as u64));
    stored.extend(miniz_oxide::deflate::compress_to_vec(records, LEVEL));
    if stored.len() < records.len() && inflated_length(&stored).is_ok() {
        Header { codec: Codec::DEFLATE, ..header }.to_chunk(&stored, header.last_tick)
    } else {
        header.to_chunk(records, header.last_tick)
    }
}

/// What is past a limit is refused before anything is allocated for it.
pub fn records<'a>(header: &Header, stored: &'a [u8]) -> Result<Cow<'a, [u8]>, Refusal> {
    Ok(match header.codec {
        Codec::PLAIN | Codec::THINNED => stored.into(),
        Codec::VERSION_1 => version_1::records(header, stored).into(),
        Codec::DEFLATE => {
            let (length, deflated) = inflated_length(stored)?;
            let inflated = miniz_oxide::inflate::decompress_to_vec_with_limit(deflated, length);
            inflated.ok().filter(|records| records.len() == length).ok_or(Malformed)?.into()
        }
        _ => return Err(Refusal::Malformed),
    })
}

/// Whether [`records`] would succeed.
pub fn check(header: &Header, stored: &[u8]) -> Result<(), Refusal> {
    // Converting is slow, and cannot fail.
    if header.codec == Codec::VERSION_1 { Ok(()) } else { records(header, stored).map(drop) }
}

/// With the bytes that follow it.
fn inflated_length(stored: &[u8]) -> Result<(usize, &[u8]), Refusal> {
    let mut reader = Reader::new(stored);
    let length = limits::CHUNK_BYTES.check(reader.number()?)?;
    limits::INFLATED_BYTES.check(length.div_ceil(stored.len()) as u64)?;
    Ok((length, reader.rest()))
}

#[cfg(test)]
mod tests {
    use zerocopy::FromBytes;

    use super::*;
    use crate::chunk::Kind;

    fn inflate(claimed: usize, content: &[u8]) -> Result<usize, Refusal> {
        let stored =
            [wire::to_vec(|out| out.number(claimed as u64)), miniz_oxide::deflate::compress_to_vec(content, 1)];
        let header = Header { codec: Codec::DEFLATE, ..Header::new(Kind::MPI, 0, 0, 0) };
        records(&header, &stored.concat()).map(|records| records.len())
    }

    fn noise(length: usize, below: u8) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(3);
        (0..length).map(|_| random.u8(..below)).collect()
    }

    #[test]
    fn records_come_back_whether_or_not_they_were_worth_deflating() {
        for (content, codec) in
            [(noise(5000, 4), Codec::DEFLATE), (noise(9, 255), Codec::PLAIN), (vec![0; 1 << 20], Codec::PLAIN)]
        {
            let chunk = to_deflated_chunk(Header::new(Kind::MPI, 0, 0, 0), &content);
            let (header, stored) = Header::read_from_prefix(&chunk).unwrap();
            assert_eq!((header.codec, records(&header, stored)), (codec, Ok(content.into())));
        }
    }

    #[test]
    fn what_inflates_past_a_limit_or_past_its_claim_is_refused() {
        let most = limits::CHUNK_BYTES.most;
        assert_eq!(inflate(most, &noise(most, 4)), Ok(most));
        assert_eq!(inflate(most + 1, &[]), Err(Refusal::Past(&limits::CHUNK_BYTES)));
        assert_eq!(inflate(most, &vec![0; most]), Err(Refusal::Past(&limits::INFLATED_BYTES)));
        assert_eq!([99, 101].map(|claimed| inflate(claimed, &noise(100, 4))), [Err(Refusal::Malformed); 2]);
    }
}
