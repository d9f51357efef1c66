//! An agent's hang profiles have each runtime's frames.

use std::process::{Command, Stdio};

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::jits::{self, JAVAS, NODES};
use profiler_tests::process::wait_for;
use profiler_tests::python::DEBIAN;
use profiler_tests::recording::rows;
use profiler_tests::{scripting, workload};

#[test]
fn hangs_have_the_runtimes_frames() {
    let host = Host::boot();
    // Each type has a limit of its own on hang profiles.
    let types = ["java", "node", "ruby", "php", "perl"]
        .map(|name| format!("[[type]]\nname = '{name}'\nmatch.exe = '*/{name}*'\nstartup = '100ms'\nhang = '150ms'\n"));
    let agent = Agent::start(&host, &types.concat());
    let java = crate::jvm::chains(JAVAS[2], host.folder())("-XX:TieredStopAtLevel=1", "plain");
    let script = |program, path: &str| {
        let mut command = Command::new(program);
        command.arg(workload::source(path)).arg("plain");
        command
    };
    for (mut command, function) in [
        (java, "shop.Chains.measure"),
        (script(jits::node(NODES[2]), "node/chains.js"), "measure"),
        (script(scripting::program("ruby", DEBIAN), "ruby/chains.rb"), "Object#measure"),
        (script(scripting::program("php", DEBIAN), "php/chains.php"), "Shop\\measure"),
        (script(scripting::program("perl", DEBIAN), "perl/chains.pl"), "main::measure"),
    ] {
        // The first case runs for long without sleeping, and the second ends that.
        host.run(command.arg("waiting").stdout(Stdio::null()));
        agent.wait_for_batches(1);
        wait_for(function, || {
            rows(&agent.spool(), &["--trigger", "hang"]).into_iter().find(|row| row.calls(function))
        });
    }
}
