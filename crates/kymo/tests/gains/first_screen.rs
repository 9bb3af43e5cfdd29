//! The summary: where the time went, what to mend, and what to ask next.

use crate::support::{Run, Scratch, assert_near};

/// The words of the summary, which must fit a screen, and what its next command prints.
fn summary_and_next(source: &str, scenario: &str) -> (String, String) {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", source, &["-O2", "-g", "-fopenmp", "-pthread"]);
    let summary = scratch.record(&[], &[&program, scenario]).report(&[]).stdout;
    assert!(summary.lines().count() <= 24 && summary.lines().all(|line| line.chars().count() <= 100), "{summary}");
    let next = summary.lines().find_map(|line| line.strip_prefix("Next: kymo ")).unwrap();
    let printed = scratch.kymo().args(next.split(' ')).succeed();
    assert!(printed.stdout.lines().count() > 1, "{next}: {printed}");
    (summary.replace('\n', " "), printed.stdout)
}

fn number_before(text: &str, words: &str) -> f64 {
    let before = &text[..text.find(words).unwrap_or_else(|| panic!("no '{words}' in {text}"))];
    before.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn timed_a_sound_program_is_told_what_is_most_worth_tuning() {
    let (summary, next) = summary_and_next("gains/threads.c", "even");
    assert!(summary.contains("No fault stands out. longer (threads.c:") && next.contains("burn(0.06)"), "{summary}");
    assert_near(number_before(&summary, " s, or "), 0.3, 0.15, &summary);
    assert!(number_before(&summary, "% computing") > 85.0 && summary.contains("Parallel efficiency is"), "{summary}");
}

#[test]
fn timed_the_wall_time_is_split_and_the_next_command_shows_the_fault() {
    let (summary, next) = summary_and_next("gains/alone.c", "sleeps");
    assert_near(number_before(&summary, "% blocked"), 66.0, 0.1, &summary);
    assert!(
        summary.contains("Sleep less") && !summary.contains("No fault") && next.contains("await_input"),
        "{summary}"
    );

    let (summary, next) = summary_and_next("gains/threads.c", "critical");
    assert_near(number_before(&summary, "% waiting"), 37.0, 0.2, &summary);
    assert!(next.contains("omp_critical"), "{next}");

    let (summary, next) = summary_and_next("gains/alone.c", "faults");
    assert_near(number_before(&summary, "% kernel"), 62.0, 0.2, &summary);
    assert!(next.contains("touch"), "{next}");
}
