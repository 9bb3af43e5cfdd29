//! The names on the timeline. A label's class is its colour.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use kymo_analysis::trace::SpanKind;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Compute,
    /// Measured regions and instrumented functions.
    Region,
    Device,
    /// Waiting for other threads, or for a device.
    Idle,
    Mpi,
    /// Waiting for another rank.
    Wait,
}

impl Class {
    pub const ALL: [Self; 6] = [Self::Compute, Self::Region, Self::Device, Self::Idle, Self::Mpi, Self::Wait];

    pub fn of_span(kind: SpanKind, name: &str) -> Self {
        match kind {
            SpanKind::OpenMpWait | SpanKind::DeviceWait => Self::Idle,
            SpanKind::Device if name.split(' ').next() == Some("wait") => Self::Idle,
            // Arm NN's layers run on an accelerator, or as if on one.
            SpanKind::Device | SpanKind::Named("armnn") => Self::Device,
            SpanKind::Mpi => Self::Mpi,
            SpanKind::Function | SpanKind::Fort | SpanKind::Named(_) | SpanKind::OpenMp | SpanKind::Sparse => {
                Self::Region
            }
        }
    }

    pub fn of_function(name: &str, mpi_calls: &BTreeSet<&str>) -> Self {
        match name {
            _ if mpi_calls.contains(name) => Self::Mpi,
            _ if name.starts_with('[') && name.ends_with(" wait]") => Self::Idle,
            _ => Self::Compute,
        }
    }

    /// Stands for whatever of this class is too small to name.
    pub fn unnamed(self) -> Label {
        Label::new(self as usize, self)
    }
}

/// An index into the labels' texts, with the class in its low bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Label(pub u32);

const CLASS_BITS: u32 = 3;

impl Label {
    fn new(index: usize, class: Class) -> Self {
        Self((index as u32) << CLASS_BITS | class as u32)
    }

    pub fn index(self) -> usize {
        (self.0 >> CLASS_BITS) as usize
    }

    pub fn class(self) -> Class {
        Class::ALL.get((self.0 & ((1 << CLASS_BITS) - 1)) as usize).copied().unwrap_or(Class::Compute)
    }

    pub fn is_named(self) -> bool {
        self.index() >= Class::ALL.len()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LabelText {
    pub class: Class,
    pub name: String,
    /// A call's site, or the kind of a wait or a mark.
    pub detail: Option<String>,
}

pub struct Labels(IndexSet<LabelText>);

impl Labels {
    pub fn new() -> Self {
        Self(Class::ALL.into_iter().map(|class| LabelText { class, name: String::new(), detail: None }).collect())
    }

    pub fn add(&mut self, class: Class, name: &str, detail: Option<&str>) -> Label {
        Label::new(self.0.insert_full(LabelText { class, name: name.into(), detail: detail.map(Into::into) }).0, class)
    }

    pub fn into_texts(self) -> Vec<LabelText> {
        self.0.into_iter().collect()
    }
}
