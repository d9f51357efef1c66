use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::config::Config;
use crate::model::{Pod, Trigger, cmdline_of};

const SECOND: u64 = 1_000_000_000;

fn selector(text: &str) -> Selector {
    Selector::for_agent(&Config::parse(text, Path::new("agent.toml")).unwrap())
}

fn facts(exe: &str, cmdline: &str) -> Facts {
    Facts { exe: exe.into(), cmdline: cmdline_of(cmdline.as_bytes()), ..Facts::default() }
}

fn type_of(selector: &mut Selector, facts: &Facts) -> Option<String> {
    selector.decide(&Claims::default(), facts).map(|typed| typed.name.to_string())
}

fn policy(settings: &str) -> Arc<Policy> {
    selector(&format!("[[type]]\nname = 'a'\n{settings}")).policy_of("a").unwrap().clone()
}

#[test]
fn claims_and_rules_rank_in_order() {
    let mut selector = selector(
        "type = [{ name = 'tag' }, { name = 'declared' }, { name = 'environment' },
                 { name = 'inherited' }, { name = 'rule', match = { exe = '*/app' } }]",
    );
    let claim = |name: &str| Some(name.into());
    let mut claims = Claims {
        tag: claim("tag"),
        declared: claim("declared"),
        environment: claim("environment"),
        inherited: claim("inherited"),
        ..Claims::default()
    };
    let mut winner = |claims: &Claims, exe| selector.decide(claims, &facts(exe, "")).unwrap().name;
    assert_eq!(&*winner(&claims, "/app"), "tag");
    claims.tag = None;
    assert_eq!(&*winner(&claims, "/app"), "declared");
    claims.declared = claim("invented");
    assert_eq!(&*winner(&claims, "/app (deleted)"), "rule");
    assert_eq!(&*winner(&claims, "/other"), "environment");
    claims.environment = None;
    assert_eq!(&*winner(&claims, "/other"), "inherited");
}

#[test]
fn a_fallback_is_never_inherited() {
    let defaults = Defaults::new(7, true);
    let mut selector = Selector::new(None, Fallback::ExecutableName, defaults);
    let typed = selector.decide(&Claims::default(), &facts("/bin/gzip", "")).unwrap();
    assert_eq!((&*typed.name, typed.inheritable, typed.policy.frequency), ("gzip", false, 7));
    assert_eq!(typed.policy.window(1, 5, 9).unwrap().trigger, Trigger::Manual);
}

#[test]
fn users_match_by_name_or_number() {
    let mut selector = selector(
        "type = [{ name = 'a', match = { user = 'ro?t' } }, { name = 'b', match = { user = 77 } }]",
    );
    let types = [0, 77, 78].map(|uid| type_of(&mut selector, &Facts { uid, ..Facts::default() }));
    assert_eq!(types, [Some("a".into()), Some("b".into()), None]);
}

#[test]
fn a_capture_gives_a_bounded_number_of_names() {
    let mut selector = selector("[[type]]\nname = 'job-$1'\nmatch.cmdline_regex = 'job (.+)'");
    let mut name = |job: u32| type_of(&mut selector, &facts("/x", &format!("job {job}"))).unwrap();
    assert!((0..64).all(|job| name(job) == format!("job-{job}")));
    assert_eq!([name(64), name(65), name(3)], ["job-other", "job-other", "job-3"]);
    assert!(selector.policy_of("job-3").is_some() && selector.policy_of("job-$1").is_none());
}

fn in_pod(details: PodDetails) -> Claims {
    let pod = Arc::new(Pod { namespace: "shop".into(), details: Some(details), ..Pod::default() });
    let placement = Some(Placement { pod, container_name: Some("container".into()) });
    Claims { placement, ..Claims::default() }
}

