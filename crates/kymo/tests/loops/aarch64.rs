//! An AArch64 host's experiment is read on any machine. It is made up around a real binary.

use kymo_format::fact::{self, ChildEnd, Module, VectorUnit};
use kymo_format::layout;
use kymo_format::stack::Frame;
use kymo_format::synthetic::{SyntheticExperiment, SyntheticImage};

use super::line_of;
use crate::support::{EXPERIMENT, Profile, Run, Scratch};

const SOURCE: &str = "loops/invert.c";

/// A second of samples, which all land just after the vector divide.
fn made_up<'a>(scratch: &'a Scratch, processor: &str, host_bits: u32) -> Profile<'a> {
    let flags = ["-O3", "-g", "-shared", "-nostdlib", "-Wl,--build-id=0x0102", processor];
    let library = scratch.compile("aarch64-linux-gnu-gcc", SOURCE, &flags);
    let listing = scratch.command_line(&["aarch64-linux-gnu-objdump", "-d", &library]).succeed().stdout;
    let divide = listing.lines().find(|line| line.contains("fdiv") && !line.contains("fdiv\td")).unwrap();
    let address = u64::from_str_radix(divide.split(':').next().unwrap().trim(), 16).unwrap();

    let mut image = SyntheticImage::rank(0, 1);
    image.fact(Module { id: 1, build_id: &[1, 2], path: library.as_bytes(), ..Module::default() });
    image.busy(0, 0.0, 1.0, &[Frame::new(1, address + 4)]).exit(1.0, 1.0, 0.0);
    let stream = SyntheticExperiment::create(&scratch.join(EXPERIMENT)).unwrap().add(&image).unwrap();
    let end = [ChildEnd { pid: 1000, ..ChildEnd::default() }.into(), VectorUnit { bits: host_bits }.into()];
    std::fs::write(stream.with_file_name(layout::END), fact::to_chunk(&end)).unwrap();
    scratch.profile()
}

#[test]
fn sve_is_as_wide_as_the_host_and_neon_is_narrow_only_beside_a_wider_sve() {
    let (neon, sve) = ("-march=armv8-a", "-march=armv8.2-a+sve");
    for (processor, host_bits, bits, findings) in [(sve, 512, 512, 0), (neon, 256, 128, 1), (neon, 128, 128, 0)] {
        let scratch = Scratch::new();
        let profile = made_up(&scratch, processor, host_bits);
        let loops = profile.table("loops");
        assert_eq!(loops.only().text("site"), format!("invert (invert.c:{})", line_of(SOURCE, "invert")));
        let figures = ["self_s", "vector_bits", "divide_share"].map(|column| loops.only().number(column));
        assert_eq!(figures, [1.0, f64::from(bits), 1.0], "{processor}");
        assert_eq!(profile.table("findings").with("kind", "scalar_loop").rows.len(), findings, "{processor}");
        assert!(profile.report(&["--disassemble", "invert"]).stdout.contains(&format!(", {bits}-bit")), "{processor}");
    }
}
