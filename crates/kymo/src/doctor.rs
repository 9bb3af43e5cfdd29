//! `kymo doctor`: what works on this machine, and how to mend what does not.

use kymo_analysis::Table;
use kymo_clock::{Clock, Component, Support};
use kymo_launch::{Check, Status};

use crate::render::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// How to print the rows
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // The counter is measured over the time that the other checks take.
    let chosen = Clock::best();
    let machine = kymo_launch::check_machine();
    let clocks = Component::ALL.map(|component| check_clock(component, &chosen));
    let mut table = Table::new(&["check", "status", "detail", "remedy"]);
    for check in clocks.into_iter().chain(machine) {
        table.push(vec![check.name.into(), check.status.name().into(), check.detail.into(), check.remedy.into()]);
    }
    Ok(render::table(&mut std::io::stdout().lock(), &table, args.format)?)
}

fn check_clock(component: Component, chosen: &Clock) -> Check {
    let flags = |support: Support| match support {
        Support { supported: false, .. } => "unsupported",
        Support { native: true, .. } => "supported, native",
        Support { native: false, .. } => "supported",
    };
    let (status, note) = match component.check() {
        Err(cause) => (Status::Unavailable, format!("; {cause}")),
        Ok(()) if component != chosen.component() => (Status::Ok, String::new()),
        Ok(()) => (Status::Chosen, format!("; {} Hz", chosen.frequency())),
    };
    let (cycles, microseconds) = (flags(component.cycle_support()), flags(component.microsecond_support()));
    let detail = format!("priority {}; cycles {cycles}; microseconds {microseconds}{note}", component.priority());
    Check { name: format!("clock {}", component.name()), status, detail, remedy: None }
}
