//! `--memory` and `--max-processes`.

use ambitgate_testkit::{Outcome, skip};
use serde_json::json;

use crate::fixture::User;

const HOG: &str = "held = b'x' * (200 << 20)";

fn with_cgroups() -> Option<User> {
    let user = User::new();
    if let Some(problem) = user.json(0, &["doctor"])["limits_problem"].as_str() {
        skip(problem);
        return None;
    }
    Some(user)
}

#[test]
fn memory_is_limited_by_the_policy_unless_a_flag_says_otherwise() {
    let Some(user) = with_cgroups() else { return };
    user.policy("[sandbox]\nmemory = \"64 MiB\"");
    user.python("--read **", HOG).exits(137).says("lack of memory; --memory is 64M");
    assert_eq!(user.python("--read ** --memory 0.5g", HOG).exits(0).stderr, "");
}

#[test]
fn processes_are_limited_and_the_cgroup_goes_with_the_run() {
    let Some(user) = with_cgroups() else { return };
    let code = "
import threading
end = threading.Event()
try:
    for _ in range(20): threading.Thread(target=end.wait).start()
except RuntimeError:
    print(threading.active_count())
end.set()
print(next(line.split(':')[2] for line in open('/proc/self/cgroup') if '/ambitgate-' in line), end='')";
    let ran =
        user.python("--read ** --max-processes 5", code).exits(0).says("--max-processes is 5");
    let (count, cgroup) = ran.stdout.trim().split_once("\n/").unwrap();
    assert_eq!(count, "5");
    for mount in ["/sys/fs/cgroup", "/sys/fs/cgroup/pids"] {
        assert!(!std::path::Path::new(mount).join(cgroup).exists());
    }
}

#[test]
fn a_nested_run_is_within_its_parents_limit_whatever_it_asks_for() {
    let Some(user) = with_cgroups() else { return };
    user.manifest("parent.json", json!({"commands": ["python3"]}), json!({"budget": {"depth": 1}}));
    for asked in [&[][..], &["--memory", "1G"]] {
        let nested = [&["ambitgate", "run"], asked, &["--", "python3", "-c", HOG]].concat();
        Outcome::of(&mut user.confined("parent.json --memory 96M", &nested)).exits(137);
    }
}

#[test]
fn a_limit_that_is_mistyped_or_cannot_be_enforced_stops_the_run() {
    let user = User::ordinary();
    user.hand_over();
    let run = |flags: &str| user.sh("", &format!("--write ** {flags}"), "echo > ran").exits(125);
    run("--memory 512").says("with its unit");
    run("--memory 0G").says("from 1M");
    run("--max-processes 0").says("--max-processes");
    // Nothing is delegated to `nobody`.
    if rustix::process::geteuid().is_root() {
        run("--memory 1G").says("cannot limit memory").says("Delegate=yes");
        user.policy("[sandbox]\nmax_processes = 100");
        run("").says("cannot limit processes");
    }
    assert!(!user.path("ran").exists());
}
