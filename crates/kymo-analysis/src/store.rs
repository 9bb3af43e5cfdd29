//! Answers that are kept in the experiment, so that asking again takes no analysis.
//!
//! Each is a file: a CRC-32, then its `Provenance` and the answer, in postcard's encoding. It is a cache, and one that is
//! damaged, or of another recording or another kymo, is ignored. It holds text and figures, but nothing to index by.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::{Path, PathBuf};

use kymo_format::read::OpenError;
use kymo_format::{file, layout, limits};
use serde::{Deserialize, Serialize};

use crate::answer::{Answer, Body, Question};
use crate::fingerprint::Fingerprint;
use crate::replace_file::replace_file;
use crate::symbols::{Basis, Binary, Search};
use crate::{Analysis, Ending, Options};

/// A recording with fewer files and fewer bytes is analysed in a moment.
const MANY_FILES: u64 = 1_000;
const MANY_BYTES: u64 = 16 << 20;

/// The answers for one experiment and one set of options.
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
        Ok(Self {
            directory: run.join(layout::SUMMARIES),
            fingerprint,
            search: options.search(&run),
            options: options.clone(),
        })
    }

    /// For an analysis that was opened with these options.
    pub fn of(analysis: &Analysis, options: &Options) -> Self {
        let (directory, search) = (analysis.search.cache.with_file_name(layout::SUMMARIES), analysis.search.clone());
        Self { directory, fingerprint: analysis.fingerprint, search, options: options.clone() }
    }

    /// Whether answers are worth keeping unasked: the recording is large, and all of it is selected.
    pub fn is_worthwhile(&self) -> bool {
        let Fingerprint { files, bytes, .. } = self.fingerprint;
        (files >= MANY_FILES || bytes >= MANY_BYTES) && self.options.selection.is_everything()
    }

    fn path(&self, question: Question) -> PathBuf {
        let (name, variant) = match question {
            Question::Summary { functions } => ("summary", functions),
            Question::Table(kind, by) => (kind.name, by as usize),
        };
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((variant, format!("{:?}", self.options)));
        self.directory.join(format!("{name}-{key:016x}"))
    }

    pub fn load(&self, question: Question) -> Option<Answer> {
        let bytes = file::read(&self.path(question), &limits::LIST_BYTES).ok()?;
        let (_, body) = bytes.split_first_chunk().filter(|(sum, body)| crc32fast::hash(body).to_le_bytes() == **sum)?;
        let (Provenance { fingerprint, binaries }, body) = postcard::take_from_bytes(body).ok()?;
        if fingerprint != self.fingerprint
            || binaries.iter().any(|(binary, basis)| basis.is_outdone(binary, &self.search))
        {
            return None;
        }
        let is_sound =
            |answer: &Answer| !matches!(&answer.body, Body::Summary(summary) if !summary.overview.is_square());
        postcard::from_bytes(body).ok().filter(is_sound)
    }

    /// Fails while the job runs, since its files then change unseen.
    pub fn keep(&self, analysis: &Analysis, question: Question, answer: &Answer) -> io::Result<()> {
        if analysis.job.processes.iter().any(|process| process.ending == Ending::Running) {
            return Err(io::Error::other("its job is still running"));
        }
        let binaries = analysis.code.bases.iter().map(|&(id, basis)| (analysis.job.binaries.get(id).clone(), basis));
        let provenance = Provenance { fingerprint: analysis.fingerprint, binaries: binaries.collect() };
        let mut bytes =
            postcard::to_extend(&(provenance, answer), vec![0; size_of::<u32>()]).map_err(io::Error::other)?;
        let (sum, body) = bytes.split_at_mut(size_of::<u32>());
        sum.copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        replace_file(&self.path(question), &bytes)
    }
}
