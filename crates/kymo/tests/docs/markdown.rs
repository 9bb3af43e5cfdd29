//! The parts of a Markdown page that the tests look at.

use std::fs;
use std::mem::take;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::repository;

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    /// All that is outside fenced blocks, tables included.
    pub prose: Text,
    pub blocks: Vec<Block>,
    pub rows: Vec<TableRow>,
    headings: Vec<Text>,
}

#[derive(Clone, Default)]
pub struct Text {
    /// Without markup, but for the backticks around code.
    pub words: String,
    pub code_spans: Vec<String>,
    /// Where its links and images point.
    pub link_targets: Vec<String>,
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
pub struct TableRow {
    /// Of the section that it is in.
    pub heading: Text,
    /// The title of the table's first column.
    pub title: String,
    pub cells: Vec<Text>,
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
        let mut page = Self { path: path.into(), ..Self::default() };
        let (mut notes, mut current, mut cells, mut title) = (Vec::new(), Text::default(), Vec::new(), String::new());
        let mut events = Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter();
        while let Some((event, range)) = events.next() {
            let place = || format!("{}:{}", page.name(), source[..range.start].matches('\n').count() + 1);
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    let lines =
                        events.by_ref().map_while(|it| if let Event::Text(text) = it.0 { Some(text) } else { None });
                    let text = lines.map(String::from).collect();
                    page.blocks.push(Block {
                        place: place(),
                        language: language.into(),
                        text,
                        notes: take(&mut notes),
                    });
                }
                Event::Html(line) => {
                    let note = line.trim().strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->"));
                    notes
                        .extend(note.and_then(|it| it.split_once(": ")).map(|(key, value)| (key.into(), value.into())));
                }
                Event::Start(Tag::HtmlBlock) | Event::End(TagEnd::HtmlBlock) => {}
                Event::Start(Tag::Heading { .. } | Tag::TableCell) => current = Text::default(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(take(&mut current)),
                Event::End(TagEnd::TableCell) => cells.push(take(&mut current)),
                Event::End(TagEnd::TableHead) => title = take(&mut cells).swap_remove(0).words,
                Event::End(TagEnd::TableRow) => {
                    let heading = page.headings.last().cloned().unwrap_or_default();
                    page.rows.push(TableRow { heading, title: title.clone(), cells: take(&mut cells) });
                }
                other => {
                    assert!(notes.is_empty(), "{}: a note must stand just above its block", place());
                    current.add(&other);
                    page.prose.add(&other);
                    page.prose.words.push(' ');
                }
            }
        }
        page
    }

    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    /// The names by which links reach its headings.
    pub fn anchors(&self) -> Vec<String> {
        let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
        let anchor = |title: &str| String::from_iter(title.to_lowercase().chars().filter(is_kept)).replace(' ', "-");
        self.headings.iter().map(|heading| anchor(&heading.words)).collect()
    }
}

impl Text {
    fn add(&mut self, event: &Event) {
        match event {
            Event::Text(words) | Event::InlineHtml(words) => self.words += words,
            Event::Code(code) => {
                self.words += &format!("`{code}`");
                self.code_spans.push(code.to_string());
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                self.link_targets.push(dest_url.to_string());
            }
            _ => {}
        }
    }
}

impl Block {
    pub fn note(&self, key: &str) -> Option<&str> {
        self.notes.iter().find(|note| note.0 == key).map(|note| note.1.as_str())
    }
}
