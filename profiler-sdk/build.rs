//! An optimized `libphaseprof.so` cannot panic. The linker would still keep the routine that unwinds
//! Rust's frames, and with it most of `std` and the need for libgcc_s: some 400 KiB in each process.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        // Unlike `rustc-link-arg-cdylib`, this does not reach the crates that depend on this one.
        println!("cargo::rustc-link-arg=-Wl,--defsym=rust_eh_personality=0");
    }
}
