//! Counts of samples by what they fell in, and whether two such mixes differ by more than chance.

use kymo_job::FunctionId;

use crate::activity::{Activities, Activity};

/// A logarithm of a likelihood ratio. Chance reaches it in one comparison of 16,000: four standard deviations.
pub const SIGNIFICANT: f64 = 8.0;

/// What two threads' times are compared by. Lines are too fine for that: most have one sample or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    Function(FunctionId),
    Mpi,
    Waiting,
    Other(Activity),
}

impl Category {
    #[inline]
    pub fn of(activity: Activity, activities: &Activities) -> Self {
        match activity {
            Activity::Call(_) | Activity::OtherMpi => Self::Mpi,
            _ => activities.location(activity).map_or(Self::Other(activity), |at| Self::Function(at.function)),
        }
    }
}

#[derive(Clone, Default)]
pub struct Mix {
    /// Sorted by category.
    counts: Vec<(Category, f32)>,
    pub total: f32,
}

impl Mix {
    pub fn add(&mut self, category: Category, count: f32) {
        match self.counts.binary_search_by_key(&category, |it| it.0) {
            Ok(index) => self.counts[index].1 += count,
            Err(index) => self.counts.insert(index, (category, count)),
        }
        self.total += count;
    }

    pub fn clear(&mut self) {
        self.counts.clear();
        self.total = 0.0;
    }

    /// A `sign` of -1 takes out what was added.
    pub fn add_all(&mut self, other: &Self, sign: f32) {
        other.counts.iter().for_each(|&(category, count)| self.add(category, sign * count));
    }

    /// Forgets which categories had less than this share, to bound its size. They stay in the total.
    pub fn forget_below(&mut self, share: f32) {
        self.counts.retain(|&(_, count)| count >= self.total * share);
    }

    fn count(&self, category: Category) -> f32 {
        self.counts.binary_search_by_key(&category, |it| it.0).map_or(0.0, |index| self.counts[index].1)
    }

    /// How surely some category's share differs, to compare with [`SIGNIFICANT`]. Shares that lie closer together than
    /// `least_change` count as equal. This is a G-test of each category against the rest.
    pub fn difference(&self, other: &Self, least_change: f32) -> f64 {
        let of_category = |&(category, _): &(Category, f32)| {
            let sides = [self, other].map(|mix| (mix.count(category).clamp(0.0, mix.total), mix.total));
            if (sides[0].0 / sides[0].1 - sides[1].0 / sides[1].1).abs() <= least_change {
                return 0.0;
            }
            let sides = sides.map(|(count, total)| (f64::from(count), f64::from(total)));
            let shared = (sides[0].0 + sides[1].0) / (sides[0].1 + sides[1].1);
            let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
            sides
                .iter()
                .map(|&(count, total)| term(count, total * shared) + term(total - count, total * (1.0 - shared)))
                .sum()
        };
        // Times from a damaged file may leave a total that is no number.
        if !(self.total > 0.0 && other.total > 0.0) {
            return 0.0;
        }
        self.counts.iter().chain(&other.counts).map(of_category).fold(0.0, f64::max)
    }
}
