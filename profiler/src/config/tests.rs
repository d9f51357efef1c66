use super::*;

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, Path::new("/etc/agent.toml")).map_err(|usage| usage.0)
}

#[track_caller]
fn assert_refused(text: &str, line: usize, advice: &str) {
    let message = parse(text).expect_err("a mistake");
    assert!(message.contains(&format!("agent.toml, line {line}:")), "{message}");
    assert!(message.contains(advice), "{message}");
}

#[test]
fn a_mistake_has_its_line_and_a_suggestion() {
    assert_refused("\nfrequncy = 9", 2, "did you mean `frequency`?");
    assert_refused("frequency = 0", 1, "from 1 to 10000");
    assert_refused("batch_interval = 10", 1, "give a unit");
    assert_refused("spool_limit = 'lots'", 1, "256MiB");
    assert_refused("cpu_budget = 2", 1, "\"2%\"");
    assert_refused("rule_sets = ['postgres']", 1, "did you mean `postgresql`?");
    assert_refused("[[upload]]\nurl = 'localhost:4242'", 2, "http://");
    assert_refused("[[upload]]\nurl = 'http://a'\n[[upload]]\nurl = 'http://a/'", 3, "twice");
    assert_refused("[[upload]]\nurl = 'http://a'\nids = false", 3, "always carries ids");
    assert_refused("\n[[type]]\nenabled = true", 2, "no name");
    let rule = |rest: &str| format!("[[type]]\nname = 'a'\n{rest}");
    assert_refused(&rule("match = { cmdline = 'x' }"), 3, "did you mean `cmdline_regex`?");
    assert_refused(&rule("match = { cmdline_regex = '(x' }"), 3, "unclosed group");
    assert_refused(&rule(r#"match = { cmdline_regex = "a\.b" }"#), 3, "single quotes");
    assert_refused(&rule("periodic = { every = '1s', duration = '2s' }"), 3, "shorten");
    assert_refused(&rule("fraction = 10"), 3, "at most 1");
}

#[test]
fn slips_of_toml_are_named() {
    assert_refused("[type]\nname = 'a'", 1, "two brackets");
    assert_refused("[[type]]\nname = 'a'\nspool_dir = '/a'", 3, "above the first [table]");
    assert_refused("[[type]]\nname = 'a'\nmatch = '*/a'", 3, "write a table");
    assert_refused("[[type]]\nname = 'a'\nperiodic = '5m'", 3, "every =");
    assert_refused("[[type]]\nname = 'a'\nenabled = 'true'", 3, "no quotes");
    assert_refused("rule_sets = 'nginx'", 1, "write a list");
    assert_refused("batch_interval = 10s", 1, "\"10s\"");
    assert_refused("host = “a”", 1, "curly");
    assert_refused("host\u{a0}= 'a'", 1, "no-break space");
    assert_refused("spool_dir = '~/spool'", 1, "not expanded");
    assert_refused("spool_limit = '100B'", 1, "at least");
}

#[test]
fn a_rule_that_can_never_match_is_refused() {
    let rule = |conditions: &str| format!("[[type]]\nname = 'a'\nmatch = {{ {conditions} }}\n");
    assert_refused(&rule("exe = 'nginx'"), 3, r#"`exe = "*/nginx"`"#);
    assert_refused(&rule("comm = 'Chrome_ChildIOThread'"), 3, r#""Chrome_ChildIOT""#);
    assert_refused(&rule("cmdline_regex = 'checkpointer $'"), 3, "trimmed");
    let (wide, narrow) = (rule("exe = '*/db'"), rule("exe = '/bin/db', user = 'db'"));
    assert_refused(&format!("{wide}{narrow}"), 6, "at agent.toml:1 takes all");
    parse(&format!("{narrow}{wide}")).unwrap();
    assert_refused(&rule("cmdline_regex = '(a)'").replace("'a'", "'x-$2'"), 2, "capture");
}

#[test]
fn receivers_that_differ_only_in_their_query_are_refused() {
    let upload = |key: u8| format!("[[upload]]\nurl = 'https://host/in?key={key}'\n");
    assert_refused(&(upload(1) + &upload(2)), 3, "listed twice");
}

#[test]
fn a_password_stays_out_of_the_message() {
    for line in ["url = 'https://me:hunter2@host'", "token = 'hunter2'"] {
        let message = parse(&format!("[[upload]]\n{line}")).unwrap_err();
        assert!(message.contains("token_file") && !message.contains("hunter2"), "{message}");
    }
    let message = parse("[[upload]]\nheader = { Authorization = 'Bearer hunter2' }").unwrap_err();
    assert!(message.contains("`headers`") && !message.contains("hunter2"), "{message}");
}

#[test]
fn byte_order_marks_and_line_endings_change_nothing() {
    let text = "frequency = 7\n[[type]]\nname = 'café'\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big_endian: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let (twice, appended) = (format!("\u{feff}{windows}"), [&utf16[..], b"\n"].concat());
    let old_mac = text.replace('\n', "\r");
    let utf8 = [&windows, &twice, &old_mac].map(|it| it.as_bytes());
    for bytes in utf8.into_iter().chain([&utf16[..], &big_endian, &appended]) {
        assert_eq!(file::decode(bytes, Path::new("a")).unwrap(), text);
    }
    assert!(file::decode(b"\n# caf\xe9", Path::new("a")).unwrap_err().0.contains("line 2"));
}

#[test]
fn reads_units_paths_and_addresses() {
    let config = parse(
        "spool_limit = '1.5 MiB'\ncpu_budget = '2%'\nmetrics_listen = 9464\nspool_dir = 'spool'
         [[upload]]\nurl = 'https://host/base/'\nprotocol = 'otlp'\ntoken_file = 'token'
         [[upload]]\nurl = 'http://host/v1/batches'",
    );
    let config = config.unwrap();
    assert_eq!((config.spool_limit, config.budget.cpu), (3 << 19, 0.02));
    assert_eq!(config.metrics_listen, "127.0.0.1:9464".parse().ok());
    assert_eq!(config.spool_dir, Path::new("/etc/spool"));
    assert_eq!(config.uploads[0].url.as_str(), "https://host/base/v1development/profiles");
    assert_eq!(config.uploads[0].token_file, Some("/etc/token".into()));
    assert_eq!(config.uploads[1].url.as_str(), "http://host/v1/batches");
}

#[test]
fn attributes_are_text_and_their_keys_may_have_dots() {
    let config = parse("attributes = { service.version = '1.10', shard = 3 }").unwrap();
    let pairs = [("service.version", "1.10"), ("shard", "3")];
    assert_eq!(*config.attributes, pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
    assert_refused("\nattributes = { version = 1.10 }", 2, "put it in quotes");
    assert_refused("attributes = ['env=prod']", 1, "as in `attributes = {");
    assert_refused("attributes = { 'a=b' = 'c' }", 1, "no =");
    assert_refused("attributes = { a.b = 'c', 'a.b' = 'd' }", 1, "twice");
    assert_refused("[[type]]\nname = 'a'\nattributes = { env = '' }", 3, "1 to 256");
}

#[test]
fn rules_on_units_and_pods_are_checked() {
    let rule = |conditions: &str| format!("[[type]]\nname = 'a'\nmatch = {{ {conditions} }}\n");
    assert_refused(&rule("unit = 'nginx'"), 3, r#""nginx.service""#);
    assert_refused(&rule("namespace = 'shop'"), 3, "add a [kubernetes] table");
    let in_cluster = |rules: String| rules + "[kubernetes]\nnode = 'n1'";
    for labels in ["'app'", "'app!=web'", "'a=1,b=2'", "{}"] {
        assert_refused(&in_cluster(rule(&format!("pod_label = {labels}"))), 3, "pod_label = {");
    }
    assert_refused(&in_cluster(rule("namespace = '*'") + &rule("namespace = 'a'")), 6, "takes all");
    let config = parse(&in_cluster(rule("namespace = '*'") + &rule("comm = 'a'"))).unwrap();
    assert_eq!(config.host.as_deref(), Some("n1"));
    assert_refused("[kubernetes]\nnode = 'a,b=c'", 1, "kubectl get nodes");
    assert_refused("kubernetes = true", 1, "`[kubernetes]`");
}
