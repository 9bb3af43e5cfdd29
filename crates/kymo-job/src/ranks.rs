//! Sets of ranks, written `0,2-4`.

use std::fmt;
use std::str::FromStr;

use kymo_format::read::Rank;

/// Held as ranges, so that its size does not depend on how many ranks it has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranks {
    /// First and last; ascending, with gaps between.
    ranges: Vec<(u32, u32)>,
}

/// Past this, a list in a sentence is cut short.
const MOST_RANGES_SHOWN: usize = 8;

/// `3`, or `3 of job 1`. `job` is `None` where there is only one.
pub fn in_job(ranks: impl fmt::Display, job: Option<u32>) -> String {
    job.map_or_else(|| ranks.to_string(), |job| format!("{ranks} of job {job}"))
}

impl Ranks {
    fn from_ranges(mut ranges: Vec<(u32, u32)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self { ranges }
    }

    /// For numbers that are listed as ranks are, such as those of cores or threads.
    pub fn of_numbers(numbers: impl IntoIterator<Item = u32>) -> Self {
        Self::from_ranges(numbers.into_iter().map(|number| (number, number)).collect())
    }

    /// For a sentence: `core 3`, or `cores 0,2-4`.
    pub fn called(&self, noun: &str) -> String {
        self.to_string().replace("rank", noun)
    }

    pub fn contains(&self, rank: Rank) -> bool {
        self.has_number(rank.0)
    }

    pub fn has_number(&self, number: u32) -> bool {
        self.ranges.get(self.ranges.partition_point(|range| range.1 < number)).is_some_and(|range| range.0 <= number)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let starts_in = |a: &Self, b: &Self| a.ranges.iter().any(|range| b.has_number(range.0));
        starts_in(self, other) || starts_in(other, self)
    }

    pub fn count(&self) -> u64 {
        self.ranges.iter().map(|&(first, last)| u64::from(last - first) + 1).sum()
    }

    pub fn union<'a>(sets: impl Iterator<Item = &'a Self>) -> Self {
        Self::from_ranges(sets.flat_map(|set| &set.ranges).copied().collect())
    }

    /// As `--rank` takes it, and never cut short.
    pub fn list(&self) -> String {
        spelt(&self.ranges)
    }

    /// The ranks of a job of `size` that are not in this set.
    pub fn missing_of(&self, size: u32) -> Self {
        let starts = [0].into_iter().chain(self.ranges.iter().map(|range| range.1.saturating_add(1)));
        let ends = self.ranges.iter().map(|range| range.0.min(size)).chain([size]);
        Self {
            ranges: starts.zip(ends).filter(|(start, end)| start < end).map(|(start, end)| (start, end - 1)).collect(),
        }
    }
}

impl FromIterator<Rank> for Ranks {
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        Self::of_numbers(ranks.into_iter().map(|rank| rank.0))
    }
}

impl FromStr for Ranks {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some((first.trim().parse().ok()?, last.trim().parse().ok()?)).filter(|(first, last)| first <= last)
        };
        let ranges: Option<Vec<_>> = list.split(',').filter(|item| !item.trim().is_empty()).map(range).collect();
        let ranges = ranges.filter(|ranges| !ranges.is_empty());
        ranges.map(Self::from_ranges).ok_or_else(|| "give ranks and rising ranges, as in 0,2-4".to_owned())
    }
}

fn spelt(ranges: &[(u32, u32)]) -> String {
    let range = |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    ranges.iter().map(range).collect::<Vec<_>>().join(",")
}

/// For a sentence: `rank 3`, or `ranks 0,2-4`.
impl fmt::Display for Ranks {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (shown, rest) = self.ranges.split_at(self.ranges.len().min(MOST_RANGES_SHOWN));
        let list = spelt(shown);
        match self.count() {
            0 => write!(out, "no ranks"),
            1 => write!(out, "rank {list}"),
            _ if rest.is_empty() => write!(out, "ranks {list}"),
            _ => write!(out, "ranks {list} and {} more", Self { ranges: rest.to_vec() }.count()),
        }
    }
}

impl serde::Serialize for Ranks {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.list())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_merge_whatever_their_order_and_spacing() {
        let ranks: Ranks = " 7, 2 - 4,0,3,5,".parse().unwrap();
        assert_eq!(ranks.to_string(), "ranks 0,2-5,7");
        assert_eq!((0..9).filter(|&rank| ranks.contains(Rank(rank))).collect::<Vec<_>>(), [0, 2, 3, 4, 5, 7]);
        assert_eq!(ranks.missing_of(10).to_string(), "ranks 1,6,8-9");
        assert_eq!(ranks.missing_of(4).to_string(), "rank 1");
    }

    #[test]
    fn bad_lists_are_refused() {
        for list in ["", ",", "4-2", "-1", "1-", "a", "1 2", "99999999999"] {
            assert!(list.parse::<Ranks>().is_err(), "{list}");
        }
    }

    #[test]
    fn huge_and_scattered_sets_stay_short() {
        assert_eq!("0-4294967295".parse::<Ranks>().unwrap().count(), 1 << 32);
        let even: Ranks = (0..5000).map(|rank| Rank(rank * 2)).collect();
        assert_eq!(even.to_string(), "ranks 0,2,4,6,8,10,12,14 and 4992 more");
    }
}
