//! The line in `/proc/PID/stat`, which is how the runtime, the launcher and readers recognise a process.

/// The fields from the state onwards. Each is `None` where the line ends before it.
#[derive(Clone, Copy)]
pub struct StatLine<'a>(&'a str);

impl<'a> StatLine<'a> {
    pub fn new(line: &'a [u8]) -> Self {
        // The process's name may hold any byte, spaces and parentheses included.
        let after_name = line.rsplit(|&byte| byte == b')').next();
        Self(after_name.and_then(|fields| str::from_utf8(fields).ok()).unwrap_or_default())
    }

    /// The first thread is a zombie from its own exit on, while the others may go on working.
    pub fn has_first_thread_ended(self) -> bool {
        matches!(self.field(3), Some("Z" | "X"))
    }

    pub fn has_ended(self) -> bool {
        self.has_first_thread_ended() && self.threads().is_some_and(|threads| threads <= 1)
    }

    pub fn parent(self) -> Option<u32> {
        self.number(4)
    }

    pub fn group(self) -> Option<u32> {
        self.number(5)
    }

    pub fn session(self) -> Option<u32> {
        self.number(6)
    }

    /// The controlling terminal's device, or 0.
    pub fn terminal(self) -> Option<u64> {
        self.number(7)
    }

    pub fn user_ticks(self) -> Option<u64> {
        self.number(14)
    }

    pub fn system_ticks(self) -> Option<u64> {
        self.number(15)
    }

    pub fn threads(self) -> Option<u64> {
        self.number(20)
    }

    /// In the kernel's ticks since the boot. It tells a process from a later one with its pid.
    pub fn birth(self) -> Option<u64> {
        self.number(22)
    }

    pub fn wait_status(self) -> Option<i32> {
        self.number(52)
    }

    /// As proc(5) counts them.
    fn field(self, number: usize) -> Option<&'a str> {
        self.0.split_ascii_whitespace().nth(number.checked_sub(3)?)
    }

    fn number<T: core::str::FromStr>(self, field: usize) -> Option<T> {
        self.field(field)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_shifts_a_field() {
        let line = StatLine::new(b"7 (a) R 1 (\xff) Z 4 5 6 0 -1 9 10 11 12 13 14 15 0 0 20 0 3 0 22\n");
        assert_eq!([line.parent(), line.group(), line.session()], [4, 5, 6].map(Some));
        assert_eq!([line.user_ticks(), line.system_ticks(), line.threads(), line.birth()], [14, 15, 3, 22].map(Some));
        assert_eq!((line.has_first_thread_ended(), line.has_ended(), line.wait_status()), (true, false, None));
    }
}
