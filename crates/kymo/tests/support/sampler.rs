//! The two sources of the sampling signal.

use super::Scratch;

/// Runs a test once for each, with a new directory and the options that choose it.
pub fn with_each_sampler(rate: &str, test: impl Fn(&Scratch, &[&str])) {
    for sampler in ["auto", "timer"] {
        println!("--sampler {sampler}");
        test(&Scratch::new(), &["--sampler", sampler, "--rate", rate]);
    }
}
