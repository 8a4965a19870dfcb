//! Where the shell may be at some point in a line.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ambitgate_core::text::quote;

use super::{Known, unknown};
use crate::need::lexical;

/// Each `cd` that may fail doubles them.
const MAX: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Directories {
    /// Empty where nothing runs, as after `exit`.
    OneOf(BTreeSet<PathBuf>),
    Anywhere,
}

/// Where a command leaves the shell if it succeeds, and where if it fails.
#[derive(Debug, Clone)]
pub(super) struct After {
    pub success: Directories,
    pub failure: Directories,
}

impl Directories {
    pub const NOWHERE: Self = Self::OneOf(BTreeSet::new());

    pub fn only(directory: &Path) -> Self {
        Self::OneOf([directory.into()].into())
    }

    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::OneOf(these), Self::OneOf(those)) => Self::of(these.into_iter().chain(those)),
            _ => Self::Anywhere,
        }
    }

    /// After a `cd`, which takes `link/..` by its spelling or, failing that, by the link.
    pub fn entered(&self, target: &str) -> Self {
        let both = |path: PathBuf| [lexical(&path), path];
        self.paths(target)
            .map_or(Self::Anywhere, |paths| Self::of(paths.into_iter().flat_map(both)))
    }

    pub fn known(&self) -> Option<impl Iterator<Item = PathBuf>> {
        match self {
            Self::OneOf(all) if !all.is_empty() => Some(all.iter().cloned()),
            _ => None,
        }
    }

    /// Each absolute path that `text` may mean.
    pub fn paths(&self, text: &str) -> Known<Vec<PathBuf>> {
        match self.known() {
            _ if Path::new(text).is_absolute() => Ok(vec![text.into()]),
            Some(all) => Ok(all.map(|at| at.join(text)).collect()),
            None => Err(unknown(format!(
                "{} is relative to a directory that is not known; give an absolute path",
                quote(text)
            ))),
        }
    }

    /// For a command that does not move the shell.
    pub fn unchanged(&self) -> After {
        After { success: self.clone(), failure: self.clone() }
    }

    fn of(directories: impl Iterator<Item = PathBuf>) -> Self {
        let all: BTreeSet<_> = directories.collect();
        if all.len() > MAX { Self::Anywhere } else { Self::OneOf(all) }
    }
}

impl After {
    pub fn either(self) -> Directories {
        self.success.or(self.failure)
    }
}