#[test]
fn a_service_has_its_best_name_unless_a_released_source_gives_one() {
    let mut selector = selector("rule_sets = ['services']\ntype = [{ name = 'parents' }]");
    let mut claims = in_pod(PodDetails::default());
    claims.variables = Some(Arc::new(Variables::of(b"OTEL_SERVICE_NAME=a\x1bb")));
    claims.inherited = Some("parents".into());
    let mut facts = Facts {
        cgroup: "/system.slice/unit.service".into(),
        script: Some("app.py".into()),
        comm: "gunicorn: worke".into(),
        ..facts("/bin/python3.11 (deleted)", "")
    };
    type TakeAway = fn(&mut Claims, &mut Facts);
    let steps: [(&str, TakeAway); 7] = [
        ("parents", |claims, _| claims.inherited = None),
        ("a_b", |claims, _| claims.variables = None),
        ("container", |claims, _| claims.placement = None),
        ("unit", |_, facts| facts.cgroup.clear()),
        ("app.py", |_, facts| facts.script = None),
        ("gunicorn", |_, facts| facts.comm = "python3".into()),
        ("python3.11", |_, facts| facts.exe.clear()),
    ];
    for (wanted, take_away) in steps {
        let typed = selector.decide(&claims, &facts).unwrap();
        assert_eq!((&*typed.name, typed.inheritable), (wanted, wanted == "parents"));
        take_away(&mut claims, &mut facts);
    }
    assert!(selector.decide(&claims, &facts).is_none());
}

#[test]
fn services_have_a_bounded_number_of_names_and_idle_ones_make_room() {
    let mut selector = selector("rule_sets = ['services']");
    let name = |selector: &mut Selector, number: u32| {
        type_of(selector, &facts(&format!("/bin/p{number}"), "")).unwrap()
    };
    assert!((0..64).all(|number| name(&mut selector, number) == format!("p{number}")));
    assert_eq!([name(&mut selector, 64), name(&mut selector, 3)], ["other", "p3"]);
    let service = Facts { cgroup: "/web.service".into(), ..facts("/bin/p65", "") };
    assert_eq!(type_of(&mut selector, &service).unwrap(), "web");
    let mut sweep = |seconds: u64| selector.sweep(["p0"].into_iter(), seconds * SECOND);
    assert_eq!([sweep(1), sweep(600), sweep(601)], [false, false, true]);
    assert!((64..127).all(|number| name(&mut selector, number) == format!("p{number}")));
    assert_eq!([name(&mut selector, 127), name(&mut selector, 0)], ["other", "p0"]);
}

#[test]
fn a_pods_annotations_outrank_rules_on_its_labels() {
    let mut selector = selector(
        "kubernetes.node = 'n'\n[[type]]\nname = 'listed'\n[[type]]\nname = 'web'
         match = { namespace = 'sh*', container_name = 'c*', pod_label = { k8s.app = 'w*' } }",
    );
    let mut name = |label: &str, annotation: Option<&str>, is_opted_out| {
        let labels = [("k8s.app".into(), label.into())].into();
        let process_type = annotation.map(Into::into);
        let claims =
            in_pod(PodDetails { labels, process_type, is_opted_out, ..Default::default() });
        selector.decide(&claims, &facts("/app", "")).map_or("".into(), |typed| typed.name)
    };
    assert_eq!([&*name("web", None, false), &*name("db", None, false)], ["web", ""]);
    assert_eq!(&*name("web", Some("listed"), false), "listed");
    assert_eq!(&*name("web", Some("unlisted"), false), "web");
    assert_eq!(&*name("web", Some("listed"), true), "");
}

#[test]
fn a_file_sets_the_policy_of_a_rule_sets_type() {
    let mut selector = selector(
        "rule_sets = ['chromium']\n[defaults]\nenabled = false\nfrequency = 999
         [[type]]\nname = 'network'\nenabled = true\nonly_threads = ['io']\nfrequency = 49",
    );
    let child = facts("/lib/chromium", "chromium\0--type=utility\0--utility-sub-type=network.x\0");
    let policy = selector.decide(&Claims::default(), &child).unwrap().policy;
    assert!(policy.samples_thread(&policy.thread_type(None, "Chrome_ChildIOT", None, false)));
    assert!(!policy.samples_thread(&policy.thread_type(None, "chromium", None, true)));
    assert_eq!(selector.policy_of("renderer").unwrap().window(1, 0, 0), None);
    assert_eq!(selector.highest_frequency(), 49);
}

