//! Reading `policy.toml`.

use ambitgate_core::lease::{DEFAULT_POLICY, Policy};
use serde_json::json;

#[test]
fn the_default_has_the_contracts_providers_and_denied_commands() {
    let (policy, parent) = (Policy::default(), Policy::default().as_parent());
    assert_eq!((policy.providers.len(), parent.allow.hosts.len()), (15, 14));
    assert!(parent.allow.hosts.contains(&"127.0.0.1".parse().unwrap()));
    let denied = ["sudo", "su", "docker", "ssh", "curl", "wget", "launchctl", "systemctl"];
    assert_eq!(json!(parent.deny.commands), json!(denied));
    assert_eq!(json!(parent.budget), json!({"depth": 4, "fan_out": 8}));
}

#[test]
fn a_key_that_is_left_out_takes_its_default_and_one_that_is_given_replaces_it() {
    let policy = Policy::parse(b"[deny]\ncommands = []\n[budget]\ncost_usd = 2").unwrap();
    assert_eq!(policy.deny.commands, []);
    assert_eq!(policy.deny.paths, Policy::default().deny.paths);
    assert_eq!((policy.budget.cost_usd, policy.budget.depth), (Some(2.0), 4));
    assert_eq!(Policy::parse(policy.to_toml().as_bytes()).unwrap(), policy);
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", DEFAULT_POLICY.replace('\n', "\r\n"));
    assert_eq!(Policy::parse(saved.as_bytes()).unwrap(), Policy::default());
}

#[test]
fn only_the_origin_of_a_provider_is_kept() {
    let policy =
        Policy::parse(b"providers = ['https://user:pw@API.Example.com./v1?key=k']").unwrap();
    assert_eq!(json!(policy.providers), json!(["https://api.example.com."]));
    assert_eq!(
        (policy.providers[0].host().as_str(), policy.providers[0].port()),
        ("api.example.com", 443)
    );
}

#[test]
fn a_fault_names_its_line_and_its_remedy() {
    for (text, expected) in [
        ("alow = 1", "unknown field `alow`"),
        ("allow.host = []", "unknown field `host`"),
        ("allow = 1", "expected a table"),
        ("allow.hosts = ['a', 'HTTPS://B.test']", "write `b.test`"),
        ("allow.commands = ['git status']", "grants more"),
        ("deny.hosts = ['127.1']", "another spelling of `127.0.0.1`"),
        ("budget.depth = 17", "from 0 to 16"),
        ("budget.cost_usd = nan", "finite"),
        ("budget.cost_usd = -1", "0 or more"),
        ("lifetime = '0s'", "not a length of time"),
        ("providers = ['api.example.com']", "not a URL"),
        ("providers = ['htps://api.example.com:443']", "not a URL"),
        ("egress.ports = [0]", "from 1 to 65535"),
        ("egress.resolve = { '*.test' = '10.0.0.1' }", "not one name"),
        ("sandbox.read_only = ['tools']", "must start with"),
        ("credentials.'a b' = { env = 'A', hosts = ['a.test'] }", "not a credential's name"),
        ("credentials.a = { env = 'sk-123', hosts = ['a.test'] }", "never its value"),
        ("credentials.a = { env = 'A', hosts = ['*'] }", "cannot be `*`"),
        ("credentials.a = { env = 'A', hosts = ['a.test'], file = 'key' }", "must start with"),
        ("credentials.a = { env = 'A', hosts = ['a.test'], file = '/k', command = 'k' }", "both"),
        ("credentials.a = { env = 'A', hosts = ['a.test'], meter = 'x' }", "`anthropic`"),
        ("prices.m = { input = -1, output = 1 }", "dollars for a million"),
        ("prices.m = { input = 1 }", "`output`"),
        ("prices.m = { input = 1, input = 2 }", "duplicate key `input`"),
        ("[allow", "expected `]`"),
    ] {
        let error = Policy::parse(format!("# mine\n{text}").as_bytes()).unwrap_err();
        assert!(error.line == 2 && error.message.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_credential_exists_only_where_it_is_written_and_is_then_a_tool_to_grant() {
    let tools = |policy: &Policy| {
        let tools = policy.as_parent().allow.tools.into_iter().map(|tool| tool.to_string());
        Vec::from_iter(tools.filter(|tool| tool.starts_with("credential:")))
    };
    assert!(tools(&Policy::default()).contains(&"credential:anthropic".into()));
    let without = Policy::parse(b"").unwrap();
    assert!(tools(&without).is_empty() && json!(without).get("credentials").is_none());
    let text = "credentials.a = { env = 'A', hosts = ['a.test'], command = ['pass', 'a'] }
        prices.'m-1.5' = { input = 3, output = 15 }";
    let policy = Policy::parse(text.as_bytes()).unwrap();
    assert_eq!(tools(&policy), ["credential:a"]);
    assert_eq!(Policy::parse(policy.to_toml().as_bytes()).unwrap(), policy);
}
