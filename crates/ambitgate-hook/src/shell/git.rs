//! For each git command that rewrites a working tree, the one that only lists those files.

use std::fs;
use std::path::PathBuf;

use ambitgate_sandbox::is_harmless_setting;

use super::arguments::Arguments;
use super::directories::Directories;
use super::word::Word;
use super::{Known, Shell, unknown};
use crate::git::{Listed, Query};
use crate::need::{Need, Operand, Verb};

const CHANGED: &str = "diff --name-only -z --no-renames --ignore-submodules --end-of-options";
const TRACKED: &str = "ls-files -z --full-name";

/// The arguments of git to try in turn, and what becomes of the files that they list.
type Plan = Vec<(Listed, Vec<Vec<String>>)>;

impl Shell<'_> {
    pub(super) fn git(&mut self, mut words: &[Word], at: &Directories) -> Known<()> {
        let (mut at, mut is_steered) = (at.clone(), false);
        while let [option, rest @ ..] = words
            && option.start.starts_with('-')
        {
            words = rest;
            match (option.start.as_str(), rest) {
                ("-C", [directory, ..]) => {
                    at = directory.exact().map_or(Directories::Anywhere, |it| at.entered(it));
                }
                ("-c", [setting, ..])
                    if setting.start.to_ascii_lowercase().starts_with("alias.") =>
                {
                    return Err(unknown("what an alias of git does is not followed"));
                }
                ("-c", [setting, ..]) => {
                    let key = setting.start.to_ascii_lowercase();
                    is_steered |= ["core.excludes", "core.work", "include"]
                        .iter()
                        .any(|it| key.starts_with(it));
                }
                ("--git-dir" | "--work-tree", [_, ..]) => is_steered = true,
                (name, _) => {
                    is_steered |= !["-P", "--no-optional-locks", "--no-pager"].contains(&name);
                    continue;
                }
            }
            words = &rest[1..];
        }
        let [command, words @ ..] = words else { return Ok(()) };
        let command = command.exact().unwrap_or_default();
        match command {
            "config" => return self.git_config(words, &at),
            "mv" => return self.place("mv", words, &at),
            "grep" => return self.git_reads(command, words, &at),
            "ls-files" if self.feeds_reader => return self.git_reads(command, words, &at),
            _ => {}
        }
        let with_value = match command {
            "checkout" | "restore" | "switch" => "-B -C -b -c -s --source",
            "clean" => "-e --exclude",
            "merge" | "stash" => "-F -m --message",
            _ => "--onto",
        };
        let arguments = Arguments::parse(words, with_value);
        let is_steered = is_steered || arguments.has("--pathspec-from-file");
        for (listed, attempts) in plan(command, &arguments) {
            let (listed, attempts) = match listed {
                Listed::Changed | Listed::Swept if is_steered => (Listed::Unsure, Vec::new()),
                _ => (listed, attempts),
            };
            let query = |directory| Query { directory, listed, attempts: attempts.clone() };
            let queries = self.directories(&at).into_iter().map(query);
            self.needs.git.extend(queries);
        }
        Ok(())
    }

    fn git_config(&mut self, words: &[Word], at: &Directories) -> Known<()> {
        let arguments = Arguments::parse(words, "-f -t --default --file --type");
        let (key, value) = match &arguments.operands[..] {
            _ if arguments.has("--get-all --get-regexp --get-urlmatch --list") => return Ok(()),
            [verb, ..] if matches!(verb.exact(), Some("get" | "list")) => return Ok(()),
            [verb, key, value, ..] if verb.exact() == Some("set") => (key, value.exact()),
            // A key that names a remote can go, as it can be set to this repository.
            [verb, key, ..] if verb.exact() == Some("unset") => (key, Some(".")),
            [key] if arguments.has("--remove-section --unset-all") => (key, Some(".")),
            [key, value, ..] => (key, value.exact()),
            _ => return Ok(()),
        };
        let is_harmless = |directory: &PathBuf| {
            let mut files = directory.ancestors().map(|it| it.join(".git/config"));
            let before = files.find(|it| it.is_file()).and_then(|it| fs::read(it).ok());
            let (name, value) = (key.exact().unwrap_or_default(), value.unwrap_or_default());
            is_harmless_setting(name, value, &before.unwrap_or_default())
        };
        let is_harmless =
            !arguments.has("--rename-section") && self.directories(at).iter().all(is_harmless);
        let file = arguments.values("-f --file").last().cloned();
        if is_harmless || file.is_some() {
            return self.change(&Verb::Write, file.as_slice(), at);
        }
        let files: Vec<PathBuf> = match std::env::home_dir().filter(|_| arguments.has("--global")) {
            Some(home) => vec![home.join(".gitconfig")],
            None => self.directories(at).iter().map(|it| it.join(".git/config")).collect(),
        };
        self.needs
            .extend(files.into_iter().map(|it| Need::Change(Verb::Write, Operand::Exact(it))));
        Ok(())
    }
}

