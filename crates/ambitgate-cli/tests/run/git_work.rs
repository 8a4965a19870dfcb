//! Everyday git among protected files.

use crate::fixture::{ALL, User};

/// A repository whose branch `other` changes a plain file, adds one, and changes a protected one.
fn with_branches() -> User {
    let user = User::new();
    user.outside(
        "git init -qb main; mkdir .vscode; echo 1 | tee a b .vscode/settings.json .envrc
        git add .; git commit -qm one; git switch -qc other
        echo 2 | tee a new .vscode/settings.json; git add .; git commit -qm two; git switch -q main",
    );
    user
}

#[test]
fn upstreams_and_other_harmless_settings_are_saved() {
    let user = with_branches();
    user.outside(
        "git config alias.st '!git status'; git clone -q --bare . remote.git
        git remote add origin remote.git; git push -q origin main:theirs",
    );
    let script = "set -e; git switch -qc mine; git push -qu origin mine; git switch -q theirs
        git branch -m mine ours; git config user.name Agent; git config pull.rebase true
        git branch -q --track gone origin/mine; git branch -qD gone";
    assert_eq!(user.sh("git", ALL, script).exits(0).stderr, "");
    let asked = "git rev-parse --abbrev-ref ours@{u} theirs@{u}; git config user.name
        git config alias.st; ! grep gone .git/config; ls .git | grep config";
    let expected = "origin/mine\norigin/theirs\nAgent\n!git status\nconfig\n";
    assert_eq!(user.outside(asked).stdout, expected);
}

#[test]
fn so_are_those_of_a_linked_worktree() {
    let user = with_branches();
    user.outside("git worktree add -q ../tree");
    let script = "git branch -qu main && git sparse-checkout set .vscode";
    assert_eq!(user.sh("git", &format!("{ALL} --workspace ../tree"), script).exits(0).stderr, "");
    assert_eq!(user.outside("git config branch.tree.merge").stdout, "refs/heads/main\n");
}

#[test]
fn no_other_setting_is_saved_or_dropped_even_through_a_descriptor_that_is_kept() {
    let user = with_branches();
    user.outside("git remote add origin first; git config commit.gpgsign true");
    let before = user.read(".git/config");
    let script = "for words in 'core.pager x' 'remote.origin.url x' 'branch.main.remote ./x' \
            'include.path x' '--unset commit.gpgsign'; do git config $words && echo $words; done
        exec 3> .git/config.lock; cat .git/config >&3
        python3 -c 'import os; os.rename(\".git/config.lock\", \".git/config\")' && echo saved
        echo '[core] pager = x' >&3";
    let outcome = user.sh("git cat python3", ALL, script).says("git left .git/config as it was");
    assert_eq!((&*outcome.stdout, user.read(".git/config")), ("saved\n", before));
    user.sh("git", "--read ** --write .git/*.lock", "git config user.name a").says("not granted");
}

#[test]
fn a_second_git_init_changes_no_setting() {
    let user = with_branches();
    let before = user.read(".git/config");
    let outcome = user.sh("git", ALL, "git init -q").exits(0);
    assert_eq!(user.read(".git/config"), before);
    assert!(!outcome.stderr.contains("to finish"), "{}", outcome.stderr);
}

#[test]
fn a_stash_reports_nothing() {
    let user = with_branches();
    let script = "set -e; echo 3 | tee b c; git stash -qu; git stash pop -q";
    assert_eq!(user.sh("git tee", ALL, script).exits(0).stderr, "");
}

#[test]
fn where_git_is_stopped_the_summary_says_how_to_finish_and_that_works() {
    let diverge = "echo 3 > b; git commit -qam three";
    for (before, command, state, finish) in [
        (":", "merge other", "stopped half way at", "git stash -u"),
        (diverge, "merge other -m both", "stopped half way at", "git stash -u"),
        (":", "cherry-pick other", "stopped half way at", "git stash -u"),
        (diverge, "rebase other", "rebase stopped half way at", "git stash -u"),
        (":", "switch other", "checked out all but", "git restore"),
        (":", "reset --hard other", "reset all but", "git reset --hard"),
    ] {
        let user = with_branches();
        user.outside(before);
        let outcome = user.sh("git", ALL, &format!("git {command}"));
        outcome.says(&format!("{state} .vscode/settings.json")).says(finish);
        let file = if finish == "git restore" { ".vscode/settings.json" } else { "" };
        let abort = "git rebase --abort || :";
        user.outside(&format!("{finish} {file}; {abort}; git {command}"));
        let result = user.outside("git status --short; cat a new .vscode/settings.json");
        assert_eq!(result.stdout, "2\n2\n2\n", "{command}");
    }
}

