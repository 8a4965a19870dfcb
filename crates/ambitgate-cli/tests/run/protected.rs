//! Files that would run code later, outside the sandbox.

use ambitgate_testkit::{Outcome, eventually};
use serde_json::json;

use crate::fixture::{ALL, Session, User};

#[test]
fn hooks_and_settings_are_read_only_in_the_root_and_in_repositories_that_were_there() {
    let user = User::new();
    user.outside(
        "git init -q; git init -q vendor/lib; mkdir -p .claude scripts plain .git/modules/a/b
         echo {} > .claude/settings.json; touch scripts/check; ln -s ../../scripts/check .git/hooks/pre-push",
    );
    let code = "
names = ['.git/config', '.git/hooks/pre-commit', '.git/commondir', '.git/modules/a/b/config', '.envrc', '.mcp.json',
         '.claude/settings.json', '.claude/settings.local.json', 'vendor/lib/.git/config', 'vendor/lib/.envrc', 'scripts/check']
errors = {fails(open, name, 'a') for name in names}
os.mkdir('ready'); open('ready/settings.json', 'w'); open('file', 'w')
errors |= {fails(os.rename, '.git', 'old'), fails(os.rename, '.git/hooks', '.git/old'), fails(os.rename, '.claude', 'old'),
           fails(os.rename, 'vendor', 'old'), fails(os.rename, 'ready', '.vscode'), fails(os.symlink, 'ready', '.vscode'),
           fails(os.rename, 'file', '.git/config'), fails(os.link, '.git/config', 'alias'), fails(os.unlink, '.git/config'),
           fails(os.chmod, '.git/hooks/pre-commit.sample', 0o755), fails(os.symlink, 'ready', '.git/worktrees')}
for name in ['.claude/notes.md', 'plain/.envrc', '.git/refs/heads/config', '.gitignore']: open(name, 'w')
print(errors, open('.claude/settings.json').read())
";
    let outcome = user.python(ALL, code).exits(0).says("write .git/config: the path is protected");
    assert_eq!(outcome.stdout, "{'EACCES'} {}\n\n");
}

#[test]
fn what_the_root_s_git_is_pointed_at_is_protected_too() {
    let user = User::new();
    user.outside("git init -q --separate-git-dir .bare; git config include.path ../shared; git config core.hooksPath own");
    let code = "print({fails(open, name, 'a') for name in ['.bare/config', '.bare/hooks/pre-commit', 'shared']}, fails(os.mkdir, 'own'))";
    assert_eq!(user.python(ALL, code).exits(0).stdout, "{'EACCES'} EACCES\n");
}

/// Asserts that none of `protected` can be made or changed, and that a file beside them can.
#[track_caller]
fn cannot_write(user: &User, flags: &str, protected: &str) {
    let script = format!(
        "for file in {protected}; do (mkdir -p $(dirname $file) && echo >> $file) && echo $file; done
        echo > beside"
    );
    let outcome = user.sh("mkdir dirname", &format!("{ALL} {flags}"), &script).exits(0);
    assert_eq!(outcome.says("the path is protected").stdout, "");
}

#[test]
fn so_is_what_a_nested_repository_or_a_submodule_is_pointed_at() {
    let user = User::new();
    user.outside(
        "git init -q; git init -q vendor/lib; git -C vendor/lib commit -q --allow-empty -m one
         git -c protocol.file.allow=always submodule -q add ./vendor/lib module
         git -C module config core.hooksPath ../common/hooks
         cd vendor/lib; git config include.path ../shared; git config -f shared core.hooksPath 'tools/hooks'
         mkdir -p real/hooks; ln -s real tools; ln -s ../../check real/hooks/pre-push",
    );
    let nested = "vendor/lib/shared vendor/lib/tools/hooks/pre-commit vendor/lib/check";
    cannot_write(&user, "", &format!("{nested} common/hooks/pre-commit"));
    let script = "chmod 0 vendor/lib; mkdir vendor/lib/a; chmod 755 vendor/lib
        rm vendor/lib/tools; echo $?; mkdir vendor/lib/real/hooks/a; echo $?; mkdir vendor/lib/b";
    assert_eq!(user.sh("chmod mkdir rm", ALL, script).exits(0).stdout, "1\n1\n");
}

