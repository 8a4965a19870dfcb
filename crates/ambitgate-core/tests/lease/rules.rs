//! The root policy's rules for requests, tools and commands.

use ambitgate_core::lease::{Action, Grant, Policy, Verdict};
use fastrand::Rng;
use serde_json::{Value, json};

const POLICY: &str = r#"
rule = [
    { host = "api.test", methods = ["GET", "HEAD"] },
    { host = "api.test", methods = ["POST"], path = "/repos/acme/*/pulls", needs = "open-pr" },
    { host = "api.test", methods = ["put"], path = "/projects/acme%2Fapp/**" },
    { host = "*.open.test", path = "/admin/**", needs = "admin" },
    { host = "*.open.test", methods = ["DELETE"], needs = "delete" },
    { host = "*.open.test" },
    { tool = "refund", when = { "/amount" = { minimum = 0, maximum = 100 } } },
    { tool = "refund", needs = "large" },
    { tool = "deploy", when = { "/to/0/stage" = { enum = ["prod", 1] } }, needs = "prod" },
    { tool = "deploy" },
    { tool = "pay", when = { "/to" = { const = 9007199254740993 }, "/a~1b" = { pattern = "^x+$" } } },
    { command = "git", arguments = ["push", "--force"], needs = "force" },
    { command = "git", arguments = ["push"], needs = "push" },
    { command = "git" },
    { command = "kubectl", arguments = ["get"] },
    { command = "kubectl", arguments = ["delete", "-n", "prod"], needs = "prod" },
    { command = "kubectl", arguments = ["delete", "pod"] },
    { command = "cargo", arguments = ["publish"], needs = "publish" },
    { command = "cargo" },
    { command = "rm", arguments = ["-rf"], needs = "wipe" },
    { command = "rm" },
]"#;

fn policy() -> Policy {
    Policy::parse(POLICY.as_bytes()).unwrap()
}

/// The tools that the call needs, `free` for none, or `denied`.
fn needs(policy: &Policy, action: &Action, input: &Value) -> String {
    let matched = policy.match_call(action, Some(input)).unwrap();
    let tools: Vec<_> = policy.needs(&matched).iter().map(ToString::to_string).collect();
    match matched == Default::default() {
        true => "denied".into(),
        false if tools.is_empty() => "free".into(),
        false => tools.join(" "),
    }
}

/// `METHOD PATH [NAME:VALUE]`.
fn request(policy: &Policy, host: &str, line: &str) -> String {
    let words: Vec<_> = line.split(' ').collect();
    let headers: Value = words[2..].iter().map(|it| it.split_once(':').unwrap()).collect();
    let input = json!({"method": words[0], "path": words[1], "headers": headers});
    needs(policy, &Action::host(host), &input)
}

/// `$` is a word that is not known.
fn command(policy: &Policy, line: &str) -> String {
    let argv: Vec<_> = line.split(' ').map(|word| (word != "$").then_some(word)).collect();
    let name = line.split([' ', '-']).next().unwrap();
    needs(policy, &Action::command(name), &json!({"argv": argv}))
}

#[test]
fn a_request_gets_only_what_a_rule_allows_under_every_reading() {
    let policy = policy();
    for (line, expected) in [
        ("GET /anything/../at%2Fall?x=1", "free"),
        ("POST /repos/acme/app/pulls", "open-pr"),
        ("POST /repos/%61cme/.github/pulls/?draft=/../x", "open-pr"),
        ("POST /repos/acme/app/pulls X-Forwarded-Host:API.test:443", "open-pr"),
        ("POST /repos/acme/app/pulls X-HTTP-Method-Override:GET", "open-pr"),
        ("PUT /projects/acme%2fapp/files/a%2Fb", "free"),
        ("PUT /projects/acme/app/files", "denied"),
        ("DELETE /repos/acme/app", "denied"),
        ("get /", "denied"),
        ("POST /repos/evil/app/pulls", "denied"),
        ("POST /repos/acme/app/pulls/1/merge", "denied"),
        ("POST /repos/acme/../pulls", "denied"),
        ("POST /repos/acme/%2e%2E/pulls", "denied"),
        ("POST /repos/acme/..;/pulls", "denied"),
        ("POST /repos/acme//pulls", "denied"),
        ("POST /repos/acme/..%2Fevil%2Fapp/pulls", "denied"),
        ("POST /repos/acme/..%252Fevil%252Fapp/pulls", "denied"),
        ("POST /repos/acme/..\\evil\\app/pulls", "denied"),
        ("POST /repos/acme/app%3F/pulls", "denied"),
        ("GET /x X-HTTP-Method-Override:DELETE", "denied"),
        ("GET /x x_http_method:get,delete", "denied"),
        ("GET /x?a=1&%5Fmethod=delete", "denied"),
        ("POST /repos/acme/app/pulls X-Original-URL:/user/keys", "denied"),
        ("GET / Host:other.test", "denied"),
        ("GET / X-Forwarded-Host:api.test,other.test", "denied"),
        ("GET / Forwarded:for=1.2.3.4;Host=\"other.test\"", "denied"),
    ] {
        assert_eq!(request(&policy, "api.test:443", line), expected, "{line}");
    }
}

