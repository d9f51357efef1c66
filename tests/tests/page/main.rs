//! The page, in headless Chromium. The clicks and keys are in `web/test`.

mod recordings;

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use profiler_tests::process::{stdout_of, wait_for};
use profiler_tests::{phaseprof, web};
use recordings::HOSTILE;
use tempfile::tempdir;

use profiler_tests::recording::write;

/// The address of the page that a command writes.
fn page_of(command: &[&str], inputs: &[&Path]) -> String {
    let page = inputs[0].with_extension("html");
    stdout_of(phaseprof().args(command).args(inputs).args(["--format", "html", "-o"]).arg(&page));
    format!("file://{}", page.display())
}

#[test]
fn an_exported_page_answers_clicks_and_keys() {
    let folder = tempdir().unwrap();
    let input = write(folder.path().join("service.pb"), &[recordings::service()]);
    stdout_of(web::in_browser("file").arg(page_of(&["export"], &[&input])));
}

#[test]
fn names_stay_text() {
    let folder = tempdir().unwrap();
    let input = write(folder.path().join("<img src=x>.pb"), &[recordings::hostile()]);
    stdout_of(web::in_browser("hostile").args([&page_of(&["export"], &[&input]), HOSTILE]));
}

#[test]
fn deep_stacks_and_long_names_show_what_matters() {
    let folder = tempdir().unwrap();
    let input = write(folder.path().join("deep.pb"), &[recordings::deep()]);
    stdout_of(web::in_browser("deep").arg(page_of(&["export"], &[&input])));
}

#[test]
fn a_diff_shows_what_grew_and_what_shrank() {
    let folder = tempdir().unwrap();
    let old = write(folder.path().join("old.pb"), &[recordings::old_build(0)]);
    let longer = write(folder.path().join("longer.pb"), [0, 1].map(recordings::old_build));
    let new = write(folder.path().join("new.pb"), &[recordings::new_build()]);
    let by_time = page_of(&["diff", "--fail-above", "50%"], &[&old, &new]);
    let by_rate = page_of(&["diff", "--scale", "rate"], &[&longer, &new]);
    stdout_of(web::in_browser("diff").args([&by_time, &by_rate, HOSTILE]));
}

#[test]
fn report_open_hands_a_private_page_to_the_browser() {
    let folder = tempdir().unwrap();
    let input = write(folder.path().join("service.pb"), &[recordings::service()]);
    let (browser, told) = (folder.path().join("browser"), folder.path().join("browser.told"));
    fs::write(&browser, "#!/bin/sh\nprintf %s \"$1\" >\"$0.new\" && mv \"$0.new\" \"$0.told\"\n")
        .unwrap();
    fs::set_permissions(&browser, fs::Permissions::from_mode(0o755)).unwrap();
    let mut report = phaseprof();
    report.arg("report").arg(&input).arg("--open").env("TMPDIR", folder.path());
    stdout_of(report.env("BROWSER", &browser));

    let opened = wait_for("the browser", || fs::read_to_string(&told).ok());
    assert_eq!(fs::metadata(&opened).unwrap().permissions().mode() & 0o077, 0);
    page_of(&["export"], &[&input]);
    assert!(fs::read(opened).unwrap() == fs::read(input.with_extension("html")).unwrap());

    let failed = report.env("BROWSER", folder.path().join("missing")).output().unwrap();
    let message = String::from_utf8_lossy(&failed.stderr);
    assert!(failed.status.code() == Some(1) && message.contains(".html"), "{message}");
}
