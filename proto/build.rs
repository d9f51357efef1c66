fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=phaseprof.proto");
    let descriptors = protox::compile(["phaseprof.proto"], ["."])?;
    Ok(prost_build::compile_fds(descriptors)?)
}
