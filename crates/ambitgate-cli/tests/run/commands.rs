//! The command governor.

use std::fs;
use std::os::unix::fs::symlink;

use ambitgate_testkit::Outcome;
use serde_json::json;

use crate::fixture::{ALL, User};

#[test]
fn an_ungranted_command_fails_however_it_is_reached() {
    let ways = [
        "rm victim",
        "sh -c 'rm victim'",
        "echo victim | xargs rm",
        "find . -name victim -exec rm {} +",
        "env rm victim",
        "sh clean.sh",
        "ln -s /bin/rm /tmp/cat && /tmp/cat victim",
    ];
    for way in ways {
        let user = User::new();
        user.write("victim", "kept");
        user.write("clean.sh", "rm victim");
        let outcome = user.sh("xargs find env ln cat", ALL, way);
        assert_ne!(outcome.status, Some(0), "{way}");
        outcome.says("command rm: the command is not granted; it needs `rm` in allow.commands");
        assert_eq!(user.read("victim"), "kept");
        assert_eq!(user.recorded("deny"), ["command rm"], "{way}");
    }
}

#[test]
fn each_start_is_recorded_without_its_arguments() {
    let user = User::new();
    user.sh("cat", "", "cat /dev/null; cat /dev/null; : hunter2").exits(0);
    assert_eq!(user.recorded("allow"), ["command sh", "command cat", "command cat"]);
    assert!(!json!(user.journal()).to_string().contains("hunter2"));
    user.run(&["journal", "verify"]).exits(0);
    assert_eq!(user.json(0, &["journal", "replay"])["mismatched"], 0);
}

#[test]
fn a_grant_is_of_a_file_and_not_of_its_name() {
    let user = User::new();
    user.write("victim", "kept");
    let script =
        "cp /bin/rm /tmp/git; cp /bin/rm git; /tmp/git victim; echo $?; ./git victim; echo $?
        cp /bin/rm $HOME/cp; PATH=$HOME cp victim; echo $?";
    assert_eq!(user.sh("cp git", ALL, script).stdout, "126\n126\n126\n");
    assert_eq!(user.read("victim"), "kept");
    assert_eq!(
        user.recorded("deny"),
        ["program /tmp/git", "program git", "program /run/ambitgate/home/cp"]
    );
}

