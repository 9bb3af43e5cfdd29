//! What a process recorded, where this process of the cluster holds it.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use super::recorded::Recorded;

const ELSEWHERE: &str = "only its owner and the cluster's first process hold what a process recorded";

/// The default holds nothing. Using that is a bug, and panics, since an empty record would give wrong figures.
#[derive(Default, Serialize, Deserialize)]
pub struct Held(Option<Box<Recorded>>);

impl Held {
    pub fn is_here(&self) -> bool {
        self.0.is_some()
    }
}

impl From<Recorded> for Held {
    fn from(recorded: Recorded) -> Self {
        Self(Some(Box::new(recorded)))
    }
}

impl Deref for Held {
    type Target = Recorded;

    #[inline(always)]
    fn deref(&self) -> &Recorded {
        self.0.as_ref().expect(ELSEWHERE)
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Recorded {
        self.0.as_mut().expect(ELSEWHERE)
    }
}