#[test]
fn so_is_what_the_user_s_own_git_settings_name() {
    let user = User::new();
    user.outside(
        "git init -q; git init -q nested; mkdir -p plain ~/.config/git
         git config --global core.hooksPath .hooks; git config --global include.path $PWD/dotfiles/git
         git config -f ~/.config/git/config core.hooksPath '~/../work/dotfiles/hooks'",
    );
    let hooks = ".hooks/pre-commit nested/.hooks/pre-commit dotfiles/hooks/pre-commit";
    cannot_write(&user, "", &format!("{hooks} dotfiles/git"));
    user.sh("mkdir git", ALL, "mkdir plain/.hooks && git init -q new && mkdir new/.hooks").exits(0);
}

#[test]
fn so_are_the_hooks_of_a_repository_that_the_workspace_is_a_part_or_a_worktree_of() {
    let user = User::new();
    user.outside(
        "git init -q; git commit -q --allow-empty -m one; git config core.hooksPath app/hooks
         mkdir app; git worktree add -q ../tree",
    );
    cannot_write(&user, "--workspace app", "hooks/pre-commit");
    cannot_write(&user, "--workspace ../tree", "app/hooks/pre-commit");
}

#[test]
fn so_is_what_the_root_s_settings_name_when_they_are_kept_outside_the_workspace() {
    let user = User::new();
    user.outside(
        "git init -q; git init -q lib; git -C lib commit -q --allow-empty -m one
         git -c protocol.file.allow=always submodule -q add ./lib module
         git -C module config core.hooksPath own
         git config include.path '~/team'; git config -f ~/team core.hooksPath shared",
    );
    cannot_write(&user, "", "shared/pre-commit");
    cannot_write(&user, "--workspace module", "own/pre-commit");
}

#[test]
fn a_new_clone_is_allowed_and_listed() {
    let user = User::new();
    user.outside("git init -q; git commit -q --allow-empty -m one");
    let script = "set -e; git clone -q . copy; git -C copy config a.b c; echo > copy/.envrc
        git worktree add -q tree; git init -q gone; rm -rf gone";
    let outcome =
        user.sh("git rm", ALL, script).exits(0).says("copy/.git is new").says("tree/.git is new");
    assert!(!outcome.stderr.contains("gone"), "{}", outcome.stderr);
    user.sh("", ALL, "echo >> copy/.git/config").exits(2);
}

#[test]
fn the_workspace_itself_can_become_a_repository() {
    let script = "git init -q && git config a.b c && echo > .git/hooks/pre-commit";
    User::new().sh("git", ALL, script).exits(0).says(" .git is new");
}

#[test]
fn a_repository_that_a_child_made_is_listed_for_the_user_too() {
    let script = "ambitgate run --read '**' --write '**' -- git init -q quiet 2> /dev/null";
    User::new().sh("git", ALL, script).exits(0).says("quiet/.git is new");
}

#[test]
fn the_root_policy_can_lift_the_protection() {
    let user = User::new();
    user.policy("[sandbox]\nunprotected = ['.git/config']");
    user.outside("git init -q");
    user.sh("git", ALL, "git config a.b c && ! (echo > .git/hooks/pre-commit)").exits(0);
    assert_eq!(user.outside("git config a.b").stdout, "c\n");
}

#[test]
fn so_is_what_other_agents_run_at_their_start() {
    let user = User::new();
    let copilot =
        ".github/hooks/a.json .github/copilot/settings.json .github/copilot/settings.local.json";
    let opencode = ".opencode/plugins/a.js .opencode/tools/a.ts opencode.json opencode.jsonc";
    cannot_write(&user, "", &format!("{copilot} {opencode} .cursor/hooks/a.sh"));
    user.sh("mkdir", ALL, "mkdir -p .github/workflows && echo > .github/workflows/ci.yml").exits(0);
}

