//! An operation, in the words of the source.

use kymo_format::device::{Device, Kind, Operation};
use kymo_format::fact;
use kymo_job::{Code, Location, Name, Process, SourceSite};
use kymo_symbols as symbols;
use serde::{Deserialize, Serialize};

/// What nvcc, or static linking, puts into the program between its own code and the driver.
const RUNTIME_PREFIXES: [&str; 10] = [
    "__cuda",
    "cudart::",
    "libcudart_static",
    "__device_stub",
    "__wrapper__device_stub",
    "__pgi_",
    "GOACC_",
    "goacc_",
    "GOMP_",
    "gomp_",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub kind: Kind,
    pub device: Device,
    pub stream: Option<u32>,
    /// A kernel's function, a variable or a directive.
    pub name: Option<String>,
    pub site: Option<SourceSite>,
}

pub fn kind_name(kind: Kind) -> String {
    format!("{kind:?}").to_lowercase()
}

impl Subject {
    /// The device's side of a transfer has the subject of the host's.
    pub fn of(code: &Code, process: &Process, id: u32) -> Option<Self> {
        let operations = &process.recorded.devices.operations;
        let echoed = |it: &&(Operation, String)| operations.get(&it.0.echoes);
        let (operation, given) = operations.get(&id).map(|it| echoed(&it).unwrap_or(it))?;
        let is_code = matches!(operation.kind, Kind::Compute | Kind::Launch | Kind::Kernel);
        let (name, is_outlined) = if is_code { symbols::kernel(given) } else { (given.clone(), false) };
        let site = process.recorded.names.by_id.get(&operation.site).and_then(|site| match site.kind {
            fact::Name::DEVICE_CALL_SITE => {
                site_of_call(code, process, site, Some(&*name).filter(|_| is_code && !is_outlined))
            }
            _ => Some(site_from_runtime(site)),
        });
        // Debug information knows more than a symbol does: a Fortran program's name, and what was inlined.
        let is_better = |site: &&SourceSite| is_code && (name.is_empty() || is_outlined && site.line.is_some());
        let name = site.as_ref().filter(is_better).map(|site| site.function.clone()).unwrap_or(name);
        let name = Some(name).filter(|name| !name.is_empty());
        Some(Self { kind: operation.kind, device: operation.device, stream: operation.stream, name, site })
    }

    /// For a timeline.
    pub fn title(&self) -> String {
        match &self.name {
            Some(directive) if self.kind == Kind::Data => directive.clone(),
            Some(name) => format!("{} {name}", kind_name(self.kind)),
            None => kind_name(self.kind),
        }
    }

    pub fn site_text(&self) -> &str {
        self.site.as_ref().map_or("[unknown]", |site| &site.text)
    }
}

/// A CUDA kernel has a stub of its own name on the host.
fn site_of_call(code: &Code, process: &Process, site: &Name, stub: Option<&str>) -> Option<SourceSite> {
    let inlined = |frame| code.locations(process.recorded.modules.instruction(frame)).iter().rev().copied();
    let locations: Vec<Location> = [site.frame].into_iter().chain(site.callers()).flat_map(inlined).collect();
    let is_runtime = |function: &str| {
        RUNTIME_PREFIXES.iter().any(|prefix| function.starts_with(prefix))
            || function.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase))
            || Some(function) == stub
    };
    let at = *locations.iter().find(|&&at| !is_runtime(code.name(at))).or(locations.first())?;
    Some(code.source_site(at))
}

fn site_from_runtime(site: &Name) -> SourceSite {
    let function = if site.text.is_empty() { "[unknown]".to_owned() } else { symbols::kernel(&site.text).0 };
    let (file, line) = (Some(site.file.clone()).filter(|it| !it.is_empty()), Some(site.line).filter(|&it| it > 0));
    let text = match (file.as_deref().and_then(|path| path.rsplit('/').next()), line) {
        (Some(file), Some(line)) => format!("{function} ({file}:{line})"),
        (Some(file), None) => format!("{function} ({file})"),
        (None, _) => function.clone(),
    };
    SourceSite { text, function, file, line }
}
