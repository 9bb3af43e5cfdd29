//! What matching finds out about a message and about a call.

use serde::{Deserialize, Serialize};

use kymo_job::Time;

/// When a thread came to an operation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub time: Time,
    pub lane: u32,
}

/// A message, with both its ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub sender: u32,
    pub sender_thread: u32,
    pub receiver: u32,
    pub receiver_thread: u32,
    pub tag: i32,
    pub bytes: u64,
    /// The entry to the sending call.
    pub sent_s: f64,
    /// The return of the call that completed the receive. Never before `sent_s`.
    pub received_s: f64,
}

/// Where two are equally late, the greater one names the wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WaitKind {
    LateReceiver,
    LateSender,
    Collective,
}

impl WaitKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::LateReceiver => "late_receiver",
            Self::LateSender => "late_sender",
            Self::Collective => "collective",
        }
    }
}

/// A call waited from its entry until the last of its partners came.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub kind: WaitKind,
    pub late: Arrival,
    /// That moment, or the call's return: polls may wait for something that comes just after them.
    pub until: Time,
}

/// Of a call that needed others.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub wait: Option<Wait>,
    /// Whether some partner went unrecorded, so that it may have waited longer.
    pub lacks_partner: bool,
    /// Whether it told of something that it could have waited for.
    pub has_needs: bool,
    /// The process's number for the communicator whose members have all met in this call, and when the last came.
    pub met: Option<(u32, Time)>,
}
