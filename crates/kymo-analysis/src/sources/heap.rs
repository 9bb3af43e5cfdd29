//! The heap: what could not be seen of it, and what recording it cost.

use kymo_format::fact::Notice;
use kymo_format::settings::Settings;
use kymo_job::Process;
use kymo_profile::heap;

use crate::Analysis;
use crate::finding::Gap;
use crate::source::{Burden, Source};

pub struct Heap;

impl Source for Heap {
    fn explain(&self, notice: Notice, who: &str, _: &str) -> Option<Gap> {
        Some(match notice.kind {
            Notice::HEAP_OWN_MALLOC => Gap::new(format!(
                "The heap of {who} was not recorded: its malloc is in the program itself, or preloaded ahead of kymo's."
            ))
            .advise("Link the allocator as a shared library."),
            Notice::HEAP_SANITIZER => {
                Gap::new(format!("The heap of {who} was not recorded, since a sanitizer keeps it."))
                    .advise("Build without -fsanitize.")
            }
            Notice::HEAP_OWN_NEW => Gap::new(format!(
                "The heap figures of {who} lack C++'s new, which its allocator serves without malloc."
            ))
            .advise("Run with the C library's allocator to see it."),
            Notice::HEAP_NO_MEMORY => Gap::new(format!(
                "There was no memory to follow some blocks of {who}, so its heap peaks and leaks are too low."
            )),
            _ => return None,
        })
    }

    fn events(&self, _: &Analysis, process: &Process) -> u64 {
        heap::allocations(process)
    }

    fn burden(&self, _: &Settings) -> Option<Burden> {
        Some(Burden {
            events: "allocations",
            distortion: "Code that allocates much takes longer, and threads and ranks wait for it more.",
            advice: "Measure time in a run without --heap.",
        })
    }
}
