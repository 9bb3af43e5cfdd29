//! The fuzz target, on the same changes every time. `KYMO_MUTATIONS=FIRST..END` tries others.

use std::{env, fs, panic};

use kymo_fuzz::{Case, seeds};

const USUAL: &str = "0..320";
const MOST_MEMORY_KIB: u64 = 512 << 10;

#[test]
fn no_changed_experiment_makes_a_reader_panic_or_swell() {
    let (seeds, numbers) = (seeds(), env::var("KYMO_MUTATIONS").unwrap_or(USUAL.to_owned()));
    let (first, end) = numbers.split_once("..").unwrap();
    let numbers = first.parse::<usize>().unwrap()..end.parse().unwrap();
    let (mut opened, mut failed) = (0, Vec::new());
    for number in numbers.clone() {
        let mut case = seeds[number % seeds.len()].clone();
        case.mutate(number as u64);
        assert_eq!(Case::from_bytes(&case.to_bytes()), case);
        match panic::catch_unwind(|| case.read()) {
            Ok(has_opened) => opened += usize::from(has_opened),
            Err(_) => failed.push(number),
        }
    }
    assert!(failed.is_empty(), "these mutations panic: {failed:?}");
    assert!(opened > numbers.len() * 9 / 10, "only {opened} got as far as the readers");

    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    assert!(peak.parse::<u64>().unwrap() < MOST_MEMORY_KIB, "{peak} KiB were in use at once");
}
