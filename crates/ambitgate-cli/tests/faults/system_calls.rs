//! System calls that strace makes fail, or at which it kills the process.

use std::path::PathBuf;

use ambitgate_testkit::{Outcome, tool};

use crate::{GATE, Site, evidence};

const FLUSHES: &str = "fsync,fdatasync";

#[test]
fn nothing_is_allowed_unless_its_flush_succeeds() {
    let Some(strace) = Strace::find() else { return };
    let site = Site::new();
    let lease = site.lease();
    site.json(0, &GATE);
    for args in [&GATE[..], &["lease", "check", &lease, "--tool", "Read"]] {
        let failed = strace.run(&site, FLUSHES, Some("error=EIO"), args).exits(2);
        assert_eq!(failed.json()["code"], "evidence_unavailable");
        site.assert_intact(&[evidence(&strace.run(&site, FLUSHES, None, args).exits(0)).unwrap()]);
    }
}

#[test]
fn a_commit_that_was_written_but_not_flushed_is_flushed_before_anything_rests_on_it() {
    let Some(strace) = Strace::find() else { return };
    let site = Site::new();
    let lease = site.lease();
    let flushes = |args| strace.run(&site, FLUSHES, None, args).exits(0).stderr.contains("-wal>)");
    let checkpoint = ["journal", "checkpoint"];
    assert!(!flushes(&checkpoint[..]));

    let revoke = ["lease", "revoke", &lease, "--reason", "leaked"];
    assert_eq!(strace.run(&site, FLUSHES, Some("signal=KILL"), &revoke).stdout, "");
    assert_eq!(site.run(&["lease", "show", &lease, "--json"]).json()["status"], "revoked");
    assert!(flushes(&checkpoint[..]) && flushes(&revoke[..]));
}

#[test]
fn a_command_does_not_run_if_any_step_of_its_confinement_fails() {
    let Some(strace) = Strace::find() else { return };
    let site = Site::new();
    if site.run(&["doctor"]).status != Some(0) {
        return ambitgate_testkit::skip("this machine cannot make a sandbox");
    }
    let run = ["run", "--write", "**", "--", "sh", "-c", "echo > ran"];
    let steps =
        ["unshare", "mount_setattr", "pivot_root", "capset", "landlock_restrict_self", "seccomp"];
    // The network is made apart from the other namespaces, and joined later.
    let network = [("unshare", "error=EPERM:when=2"), ("setns", "error=EPERM")];
    for (call, fault) in steps.map(|call| (call, "error=EPERM")).into_iter().chain(network) {
        let failed = strace.run(&site, call, Some(fault), &run).exits(125);
        assert_eq!(failed.json()["code"], "sandbox_unavailable", "{call}");
        assert!(!site.path("ran").exists(), "{call}");
    }
    strace.run(&site, "seccomp", None, &run).exits(0);
    assert!(site.path("ran").exists());
}

#[test]
fn doctor_names_the_cause_and_the_remedy_on_hosts_that_lack_something() {
    let Some(strace) = Strace::find() else { return };
    let site = Site::new();
    if site.run(&["doctor"]).status != Some(0) {
        return ambitgate_testkit::skip("this machine cannot make a sandbox");
    }
    let assert_says = |outcome: Outcome, problem, remedy| {
        let found = outcome.exits(1).json();
        assert!(found["problem"].as_str().unwrap().contains(problem), "{found}");
        assert!(found["remedy"].as_str().unwrap().contains(remedy), "{found}");
    };
    let seccomp = |fault| strace.run(&site, "seccomp", Some(fault), &["doctor"]);
    assert_says(seccomp("error=EINVAL"), "WAIT_KILLABLE_RECV", "RHEL 10");
    assert_says(seccomp("error=EBUSY"), "seccomp notifications", "networkingMode=nat");

    for kernel in [["4.19.0-gvisor", "#1"], ["4.4.0", "#1 SMP Sun Jan 10 15:06:54 PST 2016"]] {
        let fields =
            ["Linux", "box", kernel[0], kernel[1]].map(|it| format!("{it:\0<65}")).concat();
        let name: String = fields.bytes().map(|byte| format!("{byte:02x}")).collect();
        let mut command = site.program(&strace.0);
        command.args(["--follow-forks", "--trace=uname,landlock_create_ruleset"]);
        command.arg(format!("--inject=uname:poke_exit=@arg1={name}"));
        command.arg("--inject=landlock_create_ruleset:error=ENOSYS");
        command.args([env!("CARGO_BIN_EXE_ambitgate"), "--json", "doctor"]);
        assert_says(Outcome::of(&mut command), "gVisor", "runc");
    }
}

struct Strace(PathBuf);

impl Strace {
    fn find() -> Option<Self> {
        tool("strace/bin/strace").map(Self)
    }

    /// Runs a command with `fault` at each of `calls`, which standard error then lists.
    fn run(&self, site: &Site, calls: &str, fault: Option<&str>, args: &[&str]) -> Outcome {
        let mut command = site.program(&self.0);
        command.args(["--follow-forks", "--decode-fds=path", &format!("--trace={calls}")]);
        command.args(fault.map(|fault| format!("--inject={calls}:{fault}")));
        Outcome::of(command.args([env!("CARGO_BIN_EXE_ambitgate"), "--json"]).args(args))
    }
}
