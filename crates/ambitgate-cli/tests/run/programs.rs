//! A lease's own programs, and what comes with a command's grant.

use std::io::Write;
use std::os::unix::fs::symlink;

use ambitgate_testkit::{Outcome, tool};
use serde_json::json;

use crate::fixture::{ALL, Session, User};

#[test]
fn a_lease_with_a_compiler_runs_what_it_builds_and_each_start_is_recorded() {
    let user = User::new();
    user.write("a.c", "#include <stdio.h>\nint main(void) { puts(\"ran\"); }");
    let script = "set -e; cc -o _a a.c; ./_a
        for place in /tmp $HOME $XDG_CACHE_HOME; do
            cp _a $place/b; $place/b; mv $place/b $place/c; $place/c; rm $place/c
        done";
    let outcome = user.sh("cc as ld cp mv rm", ALL, script).exits(0);
    assert_eq!((outcome.stdout, outcome.stderr), ("ran\n".repeat(7), String::new()));
    let started = user.recorded("allow");
    let own: Vec<_> = started.iter().filter(|it| it.starts_with("program ")).collect();
    assert_eq!(own[..3], ["program _a", "program /tmp/b", "program /tmp/c"]);
    assert_eq!(own.len(), 7);
    assert_eq!(user.json(0, &["journal", "replay"])["mismatched"], 0);
}

#[test]
fn a_lease_with_an_interpreter_loads_its_own_libraries_and_asks_the_loader() {
    let user = User::new();
    user.outside("echo 'int answer(void) { return 42; }' | cc -shared -o own.so -xc -");
    let code = "
import ctypes, shutil, subprocess
shutil.copy('own.so', '/tmp/unpacked')
print(ctypes.CDLL('./own.so').answer(), ctypes.CDLL('/tmp/unpacked').answer())
loader = next(line.split()[-1] for line in open('/proc/self/maps') if '/ld-' in line)
assert b'ld.so' in subprocess.check_output([loader, '--version'])";
    let outcome = user.python(ALL, code).exits(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("42 42\n", ""));
}

#[test]
fn with_an_interpreter_what_is_denied_ungranted_or_unreadable_still_does_not_run() {
    let user = User::new();
    user.policy("[deny]\ncommands = ['rm']");
    user.write("victim", "kept");
    user.outside("mkdir hidden; cp /bin/rm tidy; cp /bin/true hidden/a; cp /bin/true rm");
    let code = "
import shutil, subprocess
shutil.copy('tidy', '/tmp/tidy')
os.symlink('/bin/rm', '/tmp/link')
for program in ['/bin/rm', './rm', './tidy', '/tmp/tidy', '/tmp/link', '/usr/bin/nl', 'hidden/a']:
    print(fails(subprocess.run, [program, 'victim']))
print(fails(open, '/bin/rm'))";
    let outcome = user.python(&format!("{ALL} --deny hidden"), code).exits(0);
    assert_eq!(outcome.stdout, "EACCES\n".repeat(8));
    assert_eq!(user.read("victim"), "kept");
    assert_eq!(user.recorded("allow"), ["command python3"]);
}

#[test]
fn an_interpreter_that_waits_for_a_person_opens_nothing_else() {
    let user = User::new();
    let allow = json!({"commands": ["sh", "cp", "python3"]});
    user.manifest("lease.json", allow, json!({"approvals": ["python3"]}));
    let script = "cp /bin/true /tmp/a; /tmp/a";
    user.run(&["run", "lease.json", "--", "sh", "-c", script]).exits(126);
    assert_eq!(user.recorded("deny"), ["program /tmp/a"]);
}

#[test]
fn an_npm_command_has_its_platform_s_binary_and_its_hoisted_packages() {
    let user = User::new();
    user.policy("[allow]\ncommands = ['sh', 'tool']");
    let modules = user.root().join("user/tools/node_modules");
    let script = format!(
        "#!/bin/sh\ncd {}; tool-linux/bin/native native; . ./hoisted/word.sh
        other/bin/native; echo $?; read -r line < .cache/built; echo $?",
        modules.display()
    );
    user.script(&modules.join("@scope/tool/bin/cli"), &script);
    user.outside(
        r#"cd ~/tools/node_modules; mkdir -p tool-linux/bin other/bin hoisted .cache
        cp /bin/echo tool-linux/bin/native; cp /bin/echo other/bin/native
        echo 'echo hoisted' > hoisted/word.sh; echo secret > .cache/built
        echo '{"optionalDependencies": {"tool-linux": "1", "..": "1"}}' > @scope/tool/package.json"#,
    );
    symlink(modules.join("@scope/tool/bin/cli"), user.root().join("bin/tool")).unwrap();
    assert_eq!(user.sh("tool", "", "tool").stdout, "native\nhoisted\n126\n2\n");
    assert_eq!(user.recorded("allow")[1..], ["command tool", "command sh", "command tool"]);
}

