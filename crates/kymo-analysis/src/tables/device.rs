//! Constructs, launches, kernels, transfers and waits, by site.

use kymo_format::device::{Kind, Measure};
use kymo_job::device_name;
use kymo_profile::device::kind_name;

use crate::aggregate::Aggregator;
use crate::{Analysis, By, Table, Value};

const MAXIMA: &[&str] = &["gangs", "workers", "vector_length", "peak_bytes"];

pub fn build(analysis: &Analysis, by: By) -> Table {
    let measures = &["count", "bytes", "time_s", "device_s", "gangs", "workers", "vector_length", "peak_bytes"];
    let mut rows = Aggregator::new(by, &["kind", "device", "stream", "name", "site"], measures).with_maxima(MAXIMA);
    for (process, times) in analysis.devices().by_process(&analysis.job) {
        // The kinds after `Wait` appear only on the timeline.
        for total in times.totals.iter().filter(|total| total.subject.kind <= Kind::Wait) {
            let (subject, of) = (&total.subject, |measure| total.measures[measure]);
            let key = vec![
                kind_name(subject.kind).into(),
                device_name(subject.device).into(),
                subject.stream.map(|stream| stream.to_string()).into(),
                subject.name.clone().into(),
                subject.site_text().into(),
            ];
            let has_bytes = total.is_transfer() || matches!(subject.kind, Kind::Alloc | Kind::Free);
            let known = |measure| Value::from(Some(of(measure)).filter(|&value| value > 0));
            let measures = [
                of(Measure::Count).into(),
                has_bytes.then(|| of(Measure::Bytes)).into(),
                total.time_s.into(),
                total.device_s.into(),
                known(Measure::Gangs),
                known(Measure::Workers),
                known(Measure::VectorLength),
                if subject.kind == Kind::Alloc { known(Measure::HeldBytes) } else { Value::Null },
            ];
            rows.add(by.place(process, total.thread), key, &measures);
        }
    }
    rows.finish()
}
