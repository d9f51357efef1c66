use profiler_proto::Batch;
use profiler_proto::example::{self, BatchBuilder};

use super::document::Measure;
use super::*;

fn document(batches: &[Batch], filter: &Filter) -> Document {
    let mut page = Page::new("test", filter);
    for batch in batches {
        filter.visit(batch, &mut page).unwrap();
    }
    page.finish()
}

fn rows(document: &Document, wanted: impl Fn(&document::Context) -> bool) -> Vec<usize> {
    let contexts = document.samples.context.iter().enumerate();
    let rows = contexts.filter(|&(_, &index)| wanted(&document.contexts[index as usize]));
    rows.map(|(row, _)| row).collect()
}

fn count(document: &Document, measure: Measure) -> u64 {
    let rows = rows(document, |context| context.measure == measure);
    rows.iter().map(|&row| document.samples.count[row]).sum()
}

/// Root first.
fn stack(document: &Document, row: usize) -> String {
    let (tree, leaf) = (&document.tree, document.samples.node[row] as usize);
    let mut names = Vec::new();
    for node in (1..=leaf).rev() {
        if tree.depth[node] as usize + names.len() == tree.depth[leaf] as usize {
            let function = document.places.function[tree.place[node] as usize];
            names.insert(0, document.functions.name[function as usize].as_str());
        }
    }
    names.join(";")
}

#[test]
fn lanes_can_be_an_attributes_values() {
    let in_pod = BatchBuilder::new(0).process(1, "web").attribute("pod", "web-1").sample("a", 1);
    let (batch, filter) = (in_pod.process(2, "sshd").sample("b", 1).build(), Filter::default());
    let mut page = Page::new("test", &filter).by(Some("pod"));
    filter.visit(&batch, &mut page).unwrap();
    let lanes: Vec<_> = page.finish().processes.into_iter().map(|it| it.r#type).collect();
    assert_eq!(lanes, ["web-1", "(none)"]);
}

#[test]
fn batches_share_one_tree_and_their_lanes() {
    let one = document(&[example::service(0)], &Filter::default());
    let two = document(&[example::service(1), example::service(0)], &Filter::default());
    assert_eq!((count(&two, Measure::Cpu), count(&two, Measure::OffCpu)), (400, 2));
    assert_eq!((two.tree.depth.len(), two.threads.len()), (one.tree.depth.len(), 3));
    assert_eq!((two.duration_ms, two.lost[0].count, two.markers.len()), (20_000.0, 6, 4));
    let cut = rows(&one, |context| context.stack_end != "root");
    assert!(stack(&one, cut[0]).starts_with("[cut short: no_frame_pointer];app+0x"));
}

#[test]
fn a_sample_with_no_time_lies_within_its_phase() {
    let document = document(&[example::service(0)], &Filter::default());
    let [row] = rows(&document, |context| context.phase == "startup/cache")[..] else { panic!() };
    assert_eq!(stack(&document, row), "main;warm_cache;hash");
    assert_eq!((document.samples.start[row], document.samples.end[row]), (150.0, 400.0));
}

#[test]
fn hangs_are_shown_once_and_apart_whether_or_not_they_are_asked_for() {
    let batch = BatchBuilder::new(0).ordered(true).process(1, "app").sample("main;work", 10);
    let batch = [batch.trigger("hang").thread(1, "main", "main").sample("main;stuck", 5).build()];
    let asked = Filter::from_pairs([("trigger", "hang")]).unwrap();
    for (filter, cpu) in [(Filter::default(), 10), (asked, 0)] {
        let document = document(&batch, &filter);
        assert_eq!((count(&document, Measure::Cpu), count(&document, Measure::Hang)), (cpu, 5));
        let hangs: Vec<_> = document.hangs.iter().map(|hang| (hang.start, hang.end)).collect();
        assert_eq!(hangs, [(100.0, 140.0)]);
    }
}

#[test]
fn processes_past_the_limit_share_a_lane() {
    let add = |batch: BatchBuilder, pid| batch.process(pid, "cgi").sample("main", 1);
    let batch = (1..=2500).fold(BatchBuilder::new(0), add).build();
    let document = document(&[batch], &Filter::default());
    assert_eq!((document.processes.len(), count(&document, Measure::Cpu)), (2001, 2500));
    assert_eq!(document.processes[2000].pid, None);
}

#[test]
fn an_empty_input_still_gives_a_page() {
    let mut html = Vec::new();
    document(&[], &Filter::default()).write_html(&mut html).unwrap();
    assert!(String::from_utf8(html).unwrap().contains(r#"type="text/plain">H4sI"#));
    assert!(collector_html().contains(r#"type="text/plain"></script>"#));
}

#[test]
fn a_page_that_would_fill_the_memory_is_refused() {
    let name = "x".repeat(1 << 20);
    let batch = BatchBuilder::new(0).process(1, "app").marker(&name, 0).build();
    let mut page = Page::new("test", &Filter::default());
    let error = (0..300).find_map(|_| Filter::default().visit(&batch, &mut page).err());
    assert_eq!(error.map(|error| error.kind()), Some(io::ErrorKind::OutOfMemory));
}
