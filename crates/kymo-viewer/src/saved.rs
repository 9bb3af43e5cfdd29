//! The page as one file, with its answers inside.

use std::collections::BTreeMap;

use kymo_analysis::TableKind;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;
use serde_json::json;

use crate::question::{Analysed, Filter, Split, TablePart};
use crate::{Error, Viewer, assets, timeline};

const MOST_BYTES: usize = 10_000_000;
/// For the sentences that say what was left out, which are written last.
const SPARE_BYTES: usize = 100_000;
const MOST_ROWS: usize = 5000;
const MOST_TABLE_BYTES: usize = 400_000;
const MOST_SOURCE_BYTES: usize = 2_000_000;
const MOST_SOURCE_FILES: usize = 50;
/// The most that anything else may take, so that the timeline has room.
const MOST_VIEW_BYTES: usize = 1_500_000;
const LEAST_TIMELINE_BYTES: usize = 2_000_000;
const FIRST_COLUMNS: usize = 512;
const MOST_COLUMNS: usize = 1 << 15;
const STYLE_ELEMENT: &str = r#"<link rel="stylesheet" href="style.css" />"#;
const SCRIPT_ELEMENT: &str = r#"<script type="module" src="main.js"></script>"#;
const NOT_IN_ADDRESSES: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?').add(b'<');

pub struct Saved {
    pub html: String,
    /// In sentences. The page has them too.
    pub left_out: Vec<String>,
    /// The source files whose text is inside.
    pub sources: Vec<String>,
}

/// Answers, under the keys by which `page/api.js` asks for them.
struct Bundle<'a> {
    viewer: &'a Viewer,
    filter: &'a Filter,
    answers: BTreeMap<String, String>,
    room: usize,
    left_out: Vec<String>,
}

/// JSON that cannot end the element that holds it.
fn embedded(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default().replace('<', "\\u003c")
}

impl Viewer {
    /// At most 10 MB.
    pub fn save(&self, filter: &Filter, has_source: bool) -> Result<Saved, Error> {
        let (before, after) = frame();
        let room = MOST_BYTES - SPARE_BYTES - before.len() - after.len();
        let mut bundle = Bundle { viewer: self, filter, answers: BTreeMap::new(), room, left_out: Vec::new() };
        let mut job = self.job();
        job["filter"] = filter.query().into();
        if !bundle.add("job".into(), embedded(&job), MOST_VIEW_BYTES) {
            return Err(Error::Refused(
                "the experiment's description alone is too long for one page; serve it, without -o".into(),
            ));
        }
        bundle.add("strip".into(), embedded(&timeline::strip(&self.index, filter)), MOST_VIEW_BYTES);
        bundle.add_view("findings", "The findings", &Analysed::Findings)?;
        bundle.add_view("flame", "The flame graph", &Analysed::Flame { is_inverted: false })?;
        bundle.add_view("flame inverted", "The inverted flame graph", &Analysed::Flame { is_inverted: true })?;
        bundle.add_view("matrix", "The communication matrix", &Analysed::Matrix)?;
        bundle.add_tables();
        let sources = bundle.add_source(has_source)?;
        bundle.add_timeline()?;

        let Bundle { mut answers, mut left_out, .. } = bundle;
        left_out.push("Choosing ranks, and a range of time for any view but the timeline, needs `kymo view`.".into());
        answers.insert("left out".into(), embedded(&left_out));
        let entries: Vec<_> = answers.iter().map(|(key, answer)| format!("{}:{answer}", embedded(key))).collect();
        Ok(Saved { html: format!("{before}{{{}}}{after}", entries.join(",")), left_out, sources })
    }
}

