//! Verbs, options, tables, columns and messages: the manual against the product.

use std::collections::BTreeSet;
use std::fs;

use kymo_analysis::TableKind;

use super::markdown::Page;
use crate::support::{EXPERIMENT, Run, Scratch, repository, rust_sources};

/// The options that the text names, such as `-o` and `--force`.
fn options(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    let is_option =
        |word: &&str| word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic);
    words.filter(is_option).map(String::from).collect()
}

/// As `--help` lists them, with those of the verb's actions.
fn real_options(scratch: &Scratch, verb: &[&str]) -> BTreeSet<String> {
    let help = scratch.kymo().args(verb).arg("-h").succeed().stdout;
    let heads = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let own = heads.flat_map(|line| options(line.trim_start().split("  ").next().unwrap()));
    let actions = scratch.subcommands(verb).into_iter();
    own.chain(actions.flat_map(|action| real_options(scratch, &[verb, &[&action]].concat()))).collect()
}

#[test]
fn every_verb_and_option_is_documented_and_every_documented_one_exists() {
    let (scratch, commands, pages) = (Scratch::new(), Page::of_manual("commands.md"), Page::all());
    let (mut listed, mut all_options, mut faults) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for row in commands.rows.iter().filter(|row| row.title == "Command") {
        let file = row.cells[0].link_targets[0].split('#').next().unwrap();
        let own_page = Page::of_manual(if file.is_empty() { commands.name() } else { file });
        let documented = options(&own_page.prose.words);
        for verb in row.cells[0].code_spans.iter().map(String::as_str).map(|usage| usage.split(' ').nth(1).unwrap()) {
            let real = real_options(&scratch, &[verb]);
            let missing = real.difference(&documented).filter(|option| !["-h", "--help"].contains(&option.as_str()));
            faults.extend(missing.map(|option| format!("{} lacks `kymo {verb} {option}`", own_page.name())));
            for page in &pages {
                let spans = page.prose.code_spans.iter();
                let named = spans.filter_map(|span| span.strip_prefix(&format!("kymo {verb} "))).flat_map(options);
                let unknown = named.filter(|option| option.starts_with("--") && !real.contains(option));
                faults.extend(unknown.map(|option| format!("{}: `kymo {verb}` has no {option}", page.name())));
            }
            listed.insert(verb.to_owned());
            all_options.extend(real);
        }
    }
    for page in &pages {
        let rows = page.rows.iter().filter(|row| row.title == "Option");
        let unknown = rows.flat_map(|row| options(&row.cells[0].words)).filter(|option| !all_options.contains(option));
        faults.extend(unknown.map(|option| format!("{}: no verb has {option}", page.name())));
    }
    assert_eq!(listed, BTreeSet::from_iter(scratch.subcommands(&[])), "the verbs in commands.md");
    assert!(all_options.len() > 50 && faults.is_empty(), "{faults:#?}");
}

#[test]
fn the_documented_tables_and_columns_are_the_real_ones() {
    let scratch = Scratch::new();
    scratch.record(&[], &["true"]);
    let header = |words: &[&str]| {
        let csv = scratch.kymo().args(words).args(["--format", "csv"]).succeed().stdout;
        Vec::from_iter(csv.lines().next().unwrap().split(',').map(String::from))
    };
    let (tables, pages) = (Page::of_manual("tables.md"), Page::all());
    let index = Vec::from_iter(tables.rows.iter().filter(|row| row.heading.words == "Columns"));
    let indexed = Vec::from_iter(index.iter().flat_map(|row| row.cells[0].code_spans.iter().map(String::as_str)));
    assert_eq!(indexed, Vec::from_iter(TableKind::ALL.iter().map(|kind| kind.name)));
    for (row, table) in index.iter().zip(&indexed) {
        assert_eq!(
            Vec::from_iter(row.cells[1].code_spans.iter().map(String::as_str)),
            header(&["report", "--table", table]),
            "{table}"
        );
    }

    for table in kymo_export::sql::table_names() {
        let real = BTreeSet::from_iter(header(&["sql", EXPERIMENT, &format!("select * from {table} limit 0")]));
        let rows = pages.iter().flat_map(|page| &page.rows).filter(|row| row.title == "Column");
        let own = rows.filter(|row| {
            row.heading.words == table || row.heading.code_spans.iter().map(String::as_str).any(|name| name == table)
        });
        let explained = BTreeSet::from_iter(
            own.flat_map(|row| row.cells[0].code_spans.iter().map(String::as_str)).map(String::from),
        );
        let is_right = if indexed.contains(&table) { explained.is_subset(&real) } else { explained == real };
        assert!(is_right, "{table} has {real:?}, and the manual explains {explained:?}");
    }
}

/// Most cannot be provoked cheaply, so they are looked for in the source. `…` stands for what varies.
#[test]
fn troubleshooting_quotes_messages_as_they_are_printed() {
    let crates = fs::read_dir(repository().join("crates")).unwrap().map(|entry| entry.unwrap().path().join("src"));
    let source: String = crates.flat_map(|it| rust_sources(&it)).map(|it| fs::read_to_string(it).unwrap()).collect();
    let unbroken: String = source.split("\\\n").map(str::trim_start).collect();
    let page = Page::of_manual("troubleshooting.md");
    let messages = page
        .rows
        .iter()
        .filter(|row| row.title == "Message")
        .flat_map(|row| row.cells[0].code_spans.iter().map(String::as_str));
    let parts = Vec::from_iter(messages.flat_map(|message| message.split('…')).map(str::trim));
    let unknown = Vec::from_iter(parts.iter().filter(|part| !unbroken.contains(*part)));
    assert!(parts.len() > 30 && unknown.is_empty(), "no message has {unknown:#?}");
}

#[test]
fn the_manual_lists_the_stacks_that_the_script_checks() {
    let script = repository().join("scripts/check-stacks");
    let listed = Scratch::new().command(script.to_str().unwrap()).arg("--list").succeed().stdout;
    let parts = listed.lines().map(|line| line.split_once(' ').unwrap());
    let parts = Vec::from_iter(parts.map(|(name, check)| [format!("`{name}`"), check.trim().to_owned()]));
    let page = Page::of_manual("tested.md");
    let rows = page.rows.iter().filter(|row| row.title == "Part");
    let documented = Vec::from_iter(rows.map(|row| Vec::from_iter(row.cells.iter().map(|cell| cell.words.clone()))));
    assert!(parts.len() > 10);
    assert_eq!(documented, parts);
}
