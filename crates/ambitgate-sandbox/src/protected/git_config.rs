//! What git's configuration says of other files. Git itself cannot be asked from inside.

use std::fs::File;
use std::io::Read as _;
use std::path::{Path, PathBuf};

/// Far above real use. An earlier run may have made a repository whose includes never end.
const MAX_FILES: usize = 100;
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Every condition of an include is taken to hold, and every value to be the one that counts.
#[derive(Debug, Default)]
pub struct GitConfig {
    /// The files that it is read from, whether or not they exist.
    pub files: Vec<PathBuf>,
    /// `core.hooksPath`, which is relative to the top of a working tree.
    pub hooks: Vec<PathBuf>,
}

impl GitConfig {
    pub fn read(files: impl IntoIterator<Item = PathBuf>, home: Option<&Path>) -> Self {
        let mut config = Self { files: files.into_iter().collect(), hooks: Vec::new() };
        for index in 0..MAX_FILES {
            let Some(file) = config.files.get(index).cloned() else { break };
            for (section, key, value) in settings(&text_of(&file)) {
                let path = match (Path::new(&value).strip_prefix("~"), home) {
                    (Ok(rest), Some(home)) => home.join(rest),
                    _ => value.into(),
                };
                match (section.as_str(), key.as_str()) {
                    ("core", "hookspath") => config.hooks.push(path),
                    ("include" | "includeif", "path") => {
                        config.files.push(file.parent().unwrap_or(&file).join(path));
                    }
                    _ => {}
                }
            }
        }
        config
    }
}

/// Empty for anything but a file that can be read.
pub fn text_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into()
}

/// Each setting's section and key, in lower case, and its value.
pub fn settings(text: &str) -> Vec<(String, String, String)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut rest, mut section, mut found) = (text.as_str(), String::new(), Vec::new());
    while let Some(first) = rest.trim_start().chars().next() {
        rest = rest.trim_start();
        if first == '[' {
            section = name(&mut &rest[1..]);
            value(&mut rest, ']');
            continue;
        }
        let key = name(&mut rest);
        let assigned = rest.trim_start_matches([' ', '\t']).strip_prefix('=');
        rest = assigned.unwrap_or(rest);
        let value = value(&mut rest, '\n');
        found.extend(assigned.map(|_| (section.clone(), key, value)));
    }
    found
}

fn name(rest: &mut &str) -> String {
    let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let name;
    (name, *rest) = rest.split_at(end.unwrap_or(rest.len()));
    name.to_ascii_lowercase()
}

/// Takes from `rest` all up to an `end` outside quotes, and gives it without quotes and comment.
fn value(rest: &mut &str, end: char) -> String {
    let (mut chars, mut value, mut quoted, mut kept) = (rest.chars(), String::new(), false, 0);
    while let Some(c) = chars.next().filter(|&c| c != '\n' && (quoted || c != end)) {
        match c {
            '#' | ';' if !quoted => {
                chars.find(|&c| c == '\n');
                break;
            }
            ' ' | '\t' if !quoted => {
                value.extend((!value.is_empty()).then_some(c));
                continue;
            }
            '"' => quoted = !quoted,
            '\\' => value.extend(chars.next().and_then(|escaped| match escaped {
                '\n' => None,
                'b' => Some('\u{8}'),
                'n' => Some('\n'),
                't' => Some('\t'),
                other => Some(other),
            })),
            _ => value.push(c),
        }
        kept = value.len();
    }
    *rest = chars.as_str();
    value.truncate(kept);
    value
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_hooks_are_where_git_itself_finds_them() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("config");
        std::fs::write(folder.path().join("more"), "[core]\nhooksPath = included").unwrap();
        let texts: [&[u8]; 8] = [
            b"[core]\n\thooksPath = tools/hooks\n",
            b"\xef\xbb\xbf[CORE] HooksPath=a b  # why\r\n",
            b"[user]\nname = Ren\xe9\n[core]\nbare\nhookspath = \" a;b\\\"\" c ; why",
            b"[core]\r\nhooksPath = one\\\r\n two\\tthree\r\nhooksPath = ~/hooks\r\n",
            b"# [core]\n[alias]\nhooksPath = no\n[core]\n; hooksPath = no \\\nhooksPath = yes",
            b"[url \"a]#b\"] insteadOf = c \\\n[d]\n[core] hooksPath = after",
            b"[include]\npath = more",
            b"[difftool \"x\"]\npath = more\n[core]\nhooksPath = alone",
        ];
        for text in texts {
            std::fs::write(&file, text).unwrap();
            let mut git = Command::new("git");
            git.args(["config", "--includes", "--path", "--get-all", "--file"]).arg(&file);
            let listed = git.arg("core.hooksPath").env("HOME", "/home/me").output().unwrap().stdout;
            let expected = Vec::from_iter(str::from_utf8(&listed).unwrap().lines().map(Path::new));
            let config = GitConfig::read([file.clone()], Some("/home/me".as_ref()));
            assert!(!expected.is_empty(), "{}", text.escape_ascii());
            assert_eq!(config.hooks, expected, "{}", text.escape_ascii());
        }
    }
}
