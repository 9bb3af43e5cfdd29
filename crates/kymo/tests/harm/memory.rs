//! No read in the signal handler can fault.

use crate::support::{Run, Scratch, with_each_sampler};

const FLAGS: &[&str] = &["-O2", "-g", "-pthread"];

#[test]
fn a_guess_may_lead_to_memory_that_is_not_there() {
    with_each_sampler("10000", |scratch, options| {
        let program = scratch.compile("gcc", "harm/vanishing_memory.c", FLAGS);
        for scenario in ["unmapped", "guard_in_own_stack"] {
            let profile = scratch.assert_unharmed(&[options, &["--force"]].concat(), &[&program, scenario]);
            assert!(profile.total_s("count_down") > 0.0, "{}", profile.table("functions"));
        }
    });
}

#[test]
fn a_librarys_unwind_tables_may_be_unreadable() {
    let scratch = Scratch::new();
    let program = scratch.compile("gcc", "harm/vanishing_memory.c", FLAGS);
    let library = scratch.compile("gcc", "harm/plain_work.c", &["-O2", "-shared", "-fPIC", "-Wl,-z,separate-code"]);
    assert!(scratch.assert_unharmed(&[], &[&program, "unreadable_tables", &library]).total_s("work") > 0.0);
}

#[test]
fn stacks_are_whole_where_the_call_that_reads_safely_is_refused() {
    let scratch = Scratch::new();
    let (refuse, burn) = (scratch.compile("gcc", "refuse.c", &[]), scratch.compile("gcc", "burn.c", FLAGS));
    scratch.kymo_run_under(&[&refuse, "process_vm_readv"], &[], &[&burn, "0.2"]).succeed();
    assert!(scratch.profile().total_s("main") > 0.0, "{}", scratch.profile().table("stacks"));
}