#[test]
fn an_earlier_run_s_worktrees_can_be_removed_and_one_out_of_sight_cannot() {
    let user = with_branches();
    user.outside("git worktree add -q ../outside");
    user.sh("git", ALL, "git worktree add -q tree && git worktree add -q $HOME/gone").exits(0);
    user.sh("", ALL, "echo >> tree/.envrc").exits(2);
    let script = "git worktree remove tree && git worktree remove $HOME/gone";
    assert_eq!(user.sh("git", ALL, script).exits(0).stderr, "");
    user.sh("git", ALL, "git worktree prune").says("the path is protected");
    let left = user.outside("test ! -e tree; ls .git/worktrees; git -C ../outside status --short");
    assert_eq!(left.stdout, "outside\n");
}

#[test]
fn the_summary_says_once_how_to_finish_removing_a_clone() {
    let user = with_branches();
    user.outside("git clone -q . inner");
    let outcome = user.sh("rm", ALL, "rm -rf inner").exits(1);
    for hint in ["--unprotect", "the repository in inner is removed but for"] {
        assert_eq!(outcome.stderr.matches(hint).count(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn a_folder_that_is_dressed_as_a_worktree_keeps_its_protection() {
    let user = with_branches();
    let script = "for top in .vscode .git; do
            record=$PWD/.git/worktrees/a$top; mkdir -p $record; echo ../.. > $record/commondir
            echo $PWD/$top/.git > $record/gitdir; echo gitdir: $record > $top/.git
        done
        test -f .vscode/.git && ! rm .vscode/settings.json && ! rm .git/config";
    user.sh("mkdir rm", ALL, script).exits(0);
}

#[test]
fn a_hook_runs_in_a_linked_worktree() {
    let user = with_branches();
    user.outside("git worktree add -q ../tree");
    user.script(&user.path(".git/hooks/pre-commit"), "#!/bin/sh\necho checked");
    let flags = format!("{ALL} --workspace ../tree");
    let outcome = user.sh("git python3", &flags, "git commit -q --allow-empty -m three");
    assert_eq!(outcome.exits(0).stderr, "checked\n");
}

#[test]
fn a_nested_repository_s_outside_worktree_keeps_its_staged_work() {
    let user = with_branches();
    user.outside("git clone -q . inner; cd inner; git worktree add -q ../../far; cd ../../far; echo > new; git add new");
    let script = "git -C inner worktree prune; rm inner/.git/worktrees/far/index";
    user.sh("git rm", ALL, script).says("the path is protected");
    assert_eq!(user.outside("git -C ../far status --short").stdout, "A  new\n");
    user.sh("git", ALL, "git worktree add -q $HOME/own && git worktree remove $HOME/own").exits(0);
}

#[test]
fn a_build_reads_a_denied_env_file_as_empty_and_nothing_commits_it_so() {
    let user = with_branches().with_default_denies();
    user.outside("echo KEY=SECRET | tee .env .env.local; mkdir app; ln -s ../.env app/.env");
    let code = "print([open(name).read() for name in ['.env', '.env.local', 'app/.env']])
print(fails(open, '.env', 'r+')); open('.git/index', 'rb'); print(fails(open, '.env'))";
    assert_eq!(user.python(ALL, code).exits(0).stdout, "['', '', '']\nEACCES\nEACCES\n");
    assert_eq!(user.recorded("deny"), ["read .env", "read .env.local", "read app/.env"]);

    let code = "open('.git/config'); print(fails(open, '.env'))";
    assert_eq!(user.python(ALL, code).exits(0).stdout, "EACCES\n");
    let script = ". ./.env && ! cp .env copy && ! git add -A && ! git hash-object -w .env";
    user.sh("cp git python3", ALL, script).exits(0);
    user.sh("git python3", ALL, "git add -A").says("git could not read .env");
    assert_eq!(user.outside("git diff --cached --name-only").stdout, "");
}

#[test]
fn the_remedy_for_one_of_git_s_files_is_all_of_them() {
    let user = with_branches();
    user.sh("git", "--read **", "git add a").says("needs `.git/**` in allow.write_paths");
}
