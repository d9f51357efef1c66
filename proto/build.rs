fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=phaseprof.proto");
    let descriptors = protox::compile(["phaseprof.proto"], ["."])?;
    let mut config = prost_build::Config::new();
    // prost derives these only for messages that hold no list of messages.
    for message in [".phaseprof.v1.Module", ".phaseprof.v1.Frame"] {
        config.message_attribute(message, "#[derive(Eq, Hash)]");
    }
    config.message_attribute(".phaseprof.v1.Request", "#[derive(Eq, Hash, PartialOrd, Ord)]");
    for message in [".phaseprof.v1.Attribute", ".phaseprof.v1.Within"] {
        config.message_attribute(message, "#[derive(PartialOrd, Ord)]");
    }
    // Few samples have one, and it is three times the size of the rest.
    config.boxed(".phaseprof.v1.Sample.change");
    Ok(config.compile_fds(descriptors)?)
}