fn plan(command: &str, arguments: &Arguments) -> Plan {
    let operands = &arguments.operands[..];
    let (revisions, paths) = operands.split_at(arguments.before_dashes.unwrap_or(operands.len()));
    let is_forced = arguments.has("-f --force --discard-changes");
    match command {
        "clean" if arguments.has("-n --dry-run") && !arguments.has("--no-dry-run") => Vec::new(),
        "clean" => {
            let flags = arguments.named("-d -f -x -X --force").map(|(name, _)| name.clone());
            let kept = arguments.values("-e --exclude").filter_map(Word::text);
            let options = flags.chain(kept.map(|glob| format!("--exclude={glob}")));
            let line = split("clean --dry-run").chain(options).chain(pathspecs(operands));
            vec![(Listed::Swept, vec![line.collect()])]
        }
        "stash" => stash(arguments, revisions, paths),
        "init" => vec![(Listed::Prepared, Vec::new())],
        "add" | "stage" => vec![untracked(Listed::Prepared, is_forced, operands)],
        "rm" => {
            let listed = if arguments.has("--cached") { Listed::Prepared } else { Listed::Changed };
            let known: Vec<_> = operands.iter().filter(|it| it.text().is_some()).cloned().collect();
            let is_real = !known.is_empty() && !arguments.has("-n --dry-run");
            let line = split(TRACKED).chain(pathspecs(&known)).collect();
            Vec::from_iter(is_real.then_some((listed, vec![line])))
        }
        "reset" if arguments.has("--hard --keep --merge") => {
            vec![differing(revisions.first(), "{}", &[])]
        }
        "reset" if !arguments.has("--soft") => {
            vec![(Listed::Prepared, differing(revisions.first(), "{}", paths).1)]
        }
        "restore" if arguments.has("-S --staged") && !arguments.has("-W --worktree") => {
            vec![(Listed::Prepared, differing(None, "{}", operands).1)]
        }
        "restore" if arguments.has("-S -s --source --staged") => {
            vec![differing(arguments.values("-s --source").last(), "{}", operands)]
        }
        "restore" => vec![(Listed::Changed, vec![diff("", operands)])],
        "switch" if arguments.has("--orphan") => {
            vec![(Listed::Changed, vec![split(TRACKED).chain([":/".into()]).collect()])]
        }
        "checkout" | "switch" => match operands {
            [] if is_forced => vec![differing(None, "{}", &[])],
            [] => Vec::new(),
            _ if revisions.is_empty() => vec![(Listed::Changed, vec![diff("", paths)])],
            _ if !paths.is_empty() => vec![differing(revisions.first(), "{}", paths)],
            // The first word is a revision or else a path.
            [first, rest @ ..] => {
                let range = if is_forced || !rest.is_empty() { "{}" } else { "HEAD {}" };
                let (listed, mut attempts) = differing(Some(first), range, rest);
                attempts.push(diff("", operands));
                vec![(listed, attempts)]
            }
        },
        "merge" | "rebase" => {
            let all = arguments.values("--onto").chain(operands);
            all.map(|revision| differing(Some(revision), "HEAD...{}", &[])).collect()
        }
        "cherry-pick" | "revert" => {
            let range = |word: &Word| if word.start.contains("..") { "{}" } else { "{}^!" };
            operands.iter().map(|word| differing(Some(word), range(word), &[])).collect()
        }
        _ => Vec::new(),
    }
}

fn stash(arguments: &Arguments, words: &[Word], after_dashes: &[Word]) -> Plan {
    let paths = match words.first().map(|verb| verb.exact().unwrap_or("save")) {
        None => after_dashes,
        Some("push") => &arguments.operands[1..],
        Some("save") => &[],
        Some("apply" | "pop") => {
            let given = words.get(1).and_then(Word::text).unwrap_or("0");
            let is_index = given.bytes().all(|byte| byte.is_ascii_digit());
            let stash = if is_index { format!("stash@{{{given}}}") } else { given.into() };
            return vec![(Listed::Changed, vec![diff(&format!("{stash}^..{stash}"), &[])])];
        }
        Some(_) => return Vec::new(),
    };
    let all = arguments.has("-a --all");
    let sweeps = all || arguments.has("-u --include-untracked");
    let swept = sweeps.then(|| untracked(Listed::Swept, all, paths));
    swept.into_iter().chain([differing(None, "{}", paths)]).collect()
}

fn untracked(listed: Listed, even_ignored: bool, paths: &[Word]) -> (Listed, Vec<Vec<String>>) {
    let options = if even_ignored { "--others" } else { "--others --exclude-standard" };
    let whole = paths.is_empty().then(|| ":/".into());
    (
        listed,
        vec![split(TRACKED).chain(split(options)).chain(pathspecs(paths)).chain(whole).collect()],
    )
}

/// The files that differ in `range`, with the revision in the place of `{}`. A revision by itself
/// is compared with the working tree.
fn differing(revision: Option<&Word>, range: &str, paths: &[Word]) -> (Listed, Vec<Vec<String>>) {
    let name = match revision.map(Word::exact) {
        None => "HEAD",
        Some(Some("-")) => "@{-1}",
        Some(Some(name)) => name,
        Some(None) => {
            return (Listed::Unsure, vec![split(TRACKED).chain(pathspecs(paths)).collect()]);
        }
    };
    // A branch that only the remote has goes by its short name too.
    let names = [name.into(), format!("origin/{name}")];
    (Listed::Changed, names.map(|name: String| diff(&range.replace("{}", &name), paths)).into())
}

/// With no range, the working tree is compared with the index.
fn diff(range: &str, paths: &[Word]) -> Vec<String> {
    split(CHANGED).chain(split(range)).chain(pathspecs(paths)).collect()
}

/// Git's wildcards match all that the shell's do. Any other word could be the whole tree.
fn pathspecs(words: &[Word]) -> impl Iterator<Item = String> {
    let texts = words.iter().map(|word| {
        word.exact().or(word.pattern.as_deref().filter(|it| !it.contains('{'))).unwrap_or(":/")
    });
    ["--"].into_iter().chain(texts).map(String::from)
}

fn split(line: &str) -> impl Iterator<Item = String> {
    line.split_whitespace().map(String::from)
}
