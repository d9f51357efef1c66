/// `profiler-ebpf`, as `cargo xtask bpf` builds it. It is committed, so that installing the agent
/// needs no BPF toolchain.
pub static PROGRAMS: &[u8] = aya::include_bytes_aligned!("programs.bpf.o");