#[test]
fn a_directory_of_the_workspace_on_the_path_resolves_no_grant() {
    let user = User::new();
    user.script(&user.path("tools/cat"), "#!/bin/sh\necho planted");
    symlink(user.path("tools"), user.root().join("elsewhere")).unwrap();
    let path = format!("{0}/elsewhere:{0}/work/tools:{0}/bin:/usr/bin:/bin", user.root().display());
    let outcome =
        Outcome::of(user.sh_command("cat", ALL, "tools/cat").env("PATH", path)).exits(126);
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_denied_program_stays_denied_under_another_name() {
    let user = User::new();
    user.policy("[deny]\ncommands = ['rm']\n[sandbox]\nexecutable = ['target/**']");
    user.write("victim", "kept");
    user.outside("mkdir target; cp /bin/rm target/tidy; cp /bin/true target/fine");
    let script =
        "target/fine; echo $?; target/tidy victim; echo $?; cp /bin/rm target/new; echo $?";
    let outcome =
        user.sh("cp", ALL, script).says("program target/tidy: the command is denied by `rm`");
    assert_eq!(outcome.stdout, "0\n126\n1\n");
    assert_eq!(user.read("victim"), "kept");
}

#[test]
fn one_program_under_a_granted_and_a_denied_name_is_reported_at_the_start() {
    let user = User::new();
    user.policy("[allow]\ncommands = ['sh', 'list', 'show']\n[deny]\ncommands = ['fetch']");
    user.outside("cd ../bin; cp /bin/true box; ln -s box list; ln box fetch; cp /bin/true show");
    let outcome = user.sh("list show", "", "echo started >&2; list; echo $?; show; echo $?");
    assert!(
        outcome.stderr.starts_with(
            "ambitgate: `list` is granted and `fetch` is denied, but they are one program"
        ),
        "{outcome:?}"
    );
    assert!(outcome.stdout.ends_with("\n0\n") && !outcome.stdout.starts_with('0'), "{outcome:?}");
}

#[test]
fn another_name_on_the_path_for_a_granted_file_needs_its_own_grant() {
    let user = User::new();
    user.policy("[allow]\ncommands = ['sh', 'show']\n[sandbox]\nread_only = ['~/../bin']");
    user.outside("cd ../bin; cp /bin/true box; ln -s box show; ln -s box erase");
    user.sh("show", "", "show && erase").exits(126);
    assert_eq!(user.recorded("deny"), ["command erase"]);
}

#[test]
fn a_script_needs_its_interpreter_granted_but_not_env() {
    let user = User::new();
    user.policy("[sandbox]\nexecutable = ['*.sh']");
    user.script(&user.path("a.sh"), "#!/usr/bin/env bash\necho from ${BASH_VERSION:+bash}");
    user.script(&user.path("b.sh"), "#!/bin/bash\necho direct");
    let run = |flags: &str, script| {
        Outcome::of(&mut user.confined(&format!("--read ** {flags}"), &[script]))
    };
    assert_eq!(run("--command bash", "./a.sh").exits(0).stdout, "from bash\n");
    assert_eq!(user.recorded("allow"), ["program a.sh", "command bash"]);
    run("--command cat", "./a.sh").exits(126).says("it needs `bash` in allow.commands");
    run("--command cat", "./b.sh").exits(126).says("it needs `bash` in allow.commands");
    user.sh("bash", "", "env true").exits(126).says("it needs `env` in allow.commands");
}

#[test]
fn a_program_that_is_built_inside_runs_only_from_a_marked_path() {
    let user = User::new();
    user.policy("[sandbox]\nexecutable = ['target/**']");
    let script = "set -e; mkdir target; cp /bin/echo target/a; target/a one
        ln target/a target/b; mv target/a target/c; target/b two; target/c three
        mv target/c loose; ! ./loose four; rm -r target; mkdir target; mv loose target; target/loose five";
    let outcome = user.sh("cp ln mv rm mkdir", ALL, script).exits(0);
    assert_eq!(outcome.stdout, "one\ntwo\nthree\nfive\n");
    outcome.says("it needs `loose` in the root policy's sandbox.executable");
}

#[test]
fn neither_the_loader_nor_a_memory_file_runs_what_is_not_granted() {
    let user = User::new();
    user.policy("[sandbox]\nread_only = ['~/lib']\ninterpreters = []");
    user.outside("mkdir ~/lib; cp /bin/true ~/lib/helper; cp /bin/true ~/lib/libhelper.so.1; cp /bin/true own.so");
    let code = format!("
import mmap, subprocess
loader = next(line.split()[-1] for line in open('/proc/self/maps') if '/ld-' in line)
print(fails(subprocess.run, [loader, '/bin/true']), fails(os.memfd_create, 'x'))
def as_code(path):
    return mmap.mmap(os.open(path, os.O_RDONLY), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
os.symlink('/bin/true', '/tmp/true.so')
as_code('{lib}/libhelper.so.1')
print(*(fails(as_code, path) for path in ['/bin/true', '/tmp/true.so', '{lib}/helper', 'own.so']))
", lib = user.root().join("user/lib").display());
    assert_eq!(user.python(ALL, &code).exits(0).stdout, "EACCES ENOSYS\nEPERM EPERM EPERM EPERM\n");
}

/// The check sees one path and the kernel another, as a second thread rewrites it in between.
#[test]
fn swapping_the_path_after_the_check_starts_nothing_ungranted() {
    let user = User::new();
    user.policy("[sandbox]\nexecutable = ['race']");
    user.write(
        "race.c",
        r#"
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
static volatile union { char text[16]; long words[2]; } path;
static void *swap(void *unused) {
    long good, bad;
    memcpy(&good, "true\0\0\0", 8), memcpy(&bad, "false\0\0", 8);
    for (;;) path.words[1] = good, path.words[1] = bad;
}
int main(void) {
    int ended[3] = {0};
    for (int round = 0; round < 150 || !ended[0] || !ended[2]; round++) {
        int status;
        if (!fork()) {
            pthread_t thread;
            memcpy((void *)path.text, "/bin////true", 13);
            pthread_create(&thread, 0, swap, 0);
            usleep(200);
            execl((char *)path.text, "x", NULL);
            _exit(2);
        }
        wait(&status);
        ended[WEXITSTATUS(status) % 3]++;
    }
    printf("false ran %d times\n", ended[1]);
}"#,
    );
    user.outside("cc -o race race.c -pthread");
    let outcome = Outcome::of(&mut user.confined("--command true --read **", &["./race"]));
    assert_eq!(outcome.exits(0).stdout, "false ran 0 times\n");
}

#[test]
fn git_commits_and_stashes_with_no_other_grant_also_in_a_worktree() {
    let user = User::new();
    user.outside("git init -q ../main; cd ../main; echo 1 > a; git add a; git commit -qm one; git worktree add -q ../work");
    let git = |args: &[&str]| Outcome::of(&mut user.confined(ALL, &[&["git"], args].concat()));
    user.write("a", "2\n");
    assert_eq!(git(&["commit", "-qam", "two"]).exits(0).stderr, "");
    user.write("a", "3\n");
    git(&["stash"]).exits(0);
    assert_eq!(user.read("a"), "2\n");
    git(&["stash", "pop"]).exits(0);
    assert_eq!(user.read("a"), "3\n");
    assert_eq!(
        user.outside("git log -1 --format='%s %an %ae'").stdout,
        "two Test User user@example.test\n"
    );

    git(&["config", "core.fsmonitor", "x"]).says("write .git/config: the path is protected");
    let main = user.root().join("main");
    user.sh("", ALL, &format!("test ! -e {}/a && test -d {0}/.git", main.display())).exits(0);

    // A `.git` file that the repository does not acknowledge opens nothing.
    fs::write(main.join(".git/worktrees/work/gitdir"), "/elsewhere/.git\n").unwrap();
    user.sh("", ALL, &format!("test ! -e {}/.git", main.display())).exits(0);
}
