//! The signals by which a user may steer a recording, as people type them.

use libc::*;

const USABLE: [(&str, i32); 22] = [
    ("HUP", SIGHUP),
    ("INT", SIGINT),
    ("QUIT", SIGQUIT),
    ("USR1", SIGUSR1),
    ("USR2", SIGUSR2),
    ("PIPE", SIGPIPE),
    ("ALRM", SIGALRM),
    ("TERM", SIGTERM),
    ("STKFLT", SIGSTKFLT),
    ("CHLD", SIGCHLD),
    ("CONT", SIGCONT),
    ("TSTP", SIGTSTP),
    ("TTIN", SIGTTIN),
    ("TTOU", SIGTTOU),
    ("XCPU", SIGXCPU),
    ("XFSZ", SIGXFSZ),
    ("VTALRM", SIGVTALRM),
    ("PROF", SIGPROF),
    ("WINCH", SIGWINCH),
    ("IO", SIGIO),
    ("POLL", SIGPOLL),
    ("PWR", SIGPWR),
];

const UNCATCHABLE: &str = "that signal cannot be caught";
const FAULT: &str = "that signal reports a crash";
const REFUSED: [(&str, i32, &str); 10] = [
    ("KILL", SIGKILL, UNCATCHABLE),
    ("STOP", SIGSTOP, UNCATCHABLE),
    ("URG", SIGURG, "kymo samples with that signal"),
    ("ILL", SIGILL, FAULT),
    ("TRAP", SIGTRAP, FAULT),
    ("ABRT", SIGABRT, FAULT),
    ("BUS", SIGBUS, FAULT),
    ("FPE", SIGFPE, FAULT),
    ("SEGV", SIGSEGV, FAULT),
    ("SYS", SIGSYS, FAULT),
];

/// A number, or a name in any letter case with or without `SIG`.
pub fn number(text: &str) -> Result<u16, String> {
    let text: String = text.to_uppercase().split_whitespace().collect();
    let name = text.strip_prefix("SIG").unwrap_or(&text);
    let is_meant = |known: &str, number: i32| name == known || name.parse() == Ok(number);
    let refuse = |cause| format!("{cause}; choose one such as USR1, USR2 or RTMIN+3");
    if let Some((.., cause)) = REFUSED.into_iter().find(|(known, number, _)| is_meant(known, *number)) {
        return Err(refuse(cause));
    }
    let standard = USABLE.into_iter().find(|(known, number)| is_meant(known, *number)).map(|(_, number)| number);
    standard.or_else(|| real_time(name)).map(|number| number as u16).ok_or_else(|| refuse("there is no such signal"))
}

fn real_time(name: &str) -> Option<i32> {
    let (base, offset) = match name.split_at_checked("RTMIN".len()) {
        Some(("RTMIN", offset)) => (SIGRTMIN(), offset),
        Some(("RTMAX", offset)) => (SIGRTMAX(), offset),
        _ => (0, name),
    };
    let number = base.checked_add(if offset.is_empty() { 0 } else { offset.parse().ok()? })?;
    (SIGRTMIN()..=SIGRTMAX()).contains(&number).then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_read_as_people_type_them() {
        let cases = [
            ("USR1", SIGUSR1),
            (" sigUsr2 ", SIGUSR2),
            ("10", 10),
            ("40", 40),
            ("SIGRTMIN + 3", SIGRTMIN() + 3),
            ("rtmax-1", SIGRTMAX() - 1),
            ("RTMAX", SIGRTMAX()),
        ];
        for (text, expected) in cases {
            assert_eq!(number(text), Ok(expected as u16), "{text}");
        }
        for text in
            ["", "SIG", "0", "-10", "32", "65", "RTMAX+1", "USR3", "kill", "9", "SIGURG", "segv", "RTMIN+2147483647"]
        {
            assert!(number(text).is_err(), "{text}");
        }
    }
}