impl Bundle<'_> {
    /// Whether it fitted, in the page and in `most` bytes.
    fn add(&mut self, key: String, answer: String, most: usize) -> bool {
        let bytes = embedded(&key).len() + answer.len() + 2;
        let fits =
            bytes <= most.min(self.room.saturating_sub(if key == "timeline" { 0 } else { LEAST_TIMELINE_BYTES }));
        if fits {
            self.room -= bytes;
            self.answers.insert(key, answer);
        }
        fits
    }

    fn add_view(&mut self, key: &str, title: &str, topic: &Analysed) -> Result<serde_json::Value, Error> {
        let answer = self.viewer.analysed(self.filter, topic, MOST_ROWS).map_err(Error::Refused)?;
        if !self.add(key.into(), embedded(&answer), MOST_VIEW_BYTES) {
            self.left_out.push(format!("{title}: there was no room."));
        } else if let Some(count @ 1..) = answer["left_out"].as_u64() {
            self.left_out.push(format!("{title}: the {count} smallest entries."));
        }
        Ok(answer)
    }

    fn add_tables(&mut self) {
        let names = TableKind::ALL.iter().map(|kind| kind.name);
        let names: Vec<_> =
            names.filter(|&name| self.viewer.index.contents.tables.iter().any(|it| it == name)).collect();
        let has_ranks = self.viewer.ranks().count() > 1;
        let mut cut = Vec::new();
        for (by, suffix) in [(Split::Job, ""), (Split::Rank, " by rank")].into_iter().take(1 + usize::from(has_ranks)) {
            for name in &names {
                let topic = Analysed::Table(TablePart { name: (*name).into(), by, ..TablePart::default() });
                match self.add_table(format!("table {name}{suffix}"), &topic) {
                    Some((kept, total)) if kept == total => {}
                    Some((kept, total)) => cut.push(format!("{name}{suffix} ({kept} of {total})")),
                    None => cut.push(format!("{name}{suffix} (none)")),
                }
            }
        }
        if !cut.is_empty() {
            self.left_out.push(format!("These tables have only their first rows: {}.", cut.join(", ")));
        }
        self.left_out.push("Tables by thread.".into());
    }

    /// How many rows fitted, and how many there are.
    fn add_table(&mut self, key: String, topic: &Analysed) -> Option<(u64, u64)> {
        let mut answer = self.viewer.analysed(self.filter, topic, MOST_ROWS).ok()?;
        while !self.add(key.clone(), embedded(&answer), MOST_TABLE_BYTES) {
            let rows = answer["rows"].as_array_mut().filter(|rows| !rows.is_empty())?;
            rows.truncate(rows.len() * 2 / 3);
        }
        Some((answer["rows"].as_array()?.len() as u64, answer["total"].as_u64()?))
    }

    /// Adds source files, the hottest first. Returns the files whose text is in the page.
    fn add_source(&mut self, is_wanted: bool) -> Result<Vec<String>, Error> {
        let answer = self.add_view("files", "The list of functions with source", &Analysed::Files)?;
        let functions = answer["functions"].as_array().into_iter().flatten();
        let files: indexmap::IndexSet<&str> = functions.filter_map(|function| function["file"].as_str()).collect();
        let (mut with_text, least_room) = (Vec::new(), self.room.saturating_sub(MOST_SOURCE_BYTES));
        for &file in files.iter().take(if is_wanted { MOST_SOURCE_FILES } else { 0 }) {
            let listing = self.viewer.analysed(self.filter, &Analysed::Source { file: file.into() }, MOST_ROWS);
            if let Ok(listing) = listing
                && self.add(format!("source {file}"), embedded(&listing), self.room.saturating_sub(least_room))
                && listing["has_text"] == true
            {
                with_text.push(file.to_owned());
            }
        }
        if with_text.len() < files.len() {
            self.left_out.push(format!(
                "The text of {} of {} source files.",
                files.len() - with_text.len(),
                files.len()
            ));
        }
        Ok(with_text)
    }

    /// As finely as there is room for.
    fn add_timeline(&mut self) -> Result<(), Error> {
        let draw = |columns| {
            let picture = timeline::saved_picture(&self.viewer.index, self.filter, columns).map_err(Error::Refused)?;
            Ok::<_, Error>((embedded(&picture), picture))
        };
        let fits = |(text, _): &(String, _)| text.len() + 20 <= self.room;
        let (mut columns, mut best) = (FIRST_COLUMNS, draw(FIRST_COLUMNS)?);
        while !fits(&best) && columns > 1 {
            columns /= 2;
            best = draw(columns)?;
        }
        // A picture grows about as its columns do, or less.
        while let factor @ 2.. = (self.room / best.0.len()).min(MOST_COLUMNS / columns)
            && best.1.columns == columns
        {
            columns <<= factor.ilog2();
            let mut finer = draw(columns)?;
            while !fits(&finer) && columns > 2 * best.1.columns {
                columns /= 2;
                finer = draw(columns)?;
            }
            if !fits(&finer) {
                break;
            }
            best = finer;
        }
        let (text, picture) = best;
        if !self.add("timeline".into(), text, MOST_BYTES) {
            self.left_out.push("The timeline: there was no room.".into());
            return Ok(());
        }
        self.left_out.extend(picture.left_out());
        Ok(())
    }
}

/// The page with its style and modules inside, before and after the place of the answers.
fn frame() -> (String, String) {
    // A module in a `data:` address has no directory, so its imports go by the map.
    let module = |&(name, text): &(&str, &str)| {
        let text = text.replace(" from './", " from 'kymo/");
        (
            format!("kymo/{name}"),
            format!("data:text/javascript;charset=utf-8,{}", utf8_percent_encode(&text, NOT_IN_ADDRESSES)),
        )
    };
    let imports = embedded(&json!({ "imports": assets::MODULES.iter().map(module).collect::<BTreeMap<_, _>>() }));
    let policy = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:";
    let style =
        format!("<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n<style>{}</style>", assets::STYLE);
    let (head, rest) = assets::PAGE.split_once(STYLE_ELEMENT).expect("the page links its style");
    let (before, after) = rest.split_once(SCRIPT_ELEMENT).expect("the page ends with its script");
    (
        format!(
            "{head}{style}{before}<script type=\"importmap\">{imports}</script>\n<script type=\"application/json\" id=\"saved\">"
        ),
        format!("</script>\n<script type=\"module\">import 'kymo/main.js';</script>{after}"),
    )
}