#[test]
fn no_spelling_of_a_request_falls_past_a_rule_to_a_laxer_one() {
    let policy = policy();
    for (line, expected) in [
        ("GET /administrator", "free"),
        ("GET /docs/admin?next=/admin", "free"),
        ("GET /admin", "admin"),
        ("GET /ADMIN/users", "admin"),
        ("GET /admin;x/users", "admin"),
        ("GET /admin/../docs", "admin"),
        ("GET /docs/%2e%2e/../../admin", "admin"),
        ("delete /x", "delete"),
        ("POST /x?_method=DELETE", "delete"),
        ("GET /x X-HTTP-Method:A,B,C", "free"),
        ("GET /x X-HTTP-Method:A,B,C,D", "denied"),
    ] {
        assert_eq!(request(&policy, "a.open.test", line), expected, "{line}");
    }
    let endless = format!("GET /a%{}41", "25".repeat(100));
    assert_eq!(request(&policy, "a.open.test", &endless), "admin");
}

#[test]
fn a_disguised_path_needs_what_the_plain_one_does() {
    let (policy, mut rng) = (policy(), Rng::with_seed(20));
    for _ in 0..400 {
        let mut path = "/admin/users".to_owned();
        for _ in 0..rng.usize(1..4) {
            let slashes: Vec<_> = path.match_indices('/').map(|(at, _)| at).collect();
            let (slash, any) = (rng.choice(slashes).unwrap(), rng.usize(1..path.len()));
            let detours = ["/.", "/", "/x/..", "/x/%2e%2E", "/x/..;y", "/x\\..", "/x%2f.."];
            let byte = path.as_bytes()[any];
            match rng.u8(..3) {
                0 => path.insert_str(slash, rng.choice(detours).unwrap()),
                1 => path.replace_range(any..=any, &format!("%{byte:02x}")),
                _ => path[any..=any].make_ascii_uppercase(),
            }
        }
        assert_eq!(request(&policy, "a.open.test", &format!("GET {path}")), "admin", "{path}");
    }
}

#[test]
fn a_value_that_is_absent_or_mistyped_does_not_match() {
    let policy = policy();
    for (tool, arguments, expected) in [
        ("refund", json!({"amount": 100}), "free"),
        ("refund", json!({"amount": 99.5, "note": "x"}), "free"),
        ("refund", json!({"amount": 100.01}), "large"),
        ("refund", json!({"amount": -1}), "large"),
        ("refund", json!({"amount": 1e300}), "large"),
        ("refund", json!({"amount": "5"}), "large"),
        ("refund", json!({"amount": [5]}), "large"),
        ("refund", json!({}), "large"),
        ("refund", json!({"amount": 5, "Amount": 5000}), "large"),
        ("refund", json!({"AMOUNT": 5}), "large"),
        ("deploy", json!({"to": [{"stage": "test"}]}), "free"),
        ("deploy", json!({"to": [{"stage": "prod"}]}), "prod"),
        ("deploy", json!({"to": [{"stage": 1.0}]}), "prod"),
        ("deploy", json!({"to": [{"stage": "test", "ſtage": "prod"}]}), "prod"),
        ("pay", json!({"to": 9007199254740993_u64, "a/b": "xx"}), "free"),
        ("pay", json!({"to": 9007199254740992_u64, "a/b": "xx"}), "denied"),
        ("pay", json!({"to": 9007199254740993_u64, "a/b": "xx\n"}), "denied"),
    ] {
        assert_eq!(needs(&policy, &Action::tool(tool), &arguments), expected, "{arguments}");
    }
}

#[test]
fn a_subcommand_is_found_past_options_and_nowhere_else() {
    let policy = policy();
    for (expected, lines) in [
        ("free", "git|git status|git stash push|git commit -m push|git -C push log|git add $"),
        ("free", "git --no-pager log push|git -c a=b fetch --force|git --version"),
        ("push", "git push|git -C dir push|git --git-dir x -c a=b -p push|/usr/bin/git push -u"),
        ("push", "git --git-dir=x push --force-with-lease|/usr/lib/git/x/git push"),
        ("force", "git push origin main --force"),
        ("force push", "git push --forc|git push $|git $|git -C $ log|git -c alias.p=push p"),
        ("free", "kubectl get pods -n prod|kubectl --context=a get|kubectl delete pod a -n dev"),
        ("prod", "kubectl delete pod a -n prod|kubectl delete pod a -nprod"),
        ("denied", "kubectl|kubectl -n get delete node|kubectl apply get|kubectl $"),
        ("free", "cargo test publish|cargo +nightly build|cargo build -p publish"),
        ("publish", "cargo +nightly publish|cargo --color never publish|cargo -q publish"),
        ("free", "rm a|rm -f a|rm -r a"),
        ("wipe", "rm -rf a|rm a -fr|rm -r -f a|rm -vrf a"),
    ] {
        for line in lines.split('|') {
            assert_eq!(command(&policy, line), expected, "{line}");
        }
    }
    assert_eq!(command(&policy, "git-push origin"), "push");
}

