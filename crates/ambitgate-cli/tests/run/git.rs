//! The user's git settings inside, against the real git.

use ambitgate_testkit::Outcome;

use crate::fixture::{ALL, User};

const COMMIT: &str = "git commit -q --allow-empty -m one";

fn with_repository(settings: &str) -> User {
    let user = User::new();
    user.outside(&format!("git init -q; mkdir -p ~/.config/git; {settings}"));
    user
}

fn commits(user: &User) -> usize {
    user.outside("git rev-list --all").stdout.lines().count()
}

/// Runs git with no other command granted.
fn git(user: &User, line: &str) -> Outcome {
    Outcome::of(&mut user.confined(ALL, &Vec::from_iter(line.split(' '))))
}

#[test]
fn ignore_and_attributes_files_hold_where_git_looks_and_where_they_are_named() {
    for settings in [
        "cd ~/.config/git; echo private > ignore; echo 'public own=yes' > attributes",
        "cd; mkdir dotfiles; echo private > dotfiles/i; ln -s dotfiles/i .i; echo 'public own=yes' > a
         git config --global core.excludesFile '~/.i'; git config -f .config/git/config core.attributesFile ~/a",
    ] {
        let user = with_repository(&format!("touch private public; {settings}"));
        let outcome = user.sh("git", ALL, "git add -A; git ls-files; git check-attr own public");
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("public\npublic: own: yes\n", ""));
    }
}

#[test]
fn git_reads_the_same_settings_inside_as_outside() {
    let user = with_repository(
        r#"git init -q other; git remote add origin https://a.test/team/a; git checkout -qb topic
        cd; ln -s ../work projects; put() { git config -f "$@"; }
        put .config/git/config own.order xdg; put .gitconfig --add own.order global
        printf '[own]\nalone\nodd = " a\\"b\\\\c\\nd\\t;# \351"\n[own "Sub \\"a\\".b"]\nname = 1\n' >> .gitconfig
        put .gitconfig include.path .config/more; put .config/more own.order included
        put .config/more include.path deeper; put .config/deeper own.order deeper
        put .gitconfig --add include.path absent
        for condition in 'gitdir:~/projects/' gitdir:other/ 'gitdir:~/elsewhere/' onbranch:topic onbranch:main \
                'hasconfig:remote.*.url:https://a.test/team/**'; do
            n=$((n + 1)); put .gitconfig "includeIf.$condition.path" "~/if$n"; put if$n own.condition $n
        done"#,
    );
    let script = "for top in . other; do (cd $top; git config --get-regexp ^own | cat -v); done";
    let outside = user.outside(&format!("cd ~/projects; {script}")).stdout;
    assert!(outside.contains("own.condition 1\nown.condition 4\nown.condition 6\n"), "{outside}");
    let inside = user.sh("git cat", ALL, script).exits(0);
    assert_eq!((inside.stdout, &*inside.stderr), (outside, ""));
}

#[test]
fn a_long_address_is_no_credential() {
    let user = with_repository("git config --global user.email alexandrapetrovna1990@a.test");
    assert_eq!(git(&user, "git config user.email").stdout, "alexandrapetrovna1990@a.test\n");
}

#[test]
fn credentials_stay_outside() {
    let user = with_repository(
        "put() { git config --global \"$@\"; }
         put credential.helper '!echo password=sesame'; put http.https://a.test.extraHeader 'Own: sesame'
         put url.https://me:sesame@a.test/.insteadOf https://a.test/; put own.kept yes
         put include.path more; git config -f ~/more github.token sesame",
    );
    let outcome =
        user.sh("git cat", ALL, "git config --list; cat $GIT_CONFIG_SYSTEM* ~/.gitconfig");
    assert!(!format!("{outcome:?}").contains("sesame"), "{outcome:?}");
    outcome
        .says("own.kept=yes")
        .says("left out: github.token, http.*.extraheader, url.*.insteadof");
}

#[test]
fn the_user_s_hooks_run_and_can_stop_a_commit() {
    let user = with_repository("git config --global core.hooksPath '~/hooks'");
    let home = user.root().join("user");
    user.script(&home.join("hooks/pre-commit"), "#!/bin/sh\nexec \"${0%/*}/parts/scan\"");
    user.script(&home.join("hooks/parts/scan"), "#!/bin/sh\n! git grep -q --cached SECRET");
    user.script(&home.join("tools/sign-off"), "#!/usr/bin/env sh\necho checked >> $1");
    user.outside("ln -s ../tools/sign-off ~/hooks/commit-msg");

    let outcome = user.sh("git", ALL, &format!("{COMMIT}; git log --format=%B")).exits(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("one\nchecked\n\n", ""));
    user.sh("git", ALL, &format!("echo SECRET > a; git add a; {COMMIT}")).exits(1);
    let edit = format!("echo >> {}/hooks/pre-commit", home.display());
    user.sh("git", ALL, &edit).exits(2);

    // Without a shell, the hook cannot run.
    user.outside("git rm -qf a");
    git(&user, COMMIT).exits(1).says("pre-commit`: it needs `sh` in allow.commands");
    assert_eq!(commits(&user), 1);
}