#[test]
fn a_wrapper_starts_the_program_in_its_private_directory() {
    let user = User::new();
    user.policy("[allow]\ncommands = ['sh', 'browser']");
    let script = "#!/bin/sh\nlib=${0%/bin/*}/lib; $lib/browser/browser started; $lib/other/other";
    user.script(&user.root().join("tool/bin/browser"), script);
    user.outside(
        "cd ../tool; mkdir -p lib/browser lib/other
        cp /bin/echo lib/browser/browser; cp /bin/echo lib/other/other",
    );
    assert_eq!(user.sh("browser", "", "browser").exits(126).stdout, "started\n");
}

#[test]
fn a_subcommand_comes_with_its_command_unless_it_is_denied() {
    let user = User::new();
    user.policy("[deny]\ncommands = ['git-erase']");
    user.outside("cp /bin/echo ../bin/git-greet; cp /bin/echo ../bin/git-erase");
    assert_eq!(user.sh("git", "", "git greet hello; git erase all").stdout, "hello\n");
    assert_eq!(user.sh("", "", "git-greet hello").stdout, "");
}

#[test]
fn cargo_formats_with_no_other_grant() {
    let user = User::new();
    user.write("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'");
    user.write("src/lib.rs", "fn   a( ){}");
    let mut command = user.confined(ALL, &["cargo", "fmt"]);
    command.envs(
        ["HOME", "RUSTUP_HOME"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    assert_eq!(Outcome::of(&mut command).exits(0).stderr, "");
    assert_eq!(user.read("src/lib.rs"), "fn a() {}\n");
}

#[test]
fn a_package_of_a_larger_project_finds_its_hoisted_dependencies() {
    let Some(node) = tool("node") else { return };
    let user = User::new();
    user.install(&node);
    user.outside("mkdir -p app node_modules/a; echo {} > package.json; echo 'console.log(1)' > node_modules/a/index.js");
    let script = ["node", "-e", "require('a')"];
    let mut command = user.confined("--read **", &script);
    assert_eq!(Outcome::of(command.current_dir(user.path("app"))).exits(0).stdout, "1\n");
}

#[test]
fn a_confined_mcp_server_from_npm_answers() {
    let (Some(node), Some(servers)) = (tool("node/bin"), tool("mcp-node/node_modules/.bin")) else {
        return;
    };
    let (user, server) = (User::new(), "mcp-server-filesystem");
    user.policy(&format!("[allow]\ncommands = ['node', '{server}']"));
    user.manifest("a.json", json!({"commands": ["node", server], "read_paths": ["**"]}), json!({}));
    let gateway = ["mcp", "--manifest", "a.json", "--name", "a", "--confine", "--", server, "."];
    let mut gateway = user.command(&gateway);
    gateway.env("PATH", std::env::join_paths([user.root().join("bin"), node, servers]).unwrap());
    let mut session = Session::start(gateway);
    let input = session.child.as_mut().unwrap().stdin.as_mut().unwrap();
    let client = json!({"name": "test", "version": "1"});
    let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
    writeln!(input, "{hello}").unwrap();
    let answer = session.line();
    assert!(answer.contains("serverInfo"), "{answer}");
}

#[test]
fn a_file_on_the_command_line_that_is_out_of_sight_is_named_with_its_remedy() {
    let user = User::new();
    user.outside("mkdir -p ~/node_modules/a; echo seen > ~/node_modules/a/main");
    let run = || Outcome::of(&mut user.confined("", &["cat", "../user/node_modules/a/main"]));
    run().exits(1).says("main` is outside the sandbox").says("user/node_modules` to the root");
    user.policy("[sandbox]\nread_only = ['~/node_modules']");
    let outcome = run().exits(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("seen\n", ""));
}

#[test]
fn the_remedy_for_a_virtual_environment_outside_the_workspace_works() {
    let user = User::new();
    user.outside(
        "python3 -m venv --without-pip ~/env; echo 'print(42)' > $(echo ~/env/lib/*/site-packages)/own.py
        ln -s env ~/current",
    );
    let home = user.root().join("user");
    let script = format!("#!{}/env/bin/python\nimport own", home.display());
    user.script(&home.join("env/bin/tool"), &script);
    Outcome::of(&mut user.confined("", &["../user/env/bin/tool"])).says("grant python3 too");
    let through_link = format!("{}/current/bin/python3", home.display());
    for line in [&["../user/env/bin/tool"][..], &[&through_link, "-m", "own"]] {
        user.policy("");
        let run = || Outcome::of(&mut user.confined("--command python3 --read .", line));
        let said = run().says("is outside the sandbox").stderr;
        let entries = said.split_once(", add ").unwrap().1.lines().next().unwrap();
        for entry in entries.split('`').skip(1).step_by(2) {
            user.run(&["policy", "allow", "--read-only", entry]).exits(0);
        }
        let outcome = run().exits(0);
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("42\n", ""));
    }
}
