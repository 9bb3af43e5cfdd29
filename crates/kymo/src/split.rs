//! The values of `--by`.

use kymo_analysis::By;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Split {
    #[value(alias = "ranks")]
    Rank,
    #[value(alias = "threads")]
    Thread,
}

impl Split {
    pub fn by(split: Option<Self>) -> By {
        match split {
            None => By::Job,
            Some(Self::Rank) => By::Rank,
            Some(Self::Thread) => By::Thread,
        }
    }
}