#[test]
fn hooks_in_the_home_itself_run_and_show_nothing_else_of_it() {
    let user = with_repository("git config --global core.hooksPath ~; touch ~/diary");
    let home = user.root().join("user");
    user.script(&home.join("pre-commit"), "#!/bin/sh\necho ${0%/*}/*; exit 1");
    let outcome = user.sh("git", ALL, COMMIT).exits(1);
    assert_eq!(outcome.stderr, format!("{}/pre-commit\n", home.display()));
}

#[test]
fn a_hook_that_cannot_run_is_said_at_the_start() {
    let user = with_repository("git config --global core.hooksPath .hooks");
    user.script(&user.path(".hooks/pre-commit"), "#!/bin/sh\necho scanned");
    user.sh("git", ALL, "").says("git fails where it runs the hook").says("sandbox.executable");
    user.sh("git", ALL, COMMIT).exits(1);
    user.policy("[sandbox]\nexecutable = ['.hooks/**']");
    assert_eq!(user.sh("git", ALL, COMMIT).exits(0).stderr, "scanned\n");
}

#[test]
fn what_an_agent_could_have_named_is_spoken_of_and_stays_out_of_sight() {
    let user = with_repository(
        "mkdir ~/hooks; echo sesame > ~/diary; git config core.hooksPath ~/hooks
         ln -s ~/diary ignored; git config --global core.excludesFile $PWD/ignored",
    );
    let script = format!("cat ignored; test -e {}/user/hooks", user.root().display());
    let outcome = user.sh("git cat", ALL, &script).exits(1);
    assert_eq!(outcome.stdout, "");
    outcome
        .says("hooks` does not hold inside: it is outside the workspace")
        .says("ignored` does not hold inside: a link in the workspace leads to it");
}

#[test]
fn a_nested_run_does_not_tell_what_exists_outside() {
    let user = User::new();
    let script = format!(
        "git init -q; git config core.excludesFile {}/user/.gitconfig; ambitgate run -- git --version 2>&1",
        user.root().display()
    );
    assert_eq!(user.sh("git", ALL, &script).exits(0).stdout, user.outside("git --version").stdout);
}

#[test]
fn a_commit_that_must_be_signed_is_never_made_unsigned() {
    for settings in [
        "git config --global commit.gpgSign true",
        "git config --global includeIf.gitdir:$PWD/.path signed; git config -f ~/signed commit.gpgSign yes",
    ] {
        let user = with_repository(settings);
        git(&user, "git status").exits(0).says("git fails where it must sign: commit.gpgsign");
        git(&user, COMMIT).exits(128);
        assert_eq!(commits(&user), 0);
    }
}

#[test]
fn the_user_s_settings_follow_the_home_and_a_kept_home_keeps_its_own() {
    let user =
        with_repository("git config --global own.first user; git config --global own.second user");
    let script = "env -i HOME=$HOME git config own.first; HOME=/tmp git config own.first; git config own.second";
    let read = || user.sh("git env", &format!("{ALL} --state a"), script).exits(0).stdout;
    user.sh("", "--state a", "printf '[own]\\nsecond = kept\\n' > ~/.gitconfig").exits(0);
    assert_eq!([read(), read()], ["user\nkept\n"; 2]);

    let target = user.write("target", "");
    let plant = format!("ln -sf {} ~/.gitconfig", target.display());
    user.sh("ln", "--state a", &plant).exits(0);
    user.sh("git", "--state a", "").exits(125).says("the sandbox's ~/.gitconfig");
    assert_eq!(user.read("target"), "");
}

#[test]
fn settings_that_cannot_be_read_stop_git_as_they_do_outside() {
    let user = with_repository("echo '[commit' >> ~/.gitconfig");
    git(&user, COMMIT).exits(128).says("settings that cannot be read").says("user/.gitconfig");
}

#[test]
fn settings_that_would_only_break_git_inside_are_left_out_and_said() {
    let user = with_repository(
        "put() { git config --global \"$@\"; }; put core.pager delta; put core.editor 'code --wait'
         put url.git@a.test:.insteadOf https://a.test/; put http.proxy http://proxy.test",
    );
    let script =
        "git var GIT_PAGER; git ls-remote --get-url https://a.test/a; git config http.proxy";
    let outcome = user.sh("git", ALL, script).exits(1);
    assert_eq!(outcome.stdout, "cat\nhttps://a.test/a\n");
    outcome
        .says("not granted: `code` for core.editor, `delta` for core.pager")
        .says("`ssh` is not granted")
        .says("http.proxy is left out");
}

#[test]
fn a_run_without_git_does_not_start_it() {
    let user = User::new();
    user.script(&user.root().join("bin/git"), "#!/bin/sh\necho > $HOME/started");
    let was_started = |commands| {
        user.sh(commands, "", "").exits(0);
        user.root().join("user/started").exists()
    };
    assert_eq!(["", "git"].map(was_started), [false, true]);
}
