//! What spans are called. A label is the same in every process.

use kymo_format::fact::Name;
use kymo_format::mpi;
use kymo_format::openmp::Activity;
use kymo_format::stack::Frame;
use rustc_hash::FxHashMap;

use super::LabelId;
use crate::Analysis;
use kymo_job::Process;
use kymo_job::mpi::SiteId;
use kymo_job::{Code, Location};
use kymo_profile::calls::{RegionId, RegionKind};
use kymo_profile::device;
use kymo_profile::is_in_openmp_runtime;

const UNKNOWN: &str = "[unknown]";
/// A team, as its opener and as the others see it.
const TEAM: [&str; 2] = ["omp parallel", "omp worker"];
const WAITS: [(Activity, &str); 7] = [
    (Activity::Barrier, "omp barrier"),
    (Activity::ForkOrJoin, "omp fork or join"),
    (Activity::Taskwait, "omp taskwait"),
    (Activity::Lock, "omp lock"),
    (Activity::Critical, "omp critical"),
    (Activity::Ordered, "omp ordered"),
    (Activity::Mixed, "[only counted]"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SpanKind {
    Function,
    User,
    Fort,
    Armnn,
    Mpi,
    /// A thread's time in a team, or a part of it that changed too fast to record.
    OpenMp,
    OpenMpWait,
    /// What the host asks of an accelerator, or what that does on one of its streams.
    Device,
    /// The host waits for one.
    DeviceWait,
}

impl SpanKind {
    /// The first four are the kinds of the `regions` table.
    pub fn name(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::User => "user",
            Self::Fort => "fort",
            Self::Armnn => "armnn",
            Self::Mpi => "mpi",
            Self::OpenMp => "openmp",
            Self::OpenMpWait => "openmp_wait",
            Self::Device => "device",
            Self::DeviceWait => "device_wait",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Label {
    pub kind: SpanKind,
    pub name: String,
    pub mpi_class: Option<mpi::Class>,
    /// As in the `mpi`, `openmp` and `device` tables.
    pub site: Option<String>,
    /// Of the site.
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Default)]
pub struct Labels {
    /// The catalog's regions come first, in their order.
    pub all: Vec<Label>,
    mpi: FxHashMap<SiteId, LabelId>,
    /// The first of one label for each of [`TEAM`], and of [`WAITS`].
    teams: FxHashMap<Option<Location>, LabelId>,
    waits: FxHashMap<Option<Location>, LabelId>,
    armnn: FxHashMap<String, LabelId>,
    devices: FxHashMap<(String, Option<device::Site>), LabelId>,
    /// What the ids of OpenMP, devices and Arm NN stand for, by the index of the job's process.
    own_ids: FxHashMap<(usize, u32), LabelId>,
}

/// Returns the first one's id.
fn add<'a>(
    all: &mut Vec<Label>,
    names: impl IntoIterator<Item = (SpanKind, &'a str)>,
    at: Option<Location>,
    code: &Code,
) -> LabelId {
    let first = LabelId(all.len() as u32);
    all.extend(names.into_iter().map(|(kind, name)| Label {
        kind,
        name: name.to_owned(),
        mpi_class: None,
        site: at.map(|at| code.site(at)),
        file: at.and_then(|at| code.file(at)).map(str::to_owned),
        line: at.and_then(|at| at.line),
    }));
    first
}

impl Labels {
    pub fn new(analysis: &Analysis) -> Self {
        let (mut labels, code) = (Self::default(), &analysis.code);
        let kind = |kind| match kind {
            RegionKind::Function => SpanKind::Function,
            RegionKind::User => SpanKind::User,
            RegionKind::Fort => SpanKind::Fort,
        };
        add(&mut labels.all, analysis.catalog().regions().map(|region| (kind(region.kind), region.name)), None, code);
        // These stand for ids whose definitions were lost.
        labels.add_mpi(SiteId::UNKNOWN, analysis);
        labels.add_team(None, code);
        labels.add_waits(None, code);
        labels.add_armnn(UNKNOWN, code);
        labels
    }

    pub fn add_process(&mut self, analysis: &Analysis, process: &Process) {
        let code = &analysis.code;
        for (&id, name) in &process.recorded.names.by_id {
            let label = match name.kind {
                Name::MPI_SITE => {
                    self.add_mpi(analysis.mpi_sites().id(process, id), analysis);
                    continue;
                }
                Name::OPENMP_REGION | Name::OPENMP_NESTED_REGION => {
                    self.add_team(kymo_waits::openmp::location(&analysis.code, process, id), code)
                }
                Name::OPENMP_SITE => {
                    let at = process.recorded.modules.instruction(name.frame);
                    let is_known = name.frame != Frame::default() && !is_in_openmp_runtime(code, at);
                    self.add_waits(code.locations(at).last().copied().filter(|_| is_known), code)
                }
                Name::ARMNN_INFERENCE | Name::ARMNN_LAYER => self.add_armnn(&name.text, code),
                Name::DEVICE_OPERATION => {
                    let Some(subject) = device::Subject::of(&analysis.code, process, id) else { continue };
                    self.add_device(subject)
                }
                _ => continue,
            };
            self.own_ids.insert((process.index, id), label);
        }
    }

    fn add_mpi(&mut self, id: SiteId, analysis: &Analysis) {
        let site = analysis.mpi_sites().get(id);
        self.mpi.entry(id).or_insert_with(|| {
            let label = add(&mut self.all, [(SpanKind::Mpi, site.call.as_str())], site.caller, &analysis.code);
            self.all[label.index()].mpi_class = Some(site.class);
            label
        });
    }

    fn add_team(&mut self, at: Option<Location>, code: &Code) -> LabelId {
        *self.teams.entry(at).or_insert_with(|| add(&mut self.all, TEAM.map(|name| (SpanKind::OpenMp, name)), at, code))
    }

    fn add_waits(&mut self, at: Option<Location>, code: &Code) -> LabelId {
        let kind = |activity| if activity == Activity::Mixed { SpanKind::OpenMp } else { SpanKind::OpenMpWait };
        let names = WAITS.map(|(activity, name)| (kind(activity), name));
        *self.waits.entry(at).or_insert_with(|| add(&mut self.all, names, at, code))
    }

    fn add_armnn(&mut self, name: &str, code: &Code) -> LabelId {
        *self.armnn.entry(name.to_owned()).or_insert_with(|| add(&mut self.all, [(SpanKind::Armnn, name)], None, code))
    }

    fn add_device(&mut self, subject: device::Subject) -> LabelId {
        let kind =
            if subject.kind == kymo_format::device::Kind::Wait { SpanKind::DeviceWait } else { SpanKind::Device };
        *self.devices.entry((subject.title(), subject.site)).or_insert_with_key(|(name, site)| {
            let (file, line) = site.as_ref().map(|site| (site.file.clone(), site.line)).unwrap_or_default();
            let site = site.as_ref().map(|site| site.text.clone());
            self.all.push(Label { kind, name: name.clone(), mpi_class: None, site, file, line });
            LabelId(self.all.len() as u32 - 1)
        })
    }

    #[inline(always)]
    pub fn region(region: RegionId) -> LabelId {
        LabelId(region.index() as u32)
    }

    #[inline]
    pub fn mpi(&self, site: SiteId) -> LabelId {
        self.mpi[&site]
    }

    /// The first label of what `id` stands for, if that is called `name`.
    fn own(&self, process: &Process, id: u32, name: &str) -> Option<LabelId> {
        self.own_ids.get(&(process.index, id)).copied().filter(|label| self.all[label.index()].name == name)
    }

    pub fn team(&self, process: &Process, region: u32, is_worker: bool) -> LabelId {
        let first = self.own(process, region, TEAM[0]).unwrap_or_else(|| self.teams[&None]);
        LabelId(first.0 + u32::from(is_worker))
    }

    /// `None` for plain work.
    pub fn activity(&self, process: &Process, activity: Activity, site: u32) -> Option<LabelId> {
        let offset = WAITS.iter().position(|wait| wait.0 == activity)?;
        let first = self.own(process, site, WAITS[0].1).unwrap_or_else(|| self.waits[&None]);
        Some(LabelId(first.0 + offset as u32))
    }

    /// `None` if the operation's definition was lost.
    pub fn device(&self, process: &Process, id: u32) -> Option<LabelId> {
        self.own_ids.get(&(process.index, id)).copied()
    }

    pub fn armnn(&self, process: &Process, id: u32) -> LabelId {
        self.own_ids.get(&(process.index, id)).copied().unwrap_or_else(|| self.armnn[UNKNOWN])
    }
}
