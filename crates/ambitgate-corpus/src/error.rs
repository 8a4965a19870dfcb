//! Why a release could not be built or read.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use ambitgate::ErrorKind;
use ambitgate::files::shown;
use ambitgate_core::text::{Printable, quote};

use crate::Reason;

/// A failure that stops the whole job. What concerns one source is an [`Exclusion`] instead.
///
/// [`Exclusion`]: crate::Exclusion
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", shown(.path))]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{}: {}", shown(.path), Printable(.problem))]
    Input { path: PathBuf, problem: String, help: &'static str },
    #[error("source {}: {problem}", quote(.id))]
    Document { id: String, problem: &'static str },
    #[error("no source is eligible, and an empty release would deny every request")]
    Empty { commonest: Option<Reason> },
    #[error("a critical source is left out: {}", list(.0))]
    Critical(Vec<String>),
    #[error("sources of equal precedence disagree: {}", list(.0))]
    Tie(Vec<String>),
}

impl Error {
    /// What the user can do about it.
    pub fn help(&self) -> Option<&'static str> {
        Some(match self {
            Self::Io { .. } => return None,
            Self::Document { .. } => "give each source an id of its own, such as `wiki:4711`",
            Self::Input { help, .. } => help,
            Self::Empty { commonest: Some(reason) } => reason.remedy(),
            Self::Empty { commonest: None } => {
                "the folder has no files, apart from hidden ones and those that ignore files name"
            }
            Self::Critical(_) => "make it eligible again, or stop marking it `critical`",
            Self::Tie(_) => "correct one of the values, or give one source a higher `precedence`",
        })
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    pub(crate) fn input(path: &Path, problem: impl Display, help: &'static str) -> Self {
        Self::Input { path: path.into(), problem: problem.to_string(), help }
    }
}

impl From<Error> for ambitgate::Error {
    fn from(error: Error) -> Self {
        let (kind, code) = match error {
            Error::Io { .. } => (ErrorKind::Invalid, "file_unusable"),
            Error::Input { .. } => (ErrorKind::Invalid, "file_invalid"),
            Error::Document { .. } => (ErrorKind::Invalid, "source_invalid"),
            Error::Empty { .. } => (ErrorKind::Refused, "release_empty"),
            Error::Critical(_) => (ErrorKind::Refused, "critical_source_excluded"),
            Error::Tie(_) => (ErrorKind::Refused, "precedence_tie"),
        };
        Self { help: error.help().map(Into::into), ..Self::new(kind, code, error) }
    }
}

fn list(items: &[String]) -> String {
    const MAX: usize = 10;
    let shown = items[..items.len().min(MAX)].join("; ");
    match items.len().saturating_sub(MAX) {
        0 => shown,
        more => format!("{shown}; and {more} more"),
    }
}

/// "`a`, `b`", for a message.
pub(crate) fn quote_all<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    items.into_iter().take(20).map(|item| quote(item.as_ref())).collect::<Vec<_>>().join(", ")
}
