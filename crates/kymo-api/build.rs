//! Declares the `cfg` with which kymo-launch builds this crate as the timer of `libkymo.a`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(kymo_stubs)");
}
