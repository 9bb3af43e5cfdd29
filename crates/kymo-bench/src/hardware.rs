//! The machine that the figures are from.

use std::fs::read_to_string;

pub fn describe() -> String {
    let cpus = read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name| cpus.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim()));
    let first_word =
        |path| read_to_string(path).unwrap_or_default().split_whitespace().next().unwrap_or("?").to_owned();
    format!(
        "{}, {} CPUs{}, Linux {}, load average {} at the start",
        field("model name").unwrap_or(std::env::consts::ARCH),
        std::thread::available_parallelism().map_or(1, usize::from),
        if field("flags").is_some_and(|flags| flags.contains("hypervisor")) { " in a virtual machine" } else { "" },
        first_word("/proc/sys/kernel/osrelease"),
        first_word("/proc/loadavg"),
    )
}
