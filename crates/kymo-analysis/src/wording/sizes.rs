//! Sizes as sentences give them.

/// Three figures, in powers of ten.
pub fn bytes(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let Some((size, unit)) = units.into_iter().find(|&(size, _)| bytes as f64 >= size) else {
        return format!("{bytes} B");
    };
    let value = bytes as f64 / size;
    format!("{value:.*} {unit}", usize::from(value < 100.0) + usize::from(value < 10.0))
}
