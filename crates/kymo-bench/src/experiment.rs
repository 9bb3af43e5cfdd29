//! What a run recorded, read from its bytes.

use anyhow::{Result, anyhow, ensure};
use kymo_format::chunk::{HEADER_BYTES, Kind};
use kymo_format::fact::{self, Fact};
use kymo_format::read::{Experiment, Image, ImageFiles};
use kymo_format::sample::{Context, Sample};

use crate::bench::EXPERIMENT;
use crate::run::Run;

fn images(run: &Run) -> Result<Vec<ImageFiles>> {
    Ok(Experiment::open(&run.path(EXPERIMENT))?.launches.into_iter().flat_map(|launch| launch.images).collect())
}

/// Of every process, with headers and facts. The copies of binaries are not streams.
pub fn stream_bytes(run: &Run) -> Result<f64> {
    images(run)?.iter().map(|files| Ok(files.stream().metadata()?.len() as f64)).sum()
}

/// Of every process: its chunks of samples, and the definitions of the binaries that they refer to.
pub fn sample_bytes(run: &Run) -> Result<(f64, f64)> {
    let (mut samples, mut definitions) = (0, 0);
    for files in images(run)? {
        let image = Image::open(&files, |found| {
            definitions += if matches!(found, Fact::Module(_)) { fact::to_chunk(&[found]).len() } else { 0 };
        });
        let chunks = image.chunks(Kind::SAMPLES);
        samples += chunks.map(|chunk| HEADER_BYTES + chunk.header.length as usize).sum::<usize>();
    }
    Ok((samples as f64, definitions as f64))
}

/// Calls `visit` with each sample, and the depth of the one before it on its thread.
pub fn for_each_sample(run: &Run, mut visit: impl FnMut(&Sample, Option<usize>)) -> Result<()> {
    let mut context = Context::new(0);
    for files in images(run)? {
        let image = Image::open(&files, |_| {});
        ensure!(image.damage.is_empty(), "{}", image.damage.join(" "));
        for stream in image.thread_streams(Kind::SAMPLES) {
            let mut previous_depth = None;
            for chunk in stream.chunks {
                let each = |sample: &Sample, _| visit(sample, previous_depth.replace(sample.stack.len()));
                let decoded = context.decode(chunk.header.first_tick, &image.records(chunk)?, each);
                decoded.map_err(|_| anyhow!("{} has malformed samples", files.stream().display()))?;
            }
        }
    }
    Ok(())
}