#[test]
fn hiding_a_word_never_lessens_what_a_command_needs() {
    let (policy, mut rng) = (policy(), Rng::with_seed(20));
    let vocabulary: Vec<_> =
        "push get delete pod prod publish -n -C -c -- --force -r -f --a=b x".split(' ').collect();
    for _ in 0..5000 {
        let mut words = vec![rng.choice(["git", "kubectl", "cargo", "rm"]).unwrap()];
        words.extend((0..rng.usize(1..6)).map(|_| *rng.choice(&vocabulary).unwrap()));
        let (line, start) = (words.join(" "), rng.usize(1..words.len()));
        words.splice(start..rng.usize(start..=words.len()), ["$"]);
        let (plain, hidden) = (command(&policy, &line), command(&policy, &words.join(" ")));
        let is_kept = |tool| tool == "free" || hidden.split(' ').any(|it| it == tool);
        assert!(hidden == "denied" || plain.split(' ').all(is_kept), "{line}: {words:?}");
    }
}

fn grant(tools: &[&str], approvals: &[&str]) -> Grant {
    let allow = json!({"tools": tools, "commands": ["git"]});
    super::grant(super::manifest(json!({"allow": allow, "approvals": approvals})), POLICY)
}

#[test]
fn a_rule_adds_to_what_the_lease_asks_and_never_takes_from_it() {
    let (git, push) = (Action::command("git"), json!({"argv": ["git", "push"]}));
    let said =
        |verdict: Verdict| verdict.denial().map_or(verdict.word().into(), |it| it.to_string());
    assert_eq!(
        said(grant(&[], &[]).decide_call(&git, &push)),
        "a rule asks for a tool that is not granted; it needs `push` in allow.tools"
    );
    assert_eq!(said(grant(&["push"], &[]).decide_call(&git, &push)), "allow");
    for approval in ["push", "git"] {
        let verdict = grant(&["push"], &[approval]).decide_call(&git, &push);
        assert_eq!(verdict, Verdict::ApprovalRequired);
    }
    let refund = grant(&["large"], &[]).decide_call(&Action::tool("refund"), &json!({"amount": 1}));
    assert!(said(refund).starts_with("the tool is not granted"));

    // A record cannot borrow another command's rule, or one that does not exist.
    for forged in [json!([19]), json!([0]), json!([99])] {
        let forged = serde_json::from_value(forged).unwrap();
        assert!(
            grant(&[], &[]).apply_rules(&git, Verdict::Allow, Some(&forged)).denial().is_some()
        );
    }
}

#[test]
fn a_policy_with_rules_reads_back_and_one_without_records_none() {
    let policy = policy();
    assert_eq!(Policy::parse(policy.to_toml().as_bytes()).unwrap(), policy);
    assert_eq!(serde_json::from_value::<Policy>(json!(policy)).unwrap(), policy);
    assert!(json!(Policy::default()).get("rule").is_none());
    assert_eq!(policy.match_call(&Action::host("api.test"), None), None);
    assert_eq!(policy.match_call(&Action::tool("Read"), Some(&json!({}))), None);
}

#[test]
fn a_rule_that_cannot_work_is_refused_with_its_line() {
    for (rule, fault) in [
        ("needs = 'x'", "exactly one of"),
        ("tool = 'a'\ncommand = 'b'", "exactly one of"),
        ("tool = 'a'\npath = '/x'", "`path` belongs in a rule for a `host`"),
        ("host = '*'", "cannot be `*`"),
        ("host = 'a.test'\nmethods = []", "leave it out"),
        ("host = 'a.test'\nmethods = ['GET, HEAD']", "not one method"),
        ("host = 'a.test'\nmethod = 'GET'", "unknown field `method`"),
        ("host = 'a.test'\npath = 'repos/*'", "starts with `/`"),
        ("host = 'a.test'\npath = '/refs?service=x'", "has no query"),
        ("command = 'git'\narguments = ['push --force']", "not one word"),
        ("tool = 'a'\nwhen = { amount = { maximum = 1 } }", "not a JSON Pointer"),
        ("tool = 'a'\nwhen = { '/a' = {} }", "needs one of"),
        ("tool = 'a'\nwhen = { '/a' = 3 }", "a table such as"),
        ("tool = 'a'\nwhen = { '/a' = { max = 1 } }", "unknown field `max`"),
        ("tool = 'a'\nwhen = { '/a' = { minimum = 2, maximum = 1 } }", "above its maximum"),
        ("tool = 'a'\nwhen = { '/a' = { maximum = nan } }", "number"),
        ("tool = 'a'\nwhen = { '/a' = { enum = [nan] } }", "finite numbers"),
        ("tool = 'a'\nwhen = { '/a' = { pattern = '(' } }", "unclosed group"),
    ] {
        let text = format!("[[rule]]\ntool = 'fine'\n\n[[rule]]\n{rule}");
        let error = Policy::parse(text.as_bytes()).unwrap_err();
        assert!(error.message.contains(fault) && error.line >= 4, "{rule}: {error}");
    }
}
