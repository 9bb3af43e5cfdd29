//! How a stretch of time divides among labels.

use std::cmp::Reverse;

use super::labels::{Class, Label};

/// The most labels that keep their names in one column of a row.
const MOST_NAMED: usize = 3;
/// Keeps adding quick, however many labels a stretch has.
const MOST_PENDING: usize = 24;

/// Nanoseconds by label. Each class's sum is exact, and only its smaller parts lose their names.
#[derive(Clone, Default)]
pub struct Shares(pub Vec<(Label, u64)>);

impl Shares {
    pub fn add(&mut self, label: Label, nanoseconds: u64) {
        match self.0.iter_mut().find(|share| share.0 == label) {
            Some(share) => share.1 = share.1.saturating_add(nanoseconds),
            None => self.0.push((label, nanoseconds)),
        }
        if self.0.len() > MOST_PENDING {
            self.fold();
        }
    }

    /// Merges all but the largest few labels into their classes' unnamed labels.
    pub fn fold(&mut self) {
        if self.0.len() <= MOST_NAMED {
            return;
        }
        self.0.sort_unstable_by_key(|&(label, nanoseconds)| (!label.is_named(), Reverse(nanoseconds), label));
        let named = self.0.iter().take(MOST_NAMED).filter(|share| share.0.is_named()).count();
        let mut rest = [0_u64; Class::ALL.len()];
        for (label, nanoseconds) in self.0.drain(named..) {
            rest[label.class() as usize] = rest[label.class() as usize].saturating_add(nanoseconds);
        }
        self.0.extend(Class::ALL.map(Class::unnamed).into_iter().zip(rest).filter(|share| share.1 > 0));
    }
}
