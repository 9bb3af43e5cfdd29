//! A range of time steps, written `61-70`.

use std::fmt;
use std::str::FromStr;

/// Steps count from 1, and both ends are in the range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepRange {
    pub first: u64,
    pub last: u64,
}

impl FromStr for StepRange {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let ends = ["..=", "..", "-", "–", ":", "to"].into_iter().find_map(|between| typed.split_once(between));
        let (first, last) = ends.unwrap_or((typed, typed));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(0), Ok(_)) => Err("steps count from 1".to_owned()),
            (Ok(first), Ok(last)) if first <= last => Ok(Self { first, last }),
            (Ok(first), Ok(last)) => Err(format!("give the earlier step first, as in {}-{first}", u64::max(last, 1))),
            _ => Err("give one step or one range, as in 61 or 61-70".to_owned()),
        }
    }
}

/// As it is typed.
impl fmt::Display for StepRange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { first, last } = self;
        if first == last { write!(out, "{first}") } else { write!(out, "{first}-{last}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_of_steps_may_be_spelt_in_many_ways() {
        for typed in ["61-70", " 61 - 70 ", "61..70", "61..=70", "61:70", "61 to 70", "61–70"] {
            assert_eq!(typed.parse(), Ok(StepRange { first: 61, last: 70 }), "{typed}");
        }
        assert_eq!("7".parse::<StepRange>().unwrap().to_string(), "7");
        for typed in ["", "0", "0-3", "4-2", "-1", "1-", "1,2", "1.5", "1-2-3", "a", "99999999999999999999"] {
            assert!(typed.parse::<StepRange>().is_err(), "{typed}");
        }
    }
}
