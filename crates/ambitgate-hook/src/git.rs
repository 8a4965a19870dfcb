//! Keeps git from removing or replacing the files that the hook itself depends on.
//!
//! Only git knows what is tracked, ignored or different on another branch, so it is asked. The
//! hook starts no other program.

use std::fs::{self, OpenOptions};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ambitgate::lease::{ActionKind, resolve};
use ambitgate::{Error, Result, files};

use crate::need::{Uncheckable, lexical};

/// A git command that changes nothing, and lists the files that one in the call would.
pub(super) struct Query {
    pub directory: PathBuf,
    pub listed: Listed,
    /// The first that git accepts counts. With none, any file may be meant.
    pub attempts: Vec<Vec<String>>,
}

/// What the call does to the files of a [`Query`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Listed {
    Changed,
    /// They are removed for being untracked.
    Swept,
    /// They start or cease to be tracked, which changes what a later command does to them.
    Prepared,
    /// They may be changed, by a revision or an option that is not followed.
    Unsure,
}

/// The first of `files` that the call's git commands would change.
pub(super) fn first_changed<'f>(
    queries: &[Query],
    files: &'f [PathBuf],
    changes_ignores: bool,
) -> Result<Option<&'f Path>, Uncheckable> {
    let unsure = |advice| {
        let why = format!("git might remove the hook's settings or its manifest; {advice}");
        Err(Uncheckable::new(ActionKind::Command, why))
    };
    // `git add` and its like matter only to what follows them.
    let last = queries.iter().rposition(|query| query.listed != Listed::Prepared);
    let mut is_prepared = false;
    for query in queries.iter().take(last.map_or(0, |last| last + 1)) {
        match (query.listed, query.first_of(files)) {
            (Listed::Prepared, found) => is_prepared |= found.is_some(),
            (Listed::Unsure, Some(_)) => return unsure("write out the revision and the paths"),
            (_, Some(file)) => return Ok(Some(file)),
            (listed, None) if is_prepared || changes_ignores && listed == Listed::Swept => {
                if query.first_in_tree(files).is_some() {
                    return unsure("run each git command in a call of its own");
                }
            }
            (_, None) => {}
        }
    }
    Ok(None)
}

impl Query {
    fn first_of<'f>(&self, files: &'f [PathBuf]) -> Option<&'f Path> {
        if self.attempts.is_empty() {
            return self.first_in_tree(files);
        }
        // Another repository's configuration may be the agent's, so nothing more is run in one.
        let top =
            top_of(&self.directory).filter(|top| files.iter().any(|it| it.starts_with(top)))?;
        let (arguments, output) =
            self.attempts.iter().find_map(|it| Some((it, ask(&self.directory, it)?)))?;
        let listed: Vec<PathBuf> = if arguments[0] == "clean" {
            let names = output.lines().filter_map(|line| line.strip_prefix("Would remove "));
            // Git quotes an odd name much as JSON does.
            let unquoted = |name: &str| serde_json::from_str(name).unwrap_or(String::from(name));
            let here = resolve(&self.directory).ok()?;
            names.map(|name| lexical(&here.join(unquoted(name)))).collect()
        } else {
            output.split_terminator('\0').map(|name| top.join(name)).collect()
        };
        files.iter().map(PathBuf::as_path).find(|file| listed.iter().any(|it| file.starts_with(it)))
    }

    /// One of `files` that is in the same working tree.
    fn first_in_tree<'f>(&self, files: &'f [PathBuf]) -> Option<&'f Path> {
        let top = top_of(&self.directory).or_else(|| resolve(&self.directory).ok())?;
        files.iter().map(PathBuf::as_path).find(|file| file.starts_with(&top))
    }
}

/// Has git ignore a personal file, in this clone alone, so that `git add -A`, `git stash -u` and
/// `git clean -fd` leave it where it is. Outside a repository there is nothing to do.
pub fn keep_out_of_git(file: &Path) -> Result<()> {
    let here = Path::new(".");
    let name = file.to_string_lossy();
    let Some(found) = ask(here, &["rev-parse", "--git-path", "info/exclude"]) else {
        return Ok(());
    };
    let (exclude, line) = (Path::new(found.trim_end_matches('\n')), format!("**/{name}"));
    let append = || -> io::Result<()> {
        let before = fs::read(exclude).unwrap_or_default();
        if String::from_utf8_lossy(&before).lines().any(|it| it == line) {
            return Ok(());
        }
        exclude.parent().map_or(Ok(()), fs::create_dir_all)?;
        let gap = if before.last().is_some_and(|&last| last != b'\n') { "\n" } else { "" };
        writeln!(OpenOptions::new().append(true).create(true).open(exclude)?, "{gap}{line}")
    };
    append().map_err(|it| Error::unavailable("file_unwritable", it).about(files::shown(exclude)))
}

/// The files that a `git ls-files -z` names.
pub(super) fn listed(directory: &Path, arguments: &[String]) -> Vec<PathBuf> {
    let output = ask(directory, arguments).unwrap_or_default();
    output.split_terminator('\0').map(|name| lexical(&directory.join(name))).collect()
}

fn top_of(directory: &Path) -> Option<PathBuf> {
    Some(ask(directory, &["rev-parse", "--show-toplevel"])?.trim_end_matches('\n').into())
}

/// What git prints, if it succeeds.
fn ask(directory: &Path, arguments: &[impl AsRef<str>]) -> Option<String> {
    let mut git = Command::new("git");
    for setting in ["core.fsmonitor=", "core.quotePath=false", "diff.relative=false"] {
        git.args(["-c", setting]);
    }
    git.args(arguments.iter().map(AsRef::as_ref)).current_dir(directory).stdin(Stdio::null());
    let output = git.env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0").output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
}
