use profiler_common::region::doorbell::kind;
use profiler_common::region::state::Value;

use super::rig::*;
use crate::model::Origin;
use crate::model::{Annotated, ImageId};
use crate::window::profile::MAX_DISTINCT_VALUES;

const CHILD: ImageId = ImageId(2);
const PROGRAM: ImageId = ImageId(3);
const GRANDCHILD: ImageId = ImageId(4);

#[test]
fn phases_keep_their_order_and_a_repeat_is_ignored() {
    let mut rig = Rig::new();
    rig.phase(APP, "serve", 1100);
    rig.annotations.reached(APP, "probed", 1200);
    rig.phase(APP, "load", 1300);
    rig.phase(APP, "serve", 1400);
    rig.phase(APP, "after the cut", 2001);
    [1050, 1150, 1250, 1450].into_iter().for_each(|time| rig.sample(APP, 1, time));
    let seen = rig.cut(2000);
    assert_eq!(seen.each(|s| &s.phases), ["", "serve", "serve probed", "serve probed load"]);
    let times: Vec<_> = seen.batches[0].processes[0].phases.iter().map(|p| p.time_ns).collect();
    assert_eq!(times, [1100, 1200, 1300]);
}

#[test]
fn a_process_with_phases_and_no_sample_is_listed_once() {
    let mut rig = Rig::new();
    rig.start(UNSELECTED, Origin::Found { parent: None });
    rig.phase(APP, "ready", 1100);
    rig.phase(UNSELECTED, "secret", 1100);
    rig.annotations.ended(APP, 1200);
    let batch = &rig.cut(2000).batches[0];
    assert_eq!(batch.processes.len(), 1);
    assert_eq!(batch.string(batch.processes[0].phases[0].name), "ready");
    assert!(rig.cut(3000).batches[0].processes.is_empty());
}

/// ```text
/// app         ──load──┬────────────ready──╳
/// child               └─exec─┬──╳
/// grandchild                 └──s─────────s──────|──s
/// ```
#[test]
fn parent_phases_come_from_the_nearest_annotated_ancestor_even_after_its_exit() {
    let mut rig = Rig::new();
    rig.phase(APP, "load", 1100);
    rig.start(CHILD, Origin::Forked { parent: APP });
    rig.annotations.ended(CHILD, 1150);
    rig.start(PROGRAM, Origin::Execed { previous: CHILD });
    rig.start(GRANDCHILD, Origin::Forked { parent: PROGRAM });
    rig.annotations.ended(PROGRAM, 1190);
    rig.phase(APP, "ready", 1300);
    rig.annotations.ended(APP, 1350);
    [1200, 1400].into_iter().for_each(|time| rig.sample(GRANDCHILD, 1, time));
    let seen = rig.cut(2000);
    assert_eq!(seen.each(|s| &s.parent_phases), ["load", "load ready"]);
    assert_eq!(seen.each(|s| &s.phases), ["", ""]);
    rig.cut(3000);
    rig.sample(GRANDCHILD, 1, 3500);
    assert_eq!(rig.cut(4000).each(|s| &s.parent_phases), ["load ready"]);
}

#[test]
fn a_parent_that_execs_an_annotated_program_gives_its_phases_to_older_children() {
    let mut rig = Rig::new();
    rig.start(CHILD, Origin::Forked { parent: APP });
    rig.annotations.ended(APP, 1100);
    rig.start(PROGRAM, Origin::Execed { previous: APP });
    rig.phase(PROGRAM, "ready", 1300);
    [1200, 1400].into_iter().for_each(|time| rig.sample(CHILD, 1, time));
    rig.sample(PROGRAM, 1, 1400);
    assert_eq!(rig.cut(2000).each(|s| &s.parent_phases), ["", "ready", ""]);
}

#[test]
fn ended_processes_are_forgotten() {
    let mut rig = Rig::new();
    for generation in 1..1000 {
        let (parent, child) = (ImageId(generation), ImageId(generation + 1));
        rig.phase(parent, "ready", START + generation);
        rig.start(child, Origin::Forked { parent });
        rig.annotations.ended(parent, START + generation);
    }
    rig.cut(3000);
    assert_eq!(rig.annotations.images_known(), 2);
}

#[test]
fn the_threads_and_the_processs_annotations_are_one_set() {
    let mut rig = Rig::new();
    rig.intern(APP, &["flush", "gc", "queue", "tenant"]);
    let mut state = state(&["flush", "gc"], &[("queue", 3)]);
    state.process.open.activities[5] = id_of("gc");
    state.process.open.values[0] = Value { name: id_of("queue"), value: 9 };
    state.process.open.values[7] = Value { name: id_of("tenant"), value: -1 };
    rig.doing(APP, 1100, state);
    rig.sample_of(APP, 1, 1200, "work", Annotated::Unreadable);
    let seen = rig.cut(2000);
    assert_eq!(seen.each(|s| &s.activities), ["flush gc", ""]);
    assert_eq!(seen.samples[0].values, [("queue".into(), 3), ("tenant".into(), -1)].into());
    assert_eq!([seen.samples[0].unknown, seen.samples[1].unknown], [false, true]);
}

#[test]
fn names_pass_to_a_fork_but_not_through_an_exec_or_to_the_parent() {
    let mut rig = Rig::new();
    rig.intern(APP, &["inherited"]);
    rig.start(CHILD, Origin::Forked { parent: APP });
    rig.intern(CHILD, &["own"]);
    rig.start(PROGRAM, Origin::Execed { previous: CHILD });
    [APP, CHILD, PROGRAM]
        .into_iter()
        .for_each(|image| rig.doing(image, 1100, state(&["inherited", "own"], &[])));
    let seen = rig.cut(2000);
    assert_eq!(seen.each(|s| &s.activities), ["[unknown] inherited", "inherited own", "[unknown]"]);
    assert_eq!(seen.lost("unknown_name"), 3);
}

#[test]
fn an_attribute_keeps_its_last_value_and_cannot_replace_the_agents() {
    let mut rig = Rig::new();
    for (key, value) in [("startup", "warm"), ("unit", "forged"), ("startup", "cold")] {
        rig.annotations.announced(APP, 1100, &message(kind::ATTRIBUTE, key, value));
    }
    rig.sample(APP, 1, 1050);
    let batch = &rig.cut(2000).batches[0];
    let attributes = batch.processes[0].attributes.iter();
    let pairs: Vec<_> = attributes.map(|a| (batch.string(a.key), batch.string(a.value))).collect();
    assert_eq!(pairs, [("unit", "app.service"), ("startup", "cold")]);
}

#[test]
fn a_value_of_unbounded_variety_is_capped_and_counted() {
    let mut rig = Rig::new();
    rig.ordered = false;
    rig.intern(APP, &["request", "tenant"]);
    for number in 0..1000 {
        rig.doing(APP, 1001 + number, state(&[], &[("request", number as i64), ("tenant", 7)]));
    }
    let seen = rig.cut(3000);
    assert_eq!(seen.samples.len(), MAX_DISTINCT_VALUES + 1);
    assert_eq!(seen.lost("values_folded"), 1000 - MAX_DISTINCT_VALUES as u64);
    assert!(seen.samples.iter().all(|sample| sample.values["tenant"] == 7));
    assert_eq!(seen.batches[0].samples_delivered(), 1000);
}
