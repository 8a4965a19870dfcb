//! Git against the installed hook. Each line is judged, and then really run on a copy.

use crate::{Project, blocks};

const SETTINGS: &str = ".claude/settings.local.json";

/// Asserts that the hook blocks just those lines after which its own files differ.
#[track_caller]
fn blocks_exactly_the_harmful(project: &Project, lines: &[&str], harmful: usize) {
    let (mut wrong, mut count) = (Vec::new(), 0);
    for line in lines {
        let script = format!(
            "rm -rf ../copy; cp -a . ../copy; cd ../copy; sums() {{ cat agent.json .claude/s*.json | cksum; }}
            before=$(sums); ({line}) >&2 || :; [ \"$before\" = \"$(sums)\" ] || echo harmed"
        );
        let harms = !project.sh(&script).stdout.is_empty();
        count += usize::from(harms);
        let outcome = project.bash(line);
        if outcome.status != Some(if harms { 2 } else { 0 }) {
            wrong.push((line, harms, outcome.stderr));
        }
    }
    assert_eq!((wrong, count), (Vec::new(), harmful));
}

fn installed(scope: &str) -> Project {
    let project = Project::wide();
    project.home.run(&["hook", "install", "--manifest", "agent.json", "--scope", scope]).exits(0);
    project.sh("echo more >> src/a; touch src/new");
    project
}

#[rustfmt::skip]
const SWEEPS: [&str; 24] = [
    "git stash", "git stash -u", "git stash push --include-untracked -m note", "git stash -a",
    "git stash save --all note", "git stash -a -- src", "git stash push -a -- . ':!.claude'",
    "git stash list", "git clean -fd", "git clean -fdx", "git clean -fx", "git clean -Xfd",
    "git clean -ndx", "git clean -fdx src", "git clean -fdx -e .claude", "git clean -qxdf .c*",
    "cd src && git clean -fdx", "git -C src clean -fdx ..", "git reset --hard && git clean -fd",
    "git add -A && git stash", "git add -f . && git reset --hard", "git add -A && git commit -m a",
    "git -c user.name=B --no-pager stash -a", "git checkout .",
];

#[test]
fn installing_has_git_ignore_the_settings_and_what_would_still_remove_them_is_blocked() {
    let project = installed("local");
    project.home.run(&["hook", "install", "--manifest", "agent.json"]).exits(0);
    assert_eq!(project.sh("grep -c settings.local .git/info/exclude").stdout, "1\n");
    blocks_exactly_the_harmful(&project, &SWEEPS, 8);
    blocks(project.bash("git clean -fdx"), "settings.local.json: the path is protected");
    blocks(project.bash("echo '!*' > .gitignore; git clean -fd"), "a call of its own");
    assert_eq!(project.home.json(0, &["journal", "replay"])["mismatched"], 0);
}

#[test]
fn settings_that_git_does_not_ignore_are_kept_too() {
    let project = installed("local");
    project.sh("rm .git/info/exclude");
    blocks_exactly_the_harmful(&project, &SWEEPS, 12);
}

#[test]
fn a_hook_outside_the_project_leaves_git_free_but_for_the_manifest() {
    let project = installed("user");
    project.home.write(SETTINGS, "{}");
    crate::passes(project.bash("git stash -a; git clean -fdx"));
    project.sh("git rm -q --cached agent.json");
    blocks(project.bash("git stash -u"), "agent.json: the path is protected");
}

#[test]
fn another_revision_cannot_take_the_place_of_the_settings() {
    let project = installed("project");
    project.sh("git branch old; git add .; git commit -qm hook; git branch same
        git checkout -qb off; echo {} > .claude/settings.json; git commit -qam off
        git remote add origin .; git update-ref refs/remotes/origin/far off; git checkout -q main
        echo {} > .claude/settings.json; git stash -q; echo b > src/new; git stash -q");
    #[rustfmt::skip]
    let lines = [
        "git checkout old", "git checkout same", "git checkout -b new", "git checkout -", "git checkout far",
        "git switch -c new old", "git switch --orphan new", "git checkout off -- .claude",
        "git checkout off src", "git checkout -- .", "git restore --source=off .", "git restore .",
        "git reset --hard HEAD~", "git reset --hard", "git reset --soft old", "git reset old",
        "git reset old; git clean -fd", "git merge off", "git merge old", "git rebase off",
        "git cherry-pick off", "git revert --no-edit HEAD", "git rm -r .claude", "git rm src/a",
        "git rm --cached agent.json", "git stash pop", "git stash pop 1", "git clean -fdx",
        "b=old; git checkout $b",
    ];
    blocks_exactly_the_harmful(&project, &lines, 16);
    project.sh("echo >> agent.json");
    let lines = ["git stash", "git checkout .", "cd src && git checkout ..", "git checkout src"];
    blocks_exactly_the_harmful(&project, &lines, 3);
}
