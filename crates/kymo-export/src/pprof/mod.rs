//! pprof's gzipped protobuf: each thread's samples by stack, tagged with its rank, process and thread.

mod proto;

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use kymo_analysis::progress::Progress;
use kymo_analysis::trace::{StackId, Trace, TrackId};
use prost::Message;

use crate::frames::{Frames, numbered};
use proto::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};

struct Strings(IndexSet<String>);

impl Strings {
    fn index(&mut self, text: impl Into<String>) -> i64 {
        self.0.insert_full(text.into()).0 as i64
    }
}

pub fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let (mut out, mut strings) = (GzEncoder::new(out, Compression::default()), Strings([String::new()].into()));
    let (frames, progress) = (Frames::of(trace), Progress::begin("Exporting", trace.tracks().len() as u64));
    for track in trace.track_ids() {
        let sample = samples(trace, track, &frames, &mut strings);
        out.write_all(&Profile { sample, ..Profile::default() }.encode_to_vec())?;
        progress.advance(1);
    }
    out.write_all(&definitions(trace, &frames, strings).encode_to_vec())?;
    out.finish().map(drop)
}

fn samples(trace: &Trace, track: TrackId, frames: &Frames, strings: &mut Strings) -> Vec<Sample> {
    let with_no_count = |(stack, amount): (StackId, u64)| (stack, [0, 0i64.saturating_add_unsigned(amount)]);
    let mut values: BTreeMap<StackId, [i64; 2]> = trace.amounts(track).map(with_no_count).collect();
    trace.samples(track, |sample| _ = values.entry(sample.stack).and_modify(|[count, _]| *count += 1));
    let (process, thread) = (trace.process_of(track), trace.tracks()[track.index()].thread);
    // As text, because pprof drops a numeric tag of 0.
    let (rank, thread) = (process.rank.map(|rank| rank.0), thread.map(|thread| thread.0));
    let tags = [("job", process.job), ("rank", rank), ("pid", Some(process.pid)), ("thread", thread)];
    let tags = tags.into_iter().chain([("omp_thread", trace.tracks()[track.index()].omp_thread)]);
    let label = |(key, number): (&str, Option<u32>)| {
        Some(Label { text: strings.index(number?.to_string()), key: strings.index(key) })
    };
    let label: Vec<Label> = tags.filter_map(label).collect();
    let sample = |(stack, value): (StackId, [i64; 2])| Sample {
        location_id: frames.upwards(stack).collect(),
        value: value.into(),
        label: label.clone(),
    };
    values.into_iter().map(sample).collect()
}

fn definitions(trace: &Trace, frames: &Frames, mut strings: Strings) -> Profile {
    // The first mapping is taken for the program.
    let mut modules: IndexSet<&str> = trace.processes().iter().take(1).map(|process| process.name.as_str()).collect();
    let mut functions = IndexSet::new();
    let location = numbered(&frames.distinct).map(|(id, frame)| {
        let function_id = functions.insert_full((frame.function, frame.file.or(frame.function_file))).0 as u64 + 1;
        let mapping_id = modules.insert_full(frame.module.unwrap_or("[unknown]")).0 as u64 + 1;
        Location { id, mapping_id, line: Some(Line { function_id, line: frame.line.unwrap_or(0).into() }) }
    });
    let location = location.collect();
    let function = numbered(functions)
        .map(|(id, (name, file))| Function {
            id,
            name: strings.index(name),
            filename: strings.index(file.unwrap_or("")),
        })
        .collect();
    let mapping = numbered(modules).map(|(id, name)| Mapping {
        id,
        // pprof merges mappings that adjoin.
        memory_start: id << 32,
        memory_limit: (id << 32) + 1,
        filename: strings.index(name),
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
    });
    let mapping = mapping.collect();
    let (metric, unit) = (trace.metric().to_string(), if trace.metric().is_time() { "nanoseconds" } else { "count" });
    let [count, amount] = [("samples", "count"), (&metric, unit)]
        .map(|(kind, unit)| ValueType { kind: strings.index(kind), unit: strings.index(unit) });
    let lives = trace.processes().iter().map(|process| (process.start, process.end));
    Profile {
        sample_type: vec![count, amount],
        sample: Vec::new(),
        mapping,
        location,
        function,
        string_table: strings.0.into_iter().collect(),
        duration_nanos: lives.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).map_or(0, |(start, end)| end - start),
        period_type: Some(amount),
    }
}
