//! An MPI call and where it is made, as evidence.

use std::fmt;

use kymo_job::SourceSite;
use kymo_job::mpi::SiteId;
use serde::Serialize;

use crate::Analysis;

#[derive(Serialize)]
pub struct MpiCall {
    pub name: String,
    pub caller: Option<SourceSite>,
}

impl MpiCall {
    pub fn new(analysis: &Analysis, site: SiteId) -> Self {
        let site = analysis.mpi_sites().get(site);
        Self { name: site.call.clone(), caller: site.caller.map(|caller| analysis.code.source_site(caller)) }
    }

    /// The caller first.
    pub fn sites(&self) -> impl Iterator<Item = SourceSite> {
        self.caller.clone().into_iter().chain([SourceSite::named(&self.name)])
    }
}

/// `MPI_Send from exchange (halo.c:7)`
impl fmt::Display for MpiCall {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.name)?;
        self.caller.iter().try_for_each(|caller| write!(out, " from {}", caller.short()))
    }
}
