//! The page, in headless Chromium. The clicks and keys are in `web/test`.

mod recordings;

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use profiler_tests::process::{stdout_of, wait_for};
use profiler_tests::shop::{CART_PY, requests, shop};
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
fn a_busy_page_keeps_its_view_and_its_focus() {
    let folder = tempdir().unwrap();
    let [all, draining] =
        ["all", "draining"].map(|it| write(folder.path().join(it), [recordings::busy()]));
    let draining = page_of(&["export", "--pid", "2"], &[&draining]);
    stdout_of(web::in_browser("busy").args([page_of(&["export"], &[&all]), draining]));
}

#[test]
fn the_page_leads_to_the_users_code_and_its_lines() {
    let folder = tempdir().unwrap();
    let [plain, whole] = ["plain", "whole"].map(|it| write(folder.path().join(it), [shop(200)]));
    let sources = folder.path().join("shop");
    fs::create_dir(&sources).unwrap();
    fs::write(sources.join("cart.py"), CART_PY).unwrap();
    let flags = ["export", "--frames", "mine", "--source-dir", sources.to_str().unwrap()];
    let pages = [page_of(&["export"], &[&plain]), page_of(&flags, &[&whole])];
    stdout_of(web::in_browser("own").args(pages).arg(sources));
}

#[test]
fn the_page_selects_requests_and_keeps_idle_waits_apart() {
    let folder = tempdir().unwrap();
    let input = write(folder.path().join("requests.pb"), [requests()]);
    stdout_of(web::in_browser("requests").arg(page_of(&["export"], &[&input])));
}

#[test]
fn a_diff_shows_what_grew_and_what_shrank() {
    let folder = tempdir().unwrap();
    let old = write(folder.path().join("old.pb"), &[recordings::old_build(0)]);
    let longer = write(folder.path().join("longer.pb"), [0, 1].map(recordings::old_build));
    let new = write(folder.path().join("new.pb"), &[recordings::new_build()]);
    let by_time = page_of(&["diff", "--fail-above", "50%"], &[&old, &new]);
    let by_rate = page_of(&["diff", "--scale", "rate"], &[&longer, &new]);
    let grown = write(folder.path().join("grown.pb"), [recordings::growing(1)]);
    let judged = ["--scale=time", "--scale=share", "--off-cpu"].map(|flag| {
        let base = write(folder.path().join(format!("base{flag}")), [recordings::growing(0)]);
        let mut diff = phaseprof();
        diff.args(["diff", flag, "--format=json", "-o"]).arg(base.with_extension("json"));
        stdout_of(diff.args([&base, &grown]));
        page_of(&["diff", flag], &[&base, &grown])
    });
    stdout_of(web::in_browser("diff").args([&by_time, &by_rate, HOSTILE]).args(judged));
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
