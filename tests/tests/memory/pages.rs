//! `--memory`

use std::io::{BufRead as _, BufReader};
use std::process::{Command, Stdio};

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::process::{Running, wait_for};
use profiler_tests::programs::follows_pages;
use profiler_tests::recorded::Recorded;
use profiler_tests::recording::rows;
use profiler_tests::{phaseprof, workload};

use crate::{FOLDER, KNOWN_C, MB, MIB, assert_near, bytes_under, of_kind};

#[test]
fn every_way_to_get_and_lose_a_page_is_followed() {
    let program = workload::compile(
        "memory/pages.c",
        &FOLDER.join("pages"),
        &["-fno-optimize-sibling-calls"],
    );
    let recorded = Recorded::of("--memory", &[&program]);
    let pid_of =
        |function| recorded.rows.iter().find(|row| row.calls(function)).unwrap().number("pid");
    let [parent, child] = ["populated", "copied"]
        .map(|it| of_kind(&recorded.path(), "resident", &["--pid", &pid_of(it).to_string()]));
    for function in ["huge", "populated", "moved", "read_into", "before_fork"] {
        assert_near(bytes_under(&parent, function), 32 * MIB, function);
    }
    assert_near(bytes_under(&parent, "half_given_back"), 16 * MIB, "half_given_back");
    for function in ["unmapped", "shared", "only_read", "written_to_file", "written_again"] {
        assert!(bytes_under(&parent, function) < 3 * MIB, "{function}: {parent}");
    }
    assert_near(bytes_under(&child, "copied"), 32 * MIB, "copied");
    assert!(bytes_under(&child, "[inherited at fork]") > 130 * MIB, "{child}");
}

#[test]
fn older_memory_is_shown_as_such_and_the_total_is_the_kernels() {
    let program = workload::compile("memory/pages.c", &FOLDER.join("older"), &[]);
    let mut target = Command::new(program);
    let mut target = target.arg("16").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(target.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let (pid, output) = (target.id().to_string(), FOLDER.join("older.pb"));
    let _ = std::fs::remove_file(&output);
    let flags = ["record", "--memory", "--batch-interval", "200ms", "-p", &pid, "-o"];
    let mut record = Running::start(phaseprof().args(flags).arg(&output));
    let has_level =
        || output.metadata().is_ok_and(|it| it.len() > 100) && !rows(&output, &[]).is_empty();
    wait_for("a level", || has_level().then_some(()));

    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let counted = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap();
    let counted = counted.parse::<u64>().unwrap() << 10;
    assert_eq!(bytes_under(&of_kind(&output, "resident", &[]), "[before profiling]"), counted);
    assert!(target.wait().unwrap().success() && record.0.wait().unwrap().success());
    let last = of_kind(&output, "resident", &[]);
    assert_near(bytes_under(&last, "many_blocks"), 16 * MIB, "many_blocks");
    assert_near(last["bytes"].as_u64().unwrap(), counted + 16 * MIB, "all");
}

#[test]
fn the_agent_profiles_the_memory_of_the_types_that_ask_for_it() {
    let host = Host::boot();
    let config = "batch_interval = '1s'\nheap_budget = '100%'\ncpu_budget = '100%'\n\
                  [[type]]\nname = 'both'\nmemory = true\nheap = true\n[[type]]\nname = 'neither'\n";
    let mut agent = Agent::start(&host, config);
    // Pages are followed only while some type asks for it.
    for (config, is_wanted) in
        [(&*config.replace("memory = true", "memory = false"), false), (config, true)]
    {
        agent.reload(config);
        wait_for("the reload", || (follows_pages(agent.process.pid()) == is_wanted).then_some(()));
    }
    agent.wait_for_batches(1);
    host.run(Command::new(&*KNOWN_C).env("PHASEPROF_TYPE", "both"));
    host.run(Command::new(&*KNOWN_C).arg("10").env("PHASEPROF_TYPE", "neither"));
    agent.stop();
    let resident = of_kind(&agent.spool(), "resident", &["--type", "both"]);
    assert_near(bytes_under(&resident, "keep"), 200 * MB, "keep");
    // The probes come a while after the start.
    assert!(bytes_under(&of_kind(&agent.spool(), "live", &[]), "leak") > 10 * MB);
    assert!(
        rows(&agent.spool(), &["--type", "neither"]).iter().all(|row| row.text("kind") == "cpu")
    );
}
