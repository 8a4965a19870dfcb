//! Commands that wait for a person.

use ambitgate_testkit::eventually;
use serde_json::{Value, json};

use crate::fixture::{Session, User};

fn start(user: &User, guarded: &str, script: &str) -> Session {
    let allow = json!({"commands": ["sh", "bash", "python3", "touch", "git"], "read_paths": ["**"], "write_paths": ["**"]});
    user.manifest("agent.json", allow, json!({"approvals": [guarded]}));
    Session::start(user.confined("agent.json", &["sh", "-c", script]))
}

fn next_request(user: &User) -> (String, Value) {
    let request = eventually("a request", || user.json(0, &["approvals", "list"]).get(0).cloned());
    (request["id"].as_str().unwrap().into(), request["arguments"].clone())
}

#[test]
fn each_use_waits_for_a_person_who_sees_its_arguments() {
    let user = User::new();
    let session =
        start(&user, "touch", "touch 'a b'; echo $?; touch 'a b'; echo $?; touch c; echo $?");
    let (id, arguments) = next_request(&user);
    assert_eq!(arguments, json!({"argv": ["touch", "a b"], "cwd": user.root().join("work")}));
    assert!(!user.path("a b").exists());
    user.run(&["approvals", "approve", &id]).exits(0);
    for reason in ["", "not that file"] {
        user.run(&["approvals", "reject", &next_request(&user).0, "--reason", reason]).exits(0);
    }
    let outcome = session.finish().says("`touch` is waiting for a person");
    let outcome = outcome.says("command touch: a person rejected the action: not that file");
    assert_eq!(outcome.stdout, "0\n126\n126\n");
    assert!(user.path("a b").exists() && !user.path("c").exists());
}

#[test]
fn one_rejection_ends_a_search_of_the_path() {
    let user = User::new();
    let script = "PATH=$PATH:$PATH; touch a; echo $?; touch a; echo $?";
    let mut session = start(&user, "touch", script);
    user.run(&["approvals", "reject", &next_request(&user).0]).exits(0);
    assert_eq!(session.line(), "126");
    user.run(&["approvals", "approve", &next_request(&user).0]).exits(0);
    assert_eq!(session.line(), "0");
}

#[test]
fn what_the_agent_did_to_the_variables_is_shown_and_never_recorded() {
    let user = User::new();
    let script =
        "cd /tmp; unset TMPDIR; GIT_WORK_TREE=/elsewhere HOME=/tmp bash -c 'git clean -f; :'";
    let _session = start(&user, "git", script);
    let (_, arguments) = next_request(&user);
    assert_eq!(arguments["env"], json!(["GIT_WORK_TREE=/elsewhere", "HOME=/tmp"]));
    assert_eq!(arguments["unset"], json!(["TMPDIR"]));
    assert_eq!(arguments["shell"][1], "SHLVL=1");
    user.run(&["approvals", "list"]).says(r#""env": ["GIT_WORK_TREE=/elsewhere","HOME=/tmp"]"#);
    assert!(!json!(user.journal()).to_string().contains("elsewhere"));
}

#[test]
fn an_approval_for_one_environment_is_not_spent_in_another() {
    let user = User::new();
    let script = "A=1 touch a & read line; A=2 touch a & read line; OLDPWD=/ A=1 touch a; wait";
    let mut session = start(&user, "touch", script);
    for count in 1..=3 {
        let waiting = || user.json(0, &["approvals", "list"]).as_array().unwrap().len();
        eventually("a request of its own", || (waiting() == count).then_some(()));
        session.proceed();
    }
}

#[test]
fn no_way_of_passing_a_variable_hides_it() {
    let twice = r#"python3 -c "
import ctypes, os
strings = lambda words: (ctypes.c_char_p * (len(words) + 1))(*words)
own = [b'%s=%s' % pair for pair in os.environb.items() if pair[0] != b'LC_CTYPE']
ctypes.CDLL(None).execve(b'/usr/bin/touch', strings([b'touch']), strings([b'TMPDIR=/a', *own, b'\xff=1']))""#;
    let nested = "ambitgate run --lease $AMBITGATE_LEASE --env GIT_DIR=/a -- touch a";
    for (script, expected) in [(twice, "TMPDIR=/a"), (nested, "GIT_DIR=/a")] {
        let user = User::new();
        let _session = start(&user, "touch", script);
        let (_, arguments) = next_request(&user);
        assert_eq!(arguments["env"][0], expected);
        let listed = arguments["env"].as_array().unwrap().len();
        assert_eq!(
            (listed, &arguments["unset"]),
            (if script == twice { 3 } else { 1 }, &json!(null))
        );
    }
}

#[test]
fn the_agent_cannot_approve_and_a_request_goes_with_its_process() {
    let user = User::new();
    let script = "touch a & read line; ambitgate approvals approve $(read id < id; echo $id); echo $?; kill -9 $!; read line";
    let mut session = start(&user, "touch", script);
    user.write("id", format!("{}\n", next_request(&user).0));
    session.proceed();
    assert_eq!(session.line(), "2");
    eventually("the request to go", || {
        (user.json(0, &["approvals", "list"]) == json!([])).then_some(())
    });
    session.proceed();
    session.finish().exits(0);
    assert!(!user.path("a").exists());
}

#[test]
fn one_approval_covers_a_command_s_helpers_and_a_helper_alone_needs_its_own() {
    let user = User::new();
    user.outside("git init -q; echo 1 > a; git add a; git commit -qm one; echo 2 > a");
    let helper = format!("{}/git", user.outside("git --exec-path").stdout.trim());
    let session =
        start(&user, "git", &format!("git stash -q; echo $?; {helper} stash pop; echo $?"));
    user.run(&["approvals", "approve", &next_request(&user).0]).exits(0);
    let (id, arguments) = next_request(&user);
    assert_eq!(arguments["argv"][2], "pop");
    user.run(&["approvals", "reject", &id]).exits(0);
    assert_eq!((session.finish().stdout.as_str(), user.read("a").as_str()), ("0\n126\n", "1\n"));
}

#[test]
fn nobody_is_asked_about_too_long_a_line_or_too_many_at_once() {
    let user = User::new();
    let script = "half=$(printf %065536d 0); touch $half $half; echo $?
        n=0; while [ $((n += 1)) -le 32 ]; do touch $n & done; read line; touch 33; echo $?";
    let mut session = start(&user, "touch", script);
    assert_eq!(session.line(), "126");
    let waiting = || user.json(0, &["approvals", "list"]).as_array().unwrap().len();
    eventually("32 requests", || (waiting() == 32).then_some(()));
    session.proceed();
    assert_eq!(session.finish().says("command touch").stdout, "126\n");
    assert_eq!(waiting(), 0);
}
