//! As much of Markdown as the pages use.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

pub struct Page {
    pub path: PathBuf,
    /// The lines outside fenced blocks.
    pub prose: Vec<String>,
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// `FILE:LINE`.
    pub place: String,
    pub language: String,
    pub text: String,
    /// From the lines `<!-- KEY: VALUE -->` just above it.
    pub notes: Vec<(String, String)>,
}

/// A line of a table's body.
pub struct TableRow<'a> {
    /// Of the section that it is in.
    pub heading: &'a str,
    /// The title of the table's first column.
    pub title: &'a str,
    pub cells: Vec<&'a str>,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let files = ["", "docs"].into_iter().flat_map(|folder| fs::read_dir(repository().join(folder)).unwrap());
        let paths = files.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()));
        paths.map(|path| Self::read(&path)).collect()
    }

    pub fn of_manual(name: &str) -> Self {
        Self::read(&repository().join("docs").join(name))
    }

    pub fn read(path: &Path) -> Self {
        let source = fs::read_to_string(path).unwrap();
        let mut page = Self { path: path.into(), prose: Vec::new(), blocks: Vec::new() };
        let (mut lines, mut notes) = (source.lines().zip(1..), Vec::new());
        while let Some((line, number)) = lines.next() {
            let place = format!("{}:{number}", page.name());
            if let Some(note) = line.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->")) {
                notes.extend(note.split_once(": ").map(|(key, value)| (key.into(), value.into())));
            } else if let Some(language) = line.trim_start().strip_prefix("```") {
                let body = lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim_start() != "```");
                let text = body.flat_map(|line| [line, "\n"]).collect();
                page.blocks.push(Block { place, language: language.into(), text, notes: std::mem::take(&mut notes) });
            } else {
                assert!(notes.is_empty(), "{place}: a note must stand just above its block");
                page.prose.push(line.into());
            }
        }
        page
    }

    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    pub fn rows(&self) -> Vec<TableRow<'_>> {
        let (mut rows, mut section, mut header) = (Vec::new(), "", None);
        for line in &self.prose {
            section = heading(line).unwrap_or(section);
            let Some(inside) = line.strip_prefix('|') else {
                header = None;
                continue;
            };
            let cells: Vec<&str> = inside.trim_end_matches('|').split(" | ").map(str::trim).collect();
            match header {
                None => header = Some(cells[0]),
                Some(_) if inside.starts_with("---") => {}
                Some(title) => rows.push(TableRow { heading: section, title, cells }),
            }
        }
        rows
    }

    /// The names by which links reach its headings.
    pub fn anchors(&self) -> Vec<String> {
        let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
        let anchor = |title: &str| String::from_iter(title.to_lowercase().chars().filter(is_kept)).replace(' ', "-");
        self.prose.iter().filter_map(|line| heading(line)).map(anchor).collect()
    }
}

impl Block {
    pub fn note(&self, key: &str) -> Option<&str> {
        self.notes.iter().find(|note| note.0 == key).map(|note| note.1.as_str())
    }
}

fn heading(line: &str) -> Option<&str> {
    line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ')
}

/// What stands between backticks.
pub fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// Where the text's links and images point.
pub fn link_targets(text: &str) -> impl Iterator<Item = &str> {
    text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0))
}
