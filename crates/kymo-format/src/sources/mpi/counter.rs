//! The names of what is only counted.

use super::Target;
use crate::common_facts::Name;
use crate::stack::Frame;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "std", derive(serde::Serialize, serde::Deserialize))]
pub enum Traffic {
    PointToPoint,
    Collective,
    Put,
    /// The bytes go from the target to the rank that counts them.
    Get,
}

/// 0 for an empty message, else `class` where `2^(class - 1) <= bytes < 2^class`.
pub fn size_class(bytes: u64) -> u8 {
    (u64::BITS - bytes.leading_zeros()) as u8
}

/// What an id in [`crate::counts`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Calls that were not recorded. The id is the site's own.
    Calls {
        site: u32,
    },
    Ticks {
        site: u32,
    },
    /// Sent and received.
    Bytes {
        site: u32,
    },
    FailedPolls {
        site: u32,
    },
    FailedPollTicks {
        site: u32,
    },
    /// Messages of one [`size_class`], to each of `to`.
    Messages {
        traffic: Traffic,
        to: Target,
        size_class: u8,
    },
    MessageBytes {
        traffic: Traffic,
        to: Target,
        size_class: u8,
    },
}

impl Counter {
    /// The name to define for it. `None` for `Calls`, which needs none.
    pub fn name(self) -> Option<Name<'static>> {
        let of_site = |kind, site| Name { kind, line: site, ..Name::default() };
        let of_messages = |kind, traffic, to: Target, size_class| {
            let (which, line) = to.to_numbers();
            let frame = Frame::new(Frame::NO_MODULE, (traffic as u64) << 16 | which << 8 | u64::from(size_class));
            Name { kind, line, frame, ..Name::default() }
        };
        Some(match self {
            Self::Calls { .. } => return None,
            Self::Ticks { site } => of_site(Name::MPI_TICKS, site),
            Self::Bytes { site } => of_site(Name::MPI_BYTES, site),
            Self::FailedPolls { site } => of_site(Name::MPI_FAILED_POLLS, site),
            Self::FailedPollTicks { site } => of_site(Name::MPI_FAILED_POLL_TICKS, site),
            Self::Messages { traffic, to, size_class } => of_messages(Name::MPI_MESSAGES, traffic, to, size_class),
            Self::MessageBytes { traffic, to, size_class } => {
                of_messages(Name::MPI_MESSAGE_BYTES, traffic, to, size_class)
            }
        })
    }

    /// `None` for a name that is not MPI's.
    pub fn of(name: &Name) -> Option<Self> {
        use Traffic::*;
        let (site, [size_class, which, traffic, ..]) = (name.line, name.frame.address().to_le_bytes());
        let traffic = [PointToPoint, Collective, Put, Get].get(usize::from(traffic)).copied();
        let to = Target::from_numbers(which.into(), name.line);
        Some(match name.kind {
            Name::MPI_SITE => Self::Calls { site: name.id },
            Name::MPI_TICKS => Self::Ticks { site },
            Name::MPI_BYTES => Self::Bytes { site },
            Name::MPI_FAILED_POLLS => Self::FailedPolls { site },
            Name::MPI_FAILED_POLL_TICKS => Self::FailedPollTicks { site },
            Name::MPI_MESSAGES => Self::Messages { traffic: traffic?, to: to?, size_class },
            Name::MPI_MESSAGE_BYTES => Self::MessageBytes { traffic: traffic?, to: to?, size_class },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_classed_by_powers_of_two() {
        assert_eq!([0, 1, 7, 8, u64::MAX].map(size_class), [0, 1, 3, 4, 64]);
    }
}