#[test]
fn so_are_hooks_that_a_nested_repository_keeps_outside_its_own_tree() {
    let user = User::new();
    user.outside("git init -q libs/a; git -C libs/a config core.hooksPath ../../common");
    cannot_write(&user, "", "common/pre-commit");
    let script =
        "chmod 0 libs; mkdir -p common; echo > common/pre-push; s=$?; chmod 755 libs; exit $s";
    user.sh("chmod mkdir", ALL, script).exits(2);
}

#[test]
fn a_second_hard_link_to_a_denied_or_protected_file_is_that_file() {
    let user = User::ordinary().with_default_denies();
    user.outside(
        "mkdir -p app ~/.ssh; echo SECRET | tee app/.env ~/.ssh/id; echo plain | tee .envrc one
         ln app/.env env; ln ~/.ssh/id id; ln .envrc rc; ln one two",
    );
    user.hand_over();
    let script = "chmod 0 app; mv env moved; cat moved id rc two; echo x >> rc; echo x >> two; rm rc; chmod 755 app";
    let outcome = user.sh("cat chmod mv rm", ALL, script).exits(0).says("by `**/.env`");
    assert_eq!(outcome.says("write rc: the path is protected").stdout, "plain\nplain\n");
    assert_eq!([user.read(".envrc"), user.read("one")], ["plain\n", "plain\nx\n"]);
}

#[test]
fn a_repository_that_is_put_together_under_any_name_is_listed() {
    let parts = "mkdir -p $d/objects $d/refs; echo 'ref: refs/heads/a' > $d/HEAD; echo > $d/config";
    for (before, script) in [
        (":", format!("d=docs/a; {parts}")),
        (":", format!("d=docs/b; {parts}; mv docs/b docs/a")),
        (
            ":",
            format!(
                "d=docs/b; {parts}; mkdir docs/a; cd docs/a; ln -s ../b/[cor]* .; cat ../b/HEAD > HEAD"
            ),
        ),
        (":", "git init -q --bare docs/a".into()),
        (
            "git init -q",
            "mkdir docs/a; cat .git/HEAD > docs/a/HEAD; echo ../../.git > docs/a/commondir".into(),
        ),
        (
            "git init -q --bare docs/a; rm -r docs/a/refs",
            "echo > docs/a/config; mkdir docs/a/refs".into(),
        ),
        ("git init -q --bare docs/a", "cd docs/a; mv HEAD h; echo > config; mv h HEAD".into()),
        ("git init -q --bare docs/a", "rm -r docs/a; git init -q --bare docs/a".into()),
    ] {
        let user = User::new();
        user.outside(&format!("mkdir docs; {before}"));
        let flags = "--read ** --write docs/**";
        let outcome = user.sh("cat git ln mkdir mv rm", flags, &format!("set -e; {script}"));
        outcome.exits(0).says("ambitgate: docs/a is new");
        user.outside("[ \"$(git -C docs/a rev-parse --git-dir)\" = . ]");
        user.sh("", flags, "echo >> docs/a/config").exits(2).says("the path is protected");
    }
}

#[test]
fn no_name_and_no_move_keeps_a_repository_off_the_list() {
    let code = r"
import ctypes
def make(top):
    for name in [b'objects', b'refs']: os.makedirs(top + b'/' + name)
    for name in [b'config', b'HEAD']: open(top + b'/' + name, 'w')
make(b'a'); os.mkdir('closed', 0); open('file', 'w')
exchanged = ctypes.CDLL(None).renameat2(-100, b'a', -100, b'file', 2)
print(exchanged, fails(os.rename, 'a', 'closed'), fails(make, b'caf\xe9')); os.rmdir('closed')
";
    let outcome = User::new().python(ALL, code).exits(0).says("ambitgate: a is new");
    assert_eq!(outcome.stdout, "-1 EACCES EACCES\n");
}

