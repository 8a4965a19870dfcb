//! One thing that a tool call needs of its lease.

use std::path::{Component, Path, PathBuf};

use ambitgate::lease::{Access, ActionKind};

use crate::wildcards;

/// Every path is absolute, and may have links and `..` in it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Need {
    /// A `GET` of `path`, with its query, from `host:port`.
    Fetch {
        target: String,
        path: String,
    },
    /// A program by its name or by its path, and its words. One that is not known is `None`.
    Command {
        program: String,
        argv: Vec<Option<String>>,
    },
    /// The same, of words that may be a command. It counts only if a rule looks at them.
    Maybe {
        program: String,
        argv: Vec<Option<String>>,
    },
    /// A builtin that runs nothing. It counts only if the lease denies it or wants an approval.
    Builtin(String),
    Read(PathBuf),
    Write(PathBuf),
    /// A program's argument, read as a path. It counts only if that is a file that is denied.
    Mention(Operand),
    /// The same, of a program that opens no file. It counts only if that is a denied directory.
    Listing(Operand),
    /// What a well-known program does to its argument. It counts only if that is protected.
    Change(Verb, Operand),
    /// A search pattern, read as a path. It is an argument, so it is recorded only if it is denied.
    Pattern(PathBuf),
}

/// An argument that names files.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Exact(PathBuf),
    Matches { directory: PathBuf, pattern: String },
}

impl Operand {
    pub fn paths(&self) -> Box<dyn Iterator<Item = PathBuf>> {
        match self {
            Self::Exact(path) => Box::new(std::iter::once(path.clone())),
            Self::Matches { directory, pattern } => {
                Box::new(wildcards::matches(directory, pattern))
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Verb {
    /// Makes or changes the file.
    Write,
    MakeDirectory,
    /// Changes what exists there, and under it.
    Edit,
    Remove,
    /// Removes what is under it and has one of these names, which are globs.
    RemoveNamed(Vec<String>),
    /// Copies, moves or links it to `target`, or into that if `enters` and it is a directory.
    Place {
        target: Operand,
        enters: bool,
        links: bool,
    },
}

impl Need {
    pub fn path(access: Access, path: PathBuf) -> Self {
        match access {
            Access::Read => Self::Read(path),
            Access::Write => Self::Write(path),
        }
    }
}

/// Why a call cannot be judged from its text, in words that tell a model how to put it instead.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Uncheckable {
    pub kind: ActionKind,
    pub why: String,
    /// Whether the text can be read, and only hides what it does.
    pub is_hidden: bool,
}

impl Uncheckable {
    pub fn new(kind: ActionKind, why: impl Into<String>) -> Self {
        Self { kind, why: why.into(), is_hidden: false }
    }
}

/// `path` with each `..` taking away the name before it, as a shell's `cd` reads it.
pub(super) fn lexical(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidied, component| {
        match component {
            Component::ParentDir => drop(tidied.pop()),
            _ => tidied.push(component),
        }
        tidied
    })
}

/// `word`, as one word of a shell line.
pub(super) fn shell_quoted(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    match !word.is_empty() && word.chars().all(plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
