//! Answers that are kept in the experiment, so that asking again takes no analysis.
//!
//! Each is a file: a CRC-32, then its `Provenance` and the answer, in postcard's encoding. It is a cache, and one that is
//! damaged, or of another recording or another kymo, is ignored. It holds text and figures, and no indices to check.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use kymo_format::read::OpenError;
use kymo_format::{file, layout, limits};
use kymo_job::hash;
use kymo_symbols::{Basis, Binary, Search, replace_file};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::answer::{Answer, Summary};
use crate::fingerprint::Fingerprint;
use crate::{Analysis, By, Ending, Options, Table, TableKind};

/// A recording with fewer files and fewer bytes is analysed in a moment.
const MANY_FILES: u64 = 300;
const MANY_BYTES: u64 = 16 << 20;

/// The answers for one experiment and one set of options. It must be opened before the analysis that fills it.
pub struct Store {
    directory: PathBuf,
    fingerprint: Fingerprint,
    search: Search,
    options: Options,
}

/// What an answer was worked out from.
#[derive(Serialize, Deserialize)]
struct Provenance {
    fingerprint: Fingerprint,
    binaries: Vec<(Binary, Basis)>,
}

impl Store {
    pub fn open(experiment: &Path, options: &Options) -> Result<Self, OpenError> {
        let (fingerprint, run) = Fingerprint::of(experiment)?;
        Ok(Self::new(fingerprint, &run, options))
    }

    pub(crate) fn new(fingerprint: Fingerprint, run: &Path, options: &Options) -> Self {
        let (directory, search) = (run.join(layout::SUMMARIES), options.search(run));
        Self { directory, fingerprint, search, options: options.clone() }
    }

    /// The stored summary if it is still valid, and else a new one from the analysis that `open` gives.
    pub fn summary<E>(
        &self,
        functions: usize,
        open: impl FnOnce() -> Result<Analysis, E>,
    ) -> Result<Answer<Summary>, E> {
        let path = self.summary_path(functions);
        match self.load::<Summary>(&path).filter(|answer| answer.body.overview.is_square()) {
            Some(answer) => Ok(answer),
            None => open().map(|analysis| self.keep_if_large(&analysis, &path, analysis.summary(functions))),
        }
    }

    /// Like [`Self::summary`], for a table. A table that grows with the run's length is never stored.
    pub fn table<E>(
        &self,
        kind: TableKind,
        by: By,
        open: impl FnOnce() -> Result<Analysis, E>,
    ) -> Result<Answer<Table>, E> {
        let Some(path) = self.table_path(kind, by) else { return Ok(open()?.table_answer(kind, by)) };
        match self.load(&path) {
            Some(answer) => Ok(answer),
            None => open().map(|analysis| self.keep_if_large(&analysis, &path, analysis.table_answer(kind, by))),
        }
    }

    /// Stores the summary for `functions` functions, and the tables. `show` gets the summary first, so that a failure to
    /// store does not lose the work.
    pub fn keep_all(
        &self,
        analysis: &Analysis,
        functions: usize,
        by: By,
        show: impl FnOnce(&Answer<Summary>),
    ) -> io::Result<()> {
        let tables = Mutex::new(TableKind::ALL.iter().filter_map(|&kind| Some((kind, self.table_path(kind, by)?))));
        let keep_next = || {
            let (kind, path) = tables.lock().unwrap_or_else(PoisonError::into_inner).next()?;
            Some(self.keep(analysis, &path, &analysis.table_answer(kind, by)))
        };
        let keep_tables = || std::iter::from_fn(keep_next).collect::<io::Result<()>>();
        // A second thread halves a wide job's time, and more would take more memory. It is not one of the pool's, which
        // may not ask for the results of passes.
        std::thread::scope(|scope| {
            let second = std::thread::Builder::new().spawn_scoped(scope, keep_tables);
            let summary = analysis.summary(functions);
            show(&summary);
            let kept = self.keep(analysis, &self.summary_path(functions), &summary).and_then(|()| keep_tables());
            kept.and(second.map_or(Ok(()), |it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        })
    }

    fn summary_path(&self, functions: usize) -> PathBuf {
        self.path("summary", functions)
    }

    fn table_path(&self, kind: TableKind, by: By) -> Option<PathBuf> {
        kind.is_storable().then(|| self.path(kind.name, by as usize))
    }

    fn path(&self, name: &str, variant: usize) -> PathBuf {
        self.directory.join(format!("{name}-{:016x}", hash((variant, format!("{:?}", self.options)))))
    }

    fn load<Body: DeserializeOwned>(&self, path: &Path) -> Option<Answer<Body>> {
        let bytes = file::read(path, &limits::LIST_BYTES).ok()?;
        let (_, body) = bytes.split_first_chunk().filter(|(sum, body)| crc32fast::hash(body).to_le_bytes() == **sum)?;
        let (Provenance { fingerprint, binaries }, body) = postcard::take_from_bytes(body).ok()?;
        if fingerprint != self.fingerprint
            || binaries.iter().any(|(binary, basis)| basis.is_outdone(binary, &self.search))
        {
            return None;
        }
        postcard::from_bytes(body).ok()
    }

    /// Outside `kymo analyze`, only answers about the whole of a large recording are stored, and a failure is ignored.
    fn keep_if_large<Body: Serialize>(&self, analysis: &Analysis, path: &Path, answer: Answer<Body>) -> Answer<Body> {
        let Fingerprint { files, bytes, .. } = self.fingerprint;
        if (files >= MANY_FILES || bytes >= MANY_BYTES) && self.options.selection.is_everything() {
            let _ = self.keep(analysis, path, &answer);
        }
        answer
    }

    /// Fails while the job runs, since its files can then change without changing the fingerprint.
    fn keep<Body: Serialize>(&self, analysis: &Analysis, path: &Path, answer: &Answer<Body>) -> io::Result<()> {
        if analysis.job.processes.iter().any(|process| process.ending == Ending::Running) {
            return Err(io::Error::other("its job is still running"));
        }
        let binaries = analysis.code.bases.iter().map(|&(id, basis)| (analysis.job.binaries.get(id).clone(), basis));
        let provenance = Provenance { fingerprint: self.fingerprint, binaries: binaries.collect() };
        let mut bytes =
            postcard::to_extend(&(provenance, answer), vec![0; size_of::<u32>()]).map_err(io::Error::other)?;
        let (sum, body) = bytes.split_at_mut(size_of::<u32>());
        sum.copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        replace_file(path, &bytes)
    }
}