#[test]
fn a_second_hard_link_cannot_be_moved_to_where_links_are_not_looked_for() {
    let user = User::new().with_default_denies();
    user.outside("mkdir a node_modules; echo SECRET > .env; echo plain | tee .envrc > one; ln .env a/env; ln .envrc rc; ln one two");
    let script = "mv rc two node_modules; mv a site-packages; echo x >> node_modules/rc; cat site-packages/env node_modules/two";
    assert_eq!(user.sh("cat mv", ALL, script).stdout, "plain\n");
    assert_eq!(user.read(".envrc"), "plain\n");
}

#[test]
fn ordinary_work_with_such_names_and_with_a_bare_repository_is_neither_denied_nor_listed() {
    let user = User::new();
    user.outside("git init -q; git commit -q --allow-empty -m one; git clone -q --bare . old.git");
    let script = "set -e; mkdir -p a/refs b/refs b/objects; echo > HEAD; echo > a/HEAD; echo > a/config
        echo > b/config; rm HEAD; git commit -q --allow-empty -m two; git push -q old.git HEAD:config
        git -C old.git symbolic-ref HEAD refs/heads/config; git -C old.git gc -q; rm -rf old.git";
    assert_eq!(user.sh("git mkdir rm sh", ALL, script).exits(0).stderr, "");
}

#[test]
fn the_manifest_that_started_a_run_is_protected_in_it_and_in_its_children() {
    let user = User::new();
    let allow =
        json!({"commands": ["sh", "ln", "mv", "rm"], "read_paths": ["**"], "write_paths": ["**"]});
    for name in ["real/agent.json", "worker.json"] {
        user.manifest(name, allow.clone(), json!({}));
    }
    user.outside("ln -s real conf");
    let script = "for try in 'echo >> real/agent.json' 'rm conf' 'mv real old' 'mv conf old' \
            'ln real/agent.json twin' 'mv worker.json real/agent.json' 'echo > real/beside' \
            \"ambitgate run worker.json -- sh -c 'echo >> worker.json || echo >> conf/agent.json'\" \
            'echo >> worker.json'
        do sh -c \"$try\" && echo $try; done";
    let lease = user.issue("conf/agent.json");
    for flags in ["conf/agent.json", &format!("--lease {lease}")] {
        let outcome = Outcome::of(&mut user.confined(flags, &["sh", "-c", script])).exits(0);
        let outcome = outcome.says("write real/agent.json: the path is protected");
        assert_eq!(outcome.stdout, "echo > real/beside\necho >> worker.json\n");
    }
    assert_eq!(user.json(0, &["journal", "replay"])["mismatched"], 0);
}

#[test]
fn so_is_that_of_a_confined_mcp_server() {
    let user = User::new();
    user.manifest("agent.json", json!({"commands": ["sh"], "write_paths": ["**"]}), json!({}));
    let gateway = ["mcp", "--manifest", "agent.json", "--name", "a", "--confine", "--", "sh", "-c"];
    let mut gateway = user.command(&gateway);
    gateway.arg("echo > agent.json; echo > done");
    let session = Session::start(gateway);
    eventually("the server to try", || user.path("done").exists().then_some(()));
    drop(session);
    assert!(user.read("agent.json").contains("write_paths"));
}

#[test]
fn env_files_are_denied_and_their_templates_are_not() {
    let user = User::new().with_default_denies();
    user.outside("mkdir a; for f in .env.local a/.env.production .env.example a/.env.dist; do echo $f > $f; done");
    let outcome = user.sh("cat", ALL, "cat .env.* a/.env.*").exits(1).says("deny.secrets");
    assert_eq!(outcome.stdout, ".env.example\na/.env.dist\n");
}
