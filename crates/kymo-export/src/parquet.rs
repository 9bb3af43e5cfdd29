//! Parquet: a folder of files for each report table and each raw one.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use ::parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use ::parquet::column::writer::ColumnWriter;
use ::parquet::data_type::ByteArray;
use ::parquet::errors::{ParquetError, Result};
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::types::Type as Field;
use kymo_analysis::trace::{Trace, TrackId};
use kymo_analysis::{Analysis, By, Passes, TableKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::cell::{Cell, Type};
use crate::destination::{Shape, holds_only};
use crate::pace;
use crate::raw::Raw;

const GROUP_ROWS: usize = 1 << 16;
/// The tracks are divided among at most this many files, which are written in parallel.
const MOST_PARTS: usize = 64;

pub const SHAPE: Shape = Shape::Directory(|table| {
    let is_part = |name: &str| name.starts_with("part-") && name.ends_with(".parquet");
    table.join(part_name(0)).exists()
        && holds_only(table, |file| is_part(&file.file_name().unwrap_or_default().to_string_lossy()))
});

fn part_name(number: usize) -> String {
    format!("part-{number:03}.parquet")
}

pub fn write(analysis: &Analysis, trace: &Trace, directory: &Path) -> io::Result<()> {
    analysis.run(Passes::all());
    let written = (TableKind::ALL.iter().try_for_each(|&kind| write_table(analysis, kind, directory)))
        .and_then(|()| Raw::ALL.into_iter().try_for_each(|raw| write_raw(trace, raw, directory)));
    written.map_err(|error| match error {
        ParquetError::External(cause) => io::Error::other(cause),
        other => io::Error::other(other),
    })
}

fn write_table(analysis: &Analysis, kind: TableKind, directory: &Path) -> Result<()> {
    let table = analysis.table(kind, By::Rank);
    let mut part = Part::create(&directory.join(kind.name), 0, &Type::of_columns(&table))?;
    table.rows().iter().for_each(|row| part.push(row.iter().map(Cell::from)));
    part.finish()
}

fn write_raw(trace: &Trace, raw: Raw, directory: &Path) -> Result<()> {
    let (tracks, progress): (Vec<TrackId>, _) = (trace.track_ids().collect(), pace::over_tracks("Exporting", trace));
    let shares: Vec<&[TrackId]> = match raw == Raw::Transfers || tracks.is_empty() {
        true => vec![&[]],
        false => tracks.chunks(tracks.len().div_ceil(MOST_PARTS)).collect(),
    };
    shares.into_par_iter().enumerate().try_for_each(|(number, tracks)| {
        let mut part =
            Part::create(&directory.join(raw.name()), number, &raw.columns(trace.has_several_jobs(), trace.metric()))?;
        raw.rows(trace, tracks, &progress, |row| part.push(row.iter().copied()));
        part.finish()
    })
}

enum Values {
    Bools(Vec<bool>),
    Integers(Vec<i64>),
    Numbers(Vec<f64>),
    /// The values, and a map of the distinct texts, whose bytes the rows share.
    Texts(Vec<ByteArray>, FxHashMap<String, ByteArray>),
}

/// One column of a row group.
struct Column {
    values: Values,
    /// 0 for a null, and 1 for a value.
    levels: Vec<i16>,
}

impl Column {
    #[inline]
    fn push(&mut self, cell: Cell) {
        match (&mut self.values, cell) {
            (Values::Bools(values), Cell::Bool(value)) => values.push(value),
            (Values::Integers(values), Cell::Integer(value)) => values.push(value.try_into().unwrap_or(i64::MAX)),
            (Values::Numbers(values), Cell::Number(value)) => values.push(value),
            (Values::Numbers(values), Cell::Integer(value)) => values.push(value as f64),
            (Values::Texts(values, distinct), Cell::Text(text)) => values.push(match distinct.get(text) {
                Some(shared) => shared.clone(),
                None => distinct.entry(text.to_owned()).or_insert(text.into()).clone(),
            }),
            _ => return self.levels.push(0),
        }
        self.levels.push(1);
    }

    fn empty_into(&mut self, writer: &mut ColumnWriter) -> Result<()> {
        use std::mem::take;
        let levels = Some(&take(&mut self.levels)[..]);
        let written = match (&mut self.values, writer) {
            (Values::Bools(values), ColumnWriter::BoolColumnWriter(to)) => to.write_batch(&take(values), levels, None),
            (Values::Integers(values), ColumnWriter::Int64ColumnWriter(to)) => {
                to.write_batch(&take(values), levels, None)
            }
            (Values::Numbers(values), ColumnWriter::DoubleColumnWriter(to)) => {
                to.write_batch(&take(values), levels, None)
            }
            (Values::Texts(values, distinct), ColumnWriter::ByteArrayColumnWriter(to)) => {
                distinct.clear();
                to.write_batch(&take(values), levels, None)
            }
            _ => unreachable!("the schema was made from these columns"),
        };
        written.map(drop)
    }
}

/// One file.
struct Part {
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
    rows: usize,
    /// After a failure nothing more is written.
    outcome: Result<()>,
}

impl Part {
    fn create(folder: &Path, number: usize, types: &[(&str, Type)]) -> Result<Self> {
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        for &(name, kind) in types {
            let (physical, values) = match kind {
                Type::Bool => (Physical::BOOLEAN, Values::Bools(Vec::new())),
                Type::Integer => (Physical::INT64, Values::Integers(Vec::new())),
                Type::Number => (Physical::DOUBLE, Values::Numbers(Vec::new())),
                Type::Text => (Physical::BYTE_ARRAY, Values::Texts(Vec::new(), FxHashMap::default())),
            };
            let field = Field::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
            fields.push(field.with_logical_type((kind == Type::Text).then_some(LogicalType::String)).build()?.into());
            // Timestamps never repeat, and durations do.
            let repeats = kind != Type::Number || matches!(name, "duration_s" | "weight_s");
            properties = properties.set_column_dictionary_enabled(name.into(), repeats);
            columns.push(Column { values, levels: Vec::new() });
        }
        fs::create_dir_all(folder)?;
        let (file, schema) = (File::create(folder.join(part_name(number)))?, Field::group_type_builder("schema"));
        let writer =
            SerializedFileWriter::new(file, schema.with_fields(fields).build()?.into(), properties.build().into())?;
        Ok(Self { writer, columns, rows: 0, outcome: Ok(()) })
    }

    fn push<'a>(&mut self, row: impl Iterator<Item = Cell<'a>>) {
        if self.outcome.is_ok() {
            self.columns.iter_mut().zip(row).for_each(|(column, cell)| column.push(cell));
            self.rows += 1;
            if self.rows == GROUP_ROWS {
                self.outcome = self.write_group();
            }
        }
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for column in &mut self.columns {
            let mut writer = group.next_column()?.expect("the schema was made from these columns");
            column.empty_into(writer.untyped())?;
            writer.close()?;
        }
        self.rows = 0;
        group.close().map(drop)
    }

    fn finish(mut self) -> Result<()> {
        std::mem::replace(&mut self.outcome, Ok(()))?;
        if self.rows > 0 {
            self.write_group()?;
        }
        self.writer.finish()?;
        Ok(self.writer.inner().sync_all()?)
    }
}
