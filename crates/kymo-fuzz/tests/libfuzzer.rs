//! The program that `scripts/fuzz` builds. Its `main` is libFuzzer's.
#![no_main]

use kymo_fuzz as _;
