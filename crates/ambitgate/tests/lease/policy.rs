//! The root policy, in one home and across replicas.

use std::{fs, thread};

use ambitgate::api::{Caller, Role};
use ambitgate::evidence::Replay;
use ambitgate::lease::{ActionKind, AllowInPolicy, Entry, Init, List, ShowPolicy};
use ambitgate::{Engine, Home};
use ambitgate_testkit::postgres::Postgres;
use serde_json::json;

use crate::Site;

#[test]
fn the_root_policy_caps_each_lease_and_is_never_used_up() {
    let site = Site::new();
    site.set_policy("budget = { steps = 1, fan_out = 1 }");
    for _ in 0..3 {
        let id = site.root(json!({"budget": {"steps": 9}}));
        assert_eq!([site.use_tool(id), site.use_tool(id)], ["allow", "steps_exhausted"]);
    }
}

#[test]
fn a_change_of_policy_is_recorded_once_and_binds_only_later_roots() {
    let site = Site::new();
    let changes = || site.export(false).iter().filter(|it| it["kind"] == "policy.changed").count();
    let asks = || json!({"allow": {"hosts": ["a.test"]}});
    site.set_policy("allow.hosts = ['a.test']\negress.ports = [8443]");
    let before = site.root(asks());
    site.set_policy("# the same\nallow.hosts = ['a.test']\negress.ports = [8443]");
    site.root(asks());
    assert_eq!(changes(), 1);

    site.set_policy("allow.hosts = ['a.test']");
    let (after, child) = (site.root(asks()), site.lease(Some(before), asks()).lease_id);
    let on_8443 = [before, child, after].map(|id| site.check(id, ActionKind::Host, "a.test:8443"));
    assert_eq!((on_8443, changes()), (["allow", "allow", "port_not_allowed"].map(String::from), 2));
    site.audit();
}

#[test]
fn a_lost_or_broken_policy_never_widens() {
    let site = Site::new();
    site.set_policy("allow.tools = ['Grep']");
    assert_eq!(site.refusal(None, json!({})), "R2");
    site.set_policy("allow.tools = 'Grep'");
    assert_eq!(site.engine.call(site.request(None, json!({}))).unwrap_err().code, "policy_invalid");
    fs::remove_file(site.engine.home().policy_file()).unwrap();
    assert_eq!(site.refusal(None, json!({})), "R2");
    assert_eq!(json!(site.engine.call(Init {}).unwrap().policy.allow.tools), json!(["Grep"]));
}

#[test]
fn allowing_keeps_comments_defaults_and_every_concurrent_entry() {
    let site = Site::new();
    site.set_policy("\u{feff}# mine\r\n[allow]\r\nhosts = [\r\n  'a.test' # first\r\n]\r\n");
    let allow = |list, value: &str| {
        site.engine.call(AllowInPolicy {
            entries: vec![Entry { list, value: value.into() }],
            lift: vec![],
        })
    };
    thread::scope(|scope| {
        for host in ["a.test", "b.test", "c.test", "d.test"] {
            scope.spawn(|| allow(List::Hosts, host).unwrap());
        }
    });
    allow(List::Commands, "zig").unwrap();
    allow(List::Providers, "http://127.0.0.1:8000").unwrap();
    allow(List::Resolve, "wiki.test=10.0.0.7").unwrap();
    assert_eq!(allow(List::Commands, "curl").unwrap_err().code, "entry_denied");
    assert_eq!(allow(List::Hosts, "B.test").unwrap_err().code, "policy_invalid");

    let policy = site.engine.call(ShowPolicy {}).unwrap().policy;
    assert_eq!((policy.allow.hosts.len(), policy.providers.len()), (4, 16));
    assert!(
        ["git", "zig"].iter().all(|name| policy.allow.commands.contains(&name.parse().unwrap()))
    );
    let text = fs::read_to_string(site.engine.home().policy_file()).unwrap();
    assert!(text.contains("# mine") && text.contains("'a.test', # first"), "{text}");
}

fn allow_host(host: String) -> AllowInPolicy {
    AllowInPolicy { entries: vec![Entry { list: List::Hosts, value: host }], lift: vec![] }
}

#[test]
fn allowing_never_leaves_a_policy_too_large_to_read() {
    let site = Site::new();
    site.set_policy(&format!("#{}\n", " ".repeat((4 << 20) - 2)));
    assert!(site.engine.call(allow_host("a.test".into())).unwrap_err().reason.contains("4 MiB"));
    site.root(json!({}));
}

#[test]
fn replicas_share_what_is_allowed_unless_they_have_files() {
    let Some(server) = Postgres::start() else { return };
    let site = Site::new();
    let replica = |name| {
        let home = Home::locate(Some(&site.path(name))).unwrap();
        Engine::open_store(home, Some(&server.url())).unwrap()
    };
    let first = replica("first");
    fs::create_dir(site.path("second")).unwrap();
    std::os::unix::fs::symlink(site.path("first/keys"), site.path("second/keys")).unwrap();
    let replicas = [first, replica("second")];

    // Neither another edit nor an issue, made from the policy before, may undo an edit.
    thread::scope(|scope| {
        for (name, engine) in ["a", "b"].into_iter().zip(&replicas) {
            let edits = (0..10).map(move |n| allow_host(format!("{name}{n}.test")));
            scope.spawn(|| edits.for_each(|edit| drop(engine.call(edit).unwrap())));
            let issue = |_| drop(engine.call(site.request(None, json!({}))).unwrap());
            scope.spawn(move || (0..30).for_each(issue));
        }
    });
    let hosts = || {
        replicas
            .each_ref()
            .map(|engine| ambitgate::lease::policy(engine).unwrap().allow.hosts.len())
    };
    assert_eq!(hosts(), [20; 2]);
    assert_eq!(replicas[0].call(Replay::default()).unwrap().mismatched, 0);

    let admin = Caller::Token { id: "1".into(), name: None, role: Role::Admin };
    assert_eq!(replicas[0].call_as(&admin, Init {}).unwrap_err().code, "policy_not_shared");
    replicas[0].call(Init {}).unwrap();
    assert_eq!(
        replicas[0].call(allow_host("c.test".into())).unwrap_err().code,
        "policy_not_shared"
    );
    assert_eq!(hosts(), [20; 2]);
}
