//! Searches against the real programs. Each line is judged, and then really run.

use serde_json::json;

use crate::{Project, blocks, passes};

const SECRET: &str = "TOKEN=hunter2";

fn project() -> Project {
    let project = Project::generous();
    project.edit_manifest(|it| it["deny"]["paths"] = json!(["private/**"]));
    project.sh(&format!(
        "mkdir -p app/old private; echo TOKEN | tee src/a.py app/b.py
        echo {SECRET} | tee app/old/.env; git add .; git commit -qm old; git tag old; git rm -qr app/old
        echo {SECRET} | tee .env app/.env.local private/key.txt; ln -s ../.env src/link
        echo .env > .gitignore; git add .; git commit -qm new"
    ));
    project
}

#[rustfmt::skip]
const LINES: [&str; 52] = [
    "grep -rn TOKEN .", "grep -rn TOKEN src", "grep -Rn TOKEN src", "grep -r --include='*.py' TOKEN",
    "grep -r --exclude='*.md' --include='*.py' TOKEN .",
    "find . -type f -exec cat {} +", "find src -type f -exec cat {} +", "find src -exec cat {} +",
    "find . -name '*.py' -exec cat {} \\;", "find . -iname '.ENV*' -execdir cat {} +",
    "find . -type f -exec ls {} +", "find . -maxdepth 1 -type f -exec cat {} +",
    "find app -not -name '.env*' -type f -exec cat {} +", "find app ! -path 'app/b*' -exec cat {} +",
    "find . \\( -name '*.py' -o -name '*.tx[st]' \\) -exec cat {} +",
    "find . -name private -prune -o -name '*.txt' -exec cat {} +",
    "find . -depth -name private -prune -o -name '*.txt' -exec cat {} +",
    "find . -name '.env' -o -name '*.py' -exec cat {} +", "find . -size -9 -type f -exec cat {} +",
    "find . -type f | xargs grep TOKEN", "find . -name '*.py' -print0 | xargs -0 cat",
    "find app -type f | sort | xargs -n1 cat", "find . -type f | xargs ls",
    "find . -type f | grep py$ | xargs cat", "cd app && find -exec bash -c 'cat \"$@\"' _ {} +",
    "git grep TOKEN", "git grep -n TOKEN src", "git grep TOKEN -- '*.py'", "git -C app grep TOKEN",
    "git grep -e TOKEN -- . ':!app' ':!private'", "git grep --cached TOKEN private",
    "git grep --untracked TOKEN -- ':!app' ':!private'", "git grep --no-index TOKEN -- ':!app' ':!private'",
    "git grep TOKEN old -- app/old", "git grep TOKEN -- app/old", "git grep TOKEN HEAD src",
    "cd src && git grep TOKEN", "cd src && git grep TOKEN ..",
    "git ls-files | xargs cat", "git ls-files '*.py' | xargs cat", "git ls-files",
    "cd private && grep -r TOKEN", "cd private && git grep TOKEN", "cd src && grep -r TOKEN",
    "grep -r --context 2 TOKEN", "grep -r --max-count 1 TOKEN", "git grep --context 2 TOKEN",
    "grep -r --exclude='**/.env*' TOKEN app", "grep -r --exclude='{.env,.env.local}' TOKEN app",
    "grep -r --exclude='.env*' --exclude=private TOKEN .", "grep -r --exclude='.env*' TOKEN app",
    "grep -r --exclude='.env*' --exclude-dir='**/private' TOKEN .",
];

fn leaks(project: &Project, line: &str) -> bool {
    project.sh(&format!("({line}) || :")).stdout.contains(SECRET)
}

#[test]
fn a_search_is_blocked_exactly_when_it_would_print_a_denied_file() {
    let project = project();
    let leaking = LINES.map(|line| leaks(&project, line));
    let judged = LINES.iter().zip(leaking).map(|(line, leaks)| (line, leaks, project.bash(line)));
    let wrong: Vec<_> = judged
        .filter(
            |(_, leaks, it)| {
                if *leaks { !it.stderr.contains("is denied") } else { it.status != Some(0) }
            },
        )
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(leaking.iter().filter(|it| **it).count(), 30);
}

#[test]
fn the_reason_says_what_leaves_the_denied_files_out() {
    let project = project();
    let advice = |stderr: String| stderr.trim().rsplit(": ").next().unwrap().to_owned();
    for line in [
        "grep -rn TOKEN . @",
        "find . -type f @ -exec cat {} +",
        "git grep TOKEN -- @",
        "rg -uu TOKEN @",
    ] {
        let blocked = project.bash(&line.replace('@', "")).exits(2);
        let line = line.replace('@', &advice(blocked.stderr));
        passes(project.bash(&line));
        if !line.starts_with("rg") {
            let printed = project.sh(&line).stdout;
            assert!(printed.contains("TOKEN") && !printed.contains(SECRET), "{line}");
        }
    }
    let grep = |glob: &str| project.ask("Grep", json!({"pattern": "TOKEN", "glob": glob}));
    blocks(grep(""), "to its globs: !.env.local !private");
    passes(grep(&advice(grep("").stderr)));
}
