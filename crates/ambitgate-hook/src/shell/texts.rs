//! The arguments of well-known programs that are text or bare names, and so open no file.

use super::arguments::Arguments;
use super::readers::{GIT_GREP_VALUES, GREP_VALUES, RIPGREP_VALUES};
use super::word::Word;

/// With no option but these, `git log` prints no line of a file.
const QUIET_LOG: &str = "--all --author --date --decorate --diff-filter --follow --format \
    --full-history --graph --grep --max-count --name-only --name-status --no-merges --oneline \
    --pretty --reverse --since --stat --until -n";

/// Whether the program only tells of the files that it is given, or changes git's index.
pub(super) fn takes_only_names(name: &str, words: &[Word]) -> bool {
    let Some((verb, words)) = git_command(words).filter(|_| name == "git") else { return false };
    let has = |option| words.iter().any(|word| word.exact() == Some(option));
    let has_only = |options: &str| {
        words.iter().all(|word| {
            let Some(text) = word.text() else { return false };
            let given = text.split('=').next().unwrap_or(text);
            let given = given.trim_end_matches(|c: char| c.is_ascii_digit());
            !text.starts_with('-')
                || ["-", "--"].into_iter().chain(options.split(' ')).any(|it| it == given)
        })
    };
    match verb {
        "check-ignore" | "ls-files" | "status" => true,
        "log" => has_only(QUIET_LOG),
        "reset" => has_only("-q --quiet"),
        "restore" => has("--staged") && has_only("-q --quiet --staged"),
        "rm" => {
            has("--cached") && has_only("-f -q -r -rf --cached --force --ignore-unmatch --quiet")
        }
        _ => false,
    }
}

/// The words that may name a file, of a program that also takes a pattern or a message.
pub(super) fn without_texts(name: &str, words: &[Word]) -> Option<Vec<Word>> {
    let (words, with_value, is_search) = match (name, git_command(words)) {
        ("grep" | "egrep" | "fgrep", _) => (words, GREP_VALUES, true),
        ("rg", _) => (words, RIPGREP_VALUES, true),
        ("git", Some(("grep", words))) => (words, GIT_GREP_VALUES, true),
        ("git", Some(("commit" | "merge" | "stash" | "tag", words))) => {
            (words, "-F -m -t --file --message --template", false)
        }
        _ => return None,
    };
    let arguments = Arguments::parse(words, with_value);
    let files = if is_search { "-f --file --ignore-file" } else { "-F -t --file --template" };
    // A word that the shell expands can become a pattern and files too.
    let starts_with_pattern = is_search
        && !arguments.has("-e -f --file --files --regexp")
        && arguments.operands.first().is_some_and(|word| word.exact().is_some());
    let operands = arguments.operands.iter().skip(starts_with_pattern.into());
    let others = words.iter().enumerate().filter(|(index, word)| {
        let before = index.checked_sub(1).and_then(|it| words[it].exact());
        let is_glob = before.is_some_and(|it| it.starts_with("--exclude"));
        word.start.starts_with('-') || word.exact().is_none() && !is_glob
    });
    Some(operands.chain(arguments.values(files)).chain(others.map(|it| it.1)).cloned().collect())
}

fn git_command(mut words: &[Word]) -> Option<(&str, &[Word])> {
    loop {
        let (first, rest) = words.split_first()?;
        words = match first.exact()? {
            "-P" | "--no-pager" => rest,
            "-C" => rest.get(1..)?,
            verb => return Some((verb, rest)),
        };
    }
}
