//! Files that would run code later, outside the sandbox.

use crate::fixture::{ALL, User};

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
