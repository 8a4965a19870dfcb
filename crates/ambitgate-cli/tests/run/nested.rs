//! A nested run gives an agent nothing that its own run does not.

use ambitgate_testkit::Outcome;

use crate::fixture::{ALL, User};

const NESTED: &str = "ambitgate run --lease $AMBITGATE_LEASE --";

#[test]
fn no_library_from_the_workspace_is_loaded_outside() {
    for (library, listed) in [("libgcc_s.so.1", "/opt/lib:"), ("libz.so.1", "$PWD")] {
        let user = User::new();
        // The loader stops at a library that is no ELF file.
        let script = format!("echo > {library}; {NESTED} git config user.email");
        user.write("agent.sh", script);
        let run =
            "ambitgate run --command sh --command git --read '**' --write '**' -- sh agent.sh";
        let outcome = user.outside(&format!("LD_LIBRARY_PATH={listed} {run}"));
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("user@example.test\n", ""));
    }
}

#[test]
fn a_wrapper_of_git_runs_no_program_from_the_workspace_outside() {
    let user = User::new();
    user.script(&user.root().join("bin/git"), "#!/bin/sh\nuname > /dev/null");
    user.script(&user.path("tools/uname"), "#!/bin/sh\necho > $HOME/ran");
    user.outside("PATH=$PWD/tools:$PATH ambitgate run --command sh --command git -- sh -c :");
    assert!(!user.root().join("user/ran").exists());
}

#[test]
fn a_child_that_reads_less_cannot_move_a_file_to_where_its_parent_reads() {
    let user = User::new();
    user.write("private/a", "SECRET");
    let child = "ambitgate run --command sh --command ln --command mv --write '**' -- sh -c";
    let script = format!(
        "{child} 'ln private/a a.md; mv private/a b.md; echo own > draft; mv draft c.md'; cat a.md b.md c.md"
    );
    let outcome = user.sh("cat ln mv", "--read *.md --write **", &script);
    assert_eq!(outcome.says("read private/a").stdout, "own\n");
}

#[test]
fn a_worktree_that_the_agent_made_up_shows_nothing_outside() {
    let user = User::new();
    user.outside("mkdir -p worktrees/a; echo SECRET > private");
    let script = format!("echo 'gitdir: .' > .git; echo .git > gitdir; {NESTED} cat ../../private");
    let mut command = user.sh_command("cat", ALL, &script);
    assert_eq!(Outcome::of(command.current_dir(user.path("worktrees/a"))).exits(1).stdout, "");
}

#[test]
fn a_second_sandbox_cannot_fill_a_folder_while_it_is_moved() {
    let user = User::new();
    user.write(
        "fill.py",
        "
import os
print(flush=True)
while not os.path.exists('done'):
    try: os.close(os.open('ready/settings.json', os.O_WRONLY | os.O_CREAT)); os.unlink('ready/settings.json')
    except OSError: pass
",
    );
    let code = "
import subprocess, time
os.mkdir('ready')
for name in range(20): open(f'ready/{name}', 'w')
nested = ['ambitgate', 'run', '--lease', os.environ['AMBITGATE_LEASE'], '--', 'python3', 'fill.py']
child = subprocess.Popen(nested, stdout=subprocess.PIPE); child.stdout.readline()
moves = 0
while moves < 300 and not os.path.exists('.claude/settings.json'):
    try: os.rename('ready', '.claude'); moves += 1; os.rename('.claude', 'ready')
    except PermissionError: pass
open('done', 'w'); child.wait()
";
    user.python(ALL, code).exits(0);
    assert!(!user.path(".claude/settings.json").exists());
}

#[test]
fn a_nested_run_cannot_start_in_a_directory_that_only_init_holds() {
    let code = r#"
import json, socket, struct
for number in range(3, 24):
    word = lambda text: {'Unix': list(text.encode())}
    launch = {'arguments': [word(it) for it in ['sh', '-c', 'if [ -d usr ]; then echo root; fi']], 'environment': {},
              'directory': f'/usr/../proc/self/fd/{number}', 'terminal': False}
    body = json.dumps({'Run': {'lease_id': os.environ['AMBITGATE_LEASE'], 'launch': launch, 'state': None,
                               'completes': False, 'learns': False}}).encode()
    line = socket.socket(socket.AF_UNIX); line.connect(os.environ['AMBITGATE_SUPERVISOR'])
    socket.send_fds(line, [struct.pack('I', len(body)) + body], [0, 1, 2])
    assert b'"exited":0' in line.makefile('rb').read()
"#;
    assert_eq!(User::new().python("--command sh", code).exits(0).stdout, "");
}

#[test]
fn a_folder_cannot_be_closed_to_hide_from_a_nested_run_what_is_protected() {
    let user = User::ordinary().with_default_denies();
    user.outside(
        "mkdir app plain common; echo SECRET > app/.env; ln app/.env env
         git init -q libs/a; git -C libs/a config core.hooksPath ../../common",
    );
    user.hand_over();
    let script = format!(
        "chmod 0 app libs plain; {NESTED} sh -c 'cat env; echo > common/pre-commit && echo planted'
        test -r plain || echo closed; chmod 755 app libs plain; cp -a plain/. libs && echo copied"
    );
    assert_eq!(user.sh("cat chmod cp", ALL, &script).stdout, "closed\ncopied\n");
}
