//! What state a denial left git in, and how to finish outside.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ambitgate_run::GitStop;

const MAX_NAMED: usize = 6;

/// `stops` has each path as it is to be shown.
pub(super) fn write(
    stops: impl Iterator<Item = (GitStop, String)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut paths: BTreeMap<GitStop, Vec<String>> = BTreeMap::new();
    stops.for_each(|(stop, path)| paths.entry(stop).or_default().push(path));
    for (stop, paths) in paths {
        let mut files = paths[..paths.len().min(MAX_NAMED)].join(", ");
        if paths.len() > MAX_NAMED {
            files += &format!(" and {} more", paths.len() - MAX_NAMED);
        }
        let (state, remedy) = match stop {
            GitStop::Settings => (
                format!("git left {files} as it was: the change could run code or redirect a push"),
                "repeat that command outside",
            ),
            GitStop::Add => (
                format!("git could not read {files}, and so added or stashed nothing"),
                "ignore the file in .gitignore; if it is tracked, run `git status` outside once",
            ),
            GitStop::Switch => (
                format!("git checked out all but {files}, which it shows as your own change"),
                "before you commit, run `git restore` on each such file outside",
            ),
            GitStop::Reset => (
                format!("git reset all but {files}, and did not move the branch"),
                "repeat the reset outside; after `git stash`, that is `git reset --hard`",
            ),
            GitStop::Merge => (
                format!(
                    "git stopped half way at {files}: it committed nothing, and may have changed other files"
                ),
                "outside, set those aside with `git stash -u`, and repeat the command",
            ),
            GitStop::Rebase => (
                format!(
                    "git's rebase stopped half way at {files}: the branch is as it was, and other files may have changed"
                ),
                "outside, run `git stash -u` and `git rebase --abort`, and repeat the rebase",
            ),
        };
        writeln!(out, "ambitgate: {state}\n  to finish: {remedy}")?;
    }
    Ok(())
}