#[test]
fn rule_sets_know_their_programs_titles() {
    let mut selector = selector("rule_sets = ['postgresql', 'nginx']");
    for (exe, title, wanted) in [
        ("/bin/postgres", "/bin/postgres\0-D\0data\0", "postgres"),
        ("/bin/postgres", "postgres: 15/main: checkpointer \0\0", "pg-checkpointer"),
        ("/bin/postgres", "postgres: io worker 0", "pg-io-worker"),
        ("/bin/postgres", "postgres: archiver shop [local] idle", "pg-backend"),
        ("/bin/postgres", "postgres: app shop ::1(5100) SELECT", "pg-backend"),
        ("/bin/postgres", "postgres: walsender app ::1(5100) streaming", "pg-walsender"),
        ("/sbin/nginx", "nginx: worker process is shutting down", "nginx-worker"),
        ("/sbin/nginx", "nginx: master process nginx", "nginx-master"),
    ] {
        assert_eq!(type_of(&mut selector, &facts(exe, title)).as_deref(), Some(wanted), "{title}");
    }
}

#[test]
fn an_explanation_judges_every_rule() {
    let mut selector = selector(
        "[[type]]\nname = 'a'\nmatch.comm = 'db'\n[[type]]\nname = 'b'\nmatch.exe = '/app'
         [[type]]\nname = 'c'\nmatch.exe = '*'",
    );
    let claims = Claims { declared: Some("x".into()), ..Claims::default() };
    let text = selector.explain(&claims, &facts("/app", "app \x1b[2J")).to_string();
    for line in [
        r#"declaration: "x" is ignored"#,
        r#"rule "a" (agent.toml:1): comm does not match 'db'"#,
        r#"rule "b" (agent.toml:4): matches, and wins"#,
        r#"rule "c" (agent.toml:7): matches, but loses"#,
    ] {
        assert!(text.contains(line), "{text}");
    }
    assert!(!text.contains('\x1b'));
}

#[test]
fn a_startup_window_is_followed_by_what_the_type_asks() {
    let trigger = |settings, time| policy(settings).window(1, SECOND, time).map(|it| it.trigger);
    assert_eq!(trigger("", 0), Some(Trigger::Continuous));
    assert_eq!(trigger("startup = '2s'", 3 * SECOND - 1), Some(Trigger::Startup));
    assert_eq!(trigger("startup = '2s'", 3 * SECOND), None);
    assert_eq!(trigger("startup = '2s'\ncontinuous = true", 3 * SECOND), Some(Trigger::Continuous));
}

#[test]
fn the_fraction_and_the_offsets_are_spread_over_processes() {
    let policy = policy("fraction = 0.25\nperiodic = { every = '11s', duration = '1s' }");
    let windows: Vec<Window> = (0..8000).filter_map(|seed| policy.window(seed, 0, 0)).collect();
    assert!((1800..2200).contains(&windows.len()), "{}", windows.len());
    for second in 0..10 {
        let count = windows.iter().filter(|window| window.start_ns / SECOND == second).count();
        assert!((130..270).contains(&count), "{count} start in second {second}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::with_cases(64)
    })]

    #[test]
    fn each_period_has_one_whole_window(seed: u64, start in 0..1u64 << 50, seconds in 1..=10u64) {
        let policy = policy(&format!("periodic = {{ every = '10s', duration = '{seconds}s' }}"));
        let mut time = start;
        for period in 0..20 {
            let window = policy.window(seed, start, time).unwrap();
            prop_assert_eq!(window.end_ns - window.start_ns, seconds * SECOND);
            prop_assert_eq!((window.start_ns - start) / (10 * SECOND), period);
            prop_assert_eq!(policy.window(seed, start, window.end_ns - 1), Some(window));
            time = window.end_ns;
        }
    }
}
