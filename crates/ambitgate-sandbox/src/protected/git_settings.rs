//! Whether a change to a repository's settings is harmless: it makes git run nothing, read no other
//! file and reach no other place.
//!
//! Only lines in the plain form that git itself writes are understood. Every other line must stay
//! as it is and where it is, so nothing rests on reading a file exactly as git would.

/// `*` stands for any subsection, and a key that ends in `.` for all of its section.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "branch.*.description", "branch.*.gh-merge-base", "branch.*.merge", "branch.*.rebase",
    "branch.*.vscode-merge-base", "branch.autosetupmerge", "branch.autosetuprebase", "branch.sort",
    "user.email", "user.name",
    "core.autocrlf", "core.eol", "core.filemode", "core.quotepath", "core.safecrlf",
    "core.sparsecheckout", "core.sparsecheckoutcone", "extensions.worktreeconfig", "index.sparse",
    "advice.", "color.", "commit.verbose", "diff.algorithm", "diff.renames", "fetch.prune",
    "gc.auto", "init.defaultbranch", "lfs.repositoryformatversion", "log.date", "log.decorate",
    "maintenance.auto", "merge.conflictstyle",
    "merge.ff", "pull.ff", "pull.rebase", "push.autosetupremote", "rebase.autosquash",
    "rebase.autostash", "rerere.autoupdate", "rerere.enabled",
];

/// Harmless if they name a remote of the same file. Git takes any other value for a path or a URL.
const REMOTES: [&str; 3] = ["branch.*.pushremote", "branch.*.remote", "remote.pushdefault"];

/// For `git config NAME VALUE`, where the settings are now `before`.
pub fn is_harmless_setting(name: &str, value: &str, before: &[u8]) -> bool {
    let key = match Vec::from_iter(name.split('.'))[..] {
        [section, _, .., last] => format!("{section}.*.{last}"),
        _ => name.into(),
    };
    is_harmless(&key.to_ascii_lowercase(), value.as_bytes(), &settings(before).unwrap_or_default())
}

#[cfg(target_os = "linux")]
pub fn is_harmless_change(before: &[u8], after: &[u8]) -> bool {
    let (Some(before), Some(after)) = (settings(before), settings(after)) else { return false };
    let matters = |it: &&Setting| !is_harmless(&it.key, it.value, &before);
    // A branch whose remote is gone, or is a URL, can still be deleted.
    let may_go = |setting: &Setting| REMOTES.contains(&setting.key.as_str());
    let mut kept = after.iter().filter(matters).peekable();
    before.iter().filter(matters).all(|old| kept.next_if_eq(&old).is_some() || may_go(old))
        && kept.next().is_none()
}

fn is_harmless(key: &str, value: &[u8], before: &[Setting]) -> bool {
    let covers = |it: &&str| *it == key || (it.ends_with('.') && key.starts_with(it));
    let is_named = |it: &Setting| it.key == "remote.*.url" && it.subsection == value;
    HARMLESS.iter().any(covers)
        || (REMOTES.contains(&key) && (value == b"." || before.iter().any(is_named)))
}

#[derive(Debug, PartialEq)]
struct Setting<'a> {
    header: &'a [u8],
    line: &'a [u8],
    /// Such as `branch.*.merge`. Empty if the line or its header is not plain.
    key: String,
    subsection: &'a [u8],
    value: &'a [u8],
}

/// `None` if git could see the lines end elsewhere.
fn settings(text: &[u8]) -> Option<Vec<Setting<'_>>> {
    let (mut header, mut found) = (&b""[..], Vec::new());
    for line in text.split(|byte| *byte == b'\n') {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t') {
            return None;
        }
        let line = line.trim_ascii();
        match line {
            [.., b'\\'] => return None,
            [] | [b'#' | b';', ..] => continue,
            [b'[', ..] if section(line).is_some() => {
                header = line;
                continue;
            }
            // Whatever else may begin a section, as after a byte order mark, is taken to.
            [first, ..] if !first.is_ascii_alphabetic() => header = line,
            _ => {}
        }
        let mut halves = line.splitn(2, |byte| *byte == b'=').map(<[u8]>::trim_ascii);
        let (name, value) = (halves.next().and_then(word), halves.next().unwrap_or_default());
        let (key, subsection) = match section(header).zip(name) {
            Some(((section, []), name)) => (format!("{section}.{name}"), &b""[..]),
            Some(((section, subsection), name)) => (format!("{section}.*.{name}"), subsection),
            None => Default::default(),
        };
        found.push(Setting { header, line, key, subsection, value });
    }
    Some(found)
}

/// The names in `[section]` or `[section "subsection"]`.
fn section(header: &[u8]) -> Option<(String, &[u8])> {
    let mut names = header.strip_prefix(b"[")?.strip_suffix(b"]")?.splitn(2, |byte| *byte == b' ');
    let section = word(names.next()?)?;
    let Some(quoted) = names.next() else { return Some((section, b"")) };
    let name = quoted.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    (!name.is_empty() && !name.iter().any(|byte| b"\"\\".contains(byte))).then_some((section, name))
}

fn word(bytes: &[u8]) -> Option<String> {
    let is_word = bytes.first()?.is_ascii_alphabetic()
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-');
    is_word.then(|| String::from_utf8_lossy(bytes).to_ascii_lowercase())
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::process::Command;

    use super::*;

    /// Git itself says what each edit comes to.
    #[test]
    fn no_edit_that_passes_changes_what_git_runs_or_where_it_pushes() {
        #[rustfmt::skip]
        let lines = [
            "[core]", "[user]", "[alias]", "[branch \"a\"]", "[remote \"origin\"]", "[user] [alias]",
            "[core] pager = x", "[branch \"a\\\"]", "\u{feff}[alias]", "\r[alias]", "# why \\",
            "name = a", "name = \"a", "name = a\\", "pager = x", "url = x", "remote = origin",
            "remote = x", "merge = a", "",
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        let what_matters = |text: &str| {
            std::fs::write(&file, text).unwrap();
            let mut git = Command::new("git");
            let listed =
                git.args(["config", "--list", "--file"]).arg(file.path()).output().unwrap();
            let text = String::from_utf8(listed.stdout).unwrap();
            let is_plain =
                |it: &&str| ["user.name=", "branch.a.merge="].iter().any(|key| it.starts_with(key));
            let lines = text.lines().filter(|it| !is_plain(it)).map(String::from);
            listed.status.success().then(|| lines.collect::<Vec<_>>())
        };
        let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
        while compared < 100 {
            let mut chosen = vec![lines[random.usize(..9)]];
            chosen.extend((0..4).map(|_| lines[random.usize(..lines.len())]));
            let before = chosen.join("\n");
            chosen.insert(random.usize(..5), lines[random.usize(..lines.len())]);
            chosen.insert(random.usize(..6), lines[random.usize(..lines.len())]);
            let after = chosen.join("\n");
            if is_harmless_change(before.as_bytes(), after.as_bytes())
                && let Some((mut old, mut new)) = what_matters(&before).zip(what_matters(&after))
            {
                if old.iter().any(|it| it.starts_with("remote.origin.url")) {
                    old.retain(|it| it != "branch.a.remote=origin");
                    new.retain(|it| it != "branch.a.remote=origin");
                }
                assert_eq!(old, new, "{before:?} to {after:?}");
                compared += 1;
            }
        }
    }
}
