//! How the command behaves in a shell: progress, colour, closed pipes, completions and manual pages.

use std::fs;

use crate::support::{EXPERIMENT, KYMO, Run, Scratch, Terminal, wait_until};
use kymo_format::layout;
use kymo_format::read::Experiment;

#[test]
fn a_bar_shows_on_a_terminal_only_and_is_gone_afterwards() {
    let scratch = Scratch::new();
    scratch.record(&[], &["sh", "-c", "/bin/true; /bin/true"]);
    let experiment = scratch.join(EXPERIMENT);
    let gate =
        Experiment::open(&experiment).unwrap().launches[0].images[0].stream().with_extension(layout::ARMNN_EXTENSION);
    let report = format!("\"{KYMO}\" report \"{}\" --table marks", experiment.display());
    let piped = scratch.command_line(&["sh", "-c", &scratch.stalled("piped", &gate, &report)]).start();
    let script = format!("sh -c '{}'; echo over; read line", scratch.stalled("shown", &gate, &report));
    let terminal = Terminal::start(&scratch, &script);
    terminal.wait_for("Reading [===");
    terminal.wait_for("%  2s");

    ["piped", "shown"].into_iter().for_each(|name| scratch.release(name));
    terminal.wait_for("over");
    assert!(terminal.screen().contains("lifecycle") && !terminal.screen().contains("Reading"), "{}", terminal.screen());
    let piped = piped.finish();
    assert!(piped.stdout.contains("lifecycle") && !piped.stderr.contains("Reading"), "{piped}");
}

#[test]
fn no_color_leaves_out_every_style() {
    for (value, is_styled) in [("", true), ("1", false)] {
        let scratch = Scratch::new();
        let script = format!("unset CLICOLOR CLICOLOR_FORCE; NO_COLOR={value} '{KYMO}' doctor --help; read line");
        let terminal = Terminal::start(&scratch, &script);
        wait_until("the help shows", || terminal.screen().contains("Print help"));
        assert_eq!(terminal.tmux(&["capture-pane", "-p", "-e"]).contains('\x1b'), is_styled);
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let scratch = Scratch::new();
    scratch.record(&[], &["true"]);
    let with_formats = ["report --table marks", "top", "stacks", "counters", "doctor", "diff exp exp", "sql values(1)"];
    let lines = with_formats.iter().flat_map(|it| ["text", "json", "csv"].map(|to| format!("{it} --format {to}")));
    let others = ["--help", "--version", "report", "report --tree", "config --cflags", "man", "completions bash"];
    for line in lines.chain(others.map(String::from)).chain(["view -o page.html".into()]) {
        let (_, unread) = std::io::pipe().unwrap();
        let output = scratch.kymo().args(line.split(' ')).stdout(unread).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !stderr.contains("pipe"), "{line}: {}: {stderr}", output.status);
    }
}

#[test]
fn bash_completes_verbs_and_options() {
    let scratch = Scratch::new();
    fs::write(scratch.join("kymo.bash"), scratch.kymo().args(["completions", "BASH"]).succeed().stdout).unwrap();
    let complete = |line: &str| {
        let script = "source kymo.bash; COMP_WORDS=(kymo \"$@\"); COMP_CWORD=$#
                      _kymo kymo \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\"; echo \"${COMPREPLY[@]}\"";
        scratch.command_line(&["bash", "-c", script, "bash"]).args(line.split(' ')).succeed().stdout
    };
    assert_eq!(
        [complete("rep"), complete("diff --fail"), complete("top --format j")],
        ["report\n", "--fail-above\n", "json\n"]
    );
}

#[test]
fn every_verb_has_a_manual_page_that_groff_takes_without_a_warning() {
    let scratch = Scratch::new();
    scratch.kymo().args(["man", "-o", "share/man1"]).succeed();
    let typeset = |page: &str| {
        let run = scratch.command_line(&["groff", "-man", "-Tascii", "-P-cbou", "-wmac", "-rHY=0", page]).succeed();
        assert_eq!(run.stderr, "", "{page}");
        run.stdout
    };
    let (main, verbs) = (typeset("share/man1/kymo.1"), scratch.subcommands(&[]));
    assert!(verbs.len() >= 10, "{verbs:?}");
    for verb in verbs {
        assert!(main.contains(&format!("kymo-{verb}(1)")), "{main}");
        assert!(typeset(&format!("share/man1/kymo-{verb}.1")).contains("SYNOPSIS"));
    }
    let printed = scratch.kymo().args(["man", "Run"]).succeed().stdout;
    assert_eq!(printed, fs::read_to_string(scratch.join("share/man1/kymo-run.1")).unwrap());
    assert!(scratch.kymo().args(["man", "walk"]).finish().stderr.contains("choose from run, report"));
}
